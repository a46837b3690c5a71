"""A study as arrays: all that a statistical method is given."""

from dataclasses import dataclass, replace

import numpy as np

from forestry.engine.records import Predictors
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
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

    def folds(self, count: int, seed: int) -> Array:
        return self.design.folds(self.response.fold_strata, count, seed)

    def with_codes(self, codes: Array) -> "Study":
        return replace(self, predictors=self.predictors._replace(codes=codes))

    def with_variables_permuted(self, variables: Array, rng: np.random.Generator) -> "Study":
        """Jointly, so that they keep their relations to each other and lose those to all else."""
        codes = self.predictors.codes.copy()
        codes[variables] = self.design.permuted(codes[variables], rng)
        return self.with_codes(codes)
