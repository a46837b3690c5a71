"""What each cut through a tally gains, a vector of cuts at a time."""

import math
from typing import NamedTuple

from forestry.engine.growing.node import Node
from forestry.engine.growing.tally import Tally
from forestry.engine.records import ENTROPY, MISCLASSIFICATION, UNBIASED, Growth
from forestry.runtime.kernels import step
from forestry.runtime.vectors import (
    WIDTH,
    Vector,
    binary_parts,
    count,
    largest,
    load,
    running_sums,
    spread,
    store,
    where,
)

NO_GAIN = -1.0
_ROUNDING = 1e-15  # keeps an empty side from dividing by 0
_LEAST_GAIN = 1e-9  # of the weight; less is rounding error
_LAST_POWER = 15  # of the series, which is then right to about 1e-14


class Cut(NamedTuple):
    gain: float
    slot: int  # the last that goes left
    left_is_larger: bool


@step
def best_cut(tally: Tally, slots: slice, kept_right: int, node: Node, growth: Growth) -> Cut:
    """The first of the best cuts through `slots` that leave `kept_right` rows or more on the right."""
    most_rows = len(node.rows) - max(growth.min_leaf, kept_right)
    left_rows = left_weight = left_sum = best_slots = best_rows = spread(0)
    best_gains = spread(NO_GAIN)
    lane_slots = running_sums(spread(1), spread(slots.start - 1))
    for group in range(node.groups if node.scores.needs.classes else 0):
        store(tally.left_sums, WIDTH * group, 0)
    for start in range(slots.start, slots.stop, WIDTH):
        counts = load(tally.counts, start)
        left_rows = running_sums(counts, left_rows)
        left_weight = running_sums(load(tally.weights, start), left_weight) if node.scores.weighted else left_rows
        is_legal = (left_rows >= growth.min_leaf) & (left_rows <= most_rows)
        if node.scores.needs.classes:
            contrast = _class_contrast(tally, start, node, growth.criterion, left_weight)
        else:
            left_sum = running_sums(load(tally.sums[0], start), left_sum)
            contrast = left_sum * left_sum
        if node.scores.needs.purity:
            gains = (
                _purity_gains(growth.criterion, node, tally, left_sum, left_weight) if count(is_legal) else best_gains
            )
        else:
            gains = contrast * node.weight / (left_weight * (node.weight - left_weight) + _ROUNDING * node.weight**2)
        gains = where(is_legal, where(counts > 0, gains, NO_GAIN), NO_GAIN)
        is_better = gains > best_gains
        best_gains = where(is_better, gains, best_gains)
        best_slots = where(is_better, lane_slots, best_slots)
        best_rows = where(is_better, left_rows, best_rows)
        lane_slots += WIDTH
    gain = largest(best_gains)
    slot = -largest(where(best_gains == gain, 0 - best_slots, -math.inf))  # the smallest of those that tie
    rows_on_left = largest(where(best_slots == slot, best_rows, 0))
    return Cut(gain, int(slot), 2 * rows_on_left >= len(node.rows))


@step
def _class_contrast(tally: Tally, start: int, node: Node, criterion: int, weight: Vector) -> Vector:
    """Carry the left sums on, and sum their squared distances from chance: as in chi-square, or for CART as in Gini."""
    contrast = spread(0)
    per_weight = 1 / node.weight
    for group in range(node.groups):
        left_sum = running_sums(load(tally.sums[group], start), load(tally.left_sums, WIDTH * group))
        store(tally.left_sums, WIDTH * group, left_sum)
        share = node.scores.group_totals[group] * per_weight
        excess = left_sum - weight * share
        contrast += excess * excess * (1 / share if criterion == UNBIASED else 1.0)
    return contrast


@step
def _purity_gains(criterion: int, node: Node, tally: Tally, left_sum: Vector, left_weight: Vector) -> Vector:
    left = right = whole = spread(0)
    for group in range(max(node.groups, 2)):
        if node.groups > 1:
            inside = load(tally.left_sums, WIDTH * group)
            size = spread(node.scores.group_totals[group])
        else:  # two classes, held as centred zeros and ones
            share = node.mean if group else 1 - node.mean
            inside = left_weight * share + left_sum * (2 * group - 1)
            size = spread(node.weight * share)
        left = _add_purity(criterion, left, inside)
        right = _add_purity(criterion, right, size - inside)
        whole = _add_purity(criterion, whole, size)
    gains = left + right - whole
    if criterion == MISCLASSIFICATION:
        return where(gains > _LEAST_GAIN * node.weight, gains, NO_GAIN)
    gains += _x_log_x(spread(node.weight)) - _x_log_x(left_weight) - _x_log_x(node.weight - left_weight)
    return where(gains > 0, gains, 0)


@step
def _add_purity(criterion: int, purity: Vector, size: Vector) -> Vector:
    return purity + _x_log_x(size) if criterion == ENTROPY else where(size > purity, size, purity)


@step
def _x_log_x(x: Vector) -> Vector:
    """x log x by the series of atanh, since no vector instruction takes logarithms."""
    mantissa, power = binary_parts(x)
    ratio = (mantissa - math.sqrt(2)) / (mantissa + math.sqrt(2))
    series = spread(0)
    for odd in range(_LAST_POWER, 0, -2):
        series = series * (ratio * ratio) + 2 / odd
    return where(x > 0, x * (series * ratio + (power + 0.5) * math.log(2)), 0)
