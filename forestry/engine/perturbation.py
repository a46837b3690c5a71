"""Where rows end up when one variable at a time takes its value from another row."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import VARIABLE, Trees
from forestry.engine.routing import Tree, Visits, child, one_tree, split_depths
from forestry.engine.streams import draw_next
from forestry.runtime.kernels import Array, kernel, step


class Changes(NamedTuple):
    """The visits that a perturbed variable sends to another leaf. All others stay where they were."""

    visits: Array
    variables: Array
    leaves: Array


def shuffled_rows(visits: Visits, seeds: Array) -> Array:
    """A donor for each visit: the tree's own visiting rows, permuted."""
    donors = visits.rows.copy()
    _shuffle_each(donors, visits.starts, ~seeds)  # not the streams that grew the trees
    return donors


@kernel
def _shuffle_each(items: Array, starts: Array, streams: Array) -> None:
    for index in range(len(streams)):
        part = items[starts[index] : starts[index + 1]]
        for drawn in range(len(part)):
            draw_next(streams[index:], part, drawn)


def perturb(trees: Trees, codes: Array, visits: Visits, donors: Array) -> Changes:
    """Re-route each visit once for every variable on its path, with the donor's value of that variable."""
    longest_path = min(split_depths(trees).max(initial=0) + 1, len(codes))
    changes = Changes(*np.empty((3, len(visits.rows) * longest_path + 1), np.int32))
    count = _perturb(trees, codes, visits, donors, changes, np.full(len(codes), -1, np.int32))
    return Changes(*(column[:count] for column in changes))


@kernel
def _perturb(
    trees: Trees, codes: Array, visits: Visits, donors: Array, changes: Changes, last_moved: Array
) -> int:
    count = 0
    for index in range(len(trees.seeds)):
        tree, first_leaf = one_tree(trees, index), trees.split_starts[index] + index
        for i in range(visits.starts[index], visits.starts[index + 1]):
            row, donor, node, first = visits.rows[i], donors[i], tree.root, count
            while node >= 0:
                variable = np.uint32(tree.splits[np.uint32(node), VARIABLE])
                own, other = (
                    child(tree, node, codes[variable, row]),
                    child(tree, node, codes[variable, donor]),
                )
                # Only the first split at which the donor's value turns the other way matters.
                departs = (own != other) & (last_moved[variable] != i)
                last_moved[variable] = i if departs else last_moved[variable]
                at = np.uint64(count)
                changes.visits[at], changes.variables[at], changes.leaves[at] = i, variable, other
                count, node = count + departs, own
            for change in range(first, count):
                leaf = _descend(tree, changes.leaves[change], codes, row, donor, changes.variables[change])
                changes.leaves[change] = first_leaf + leaf
    return count


@step
def _descend(tree: Tree, node: int, codes: Array, row: int, donor: int, perturbed: int) -> int:
    while node >= 0:
        variable = tree.splits[np.uint32(node), VARIABLE]
        node = child(tree, node, codes[np.uint32(variable), donor if variable == perturbed else row])
    return ~node
