"""A treatment's effect by augmented inverse probability weighting (Robins, Rotnitzky and Zhao 1994)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from forestry.engine.records import Predictors
from forestry.metrics.estimate import Estimate, Scale, mean_estimate, undefined
from forestry.metrics.intervals import interval, p_value, uncertainty
from forestry.regression.families import Family, Outcome
from forestry.regression.null_model import NullModel, least_squares
from forestry.regression.sampling_design import SamplingDesign
from forestry.runtime.kernels import Array
from forestry.statistics.association import Associations, association_test
from forestry.statistics.effects.risks import TwoRisks

SCALES = ("difference", "ratio")
_BY_ROW = ("outcomes", "arms", "propensities", "predictions", "inflations")
FEWEST_IN_ARM = 5
# Chances of an arm, as shares of the arm's own share of the rows.
SCANT_CHANCE = 0.05
_LEAST_CHANCE = 0.02


class Effect(NamedTuple):
    estimate: float
    lower: float
    upper: float
    p_value: float


@dataclass(frozen=True)
class Scores:
    """What each row tells of the mean outcome in either arm."""

    outcomes: Array
    arms: Array  # 1 for the treated
    propensities: Array
    predictions: Array  # (2, rows)
    design: SamplingDesign
    has_ratio: bool  # is the outcome never negative?
    shares: Array  # (2,): of the arms, in the whole study
    kind: str  # of the outcome: "risk", "rate" or "mean"
    inflations: Array  # of each row's residual, for what was fitted to it

    def take(self, rows: Array) -> "Scores":
        by_row = {name: getattr(self, name)[..., rows] for name in _BY_ROW}
        return replace(self, design=self.design.take(rows), **by_row)

    @property
    def relative_chances(self) -> Array:
        """(2, rows)."""
        return np.array([1 - self.propensities, self.propensities]) / self.shares[:, None]

    @property
    def weights(self) -> Array:
        """(2, rows): by which each arm stands for all rows. They average 1, as in Hajek's estimate."""
        weights = (self.arms == np.arange(2)[:, None]) / np.maximum(self.relative_chances, _LEAST_CHANCE)
        return weights / np.average(weights, axis=1, weights=self.design.weights)[:, None]

    @property
    def by_arm(self) -> Array:
        """(2, rows): each has the arm's mean outcome, given the row's variables, as its expectation."""
        weights = self.weights
        residuals = self.outcomes - self.predictions
        biases = np.average(weights * residuals, axis=1, weights=self.design.weights)[:, None]
        spreads = weights * (residuals - biases) * self.inflations
        return self.predictions + biases + spreads - np.average(spreads, axis=1, weights=self.design.weights)[:, None]

    @property
    def differences(self) -> Array:
        return np.diff(self.by_arm, axis=0)[0]

    @property
    def are_enough(self) -> bool:
        return all(np.count_nonzero(self.arms == arm) >= FEWEST_IN_ARM for arm in (0, 1)) and all(
            len(np.unique(self.design.units[self.arms == arm])) > 1 for arm in (0, 1)
        )

    def means(self) -> list[Estimate]:
        return [mean_estimate(scores, self.design.weights, Scale.ANY) for scores in self.by_arm]

    def estimate(self, scale: str) -> Estimate:
        """The difference, or the logarithm of the ratio."""
        if not self.are_enough or np.ptp(self.outcomes) == 0:
            return undefined(len(self.arms))
        control, treated = self.means()
        if scale == "difference":
            return treated.less(control)
        has_events = all(self.outcomes[self.arms == arm].any() for arm in (0, 1))
        if not (self.has_ratio and has_events and min(control.value, treated.value) > 0):
            return undefined(len(self.arms))
        influences = treated.influences / treated.value - control.influences / control.value
        return Estimate(float(np.log(treated.value / control.value)), influences)

    def effect(self, scale: str, level: float) -> Effect:
        estimate = self.estimate(scale)
        if self.kind == "mean" or np.isnan(estimate.value):
            limits, p = interval(estimate, self.design, level), p_value(estimate, self.design, 1.0)
        else:
            risks = self._two_risks(estimate)
            limits, p = risks.interval(scale, level), max(risks.p_value(scale), 0.5 ** (self.design.unit_count - 1))
        figures = np.array([estimate.value, min(limits[0], estimate.value), max(limits[1], estimate.value)])
        value, lower, upper = np.exp(figures) if scale == "ratio" else figures
        return Effect(value, lower, upper, p)

    def _two_risks(self, estimate: Estimate) -> TwoRisks:
        """An arm's effective size is as in Korn and Graubard (1998), or without events that of its weights."""
        design = self.design
        arms = self.means()
        means = np.clip([arm.value for arm in arms], 0, 1 if self.kind == "risk" else np.inf)
        errors = np.array([uncertainty(arm, design, 1.0).std_error for arm in arms])
        variances = means * (1 - means) if self.kind == "risk" else means
        sizes = variances / np.maximum(errors**2, 1e-300)
        is_constant = np.array([np.ptp(self.outcomes[self.arms == arm]) == 0 for arm in (0, 1)]) | (variances == 0)
        if self.kind == "risk":
            by_weights = np.array([design.effective_units(each * design.weights) for each in self.weights])
        else:  # in units of exposure, which the other arm tells
            by_weights = sizes[::-1] * self.shares / self.shares[::-1]
        sizes = np.maximum(np.where(is_constant, by_weights, sizes), 1e-9)
        first, second = (design.unit_sums(arm.influences) for arm in arms)
        correlation = first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1)
        df = uncertainty(estimate, design, 1.0).df if design.is_clustered else design.unit_count - 1
        return TwoRisks(means, sizes, correlation * (not is_constant.any()), df, self.kind == "risk")


def heterogeneity_p_value(scores: Scores, groups: list[Array], scale: str) -> float:
    """Wald's test that the groups that have an estimate all have one effect, as an F test."""
    from scipy.special import fdtrc

    values, parts, df = [], [], 0.0
    for rows in groups:
        part = scores.take(rows)
        if not np.isnan((estimate := part.estimate(scale)).value):
            spread = uncertainty(estimate, part.design, 1.0)
            sums = scores.design.unit_sums(np.bincount(rows, estimate.influences, len(scores.arms)))
            values.append(estimate.value)
            parts.append(sums * spread.std_error / (np.linalg.norm(sums) or 1))
            df += spread.df
    if len(values) < 2:
        return np.nan
    gaps = np.diff(values)
    parts_of_gaps = np.diff(parts, axis=0)
    statistic = gaps @ np.linalg.pinv(parts_of_gaps @ parts_of_gaps.T, hermitian=True) @ gaps
    df = min(df, scores.design.unit_count - 1) * 2 / len(values)
    return float(fdtrc(len(gaps), df, statistic / len(gaps)))


def modifier_tests(scores: Scores, predictors: Predictors, variables: Array, threads: int) -> Associations:
    """The default test, of the scores' mean and not their ranks, and by a sandwich, as their spread varies."""
    differences = scores.differences
    design = SamplingDesign(scores.design.weights, scores.design.clusters)
    family = Family(Outcome(differences[None], design.weights))
    constant = np.ones((1, len(differences)))
    fit = least_squares(differences / (differences.std() or 1), design, constant)
    null = NullModel(family, replace(design, clusters=design.units), constant[:0], family.constant_link(), [fit])
    found = association_test(null, predictors, variables, threads)
    if scores.kind == "mean":
        return found
    # Where few events were had, scores are small and of one sign, and a sandwich takes that for certainty.
    pooled = association_test(replace(null, design=design), predictors, variables, threads)
    return found._replace(p_values=np.maximum(found.p_values, pooled.p_values))
