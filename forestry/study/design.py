"""How a study's rows came about: what each stands for, which belong together, and what must be adjusted for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.errors import ForestryError
from forestry.regression.sampling_design import SamplingDesign
from forestry.runtime.kernels import Array
from forestry.study.covariates import Covariates
from forestry.study.exchange import exchange_clusters


@dataclass(frozen=True)
class Design(SamplingDesign):
    covariates: Covariates | None = None

    @property
    def is_adjusted(self) -> bool:
        return self.covariates is not None

    def refuse_covariates(self, subject: str, instead: str) -> None:
        if self.is_adjusted:
            raise ForestryError(f"{subject} cannot honour the covariates after |. Use {instead}.")

    def take(self, rows: Array) -> Self:
        return replace(super().take(rows), covariates=self.covariates and self.covariates.take(rows))

    def unit_strata(self, row_strata: Array) -> Array:
        """Each unit's stratum, or zeros if the units do not each lie in one."""
        strata = np.zeros(self.unit_count, row_strata.dtype)
        strata[self.units] = row_strata
        return strata if (strata[self.units] == row_strata).all() else np.zeros_like(strata)

    def folds(self, row_strata: Array, count: int, seed: int) -> Array:
        """Each row's fold. Strata are spread evenly, and a unit stays whole."""
        strata = self.unit_strata(row_strata)
        shuffled = generator(seed, Purpose.FOLDS).permutation(len(strata))
        dealing_order = shuffled[np.argsort(strata[shuffled], kind="stable")]
        return (np.argsort(dealing_order) % count)[self.units]

    def resample(self, rng: np.random.Generator) -> Array:
        """Which rows a bootstrap of the units holds."""
        return np.isin(self.units, rng.integers(self.unit_count, size=self.unit_count))

    def permuted(self, columns: Array, rng: np.random.Generator, jointly: bool = True) -> Array:
        """(columns, rows) with the units permuted: all columns alike, or each on its own."""
        if self.clusters is not None:
            return exchange_clusters(self.clusters, columns, rng, jointly)
        return columns.take(rng.permutation(columns.shape[1]), axis=1) if jointly else rng.permuted(columns, axis=1)
