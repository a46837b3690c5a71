"""The regression that a forest is blended with: additive in the same variables, and added to the same covariates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from forestry.engine.streams import subsample
from forestry.regression.additive import AdditiveMatrix, Variables
from forestry.regression.families import Binomial, Family, Poisson
from forestry.regression.ordinal import CumulativeLogit
from forestry.regression.penalised import choose_penalties, design_effects, held_out_links
from forestry.regression.sampling_design import members_by_group
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.runtime.tasks import run_tasks
from forestry.study.covariate_model import FOLDS, covariate_links
from forestry.study.study import Study
from forestry.terms.additive import AdditiveModel
from forestry.terms.rules import RowsOf, Table

_TOLERANCE = 0.03  # in log likelihood; a closer search changes no prediction that matters
_MOST_CELLS = 2**25  # of a model matrix; beyond that, a random sample of the rows
_FEWEST_SAMPLED = 5_000
_USUAL_TERMS = 200  # beside one for each variable


@dataclass(frozen=True)
class Regression:
    """Links and predictions have the outputs on their last axis, as a forest's do."""

    model: AdditiveModel
    limits: tuple[float, float]
    thresholds: Array | None = None  # between ordered classes, which then have one link

    def links(self, table: Table, rows: int) -> Array:
        return self.model.link(table, rows).T

    def predictions(self, response: Response, links: Array, offsets: Array | None = None) -> Array:
        """On the scale of the trees' own."""
        if self.thresholds is not None:
            return np.diff(Binomial.prediction(self.thresholds - links), prepend=0, append=1)
        if response.family_type.compares_risk_sets and offsets is None:  # leaves then hold relative hazards
            return Poisson.prediction(links)
        links = links if offsets is None else links + offsets
        return np.clip(response.family_type.prediction(links.T).T, *self.limits)

    def predict(self, response: Response, table: Table, rows: int, offsets: Array | None) -> Array:
        return self.predictions(response, self.links(table, rows), offsets)


class RegressionFit(NamedTuple):
    regression: Regression
    rows: Array  # of the study
    held_out_links: Array  # of those, by one Newton step toward the fit without the row's fold


@dataclass(frozen=True)
class RegressionRecipe:
    """All that a regression is fitted from, so that each fold repeats it."""

    study: Study
    variables: Array
    weights: Array
    limits: tuple[float, float]
    threads: int

    @cached_property
    def folds(self) -> Array:
        """Those of the covariates' model, if there is one."""
        covariates = self.study.covariate_model
        return self.study.folds(FOLDS, seed=0) if covariates is None else covariates.fits.folds

    def fit(self) -> RegressionFit:
        covariates = self.study.covariate_model
        return self._fit(np.arange(len(self.study)), covariates and covariates.links(self.study))

    @cached_property
    def fold_fits(self) -> list[RegressionFit]:
        """Each learns all anew, its penalties too, from the rows outside its fold."""
        covariates = self.study.covariate_model

        def fit_without(fold: int) -> RegressionFit:
            offsets = covariates and covariate_links(covariates.fits.fold_models[fold], self.study).T
            return self._fit(np.flatnonzero(self.folds != fold), offsets)

        return list(run_tasks(fit_without, range(self.folds.max() + 1), self.threads, "Cross-validating"))

    def _fit(self, rows: Array, offsets: Array | None) -> RegressionFit:
        most = max(_FEWEST_SAMPLED, _MOST_CELLS // (len(self.variables) + _USUAL_TERMS))
        rows = np.sort(subsample(rows, most, 0))
        family = self._family(rows, offsets)
        with one_blas_thread():
            terms = additive_matrix(self.study, self.variables, family.outputs, rows)
            effects = design_effects(family, terms.matrix, self.study.design.take(rows))
            fit = choose_penalties(family, terms.matrix, terms.groups, _TOLERANCE, effects)
            held_out = held_out_links(family, terms.matrix, fit, members_by_group(self.folds[rows]))
            model = terms.as_model(fit.coefficients)
            link = terms.matrix.link(fit.coefficients)
        thresholds = family.every_threshold(link) if isinstance(family, CumulativeLogit) else None
        if family.compares_risk_sets:  # hazards are relative to that of a row with average terms
            held_out -= model.intercepts[:, None]
            model = replace(model, intercepts=np.zeros(family.outputs))
        return RegressionFit(Regression(model, self.limits, thresholds), rows, held_out.T)

    def _family(self, rows: Array, offsets: Array | None) -> Family:
        response = self.study.response
        outcome = response.take(rows).outcome(self.weights[rows])
        if offsets is None:
            return response.tested_family_type(outcome)
        return response.family_type(outcome._replace(offset=offsets[rows].T))


def additive_matrix(study: Study, variables: Array, outputs: int, rows: Array | None = None) -> AdditiveMatrix:
    is_factor = study.predictors.nominal[variables]
    values = (study.values if rows is None or len(rows) == len(study) else RowsOf(study.values, rows)).of(variables)
    may_curve = ~is_factor & (study.predictors.levels[variables] > 2)
    return AdditiveMatrix(Variables(variables, values, is_factor, may_curve), outputs)
