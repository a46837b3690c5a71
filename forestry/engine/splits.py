"""A split's test, packed in one int32: its kind in the low two bits and a payload above them."""

import numpy as np

from forestry.runtime.bits import (
    ALL_LANES,
    bit_count,
    chosen_first,
    lanes_above,
    lanes_among,
    load_words,
    store_words,
    take_words,
)
from forestry.runtime.kernels import Array, signed, step, unsigned
from forestry.runtime.vectors import WIDTH

# Ordered variables. Subtracting the kind wraps the missing code 0 round to the largest code.
MISSING_LEFT = 0
MISSING_RIGHT = 1
# Categories. The named levels go right, to the smaller child, so any other level joins the larger.
# The payload points into the tree's level lists.
LEVEL_BITS = 2  # at words with a bit for each code
LEVEL_LIST = 3  # at a count, then sorted codes
ALWAYS_BITS = 8  # words; beyond that, whichever is shorter
WORD = 32  # bits; a variable's take levels + 2 of them, with the codes for missing and unseen


@step
def pack_test(kind: int, payload: int) -> int:
    return payload << 2 | kind


@step
def ordered_test(kind: int, last_left: int) -> int:
    """The test that sends the codes from 1 to `last_left` left."""
    return pack_test(kind, last_left - kind)


@step
def goes_right(test: int, code: int, level_lists: Array) -> bool:
    kind = test & 3
    payload = test >> 2
    if kind <= MISSING_RIGHT:
        return bool(np.uint32(signed(code) - kind) > np.uint32(payload))
    if kind == LEVEL_BITS:
        return bool(level_lists[unsigned(payload + (signed(code) >> 5))] >> np.uint32(code & 31) & 1)
    low = payload + 1
    size = signed(level_lists[payload])
    while size > 1:  # a binary search
        half = size >> 1
        low += half * (level_lists[low + half] <= code)
        size -= half
    return bool(level_lists[low] == code)


def padded_rows(rows: Array) -> Array:
    """A copy that `partition` may read past the end of."""
    return np.append(rows.astype(np.uint32, copy=False), np.zeros(WIDTH, np.uint32))


@step
def partition(rows: Array, start: int, end: int, column: Array, test: int, level_lists: Array, spill: Array) -> int:
    """Put first those of `rows[start:end]` that go left, keeping both sides in order. Returns where the others start.

    It works a vector at a time, so a vector of valid rows must follow `end`. They are written over, and put back.
    """
    following = load_words(rows, end)
    middle = start
    spilled = 0
    for first in range(start, end, WIDTH):
        present = ALL_LANES >> max(0, first + WIDTH - end)
        on_right = _right_lanes(rows, first, column, test, level_lists) & present
        on_left = on_right ^ present
        vector = load_words(rows, first)
        store_words(rows, middle, chosen_first(vector, on_left))
        store_words(spill, spilled, chosen_first(vector, on_right))
        middle += bit_count(on_left)
        spilled += bit_count(on_right)
    for first in range(0, spilled, WIDTH):
        store_words(rows, middle + first, load_words(spill, first))
    store_words(rows, end, following)
    return middle


@step
def _right_lanes(rows: Array, first: int, column: Array, test: int, level_lists: Array) -> int:
    """`goes_right` for a vector of rows, as bits."""
    kind = test & 3
    payload = test >> 2
    codes = take_words(column, rows, first)
    if kind <= MISSING_RIGHT:
        return lanes_above(codes, kind, payload)
    if kind == LEVEL_BITS and not lanes_above(codes, 0, WORD - 1):
        return lanes_among(codes, level_lists[unsigned(payload)])
    bits = 0
    for lane in range(WIDTH):
        bits |= signed(goes_right(test, column[rows[first + lane]], level_lists)) << lane
    return bits


def last_left_codes(tests: Array) -> Array:
    """The last code that each of some ordered variables' tests sends left."""
    return (tests >> 2) + (tests & 3)


def named_by_any(tests: Array, list_starts: Array, levels: int, level_lists: Array) -> set[int]:
    """The codes that any of a category's tests sends right. Each has the start of its own tree's lists."""
    has_bits = tests & 3 == LEVEL_BITS
    heads = list_starts[has_bits] + (tests[has_bits] >> 2)
    words = np.bitwise_or.reduce(level_lists[heads[:, None] + np.arange((levels + 1) // WORD + 1)])
    named = set(named_codes(LEVEL_BITS, levels, words).tolist())
    for test, start in zip(tests[~has_bits].tolist(), list_starts[~has_bits].tolist(), strict=True):
        named.update(named_codes(test, levels, level_lists[start:]).tolist())
    return named


def named_codes(test: int, levels: int, level_lists: Array) -> Array:
    """The codes that a category's test sends right."""
    words = level_lists[test >> 2 :]
    if test & 3 == LEVEL_LIST:
        return words[1 : 1 + words[0]]
    octets = words.astype("<u4", copy=False).view(np.uint8)
    return np.flatnonzero(np.unpackbits(octets, count=levels + 1, bitorder="little"))
