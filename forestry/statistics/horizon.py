"""What had happened to each row by some time, with weights that make up for the rows of which that is unknown."""

import numpy as np

from forestry.engine.records import Target
from forestry.responses.risk_sets import RiskSets, cause_indicators
from forestry.runtime.kernels import Array
from forestry.statistics.incidence import event_free, guarded_at_risk, hazard_steps, ratio


class Horizon:
    """Each row weighs its share of the Kaplan-Meier curve: an event its step, and those still followed what is left.

    Without late entry, that is the inverse of the chance of being uncensored (Graf et al. 1999; Geskus 2011).
    """

    def __init__(self, target: Target, time: float) -> None:
        self._target = target
        self._risk_sets = risk_sets = RiskSets(target)
        self._is_passed = risk_sets.times <= time
        self._steps = hazard_steps(target, risk_sets).sum(axis=0)
        self._at_risk = guarded_at_risk(target, risk_sets)
        self._had_event = (target.events > 0) & (target.values <= time)
        self._is_followed = _followed_beyond(target, time)
        self.outcomes = cause_indicators(target) * self._had_event  # (causes, rows)

        free = event_free(self._steps)
        shares = self._had_event * (free[:-1] / self._at_risk)[risk_sets.exits]
        shares += ratio(self._is_followed * free[self._is_passed.sum()], target.weights @ self._is_followed)
        self.weights = target.weights * shares * target.weights.sum()

    @property
    def is_reached(self) -> bool:
        """Is any row known to be free of events at the time?"""
        return bool(self._is_followed.any())

    def with_estimated_weights(self, influence: Array) -> Array:
        """Each row's influence on a figure that uses `weights`, plus what it has through the other rows' weights."""
        risk_sets = self._risk_sets
        weights = self._target.weights
        of_followed = influence @ self._is_followed
        of_events = risk_sets.leaving(influence * self._had_event)
        of_later = (of_followed + of_events.sum() - np.cumsum(of_events)) * self._is_passed
        # An event lowers the curve, and so all later weights. Being at risk raises it, but shares out its steps.
        per_event = ratio(of_later, self._at_risk * (1 - self._steps))
        through_events = self._had_event * per_event[risk_sets.exits]
        through_risk = risk_sets.over_follow_up(per_event * self._steps - of_events / self._at_risk)
        through_following = ratio(self._is_followed * of_followed, weights @ self._is_followed)
        return influence + weights * (through_risk - through_events - through_following)


def _followed_beyond(target: Target, time: float) -> Array:
    """If the study ends at that very time, the rows that are censored then."""
    entered = target.entries <= time if len(target.entries) else True
    beyond = entered & (target.values > time)
    return beyond if beyond.any() else (target.values == time) & (target.events == 0)
