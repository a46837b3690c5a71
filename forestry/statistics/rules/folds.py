"""A rule model's cross-validation: a lasso for each fold, with rules regrown without that fold's rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_tasks
from forestry.statistics.rules.catalogue import Catalogue
from forestry.statistics.rules.disjoint import disjoint, with_small_sides, without_undoing
from forestry.statistics.rules.fixed_terms import fixed_model
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.matched_sets import offset_within_sets
from forestry.statistics.rules.problem import Problem
from forestry.statistics.rules.proposals import propose_rules
from forestry.statistics.rules.sharpening import sharpened_rules
from forestry.statistics.rules.working_set import WorkingSet
from forestry.terms.linear_predictor import RuleModel, term_reader

Item = TypeVar("Item")
Result = TypeVar("Result")

FOLDS = 5


class Folds:
    """The folds and their lassos. Any list of lassos or fits has one for each fold, and then one for all rows."""

    def __init__(self, problem: Problem, rows: Array, seed: int, threads: int) -> None:
        self.problem = problem
        self.catalogue = Catalogue(problem, rows)
        self.design = self.catalogue.design
        self._threads = threads
        response = problem.study.response.take(rows)
        self.of_rows = self.design.folds(response.fold_strata, FOLDS, seed)
        self._centre = 0.0
        self.scale = 1.0
        if problem.family_type.ratio is None:  # so that tolerances mean the same in any unit
            self._centre = response.values.mean()
            self.scale = response.values.std() or 1.0
            response = replace(response, values=(response.values - self._centre) / self.scale)
        self._outcome = response.outcome(self.design.weights)

        self._held_out = [self.of_rows == fold for fold in range(self.of_rows.max() + 1)]
        trainings = [~held for held in self._held_out] + [np.ones(len(rows), bool)]
        streams = generator(seed, Purpose.RULES).spawn(len(trainings))
        self.fixed_models = self.each(lambda training: fixed_model(problem, rows[training]), trainings)
        self._offsets = [self._offset(*pair) for pair in zip(self.fixed_models, trainings, strict=True)]
        jobs = list(zip(trainings, self._offsets, streams, strict=True))
        self.lassos = self.each(lambda job: self._lasso(*job), jobs)
        family = self.lassos[-1].family
        self._scorers = [family.take(held) for held in self._held_out]

    def each(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return list(run_tasks(task, items, self._threads, "Fitting rules"))

    def losses(self, lassos: list[Lasso], fits: Sequence[WorkingSet]) -> Array:
        """Each unit's held-out loss, scaled so that their mean is the weighted mean over rows."""
        losses = np.empty(len(self.of_rows))
        for fold, held in enumerate(self._held_out):
            link = fits[fold].link(lassos[fold].candidates.columns(fits[fold].terms, held))
            losses[held] = self._scorers[fold].losses(link + self._offsets[fold][:, held])
        weights = self.design.weights
        return self.design.unit_sums(losses * weights) * (self.design.unit_count / weights.sum())

    def room(self, fold: int) -> int:
        """How many terms may join the forced ones."""
        return self.problem.settings.max_terms - self.problem.size(self.fixed_models[fold])

    def model(self, fold: int, lasso: Lasso, fit: WorkingSet) -> RuleModel:
        """A fit as the rule model that is printed: in the response's units, with terms that do not overlap."""
        chosen = lasso.as_model(fit).rescaled(self._centre, self.scale)
        for restated in (without_undoing, with_small_sides):
            chosen = restated(chosen, self.catalogue.grid, self.catalogue.columns)
        chosen = disjoint(chosen, self.catalogue.columns)
        return self.fixed_models[fold].plus(chosen)

    def predictions(self, fold_models: list[RuleModel]) -> Array:
        return held_out_predictions(self.problem, self.catalogue.rows, self.of_rows, fold_models)

    def _offset(self, model: RuleModel, training: Array) -> Array:
        offset = model.link(term_reader(self.catalogue.columns), len(self.of_rows)) / self.scale
        if not self.design.keeps_sets_whole or self.problem.family_type.has_baseline:
            return offset
        study = self.problem.study.take(self.catalogue.rows)
        return offset_within_sets(self.problem, study, self._outcome._replace(offset=offset), training)

    def _lasso(self, training: Array, offset: Array, rng: np.random.Generator) -> Lasso:
        rows = self.catalogue.rows[training]
        family = self.problem.family_type(self._outcome._replace(offset=offset).take(training))
        proposed = propose_rules(self.problem, self.catalogue.grid, rows, family, rng)
        lasso = Lasso(self.catalogue.candidates(proposed, training), family)
        if sharpened := sharpened_rules(lasso, self.problem.columns_of(rows)):
            return Lasso(self.catalogue.candidates(sharpened + proposed, training), family)
        return lasso


def held_out_predictions(problem: Problem, rows: Array, folds: Array, fold_models: list[RuleModel]) -> Array:
    """(rows, outputs): each row's prediction, by the fold that never saw it."""
    links = np.empty((len(fold_models[0].intercepts), len(rows)))
    for fold, model in enumerate(fold_models):
        held = rows[folds == fold]
        links[:, folds == fold] = model.link(term_reader(problem.columns_of(held)), len(held))
    return problem.family_type.prediction(links).T


def standard_error(differences: Array) -> Array:
    """The standard error of the mean over units, which lie along the last axis."""
    return differences.std(axis=-1) / np.sqrt(differences.shape[-1])


def beats(losses: Array, rival: Array, standard_errors: float) -> bool:
    gains = rival - losses
    return bool(gains.mean() > standard_errors * standard_error(gains))
