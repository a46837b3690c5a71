"""A permutation test of each variable against the response, fine enough to survive adjustment.

Every variable is compared with its own permutations, so the level holds for any kind of variable and far
into the tail. A variable stops as soon as its p-value is known well enough (Besag and Clifford 1991), which
leaves millions of permutations for the few that need them.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.ensemble import Ensemble
from forestry.engine.records import Predictors, Target
from forestry.engine.streams import Purpose
from forestry.runtime.kernels import Array, kernel, step
from forestry.runtime.tasks import blocks, run_tasks
from forestry.statistics.performance import as_outputs, midranks

_LANES = 128  # each shuffle is used at this many rotations, which vectorises and spreads its cost
_BUDGET = 3e9  # rows x variables x permutations that are always affordable
_TASK_SIZE = 2e8
_FINEST = 400  # permutations x variables at the floor, per variable tested: then adjusted p reaches 1/400
_TIE = 1e-4  # relative; sums in float32 must not break a tie


def association_test(forest: Ensemble, family_wise: bool, seed: int) -> tuple[Array, float]:
    """P-values for the null that a variable is independent of the response, and the smallest attainable."""
    scores, alive = _response_scores(forest.target), forest.growth.variables
    test = _Test(forest.predictors, scores, forest.threads)
    tested, affordable = len(alive), _BUDGET / scores.size
    enough = np.clip(affordable / tested / 10, 50, 1000)  # exceedances, for a relative error of 1/sqrt of it
    p_values, exceedances, done = np.ones(len(forest.predictors.codes)), np.zeros(tested), 0
    streams = np.random.SeedSequence(seed, spawn_key=(int(Purpose.SIGNIFICANCE),))
    limit = np.inf
    while len(alive) and done < limit:
        shuffles = int(np.ceil((min(max(4 * done, 2 * enough), limit) - done) / test.lanes))
        exceedances += test.count_exceedances(alive, shuffles, streams)
        done += shuffles * test.lanes
        p_values[alive] = (1 + exceedances) / (1 + done)
        at_floor = 4 if family_wise else max(1, (exceedances == 0).sum())
        alive, exceedances = alive[exceedances < enough], exceedances[exceedances < enough]
        limit = max(_FINEST * tested / at_floor, np.clip(affordable / max(1, len(alive)), 2_000, 120_000))
    return p_values, 1 / (1 + (done if len(alive) else limit))


def _response_scores(target: Target) -> Array:
    """(outputs, rows), centred and scaled. Numbers become normal scores, which heavy tails cannot swamp."""
    from scipy.special import ndtri

    y = target.values
    if target.outputs == 1:
        scores = ndtri((midranks(y) - 0.5) / len(y))[None]
        return ((scores - scores.mean()) / scores.std()).astype(np.float32)
    members = as_outputs(y, target.outputs).T
    shares = members.mean(axis=1, keepdims=True)
    return ((members - shares) / np.sqrt(shares)).astype(np.float32)


class _Bases(NamedTuple):
    """For some variables, unit-length scores by code. Each variable's codes are starts[j]:starts[j + 1]."""

    variables: Array
    starts: Array
    nominal: Array
    level: Array  # 1 / count: every level of a category, or just "missing" of an ordered variable
    linear: Array
    quadratic: Array
    handicaps: Array  # what the full statistic must gain on the linear one to count in its place


class _Test(NamedTuple):
    predictors: Predictors
    scores: Array
    threads: int

    @property
    def lanes(self) -> int:
        return min(_LANES, self.scores.shape[1])

    def count_exceedances(self, variables: Array, shuffles: int, streams: np.random.SeedSequence) -> Array:
        """How many of `shuffles` x lanes permutations give each variable its observed statistic or more."""
        rows = self.scores.shape[1]
        per_task = max(
            1, _TASK_SIZE / ((self.scores.size + 4 * len(self.scores) * min(rows, 256)) * self.lanes)
        )
        batches = blocks(shuffles, min(per_task / min(len(variables), 16), 2**21 / self.scores.size))
        parts = blocks(len(variables), min(per_task / batches[0].stop, 2**22 / rows))
        tasks = [
            (part, *batch)
            for batch in zip(batches, streams.spawn(len(batches)), strict=True)
            for part in parts
        ]

        def count(task: tuple[slice, slice, np.random.SeedSequence]) -> Array:
            part, batch, stream = task
            orders = np.tile(
                np.arange(rows), (1 + batch.stop - batch.start, 1)
            )  # the first stays as observed
            np.random.default_rng(stream).permuted(orders[1:], axis=1, out=orders[1:])
            statistics = self._statistics(variables[part], orders)
            observed = statistics[:, :1, :1]
            return (statistics[:, 1:] >= observed - _TIE * (1 + observed)).sum(axis=(1, 2))

        counts = np.zeros(len(variables))
        for task, found in zip(
            tasks, run_tasks(count, tasks, self.threads, "Testing association"), strict=True
        ):
            counts[task[0]] += found
        return counts

    def _statistics(self, variables: Array, orders: Array) -> Array:
        bases = _bases(self.predictors, variables, max(1, len(self.scores) - 1))
        wrapped = np.hstack([orders, orders[:, : self.lanes]])
        statistics = np.empty((len(variables), len(orders), self.lanes), np.float32)
        sums = np.empty((np.diff(bases.starts).max(), self.lanes), np.float32)
        work = np.empty((4, self.lanes), np.float32)
        _fill_statistics(
            self.predictors.codes, bases, self.scores.take(wrapped, axis=1), statistics, sums, work
        )
        return statistics


def _bases(predictors: Predictors, variables: Array, response_rank: int) -> _Bases:
    from scipy.special import ndtri

    rows, sizes, nominal = (
        predictors.codes.shape[1],
        predictors.levels[variables] + 1,
        predictors.nominal[variables],
    )
    starts = np.append(0, np.cumsum(sizes))
    firsts = starts[:-1]
    counts = np.bincount(
        (predictors.codes[variables] + firsts[:, None]).ravel(), minlength=starts[-1]
    ).astype(float)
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
    return _Bases(variables, starts, nominal, *as_single)


@kernel
def _fill_statistics(
    codes: Array, bases: _Bases, scores: Array, statistics: Array, sums: Array, work: Array
) -> None:
    """`scores` is (outputs, orders, rows + lanes); lane l pairs row i with the score at i + l."""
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
                statistics[j, order, lane] = linear_part[lane] + max(
                    0, other_parts[lane] - bases.handicaps[j]
                )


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
