"""A fitted rule model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from forestry.models.fitted import FittedModel
from forestry.models.forest import FittedForest
from forestry.models.predictors import RulePredictor
from forestry.regression.families import Family
from forestry.regression.names import FAMILIES
from forestry.runtime.kernels import Array
from forestry.statistics.performance import Assessment
from forestry.statistics.resampling import fold_splits
from forestry.statistics.rules.fit import FittedRules, fit_rules
from forestry.statistics.rules.problem import Problem, Settings
from forestry.statistics.rules.tree import GrownTree
from forestry.statistics.survival_curves import cox_incidence
from forestry.study.covariate_model import cross_fit_covariates
from forestry.study.training import Training
from forestry.study.values import TermColumns
from forestry.terms.linear_predictor import RuleModel, Term, term_reader
from forestry.terms.rules import Columns


@dataclass(frozen=True)
class RuleOptions:
    family: str
    settings: Settings
    forced: tuple[Term, ...] = ()
    source: FittedForest | None = None  # proposes the rules, in place of boosting

    def problem(self, training: Training) -> Problem:
        return Problem(
            training.study,
            training.study.values,
            training.varying,
            training.encoding.measured,
            FAMILIES[self.family],
            self.settings,
            self.forced,
            None if self.source is None else self.source.ensemble,
        )


@dataclass(frozen=True)
class FittedRuleFit(FittedModel):
    options: RuleOptions
    fitted: FittedRules | GrownTree
    efron: bool = True  # whether a Cox model was fitted with Efron's ties, or with Breslow's

    @cached_property
    def problem(self) -> Problem:
        return self.options.problem(self.training)

    @cached_property
    def shown(self) -> RuleModel:
        """Without the covariates' terms."""
        return self.fitted.model.only(self.problem.is_own(self.fitted.model))

    @property
    def ratio(self) -> str | None:
        """What exp(coefficient) is, if anything."""
        return FAMILIES[self.options.family].ratio

    @property
    def family_type(self) -> type[Family]:
        """A number has a choice of links."""
        return self.problem.family_type if self.training.response.task == "regression" else super().family_type

    @cached_property
    def predictor(self) -> RulePredictor:
        training = self.training
        response = training.response.without_rows()
        return RulePredictor(training.formula, response, training.encoding, self.fitted.model, self.options.family)

    @property
    def held_out(self) -> Assessment:
        return Assessment(self.training.response, self.training.design, self.fitted.held_out, self.fitted.folds)

    @property
    def settings(self) -> str:
        terms = len(self.shown.terms)
        return (
            f"{self.options.family} loss, {terms} of at most {self.options.settings.max_terms} terms, seed {self.seed}"
        )

    def columns(self, values: pl.DataFrame) -> TermColumns:
        return TermColumns(self.training.encoding, values)

    def refit(self, rows: Array) -> RuleModel:
        return fit_rules(self.problem, rows, self.seed, threads=1).model

    def refit_predictions(self, training_rows: Array, tested_rows: Array) -> Array:
        link = self.refit(training_rows).link(term_reader(self.problem.columns_of(tested_rows)), len(tested_rows))
        return self.problem.family_type.prediction(link).T

    def refit_incidence(self, training_rows: Array, tested_rows: Array, times: Array) -> Array:
        columns = self.problem.columns_of(tested_rows)
        return self.incidence_by(self.refit(training_rows), training_rows, columns, len(tested_rows), times)

    def incidence_by(self, model: RuleModel, fitted_rows: Array, columns: Columns, count: int, times: Array) -> Array:
        """Of so many rows with these columns, by a model of the `fitted_rows`."""
        study = self.training.study.take(fitted_rows)
        fitted_links = model.link(term_reader(study.values), len(study)).T
        links = model.link(term_reader(columns), count).T
        return cox_incidence(study.response.target(study.design.weights), fitted_links, links, times, self.efron)

    def mean_predictions(self, rows: Array, grid: pl.DataFrame, variables: list[int]) -> Array:
        background = self.problem.columns_of(rows)
        points = self.columns(grid)

        def mean_at(point: int) -> Array:
            reader = term_reader(lambda j: points(j)[point : point + 1] if j in variables else background(j))
            predictions = self.problem.family_type.prediction(self.fitted.model.link(reader, len(rows)))
            return np.average(predictions, axis=1, weights=self.problem.weights[rows])

        return np.array([mean_at(point) for point in range(grid.height)])

    def incidence(self, values: pl.DataFrame | None, times: Array) -> Array:
        study = self.training.study
        if values is not None:
            return self.incidence_by(
                self.fitted.model, np.arange(len(study)), self.columns(values), values.height, times
            )
        curves = np.empty((len(study), study.response.outputs, len(times)))
        for model, (seen, held) in zip(self.fitted.fold_models, fold_splits(self.fitted.folds), strict=True):
            curves[held] = self.incidence_by(model, seen, self.problem.columns_of(held), len(held), times)
        return curves


def covariates_alone(training: Training, family: str) -> FittedRuleFit:
    """The model that an adjusted one must improve on."""
    study = training.study
    fits = cross_fit_covariates(study, study.offered[:0], FAMILIES[family])
    held_out = FAMILIES[family].prediction(fits.held_out_links(study).T).T
    fitted = FittedRules(fits.model, held_out, fits.folds, fits.fold_models, path={})
    return FittedRuleFit(
        training, seed=0, threads=1, options=RuleOptions(family, Settings()), fitted=fitted, efron=False
    )


def fit_rulefit(training: Training, options: RuleOptions, seed: int, threads: int) -> FittedRuleFit:
    fitted = fit_rules(options.problem(training), np.arange(len(training.response)), seed, threads)
    return FittedRuleFit(training, seed, threads, options, fitted)
