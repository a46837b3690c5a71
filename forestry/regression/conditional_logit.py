"""Conditional logistic regression: the likelihood of which rows are the cases, given how many each stratum has."""

from typing import NamedTuple

import numpy as np

from forestry.regression.families import Binomial, Outcome
from forestry.regression.newton import Step, minimise
from forestry.regression.sampling_design import group_sums
from forestry.runtime.kernels import Array

_NODES = 16  # on half a period of the characteristic function
_PERIOD = 8  # standard deviations of a stratum's count, beyond which no chance is left to alias


class _GivenCounts(NamedTuple):
    losses: Array
    means: Array


def has_both_classes(is_case: Array, strata: Array) -> Array:
    """For each row, of its stratum. One of a single class tells nothing."""
    cases = np.bincount(strata, is_case)
    return ((cases > 0) & (cases < np.bincount(strata)))[strata]


class ConditionalLogit(Binomial):
    """Exact at any size of stratum, as R's `clogit` is. Every stratum must have a case and a control."""

    glum_name = None
    has_baseline = True

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        assert outcome.strata is not None
        self._strata = np.unique(outcome.strata, return_inverse=True)[1]
        self._cases = np.bincount(self._strata, self.y[0])
        self._sizes = np.bincount(self._strata)

    def intercepts(self) -> Array:
        return np.zeros(1)

    def losses(self, link: Array) -> Array:
        """Plus 1, so that a fit under separation stops before its loss is all rounding."""
        return self._given_counts(link).losses + 1

    def mean(self, link: Array) -> Array:
        return self._given_counts(link).means

    def working_weights(self, mean: Array) -> Array:
        """With the baseline's share taken off, they give Hajek's (1964) covariances, in Deville's form."""
        variances = np.maximum(mean * (1 - mean), 1e-100)
        shares = variances / self._sums(variances)
        return variances / np.maximum(1 - self._sums(shares**2), 0.5)

    def scores(self, columns: Array, link: Array, outputs: Array) -> Array:
        mean = self.mean(link)
        weights = self.working_weights(mean)
        return (columns - self._sums(columns * weights) / self._sums(weights)) * self.residuals(mean)

    def baseline_loadings(self, columns: Array, link: Array, output: int) -> Array:
        weights = self.working_weights(self.mean(link))[0]
        centred = columns - (columns @ weights / weights.sum())[:, None]
        return group_sums(self._strata, centred * weights) / np.sqrt(np.bincount(self._strata, weights))

    def _sums(self, values: Array) -> Array:
        """For each row, over its stratum."""
        return group_sums(self._strata, values)[..., self._strata]

    def _given_counts(self, link: Array) -> _GivenCounts:
        """The chance of a stratum's count, and each row's part in it, by inverting its characteristic function."""
        link = self._with_intercepts(link)
        chances = self.prediction(link)
        spreads = np.sqrt(group_sums(self._strata, chances * (1 - chances)))
        angles = 2 * np.pi * (np.arange(_NODES)[:, None] + 0.5) / np.maximum(2 * _NODES, _PERIOD * spreads)
        as_case = chances * np.exp(1j * angles)[:, self._strata]
        factors = 1 - chances + as_case
        phases = group_sums(self._strata, np.angle(factors)) - angles * self._cases
        terms = np.exp(group_sums(self._strata, np.log(np.abs(factors))) + 1j * phases)
        totals = terms.real.sum(axis=0)
        means = (terms[:, self._strata] * as_case / factors).real.sum(axis=0) / totals[self._strata]
        log_chances = np.log(totals * 2 * angles[0] / np.pi)
        losses = super().losses(link) + (log_chances / self._sizes)[self._strata]
        return _GivenCounts(losses, np.clip(means, 0, 1)[None])

    def _with_intercepts(self, link: Array) -> Array:
        """Those at which each stratum expects its own count. They change no conditional chance."""

        def evaluate(intercepts: Array) -> tuple[float, Array]:
            shifted = link + intercepts[self._strata]
            return float(Binomial.losses(self, shifted).sum()), shifted

        def step(_: Array, shifted: Array, __: float) -> Step:
            chances = self.prediction(shifted[0])
            scores = self._cases - np.bincount(self._strata, chances)
            change = np.clip(scores / (np.bincount(self._strata, chances * (1 - chances)) + 1e-9), -5, 5)
            return Step(change, float(change @ scores) / 2)

        ranked = link[0, np.lexsort((link[0], self._strata))]
        lowest_cases = np.cumsum(self._sizes) - self._cases.astype(int)
        start = -(ranked[lowest_cases] + ranked[lowest_cases - 1]) / 2  # near, however far apart the links are
        return minimise(evaluate, step, start, tolerance=1e-6)[1]
