"""A forest as arrays: grown from a recipe, and put to work, in batches of trees across threads."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from forestry.engine.growing.grower import grow_trees
from forestry.engine.records import Growth, Job, Predictors, Target, Trees, join_trees
from forestry.engine.routing import Visits, add_leaves, add_predictions, visit
from forestry.engine.sampling import Sampling, plan_sampling, sampled_rows
from forestry.engine.streams import Purpose, spawn_seeds
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, even_size, run_tasks, stop_if_abandoned

Result = TypeVar("Result")

_TASK_SIZE = 400_000  # rows x trees x cost of a row: some milliseconds of work
_CUSTOM_BATCHES = 20
_FEWEST_ROWS, _MOST_ROWS = 128, 2**16  # predicted in one task


def as_votes(leaves: Array) -> Array:
    """Each leaf gives its whole vote to its largest class, or shares it among those that tie."""
    if leaves.shape[1] == 1:
        return (np.sign(leaves - 0.5) + 1) / 2
    largest = leaves == leaves.max(axis=1, keepdims=True)
    return largest / largest.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Recipe:
    """Everything that makes a forest but the seed, so that a refit repeats it all."""

    predictors: Predictors
    target: Target
    clusters: Array | None  # each row's, numbered from 0
    growth: Growth
    mtry_for: Callable[[int], int]  # of the number of variables, for refits on others
    trees: int
    share: float
    replace: bool
    balanced: bool
    votes: bool
    threads: int
    # Grows a batch in place of `grow_batch`, to choose anew for each tree or sample which variables are on offer.
    batch_grower: Callable[["Recipe", Array], Trees] | None = None

    @cached_property
    def sampling(self) -> Sampling:
        return plan_sampling(self.target, self.clusters, self.share, self.replace, self.balanced)

    def on_rows(self, rows: Array) -> "Recipe":
        predictors = self.predictors._replace(codes=self.predictors.codes.take(rows, axis=1))
        clusters = None if self.clusters is None else np.unique(self.clusters[rows], return_inverse=True)[1]
        return replace(self, predictors=predictors, target=self.target.take(rows), clusters=clusters)

    def on_variables(self, variables: Array) -> "Recipe":
        mtry = min(self.mtry_for(len(variables)), len(variables))
        return replace(self, growth=self.growth._replace(variables=variables.astype(np.uint32), mtry=mtry))

    def among_all(self, values: Array, fill: float = 0.0) -> Array:
        """Values for the variables on offer, placed among all variables."""
        placed = np.full(len(self.predictors.codes), fill, float)
        placed[self.growth.variables] = values
        return placed

    def grow_batch(self, seeds: Array, growth: Growth | None = None) -> Trees:
        stop_if_abandoned()
        return grow_trees(Job(self.predictors, self.target, growth or self.growth), self.sampling, seeds)

    def grow(self, seed: int) -> "Ensemble":
        seeds = spawn_seeds(seed, Purpose.TREES, self.trees)
        # A tree is the same in any batch, so these may follow the threads, unless a grower works on the whole batch.
        most = 12 * _TASK_SIZE / (self.sampling.largest_sample * (self.growth.mtry + 10))
        size = even_size(self.trees, most, self.threads)
        batches = blocks(self.trees, math.ceil(self.trees / _CUSTOM_BATCHES) if self.batch_grower else size)

        def grow_batch(batch: slice) -> Trees:
            trees = self.batch_grower(self, seeds[batch]) if self.batch_grower else self.grow_batch(seeds[batch])
            return trees._replace(leaves=as_votes(trees.leaves)) if self.votes else trees

        return Ensemble(self, join_trees(list(run_tasks(grow_batch, batches, self.threads, "Growing trees"))), seed)


@dataclass(frozen=True)
class Ensemble:
    recipe: Recipe
    trees: Trees
    seed: int

    @property
    def codes(self) -> Array:
        return self.recipe.predictors.codes

    @property
    def target(self) -> Target:
        return self.recipe.target

    def with_leaves(self, leaves: Array) -> "Ensemble":
        """The same trees, predicting something else."""
        return replace(self, trees=self.trees._replace(leaves=np.ascontiguousarray(leaves, float)))

    def map_trees(self, task: Callable[[Trees], Result], label: str, cost: float = 1) -> Iterator[Result]:
        """Run `task` on batches of the trees, and yield the results in order."""
        batches = blocks(len(self.trees.seeds), _TASK_SIZE / (2 * cost * self.codes.shape[1]))
        return run_tasks(lambda batch: task(self.trees.part(batch)), batches, self.recipe.threads, label)

    def visits(self, trees: Trees, in_bag: bool = False, among: Array | None = None) -> Visits:
        """Where the rows that these trees left out end up, or those that they were grown on; `among` masks rows."""
        starts, rows = sampled_rows(self.recipe.sampling, trees.seeds, in_bag)
        if among is not None:
            wanted = np.flatnonzero(among.take(rows))
            starts, rows = np.searchsorted(wanted, starts), rows[wanted]
        return visit(trees, self.codes, starts, rows)

    def predict(self, codes: Array) -> Array:
        return mean_leaves(self.trees, codes, self.recipe.threads)

    def out_of_bag_sums(self, trees: Trees) -> Array:
        """(rows, outputs + 1): each row's leaves summed over those of `trees` that left it out, then their number."""
        visits, sums = self.visits(trees), np.zeros((self.codes.shape[1], trees.leaves.shape[1]))
        add_leaves(trees.leaves, visits.leaves, visits.rows, sums)
        return np.column_stack([sums, np.bincount(visits.rows, minlength=len(sums))])

    @cached_property
    def _out_of_bag_totals(self) -> Array:
        return np.asarray(sum(self.map_trees(self.out_of_bag_sums, "Out-of-bag rows", cost=0.25)))

    @property
    def out_of_bag_counts(self) -> Array:
        """(rows,): how many trees left each row out."""
        return self._out_of_bag_totals[:, -1]

    @property
    def out_of_bag(self) -> Array:
        """(rows, outputs): the mean leaf over the trees that left the row out; NaN if none did."""
        with np.errstate(invalid="ignore"):
            return self._out_of_bag_totals[:, :-1] / self._out_of_bag_totals[:, -1:]


def mean_leaves(trees: Trees, codes: Array, threads: int) -> Array:
    """(rows, outputs): the mean leaf over all trees."""
    rows = np.arange(codes.shape[1])
    sums = np.zeros((len(rows), trees.leaves.shape[1]))
    # Each row adds its trees in the same order, so here the blocks may follow the threads.
    parts = blocks(len(rows), max(_FEWEST_ROWS, even_size(len(rows), _MOST_ROWS, threads)))
    for _ in run_tasks(lambda block: add_predictions(trees, codes, rows[block], sums), parts, threads, "Predicting"):
        pass
    return sums / len(trees.seeds)
