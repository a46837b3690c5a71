"""Finding a node's split: first the variable, by a test, and only then the cut."""

from typing import NamedTuple

import numpy as np

from forestry.engine.candidates import Tests, draw_candidates, is_beyond_doubt, new_tests, strongest, test_candidates
from forestry.engine.cuts import CutScratch, level_test, new_cut_scratch, nominal_cut, ordered_cut
from forestry.engine.gains import NO_GAIN
from forestry.engine.node import Node, Scores, new_scores, score_node
from forestry.engine.prefetch import prefetch_cells
from forestry.engine.records import LOGRANK, UNBIASED, Growth, Predictors, Target
from forestry.engine.tally import Tally, clear_tally, fill_tally, new_tally
from forestry.runtime.kernels import Array, outer_step
from forestry.runtime.vectors import WIDTH

# A node gives up after this many draws of mtry candidates, and tries this many of each for a legal cut.
_DRAWS = 3
_ATTEMPTS = 4


class Search(NamedTuple):
    """Scratch for `find_split`."""

    scores: Scores
    tally: Tally
    tests: Tests
    cuts: CutScratch
    stream: Array
    pool: Array  # the variables on offer, shuffled as they are drawn
    lists_used: Array  # (1,): how much of the tree's level lists is taken


def new_search(predictors: Predictors, target: Target, growth: Growth, rows: int) -> Search:
    levels = int(predictors.levels.max())
    return Search(
        new_scores(rows, target.outputs, growth.criterion == LOGRANK or bool((target.weights != 1).any())),
        new_tally(rows, levels, target.outputs),
        new_tests(growth.mtry, target.outputs, bool(predictors.incomplete.any())),
        new_cut_scratch(levels, target.outputs),
        np.zeros(1, np.uint64),
        np.empty_like(growth.variables),
        np.zeros(1, np.int64),
    )


@outer_step
def find_split(
    predictors: Predictors, target: Target, growth: Growth, rows: Array, search: Search, level_lists: Array
) -> tuple[float, int, int]:
    """Gain, variable and test of the node's split. The gain is NO_GAIN if there is none."""
    node = score_node(target, rows, search.scores, growth.criterion == LOGRANK)
    drawn = np.int64(0)
    while node.groups and drawn < min(len(search.pool), _DRAWS * growth.mtry):
        candidates = search.pool[draw_candidates(growth, drawn, search.pool, search.stream) :][: growth.mtry]
        if growth.criterion == UNBIASED:
            test_candidates(predictors, candidates, node, search.tally, search.tests)
        found = _cut_the_best(predictors, growth, candidates, node, search, level_lists)
        if found[0] != NO_GAIN:
            return found
        drawn += growth.mtry
    return NO_GAIN, 0, 0


@outer_step
def _cut_the_best(
    predictors: Predictors, growth: Growth, candidates: Array, node: Node, search: Search, level_lists: Array
) -> tuple[float, int, int]:
    """Cut the candidate with the smallest p that has a legal cut. Among those beyond doubt, the gain decides.

    In CART, the gain decides among all.
    """
    results, tally, cuts = search.tests.results[: len(candidates)], search.tally, search.cuts
    best_gain, best_variable, best_test, list_start = NO_GAIN, 0, 0, search.lists_used[0]
    for attempt in range(_ATTEMPTS if growth.criterion == UNBIASED else len(candidates)):
        place, contests = attempt, True
        if growth.criterion == UNBIASED:
            place = strongest(results)
            contests = place >= 0 and is_beyond_doubt(float(results[place, 0]), float(results[place, 1]), node.groups)
            if place < 0 or (best_gain != NO_GAIN and not contests):
                break
            results[place, 1] = 0.0
        else:
            prefetch_cells(predictors.codes, candidates[place + 2 : place + 3], node.rows)
        variable = int(candidates[place])
        levels = predictors.levels[variable]
        slots = fill_tally(predictors.codes[variable], levels, node, tally)
        if predictors.nominal[variable]:
            gain, right = nominal_cut(tally, slots, node, growth, cuts)
            if gain > best_gain:
                best_test, search.lists_used[0] = level_test(right, levels, level_lists, list_start, cuts.keys)
        else:
            gain, test = ordered_cut(tally, slots, node, growth, cuts)
            if gain > best_gain:
                best_test, search.lists_used[0] = test, list_start
        clear_tally(tally, 2 * slots.size + WIDTH if predictors.nominal[variable] else slots.size, node)
        if gain > best_gain:
            best_gain, best_variable = gain, variable
        if best_gain != NO_GAIN and not contests:
            break
    return best_gain, best_variable, best_test
