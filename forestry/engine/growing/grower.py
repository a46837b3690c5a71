"""The one tree grower, behind forests, boosted rule trees and every refit."""

from typing import NamedTuple

import numpy as np

from forestry.engine.growing.gains import NO_GAIN
from forestry.engine.growing.node import summarise_leaf
from forestry.engine.growing.split_search import Search, find_split, new_search
from forestry.engine.records import LEFT, RIGHT, TEST, UNLIMITED, VARIABLE, Job, Trees
from forestry.engine.sampling import Sampling, draw_sample
from forestry.engine.splits import ALWAYS_BITS, WORD, partition
from forestry.runtime.kernels import Array, kernel, step
from forestry.runtime.vectors import WIDTH

# A node is a range of the sample. `parent` and `side` say where to record what it becomes.
_NODE = np.dtype(
    [(field, np.int64) for field in ("start", "end", "depth", "parent", "side", "variable", "test")]
    + [("gain", np.float64)]
)


class _Workspace(NamedTuple):
    sample: Array
    spill: Array
    frontier: Array  # nodes that are neither split nor a leaf yet
    search: Search


class _Tree(NamedTuple):
    splits: Array
    leaves: Array
    level_lists: Array


def grow_trees(job: Job, sampling: Sampling, seeds: Array) -> Trees:
    """Grow one tree for each seed, on the calling thread. A repeated seed grows another tree on the same sample."""
    predictors, target, growth = job
    rows, count = sampling.largest_sample, len(seeds)
    leaves = max(1, min(rows // growth.min_leaf, growth.max_leaves, 2 ** min(growth.max_depth, 30)))
    # Any node may be searched, even one left a leaf. A list names only the smaller child's levels, and a row is in
    # the smaller child log2(rows) times at most.
    words = int(predictors.levels.max(initial=0, where=predictors.nominal) + 1) // WORD + 1
    list_room = 2 * leaves * min(words, ALWAYS_BITS) + rows * (rows.bit_length() + 3) * (words > ALWAYS_BITS)
    trees = Trees(
        seeds,
        np.zeros(count + 1, np.int64),
        np.zeros(count + 1, np.int64),
        np.empty((count * leaves, 4), np.int32),
        np.empty((count * leaves, target.outputs)),
        np.empty(count * list_room, np.uint32),
    )
    sample, spill = np.zeros((2, max(rows, len(sampling.rows)) + WIDTH), np.uint32)
    work = _Workspace(sample, spill, np.empty(leaves, _NODE), new_search(job, rows))
    _grow_each(job, sampling, work, trees)
    return Trees(*(array.copy() for array in trees.part(slice(0, count))))


@kernel
def _grow_each(job: Job, sampling: Sampling, work: _Workspace, trees: Trees) -> None:
    search, repeats = work.search, 0
    for tree in range(len(trees.seeds)):
        search.stream[0], search.lists_used[0] = trees.seeds[tree], 0
        for i in range(len(search.pool)):
            search.pool[i] = job.growth.variables[i]
        size = draw_sample(sampling, search.stream, work.spill, work.sample, True)
        repeats = repeats + 1 if tree and trees.seeds[tree] == trees.seeds[tree - 1] else 0
        search.stream[0] += np.uint64(repeats << 40)  # the same sample, but other candidates
        first, first_list = trees.split_starts[tree], trees.list_starts[tree]
        room = _Tree(trees.splits[first:], trees.leaves[first + tree :], trees.level_lists[first_list:])
        trees.split_starts[tree + 1] = first + _grow_one(job, size, work, room)
        trees.list_starts[tree + 1] = first_list + search.lists_used[0]


@step
def _grow_one(job: Job, size: int, work: _Workspace, tree: _Tree) -> int:
    """Grow a tree on `work.sample[:size]`, and return its number of splits."""
    frontier, growth = work.frontier, job.growth
    _open(frontier[0], 0, size, 0, -1, LEFT)
    waiting, searched, split_count, leaf_count = 1, 0, 0, 0
    while waiting:
        may_grow = split_count + 1 < growth.max_leaves
        for i in range(searched, waiting):
            node = frontier[i]
            if may_grow and node["depth"] < growth.max_depth and node["end"] - node["start"] >= growth.min_split:
                found = find_split(job, work.sample, node["start"], node["end"], work.search, tree.level_lists)
                node["gain"], node["variable"], node["test"] = found

        waiting = searched = waiting - 1
        chosen = waiting if growth.max_leaves == UNLIMITED else _largest_gain(frontier[: waiting + 1])
        node = frontier[chosen]
        start, end, depth, parent, side = node["start"], node["end"], node["depth"], node["parent"], node["side"]
        gain, variable, test = node["gain"], node["variable"], node["test"]
        frontier[chosen] = frontier[waiting]

        if may_grow and gain != NO_GAIN:
            child, split_count = split_count, split_count + 1
            tree.splits[child, VARIABLE], tree.splits[child, TEST] = variable, test
            middle = partition(
                work.sample, start, end, job.predictors.codes[variable], test, tree.level_lists, work.spill
            )
            _open(frontier[waiting], middle, end, depth + 1, child, RIGHT)
            _open(frontier[waiting + 1], start, middle, depth + 1, child, LEFT)
            waiting += 2
        else:
            summarise_leaf(job.target, work.sample[start:end], work.search.scores, tree.leaves[leaf_count])
            child, leaf_count = ~leaf_count, leaf_count + 1
        if parent >= 0:
            tree.splits[parent, side] = child
    return split_count


@step
def _open(node: np.void, start: int, end: int, depth: int, parent: int, side: int) -> None:
    node["start"], node["end"], node["depth"] = start, end, depth
    node["parent"], node["side"], node["gain"] = parent, side, NO_GAIN


@step
def _largest_gain(nodes: Array) -> int:
    best = 0
    for i in range(len(nodes)):
        if nodes[i]["gain"] > nodes[best]["gain"]:
            best = i
    return best
