"""The response within one node, as the scores that variable choice and cut search both read.

A node's rows fall in groups: one per class present if there are many classes, and otherwise just
one. A row's score is its weight in the first case, and its weighted, centred value in the second.
For survival it is the weighted log-rank score for one cause, and a node's rows are in order of time.
"""

import math
from typing import NamedTuple

import numpy as np

from forestry.engine.node_hazards import fill_expected_events
from forestry.engine.records import ENTROPY, LOGRANK, MISCLASSIFICATION, Target
from forestry.runtime.kernels import Array, signed, step, unsigned
from forestry.runtime.vectors import WIDTH, count, load, padded_zeros, spread, store, take, total, where

_LEAST_EXPOSURE = 1e-6  # so that a row censored before the first event still has some weight
_PRIOR_EVENTS = 0.5  # added to those observed and expected in a leaf; it gave the best C-index on real data
_LANES = np.arange(float(WIDTH))


class Needs(NamedTuple):
    """What only some forests need. Each is True or None, so that the others neither compile it nor ask for it."""

    classes: bool | None  # more than two
    times: bool | None
    purity: bool | None  # as the criterion
    many_levels: bool | None  # more than a byte holds


class Scores(NamedTuple):
    values: Array  # by position in the node, then a vector of zeros
    weights: Array
    group_ends: Array  # (outputs,) int64; samples list rows class by class, and splits keep the order
    group_totals: Array  # sum of scores
    group_precisions: Array  # 1 / sum of squared scores
    group_loadings: Array  # the totals' direction, of unit length in the metric of the precisions
    weighted: bool  # if not, every weight is 1
    by_exposure: bool  # for survival: see `_score_times`
    needs: Needs


class Node(NamedTuple):
    rows: Array
    scores: Scores
    groups: int  # 0 if the response is constant
    weight: float
    mean: float  # what was taken off, when there is one group of numbers


def new_scores(rows: int, target: Target, criterion: int, many_levels: bool = False) -> Scores:
    values, weights = padded_zeros(2, rows)
    totals, precisions, loadings = np.zeros((3, target.outputs))
    ends = np.zeros(target.outputs, np.int64)
    by_exposure = criterion == LOGRANK
    weighted = by_exposure or bool((target.weights != 1).any())
    needs = Needs(
        classes=target.classes > 2 or None,
        times=len(target.events) > 0 or None,
        purity=criterion in (ENTROPY, MISCLASSIFICATION) or None,
        many_levels=many_levels or None,
    )
    return Scores(values, weights, ends, totals, precisions, loadings, weighted, by_exposure, needs)


@step
def score_node(target: Target, sample: Array, start: int, end: int, scores: Scores, cause: int, horizon: float) -> Node:
    """Score the rows `sample[start:end]`, which a vector of valid rows follows. The last two are for survival."""
    rows = sample[start:end]
    size = end - start
    store(scores.values, size, 0)
    scores.group_ends[0] = size
    if scores.needs.times:
        return _score_times(target, rows, scores, cause, horizon)
    origin = target.values[rows[0]]
    squares = weighted_sums = weight_sums = spread(0)
    for first in range(0, size, WIDTH):
        is_present = load(_LANES, 0) < size - first
        values = where(is_present, take(target.values, sample, start + first) - origin, 0)
        weights = where(is_present, take(target.weights, sample, start + first) if scores.weighted else spread(1), 0)
        store(scores.values, first, values)
        store(scores.weights, first, weights)
        squares += values * values
        weighted_sums += weights * values
        weight_sums += weights
    weight = total(weight_sums)
    mean = total(weighted_sums) / weight
    groups = signed(count(squares > 0) > 0)
    if scores.needs.classes:
        groups = _score_classes(size, scores) if groups else groups
    if groups == 1:
        _score_numbers(size, mean, scores)
    return Node(rows, scores, groups, weight, origin + mean)


@step
def _score_numbers(size: int, mean: float, scores: Scores) -> None:
    square_sums = spread(0)
    for start in range(0, size, WIDTH):
        centred = load(scores.weights, start) * (load(scores.values, start) - mean)
        store(scores.values, start, centred)
        square_sums += centred * centred
    scores.group_precisions[0] = 1 / total(square_sums)


@step
def _score_classes(size: int, scores: Scores) -> int:
    """Turn `scores.values` from classes into weights, and return how many classes there are."""
    values = scores.values
    totals = scores.group_totals
    precisions = scores.group_precisions
    group = unsigned(0)
    for i in range(size):  # the zeros after the last row stand for the first class, and so end its group
        scores.group_ends[group] = i + 1
        group += unsigned(values[i + 1] != values[i])
    for first in range(0, size, WIDTH):
        store(values, first, load(scores.weights, first))
    groups = signed(group)
    start = signed(0)
    norm = 0.0
    for k in range(groups):
        end = scores.group_ends[k]
        weight = squares = 0.0 if scores.weighted else float(end - start)
        for i in range(unsigned(start), unsigned(end if scores.weighted else start)):
            weight += values[i]
            squares += values[i] * values[i]
        totals[k] = weight
        precisions[k] = 1 / squares
        norm += weight * weight * precisions[k]
        start = end
    for k in range(groups):
        scores.group_loadings[k] = totals[k] * precisions[k] * (1 / math.sqrt(norm))
    return groups


@step
def _score_times(target: Target, rows: Array, scores: Scores, cause: int, horizon: float) -> Node:
    """Martingale residuals: events minus expected events. Weighing rows by the latter makes a gain (O - E)^2 / E."""
    fill_expected_events(target, rows, cause, horizon, scores.values, scores.weights)
    squares = weight = 0.0
    for i in range(len(rows)):
        expected = scores.weights[i]
        row_weight = target.weights[rows[i]]
        observed = (target.events[rows[i]] == cause) & (target.values[rows[i]] <= horizon)
        scores.values[i] = row_weight * (observed - expected)
        scores.weights[i] = row_weight * (expected + _LEAST_EXPOSURE) if scores.by_exposure else row_weight
        squares += scores.values[i] * scores.values[i]
        weight += scores.weights[i]
    scores.group_precisions[0] = 1 / squares
    return Node(rows, scores, int(squares > 1e-20), weight, 0.0)


@step
def summarise_leaf(target: Target, rows: Array, scores: Scores, leaf: Array) -> None:
    """Write the rows' weighted mean, their class shares, or their relative hazard of each cause."""
    if scores.needs.times:
        for output in range(len(leaf)):
            leaf[output] = _relative_hazard(target, rows, output + 1)
        return
    for output in range(len(leaf) if scores.needs.classes else 0):
        leaf[output] = 0.0
    weight = weighted_sum = 0.0
    for i in range(len(rows)):
        value = target.values[rows[i]]
        row_weight = target.weights[rows[i]] if scores.weighted else 1.0
        weight += row_weight
        weighted_sum += row_weight * value
        if scores.needs.classes:
            leaf[unsigned(value)] += row_weight
    if scores.needs.classes:
        for output in range(len(leaf)):
            leaf[output] /= weight
    else:
        leaf[0] = weighted_sum / weight


@step
def _relative_hazard(target: Target, rows: Array, cause: int) -> float:
    """Observed over expected events (LeBlanc and Crowley 1992), which does not grow with the length of follow-up."""
    observed = expected = weight = 0.0
    for row in rows:
        observed += target.weights[row] * (target.events[row] == cause)
        expected += target.weights[row] * target.expected[row, cause - 1]
        weight += target.weights[row]
    prior = _PRIOR_EVENTS * weight / len(rows)
    return (observed + prior) / (expected + prior)
