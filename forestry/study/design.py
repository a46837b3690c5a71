"""How a study's rows came about: what each stands for, which belong together, and what must be adjusted for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.errors import ForestryError
from forestry.regression.sampling_design import SamplingDesign, renumbered
from forestry.runtime.kernels import Array
from forestry.study.covariates import Covariates
from forestry.study.exchange import exchange_clusters


@dataclass(frozen=True)
class Design(SamplingDesign):
    covariates: Covariates | None = None
    sets: Array | None = None  # matched sets, numbered from 0, within which predictions are compared

    @property
    def is_adjusted(self) -> bool:
        return self.covariates is not None

    @property
    def set_count(self) -> int:
        return 0 if self.sets is None else int(self.sets.max()) + 1

    @property
    def keeps_sets_whole(self) -> bool:
        """Are there matched sets, each inside one cluster? Rows without a set may stand apart."""
        if self.sets is None or self.clusters is None:
            return False
        pairs = np.unique(self.sets.astype(np.int64) * self.unit_count + self.clusters)
        return bool(np.count_nonzero(np.bincount(pairs // self.unit_count) > 1) <= (self.set_count > 2))

    @property
    def for_tests(self) -> SamplingDesign:
        """Tests condition on matched sets, so clusters that only keep those whole are none to them."""
        are_sets = self.keeps_sets_whole and self.unit_count >= self.set_count
        return SamplingDesign(self.weights, None if are_sets else self.clusters, self.strata)

    def within_sets(self, values: Array) -> Array:
        """Values by row, along the last axis, minus the weighted mean of their set, if sets are kept whole."""
        return SamplingDesign(self.weights, None, self.sets if self.keeps_sets_whole else None).within_strata(values)

    def refuse_covariates(self, subject: str, instead: str) -> None:
        if self.is_adjusted:
            raise ForestryError(f"{subject} cannot honour the covariates after |. Use {instead}.")

    def take(self, rows: Array) -> Self:
        covariates = self.covariates and self.covariates.take(rows)
        return replace(super().take(rows), covariates=covariates, sets=renumbered(self.sets, rows))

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
