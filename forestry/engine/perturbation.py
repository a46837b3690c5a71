"""Where rows end up when the splits on one variable, or group of variables, no longer read the row's own value.

A visit strays from its path at the first of a unit's splits that sends it the other way. Each tree is walked once,
and all that have strayed go down it together.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import split_depths
from forestry.engine.records import LEFT, RIGHT, TEST, VARIABLE, Trees
from forestry.engine.routing import Visits, root_of
from forestry.engine.splits import goes_right
from forestry.engine.streams import Salt, random_bits_at, shuffled, tree_streams
from forestry.runtime.kernels import Array, kernel, signed, step, unsigned

UNTOUCHED = -1


class Perturbation(NamedTuple):
    """Each unit is perturbed in turn: its splits read a donor row's value or, given `left_shares`, toss a coin."""

    units: Array  # (splits,) int32, or UNTOUCHED
    donors: Array  # (lists, visits) uint32
    donor_lists: Array  # (splits,) int32: which list a split reads
    left_shares: Array  # (splits,) float64, or empty


class Changes(NamedTuple):
    """The visits that a perturbed unit sends to another leaf, tree by tree. All others stay where they were."""

    starts: Array  # (trees + 1,)
    visits: Array
    units: Array
    leaves: Array


def by_permutation(trees: Trees, visits: Visits) -> Perturbation:
    """Each variable alone, permuted among the tree's visiting rows."""
    donors = shuffled(visits.rows, visits.starts, trees.seeds, Salt.DONORS)[None]
    return Perturbation(trees.splits[:, VARIABLE].copy(), donors, np.zeros(len(trees.splits), np.int32), np.empty(0))


def by_coin(trees: Trees, visits: Visits, left_shares: Array) -> Perturbation:
    """Each variable alone, its splits sending a row left with these chances."""
    return Perturbation(
        trees.splits[:, VARIABLE].copy(), visits.rows[None], np.zeros(len(left_shares), np.int32), left_shares
    )


class _StrayScratch(NamedTuple):
    """Scratch for the walk down one tree."""

    strays: Array  # int64: unit << 32 | visit; a stack, with the current node's on top
    sides: Array
    waiting: Array  # (depth, 4): node, start, bottom and depth of those still to walk
    path_units: Array  # by depth
    unit_depths: Array  # where each unit first appears on the path, if `path_units` agrees
    has_strayed: Array  # (depth of the unit, visit of the tree)
    coins: Array  # a seed for each tree


class _Split(NamedTuple):
    """One split's test, and what it reads in place of the row."""

    unit: int
    column: Array
    test: int
    level_lists: Array
    donors: Array
    left_share: float  # negative unless a coin is tossed
    coin: np.uint64


def perturb(trees: Trees, codes: Array, visits: Visits, perturbation: Perturbation) -> Changes:
    """Re-route each visit once for every unit on its path."""
    unit_count = int(perturbation.units.max(initial=0)) + 1
    height = int(split_depths(trees).max(initial=0)) + 1
    most_visits = int(np.diff(visits.starts).max())
    most_units = min(height, unit_count)  # on one path
    room = len(visits.rows) * most_units
    units, leaves = np.empty((2, room), np.int32)
    changes = Changes(np.zeros(len(trees.seeds) + 1, np.int64), np.empty(room, np.intp), units, leaves)
    strays, sides = np.empty((2, most_visits * most_units + 1), np.int64)
    walk = _StrayScratch(
        strays=strays,
        sides=sides,
        waiting=np.empty((height, 4), np.int64),
        path_units=np.empty(height, np.int32),
        unit_depths=np.zeros(unit_count, np.uint32),
        has_strayed=np.empty((height, most_visits), bool),
        coins=tree_streams(trees.seeds, Salt.COINS),
    )
    _perturb(trees, codes, visits, perturbation, changes, walk)
    return Changes(changes.starts, *(column[: changes.starts[-1]] for column in changes[1:]))


@kernel
def _perturb(
    trees: Trees, codes: Array, visits: Visits, how: Perturbation, changes: Changes, walk: _StrayScratch
) -> None:
    """Depth first, right child first. A node's visits are start:end, and its strays are bottom:top of the stack."""
    count = unsigned(0)
    for tree in range(len(trees.seeds)):
        first = trees.split_starts[tree]
        level_lists = trees.level_lists[trees.list_starts[tree] :]
        node = root_of(trees, tree)
        start = visits.starts[tree]
        end = visits.starts[tree + 1]
        bottom = top = depth = waiting = signed(0)
        while waiting >= 0:
            if node >= 0 and (start < end or bottom < top):
                at = unsigned(first + node)
                record = trees.splits[at]
                donors = how.donors[np.uint32(how.donor_lists[at])]
                left_share = how.left_shares[at] if len(how.left_shares) else -1.0
                coin = walk.coins[tree] + (at << unsigned(32))
                column = codes[np.uint32(record[VARIABLE])]
                split = _Split(how.units[at], column, record[TEST], level_lists, donors, left_share, coin)
                middle = visits.middles[at] if start < end else end
                top = _add_strays(split, (start, middle, end), visits.starts[tree], depth, top, walk)
                boundary = bottom + _part_strays(split, walk.strays[bottom:top], visits.rows, walk.sides)
                depth += 1
                left_child = walk.waiting[unsigned(waiting)]
                left_child[0] = record[LEFT]
                left_child[1] = start
                left_child[2] = bottom
                left_child[3] = depth
                waiting += 1
                node = signed(record[RIGHT])
                start = middle
                bottom = boundary
                continue
            for i in range(unsigned(bottom), unsigned(top)):
                changes.visits[count] = np.uint32(walk.strays[i])
                changes.units[count] = walk.strays[i] >> 32
                changes.leaves[count] = first + tree + ~node
                count += unsigned(1)
            # The next node ends where this one began.
            end = start
            top = bottom
            waiting -= 1
            left_child = walk.waiting[unsigned(max(waiting, 0))]
            node = left_child[0]
            start = left_child[1]
            bottom = left_child[2]
            depth = left_child[3]
        changes.starts[tree + 1] = count


@step
def _add_strays(
    split: _Split, span: tuple[int, int, int], first_visit: int, depth: int, top: int, walk: _StrayScratch
) -> int:
    """Push those of the split's own visits that stray here for the first time, and return the new top."""
    start, middle, end = span
    walk.path_units[unsigned(depth)] = split.unit
    if split.unit == UNTOUCHED or start == end:
        return top
    earlier = walk.unit_depths[np.uint32(split.unit)]
    is_repeat = earlier < depth and walk.path_units[earlier] == split.unit
    unit_depth = earlier if is_repeat else np.uint32(depth)
    walk.unit_depths[np.uint32(split.unit)] = unit_depth
    has_strayed = walk.has_strayed[unit_depth, start - first_visit :]
    for i in range(end - start):  # a pass of its own, so that no store's address awaits a load from the column
        turns = _diverts_right(split, unsigned(start + i)) != (start + i >= middle)
        strayed_before = has_strayed[i] & is_repeat
        walk.sides[i] = turns & ~strayed_before
        has_strayed[i] = turns | strayed_before
    for i in range(end - start):
        walk.strays[unsigned(top)] = (signed(split.unit) << 32) + start + i
        top += walk.sides[i]
    return top


@step
def _part_strays(split: _Split, strays: Array, rows: Array, sides: Array) -> int:
    for i in range(len(strays)):
        visit = unsigned(np.uint32(strays[i]))
        is_diverted = strays[i] >> 32 == split.unit
        if split.left_share >= 0 and is_diverted:
            sides[i] = _diverts_right(split, visit)
        else:
            row = rows[visit]
            donor = split.donors[visit]
            sides[i] = goes_right(split.test, split.column[donor if is_diverted else row], split.level_lists)
    return _sort_by_side(strays, sides)


@step
def _sort_by_side(items: Array, sides: Array) -> int:
    """Put first the items whose side is 0, keeping both sides in order, and return their number. Uses up `sides`."""
    left = right = unsigned(0)
    for i in range(len(items)):
        item = items[i]
        side = unsigned(sides[i])
        items[left] = sides[right] = item  # both, to spare a branch
        left += side ^ unsigned(1)
        right += side
    for i in range(right):
        items[left + i] = sides[i]
    return signed(left)


@step
def _diverts_right(split: _Split, visit: np.uint64) -> bool:
    if split.left_share >= 0:
        return bool(random_bits_at(split.coin, visit) >= split.left_share * 2.0**32)
    return goes_right(split.test, split.column[split.donors[visit]], split.level_lists)
