"""Drawing a node's candidate variables, and ranking them by their tests."""

from typing import NamedTuple

import numpy as np

from forestry.engine.chi_square import evidence
from forestry.engine.growing.independence import (
    OrderedCandidates,
    dispersion,
    nominal_statistic,
    ordered_statistics,
    score_kurtosis,
)
from forestry.engine.growing.node import Node
from forestry.engine.growing.prefetch import prefetch_cells
from forestry.engine.growing.tally import Tally
from forestry.engine.records import Growth, Predictors
from forestry.engine.streams import draw_next
from forestry.runtime.kernels import Array, signed, step, unsigned
from forestry.runtime.vectors import HALF_WIDTH, WIDTH, load_half, padded_zeros, store

# A normal quantile that noise never reaches. Past it, p says how smooth an effect is and not how well it splits.
_BEYOND_DOUBT = 5.0
_FEW_LEVELS = 8  # degrees of freedom, whose luck adds little to a gain that is beyond doubt
_NO_VARIANCE = 1e-9  # but for rounding
QUADRATIC_ROWS = 20  # smaller nodes have too few rows to pay for a second degree of freedom


class Tests(NamedTuple):
    """Each candidate's result, and scratch for working them out."""

    results: Array  # (mtry, 2): statistic and degrees of freedom; float32, so that rounding breaks no tie
    ordered: Array  # uint32: the candidates that are tested a vector at a time
    places: Array  # uint32: and where they are among all
    takes_square: Array
    sums: Array


def new_tests(mtry: int, outputs: int) -> Tests:
    ordered, places, takes_square = padded_zeros(3, mtry + WIDTH, dtype=np.uint32)
    return Tests(np.zeros((mtry, 2), np.float32), ordered, places, takes_square, padded_zeros(3 * WIDTH * outputs))


@step
def draw_candidates(growth: Growth, drawn: int, pool: Array, stream: Array) -> int:
    """Shuffle mtry of the variables on offer into one stretch of `pool`, and return where it starts."""
    strong = growth.strong
    if strong == 0:
        for i in range(drawn, min(drawn + growth.mtry, len(pool))):
            draw_next(stream, pool, i)
        return drawn
    in_proportion = -(-growth.mtry * strong // len(pool))  # rounded up
    wanted = min(in_proportion, max(1, growth.mtry - 1))
    for i in range(wanted):
        draw_next(stream, pool[strong - 1 :: -1], i)
    for i in range(growth.mtry - wanted):
        draw_next(stream, pool[strong:], i)
    return strong - wanted


@step
def test_candidates(predictors: Predictors, candidates: Array, node: Node, tally: Tally, tests: Tests) -> None:
    response_kurtosis = np.nan  # only worked out if needed
    count = unsigned(0)
    for i in range(len(candidates)):
        variable = candidates[i]
        is_nominal = predictors.nominal[variable]
        if not is_nominal or predictors.levels[variable] + predictors.incomplete[variable] <= 3:
            # A code and its square span three levels, so those are tested as if in order.
            tests.ordered[count] = variable
            tests.places[count] = i
            tests.takes_square[count] = is_nominal | (len(node.rows) >= QUADRATIC_ROWS)
            count += unsigned(1)
            continue
        prefetch_cells(predictors.codes, candidates[i + 2 : i + 3], node.rows)
        column = predictors.codes[variable]
        levels = predictors.levels[variable]
        statistic, df, kurtosis = nominal_statistic(column, levels, node, tally)
        if df > 2 * max(1, node.groups - 1):
            if np.isnan(response_kurtosis):
                response_kurtosis = score_kurtosis(node)
            scale = dispersion(df, kurtosis * response_kurtosis, node.groups, len(node.rows))
            # With no variance, as when each row has a level of its own, there is no evidence.
            statistic = statistic / scale if scale > _NO_VARIANCE else 0.0
            df = df / scale if scale > _NO_VARIANCE else 0.0
        tests.results[i, 0] = statistic
        tests.results[i, 1] = df
    _test_ordered(predictors, signed(count), node, tests)


@step
def _test_ordered(predictors: Predictors, count: int, node: Node, tests: Tests) -> None:
    codes = predictors.codes
    ordered = tests.ordered
    for lane in range(HALF_WIDTH if count else 0):  # spare lanes read a column that is read anyway
        ordered[unsigned(count + lane)] = ordered[unsigned(count - 1)]
    for first in range(0, count, HALF_WIDTH):
        prefetch_cells(codes, ordered[first + WIDTH : min(first + WIDTH + HALF_WIDTH, count)], node.rows)
        variables = (
            ordered[unsigned(first)],
            ordered[unsigned(first + 1)],
            ordered[unsigned(first + 2)],
            ordered[unsigned(first + 3)],
        )
        candidates = OrderedCandidates(variables, load_half(tests.takes_square, first) > 0)
        incomplete = False
        for variable in variables:
            incomplete |= predictors.incomplete[variable]
        if incomplete:  # two calls, so that each is compiled with no branch in its loop
            statistics, dfs = ordered_statistics(codes, candidates, True, node, tests.sums)
        else:
            statistics, dfs = ordered_statistics(codes, candidates, False, node, tests.sums)
        store(tests.sums, 0, statistics)
        store(tests.sums, WIDTH, dfs)
        for lane in range(min(HALF_WIDTH, count - first)):
            place = tests.places[unsigned(first + lane)]
            tests.results[place, 0] = tests.sums[lane]
            tests.results[place, 1] = tests.sums[WIDTH + lane]


@step
def strongest(results: Array) -> int:
    """The candidate with the smallest p, or -1 if all are constant. Their random order breaks ties."""
    best = -1
    best_statistic = -np.inf
    best_df = 0.0
    best_evidence = np.nan
    # The last to lose on evidence, which is slow to work out.
    beaten_statistic = -np.inf
    beaten_df = 0.0
    for i in range(len(results)):
        statistic = np.float64(results[i, 0])
        df = np.float64(results[i, 1])
        is_below_best = (statistic <= best_statistic) & (df >= best_df)
        is_below_beaten = (statistic <= beaten_statistic) & (df >= beaten_df)
        if is_below_best | is_below_beaten | (df == 0):
            continue
        if best < 0 or (statistic > best_statistic and df <= best_df):
            best = i
            best_statistic = statistic
            best_df = df
            best_evidence = np.nan
            continue
        if np.isnan(best_evidence):
            best_evidence = evidence(best_statistic, best_df)
        rival = evidence(statistic, df)
        if rival > best_evidence:
            best = i
            best_statistic = statistic
            best_df = df
            best_evidence = rival
        else:
            beaten_statistic = statistic
            beaten_df = df
    return best


@step
def is_beyond_doubt(statistic: float, df: float, groups: int) -> bool:
    # The gain of many levels is inflated by their number, so they compete by p alone.
    few_levels = df <= _FEW_LEVELS * max(1, groups - 1)
    return few_levels and statistic > _BEYOND_DOUBT**2 and evidence(statistic, df) > _BEYOND_DOUBT
