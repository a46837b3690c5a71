"""Where rows end up when the splits on one variable, or group of variables, no longer read the row's own value."""

from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import split_depths
from forestry.engine.records import LEFT, VARIABLE, Trees
from forestry.engine.routing import LANES, Tree, Visits, drop_arrived, next_node, one_tree, start_lanes
from forestry.engine.streams import draw_next, random_bits
from forestry.runtime.kernels import Array, kernel, step

UNTOUCHED = -1


class Perturbation(NamedTuple):
    """Each unit is perturbed in turn: its splits read a donor row's value or, given `left_shares`, toss a coin."""

    units: Array  # (splits,) int32, or UNTOUCHED
    donors: Array  # (lists, visits) uint32
    donor_lists: Array  # (splits,) int32: which list a split reads
    left_shares: Array  # (splits,) float64, or empty


class Changes(NamedTuple):
    """The visits that a perturbed unit sends to another leaf. All others stay where they were."""

    visits: Array
    splits: Array  # where the visit first turns the other way
    leaves: Array


def shuffled(items: Array, visits: Visits, seeds: Array, salt: int = 0) -> Array:
    """One item per visit, permuted within each tree. Another salt gives another permutation."""
    items = items.copy()
    _shuffle_each(items, visits.starts, tree_streams(seeds, salt))
    return items


def tree_streams(seeds: Array, salt: int) -> Array:
    """A stream per tree: not the one that grew it, nor that of another tree with the same sample."""
    return seeds ^ ~(np.arange(len(seeds), dtype=np.uint64) + np.uint64(salt << 32))


@kernel
def _shuffle_each(items: Array, starts: Array, streams: Array) -> None:
    for index in range(len(streams)):
        part = items[starts[index] : starts[index + 1]]
        for drawn in range(len(part)):
            draw_next(streams[index:], part, drawn)


def by_permutation(trees: Trees, visits: Visits) -> Perturbation:
    """Each variable alone, permuted among the tree's visiting rows."""
    donors = shuffled(visits.rows, visits, trees.seeds)[None]
    return Perturbation(trees.splits[:, VARIABLE].copy(), donors, np.zeros(len(trees.splits), np.int32), np.empty(0))


def perturb(trees: Trees, codes: Array, visits: Visits, perturbation: Perturbation) -> Changes:
    """Re-route each visit once for every unit on its path."""
    units = int(perturbation.units.max(initial=0)) + 1
    longest_path = min(int(split_depths(trees).max(initial=0)) + 1, units)
    changes = Changes(*np.empty((3, len(visits.rows) * longest_path + 1), np.int32))
    work = np.full(units + 1, -1, np.int32), np.empty(LANES, np.uint32), tree_streams(trees.seeds, 1)
    count = _perturb(trees, codes, visits, perturbation, changes, work)
    return Changes(*(column[:count] for column in changes))


@kernel
def _perturb(
    trees: Trees, codes: Array, visits: Visits, how: Perturbation, changes: Changes, work: tuple[Array, Array, Array]
) -> int:
    (last_moved, active, streams), count = work, 0
    for index in range(len(trees.seeds)):
        tree, first_split, stream = one_tree(trees, index), trees.split_starts[index], streams[index:]
        own = Perturbation(
            how.units[first_split:], how.donors, how.donor_lists[first_split:], how.left_shares[first_split:]
        )
        finished, end = count, visits.starts[index + 1]
        for i in range(visits.starts[index], end):
            row, node = visits.rows[i], tree.root
            while node >= 0:
                unit = own.units[np.uint32(node)]
                taken, other = next_node(tree, node, codes, row), _diverted(tree, node, codes, own, i, stream)
                slot = np.uint32(unit - UNTOUCHED)
                departs = (taken != other) & (last_moved[slot] != i) & (unit != UNTOUCHED)
                last_moved[slot] = i if departs else last_moved[slot]
                at = np.uint64(count)  # written in any case, to spare a branch
                changes.visits[at], changes.splits[at], changes.leaves[at] = i, first_split + node, other
                count, node = count + departs, taken
            while finished + (LANES if i + 1 < end else 1) <= count:  # the departures go on together
                lanes = slice(finished, min(finished + LANES, count))
                visitors, departures, nodes = changes.visits[lanes], changes.splits[lanes], changes.leaves[lanes]
                moving = start_lanes(nodes, active)
                while moving:
                    for place in range(moving):
                        lane = active[place]
                        node, visitor = nodes[lane], np.uint32(visitors[lane])
                        if own.units[np.uint32(node)] == how.units[np.uint32(departures[lane])]:
                            nodes[lane] = _diverted(tree, node, codes, own, visitor, stream)
                        else:
                            nodes[lane] = next_node(tree, node, codes, visits.rows[visitor])
                    moving = drop_arrived(nodes, active, moving)
                for lane in range(len(nodes)):
                    nodes[lane] = first_split + index + ~nodes[lane]
                finished += len(nodes)
    return count


@step
def _diverted(tree: Tree, node: int, codes: Array, how: Perturbation, visit: int | np.uint32, stream: Array) -> int:
    split = np.uint32(node)
    if len(how.left_shares):
        return tree.splits[split, LEFT + (random_bits(stream) >= how.left_shares[split] * 2.0**32)]
    return next_node(tree, node, codes, how.donors[np.uint32(how.donor_lists[split]), np.uint64(visit)])
