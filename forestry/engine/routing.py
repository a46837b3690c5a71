"""Sending rows down trees."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import LEFT, TEST, VARIABLE, Trees
from forestry.engine.splits import goes_right
from forestry.runtime.kernels import Array, kernel, step

LANES = 256


class Tree(NamedTuple):
    root: int
    splits: Array
    leaves: Array
    level_lists: Array


@step
def one_tree(trees: Trees, tree: int) -> Tree:
    start, end = trees.split_starts[tree], trees.split_starts[tree + 1]
    leaves = trees.leaves[start + tree : end + tree + 1]
    return Tree(
        0 if end > start else ~0,
        trees.splits[start:end],
        leaves,
        trees.level_lists[trees.list_starts[tree] :],
    )


@step
def find_leaves(tree: Tree, codes: Array, rows: Array, nodes: Array, active: Array) -> None:
    """Write the leaf of each of `rows` to `nodes`, as ~leaf.

    Many rows descend together, a level at a time, so that the processor overlaps their loads.
    """
    for first in range(0, len(rows), LANES):
        lane_rows, lane_nodes = rows[first : first + LANES], nodes[first : first + LANES]
        for lane in range(len(lane_rows)):
            lane_nodes[lane] = tree.root
        moving = start_lanes(lane_nodes, active)
        while moving:
            for place in range(moving):
                lane = active[place]
                lane_nodes[lane] = next_node(tree, lane_nodes[lane], codes, lane_rows[lane])
            moving = drop_arrived(lane_nodes, active, moving)


@step
def next_node(tree: Tree, node: int, codes: Array, row: int) -> int:
    split = tree.splits[np.uint32(node)]
    side = goes_right(split[TEST], codes[np.uint32(split[VARIABLE]), row], tree.level_lists)
    return split[np.uint32(LEFT + side)]


@step
def start_lanes(nodes: Array, active: Array) -> int:
    for lane in range(len(nodes)):
        active[lane] = lane
    return drop_arrived(nodes, active, len(nodes))


@step
def drop_arrived(nodes: Array, active: Array, count: int) -> int:
    """A pass of its own: a store whose address awaits a slow load holds up every load after it."""
    moving = 0
    for place in range(count):
        lane = active[np.uint64(moving)] = active[place]
        moving += nodes[lane] >= 0
    return moving


def add_predictions(trees: Trees, codes: Array, rows: Array, sums: Array) -> None:
    """Add every tree's leaf for `rows[i]` to `sums[i]`."""
    _add_predictions(trees, codes, rows, sums, np.empty(len(rows), np.int32), np.empty(LANES, np.uint32))


@kernel
def _add_predictions(trees: Trees, codes: Array, rows: Array, sums: Array, nodes: Array, active: Array) -> None:
    for index in range(len(trees.seeds)):
        tree = one_tree(trees, index)
        find_leaves(tree, codes, rows, nodes, active)
        for output in range(sums.shape[1]):
            for i in range(len(rows)):
                sums[i, output] += tree.leaves[np.uint32(~nodes[i]), output]


class Visits(NamedTuple):
    """Where some rows end up in each of some trees."""

    starts: Array  # (trees + 1,): tree t's visits are starts[t]:starts[t + 1]
    rows: Array
    leaves: Array  # indexes into `Trees.leaves`


def visit(trees: Trees, codes: Array, starts: Array, rows: Array) -> Visits:
    """Send `rows[starts[t] : starts[t + 1]]` down tree t."""
    visits = Visits(starts, rows, np.empty(len(rows), np.int32))
    _visit(trees, codes, visits, np.empty(LANES, np.uint32))
    return visits


@kernel
def _visit(trees: Trees, codes: Array, visits: Visits, active: Array) -> None:
    for index in range(len(trees.seeds)):
        start, end = visits.starts[index], visits.starts[index + 1]
        leaves, first_leaf = visits.leaves[start:end], trees.split_starts[index] + index
        find_leaves(one_tree(trees, index), codes, visits.rows[start:end], leaves, active)
        for i in range(len(leaves)):
            leaves[i] = first_leaf + ~leaves[i]
