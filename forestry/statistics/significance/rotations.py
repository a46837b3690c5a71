"""A variable's association with the response, under many permutations at once.

The statistic is quadratic in the sums of the response's scores by code. An ordered variable is scored by its trend,
and by its curvature and missingness only where those are large, so that little power is lost on a plain shift.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import Predictors
from forestry.runtime.kernels import Array, kernel, step


class Bases(NamedTuple):
    """For some variables, unit-length scores by code. Each variable's codes are starts[j]:starts[j + 1]."""

    variables: Array
    starts: Array
    nominal: Array
    level: Array  # 1 / count: every level of a category, or just "missing" of an ordered variable
    linear: Array
    quadratic: Array
    handicaps: Array  # what the full statistic must gain on the linear one to count in its place


def rotated_statistics(predictors: Predictors, bases: Bases, scores: Array, orders: Array, lanes: int) -> Array:
    """(variables, orders, lanes): lane l pairs row i with the score of row `order[(i + l) % rows]`."""
    wrapped = scores.take(np.hstack([orders, orders[:, :lanes]]), axis=1)
    statistics = np.empty((len(bases.variables), len(orders), lanes), np.float32)
    sums, work = np.empty((np.diff(bases.starts).max(), lanes), np.float32), np.empty((4, lanes), np.float32)
    _fill_statistics(predictors.codes, bases, wrapped, statistics, sums, work)
    return statistics


def design_effects(predictors: Predictors, bases: Bases, weights: Array) -> Array:
    """By how much weights that go with a variable inflate its statistic, beyond what permuting them shows."""
    codes = (predictors.codes[bases.variables] + bases.starts[:-1, None]).ravel()
    counts, totals, squares = (
        np.bincount(codes, np.tile(weights**power, len(bases.variables)), bases.starts[-1]) for power in range(3)
    )

    def by_variable(values: Array) -> Array:
        return np.add.reduceat(values, bases.starts[:-1])

    effects = [by_variable(bases.level * squares) / np.maximum(by_variable(bases.level * counts), 1e-9)]
    for basis in (bases.linear, bases.quadratic):
        centres = np.repeat(by_variable(basis * totals) / weights.sum(), np.diff(bases.starts))
        effects.append(by_variable((basis - centres) ** 2 * squares))
    return np.maximum(1, np.max(effects, axis=0) / (weights**2).mean())


def new_bases(predictors: Predictors, variables: Array, response_rank: int) -> Bases:
    from scipy.special import ndtri

    rows, sizes, nominal = (
        predictors.codes.shape[1],
        predictors.levels[variables] + 1,
        predictors.nominal[variables],
    )
    starts = np.append(0, np.cumsum(sizes))
    firsts = starts[:-1]
    counts = np.bincount((predictors.codes[variables] + firsts[:, None]).ravel(), minlength=starts[-1]).astype(float)
    missing = counts[firsts]
    level = np.repeat(nominal, sizes) / np.maximum(counts, 1)
    level[firsts] = np.where(nominal, 1, rows / np.maximum(rows - missing, 1)) / np.maximum(missing, 1)
    counts[firsts] = 0

    def total(values: Array) -> Array:
        return np.repeat(np.add.reduceat(counts * values, firsts), sizes)

    def unit(values: Array) -> Array:
        values = (values - total(values) / present) * (counts > 0)
        norms = total(values**2)
        return np.divide(values, np.sqrt(norms), np.zeros(len(values)), where=norms > 1e-9)

    present = np.maximum(total(np.ones(1)), 1)
    running = np.cumsum(counts)
    places = (running - np.repeat(running[firsts], sizes) - counts / 2) / present
    linear = unit(ndtri(np.clip(places, 1e-9, 1 - 1e-9)))
    squares = linear**2 * present
    quadratic = unit(squares - linear * total(squares * linear))
    extra = response_rank * ((total(quadratic**2)[firsts] > 0).astype(int) + (missing > 0))
    handicaps = np.where(nominal | (sizes <= 2) | (extra == 0), 0, extra + 3 * np.sqrt(extra) + 1)
    as_single = (array.astype(np.float32) for array in (level, linear, quadratic, handicaps))
    return Bases(variables, starts, nominal, *as_single)


@kernel
def _fill_statistics(codes: Array, bases: Bases, scores: Array, statistics: Array, sums: Array, work: Array) -> None:
    linear_sum, quadratic_sum, linear_part, other_parts = work[0], work[1], work[2], work[3]
    for order in range(scores.shape[1]):
        for j in range(len(bases.variables)):
            column, start = codes[bases.variables[j]], bases.starts[j]
            levels = bases.starts[j + 1] - start
            _clear(work)
            for output in range(len(scores)):
                _clear(sums[:levels])
                for row in range(len(column)):
                    _add(sums[column[row]], scores[output, order, row:], np.float32(1))
                for code in range(levels if bases.nominal[j] else 1):
                    _add_square(other_parts, sums[code], bases.level[start + code])
                if not bases.nominal[j]:
                    _clear(work[:2])
                    for code in range(1, levels):
                        _add(linear_sum, sums[code], bases.linear[start + code])
                        _add(quadratic_sum, sums[code], bases.quadratic[start + code])
                    _add_square(linear_part, linear_sum, np.float32(1))
                    _add_square(other_parts, quadratic_sum, np.float32(1))
            for lane in range(len(linear_part)):
                statistics[j, order, lane] = linear_part[lane] + max(0, other_parts[lane] - bases.handicaps[j])


@step
def _clear(values: Array) -> None:
    for i in range(values.shape[0]):
        for lane in range(values.shape[1]):
            values[i, lane] = 0


@step
def _add(total: Array, values: Array, factor: np.float32) -> None:
    for lane in range(len(total)):
        total[lane] += factor * values[lane]


@step
def _add_square(total: Array, values: Array, factor: np.float32) -> None:
    for lane in range(len(total)):
        total[lane] += factor * values[lane] * values[lane]
