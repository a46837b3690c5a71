"""What the engine takes and what it makes."""

from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array

UNLIMITED = 2**30

# How a node chooses its split: the variable by a test, or as in CART, the largest gain among all cuts.
UNBIASED, VARIANCE, ENTROPY, MISCLASSIFICATION, LOGRANK = range(5)  # for classes, variance is Gini impurity

# A split is one row of four int32. A child c is a split if c >= 0, and otherwise the leaf ~c.
VARIABLE, TEST, LEFT, RIGHT = range(4)


class Predictors(NamedTuple):
    """Variables as small integers: 0 is missing, and 1..levels are bins in order, or categories.

    In new data, a category's unseen levels have the code levels + 1.
    """

    codes: Array  # (variables, rows) uint8; uint32 if some category has over 254 levels
    levels: Array  # (variables,) int32
    nominal: Array  # (variables,) bool
    incomplete: Array  # (variables,) bool: has missing values

    def take(self, rows: Array) -> "Predictors":
        return self._replace(codes=self.codes.take(rows, axis=1))


class Target(NamedTuple):
    """A response as the grower reads it: a number, a class, or a time to an event."""

    values: Array  # (rows,) float64: the number, the class's index or the time
    weights: Array  # (rows,) float64, positive
    events: Array  # (rows,) float64: 0 for censored, or the cause, from 1; empty unless survival
    classes: int  # 0 unless classification
    entries: Array = np.empty(0)  # (rows,) float64, before the times; empty unless some rows enter late
    expected: Array = np.empty((0, 1))  # (rows, causes) float64: each row's events at the hazard of all rows

    @property
    def outputs(self) -> int:
        """How many numbers a leaf holds. With two classes, the second one's share is enough."""
        return self.classes if self.classes > 2 else self.expected.shape[1]


def number_target(values: Array, weights: Array) -> Target:
    return Target(values, weights, np.empty(0), 0)


class Growth(NamedTuple):
    """How a tree grows."""

    variables: Array  # uint32: those on offer
    mtry: int
    min_leaf: int
    min_split: int  # at least twice min_leaf
    max_depth: int = UNLIMITED
    max_leaves: int = UNLIMITED  # if limited, the split with the best gain is made first
    criterion: int = UNBIASED
    strong: int = 0  # if not 0, the first so many variables and the rest each give their share of every draw


class Job(NamedTuple):
    """All that a tree is grown from, but its sample."""

    predictors: Predictors
    target: Target
    growth: Growth


class Trees(NamedTuple):
    """Trees stored end to end. Indexes within a tree count from that tree's own start."""

    seeds: Array  # (trees,) uint64; a seed gives back the tree's sample
    split_starts: Array  # (trees + 1,) int64; tree t's leaves start at split_starts[t] + t
    list_starts: Array  # (trees + 1,) int64
    splits: Array  # (splits, 4) int32
    leaves: Array  # (leaves, outputs) float64: means, class shares or relative hazards
    level_lists: Array  # uint32: see `splits.LEVEL_LIST`

    def part(self, block: slice) -> "Trees":
        """A view of some consecutive trees."""
        split_starts = self.split_starts[block.start : block.stop + 1]
        list_starts = self.list_starts[block.start : block.stop + 1]
        return Trees(
            self.seeds[block],
            split_starts - split_starts[0],
            list_starts - list_starts[0],
            self.splits[split_starts[0] : split_starts[-1]],
            self.leaves[split_starts[0] + block.start : split_starts[-1] + block.stop],
            self.level_lists[list_starts[0] : list_starts[-1]],
        )


def join_trees(parts: list[Trees]) -> Trees:
    """Put batches of trees end to end. Empties `parts` as it goes, so memory never doubles."""
    seeds = np.concatenate([part.seeds for part in parts])
    split_starts = np.cumsum(np.concatenate([[0], *(np.diff(part.split_starts) for part in parts)]))
    list_starts = np.cumsum(np.concatenate([[0], *(np.diff(part.list_starts) for part in parts)]))
    level_lists = np.concatenate([part.level_lists for part in parts])
    splits = np.empty((split_starts[-1], 4), np.int32)
    leaves = np.empty((len(splits) + len(seeds), parts[0].leaves.shape[1]))
    split_end, leaf_end = len(splits), len(leaves)
    while parts:
        part = parts.pop()
        splits[split_end - len(part.splits) : split_end] = part.splits
        leaves[leaf_end - len(part.leaves) : leaf_end] = part.leaves
        split_end, leaf_end = split_end - len(part.splits), leaf_end - len(part.leaves)
    return Trees(seeds, split_starts, list_starts, splits, leaves, level_lists)
