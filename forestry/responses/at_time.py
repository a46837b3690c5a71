"""A time to an event, as two classes: had the row had an event of some cause by some time?"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from forestry.engine.records import Target
from forestry.metrics import accuracy, calibration
from forestry.metrics.estimate import Estimate, Metric, Scale, Scored, mean_estimate, undefined
from forestry.regression.censoring import CensoringWeights
from forestry.regression.families import Outcome
from forestry.regression.risk_sets import RiskSets
from forestry.responses.classes import TwoClasses
from forestry.responses.incidence import event_free, guarded_at_risk, ratio
from forestry.responses.response import Response
from forestry.runtime.kernels import Array

_ROUNDING = 1e-9


class Horizon:
    """Each row weighs its share of the Kaplan-Meier curve: an event its step, and those still followed what is left.

    Without late entry, that is the inverse of the chance of being uncensored (Graf et al. 1999; Geskus 2011).
    Within each risk set, rows count by their censoring weights. Those are only ever compared with one another, so the
    curve stays right where some rows cannot be followed to the time, as when the year of entry is a predictor.
    """

    def __init__(self, target: Target, time: float, censoring: CensoringWeights) -> None:
        self._risk_sets = risk_sets = RiskSets(target.values, target.entries)
        self._is_passed = risk_sets.times <= time
        self._had_event = (target.events > 0) & (target.values <= time)
        self._is_followed = _followed_beyond(target, time)
        periods = np.searchsorted(censoring.cuts, risk_sets.times)
        by_period = target.weights * censoring.by_period
        self._periods = [(periods == period, weights) for period, weights in enumerate(by_period)]
        self._of_events = self._had_event * by_period[periods[risk_sets.exits], np.arange(len(target.values))]
        self._followed_shares = ratio(self._is_followed * by_period[-1], self._is_followed @ by_period[-1])

        guards = guarded_at_risk(target, risk_sets) / risk_sets.exposure(target.weights)
        self._at_risk = guards * sum(is_within * risk_sets.exposure(weights) for is_within, weights in self._periods)
        self._steps = risk_sets.leaving(self._of_events) / self._at_risk
        free = event_free(self._steps)
        left = free[-1]
        shares = self._of_events * (free[:-1] / self._at_risk)[risk_sets.exits] + left * self._followed_shares
        self.weights = shares * target.weights.sum()
        self.is_reached = bool(self._is_followed.any() or left < _ROUNDING)  # or else the curve ends before the time

    def with_estimated_weights(self, influence: Array) -> Array:
        """Each row's influence on an estimate that uses `weights`, plus what it has through the other rows' weights.

        The model of censoring is taken for known, which errs toward wider intervals (Robins et al. 1994).
        """
        risk_sets = self._risk_sets
        of_followed = influence @ self._is_followed
        of_events = risk_sets.leaving(influence * self._had_event)
        of_later = (of_followed + of_events.sum() - np.cumsum(of_events)) * self._is_passed
        # An event lowers the curve, and so all later weights. Being at risk raises it, but shares out its steps.
        per_event = ratio(of_later, self._at_risk * (1 - self._steps))
        through_events = self._of_events * per_event[risk_sets.exits]
        per_risk = per_event * self._steps - of_events / self._at_risk
        through_risk = sum(
            weights * risk_sets.over_follow_up(per_risk * is_within) for is_within, weights in self._periods
        )
        return influence + through_risk - through_events - of_followed * self._followed_shares


def censoring_before(history: Response, weights: Array, time: float) -> Outcome:
    """Being lost before the time, as the event of a regression. At equal times, an event comes first."""
    target = history.target(weights)
    is_lost = (target.events == 0) & (target.values <= time) & ~_followed_beyond(target, time)
    exits = np.where(target.events > 0, np.nextafter(target.values, -np.inf), target.values)
    return Outcome(is_lost[None].astype(float), weights / weights.mean(), None, exits, target.entries)


def _followed_beyond(target: Target, time: float) -> Array:
    """If the study ends at that very time, the rows that are censored then."""
    entered = target.entries <= time if len(target.entries) else True
    beyond = entered & (target.values > time)
    return beyond if beyond.any() else (target.values == time) & (target.events == 0)


def _despite_censoring(metric: Metric) -> Metric:
    def weighted(scored: Scored) -> Estimate:
        truth = scored.truth
        known = TwoClasses(truth.variable, truth.values, truth.classes)
        return truth.measured(lambda weights: metric(scored._replace(truth=known, weights=weights)), scored.weights)

    return weighted


def _of_known_rows(metric: Metric) -> Metric:
    """For one that is undefined if the outcomes are alike or separated, which a row without weight must not hide."""

    def of_known(scored: Scored) -> Estimate:
        rows = np.flatnonzero(scored.weights)
        folds = None if scored.folds is None else scored.folds[rows]
        estimate = metric(Scored(scored.truth.take(rows), scored.predictions[rows], scored.weights[rows], folds=folds))
        return estimate._replace(influences=np.bincount(rows, estimate.influences, len(scored.weights)))

    return of_known


def _observed_over_expected(scored: Scored) -> Estimate:
    """What is expected is known of every row. But late entrants are those who lasted, so then both are weighted."""
    truth = scored.truth
    if len(truth.history.target(scored.weights).entries):
        return _despite_censoring(calibration.observed_over_expected)(scored)
    observed = truth.measured(lambda weights: mean_estimate(truth.values, weights, Scale.POSITIVE), scored.weights)
    return calibration.over_expected(observed, scored)


@dataclass(frozen=True)
class AtTime(TwoClasses):
    """It is only scored against. A row that was censored before the time has the value 0, and no weight."""

    history: Response
    time: float
    censoring: CensoringWeights

    metrics: ClassVar = {
        "auc": _despite_censoring(accuracy.mean_concordance),
        "brier": _despite_censoring(accuracy.squared_error),
        "scaled_brier": _despite_censoring(_of_known_rows(accuracy.r_squared)),
        "calibration_slope": _despite_censoring(_of_known_rows(calibration.slope)),
        "observed_over_expected": _observed_over_expected,
    }
    compared_metrics = ("auc", "brier")

    def take(self, rows: Array) -> Self:
        return replace(
            self, values=self.values[rows], history=self.history.take(rows), censoring=self.censoring.take(rows)
        )

    def horizon(self, weights: Array) -> Horizon:
        return Horizon(self.history.target(weights), self.time, self.censoring)

    def known_weights(self, weights: Array) -> Array:
        return self.horizon(weights).weights

    def measured(self, measure: Callable[[Array], Estimate], weights: Array) -> Estimate:
        horizon = self.horizon(weights)
        if not horizon.is_reached:
            return undefined(len(self))
        estimate = measure(horizon.weights)
        return estimate._replace(influences=horizon.with_estimated_weights(estimate.influences))

    def uninformed(self, weights: Array, rows: int) -> Array:
        return super().uninformed(self.known_weights(weights), rows)


def at_time(history: Response, time: float, output: int, censoring: CensoringWeights | None = None) -> AtTime:
    """The outcome is an event of the cause that this output is about. A row with another has had none."""
    target = history.target(np.ones(len(history)))
    outcomes = (target.events == output + 1) & (target.values <= time)
    classes = pl.Series(["no event", (history.output_labels or ["event"])[output]])
    censoring = censoring or CensoringWeights.equal(len(history))
    return AtTime(history.variable, outcomes.astype(float), classes, history, time, censoring)
