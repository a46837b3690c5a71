"""How rows were sampled: their weights, and which of them belong together."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from forestry.runtime.kernels import Array


@dataclass(frozen=True)
class SamplingDesign:
    """A unit is what is independent of the rest: a cluster, or without clusters a row."""

    weights: Array  # positive
    clusters: Array | None = None  # numbered from 0
    strata: Array | None = None  # numbered from 0: the levels of a factor that tests and estimates condition on

    @cached_property
    def is_weighted(self) -> bool:
        return bool((self.weights != self.weights[:1]).any())

    @property
    def is_clustered(self) -> bool:
        return self.clusters is not None

    @property
    def is_simple(self) -> bool:
        """Are the rows independent, and of one weight?"""
        return not (self.is_weighted or self.is_clustered)

    @property
    def stratum_count(self) -> int:
        return 0 if self.strata is None else int(self.strata.max()) + 1

    @cached_property
    def units(self) -> Array:
        """Each row's unit."""
        return np.arange(len(self.weights)) if self.clusters is None else self.clusters

    @property
    def unit_count(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    def take(self, rows: Array) -> Self:
        clusters = renumbered(self.clusters, rows)
        return replace(self, weights=self.weights[rows], clusters=clusters, strata=renumbered(self.strata, rows))

    def within_strata(self, values: Array, precisions: Array | float = 1.0) -> Array:
        """Values by row, along the last axis, minus the weighted mean of their stratum, if there are strata."""
        if self.strata is None:
            return values
        weights = self.weights * precisions
        means = group_sums(self.strata, values * weights) / np.bincount(self.strata, weights)
        return values - means[..., self.strata]

    def stratum_shares(self, precisions: Array) -> Array:
        """Each row's share of its stratum's weight, which is its leverage on the stratum's mean; 0 without strata."""
        weights = self.weights * precisions
        return 0 * weights if self.strata is None else weights / np.bincount(self.strata, weights)[self.strata]

    def unit_sums(self, values: Array) -> Array:
        """Values by row, along the last axis, summed by unit."""
        return values if self.clusters is None else group_sums(self.clusters, values)

    def df_between(self, columns: Array) -> float:
        """The degrees of freedom that (columns, rows) take from the units: each, its share that lies between them."""
        between = (self.unit_sums(columns) ** 2 / np.bincount(self.units)).sum(axis=1)
        return float((between / np.maximum((columns**2).sum(axis=1), 1e-300)).sum().round(6))

    def effective_units(self, weights: Array) -> float:
        """How many units of equal weight are worth as much as these rows (Kish 1965)."""
        sums = self.unit_sums(weights)
        return float(sums.sum() ** 2 / (sums**2).sum()) if sums.any() else 0.0


def renumbered(groups: Array | None, rows: Array) -> Array | None:
    return None if groups is None else np.unique(groups[rows], return_inverse=True)[1]


def members_by_group(groups: Array) -> list[Array]:
    """The rows of each group that has any."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(groups) else []


def group_sums(groups: Array, values: Array) -> Array:
    """Values by row, along the last axis, summed by group."""
    count = groups.max(initial=-1) + 1
    lines = math.prod(values.shape[:-1])
    cells = groups + count * np.arange(lines)[:, None]
    return np.bincount(cells.ravel(), values.ravel(), lines * count).reshape(*values.shape[:-1], count)
