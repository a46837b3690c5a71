"""A study as arrays: all that a statistical method is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.engine.records import Predictors
from forestry.regression.basis import Basis
from forestry.regression.families import Outcome
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.covariate_model import (
    CovariateFits,
    CovariateModel,
    covariate_links,
    covariate_model,
    cross_fit_covariates,
    fit_covariates,
)
from forestry.study.design import Design
from forestry.terms.linear_predictor import RuleModel
from forestry.terms.rules import RowsOf, Table

MAX_TERMS = 300  # that a regression holds unasked
ROWS_PER_TERM = 6
_MOST_CROSSED_LEVELS = 64  # of a factor whose levels enter products


class _Unsent(dict):
    """A cache that a Dask worker is not sent."""

    def __reduce__(self) -> tuple:
        return type(self), ()


@dataclass(frozen=True)
class Study:
    predictors: Predictors
    response: Response
    design: Design
    values: Table  # of the predictors and the covariates, unbinned
    measured: Array  # (predictors,) bool: has a slope per unit a meaning?
    products: dict[int, Array]  # for each of the formula's products, the predictors that it is a product of
    offered: Array  # the predictors that a model may use
    covariate_fits: CovariateFits | None = None  # if they are known already

    def __len__(self) -> int:
        return len(self.response)

    def take(self, rows: Array) -> "Study":
        parts = self.predictors.take(rows), self.response.take(rows), self.design.take(rows)
        return Study(*parts, RowsOf(self.values, rows), self.measured, self.products, self.offered)

    def offering(self, variables: Array) -> "Study":
        if not self.design.is_adjusted or np.array_equal(variables, self.offered):
            return self
        return replace(self, offered=variables, covariate_fits=None)

    @cached_property
    def searches(self) -> dict:
        """What searches for null models have found, so that a test and its effects share them."""
        return _Unsent()

    @property
    def outcome(self) -> Outcome:
        covariates = self.design.covariates
        outcome = self.response.outcome(self.design.weights, self.design.strata)
        return outcome._replace(offset=None if covariates is None else covariates.offset)

    @cached_property
    def with_known_covariates(self) -> "Study":
        """On the rows that tests and adjusted estimates rest on."""
        covariates = self.design.covariates
        return (
            self
            if covariates is None or covariates.are_known.all()
            else self.take(np.flatnonzero(covariates.are_known))
        )

    @cached_property
    def with_covariates(self) -> Predictors:
        """The predictors, then the covariates: all that a tree may split on."""
        if self.design.covariates is None:
            return self.predictors
        return Predictors(*map(np.concatenate, zip(self.predictors, self.design.covariates.basis.binned, strict=True)))

    @cached_property
    def basis(self) -> Basis:
        """Of the predictors, then the covariates."""
        covariates = self.design.covariates
        measured = self.measured if covariates is None else np.append(self.measured, covariates.basis.measured)
        return Basis(np.arange(len(measured)), self.with_covariates, measured, self.values)

    @property
    def covariates(self) -> Array:
        """The numbers of those that are terms of a test's null model."""
        return np.empty(0, int) if self.design.covariates is None else self.design.covariates.tested

    @property
    def searched_covariates(self) -> Array:
        """Those whose products and steps a null model may hold: a slope may differ by stratum too."""
        covariates = self.design.covariates
        if covariates is None:
            return self.covariates
        variables = np.setdiff1d(covariates.basis.variables, covariates.offsets)
        return variables[covariates.basis.main_counts[variables] <= _MOST_CROSSED_LEVELS]

    @property
    def term_budget(self) -> int:
        """How many unpenalised terms the rows can pay for."""
        return min(MAX_TERMS, self.response.informative_rows // ROWS_PER_TERM)

    @cached_property
    def covariate_columns(self) -> Array:
        """Main terms, and the splines that a covariate has unasked and unshrunken. A search may add finer ones."""
        none = np.empty((0, len(self)))
        if self.design.covariates is None:
            return none
        basis = self.design.covariates.basis
        spare = self.term_budget - int(basis.main_counts[self.covariates].sum())
        knots = basis.affordable_knots(2 * spare // max(1, int(basis.may_curve[self.covariates].sum()))) // 2
        splines = [basis.spline_columns(variable, knots) for variable in self.covariates.tolist()]
        return np.vstack([none, *map(basis.main_columns, self.covariates.tolist()), *splines])

    @cached_property
    def covariate_model(self) -> CovariateModel | None:
        if not self.design.is_adjusted:
            return None
        fits = self.covariate_fits or cross_fit_covariates(self, self.offered)
        return covariate_model(self, fits)

    @cached_property
    def _covariates_alone(self) -> RuleModel:
        return fit_covariates(self, self.response.family_type, self.offered[:0], is_kept=True)

    def without_predictors(self, tested: "Study") -> Array:
        """The predictions for another study's rows, by the covariates alone if there are any."""
        if not self.design.is_adjusted:
            return self.response.uninformed(self.design.weights, len(tested))
        return self.response.family_type.prediction(covariate_links(self._covariates_alone, tested)).T

    def folds(self, count: int, seed: int) -> Array:
        return self.design.folds(self.response.fold_strata, count, seed)

    def with_predictors(self, predictors: Predictors) -> "Study":
        changed = replace(self, predictors=predictors)
        vars(changed)["covariate_model"] = self.covariate_model  # which refits leave as it is
        return changed

    def with_codes(self, codes: Array) -> "Study":
        return self.with_predictors(self.predictors._replace(codes=codes))

    def with_variables_permuted(self, variables: Array, rng: np.random.Generator) -> "Study":
        """Jointly, so that they keep their relations to each other and lose those to all else."""
        codes = self.predictors.codes.copy()
        codes[variables] = self.design.permuted(codes[variables], rng)
        return self.with_codes(codes)
