"""A split's test, packed in one int32: its kind in the low two bits and a payload above them."""

import numpy as np

from forestry.runtime.kernels import Array, signed, step, unsigned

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


@step
def partition(rows: Array, column: Array, test: int, level_lists: Array, spill: Array) -> int:
    """Put the rows that go left first, keeping both sides in order, and return their number."""
    for i in range(len(rows)):  # a pass of its own, so that no store's address awaits a load from the column
        spill[i] = goes_right(test, column[rows[i]], level_lists)
    return sort_by_side(rows, spill)


@step
def sort_by_side(items: Array, sides: Array) -> int:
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


def named_codes(test: int, levels: int, level_lists: Array) -> Array:
    """The codes that a category's test sends right."""
    words = level_lists[test >> 2 :]
    if test & 3 == LEVEL_LIST:
        return words[1 : 1 + words[0]]
    octets = words.astype("<u4", copy=False).view(np.uint8)
    return np.flatnonzero(np.unpackbits(octets, count=levels + 1, bitorder="little"))
