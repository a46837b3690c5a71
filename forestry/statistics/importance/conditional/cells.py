"""Rows that go the same way at a tree's splits: on one variable they share a bin, and on several a cell.

Which way they go is summed up in a 64-bit hash.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import Uses
from forestry.engine.perturbation import shuffled
from forestry.engine.records import TEST, Predictors, Trees
from forestry.engine.routing import Visits
from forestry.engine.splits import goes_right
from forestry.engine.streams import random_word
from forestry.runtime.kernels import Array, kernel, step

_VACANT = 2**32 - 1


class Binned(NamedTuple):
    """Some rows for each tree, binned by each variable that it uses. A tree's bins are numbered across its variables."""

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


def _new_grouping(items: int) -> _Grouping:
    latest = np.full(4 << items.bit_length(), _VACANT, np.uint32)
    return _Grouping(np.empty(items, np.uint64), latest, np.empty(items, np.uint32))


@step
def _put(grouping: _Grouping, item: int) -> int:
    """Returns the last item before it with the same hash, or _VACANT."""
    own, mask = grouping.hashes[item], np.uint64(len(grouping.latest) - 1)
    place = own >> np.uint64(32) & mask
    earlier = grouping.latest[place]
    while earlier != _VACANT and grouping.hashes[earlier] != own:
        place = place + np.uint64(1) & mask
        earlier = grouping.latest[place]
    grouping.latest[place], grouping.places[item] = item, place
    return earlier


def bin_rows(trees: Trees, predictors: Predictors, uses: Uses, starts: Array, rows: Array) -> Binned:
    first_uses, codes = np.searchsorted(uses.trees, np.arange(len(starts))), int(predictors.levels.max()) + 1
    bins = np.empty((uses.slots.max(initial=0) + 1, len(rows)), np.uint32)
    binned = Binned(starts, rows, first_uses, bins, np.empty(len(uses.units), np.int64))
    by_use = np.argsort(uses.of_split, kind="stable")
    _fill_bins(trees, predictors, uses, by_use, binned, _new_grouping(codes), np.empty(codes, np.uint32))
    return binned


@kernel
def _fill_bins(
    trees: Trees, predictors: Predictors, uses: Uses, by_use: Array, binned: Binned, codes: _Grouping, code_bins: Array
) -> None:
    done = 0
    for use in range(len(uses.units)):
        tree, slot, size = uses.trees[use], uses.slots[use], predictors.levels[uses.units[use]] + 1
        for code in range(size):
            codes.hashes[code] = 0
        while done < len(by_use) and uses.of_split[by_use[done]] == use:
            test, mark = trees.splits[by_use[done], TEST], random_word(np.uint64(done + 1))
            level_lists, done = trees.level_lists[trees.list_starts[tree] :], done + 1
            for code in range(size):
                codes.hashes[code] ^= mark if goes_right(test, code, level_lists) else np.uint64(0)
        end = binned.bin_ends[use - 1] if slot else 0
        for code in range(size):
            twin = code - 1 if code and codes.hashes[code] == codes.hashes[code - 1] else _put(codes, code)
            code_bins[code], end = end if twin == _VACANT else code_bins[twin], end + (twin == _VACANT)
            codes.places[code] = codes.places[code if twin == _VACANT else twin]
        for code in range(size):
            codes.latest[codes.places[code]] = _VACANT
        binned.bin_ends[use], column, bins = end, predictors.codes[uses.units[use]], binned.bins[slot]
        for i in range(np.uint64(binned.starts[tree]), np.uint64(binned.starts[tree + 1])):
            bins[i] = code_bins[column[binned.rows[i]]]


def shuffle_within_cells(binned: Binned, related: Array, visits: Visits, seeds: Array) -> tuple[Array, Array]:
    """Donors, as (a tree's uses, visits); and for each use, whether some cell holds two of its bins."""
    sizes = np.diff(binned.starts)
    places = np.arange(len(binned.rows)) - np.repeat(binned.starts[:-1], sizes)
    order, most = shuffled(places.astype(np.uint32), binned.starts, seeds), int(sizes.max())
    result = np.empty((len(binned.bins), len(visits.rows)), np.uint32), np.zeros(len(related), bool)
    _deal_donors(binned, related, visits.starts, order, _new_grouping(most), np.empty(most, np.uint32), result)
    return result


@kernel
def _deal_donors(
    binned: Binned,
    related: Array,
    visit_starts: Array,
    order: Array,
    cells: _Grouping,
    beneath: Array,
    result: tuple[Array, Array],
) -> None:
    """Each cell's rows are piled up in random order, then dealt back to the cell."""
    for tree in range(len(visit_starts) - 1):
        span, first_use = slice(binned.starts[tree], binned.starts[tree + 1]), binned.first_uses[tree]
        rows, own_order, slots = binned.rows[span], order[span], binned.first_uses[tree + 1] - first_use
        for slot in range(slots):
            donors = result[0][slot, visit_starts[tree] : visit_starts[tree + 1]]
            for i in range(len(rows)):
                cells.hashes[i] = 0
            for other in range(slots):
                if related[first_use + slot, other]:
                    bins, mark = binned.bins[other, span], random_word(np.uint64(other + 1))
                    for i in range(len(rows)):
                        cells.hashes[i] += mark * bins[i]
            bins, is_mixed = binned.bins[slot, span], False
            for item in own_order:
                beneath[item] = earlier = _put(cells, item)
                is_mixed |= bins[item] != bins[item if earlier == _VACANT else earlier]
            for i in range(len(rows)):
                top = cells.latest[cells.places[i]]
                cells.latest[cells.places[i]] = beneath[top]
                if i < len(donors):
                    donors[i] = rows[top]
            result[1][first_use + slot] = is_mixed
