"""The test that chooses a node's variable: Strasser and Weber's quadratic statistic.

The statistic is (rows - 1) times the share of the scores' variation that the variable explains.
That share is a sum over an orthogonal basis for the variable, so no matrix is ever inverted.
"""

import math

import numpy as np

from forestry.engine.node import Scores, Tally, clear_tally, fill_tally
from forestry.runtime.kernels import Array, step, summing_step

QUADRATIC_ROWS = 20  # smaller nodes have too few rows to pay for a second degree of freedom
_ROUNDING = 1e-11


@step
def ordered_statistic(
    column: Array, incomplete: bool, rows: Array, scores: Scores, groups: int, sums: Array
) -> tuple[float, float]:
    """Statistic and degrees of freedom for the basis: code, code squared, is missing.

    `sums` is (3, outputs) scratch: by group, the scores summed against each basis vector.
    """
    origin = np.int32(column[rows[0]])  # counting from a code in the node keeps the moments small
    count = float(len(rows))
    s1 = s2 = s3 = s4 = 0.0
    start = 0
    for group in range(groups):
        end = scores.group_ends[group]
        members, values = rows[start:end], scores.values[start:end]
        m1, m2, m3, m4, linear, square = _moments(column, origin, members, values)
        absent = absent_score = 0.0
        if incomplete:
            absent, absent_score = _missing_sums(column, members, values)
            x = -float(origin)
            m1, m2, m3, m4 = m1 - absent * x, m2 - absent * x**2, m3 - absent * x**3, m4 - absent * x**4
            linear, square = linear - absent_score * x, square - absent_score * x**2
        s1, s2, s3, s4, count = s1 + m1, s2 + m2, s3 + m3, s4 + m4, count - absent
        sums[0, group], sums[1, group] = scores.group_totals[group] - absent_score, linear
        sums[2, group], start = square, end
    if count == 0:
        return 0.0, 0.0

    share, dimensions = 0.0, 0
    if count < len(rows):
        share, dimensions = _explained(sums[0], scores, groups) * len(rows) / (count * (len(rows) - count)), 1
    mean, mean_square = s1 / count, s2 / count
    linear_norm = s2 - s1 * mean
    if linear_norm > _ROUNDING * s2:
        for group in range(groups):
            sums[1, group] -= mean * sums[0, group]
        share, dimensions = share + _explained(sums[1], scores, groups) / linear_norm, dimensions + 1
        if len(rows) >= QUADRATIC_ROWS:
            slope = (s3 - s2 * mean) / linear_norm
            square_norm = s4 - s2 * mean_square - slope * slope * linear_norm
            if square_norm > _ROUNDING * s4:
                for group in range(groups):
                    sums[2, group] -= mean_square * sums[0, group] + slope * sums[1, group]
                share, dimensions = share + _explained(sums[2], scores, groups) / square_norm, dimensions + 1
    return (len(rows) - 1) * share, float(dimensions * max(1, groups - 1))


@summing_step
def _moments(
    column: Array, origin: np.int32, rows: Array, values: Array
) -> tuple[float, float, float, float, float, float]:
    s1 = s2 = s3 = s4 = linear = square = 0.0
    for i in range(len(rows)):
        x = float(np.int32(np.int32(column[rows[i]]) - origin))
        xx = x * x
        s1, s2, s3, s4 = s1 + x, s2 + xx, s3 + xx * x, s4 + xx * xx
        linear, square = linear + values[i] * x, square + values[i] * xx
    return s1, s2, s3, s4, linear, square


@summing_step
def _missing_sums(column: Array, rows: Array, values: Array) -> tuple[float, float]:
    count = total = 0.0
    for i in range(len(rows)):
        absent = 1.0 if column[rows[i]] == 0 else 0.0
        count, total = count + absent, total + absent * values[i]
    return count, total


@step
def _explained(sums: Array, scores: Scores, groups: int) -> float:
    """The squared length of one basis vector's score sums, in the metric of the scores' covariance."""
    if groups == 1:
        return sums[0] * sums[0] * scores.group_precisions[0]
    # Class scores are not centred, so the part along the class totals is projected out.
    length = along = norm = 0.0
    for group in range(groups):
        total, precision = scores.group_totals[group], scores.group_precisions[group]
        length += sums[group] * sums[group] * precision
        along, norm = along + sums[group] * total * precision, norm + total * total * precision
    return length - along * along / norm


@step
def nominal_statistic(
    column: Array, levels: int, rows: Array, scores: Scores, groups: int, tally: Tally
) -> tuple[float, float, float]:
    """Statistic, degrees of freedom and kurtosis for a basis of levels, missing being one of them."""
    present = fill_tally(column, levels, rows, scores, groups, tally)
    share = leverage = 0.0
    for i in range(present):
        code = tally.present[i]
        inverse = 1 / tally.counts[code]
        share += _explained(tally.sums[:, code], scores, groups) * inverse
        leverage += inverse
    clear_tally(tally, present, groups)
    kurtosis = _kurtosis(leverage - (2 * present - 1) / len(rows), present - 1, len(rows))
    return (len(rows) - 1) * share, float((present - 1) * max(1, groups - 1)), kurtosis


@step
def score_kurtosis(scores: Scores, groups: int) -> float:
    size = scores.group_ends[groups - 1]
    leverage = 0.0
    if groups == 1:
        for i in range(size):
            leverage += (scores.values[i] * scores.values[i] * scores.group_precisions[0]) ** 2
        return _kurtosis(leverage, 1, size)
    for group in range(groups):
        leverage += 1 / (scores.group_ends[group] - (scores.group_ends[group - 1] if group else 0))
    return _kurtosis(leverage - (2 * groups - 1) / size, groups - 1, size)


@step
def _kurtosis(squared_leverages: float, rank: int, rows: int) -> float:
    return rows * (rows + 1.0) * squared_leverages - (rows - 1.0) * rank * (rank + 2.0)


@step
def dispersion(df: float, kurtoses: float, groups: int, rows: int) -> float:
    """The statistic's exact variance over permutations, as a share of the chi-square law's.

    With many levels and few rows it is far below 1, which would starve such a variable of splits.
    `kurtoses` is the product of the variable's and the scores'.
    """
    n, score_rank = float(rows), max(1.0, groups - 1.0)
    gaussian = (n - 1 - df / score_rank) * (n - 1 - score_rank) / ((n + 1) * (n - 2))
    return gaussian + kurtoses * (n - 1) / ((n + 1) * n * (n - 2) * (n - 3) * 2 * df)


@step
def evidence(statistic: float, df: float) -> float:
    """The normal quantile of the chi-square tail, by saddlepoint: ordered as -log p, never underflowing."""
    ratio = max(statistic / df, 1e-12)
    standardised = (ratio - 1) * math.sqrt(df / 2)
    if abs(ratio - 1) < 1e-3:
        return standardised + math.sqrt(2 / df) / 3
    root = math.copysign(math.sqrt(df * (ratio - 1 - math.log(ratio))), standardised)
    return root + math.log(standardised / root) / root
