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
from forestry.engine.node import Scores, Tally, clear_tally, fill_tally, new_scores, new_tally, score_node
from forestry.engine.prefetch import prefetch_cells
from forestry.engine.records import Growth, Predictors, Target
from forestry.engine.streams import draw_next
from forestry.runtime.kernels import Array, step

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
        new_scores(rows, target.outputs),
        new_tally(levels, target.outputs),
        np.zeros(1, np.uint64),
        np.empty_like(growth.variables),
        np.empty((growth.mtry, 2)),
        np.empty((3, max(levels + 1, target.outputs, 4))),
        np.zeros(1, np.int64),
    )


@step
def find_split(
    predictors: Predictors, target: Target, growth: Growth, rows: Array, search: Search, level_lists: Array
) -> tuple[float, int, int]:
    """Gain, variable and test of the node's split. The gain is NO_GAIN if there is none."""
    groups = score_node(target, rows, search.scores)
    if groups == 0:
        return NO_GAIN, 0, 0
    for first in range(0, min(len(search.pool), _DRAWS * growth.mtry), growth.mtry):
        candidates = search.pool[first : first + growth.mtry]
        for i in range(len(candidates)):
            draw_next(search.stream, search.pool, first + i)
        _test_candidates(predictors, candidates, rows, groups, search)
        found = _cut_strongest(predictors, growth, candidates, rows, groups, search, level_lists)
        if found[0] != NO_GAIN:
            return found
    return NO_GAIN, 0, 0


@step
def _cut_strongest(
    predictors: Predictors,
    growth: Growth,
    candidates: Array,
    rows: Array,
    groups: int,
    search: Search,
    level_lists: Array,
) -> tuple[float, int, int]:
    """Cut the candidate with the smallest p that has a legal cut. Among those beyond doubt, the gain decides."""
    tests, scores, tally = search.tests[: len(candidates)], search.scores, search.tally
    best_gain, best_variable, best_test, list_start = NO_GAIN, 0, 0, search.lists_used[0]
    for _ in range(_ATTEMPTS):
        next_best = _strongest(tests)
        if next_best < 0:
            break
        variable = np.int64(candidates[next_best])
        statistic, df = tests[next_best, 0], tests[next_best, 1]
        # The gain of many levels is inflated by their number, so they compete by p alone.
        contests = statistic > _BEYOND_DOUBT**2 and df <= _FEW_LEVELS * max(1, groups - 1)
        contests = contests and evidence(statistic, df) > _BEYOND_DOUBT
        if best_gain != NO_GAIN and not contests:
            break
        tests[next_best, 1] = 0.0
        present = fill_tally(predictors.codes[variable], rows, scores, groups, tally)
        if predictors.nominal[variable]:
            gain, codes = nominal_cut(tally, present, scores, groups, growth.min_leaf, search.sums)
            if gain > best_gain:
                levels = predictors.levels[variable]
                best_test, search.lists_used[0] = level_test(
                    codes, levels, level_lists, list_start, search.sums[2]
                )
        else:
            gain, test = ordered_cut(tally, present, scores, groups, growth.min_leaf, search.sums)
            if gain > best_gain:
                best_test, search.lists_used[0] = test, list_start
        clear_tally(tally, present, groups)
        if gain > best_gain:
            best_gain, best_variable = gain, variable
        if best_gain != NO_GAIN and not contests:
            break
    return best_gain, best_variable, best_test


@step
def _test_candidates(
    predictors: Predictors, candidates: Array, rows: Array, groups: int, search: Search
) -> None:
    response_kurtosis = np.nan  # only worked out if needed
    for i in range(len(candidates)):
        variable = candidates[i]
        column = predictors.codes[variable]
        if predictors.codes.size > _CACHED_CELLS and i + _LOOK_AHEAD < len(candidates):
            prefetch_cells(predictors.codes[candidates[i + _LOOK_AHEAD]], rows)
        if predictors.nominal[variable] and predictors.levels[variable] > 2:
            statistic, df, kurtosis = nominal_statistic(column, rows, search.scores, groups, search.tally)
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
