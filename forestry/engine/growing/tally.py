"""A node's rows and scores, summed by the codes of one variable."""

from typing import NamedTuple

import numpy as np

from forestry.engine.growing.node import Node
from forestry.runtime.kernels import Array, signed, step, unsigned
from forestry.runtime.vectors import WIDTH, load, padded_zeros, spread, store, where

_BYTE = 256
# What an empty slot costs, alone and for each group, in the comparisons that ranking would take.
_SLOT_COST = 12
_GROUP_COST = 5
_ONE_HOT = np.eye(WIDTH + 1, WIDTH).ravel()  # a spare row, for an unseen level


class Tally(NamedTuple):
    """Sums by slot, all zero between uses. Slot 0 is for missing values."""

    counts: Array
    weights: Array  # only if the scores are weighted
    sums: Array  # (groups, slots)
    left_sums: Array  # a vector for each group: its running sums, while cuts are tried
    row_codes: Array  # these two by position in the node
    row_slots: Array
    code_slots: Array
    slot_codes: Array


class Slots(NamedTuple):
    """A code is its own slot, unless so few codes are present that it pays to renumber them."""

    size: int
    renumbered: bool


def new_tally(rows: int, levels: int, outputs: int) -> Tally:
    room = 2 * (levels + 2 + WIDTH)  # for `copy_in_order`
    counts = padded_zeros(room, dtype=np.int32)
    weights = padded_zeros(room)
    sums = padded_zeros(outputs, room)
    row_codes, row_slots = padded_zeros(2, rows, dtype=np.uint32)
    code_slots, slot_codes = np.zeros((2, levels + 2), np.uint32)
    return Tally(counts, weights, sums, padded_zeros(WIDTH * outputs), row_codes, row_slots, code_slots, slot_codes)


@step
def fill_tally(column: Array, levels: int, node: Node, tally: Tally) -> Slots:
    size = len(node.rows)
    scores = node.scores
    if levels < WIDTH:
        _fill_one_vector(column, node, tally)
        return Slots(levels + 1, False)
    for i in range(size):  # a pass of its own, as in `partition`
        tally.row_codes[i] = column[node.rows[i]]
    slots = Slots(levels + 1, False)
    row_slots = tally.row_codes
    if levels >= max(_BYTE, size):  # only a category has so many, and its codes have no order to keep
        slots = Slots(_number_as_met(size, tally), True)
        row_slots = tally.row_slots
    elif size * size < (levels - size - WIDTH) * (_SLOT_COST + _GROUP_COST * node.groups):
        slots = Slots(_number_by_rank(size, tally), True)
        row_slots = tally.row_slots
    start = unsigned(0)
    for group in range(node.groups):
        end = unsigned(scores.group_ends[group])
        sums = tally.sums[group]
        for i in range(start, end):
            slot = row_slots[i]
            score = scores.values[i]
            tally.counts[slot] += 1
            sums[slot] += score
        start = end
    for i in range(size if scores.weighted else 0):
        tally.weights[row_slots[i]] += scores.weights[i]
    return slots


@step
def _fill_one_vector(column: Array, node: Node, tally: Tally) -> None:
    """In registers: in memory, each row would wait for the last one with its code."""
    counts = spread(0)
    weights = spread(0)
    start = unsigned(0)
    for group in range(node.groups):
        sums = spread(0)
        end = unsigned(node.scores.group_ends[group])
        for i in range(start, end):
            one_hot = load(_ONE_HOT, WIDTH * column[node.rows[i]])
            counts += one_hot
            sums += one_hot * node.scores.values[i]
            if node.scores.weighted:
                weights += one_hot * node.scores.weights[i]
        store(tally.sums[group], 0, sums)
        start = end
    store(tally.counts, 0, counts)
    store(tally.weights, 0, weights)


@step
def _number_by_rank(size: int, tally: Tally) -> int:
    for start in range(0, size, 2 * WIDTH):
        first = load(tally.row_codes, start)
        second = load(tally.row_codes, start + WIDTH)
        first_ranks = second_ranks = spread(0)
        for i in range(size):
            code = np.int32(tally.row_codes[i])
            first_ranks = where(first >= code, first_ranks + 1, first_ranks)
            second_ranks = where(second >= code, second_ranks + 1, second_ranks)
        store(tally.row_slots, start, where(first > 0, first_ranks, 0))
        store(tally.row_slots, start + WIDTH, where(second > 0, second_ranks, 0))
    for i in range(size):
        tally.slot_codes[tally.row_slots[i]] = tally.row_codes[i]
    return size + 1


@step
def _number_as_met(size: int, tally: Tally) -> int:
    count = 1
    for i in range(size):
        code = tally.row_codes[i]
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
    first = slots.size + -slots.size % WIDTH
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
