"""The structure of grown trees, split by split."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import LEFT, Trees
from forestry.engine.routing import Visits
from forestry.runtime.kernels import Array, kernel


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
    """`units` gives each split's, from -1."""
    keys, of_split = np.unique(split_trees(trees) << 32 | units + 1, return_inverse=True)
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
                    depths[start + below], parents[start + below] = depths[split] + 1, split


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
    parents = np.full((2, len(trees.leaves)), -1, np.int32)
    return passages[:, : _list_passages(trees, visits, wanted, parents, passages)]


@kernel
def _list_passages(trees: Trees, visits: Visits, wanted: Array, parents: Array, passages: Array) -> int:
    """`parents` gets 2 x parent + side, of each split and then of each leaf."""
    for index in range(len(trees.seeds)):
        start = trees.split_starts[index]
        for split in range(start, trees.split_starts[index + 1]):
            for side in range(2):
                below = trees.splits[split, LEFT + side]
                parents[int(below < 0), start + (below if below >= 0 else index + ~below)] = 2 * split + side
    count = 0
    for i in range(len(visits.rows)):
        link = parents[1, visits.leaves[i]]
        while link >= 0:
            split = link >> 1
            passages[0, count], passages[1, count], passages[2, count] = split, link & 1, visits.rows[i]
            count, link = count + wanted[split], parents[0, split]
    return count
