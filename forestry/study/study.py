"""A study as arrays: all that a statistical method is given."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.engine.records import Predictors
from forestry.responses.losses import family_of
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.covariate_model import CovariateModel, fit_covariate_model
from forestry.study.design import Design


@dataclass(frozen=True)
class Study:
    predictors: Predictors
    response: Response
    design: Design

    def __len__(self) -> int:
        return len(self.response)

    def take(self, rows: Array) -> "Study":
        predictors = self.predictors._replace(codes=self.predictors.codes.take(rows, axis=1))
        return Study(predictors, self.response.take(rows), self.design.take(rows))

    @cached_property
    def covariate_model(self) -> CovariateModel | None:
        return fit_covariate_model(self.response, self.design) if self.design.is_adjusted else None

    def without_predictors(self, tested: "Study") -> Array:
        """The predictions for another study's rows, by the covariates alone if there are any."""
        if self.covariate_model is None:
            return self.response.uninformed(self.design.weights, len(tested))
        return family_of(self.response).prediction(self.covariate_model.links(tested.design).T).T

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
