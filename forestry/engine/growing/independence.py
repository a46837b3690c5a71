"""The test that chooses a node's variable: Strasser and Weber's quadratic statistic.

The statistic is (rows - 1) times the share of the scores' variation that the variable explains.
That share is a sum over an orthogonal basis for the variable, so no matrix is ever inverted.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.growing.node import Node, Scores
from forestry.engine.growing.tally import Tally, clear_tally, fill_tally
from forestry.runtime.kernels import Array, step, unsigned
from forestry.runtime.vectors import (
    WIDTH,
    Vector,
    half_vector,
    load,
    load_half,
    spread,
    spread_half,
    store,
    total,
    where,
)

_ROUNDING = 1e-11  # a norm below this share of the moment that it came from is rounding error
_FLOATS = np.arange(256.0)  # looking a code up is quicker than converting it


class OrderedCandidates(NamedTuple):
    """Four ordered variables, tested at once. The basis of each is its code, being missing, and perhaps its square."""

    variables: tuple[int, ...]
    takes_square: Vector


@step
def ordered_statistics(
    codes: Array, candidates: OrderedCandidates, incomplete: bool, node: Node, sums: Array
) -> tuple[Vector, Vector]:
    """The test statistic and degrees of freedom of each of four ordered variables.

    `sums` is scratch for three vectors a group: its scores summed against each of those three.
    """
    rows = node.rows
    scores = node.scores
    groups = node.groups
    origin = _codes_of(codes, candidates.variables, rows[0])  # counting from a code in the node keeps the moments small
    sum_x = sum_x2 = sum_x3 = sum_x4 = spread_half(0)
    start = unsigned(0)
    count = spread_half(len(rows))  # of the values that are known
    for group in range(groups):
        end = unsigned(scores.group_ends[group])
        missing_sum = linear_sum = square_sum = spread_half(0)
        for i in range(start, end):
            code = _codes_of(codes, candidates.variables, rows[i])
            score = scores.values[i]
            x = code - origin
            if incomplete:
                is_missing = code == 0
                x = where(is_missing, 0, x)
                missing_sum += where(is_missing, score, 0)
                count += where(is_missing, -1, 0)
            x2 = x * x
            sum_x += x
            sum_x2 += x2
            sum_x3 += x2 * x
            sum_x4 += x2 * x2
            linear_sum += x * score
            square_sum += x2 * score
        store(sums, 3 * WIDTH * group, scores.group_totals[group] - missing_sum)
        store(sums, 3 * WIDTH * group + WIDTH, linear_sum)
        store(sums, 3 * WIDTH * group + 2 * WIDTH, square_sum)
        start = end

    # Gram and Schmidt: the code minus its mean, then its square minus its fit on the code.
    size = float(len(rows))
    per_row = 1 / count
    mean = sum_x * per_row
    mean_square = sum_x2 * per_row
    linear_norm = sum_x2 - sum_x * mean
    slope = (sum_x3 - sum_x2 * mean) / linear_norm
    square_norm = sum_x4 - sum_x2 * mean_square - slope * slope * linear_norm
    missing = linear = square = spread_half(0), spread_half(0)
    for group in range(groups):
        known_sum = load_half(sums, 3 * WIDTH * group)
        linear_sum = load_half(sums, 3 * WIDTH * group + WIDTH) - mean * known_sum
        square_sum = load_half(sums, 3 * WIDTH * group + 2 * WIDTH) - mean_square * known_sum - slope * linear_sum
        missing = _add_group(missing, known_sum, scores, group)
        linear = _add_group(linear, linear_sum, scores, group)
        square = _add_group(square, square_sum, scores, group)

    has_missing = (count > 0) & (count < size)
    has_linear = linear_norm > _ROUNDING * sum_x2
    has_square = has_linear & (square_norm > _ROUNDING * sum_x4) & candidates.takes_square
    share = (
        where(has_missing, _explained(missing) * size * per_row / (size - count), 0)
        + where(has_linear, _explained(linear) / linear_norm, 0)
        + where(has_square, _explained(square) / square_norm, 0)
    )
    dimensions = where(has_missing, 1, 0) + where(has_linear, 1, 0) + where(has_square, 1, 0)
    return (size - 1) * share, dimensions * max(1, groups - 1)


@step
def _codes_of(codes: Array, variables: tuple[int, ...], row: int) -> Vector:
    a, b, c, d = variables
    return half_vector((_FLOATS[codes[a, row]], _FLOATS[codes[b, row]], _FLOATS[codes[c, row]], _FLOATS[codes[d, row]]))


@step
def _add_group(parts: tuple[Vector, Vector], sums: Vector, scores: Scores, group: int) -> tuple[Vector, Vector]:
    """Add a group to the score sums' squared length, and to their part along the class totals."""
    squared_length = parts[0] + sums * sums * scores.group_precisions[group]
    along_totals = parts[1] + sums * scores.group_loadings[group] if scores.needs.classes else parts[1]
    return squared_length, along_totals


@step
def _explained(parts: tuple[Vector, Vector]) -> Vector:
    """Class scores are not centred, so their part along the class totals is taken out."""
    return parts[0] - parts[1] * parts[1]


@step
def nominal_statistic(column: Array, levels: int, node: Node, tally: Tally) -> tuple[float, float, float]:
    """Statistic, degrees of freedom and kurtosis for a basis of levels, missing being one of them."""
    rows = node.rows
    scores = node.scores
    groups = node.groups
    slots = fill_tally(column, levels, node, tally).size
    shares = leverages = presences = spread(0)
    for start in range(0, slots, WIDTH):
        counts = load(tally.counts, start)
        parts = (spread(0), spread(0))
        for group in range(groups):
            parts = _add_group(parts, load(tally.sums[group], start), scores, group)
        inverses = where(counts > 0, 1 / counts, 0)
        shares += _explained(parts) * inverses
        leverages += inverses
        presences += where(counts > 0, 1, 0)
    clear_tally(tally, slice(0, slots), node)
    share = total(shares)
    leverage = total(leverages)
    present = int(total(presences))
    kurtosis = _kurtosis(leverage - (2 * present - 1) / len(rows), present - 1, len(rows))
    return (len(rows) - 1) * share, float((present - 1) * max(1, groups - 1)), kurtosis


@step
def score_kurtosis(node: Node) -> float:
    size = len(node.rows)
    scores = node.scores
    groups = node.groups
    leverage = 0.0
    if not scores.needs.classes:
        leverages = spread(0)
        for start in range(0, size, WIDTH):
            values = load(scores.values, start)
            shares = values * values * scores.group_precisions[0]
            leverages += shares * shares
        return _kurtosis(total(leverages), 1, size)
    for group in range(groups):
        leverage += 1 / (scores.group_ends[group] - (scores.group_ends[group - 1] if group else 0))
    return _kurtosis(leverage - (2 * groups - 1) / size, groups - 1, size)


@step
def _kurtosis(squared_leverages: float, rank: int, rows: int) -> float:
    """A basis's excess over normal scores, as the variance over permutations needs it."""
    return rows * (rows + 1.0) * squared_leverages - (rows - 1.0) * rank * (rank + 2.0)


@step
def dispersion(df: float, kurtoses: float, groups: int, rows: int) -> float:
    """The statistic's exact variance over permutations, as a share of the chi-square distribution's.

    With many levels and few rows it is far below 1, which would starve such a variable of splits.
    `kurtoses` is the product of the variable's and the scores'.
    """
    n = float(rows)
    score_rank = max(1.0, groups - 1.0)
    gaussian = (n - 1 - df / score_rank) * (n - 1 - score_rank) / ((n + 1) * (n - 2))
    return gaussian + kurtoses * (n - 1) / ((n + 1) * n * (n - 2) * (n - 3) * 2 * df)
