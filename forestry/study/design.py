"""How a study's rows came about: what each stands for, which belong together, and what must be adjusted for."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.errors import ForestryError
from forestry.runtime.kernels import Array
from forestry.study.covariates import Covariates
from forestry.study.exchange import exchange_clusters


@dataclass(frozen=True)
class Design:
    """A unit is what is independent of the rest: a cluster, or without clusters a row."""

    weights: Array  # positive
    clusters: Array | None = None  # numbered from 0
    covariates: Covariates | None = None
    sets: Array | None = None  # matched sets, numbered from 0, within which rows are compared; each lies in a cluster

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != self.weights[:1]).any())

    @property
    def is_clustered(self) -> bool:
        return self.clusters is not None

    @property
    def is_adjusted(self) -> bool:
        return self.covariates is not None

    @property
    def has_alike_rows(self) -> bool:
        """Are the rows independent, and of one weight?"""
        return not (self.is_weighted or self.is_clustered)

    @property
    def set_count(self) -> int:
        return 0 if self.sets is None else int(self.sets.max()) + 1

    @cached_property
    def units(self) -> Array:
        """Each row's unit."""
        return np.arange(len(self.weights)) if self.clusters is None else self.clusters

    @property
    def unit_count(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    def refuse_covariates(self, subject: str, instead: str) -> None:
        if self.is_adjusted:
            raise ForestryError(f"{subject} cannot honour the covariates after |. Use {instead}.")

    def take(self, rows: Array) -> "Design":
        covariates = None if self.covariates is None else self.covariates.take(rows)
        return Design(self.weights[rows], _renumbered(self.clusters, rows), covariates, _renumbered(self.sets, rows))

    def within_sets(self, values: Array) -> Array:
        """Values by row, along the last axis, less the weighted mean of their set, if there are sets."""
        if self.sets is None:
            return values
        means = _sums_by(self.sets, values * self.weights) / np.bincount(self.sets, self.weights)
        return values - means[..., self.sets]

    def unit_sums(self, values: Array) -> Array:
        """Values by row, along the last axis, summed by unit."""
        return values if self.clusters is None else _sums_by(self.clusters, values)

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


def _renumbered(groups: Array | None, rows: Array) -> Array | None:
    return None if groups is None else np.unique(groups[rows], return_inverse=True)[1]


def _sums_by(groups: Array, values: Array) -> Array:
    count = groups.max(initial=-1) + 1
    lines = math.prod(values.shape[:-1])
    cells = groups + count * np.arange(lines)[:, None]
    return np.bincount(cells.ravel(), values.ravel(), lines * count).reshape(*values.shape[:-1], count)
