"""The best split of a node on one given variable."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from forestry.engine.node import Scores, Tally, code_weight
from forestry.engine.records import ENTROPY, MISCLASSIFICATION, UNBIASED, Growth
from forestry.engine.splits import (
    LEVEL_LIST,
    LEVEL_MASK,
    MASK_LEVELS,
    MISSING_LEFT,
    MISSING_RIGHT,
    pack_test,
)
from forestry.runtime.kernels import Array, step

NO_GAIN = -1.0
_POWER_ITERATIONS = 8
_ROUNDING = 1e-15


@step
def ordered_cut(
    tally: Tally, present: int, in_order: bool, scores: Scores, groups: int, growth: Growth, sums: Array
) -> tuple[float, int]:
    """Gain and test of the best cut, with missing values tried on either side and alone."""
    codes = tally.present[:present]
    if not in_order:
        _sort_bytes(codes)
    gain, cut, left_is_larger = _scan(tally, codes, scores, groups, growth, sums[0])
    if gain == NO_GAIN and codes[0] != 0:
        return NO_GAIN, 0
    if codes[0] != 0:  # no missing value here, so one met later joins the larger child
        return gain, _between(codes, cut, MISSING_LEFT if left_is_larger else MISSING_RIGHT)
    test = _between(codes, cut, MISSING_LEFT) if cut > 0 else pack_test(MISSING_LEFT, 0)
    for i in range(present - 1):
        codes[i] = codes[i + 1]
    codes[present - 1] = 0
    other_gain, cut, _ = _scan(tally, codes, scores, groups, growth, sums[0])
    if other_gain > gain and cut < present - 2:
        return other_gain, _between(codes, cut, MISSING_RIGHT)
    return gain, test


@step
def _between(codes: Array, cut: int, kind: int) -> int:
    return pack_test(kind, (int(codes[cut]) + int(codes[cut + 1]) - 1) // 2 - kind)


@step
def _sort_bytes(codes: Array) -> None:
    """Sort distinct codes below 256 by setting their bits and reading them back."""
    first = second = third = fourth = np.uint64(0)  # in registers: in memory, each code would wait for the last
    for i in range(len(codes)):
        bit, word = np.uint64(1) << np.uint64(codes[i] & 63), codes[i] >> np.uint32(6)
        first, second = first | bit * np.uint64(word == 0), second | bit * np.uint64(word == 1)
        third, fourth = third | bit * np.uint64(word == 2), fourth | bit * np.uint64(word == 3)
    done = 0
    for word, bits in enumerate((first, second, third, fourth)):
        while bits:
            codes[np.uint64(done)] = 64 * word + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
            bits, done = bits & (bits - np.uint64(1)), done + 1


@step
def _scan(
    tally: Tally, codes: Array, scores: Scores, groups: int, growth: Growth, left_sums: Array
) -> tuple[float, int, bool]:
    """Try `codes[: cut + 1]` against the rest. Returns gain, cut, and whether that side is the larger."""
    rows = scores.group_ends[groups - 1]
    weight = 0.0 if scores.weighted else float(rows)
    for i in range(len(codes) if scores.weighted else 0):
        weight += tally.weights[codes[i]]
    by_purity = growth.criterion == ENTROPY or growth.criterion == MISCLASSIFICATION
    best_gain, best_cut, best_rows = NO_GAIN, 0, 0
    left_rows, left_weight, left_sum, sums = 0, 0.0, 0.0, tally.sums[0]
    if groups == 1 and not by_purity:  # most forests spend their time here, so it has a loop of its own
        for cut in range(len(codes) - 1):
            code = codes[cut]
            left_rows, left_sum = left_rows + tally.counts[code], left_sum + sums[code]
            left_weight += code_weight(tally, scores, code)
            gain = _contrast_gain(left_sum * left_sum, left_weight, weight)
            if gain > best_gain and min(left_rows, rows - left_rows) >= growth.min_leaf:
                best_gain, best_cut, best_rows = gain, cut, left_rows
        return best_gain, best_cut, 2 * best_rows >= rows

    for group in range(groups):
        left_sums[group] = 0.0
    for cut in range(len(codes) - 1):
        code, contrast = codes[cut], 0.0
        left_rows, left_weight = left_rows + tally.counts[code], left_weight + code_weight(tally, scores, code)
        for group in range(groups):
            left_sums[group] += tally.sums[group, code]
            share = scores.group_totals[group] / weight
            excess = (left_sums[group] - left_weight * share) ** 2
            contrast += excess / share if growth.criterion == UNBIASED else excess  # chi-square, or Gini
        if by_purity:
            gain = _purity_gain(growth.criterion, scores, groups, left_sums, left_weight, weight)
        else:
            gain = _contrast_gain(contrast, left_weight, weight)
        if gain > best_gain and min(left_rows, rows - left_rows) >= growth.min_leaf:
            best_gain, best_cut, best_rows = gain, cut, left_rows
    return best_gain, best_cut, 2 * best_rows >= rows


@step
def _contrast_gain(contrast: float, left_weight: float, weight: float) -> float:
    return contrast * weight / (left_weight * (weight - left_weight) + _ROUNDING * weight * weight)


@step
def _purity_gain(
    criterion: int, scores: Scores, groups: int, left_sums: Array, left_weight: float, weight: float
) -> float:
    left = right = whole = 0.0
    for group in range(max(groups, 2)):
        if groups > 1:
            inside, total = left_sums[group], scores.group_totals[group]
        else:  # two classes, held as centred zeros and ones
            share = scores.mean[0] if group else 1 - scores.mean[0]
            inside, total = left_weight * share + (left_sums[0] if group else -left_sums[0]), weight * share
        if criterion == ENTROPY:
            left, right, whole = left + _x_log_x(inside), right + _x_log_x(total - inside), whole + _x_log_x(total)
        else:
            left, right, whole = max(left, inside), max(right, total - inside), max(whole, total)
    gain = left + right - whole
    if criterion == ENTROPY:
        return max(0.0, gain + _x_log_x(weight) - _x_log_x(left_weight) - _x_log_x(weight - left_weight))
    return gain if gain > 1e-9 * weight else NO_GAIN


@step
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@step
def nominal_cut(
    tally: Tally, present: int, scores: Scores, groups: int, growth: Growth, sums: Array
) -> tuple[float, Array]:
    """Gain of the best cut through the levels in order of response, and the smaller side's levels."""
    codes, keys = tally.present[:present], sums[2]
    if groups == 1:
        for i in range(present):
            keys[codes[i]] = tally.sums[0, codes[i]] / code_weight(tally, scores, codes[i])
    else:
        _principal_scores(tally, codes, scores, groups, sums)
    _sort_by(codes, keys)
    gain, cut, left_is_larger = _scan(tally, codes, scores, groups, growth, sums[0])
    return gain, codes[cut + 1 :] if left_is_larger else codes[: cut + 1]


@step
def _principal_scores(tally: Tally, codes: Array, scores: Scores, groups: int, sums: Array) -> None:
    """Into `sums[2]`: each level's place on the first axis of the level-by-class table."""
    axis, keys = sums[0], sums[2]
    for group in range(groups):
        axis[group] = np.sin(1.0 + group * group)  # any start that no real table is orthogonal to
    for _ in range(_POWER_ITERATIONS):
        total = weight = 0.0
        for i in range(len(codes)):
            key = 0.0
            for group in range(groups):
                key += tally.sums[group, codes[i]] * axis[group]
            keys[codes[i]] = key / code_weight(tally, scores, codes[i])
            total, weight = total + key, weight + code_weight(tally, scores, codes[i])
        for group in range(groups):
            along = 0.0
            for i in range(len(codes)):
                along += tally.sums[group, codes[i]] * (keys[codes[i]] - total / weight)
            axis[group] = along / scores.group_totals[group]


@step
def _sort_by(codes: Array, keys: Array) -> None:
    """Shell sort, which needs no memory and is insertion sort for the usual few levels."""
    gap = 1
    while gap * 9 < len(codes):
        gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(codes)):
            code, place = codes[i], i
            while place >= gap and keys[codes[place - gap]] > keys[code]:
                codes[place], place = codes[place - gap], place - gap
            codes[place] = code
        gap //= 3


@step
def level_test(codes: Array, levels: int, level_lists: Array, used: int, keys: Array) -> tuple[int, int]:
    """The test that sends `codes` right, and the new used length of `level_lists`."""
    if levels <= MASK_LEVELS:
        mask = 0
        for i in range(len(codes)):
            mask |= 1 << int(codes[i])
        return pack_test(LEVEL_MASK, mask), used
    listed = level_lists[used + 1 : used + 1 + len(codes)]
    level_lists[used] = len(codes)
    for i in range(len(codes)):
        listed[i] = keys[codes[i]] = codes[i]
    _sort_by(listed, keys)
    return pack_test(LEVEL_LIST, used), used + 1 + len(codes)
