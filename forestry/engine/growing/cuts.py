"""The best split of a node on one variable, whose tally is filled."""

from typing import NamedTuple

import numpy as np

from forestry.engine.growing.gains import NO_GAIN, best_cut
from forestry.engine.growing.node import Node
from forestry.engine.growing.tally import Slots, Tally, clear_tally, code_of, copy_in_order
from forestry.engine.records import Growth
from forestry.engine.splits import (
    ALWAYS_BITS,
    LEVEL_BITS,
    LEVEL_LIST,
    MISSING_LEFT,
    MISSING_RIGHT,
    WORD,
    ordered_test,
    pack_test,
)
from forestry.runtime.kernels import Array, signed, step, unsigned
from forestry.runtime.vectors import WIDTH, Vector, load, padded_zeros, spread, store, total, where

_POWER_ITERATIONS = 8  # only the order along the axis matters, and it settles early
_GOLDEN = 0.618034  # its multiples never fall into a pattern


class LevelOrder(NamedTuple):
    """Scratch for putting a category's levels in order of response."""

    axis: Array  # by group
    keys: Array  # by slot: where a level goes in the order
    order: Array  # uint32: the slots present, in that order


def new_level_order(levels: int, outputs: int) -> LevelOrder:
    return LevelOrder(np.zeros(outputs), padded_zeros(levels + 2), np.zeros(levels + 3, np.uint32))


@step
def ordered_cut(tally: Tally, slots: Slots, node: Node, growth: Growth) -> tuple[float, int]:
    """Gain and test of the best cut, with missing values tried on either side and alone."""
    missing = tally.counts[0]
    gain = NO_GAIN
    slot = 0
    kind = MISSING_LEFT
    for on_right in range(2 if missing else 1):
        # Leaving slot 0 out puts the missing rows on the right. Alone there, they would repeat a cut of the first turn.
        cut = best_cut(tally, slice(on_right, slots.size), missing + 1 if on_right else 0, node, growth)
        if cut.gain > gain:
            # With no missing value here, one met later joins the larger child.
            goes_right = on_right == 1 if missing else not cut.left_is_larger
            gain = cut.gain
            slot = cut.slot
            kind = MISSING_RIGHT if goes_right else MISSING_LEFT
    if slot == 0:
        return gain, ordered_test(MISSING_LEFT, 0)
    beyond = slot + 1
    while tally.counts[unsigned(beyond)] == 0:
        beyond += 1
    midway = (code_of(slot, slots, tally) + code_of(beyond, slots, tally) - 1) // 2
    return gain, ordered_test(kind, midway)


@step
def nominal_cut(tally: Tally, slots: Slots, node: Node, growth: Growth, scratch: LevelOrder) -> tuple[float, Array]:
    """Gain of the best cut through the levels in order of response, and the smaller side's codes."""
    if node.scores.needs.classes:
        _fill_principal_scores(tally, slots.size, node, scratch)
    else:
        for start in range(0, slots.size, WIDTH):
            store(scratch.keys, start, load(tally.sums[0], start) * _inverse_weights(tally, node, start))
    order = scratch.order[: _order_present(tally, slots.size, scratch)]
    copied = copy_in_order(order, slots, node, tally)
    cut = best_cut(tally, copied, 0, node, growth)
    clear_tally(tally, copied, node)
    for i in range(len(order)):
        order[i] = code_of(signed(order[i]), slots, tally)
    on_left = max(0, cut.slot + 1 - copied.start)
    return cut.gain, order[on_left:] if cut.left_is_larger else order[:on_left]


@step
def _inverse_weights(tally: Tally, node: Node, start: int) -> Vector:
    weights = load(tally.weights, start) if node.scores.weighted else load(tally.counts, start)
    return where(weights > 0, 1 / weights, 0)


@step
def _fill_principal_scores(tally: Tally, slots: int, node: Node, scratch: LevelOrder) -> None:
    """Each level's key is its place on the first axis of the level-by-class table."""
    axis = scratch.axis
    keys = scratch.keys
    for group in range(node.groups):
        axis[group] = (1 + group * group) * _GOLDEN % 1 - 0.5  # any start that no real table is orthogonal to
    for _ in range(_POWER_ITERATIONS):
        sums = spread(0)
        for start in range(0, slots, WIDTH):
            along = spread(0)
            for group in range(node.groups):
                along += load(tally.sums[group], start) * axis[group]
            store(keys, start, along * _inverse_weights(tally, node, start))
            sums += along
        mean = total(sums) / node.weight
        for group in range(node.groups):
            along = spread(0)
            for start in range(0, slots, WIDTH):
                along += load(tally.sums[group], start) * (load(keys, start) - mean)
            axis[group] = total(along) / node.scores.group_totals[group]


@step
def _order_present(tally: Tally, slots: int, scratch: LevelOrder) -> int:
    present = 0
    for slot in range(slots):
        scratch.order[unsigned(present)] = slot
        present += tally.counts[slot] > 0
    _sort_by(scratch.order[:present], scratch.keys)
    return present


@step
def _sort_by(items: Array, keys: Array) -> None:
    """Shell sort, which needs no memory and is insertion sort for the usual few levels."""
    gap = 1
    while gap * 9 < len(items):  # Knuth's gaps
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(items)):
            item = items[i]
            place = i
            while place >= gap and keys[items[unsigned(place - gap)]] > keys[item]:
                items[unsigned(place)] = items[unsigned(place - gap)]
                place -= gap
            items[unsigned(place)] = item
        gap //= 3


@step
def level_test(codes: Array, levels: int, level_lists: Array, used: int, keys: Array) -> tuple[int, int]:
    """The test that sends `codes` right, and the new used length of `level_lists`."""
    words = (levels + 1) // WORD + 1
    if words <= max(ALWAYS_BITS, len(codes) + 1):
        for word in range(words):
            level_lists[used + word] = 0
        for code in codes:
            level_lists[used + code // WORD] |= 1 << code % WORD
        return pack_test(LEVEL_BITS, used), used + words
    listed = level_lists[used + 1 : used + 1 + len(codes)]
    level_lists[used] = len(codes)
    for i in range(len(codes)):
        listed[i] = keys[codes[i]] = codes[i]  # each is its own key, to be sorted for a binary search
    _sort_by(listed, keys)
    return pack_test(LEVEL_LIST, used), used + 1 + len(codes)
