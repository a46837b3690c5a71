"""Finding a node's split: first the variable, by a test, and only then the cut."""

from typing import NamedTuple

import numpy as np

from forestry.engine.association import (
    dispersion,
    evidence,
    nominal_statistic,
    ordered_statistic,
    score_kurtosis,
)
from forestry.engine.cuts import NO_GAIN, level_test, nominal_cut, ordered_cut
from forestry.engine.node import Scores, Tally, clear_tally, fill_tally, is_dense, new_scores, new_tally, score_node
from forestry.engine.prefetch import prefetch_cells
from forestry.engine.records import LOGRANK, UNBIASED, Growth, Predictors, Target
from forestry.engine.streams import draw_next
from forestry.runtime.kernels import Array, outer_step, step

# A node gives up after this many draws of mtry candidates, and tries this many of each for a legal cut.
_DRAWS = 3
_ATTEMPTS = 4
# A normal quantile that noise never reaches. Past it, p says how smooth an effect is and not how well it splits.
_BEYOND_DOUBT = 5.0
_FEW_LEVELS = 8
_LOOK_AHEAD = 2
_CACHED_CELLS = 2**19


class Search(NamedTuple):
    """Scratch for `find_split`."""

    scores: Scores
    tally: Tally
    stream: Array
    pool: Array  # the variables on offer, shuffled as they are drawn
    tests: Array  # (mtry, 2): each candidate's statistic and degrees of freedom
    sums: Array
    lists_used: Array  # (1,): how much of the tree's level lists is taken


def new_search(predictors: Predictors, target: Target, growth: Growth, rows: int) -> Search:
    levels = int(predictors.levels.max())
    return Search(
        new_scores(rows, target.outputs, growth.criterion == LOGRANK or bool((target.weights != 1).any())),
        new_tally(rows, levels, target.outputs),
        np.zeros(1, np.uint64),
        np.empty_like(growth.variables),
        np.empty((growth.mtry, 2)),
        np.empty((3, max(levels + 1, target.outputs))),
        np.zeros(1, np.int64),
    )


@outer_step
def find_split(
    predictors: Predictors, target: Target, growth: Growth, rows: Array, search: Search, level_lists: Array
) -> tuple[float, int, int]:
    """Gain, variable and test of the node's split. The gain is NO_GAIN if there is none."""
    groups = score_node(target, rows, search.scores, growth.criterion == LOGRANK)
    if groups == 0:
        return NO_GAIN, 0, 0
    for first in range(0, min(len(search.pool), _DRAWS * growth.mtry), growth.mtry):
        start = _draw_candidates(growth, first, search)
        candidates = search.pool[start : start + growth.mtry]
        if growth.criterion == UNBIASED:
            test_candidates(predictors, candidates, rows, groups, search)
        found = _best_cut(predictors, growth, candidates, rows, groups, search, level_lists)
        if found[0] != NO_GAIN:
            return found
    return NO_GAIN, 0, 0


@step
def _draw_candidates(growth: Growth, drawn: int, search: Search) -> int:
    """Shuffle mtry variables into one stretch of the pool, and return where it starts."""
    pool, strong = search.pool, growth.strong
    if strong == 0:
        for i in range(drawn, min(drawn + growth.mtry, len(pool))):
            draw_next(search.stream, pool, i)
        return drawn
    wanted = min(-(-growth.mtry * strong // len(pool)), max(1, growth.mtry - 1))
    for i in range(wanted):
        draw_next(search.stream, pool[strong - 1 :: -1], i)
    for i in range(growth.mtry - wanted):
        draw_next(search.stream, pool[strong:], i)
    return strong - wanted


@outer_step
def _best_cut(
    predictors: Predictors,
    growth: Growth,
    candidates: Array,
    rows: Array,
    groups: int,
    search: Search,
    level_lists: Array,
) -> tuple[float, int, int]:
    """Cut the candidate with the smallest p that has a legal cut. Among those beyond doubt, the gain decides.

    In CART, the gain decides among all.
    """
    tests, scores, tally = search.tests[: len(candidates)], search.scores, search.tally
    best_gain, best_variable, best_test, list_start = NO_GAIN, 0, 0, search.lists_used[0]
    for attempt in range(_ATTEMPTS if growth.criterion == UNBIASED else len(candidates)):
        place, contests = attempt, True
        if growth.criterion == UNBIASED:
            place = _strongest(tests)
            contests = place >= 0 and _is_beyond_doubt(tests[place, 0], tests[place, 1], groups)
            if place < 0 or (best_gain != NO_GAIN and not contests):
                break
            tests[place, 1] = 0.0
        else:
            _look_ahead(predictors, candidates, place, rows)
        variable = int(candidates[place])
        levels = predictors.levels[variable]
        present = fill_tally(predictors.codes[variable], levels, rows, scores, groups, tally)
        if predictors.nominal[variable]:
            gain, codes = nominal_cut(tally, present, scores, groups, growth, search.sums)
            if gain > best_gain:
                best_test, search.lists_used[0] = level_test(codes, levels, level_lists, list_start, search.sums[2])
        else:
            gain, test = ordered_cut(tally, present, is_dense(levels, len(rows)), scores, groups, growth, search.sums)
            if gain > best_gain:
                best_test, search.lists_used[0] = test, list_start
        clear_tally(tally, present, groups)
        if gain > best_gain:
            best_gain, best_variable = gain, variable
        if best_gain != NO_GAIN and not contests:
            break
    return best_gain, best_variable, best_test


@step
def _is_beyond_doubt(statistic: float, df: float, groups: int) -> bool:
    # The gain of many levels is inflated by their number, so they compete by p alone.
    few_levels = df <= _FEW_LEVELS * max(1, groups - 1)
    return few_levels and statistic > _BEYOND_DOUBT**2 and evidence(statistic, df) > _BEYOND_DOUBT


@step
def _look_ahead(predictors: Predictors, candidates: Array, place: int, rows: Array) -> None:
    if predictors.codes.size > _CACHED_CELLS and place + _LOOK_AHEAD < len(candidates):
        prefetch_cells(predictors.codes[candidates[place + _LOOK_AHEAD]], rows)


@outer_step
def test_candidates(predictors: Predictors, candidates: Array, rows: Array, groups: int, search: Search) -> None:
    response_kurtosis = np.nan  # only worked out if needed
    for i in range(len(candidates)):
        variable = candidates[i]
        column = predictors.codes[variable]
        _look_ahead(predictors, candidates, i, rows)
        if predictors.nominal[variable] and predictors.levels[variable] > 2:
            statistic, df, kurtosis = nominal_statistic(
                column, predictors.levels[variable], rows, search.scores, groups, search.tally
            )
            if df > 2 * max(1, groups - 1):
                if np.isnan(response_kurtosis):
                    response_kurtosis = score_kurtosis(search.scores, groups)
                scale = dispersion(df, kurtosis * response_kurtosis, groups, len(rows))
                # With no variance, as when each row has a level of its own, there is no evidence.
                statistic, df = (statistic / scale, df / scale) if scale > 1e-9 else (0.0, 0.0)
        else:
            incomplete = predictors.incomplete[variable]
            statistic, df = ordered_statistic(column, incomplete, rows, search.scores, groups, search.sums)
        search.tests[i, 0], search.tests[i, 1] = statistic, df


@step
def _strongest(tests: Array) -> int:
    """The candidate with the smallest p, or -1 if all are constant. Their random order breaks ties."""
    best, best_statistic, best_df, best_evidence = -1, -np.inf, 0.0, np.nan
    for i in range(len(tests)):
        statistic, df = tests[i, 0], tests[i, 1]
        if df == 0 or (statistic <= best_statistic and df >= best_df):
            continue
        if best < 0 or (statistic > best_statistic and df <= best_df):
            best, best_statistic, best_df, best_evidence = i, statistic, df, np.nan
            continue
        if np.isnan(best_evidence):
            best_evidence = evidence(best_statistic, best_df)
        rival = evidence(statistic, df)
        if rival > best_evidence:
            best, best_statistic, best_df, best_evidence = i, statistic, df, rival
    return best
