"""A variable's association with the response, under many permutations at once.

The statistic is quadratic in the sums of the response's scores by code. An ordered variable is scored by its trend,
and by its curvature and missingness only where those are large, so that little power is lost on a plain shift.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import Predictors
from forestry.runtime.kernels import Array, kernel, step
from forestry.runtime.vectors import WIDTH, Vector, load, padded_zeros, spread, store, where

_STRIDE = 4 * WIDTH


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
    room = lanes + -lanes % _STRIDE
    wrapped = scores.take(orders.take(np.arange(orders.shape[1] + room), axis=1, mode="wrap"), axis=1)
    statistics = np.empty((len(bases.variables), len(orders), room), np.float32)
    levels = np.diff(bases.starts)[bases.nominal].max(initial=1)
    _fill_statistics(predictors.codes, bases, wrapped, statistics, padded_zeros(levels, room), padded_zeros(2, room))
    return statistics[:, :, :lanes]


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

    rows, sizes, nominal = (predictors.codes.shape[1], predictors.levels[variables] + 1, predictors.nominal[variables])
    starts = np.append(0, np.cumsum(sizes))
    firsts = starts[:-1]
    counts = np.bincount((predictors.codes[variables] + firsts[:, None]).ravel(), minlength=starts[-1]).astype(float)
    missing = counts[firsts]
    level = np.repeat(nominal, sizes) / np.maximum(counts, 1)
    level[firsts] = np.where(nominal, 1, rows / np.maximum(rows - missing, 1)) * (missing > 0) / np.maximum(missing, 1)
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
    return Bases(variables, starts, nominal, level, linear, quadratic, handicaps)


@kernel
def _fill_statistics(codes: Array, bases: Bases, scores: Array, statistics: Array, sums: Array, parts: Array) -> None:
    lanes, linear_part, other_parts = statistics.shape[2], parts[0], parts[1]
    for order in range(scores.shape[1]):
        for j in range(len(bases.variables)):
            column, own = codes[bases.variables[j]], slice(bases.starts[j], bases.starts[j + 1])
            for output in range(len(scores)):
                if bases.nominal[j]:
                    _add_levels(column, bases.level[own], scores[output, order], sums, other_parts[:lanes])
                    continue
                for lane in range(0, lanes, _STRIDE):
                    rotated, totals = scores[output, order, lane:], (linear_part[lane:], other_parts[lane:])
                    _add_trends(column, (bases.linear[own], bases.quadratic[own]), rotated, totals)
                if bases.level[own.start]:
                    _add_levels(column, bases.level[own][:1], scores[output, order], sums, other_parts[:lanes])
            for lane in range(0, lanes, WIDTH):
                excess = load(other_parts, lane) - bases.handicaps[j]
                store(statistics[j, order], lane, load(linear_part, lane) + where(excess > 0, excess, 0))
                store(linear_part, lane, 0)
                store(other_parts, lane, 0)


@step
def _add_trends(column: Array, bases: tuple[Array, Array], scores: Array, totals: tuple[Array, Array]) -> None:
    """To each total, add the square of the scores summed against its basis. Eight sums keep the processor busy."""
    linear = quadratic = (spread(0), spread(0), spread(0), spread(0))
    for row in range(len(column)):
        rotated = (
            load(scores, row),
            load(scores, row + WIDTH),
            load(scores, row + 2 * WIDTH),
            load(scores, row + 3 * WIDTH),
        )
        linear = _add_scaled(linear, rotated, bases[0][column[row]])
        quadratic = _add_scaled(quadratic, rotated, bases[1][column[row]])
    for k in range(4):
        store(totals[0], k * WIDTH, load(totals[0], k * WIDTH) + linear[k] * linear[k])
        store(totals[1], k * WIDTH, load(totals[1], k * WIDTH) + quadratic[k] * quadratic[k])


@step
def _add_scaled(sums: tuple[Vector, ...], terms: tuple[Vector, ...], factor: float) -> tuple[Vector, ...]:
    return (
        sums[0] + factor * terms[0],
        sums[1] + factor * terms[1],
        sums[2] + factor * terms[2],
        sums[3] + factor * terms[3],
    )


@step
def _add_levels(column: Array, factors: Array, scores: Array, sums: Array, total: Array) -> None:
    """Add the squared sum of the scores at each of the first so many codes, times its factor."""
    for row in range(len(column)):
        if column[row] < len(factors):
            own = sums[column[row]]
            for lane in range(0, len(total), WIDTH):
                store(own, lane, load(own, lane) + load(scores, row + lane))
    for code in range(len(factors)):
        for lane in range(0, len(total), WIDTH):
            level_sum = load(sums[code], lane)
            store(total, lane, load(total, lane) + level_sum * level_sum * factors[code])
            store(sums[code], lane, 0)
