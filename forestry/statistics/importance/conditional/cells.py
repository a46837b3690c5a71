"""Rows that go the same way at a tree's splits: on one variable they share a bin, and on several a cell.

Which way they go is summed up in a 64-bit hash.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import Uses
from forestry.engine.records import TEST, Predictors, Trees
from forestry.engine.routing import Visits
from forestry.engine.splits import goes_right
from forestry.engine.streams import Salt, random_word, shuffled
from forestry.runtime.kernels import Array, kernel, step, unsigned

NO_ITEM = 2**32 - 1  # in a table or linked list of uint32


class Binned(NamedTuple):
    """Some rows for each tree, binned by each variable that it uses. Bins are numbered across a tree."""

    starts: Array  # (trees + 1,): where each tree's rows start
    rows: Array
    first_uses: Array  # (trees + 1,)
    bins: Array  # (a tree's uses, rows) uint32
    bin_ends: Array  # (uses,)


class _Grouping(NamedTuple):
    """A hash table of items."""

    hashes: Array  # uint64, by item
    latest: Array  # by place in the table: the item last put there; a power of two of them
    places: Array  # by item
    notes: Array  # by item, for the caller's use


class _UseSplits(NamedTuple):
    """The splits' tests, grouped by tree and variable."""

    tests: Array
    starts: Array
    level_lists: Array
    list_starts: Array


class Donors(NamedTuple):
    rows: Array  # (a tree's uses, visits)
    starts: Array  # of each tree's visits
    could_move: Array  # by use: does some cell hold two of its bins?


def _new_grouping(items: int) -> _Grouping:
    latest = np.full(4 << items.bit_length(), NO_ITEM, np.uint32)
    return _Grouping(np.empty(items, np.uint64), latest, np.empty(items, np.uint32), np.empty(items, np.uint32))


@step
def _put(grouping: _Grouping, item: int) -> int:
    """Returns the last item before it with the same hash, or NO_ITEM."""
    key = grouping.hashes[item]
    mask = unsigned(len(grouping.latest) - 1)
    place = key >> unsigned(32) & mask
    earlier = grouping.latest[place]
    while earlier != NO_ITEM and grouping.hashes[earlier] != key:
        place = place + unsigned(1) & mask
        earlier = grouping.latest[place]
    grouping.latest[place] = item
    grouping.places[item] = place
    return earlier


@step
def _mark(number: int) -> np.uint64:
    """Scrambled twice: after once, the marks of some small numbers are exact multiples of others."""
    return random_word(~random_word(unsigned(number)))


def bin_rows(trees: Trees, predictors: Predictors, uses: Uses, starts: Array, rows: Array) -> Binned:
    first_uses = np.searchsorted(uses.trees, np.arange(len(starts)))
    codes = int(predictors.levels.max()) + 1
    bins = np.empty((uses.slots.max(initial=0) + 1, len(rows)), np.uint32)
    binned = Binned(starts, rows, first_uses, bins, np.empty(len(uses.units), np.int64))
    by_use = np.argsort(uses.of_split, kind="stable")
    test_starts = np.searchsorted(uses.of_split[by_use], np.arange(len(uses.units) + 1))
    tests = _UseSplits(trees.splits[by_use, TEST], test_starts, trees.level_lists, trees.list_starts)
    _fill_bins(predictors, uses, tests, binned, _new_grouping(codes))
    return binned


@kernel
def _fill_bins(predictors: Predictors, uses: Uses, tests: _UseSplits, binned: Binned, codes: _Grouping) -> None:
    code_bins = codes.notes
    for use in range(len(uses.units)):
        tree = uses.trees[use]
        slot = uses.slots[use]
        size = predictors.levels[uses.units[use]] + 1
        level_lists = tests.level_lists[tests.list_starts[tree] :]
        for code in range(size):
            codes.hashes[code] = 0
        for k in range(tests.starts[use], tests.starts[use + 1]):
            test = tests.tests[k]
            mark = _mark(k)
            for code in range(size):
                codes.hashes[code] ^= mark if goes_right(test, code, level_lists) else unsigned(0)
        end = binned.bin_ends[use - 1] if slot else 0
        for code in range(size):
            is_like_last = code > 0 and codes.hashes[code] == codes.hashes[code - 1]
            twin = code - 1 if is_like_last else _put(codes, code)
            code_bins[code] = end if twin == NO_ITEM else code_bins[twin]
            end += twin == NO_ITEM
            codes.places[code] = codes.places[code if twin == NO_ITEM else twin]
        for code in range(size):
            codes.latest[codes.places[code]] = NO_ITEM
        binned.bin_ends[use] = end
        column = predictors.codes[uses.units[use]]
        bins = binned.bins[slot]
        for i in range(unsigned(binned.starts[tree]), unsigned(binned.starts[tree + 1])):
            bins[i] = code_bins[column[binned.rows[i]]]


def shuffle_within_cells(binned: Binned, related: Array, visits: Visits, seeds: Array) -> Donors:
    sizes = np.diff(binned.starts)
    places = np.arange(len(binned.rows)) - np.repeat(binned.starts[:-1], sizes)
    order = shuffled(places.astype(np.uint32), binned.starts, seeds, Salt.DONORS)
    most = int(sizes.max())
    rows = np.empty((len(binned.bins), len(visits.rows)), np.uint32)
    donors = Donors(rows, visits.starts, np.zeros(len(related), bool))
    _deal_donors(binned, related, order, _new_grouping(most), donors)
    return donors


@kernel
def _deal_donors(binned: Binned, related: Array, order: Array, cells: _Grouping, donors: Donors) -> None:
    """Each cell's rows are piled up in random order, then dealt back to the cell."""
    beneath = cells.notes
    for tree in range(len(donors.starts) - 1):
        span = slice(binned.starts[tree], binned.starts[tree + 1])
        first_use = binned.first_uses[tree]
        rows = binned.rows[span]
        tree_order = order[span]
        slots = binned.first_uses[tree + 1] - first_use
        for slot in range(slots):
            dealt = donors.rows[slot, donors.starts[tree] : donors.starts[tree + 1]]
            for i in range(len(rows)):
                cells.hashes[i] = 0
            for other in range(slots):
                if related[first_use + slot, other]:
                    bins = binned.bins[other, span]
                    mark = _mark(other)
                    for i in range(len(rows)):
                        cells.hashes[i] += mark * bins[i]
            bins = binned.bins[slot, span]
            is_mixed = False
            for item in tree_order:
                beneath[item] = earlier = _put(cells, item)
                is_mixed |= bins[item] != bins[item if earlier == NO_ITEM else earlier]
            for i in range(len(rows)):
                top = cells.latest[cells.places[i]]
                cells.latest[cells.places[i]] = beneath[top]
                if i < len(dealt):
                    dealt[i] = rows[top]
            donors.could_move[first_use + slot] = is_mixed
