"""The structure of grown trees, split by split."""

import numpy as np

from forestry.engine.records import LEFT, Trees
from forestry.runtime.kernels import Array, kernel


def split_trees(trees: Trees) -> Array:
    """The tree that each split belongs to."""
    return np.repeat(np.arange(len(trees.seeds)), np.diff(trees.split_starts))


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
