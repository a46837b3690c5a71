"""The mean prediction over some rows, with a few variables set to each of some points.

Rows and points go down a tree together. A split on one of those variables parts the points, and any other the rows.
"""

import itertools
from typing import NamedTuple

import numpy as np

from forestry.engine.records import LEFT, RIGHT, TEST, VARIABLE, Trees
from forestry.engine.routing import root_of
from forestry.engine.splits import padded_rows, partition
from forestry.forests.blend import Blend
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array, kernel, signed, step
from forestry.runtime.tasks import blocks, run_tasks
from forestry.study.study import Study
from forestry.terms.rules import Table

_BLOCK_ROWS = 500
_BLOCK_CELLS = 2**16  # rows x points x outputs, which stay in the processor's cache


class _Crowd(NamedTuple):
    """The rows, or the points."""

    codes: Array
    members: Array  # in any order; those at a node are side by side
    spill: Array


def mean_dependence(
    forest: Ensemble, rows: Array, offsets: Array | None, weights: Array, points: Array, variables: list[int]
) -> Array:
    """(points, outputs). `rows` and `points` hold codes; of the points, only those of `variables` are read."""
    is_set = np.isin(np.arange(len(points)), variables)
    trees = forest.trees
    outputs = trees.leaves.shape[1]

    def predict_block(block: tuple[slice, slice]) -> Array:
        crowds = (_crowd(rows[:, block[0]]), _crowd(points[:, block[1]]))
        sums = np.zeros((crowds[0].codes.shape[1], crowds[1].codes.shape[1] * outputs))
        waiting = np.empty((int(np.diff(trees.split_starts).max()) + 2, 5), np.int64)
        _add_leaves(trees, is_set, crowds, waiting, np.zeros(sums.shape[1]), sums)
        means = sums.reshape(len(sums), -1, outputs) / len(trees.seeds)
        predictions = forest.scaled(means, None if offsets is None else offsets[block[0], None])
        return np.einsum("r,rpo->po", weights[block[0]], predictions)

    point_blocks = blocks(points.shape[1], _BLOCK_CELLS / (_BLOCK_ROWS * outputs))
    tasks = list(itertools.product(blocks(rows.shape[1], _BLOCK_ROWS), point_blocks))
    totals = np.zeros((points.shape[1], outputs))
    for task, sums in zip(
        tasks, run_tasks(predict_block, tasks, forest.recipe.threads, "Partial dependence"), strict=True
    ):
        totals[task[1]] += sums
    return totals / weights.sum()


def regression_dependence(
    blend: Blend, rows: Study, offsets: Array | None, points: Table, point_count: int, variables: list[int]
) -> Array:
    """(points, outputs): the same, of the blend's regression."""
    model = blend.regression.model
    is_set = np.isin(model.owners, variables)
    of_rows = model.only(~is_set).link(rows.values, len(rows)).T
    of_points = model.only(is_set).link(points, point_count).T - model.intercepts
    means = []
    for block in blocks(point_count, _BLOCK_CELLS / of_rows.size):
        predictions = blend.regression.predictions(rows.response, of_rows + of_points[block, None], offsets)
        means.append(np.average(predictions, axis=1, weights=rows.design.weights))
    return np.vstack(means)


def _crowd(codes: Array) -> _Crowd:
    members = padded_rows(np.arange(codes.shape[1]))
    return _Crowd(np.ascontiguousarray(codes), members, members.copy())


@kernel
def _add_leaves(
    trees: Trees, is_set: Array, crowds: tuple[_Crowd, ...], waiting: Array, spread: Array, sums: Array
) -> None:
    """`sums` is (rows, points x outputs). A row of `waiting` is a node, then the span of its rows and of its points."""
    for tree in range(len(trees.seeds)):
        first = trees.split_starts[tree]
        level_lists = trees.level_lists[trees.list_starts[tree] :]
        waiting[0, 0] = root_of(trees, tree)
        for which in range(2):
            waiting[0, 1 + 2 * which] = 0
            waiting[0, 2 + 2 * which] = crowds[which].codes.shape[1]
        top = 0
        while top >= 0:
            node = waiting[top]
            top -= 1
            if node[1] == node[2] or node[3] == node[4]:
                continue
            if node[0] < 0:
                rows = crowds[0].members[node[1] : node[2]]
                _add_leaf(
                    trees.leaves[first + tree + ~node[0]], rows, crowds[1].members[node[3] : node[4]], spread, sums
                )
                continue
            split = trees.splits[first + node[0]]
            which = signed(is_set[split[VARIABLE]])
            crowd = crowds[which]
            start = node[1 + 2 * which]
            end = node[2 + 2 * which]
            column = crowd.codes[split[VARIABLE]]
            middle = partition(crowd.members, start, end, column, signed(split[TEST]), level_lists, crowd.spill)
            right = waiting[top + 2]
            for field in range(5):
                right[field] = node[field]
            node[0] = split[LEFT]
            right[0] = split[RIGHT]
            node[2 + 2 * which] = right[1 + 2 * which] = middle
            top += 2


@step
def _add_leaf(leaf: Array, rows: Array, points: Array, spread: Array, sums: Array) -> None:
    """Spread over all points, with zeros for those elsewhere, the leaf is added to a row in one vectorised loop."""
    for point in points:
        for output in range(len(leaf)):
            spread[point * len(leaf) + output] = leaf[output]
    for row in rows:
        cells = sums[row]
        for cell in range(len(spread)):
            cells[cell] += spread[cell]
    for cell in range(len(spread)):
        spread[cell] = 0.0
