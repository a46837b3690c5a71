"""The mean prediction over some rows, with a few variables set to each of some points.

Rows and points go down a tree together. A split on one of those variables parts the points, and any other the rows.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import LEFT, RIGHT, TEST, VARIABLE, Trees
from forestry.engine.routing import root_of
from forestry.engine.splits import partition
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array, kernel, signed


class _Crowd(NamedTuple):
    """The rows, or the points."""

    codes: Array
    members: Array  # in any order; those at a node are side by side
    spill: Array


def mean_dependence(forest: Ensemble, rows: Array, weights: Array, points: Array, variables: list[int]) -> Array:
    """(points, outputs). `rows` and `points` hold codes; of the points, only those of `variables` are read."""
    is_set, shares = np.isin(np.arange(len(points)), variables), weights / weights.sum()
    codes = rows, points

    def sum_batch(trees: Trees) -> Array:
        crowds = tuple(_Crowd(own, *np.tile(np.arange(own.shape[1], dtype=np.uint32), (2, 1))) for own in codes)
        sums = np.zeros((points.shape[1], trees.leaves.shape[1]))
        waiting = np.empty((len(trees.splits) + 1, 5), np.int64)
        _add_dependence(trees, is_set, crowds, shares, waiting, sums)
        return sums

    cost = (rows.shape[1] * points.shape[1] ** 0.5 + points.shape[1]) / forest.codes.shape[1] / 4
    return np.asarray(sum(forest.map_trees(sum_batch, "Partial dependence", cost))) / len(forest.trees.seeds)


@kernel
def _add_dependence(
    trees: Trees, is_set: Array, crowds: tuple[_Crowd, ...], shares: Array, waiting: Array, sums: Array
) -> None:
    """A row of `waiting` is a node, then the start and end of its rows, then those of its points."""
    for tree in range(len(trees.seeds)):
        first, level_lists = trees.split_starts[tree], trees.level_lists[trees.list_starts[tree] :]
        top, own = 0, waiting[0]
        own[0], own[1], own[2], own[3], own[4] = root_of(trees, tree), 0, len(shares), 0, len(sums)
        while top >= 0:
            own, top = waiting[top], top - 1
            if own[1] == own[2] or own[3] == own[4]:
                continue
            if own[0] < 0:
                share, leaf = 0.0, trees.leaves[first + tree + ~own[0]]
                for row in crowds[0].members[own[1] : own[2]]:
                    share += shares[row]
                for point in crowds[1].members[own[3] : own[4]]:
                    for output in range(len(leaf)):
                        sums[point, output] += share * leaf[output]
                continue
            split, right = trees.splits[first + own[0]], waiting[top + 2]
            which = signed(is_set[split[VARIABLE]])
            crowd, start, end = crowds[which], own[1 + 2 * which], own[2 + 2 * which]
            column = crowd.codes[split[VARIABLE]]
            middle = start + partition(crowd.members[start:end], column, split[TEST], level_lists, crowd.spill)
            for field in range(5):
                right[field] = own[field]
            own[0], own[2 + 2 * which], right[0], right[1 + 2 * which] = split[LEFT], middle, split[RIGHT], middle
            top += 2
