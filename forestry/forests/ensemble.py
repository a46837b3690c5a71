"""A forest as arrays: grown from a recipe, and put to work, in batches of trees across threads."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from forestry.engine.growing.grower import grow_trees
from forestry.engine.perturbation import Perturbation, by_permutation
from forestry.engine.records import Growth, Job, Predictors, Target, Trees, join_trees
from forestry.engine.routing import Visits, add_leaves, add_predictions, visit
from forestry.engine.sampling import Sampling, plan_sampling, sampled_rows
from forestry.engine.streams import Purpose, spawn_seeds
from forestry.forests.scaling import Scaling
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks, even_size, run_tasks, stop_if_abandoned
from forestry.study.study import Study

Result = TypeVar("Result")

_TASK_SIZE = 400_000  # rows x trees x cost of a row: some milliseconds of work
_CUSTOM_BATCHES = 20
_FEWEST_ROWS = 128  # predicted in one task
_MOST_ROWS = 2**16
_THREADED_VISITS = 50_000  # fewer are done before a thread could start


def as_votes(leaves: Array) -> Array:
    """Each leaf gives its whole vote to its largest class, or shares it among those that tie."""
    if leaves.shape[1] == 1:
        return (np.sign(leaves - 0.5) + 1) / 2
    largest = leaves == leaves.max(axis=1, keepdims=True)
    return largest / largest.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Recipe:
    """Everything that makes a forest but the seed, so that a refit repeats it all."""

    study: Study
    growth: Growth
    mtry_for: Callable[[int], int]  # of the number of variables, for refits on others
    trees: int
    share: float
    replace: bool
    balanced: bool
    class_weights: tuple[float, ...] | None
    votes: bool
    threads: int
    chooses_size: bool = False  # if so, `tuning` may raise growth.min_leaf
    stretch: float | None = 1.0  # None for `tuning` to choose
    regression_weight: float | None = 0.0  # None for `blend` to choose
    turn: int = 0  # which of the response's targets is split on
    # Grows a batch in place of `grow_batch`, to choose anew for each tree or sample which variables are on offer.
    batch_grower: Callable[["Recipe", Array], Trees] | None = None

    @property
    def predictors(self) -> Predictors:
        return self.study.with_covariates

    @property
    def response(self) -> Response:
        """What the trees predict: the response, or what the covariates leave of it."""
        fit = self.study.covariate_model
        return self.study.response if fit is None else fit.residuals

    @cached_property
    def weights(self) -> Array:
        """What the trees weigh the rows by."""
        weights = self.study.design.weights
        if (fit := self.study.covariate_model) is not None:
            return weights * fit.residuals.precisions
        return weights if self.class_weights is None else weights * np.take(self.class_weights, self.response.strata)

    @cached_property
    def target(self) -> Target:
        return self.response.targets(self.weights)[self.turn]

    @cached_property
    def sampling(self) -> Sampling:
        design = self.study.design
        rows = self.response.growing_order
        strata = design.unit_strata(self.study.response.strata)
        return plan_sampling(rows, design.units[rows], strata, self.share, self.replace, self.balanced)

    def on_rows(self, rows: Array) -> "Recipe":
        return replace(self, study=self.study.take(rows))

    def on_variables(self, variables: Array) -> "Recipe":
        mtry = min(self.mtry_for(len(variables)), len(variables))
        return replace(self, growth=self.growth._replace(variables=variables.astype(np.uint32), mtry=mtry))

    @property
    def _covariates(self) -> Array:
        """Those that trees may split on, since an effect may differ by them. They follow the predictors."""
        covariates = self.study.design.covariates
        if covariates is None:
            return np.empty(0, np.uint32)
        return covariates.basis.places(covariates.predicting) + np.uint32(len(self.study.predictors.codes))

    def among_all(self, values: Array, fill: float = 0.0) -> Array:
        """Values for the variables on offer, placed among all variables."""
        placed = np.full(len(self.study.predictors.codes), fill, float)
        placed[self.growth.variables] = values
        return placed

    def grow_batch(self, seeds: Array, growth: Growth | None = None) -> Trees:
        stop_if_abandoned()
        growth = growth or self.growth
        variables = np.append(growth.variables, self._covariates)
        # A covariate that kept a predictor from competing would stand in for it, and shrink its effect.
        growth = growth._replace(variables=variables, mtry=growth.mtry + len(self._covariates))
        return grow_trees(Job(self.predictors, self.target, growth), self.sampling, seeds)

    def grow(self, seed: int) -> "Ensemble":
        """With these very settings; `tuning.fit_ensemble` first chooses those that are open."""
        seeds = spawn_seeds(seed, Purpose.TREES, self.trees)
        turns = [self, *(replace(self, turn=turn) for turn in range(1, len(self.response.targets(self.weights))))]
        batches = [
            (recipe, turn_seeds[batch])
            for recipe, turn_seeds in zip(turns, np.array_split(seeds, len(turns)), strict=True)
            for batch in blocks(len(turn_seeds), self._batch_size)
        ]
        parts = run_tasks(lambda batch: Recipe._grow_with_leaves(*batch), batches, self.threads, "Growing trees")
        return Ensemble(self, join_trees(list(parts)), seed)

    def _grow_with_leaves(self, seeds: Array) -> Trees:
        trees = self.batch_grower(self, seeds) if self.batch_grower else self.grow_batch(seeds)
        if self.response.refills_leaves:
            in_bag = visit(trees, self.predictors.codes, *sampled_rows(self.sampling, trees.seeds, in_bag=True))
            trees = trees._replace(leaves=self.response.leaves(self.weights, trees, in_bag))
        return trees._replace(leaves=as_votes(trees.leaves)) if self.votes else trees

    @property
    def _batch_size(self) -> int:
        """A tree is the same in any batch, so it may follow the threads, unless a grower works on the whole batch."""
        if self.batch_grower:
            return math.ceil(self.trees / _CUSTOM_BATCHES)
        most = 12 * _TASK_SIZE / (self.sampling.largest_sample * (self.growth.mtry + 10))
        return even_size(self.trees, most, self.threads)


@dataclass(frozen=True)
class Ensemble:
    recipe: Recipe
    trees: Trees
    seed: int
    scaling: Scaling | None = None

    @property
    def study(self) -> Study:
        return self.recipe.study

    @property
    def codes(self) -> Array:
        return self.recipe.predictors.codes

    @property
    def response(self) -> Response:
        return self.recipe.response

    @property
    def weights(self) -> Array:
        return self.recipe.weights

    def with_leaves(self, leaves: Array) -> "Ensemble":
        """The same trees, predicting something else."""
        return replace(self, trees=self.trees._replace(leaves=np.ascontiguousarray(leaves, float)), scaling=None)

    def with_scaling(self, scaling: Scaling) -> "Ensemble":
        scaled = replace(self, scaling=scaling)
        vars(scaled).update(vars(self), scaling=scaling)  # the out-of-bag sums stay valid
        return scaled

    def scaled(self, means: Array, offsets: Array | None = None) -> Array:
        """Predictions, from means of the leaves and the covariates' links."""
        return means if self.scaling is None else self.scaling.predictions(self.study.response, means, offsets)

    def offsets(self, study: Study) -> Array | None:
        fit = self.study.covariate_model
        return None if fit is None else fit.links(study)

    @property
    def held_out_offsets(self) -> Array | None:
        fit = self.study.covariate_model
        return None if fit is None else fit.held_out_links

    def permutation(self, trees: Trees, visits: Visits) -> Perturbation:
        """Each variable alone, among a tree's visiting rows; with covariates, among those that are alike in them."""
        perturbation = by_permutation(trees, visits)
        covariates = self.study.design.covariates
        if covariates is None:
            return perturbation
        shuffled = perturbation.donors[0]
        tree_keys = np.repeat(np.arange(len(trees.seeds)), np.diff(visits.starts)) << 32
        receivers = np.argsort(tree_keys | covariates.cells[visits.rows], kind="stable")
        donors = np.empty_like(shuffled)
        donors[receivers] = shuffled[np.argsort(tree_keys | covariates.cells[shuffled], kind="stable")]
        return perturbation._replace(donors=donors[None])

    def map_trees(self, task: Callable[[Trees], Result], label: str, cost: float = 1) -> Iterator[Result]:
        """Run `task` on batches of the trees, and yield the results in order."""
        batches = blocks(len(self.trees.seeds), _TASK_SIZE / (2 * cost * self.codes.shape[1]))
        return run_tasks(lambda batch: task(self.trees.part(batch)), batches, self.recipe.threads, label)

    def visits(self, trees: Trees, in_bag: bool = False, among: Array | None = None) -> Visits:
        """Where the rows that these trees left out end up, or those that they were grown on; `among` masks rows."""
        starts, rows = sampled_rows(self.recipe.sampling, trees.seeds, in_bag)
        if among is not None:
            wanted = np.flatnonzero(among.take(rows))
            starts = np.searchsorted(wanted, starts)
            rows = rows[wanted]
        return visit(trees, self.codes, starts, rows)

    def leaf_weights(self, trees: Trees) -> Array:
        """The weight of the in-bag rows in each leaf of these trees."""
        in_bag = self.visits(trees, in_bag=True)
        return np.bincount(in_bag.leaves, self.weights[in_bag.rows], len(trees.leaves))

    def predict(self, codes: Array) -> Array:
        return self.scaled(mean_leaves(self.trees, codes, self.recipe.threads))

    def predict_study(self, study: Study) -> Array:
        return self.scaled(
            mean_leaves(self.trees, study.with_covariates.codes, self.recipe.threads), self.offsets(study)
        )

    def out_of_bag_sums(self, trees: Trees) -> Array:
        """(rows, outputs + 1): each row's leaves summed over those of `trees` that left it out, then their number."""
        visits = self.visits(trees)
        sums = np.zeros((self.codes.shape[1], trees.leaves.shape[1]))
        add_leaves(trees.leaves, visits.leaves, visits.rows, sums)
        return np.column_stack([sums, np.bincount(visits.rows, minlength=len(sums))])

    @cached_property
    def _out_of_bag_totals(self) -> Array:
        count = len(self.trees.seeds)
        most = _TASK_SIZE / self.codes.shape[1]
        batches = blocks(count, even_size(count, most, threads=2))  # not the real threads, or sums would follow them
        parts = [self.trees.part(batch) for batch in batches]
        return np.asarray(sum(run_tasks(self.out_of_bag_sums, parts, self.recipe.threads, "Out-of-bag rows")))

    @property
    def out_of_bag_counts(self) -> Array:
        """(rows,): how many trees left each row out."""
        return self._out_of_bag_totals[:, -1]

    @property
    def out_of_bag(self) -> Array:
        return self.scaled(self.out_of_bag_means, self.held_out_offsets)

    @property
    def out_of_bag_means(self) -> Array:
        """(rows, outputs): the mean leaf over the trees that left the row out; NaN if none did."""
        with np.errstate(invalid="ignore"):
            return self._out_of_bag_totals[:, :-1] / self._out_of_bag_totals[:, -1:]


def mean_leaves(trees: Trees, codes: Array, threads: int) -> Array:
    """(rows, outputs): the mean leaf over all trees."""
    rows = np.arange(codes.shape[1])
    # With few rows the cost is in the nodes, so threads share the trees first. Any thread count has the same halves.
    halves = [trees.part(half) for half in blocks(len(trees.seeds), math.ceil(len(trees.seeds) / 2))]
    sums = np.zeros((len(halves), len(rows), trees.leaves.shape[1]))
    parts = blocks(len(rows), max(_FEWEST_ROWS, even_size(len(rows), _MOST_ROWS, math.ceil(threads / 2))))

    def add(task: tuple[int, slice]) -> None:
        half, part = task
        add_predictions(halves[half], codes, rows[part], sums[half])

    threads = threads if len(rows) * len(trees.seeds) > _THREADED_VISITS else 1
    list(run_tasks(add, list(itertools.product(range(len(halves)), parts)), threads, "Predicting"))
    return sums.sum(axis=0) / len(trees.seeds)
