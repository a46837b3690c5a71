"""A forest as arrays: grown, and put to work, in batches of trees across threads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from forestry.engine.grower import grow_trees
from forestry.engine.records import Growth, Predictors, Target, Trees, join_trees
from forestry.engine.routing import Visits, add_predictions, visit
from forestry.engine.sampling import Sampling, out_of_bag_rows
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, run_tasks

Result = TypeVar("Result")

_TASK_SIZE = 400_000  # rows x trees x cost of a row: some milliseconds of work


@dataclass(frozen=True)
class Ensemble:
    """Trees with everything that made them, so that a refit can repeat it all."""

    predictors: Predictors
    target: Target
    sampling: Sampling
    growth: Growth
    trees: Trees
    threads: int

    def map_trees(self, task: Callable[[Trees], Result], label: str) -> Iterator[Result]:
        """Run `task` on batches of the trees, and yield the results in order."""
        batches = blocks(len(self.trees.seeds), _TASK_SIZE / (2 * len(self.sampling.rows)))
        return run_tasks(lambda batch: task(self.trees.part(batch)), batches, self.threads, label)

    def predict(self, codes: Array) -> Array:
        """(rows, outputs): the mean leaf over all trees."""
        rows, count = np.arange(codes.shape[1], dtype=np.uint32), len(self.trees.seeds)
        sums = np.zeros((len(rows), self.target.outputs))

        def predict_block(block: slice) -> None:
            add_predictions(self.trees, codes, rows[block], sums[block])

        # Each row adds its trees in the same order, so here the blocks may follow the threads.
        size = np.clip(len(rows) / self.threads + 1, 256, max(256, 25 * _TASK_SIZE / count))
        for _ in run_tasks(predict_block, blocks(len(rows), size), self.threads, "Predicting"):
            pass
        return sums / count

    def out_of_bag_visits(self, trees: Trees) -> Visits:
        return visit(trees, self.predictors.codes, *out_of_bag_rows(self.sampling, trees.seeds))

    @cached_property
    def _out_of_bag_sums(self) -> Array:
        def sum_batch(trees: Trees) -> Array:
            visits, size = self.out_of_bag_visits(trees), len(self.target.values)
            rows = visits.rows.astype(np.intp)
            columns = [*trees.leaves.take(visits.leaves, axis=0).T, None]
            return np.stack([np.bincount(rows, column, size) for column in columns], dtype=float)

        return np.asarray(sum(self.map_trees(sum_batch, "Out-of-bag rows"))).T

    @property
    def out_of_bag_counts(self) -> Array:
        """(rows,): how many trees left each row out."""
        return self._out_of_bag_sums[:, -1]

    @property
    def out_of_bag(self) -> Array:
        """(rows, outputs): the mean leaf over the trees that left the row out; NaN if none did."""
        with np.errstate(invalid="ignore"):
            return self._out_of_bag_sums[:, :-1] / self.out_of_bag_counts[:, None]


def grow_ensemble(
    predictors: Predictors, target: Target, sampling: Sampling, growth: Growth, seeds: Array, threads: int
) -> Ensemble:
    def grow_batch(batch: slice) -> Trees:
        return grow_trees(predictors, target, sampling, growth, seeds[batch])

    batches = blocks(len(seeds), 2 * _TASK_SIZE / (sampling.largest_sample * (growth.mtry + 10)))
    trees = join_trees(list(run_tasks(grow_batch, batches, threads, "Growing trees")))
    return Ensemble(predictors, target, sampling, growth, trees, threads)
