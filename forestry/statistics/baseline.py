"""The cumulative incidence of rows whose hazards are multiples of those of all rows."""

import math

import numpy as np

from forestry.engine.records import Target
from forestry.regression.risk_sets import EventSteps, RiskSets
from forestry.responses.incidence import event_free, hazard_steps, ratio, running_sums
from forestry.runtime.kernels import Array

_PERIODS = 32  # of about equally many events
_LARGE_STEP = 0.2  # a time at which this share of those at risk have an event is a period of its own
_ALMOST_ALL = 1 - 1e-12  # so that a logarithm of the rest is finite


class Baseline:
    """The hazards of all rows, with time cut into periods. Within one, any row's hazards are multiples of these.

    A period may be a single time, and where times are few each is. Then the curves are exact product limits.
    """

    def __init__(self, target: Target) -> None:
        risk_sets = RiskSets(target.values, target.entries)
        steps = hazard_steps(target, risk_sets)
        any_cause = np.minimum(steps.sum(axis=0), _ALMOST_ALL)
        self._target = target
        self._risk_sets = risk_sets
        self._any_cause = any_cause
        self._starts = _period_starts(risk_sets.leaving(target.events > 0), any_cause)
        self.periods = len(self._starts)
        # The period of each time, and the hazard before each time and each period.
        self._period_of = np.searchsorted(self._starts, np.arange(len(any_cause)), side="right") - 1
        self._hazard = running_sums(any_cause)
        self._period_hazards = np.add.reduceat(any_cause, self._starts)
        self._typical_steps = ratio(np.add.reduceat(any_cause**2, self._starts), self._period_hazards)
        # What follows is for a row that is free of events as its period starts.
        log_free = running_sums(np.log1p(-any_cause))
        rises = np.exp(log_free[:-1] - log_free[self._starts][self._period_of]) * steps
        period_rises = np.add.reduceat(rises, self._starts, axis=1)
        self._log_stays = np.add.reduceat(np.log1p(-any_cause), self._starts)
        self._cause_shares = ratio(period_rises, period_rises.sum(axis=0))
        self._progress = running_sums(ratio(rises, period_rises[:, self._period_of]))

    def period_of(self, time: float) -> int:
        return int(self._period_of[max(0, int(np.searchsorted(self._risk_sets.times, time, side="right")) - 1)])

    def tally(self, rows: Array, groups: Array, count: int, weights: Array) -> Array:
        """(count, 1 + causes, periods): each group's exposure to the hazard of any cause, then its events of each.

        `groups` and `weights` are those of `rows`, which may repeat.
        """
        exits = self._risk_sets.exits[rows]
        kinds = self._target.events[rows].astype(np.intp)
        shape = count, 1 + self._target.outputs, self.periods
        cells = np.ravel_multi_index((groups, kinds, self._period_of[exits]), shape)
        table = np.bincount(cells, weights, math.prod(shape)).reshape(shape).astype(float, copy=False)
        table[:, 0] = self._exposure_before(exits + 1, groups, count, weights)
        if self._risk_sets.is_late:
            table[:, 0] -= self._exposure_before(self._risk_sets.missed[rows], groups, count, weights)
        return table

    def total(self, weights: Array) -> Array:
        """(1 + causes, periods): the tally of all rows."""
        rows = np.arange(len(weights))
        return self.tally(rows, np.zeros_like(rows), 1, weights)[0]

    def exposure(self, weights: Array) -> Array:
        """(periods,): the weight at risk, times the hazard of any cause."""
        return self.total(weights)[0]

    def incidence(self, relative_hazards: Array, times: Array) -> Array:
        """(rows, causes, times), from (rows, causes, periods)."""
        by_cause = relative_hazards * self._cause_shares
        overall = by_cause.sum(axis=1)
        # A period is taken for so many equal steps, of which each is multiplied.
        step_counts = ratio(self._log_stays, np.log1p(-self._typical_steps))
        leaving = 1 - np.maximum(1 - overall * self._typical_steps, 0) ** step_counts
        rises = by_cause * ratio(event_free(leaving)[:, :-1] * leaving, overall)[:, None]
        passed = np.searchsorted(self._risk_sets.times, times, side="right")
        periods = self._period_of[np.maximum(passed - 1, 0)]
        progress = self._progress[:, passed] - self._progress[:, self._starts[periods]]
        return np.minimum(running_sums(rises)[..., periods] + progress * rises[..., periods], 1)

    def _exposure_before(self, passed: Array, groups: Array, count: int, weights: Array) -> Array:
        """(count, periods): the weighted hazard of each row's first `passed` times."""
        periods = self._period_of[np.maximum(passed - 1, 0)]
        cells = groups * np.int64(self.periods) + periods
        begun = self._hazard[passed] - self._hazard[self._starts[periods]]
        exposure = np.bincount(cells, weights * begun, count * self.periods).reshape(count, self.periods)
        ending = np.bincount(cells, weights, count * self.periods).reshape(count, self.periods)
        outlasting = running_sums(ending[:, ::-1])[:, -2::-1]
        return exposure + outlasting * self._period_hazards


class EfronBaseline(Baseline):
    """For hazard ratios fitted with Efron's ties: they multiply each tied event's step, not their sum."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._steps = steps = EventSteps(self._risk_sets, target.events > 0, target.weights, efron=True)
        whole = self._any_cause[steps.exits]
        hazards = whole / steps.tie_sizes / (1 - steps.gone * whole)
        self._typical_steps = ratio(self._in_periods(hazards**2), self._in_periods(hazards))

    def exposure(self, weights: Array) -> Array:
        """A time's weight at risk is the harmonic mean over its steps, which gives Efron's hazard."""
        steps = self._steps
        inverses = steps.at_each_time(1 / steps.exposure(weights))
        return self._in_periods(self._any_cause[steps.exits] / inverses[steps.exits])

    def _in_periods(self, by_step: Array) -> Array:
        return np.bincount(self._period_of[self._steps.exits], by_step, self.periods)


def _period_starts(events: Array, steps: Array) -> Array:
    """Indexes of times, from the number of events and the hazard at each. Every period has an event, if any has."""
    with_events = np.flatnonzero(events)
    is_start = np.ones(len(with_events), bool)
    if len(with_events) > _PERIODS:
        earlier = running_sums(events[with_events])
        is_large = steps[with_events] >= _LARGE_STEP
        is_start[1:] = (np.diff(earlier[:-1] * _PERIODS // earlier[-1]) > 0) | is_large[1:] | is_large[:-1]
    return np.append(0, with_events[is_start][1:])
