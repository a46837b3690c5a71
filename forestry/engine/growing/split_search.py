"""Finding a node's split: first the variable, by a test, and only then the cut."""

from typing import NamedTuple

import numpy as np

from forestry.engine.growing.cuts import LevelOrder, level_test, new_level_order, nominal_cut, ordered_cut
from forestry.engine.growing.gains import NO_GAIN
from forestry.engine.growing.node import Node, Scores, new_scores, score_node
from forestry.engine.growing.prefetch import prefetch_cells
from forestry.engine.growing.tally import Tally, clear_tally, fill_tally, new_tally
from forestry.engine.growing.variable_choice import (
    Tests,
    draw_candidates,
    is_beyond_doubt,
    new_tests,
    strongest,
    test_candidates,
)
from forestry.engine.node_hazards import draw_cause, draw_horizon
from forestry.engine.records import UNBIASED, Job
from forestry.runtime.kernels import Array, signed, step

# A node gives up after this many draws of mtry candidates, and tries this many of each for a legal cut.
_DRAWS = 3
_ATTEMPTS = 4


class Search(NamedTuple):
    """Scratch for `find_split`."""

    scores: Scores
    tally: Tally
    tests: Tests
    level_order: LevelOrder
    stream: Array
    pool: Array  # the variables on offer, shuffled as they are drawn
    lists_used: Array  # (1,): how much of the tree's level lists is taken


def new_search(job: Job, rows: int) -> Search:
    predictors, target, growth = job
    levels = int(predictors.levels.max())
    return Search(
        new_scores(rows, target, growth.criterion, many_levels=predictors.codes.itemsize > 1),
        new_tally(rows, levels, target.outputs),
        new_tests(growth.mtry, target.outputs),
        new_level_order(levels, target.outputs),
        np.zeros(1, np.uint64),
        np.empty_like(growth.variables),
        np.zeros(1, np.int64),
    )


@step
def find_split(
    job: Job, sample: Array, start: int, end: int, search: Search, level_lists: Array
) -> tuple[float, int, int]:
    """Gain, variable and test of the split of `sample[start:end]`. The gain is NO_GAIN if there is none."""
    growth = job.growth
    cause = 1
    horizon = np.inf
    if search.scores.needs.times:
        cause = draw_cause(job.target, sample[start:end], search.stream)
        if growth.criterion == UNBIASED:  # CART is for reproducing other packages
            horizon = draw_horizon(job.target, sample[start:end], cause, search.stream)
    node = score_node(job.target, sample, start, end, search.scores, cause, horizon)
    drawn = signed(0)
    while node.groups and drawn < min(len(search.pool), _DRAWS * growth.mtry):
        first = draw_candidates(growth, drawn, search.pool, search.stream)
        candidates = search.pool[first : first + growth.mtry]
        if growth.criterion == UNBIASED:
            test_candidates(job.predictors, candidates, node, search.tally, search.tests)
        found = _cut_the_best(job, candidates, node, search, level_lists)
        if found[0] != NO_GAIN:
            return found
        drawn += growth.mtry
    return NO_GAIN, 0, 0


@step
def _cut_the_best(
    job: Job, candidates: Array, node: Node, search: Search, level_lists: Array
) -> tuple[float, int, int]:
    """Cut the candidate with the smallest p that has a legal cut. Among those beyond doubt, the gain decides.

    In CART, the gain decides among all.
    """
    predictors = job.predictors
    growth = job.growth
    results = search.tests.results[: len(candidates)]
    tally = search.tally
    order = search.level_order
    best_gain = NO_GAIN
    best_variable = 0
    best_test = 0
    list_start = search.lists_used[0]
    for attempt in range(_ATTEMPTS if growth.criterion == UNBIASED else len(candidates)):
        place = attempt
        is_contender = True
        if growth.criterion == UNBIASED:
            place = strongest(results)
            statistic = np.float64(results[place, 0])
            df = np.float64(results[place, 1])
            is_contender = place >= 0 and is_beyond_doubt(statistic, df, node.groups)
            if place < 0 or (best_gain != NO_GAIN and not is_contender):
                break
            results[place, 1] = 0.0  # so that it is not tried again
        else:
            prefetch_cells(predictors.codes, candidates[place + 2 : place + 3], node.rows)
        variable = int(candidates[place])
        levels = predictors.levels[variable]
        slots = fill_tally(predictors.codes[variable], levels, node, tally)
        if predictors.nominal[variable]:
            gain, right = nominal_cut(tally, slots, node, growth, order)
            if gain > best_gain:
                best_test, search.lists_used[0] = level_test(right, levels, level_lists, list_start, order.keys)
        else:
            gain, test = ordered_cut(tally, slots, node, growth)
            if gain > best_gain:
                best_test = test
                search.lists_used[0] = list_start
        clear_tally(tally, slice(0, slots.size), node)
        if gain > best_gain:
            best_gain = gain
            best_variable = variable
        if best_gain != NO_GAIN and not is_contender:
            break
    return best_gain, best_variable, best_test
