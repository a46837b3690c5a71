"""The response within one node, as the scores that variable choice and cut search both read.

A node's rows fall in groups: one per class present if there are many classes, and otherwise just
one. A row's score is its weight in the first case, and its weighted, centred value in the second.
For survival it is the weighted log-rank score, and a node's rows are in order of time.
"""

import math
from typing import NamedTuple

import numpy as np

from forestry.engine.records import Target
from forestry.engine.risk_sets import hazard_step, sweep_risk_sets
from forestry.runtime.kernels import Array, signed, step, unsigned
from forestry.runtime.vectors import WIDTH, load, padded_zeros, spread, store, total

_LEAST_EXPOSURE = 1e-6  # so that a row censored before the first event still has some weight


class Scores(NamedTuple):
    values: Array  # by position in the node, then a vector of zeros
    weights: Array
    group_ends: Array  # (outputs,) int64; samples list rows class by class, and splits keep the order
    group_totals: Array  # sum of scores
    group_precisions: Array  # 1 / sum of squared scores
    group_loadings: Array  # the totals' direction, of unit length in the metric of the precisions
    weighted: bool  # if not, every weight is 1


class Node(NamedTuple):
    rows: Array
    scores: Scores
    groups: int  # 0 if the response is constant
    weight: float
    mean: float  # what was taken off, when there is one group of numbers


def new_scores(rows: int, outputs: int, weighted: bool) -> Scores:
    (values, weights), (totals, precisions, loadings) = padded_zeros(2, rows), np.zeros((3, outputs))
    return Scores(values, weights, np.zeros(outputs, np.int64), totals, precisions, loadings, weighted)


@step
def score_node(target: Target, rows: Array, scores: Scores, by_exposure: bool) -> Node:
    values, weights = scores.values, scores.weights
    store(values, len(rows), 0)
    store(weights, len(rows), 0)
    scores.group_ends[0] = len(rows)
    if len(target.events):
        squares, weight = _log_rank_scores(target, rows, values, weights, by_exposure)
        scores.group_precisions[0] = 1 / squares
        return Node(rows, scores, int(squares > 1e-20), weight, 0.0)
    origin, distance, weighted_sum, weight = target.values[rows[0]], 0.0, 0.0, 0.0
    for i in range(len(rows)):
        value, own_weight = target.values[rows[i]] - origin, target.weights[rows[i]] if scores.weighted else 1.0
        values[i], weights[i] = value, own_weight
        distance, weighted_sum, weight = distance + abs(value), weighted_sum + own_weight * value, weight + own_weight
    groups, mean = int(distance > 0), weighted_sum / weight
    if groups and target.classes > 2:
        groups = _score_classes(len(rows), scores)
    elif groups:
        square_sums = spread(0)
        for start in range(0, len(rows), WIDTH):
            centred = load(weights, start) * (load(values, start) - mean)
            store(values, start, centred)
            square_sums += centred * centred
        scores.group_precisions[0] = 1 / total(square_sums)
    return Node(rows, scores, groups, weight, origin + mean)


@step
def _score_classes(size: int, scores: Scores) -> int:
    """Turn `scores.values` from classes into weights, and return how many classes there are."""
    values, totals, precisions = scores.values, scores.group_totals, scores.group_precisions
    group, weight, squares = unsigned(0), 0.0, 0.0
    for i in range(size):  # the zeros after the last row stand for the first class, and so end its group
        is_last, own = values[i + 1] != values[i], scores.weights[i]
        values[i], weight, squares = own, weight + own, squares + own * own
        scores.group_ends[group], totals[group], precisions[group] = i + 1, weight, squares
        group, weight, squares = group + unsigned(is_last), weight * (not is_last), squares * (not is_last)
    groups, norm = signed(group), 0.0
    for k in range(groups):
        precisions[k] = 1 / precisions[k]
        norm += totals[k] * totals[k] * precisions[k]
    for k in range(groups):
        scores.group_loadings[k] = totals[k] * precisions[k] * (1 / math.sqrt(norm))
    return groups


@step
def _log_rank_scores(
    target: Target, rows: Array, values: Array, weights: Array, by_exposure: bool
) -> tuple[float, float]:
    """Events less expected events; returns their sum of squares, and the sum of weights.

    Weighing rows by the expected events turns a cut's gain into (O - E)^2 / E.
    """
    sweep_risk_sets(target, rows, target.weights, values, weights)
    squares = 0.0
    all_weight = 0.0
    for i in range(len(rows)):
        hazard = weights[i]
        weight = target.weights[rows[i]]
        values[i] = weight * (target.events[rows[i]] - hazard)
        weights[i] = weight * (hazard + _LEAST_EXPOSURE) if by_exposure else weight
        squares += values[i] * values[i]
        all_weight += weights[i]
    return squares, all_weight


@step
def _mean_cumulative_hazard(target: Target, rows: Array, scratch: Scores) -> float:
    """The rows' Nelson-Aalen curve, averaged over the training times."""
    at_risk = scratch.values
    sweep_risk_sets(target, rows, target.weights, at_risk, scratch.weights)
    risk = 0.0
    for i in range(len(rows) - 1, -1, -1):
        risk += target.values[rows[i]] * hazard_step(target, rows[i], at_risk[i])
    return risk


@step
def summarise_leaf(target: Target, rows: Array, scratch: Scores, leaf: Array) -> None:
    """Write the rows' weighted mean, their class shares, or their risk."""
    if len(target.events):
        leaf[0] = _mean_cumulative_hazard(target, rows, scratch)
        return
    for output in range(len(leaf)):
        leaf[output] = 0.0
    weight = weighted_sum = 0.0
    for i in range(len(rows)):
        value, own_weight = target.values[rows[i]], target.weights[rows[i]] if scratch.weighted else 1.0
        weight, weighted_sum = weight + own_weight, weighted_sum + own_weight * value
        if target.classes > 2:
            leaf[int(value)] += own_weight
    if target.classes <= 2:
        leaf[0] = weighted_sum
    for output in range(len(leaf)):
        leaf[output] /= weight
