"""Pearson's chi-square test of every pair of a tree's binned variables."""

from typing import NamedTuple

import numpy as np

from forestry.engine.chi_square import evidence
from forestry.runtime.bits import bit_count
from forestry.runtime.kernels import Array, kernel, step, unsigned
from forestry.statistics.importance.conditional.cells import NO_ITEM, Binned

_RELATED = 1.645  # the normal quantile of p = 0.05
_FEW_BINS = 24  # a variable, on average: up to here, bit sets count a pair's table faster than a pass over its rows


class _Tables(NamedTuple):
    """Scratch for counting contingency tables. The last two are by row, and the others by bin."""

    sizes: Array
    shared: Array  # rows in common with the bin at hand
    sums: Array  # of shared² / size, over the bins of the variable at hand
    first_rows: Array
    bits: Array  # (rows / 64, bins): which rows are in the bin
    next_rows: Array  # in the same bin of the variable at hand
    by_row: Array  # (rows, variables): the bins, transposed


def find_related(binned: Binned) -> Array:
    """(uses, a tree's uses): is the pair related?"""
    slots = len(binned.bins)
    rows = int(np.diff(binned.starts).max())
    bins = int(binned.bin_ends.max(initial=0))
    related = np.zeros((len(binned.bin_ends), slots), bool)
    tables = _Tables(
        np.empty(bins, np.int64),
        np.zeros(bins, np.int64),
        np.zeros(bins),
        np.empty(bins, np.uint32),
        np.empty((rows // 64 + 1, min(bins, _FEW_BINS * slots)), np.uint64),
        np.empty(rows, np.uint32),
        np.empty((rows, slots), np.uint32),
    )
    _test_pairs(binned, tables, np.empty(slots), related)
    return related


@kernel
def _test_pairs(binned: Binned, tables: _Tables, ranks: Array, related: Array) -> None:
    for tree in range(len(binned.starts) - 1):
        span = slice(binned.starts[tree], binned.starts[tree + 1])
        first_use = binned.first_uses[tree]
        ends = binned.bin_ends[first_use : binned.first_uses[tree + 1]]
        rows = span.stop - span.start
        by_bits = len(ends) > 0 and ends[-1] <= _FEW_BINS * len(ends)
        for slot in range(len(ends)):
            first = ends[slot - 1] if slot else 0
            ranks[slot] = -1
            _enter(binned.bins[slot, span], slot, range(first, ends[slot]), by_bits, tables)
            for this_bin in range(first, ends[slot]):
                if tables.sizes[this_bin]:
                    _count_shared(this_bin, first, slot, rows // 64 + 1 if by_bits else 0, tables)
                    ranks[slot] += 1
            start = unsigned(0)
            for other in range(slot):
                total = 0.0
                df = ranks[slot] * ranks[other]
                for k in range(start, unsigned(ends[other])):
                    total += tables.sums[k] / max(tables.sizes[k], 1)
                    tables.sums[k] = 0.0
                statistic = rows * (total - 1)
                start = unsigned(ends[other])
                # Every critical value is above df + 2, which spares most pairs the slow test.
                if df > 0 and statistic > df + 2 and evidence(statistic, df) > _RELATED:
                    related[first_use + slot, other] = related[first_use + other, slot] = True


@step
def _enter(bins: Array, slot: int, slot_bins: range, by_bits: bool, tables: _Tables) -> None:
    """Note which rows are in each of one variable's bins."""
    for this_bin in slot_bins:
        tables.sizes[this_bin] = 0
        tables.first_rows[this_bin] = NO_ITEM
        for word in range(len(bins) // 64 + 1 if by_bits else 0):
            tables.bits[word, this_bin] = 0
    if by_bits:
        for i in range(len(bins)):
            tables.bits[i >> 6, bins[i]] |= unsigned(1) << unsigned(i & 63)
        for this_bin in slot_bins:
            for word in range(len(bins) // 64 + 1):
                tables.sizes[this_bin] += bit_count(tables.bits[word, this_bin])
        return
    for i in range(len(bins)):
        this_bin = tables.by_row[i, slot] = bins[i]
        tables.next_rows[i] = tables.first_rows[this_bin]
        tables.first_rows[this_bin] = i
        tables.sizes[this_bin] += 1


@step
def _count_shared(this_bin: int, earlier_bins: int, earlier_slots: int, words: int, tables: _Tables) -> None:
    """Add one bin's row of the tables with all earlier variables to `tables.sums`."""
    shared = tables.shared
    for word in range(words):
        bits = tables.bits[word]
        members = tables.bits[word, this_bin]
        for k in range(earlier_bins):
            shared[k] += bit_count(bits[k] & members)
    row = tables.first_rows[this_bin]
    while row != NO_ITEM:
        bins = tables.by_row[row]
        row = tables.next_rows[row]
        for other in range(earlier_slots):
            shared[bins[other]] += 1
    per_row = 1 / tables.sizes[this_bin]
    for k in range(earlier_bins):
        tables.sums[k] += float(shared[k]) ** 2 * per_row
        shared[k] = 0
