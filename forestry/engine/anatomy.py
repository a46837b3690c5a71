"""The structure of grown trees, split by split."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import LEFT, Trees
from forestry.engine.routing import Visits
from forestry.runtime.kernels import Array, kernel, unsigned


def split_trees(trees: Trees) -> Array:
    """The tree that each split belongs to."""
    return np.repeat(np.arange(len(trees.seeds)), np.diff(trees.split_starts))


class Uses(NamedTuple):
    """Each variable, or other unit, that a tree splits on; tree by tree."""

    trees: Array
    units: Array
    slots: Array  # the unit's place among its tree's
    of_split: Array  # (splits,): which use each split is


def unit_uses(trees: Trees, units: Array) -> Uses:
    """The distinct units that each tree splits on. `units` gives each split's unit, from -1."""
    split_keys = (split_trees(trees) << 32) | (units + 1)
    keys, of_split = np.unique(split_keys, return_inverse=True)
    owners = keys >> 32
    slots = np.arange(len(keys)) - np.searchsorted(owners, owners)
    return Uses(owners, (keys & 2**32 - 1) - 1, slots.astype(np.int32), of_split)


def split_depths(trees: Trees) -> Array:
    """The depth of each split; a root has depth 0."""
    return split_ancestry(trees)[0]


def split_ancestry(trees: Trees) -> Array:
    """(2, splits): each split's depth, and its parent, which is -1 for a root."""
    ancestry = np.repeat(np.array([[0], [-1]], np.int32), len(trees.splits), axis=1)
    _fill_ancestry(trees, *ancestry)
    return ancestry


@kernel
def _fill_ancestry(trees: Trees, depths: Array, parents: Array) -> None:
    for index in range(len(trees.seeds)):
        start = trees.split_starts[index]
        for split in range(start, trees.split_starts[index + 1]):  # parents come before their children
            for side in range(2):
                below = trees.splits[split, LEFT + side]
                if below >= 0:
                    depths[start + below] = depths[split] + 1
                    parents[start + below] = split


def child_sums(trees: Trees, by_leaf: Array) -> Array:
    """(splits, 2, columns): the rows of `by_leaf` summed over the leaves under each split's left and right child."""
    sums = np.empty((len(trees.splits), 2, by_leaf.shape[1]))
    _fill_child_sums(trees, np.ascontiguousarray(by_leaf, float), sums)
    return sums


@kernel
def _fill_child_sums(trees: Trees, by_leaf: Array, sums: Array) -> None:
    for index in range(len(trees.seeds)):
        start = trees.split_starts[index]
        for split in range(trees.split_starts[index + 1] - 1, start - 1, -1):
            for side in range(2):
                below = trees.splits[split, LEFT + side]
                for column in range(by_leaf.shape[1]):
                    if below < 0:
                        sums[split, side, column] = by_leaf[start + index + ~below, column]
                    else:
                        sums[split, side, column] = sums[start + below, 0, column] + sums[start + below, 1, column]


def visited_paths(trees: Trees, visits: Visits, wanted: Array) -> Array:
    """(3, passages): split, side and row, each time a visit passes one of the `wanted` splits."""
    depth = int(split_depths(trees).max(initial=0)) + 1
    passages = np.empty((3, len(visits.rows) * depth + 1), np.intp)
    spans = np.empty((len(trees.splits), 2), np.int64)
    return passages[:, : _list_passages(trees, visits, wanted, spans, passages)]


@kernel
def _list_passages(trees: Trees, visits: Visits, wanted: Array, spans: Array, passages: Array) -> int:
    """`spans` gets where each split's visits start and end."""
    count = unsigned(0)
    for tree in range(len(trees.seeds)):
        first = trees.split_starts[tree]
        for split in range(first, trees.split_starts[tree + 1]):
            start = spans[split, 0] if split > first else visits.starts[tree]
            end = spans[split, 1] if split > first else visits.starts[tree + 1]
            middle = visits.middles[split] if start < end else end
            bounds = start, middle, end
            for side in range(2):
                below = trees.splits[split, LEFT + side]
                if below >= 0:
                    spans[first + below, 0] = bounds[side]
                    spans[first + below, 1] = bounds[side + 1]
            for i in range(start, end if wanted[split] else start):
                passages[0, count] = split
                passages[1, count] = i >= middle
                passages[2, count] = visits.rows[i]
                count += unsigned(1)
    return count
