"""A node's rows and scores, summed by the codes of one variable."""

from typing import NamedTuple

import numpy as np

from forestry.engine.growing.node import Node
from forestry.runtime.bits import BYTE_WIDTH, count_below
from forestry.runtime.kernels import Array, signed, step, unsigned
from forestry.runtime.vectors import WIDTH, Vector, load, padded_zeros, spread, store

_BYTE = 256
_RANKED_ROWS = 2 * BYTE_WIDTH
_COPIES = 4  # of a large node's sums, so that a row need not wait for the last one with its code
_ROWS_PER_SLOT = 6  # that pay for adding the copies up
_ONE_HOT = np.eye(WIDTH + 1, WIDTH).ravel()  # a spare row, for an unseen level


class Tally(NamedTuple):
    """Sums by slot, all zero between uses. Slot 0 is for missing values."""

    counts: Array
    weights: Array  # only if the scores are weighted
    sums: Array  # (groups, slots)
    left_sums: Array  # a vector for each group: its running sums, while cuts are tried
    row_slots: Array  # these two by position in the node
    row_codes: Array  # only in small nodes
    code_slots: Array
    slot_codes: Array


class Slots(NamedTuple):
    """A code is its own slot, unless so few codes are present that it pays to renumber them."""

    size: int
    renumbered: bool


def new_tally(rows: int, levels: int, outputs: int) -> Tally:
    room = _COPIES * (levels + 2 + WIDTH)  # `copy_in_order` needs half of it
    counts = padded_zeros(room, dtype=np.int32)
    weights = padded_zeros(room)
    sums = padded_zeros(outputs, room)
    row_slots = padded_zeros(rows, dtype=np.uint32)
    row_codes = padded_zeros(_RANKED_ROWS, dtype=np.uint8)
    code_slots, slot_codes = np.zeros((2, levels + 2), np.uint32)
    return Tally(counts, weights, sums, padded_zeros(WIDTH * outputs), row_slots, row_codes, code_slots, slot_codes)


@step
def fill_tally(column: Array, levels: int, node: Node, tally: Tally) -> Slots:
    rows = node.rows
    size = len(rows)
    scores = node.scores
    slots = Slots(levels + 1, False)
    if levels < WIDTH:
        _fill_one_vector(column, node, tally)
        return slots
    stride = 0  # between copies
    # Only a category has more levels than a byte holds, and its codes have no order to keep.
    if scores.needs.many_levels and levels >= max(_BYTE, size):
        slots = Slots(_number_as_met(column, rows, tally), True)
    elif size <= _RANKED_ROWS and 2 * size < levels < _BYTE:
        slots = Slots(_number_by_rank(column, rows, tally), True)
    else:
        stride = _whole_vectors(slots.size) if size > _ROWS_PER_SLOT * slots.size * node.groups else 0
        for i in range(size):  # a pass of its own, so that no store's address awaits a load from the column
            tally.row_slots[i] = column[rows[i]] + (i & _COPIES - 1) * stride
    start = unsigned(0)
    for group in range(node.groups):
        end = unsigned(scores.group_ends[group])
        sums = tally.sums[group]
        for i in range(start, end):
            slot = tally.row_slots[i]
            score = scores.values[i]
            tally.counts[slot] += 1
            sums[slot] += score
        _add_copies(sums, stride)
        start = end
    _add_copies(tally.counts, stride)
    if scores.weighted:
        for i in range(size):
            tally.weights[tally.row_slots[i]] += scores.weights[i]
        _add_copies(tally.weights, stride)
    return slots


@step
def _whole_vectors(size: int) -> int:
    return size + WIDTH - 1 & -WIDTH


@step
def _add_copies(sums: Array, stride: int) -> None:
    for start in range(0, stride, WIDTH):
        added = load(sums, start)
        for copy in range(1, _COPIES):
            added += load(sums, start + copy * stride)
            store(sums, start + copy * stride, 0)
        store(sums, start, added)


@step
def _fill_one_vector(column: Array, node: Node, tally: Tally) -> None:
    counts = spread(0)
    start = unsigned(0)
    for group in range(node.groups):
        end = unsigned(node.scores.group_ends[group])
        group_counts, sums = _sum_by_code(column, node.rows, start, end, node.scores.values)
        store(tally.sums[group], 0, sums)
        counts += group_counts
        start = end
    store(tally.counts, 0, counts)
    if node.scores.weighted:
        store(tally.weights, 0, _sum_by_code(column, node.rows, unsigned(0), start, node.scores.weights)[1])


@step
def _sum_by_code(column: Array, rows: Array, start: int, end: int, values: Array) -> tuple[Vector, Vector]:
    """Counts and sums, in registers. Two sets take turns, so that a row need not wait for the one before."""
    counts = sums = other_counts = other_sums = spread(0)
    for i in range(start, end):
        one_hot = load(_ONE_HOT, WIDTH * column[rows[i]])
        counts, other_counts = other_counts + one_hot, counts
        sums, other_sums = other_sums + one_hot * values[i], sums
    return counts + other_counts, sums + other_sums


@step
def _number_by_rank(column: Array, rows: Array, tally: Tally) -> int:
    codes = tally.row_codes
    for i in range(_RANKED_ROWS):
        codes[i] = _BYTE - 1  # which is below no code
    for i in range(len(rows)):
        codes[i] = column[rows[i]]
    for i in range(len(rows)):
        code = codes[i]
        slot = (1 + count_below(codes, 0, code) + count_below(codes, BYTE_WIDTH, code)) * (code > 0)
        tally.row_slots[i] = slot
        tally.slot_codes[unsigned(slot)] = code
    return len(rows) + 1


@step
def _number_as_met(column: Array, rows: Array, tally: Tally) -> int:
    count = 1
    for i in range(len(rows)):
        code = column[rows[i]]
        slot = tally.code_slots[code] or np.uint32(count if code else 0)
        tally.row_slots[i] = slot
        tally.code_slots[code] = slot
        tally.slot_codes[slot] = code
        count += slot == count
    for slot in range(count):
        tally.code_slots[tally.slot_codes[slot]] = 0
    return count


@step
def copy_in_order(order: Array, slots: Slots, node: Node, tally: Tally) -> slice:
    """Copy the slots listed in `order` to a stretch past those in use, and return that. It too must be cleared."""
    first = _whole_vectors(slots.size)
    for i in range(len(order)):
        place = unsigned(first + i)
        tally.counts[place] = tally.counts[order[i]]
        tally.weights[place] = tally.weights[order[i]]
    for group in range(node.groups):
        for i in range(len(order)):
            tally.sums[group, unsigned(first + i)] = tally.sums[group, order[i]]
    return slice(first, first + len(order))


@step
def code_of(slot: int, slots: Slots, tally: Tally) -> int:
    return signed(tally.slot_codes[unsigned(slot)]) if slots.renumbered else slot


@step
def clear_tally(tally: Tally, slots: slice, node: Node) -> None:
    for start in range(slots.start, slots.stop, WIDTH):
        store(tally.counts, start, 0)
        store(tally.sums[0], start, 0)
        if node.scores.weighted:
            store(tally.weights, start, 0)
    for group in range(1, node.groups):
        for start in range(slots.start, slots.stop, WIDTH):
            store(tally.sums[group], start, 0)
