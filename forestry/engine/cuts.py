"""The best split of a node on one given variable."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from forestry.engine.node import Scores, Tally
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
    tally: Tally, present: int, scores: Scores, groups: int, growth: Growth, sums: Array
) -> tuple[float, int]:
    """Gain and test of the best cut, with missing values tried on either side and alone."""
    codes = tally.present[:present]
    _sort_bytes(codes, sums[0].view(np.uint64))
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
def _sort_bytes(codes: Array, words: Array) -> None:
    """Sort distinct codes below 256 by setting their bits and reading them back."""
    words[0] = words[1] = words[2] = words[3] = 0
    for i in range(len(codes)):
        words[codes[i] >> np.uint32(6)] |= np.uint64(1) << np.uint64(codes[i] & 63)
    done = 0
    for word in range(4):
        bits = words[word]
        while bits:
            codes[np.uint64(done)] = 64 * word + np.int64(trailing_zeros(bits))  # type: ignore[call-arg]
            bits, done = bits & (bits - np.uint64(1)), done + 1


@step
def _scan(
    tally: Tally, codes: Array, scores: Scores, groups: int, growth: Growth, left_sums: Array
) -> tuple[float, int, bool]:
    """Try `codes[: cut + 1]` against the rest. Returns gain, cut, and whether that side is the larger."""
    rows, weight = scores.group_ends[groups - 1], 0.0
    for i in range(len(codes)):
        weight += tally.weights[codes[i]]
    for group in range(groups):
        left_sums[group] = 0.0
    best_gain, best_cut, best_rows = NO_GAIN, 0, 0
    left_rows, left_weight, left_sum = 0, 0.0, 0.0
    for cut in range(len(codes) - 1):
        code = codes[cut]
        left_rows, left_weight = left_rows + tally.counts[code], left_weight + tally.weights[code]
        if groups == 1:
            left_sum += tally.sums[code, 0]
            contrast = left_sum * left_sum
        else:
            contrast = 0.0
            for group in range(groups):
                left_sums[group] += tally.sums[code, group]
                share = scores.group_totals[group] / weight
                excess = (left_sums[group] - left_weight * share) ** 2
                contrast += excess / share if growth.criterion == UNBIASED else excess  # chi-square, or Gini
        if growth.criterion in (ENTROPY, MISCLASSIFICATION):
            gain = _purity_gain(growth.criterion, scores, groups, left_sums, left_sum, left_weight, weight)
        else:
            gain = contrast * weight / (left_weight * (weight - left_weight) + _ROUNDING * weight * weight)
        if (gain > best_gain) & (left_rows >= growth.min_leaf) & (rows - left_rows >= growth.min_leaf):
            best_gain, best_cut, best_rows = gain, cut, left_rows
    return best_gain, best_cut, 2 * best_rows >= rows


@step
def _purity_gain(
    criterion: int, scores: Scores, groups: int, left_sums: Array, left_sum: float, left_weight: float, weight: float
) -> float:
    left = right = whole = 0.0
    for group in range(max(groups, 2)):
        if groups > 1:
            inside, total = left_sums[group], scores.group_totals[group]
        else:  # two classes, held as centred zeros and ones
            share = scores.mean[0] if group else 1 - scores.mean[0]
            inside, total = left_weight * share + (left_sum if group else -left_sum), weight * share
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
            keys[codes[i]] = tally.sums[codes[i], 0] / tally.weights[codes[i]]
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
                key += tally.sums[codes[i], group] * axis[group]
            keys[codes[i]] = key / tally.weights[codes[i]]
            total, weight = total + key, weight + tally.weights[codes[i]]
        for group in range(groups):
            along = 0.0
            for i in range(len(codes)):
                along += tally.sums[codes[i], group] * (keys[codes[i]] - total / weight)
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
