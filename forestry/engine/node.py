"""The response within one node, as the scores that variable choice and cut search both read.

A node's rows fall in groups: one per class present if there are many classes, and otherwise just
one. A row's score is its weight in the first case, and its weighted, centred value in the second.
For survival it is the weighted log-rank score, and a node's rows are in order of time.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import Target
from forestry.runtime.kernels import Array, step, summing_step


class Scores(NamedTuple):
    values: Array  # by position in the node
    weights: Array
    group_ends: Array  # (outputs,) int64; samples list rows class by class, and splits keep the order
    group_totals: Array  # sum of scores
    group_precisions: Array  # 1 / sum of squared scores
    mean: Array  # (1,): what was taken off, when there is one group of numbers
    weighted: bool  # if not, every weight is 1


class Tally(NamedTuple):
    """Sums by code for one variable in one node. All zero between uses."""

    by_row: Array  # uint32 scratch: the variable's codes in the node
    present: Array  # uint32: the codes met
    counts: Array
    weights: Array
    sums: Array  # (groups, codes)


def new_scores(rows: int, outputs: int, weighted: bool) -> Scores:
    return Scores(
        np.empty(rows),
        np.empty(rows),
        np.empty(outputs, np.int64),
        np.empty(outputs),
        np.empty(outputs),
        np.zeros(1),
        weighted,
    )


def new_tally(rows: int, levels: int, outputs: int) -> Tally:
    codes = levels + 2
    return Tally(
        np.empty(rows, np.uint32),
        np.empty(codes, np.uint32),
        np.zeros(codes, np.int64),
        np.zeros(codes),
        np.zeros((outputs, codes)),
    )


@step
def score_node(target: Target, rows: Array, scores: Scores, by_exposure: bool) -> int:
    """Fill `scores` and return the number of groups, or 0 if the response is constant."""
    values, weights = scores.values[: len(rows)], scores.weights[: len(rows)]
    if len(target.events):
        squares = _log_rank_scores(target, rows, values, weights, by_exposure)
        scores.group_ends[0], scores.group_totals[0], scores.group_precisions[0] = len(rows), 0.0, 1 / squares
        return 1 if squares > 1e-20 else 0
    origin, varies = target.values[rows[0]], False
    for i in range(len(rows)):
        values[i], weights[i] = target.values[rows[i]] - origin, target.weights[rows[i]]
        varies |= values[i] != 0
    if not varies:
        return 0
    if target.classes <= 2:
        mean, squares = _centre(values, weights)
        scores.group_ends[0], scores.group_totals[0] = len(rows), 0.0
        scores.group_precisions[0], scores.mean[0] = 1 / squares, origin + mean
        return 1
    groups, total, squares = 0, 0.0, 0.0
    for i in range(len(rows)):
        total, squares = total + weights[i], squares + weights[i] * weights[i]
        if i + 1 == len(rows) or values[i + 1] != values[i]:
            scores.group_ends[groups], scores.group_totals[groups] = i + 1, total
            scores.group_precisions[groups] = 1 / squares
            groups, total, squares = groups + 1, 0.0, 0.0
        values[i] = weights[i]
    return groups


@summing_step
def _centre(values: Array, weights: Array) -> tuple[float, float]:
    total = weight = squares = 0.0
    for i in range(len(values)):
        total, weight = total + weights[i] * values[i], weight + weights[i]
    mean = total / weight
    for i in range(len(values)):
        values[i] = weights[i] * (values[i] - mean)
        squares += values[i] * values[i]
    return mean, squares


@step
def _log_rank_scores(target: Target, rows: Array, values: Array, weights: Array, by_exposure: bool) -> float:
    """Events less expected events. Weighing rows by the latter turns a cut's gain into (O - E)^2 / E."""
    at_risk = 0.0
    for i in range(len(rows) - 1, -1, -1):
        at_risk += target.weights[rows[i]]
        values[i] = at_risk
    hazard, squares, start = 0.0, 0.0, 0
    while start < len(rows):
        end, at_risk = start, values[start]
        while end < len(rows) and target.values[rows[end]] == target.values[rows[start]]:
            hazard += target.weights[rows[end]] * target.events[rows[end]] / at_risk
            end += 1
        for i in range(start, end):
            weight = target.weights[rows[i]]
            values[i] = weight * (target.events[rows[i]] - hazard)
            weights[i] = weight * (hazard + 1e-6) if by_exposure else weight
            squares += values[i] * values[i]
        start = end
    return squares


@step
def _mean_cumulative_hazard(target: Target, rows: Array) -> float:
    """The rows' Nelson-Aalen curve, averaged over the training times."""
    risk = at_risk = events = 0.0
    for i in range(len(rows) - 1, -1, -1):
        row = rows[i]
        at_risk, events = at_risk + target.weights[row], events + target.weights[row] * target.events[row]
        if i == 0 or target.values[rows[i - 1]] != target.values[row]:
            risk, events = risk + target.values[row] * events / at_risk, 0.0
    return risk


@step
def summarise_leaf(target: Target, rows: Array, leaf: Array) -> None:
    """Write the rows' weighted mean, their class shares, or their risk."""
    if len(target.events):
        leaf[0] = _mean_cumulative_hazard(target, rows)
        return
    for output in range(len(leaf)):
        leaf[output] = 0.0
    weight = 0.0
    for i in range(len(rows)):
        row = rows[i]
        weight += target.weights[row]
        if target.classes <= 2:
            leaf[0] += target.weights[row] * target.values[row]
        else:
            leaf[int(target.values[row])] += target.weights[row]
    for output in range(len(leaf)):
        leaf[output] /= weight


@step
def fill_tally(column: Array, levels: int, rows: Array, scores: Scores, groups: int, tally: Tally) -> int:
    """Sum the scores by code, and return how many codes are present. If `is_dense`, they are listed in order."""
    codes = tally.by_row
    for i in range(len(rows)):  # a pass of its own, as in `partition`
        codes[i] = column[rows[i]]
    dense, present, start = is_dense(levels, len(rows)), 0, np.uint64(0)
    for group in range(groups):
        end, sums = np.uint64(scores.group_ends[group]), tally.sums[group]
        if dense:
            for i in range(start, end):
                _add_row(tally, sums, codes[i], scores, i)
        else:
            for i in range(start, end):
                code = tally.present[np.uint64(present)] = codes[i]
                present += tally.counts[code] == 0
                _add_row(tally, sums, code, scores, i)
        start = end
    for code in range(levels + 1 if dense else 0):
        tally.present[np.uint64(present)] = code
        present += tally.counts[code] > 0
    return present


@step
def is_dense(levels: int, rows: int) -> bool:
    """Is it quicker to look through all the codes than to note each as it is met?"""
    return levels <= rows


@step
def _add_row(tally: Tally, sums: Array, code: int, scores: Scores, i: int) -> None:
    tally.counts[code] += 1
    sums[code] += scores.values[i]
    if scores.weighted:
        tally.weights[code] += scores.weights[i]


@step
def code_weight(tally: Tally, scores: Scores, code: int) -> float:
    return tally.weights[code] if scores.weighted else float(tally.counts[code])


@step
def clear_tally(tally: Tally, present: int, groups: int) -> None:
    for group in range(groups):
        for i in range(present):
            code = tally.present[i]
            tally.counts[code], tally.weights[code], tally.sums[group, code] = 0, 0.0, 0.0
