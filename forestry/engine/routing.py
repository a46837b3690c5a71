"""Sending rows down trees: each split parts all of its rows in one pass over one column, as when it was grown."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import LEFT, RIGHT, TEST, VARIABLE, Trees
from forestry.engine.splits import padded_rows, partition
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
    """Send `rows[starts[t] : starts[t + 1]]` down tree t."""
    visits = Visits(starts, padded_rows(rows), np.empty(len(rows), np.int32), np.empty(len(trees.splits), np.int64))
    _visit(trees, codes, visits, np.empty_like(visits.rows), np.empty((len(trees.splits), 2), np.int64))
    return visits._replace(rows=visits.rows[: len(rows)])


def visit_all(trees: Trees, codes: Array, rows: Array) -> Visits:
    """Send the same rows down every tree."""
    count = len(trees.seeds)
    return visit(trees, codes, np.arange(count + 1) * len(rows), np.tile(rows.astype(np.uint32), count))


@kernel
def _visit(trees: Trees, codes: Array, visits: Visits, spill: Array, waiting: Array) -> None:
    """Depth first. `waiting` has the right child and the end of its visits, for each split on the path."""
    for tree in range(len(trees.seeds)):
        first = trees.split_starts[tree]
        level_lists = trees.level_lists[trees.list_starts[tree] :]
        node = root_of(trees, tree)
        start = visits.starts[tree]
        end = visits.starts[tree + 1]
        depth = 0
        while depth >= 0:
            if node >= 0 and start < end:
                split = trees.splits[unsigned(first + node)]
                column = codes[np.uint32(split[VARIABLE])]
                middle = partition(visits.rows, start, end, column, signed(split[TEST]), level_lists, spill)
                visits.middles[unsigned(first + node)] = middle
                waiting[unsigned(depth), 0] = split[RIGHT]
                waiting[unsigned(depth), 1] = end
                node = signed(split[LEFT])
                end = middle
                depth += 1
                continue
            for i in range(unsigned(start), unsigned(end)):
                visits.leaves[i] = first + tree + ~node
            depth -= 1
            if depth >= 0:
                node = waiting[unsigned(depth), 0]
                start = end
                end = waiting[unsigned(depth), 1]


@step
def root_of(trees: Trees, tree: int) -> int:
    return 0 if trees.split_starts[tree + 1] > trees.split_starts[tree] else ~0


def add_predictions(trees: Trees, codes: Array, rows: Array, sums: Array) -> None:
    """For each of `rows`, add its leaf in every tree to `sums[row]`."""
    for batch in blocks(len(trees.seeds), _BATCH_VISITS / max(1, len(rows))):
        stop_if_abandoned()
        part = trees.part(batch)
        visits = visit_all(part, codes, rows)
        add_leaves(part.leaves, visits.leaves, visits.rows, sums)


@kernel
def add_leaves(leaves: Array, reached: Array, rows: Array, sums: Array) -> None:
    """`sums[rows] += leaves[reached]`, with repeats counted."""
    if leaves.shape[1] == 1:
        for i in range(len(rows)):
            sums[rows[i], 0] += leaves[np.uint32(reached[i]), 0]
        return
    for i in range(len(rows)):
        row_sums = sums[rows[i]]
        leaf = leaves[np.uint32(reached[i])]
        vectors_end = leaves.shape[1] & -WIDTH
        for output in range(0, vectors_end, WIDTH):
            store(row_sums, output, load(row_sums, output) + load(leaf, output))
        for k in range(leaves.shape[1] % WIDTH):
            row_sums[unsigned(vectors_end + k)] += leaf[unsigned(vectors_end + k)]
