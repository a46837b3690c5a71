"""How a study's rows came about: what each stands for, and which belong together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.runtime.kernels import Array
from forestry.study.exchange import exchange_clusters


@dataclass(frozen=True)
class Design:
    """A unit is what is independent of the rest: a cluster, or without clusters a row."""

    weights: Array  # positive
    clusters: Array | None = None  # numbered from 0

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != self.weights[:1]).any())

    @property
    def is_clustered(self) -> bool:
        return self.clusters is not None

    @cached_property
    def units(self) -> Array:
        """Each row's unit."""
        return np.arange(len(self.weights)) if self.clusters is None else self.clusters

    @property
    def unit_count(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    def take(self, rows: Array) -> "Design":
        clusters = None if self.clusters is None else np.unique(self.clusters[rows], return_inverse=True)[1]
        return replace(self, weights=self.weights[rows], clusters=clusters)

    def unit_sums(self, values: Array) -> Array:
        """Values by row, along the last axis, summed by unit."""
        if self.clusters is None:
            return values
        order = np.argsort(self.clusters, kind="stable")
        starts = np.searchsorted(self.clusters[order], np.arange(self.unit_count))
        return np.add.reduceat(values.take(order, axis=-1), starts, axis=-1)

    def effective_units(self, weights: Array) -> float:
        """How many units of equal weight are worth as much as these rows (Kish 1965)."""
        sums = self.unit_sums(weights)
        return float(sums.sum() ** 2 / (sums**2).sum()) if sums.any() else 0.0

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
