"""A study as arrays: all that a statistical method is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.engine.records import Predictors
from forestry.regression.basis import Basis
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.covariate_model import CovariateFits, CovariateModel, covariate_model, fit_covariates
from forestry.study.design import Design
from forestry.terms.rules import Columns, RowsOf

MAX_TERMS = 300  # that a regression holds unasked, or that covariates may make
ROWS_PER_TERM = 6


@dataclass(frozen=True)
class Study:
    predictors: Predictors
    response: Response
    design: Design
    values: Columns  # of the predictors and the covariates, unbinned
    measured: Array  # (predictors,) bool: has a slope per unit a meaning?
    products: dict[int, Array]  # for each of the formula's products, the predictors that it is a product of
    covariate_fits: CovariateFits | None = None  # if they are known already

    def __len__(self) -> int:
        return len(self.response)

    def take(self, rows: Array) -> "Study":
        parts = self.predictors.take(rows), self.response.take(rows), self.design.take(rows)
        return Study(*parts, RowsOf(self.values, rows), self.measured, self.products)

    @cached_property
    def basis(self) -> Basis:
        """Of the predictors, then the covariates."""
        own = Basis(np.arange(len(self.measured)), self.predictors, self.measured, self.values)
        return own if self.design.covariates is None else own.joined(self.design.covariates.basis)

    @property
    def covariates(self) -> Array:
        """Their numbers, but for one that makes matched sets."""
        return np.empty(0, int) if self.design.covariates is None else self.design.covariates.basis.variables

    @property
    def term_budget(self) -> int:
        """How many unpenalised terms the rows can pay for."""
        return min(MAX_TERMS, self.response.informative_rows // ROWS_PER_TERM)

    @property
    def covariate_knots(self) -> int:
        """Of the splines that a covariate has unasked and unshrunken. A search may add one twice as fine."""
        if self.design.covariates is None:
            return 0
        basis = self.design.covariates.basis
        spare = self.term_budget - int(basis.main_counts.sum())
        return basis.affordable_knots(2 * spare // max(1, int(basis.may_curve.sum()))) // 2

    @cached_property
    def covariate_model(self) -> CovariateModel | None:
        if not self.design.is_adjusted:
            return None
        fits = self.covariate_fits or fit_covariates(self.response, self.design)
        return covariate_model(self.response, self.design, fits)

    def without_predictors(self, tested: "Study") -> Array:
        """The predictions for another study's rows, by the covariates alone if there are any."""
        if self.covariate_model is None:
            return self.response.uninformed(self.design.weights, len(tested))
        return self.response.family_type.prediction(self.covariate_model.links(tested.design).T).T

    def folds(self, count: int, seed: int) -> Array:
        return self.design.folds(self.response.fold_strata, count, seed)

    def with_predictors(self, predictors: Predictors) -> "Study":
        changed = replace(self, predictors=predictors)
        vars(changed)["covariate_model"] = self.covariate_model  # it knows no predictor, so it need not be refitted
        return changed

    def with_codes(self, codes: Array) -> "Study":
        return self.with_predictors(self.predictors._replace(codes=codes))

    def with_variables_permuted(self, variables: Array, rng: np.random.Generator) -> "Study":
        """Jointly, so that they keep their relations to each other and lose those to all else."""
        codes = self.predictors.codes.copy()
        codes[variables] = self.design.permuted(codes[variables], rng)
        return self.with_codes(codes)
