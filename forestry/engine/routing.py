"""Sending rows down trees: each split parts all of its rows in one pass over one column, as when it was grown."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import LEFT, RIGHT, TEST, VARIABLE, Trees
from forestry.engine.splits import partition
from forestry.runtime.kernels import Array, kernel, signed, step, unsigned
from forestry.runtime.tasks import blocks, stop_if_abandoned
from forestry.runtime.vectors import WIDTH, load, store

_BATCH_VISITS = 2**18


class Visits(NamedTuple):
    """Where some rows end up in each of some trees. The visits that pass through a node are side by side."""

    starts: Array  # (trees + 1,): tree t's visits are starts[t]:starts[t + 1]
    rows: Array
    leaves: Array  # indexes into `Trees.leaves`
    middles: Array  # (splits,): a split's first visit that goes right; not set if it has no visit


def visit(trees: Trees, codes: Array, starts: Array, rows: Array) -> Visits:
    """Send `rows[starts[t] : starts[t + 1]]` down tree t. They are reordered in place."""
    visits = Visits(starts, rows, np.empty(len(rows), np.int32), np.empty(len(trees.splits), np.int64))
    _visit(trees, codes, visits, np.empty(len(rows), np.uint32), np.empty((len(trees.splits), 2), np.int64))
    return visits


def visit_all(trees: Trees, codes: Array, rows: Array) -> Visits:
    """Send the same rows down every tree."""
    count = len(trees.seeds)
    return visit(trees, codes, np.arange(count + 1) * len(rows), np.tile(rows.astype(np.uint32), count))


@kernel
def _visit(trees: Trees, codes: Array, visits: Visits, spill: Array, waiting: Array) -> None:
    for tree in range(len(trees.seeds)):
        first, level_lists = trees.split_starts[tree], trees.level_lists[trees.list_starts[tree] :]
        node, start, end, depth = root_of(trees, tree), visits.starts[tree], visits.starts[tree + 1], 0
        while depth >= 0:
            if node >= 0 and start < end:
                split = trees.splits[unsigned(first + node)]
                rows, column = visits.rows[start:end], codes[np.uint32(split[VARIABLE])]
                middle = start + partition(rows, column, split[TEST], level_lists, spill)
                visits.middles[unsigned(first + node)] = middle
                waiting[unsigned(depth), 0], waiting[unsigned(depth), 1] = split[RIGHT], end
                node, end, depth = signed(split[LEFT]), middle, depth + 1
                continue
            for i in range(unsigned(start), unsigned(end)):
                visits.leaves[i] = first + tree + ~node
            depth -= 1
            if depth >= 0:
                node, start, end = waiting[unsigned(depth), 0], end, waiting[unsigned(depth), 1]


@step
def root_of(trees: Trees, tree: int) -> int:
    return 0 if trees.split_starts[tree + 1] > trees.split_starts[tree] else ~0


def add_predictions(trees: Trees, codes: Array, rows: Array, sums: Array) -> None:
    """For each of `rows`, add its leaf in every tree to `sums[row]`."""
    for batch in blocks(len(trees.seeds), _BATCH_VISITS / max(1, len(rows))):
        stop_if_abandoned()
        own = trees.part(batch)
        visits = visit_all(own, codes, rows)
        add_leaves(own.leaves, visits.leaves, visits.rows, sums)


@kernel
def add_leaves(leaves: Array, reached: Array, rows: Array, sums: Array) -> None:
    """`sums[rows] += leaves[reached]`, with repeats counted."""
    if leaves.shape[1] == 1:
        for i in range(len(rows)):
            sums[rows[i], 0] += leaves[np.uint32(reached[i]), 0]
        return
    for i in range(len(rows)):
        own, leaf, vectors_end = sums[rows[i]], leaves[np.uint32(reached[i])], leaves.shape[1] & -WIDTH
        for output in range(0, vectors_end, WIDTH):
            store(own, output, load(own, output) + load(leaf, output))
        for k in range(leaves.shape[1] % WIDTH):
            own[unsigned(vectors_end + k)] += leaf[unsigned(vectors_end + k)]
