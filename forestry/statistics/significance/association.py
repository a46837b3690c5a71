"""A permutation test of each variable against the response, fine enough to survive adjustment.

Every variable is compared with its own permutations, so the level holds for any kind of variable and far
into the tail. A variable stops as soon as its p-value is known well enough (Besag and Clifford 1991), which
leaves millions of permutations for the few that need them.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import Predictors
from forestry.engine.streams import Purpose, generator, seed_sequence
from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks
from forestry.statistics.significance.rotations import design_effects, new_bases, rotated_statistics

_LANES = 128  # each shuffle is used at this many rotations, which vectorises and spreads its cost
_BUDGET = 3e9  # rows x variables x permutations that are always affordable
_TASK_SIZE = 2e8
_FINEST = 400  # permutations x variables at the floor, per variable tested: then adjusted p reaches 1/400
_CLUSTER_DRAWS = 5
_TIE = 1e-4  # relative; rounding must not break a tie


def association_test(recipe: Recipe, family_wise: bool, seed: int) -> tuple[Array, float]:
    """P-values for the null that a variable is independent of the response, and the smallest attainable."""
    if recipe.study.design.clusters is None:
        return _test_rows(recipe, family_wise, seed)
    # One row from each cluster gives independent rows. The median over some draws, scaled up, is a p-value (Rueger).
    rng, results = generator(seed, Purpose.SIGNIFICANCE), []
    for draw_seed in rng.integers(2**63, size=_CLUSTER_DRAWS).tolist():
        order = rng.permutation(len(recipe.study.design.clusters))
        rows = order[np.unique(recipe.study.design.clusters[order], return_index=True)[1]]
        results.append(_test_rows(recipe.on_rows(rows), family_wise, draw_seed))
    factor = _CLUSTER_DRAWS / (_CLUSTER_DRAWS // 2 + 1)
    p_values, floors = zip(*results, strict=True)
    return np.minimum(1, factor * np.median(p_values, axis=0)), factor * float(np.median(floors))


def _test_rows(recipe: Recipe, family_wise: bool, seed: int) -> tuple[Array, float]:
    scores, alive = _response_scores(recipe), recipe.growth.variables
    test = _Test(recipe.predictors, scores, recipe.target.weights, recipe.threads)
    tested, affordable = len(alive), _BUDGET / scores.size
    enough = np.clip(affordable / tested / 10, 50, 1000)  # exceedances, for a relative error of 1/sqrt of it
    p_values, exceedances, done = np.ones(len(recipe.predictors.codes)), np.zeros(tested), 0
    streams = seed_sequence(seed, Purpose.SIGNIFICANCE)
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


def _response_scores(recipe: Recipe) -> Array:
    """(outputs, rows): centred, weighted and scaled."""
    target = recipe.target
    scores = recipe.response.robust_outputs(recipe.weights).T
    means = np.average(scores, axis=1, weights=target.weights)[:, None]
    scores = target.weights * (scores - means)
    variances = (scores**2).mean(axis=1, keepdims=True) / (1 if target.outputs == 1 else np.maximum(1 - means, 1e-9))
    return np.divide(scores, np.sqrt(variances), np.zeros(scores.shape), where=variances > 1e-20)


class _Test(NamedTuple):
    predictors: Predictors
    scores: Array
    weights: Array
    threads: int

    @property
    def lanes(self) -> int:
        return min(_LANES, self.scores.shape[1])

    def count_exceedances(self, variables: Array, shuffles: int, streams: np.random.SeedSequence) -> Array:
        """How many of `shuffles` x lanes permutations give each variable its observed statistic or more."""
        rows = self.scores.shape[1]
        per_task = max(1, _TASK_SIZE / ((self.scores.size + 4 * len(self.scores) * min(rows, 256)) * self.lanes))
        batches = blocks(shuffles, min(per_task / min(len(variables), 16), 2**21 / self.scores.size))
        parts = blocks(len(variables), min(per_task / batches[0].stop, 2**22 / rows))
        tasks = [(part, *batch) for batch in zip(batches, streams.spawn(len(batches)), strict=True) for part in parts]

        def count(task: tuple[slice, slice, np.random.SeedSequence]) -> Array:
            part, batch, stream = task
            orders = np.tile(np.arange(rows), (1 + batch.stop - batch.start, 1))  # the first stays as observed
            np.random.default_rng(stream).permuted(orders[1:], axis=1, out=orders[1:])
            bases = new_bases(self.predictors, variables[part], max(1, len(self.scores) - 1))
            statistics = rotated_statistics(self.predictors, bases, self.scores, orders, self.lanes)
            observed = statistics[:, :1, :1]
            if np.ptp(self.weights):
                observed = observed / design_effects(self.predictors, bases, self.weights)[:, None, None]
            return (statistics[:, 1:] >= observed - _TIE * (1 + observed)).sum(axis=(1, 2))

        counts = np.zeros(len(variables))
        for task, found in zip(tasks, run_tasks(count, tasks, self.threads, "Testing association"), strict=True):
            counts[task[0]] += found
        return counts
