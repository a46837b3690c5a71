"""The risk sets of all rows of a survival response."""

import numpy as np

from forestry.engine.records import Target
from forestry.runtime.kernels import Array


class RiskSets:
    """A row is at risk at the times after its entry, up to and including its exit."""

    def __init__(self, exits: Array, entries: Array | None = None, strata: Array | None = None) -> None:
        self.times, self.exits = np.unique(exits, return_inverse=True)  # `exits` become indexes of `times`
        self.is_late = entries is not None and len(entries) > 0
        # For each row, how many of the times have passed when it enters.
        self.missed = np.zeros_like(self.exits)
        if entries is not None and self.is_late:
            self.missed = np.searchsorted(self.times, entries, side="right")
        if strata is not None:  # each has a stretch of time to itself, in which the others' rows are not at risk
            starts = strata.astype(np.int64) * len(self.times)
            self.times, self.exits = np.unique(starts + self.exits, return_inverse=True)
            self.missed = np.searchsorted(self.times, starts + self.missed)
            self.is_late = True

    def leaving(self, by_row: Array) -> Array:
        """At each time, the sum over the rows that leave then."""
        return np.bincount(self.exits, by_row, len(self.times))

    def remaining(self, by_row: Array) -> Array:
        """At each time, the sum over the rows that have not left before it, entered or not."""
        return _sums_from(self.leaving(by_row))

    def at_risk(self, by_row: Array) -> Array:
        """At each time, the sum over the rows at risk."""
        if not self.is_late:
            return self.remaining(by_row)
        entering_next = np.bincount(self.missed, by_row, len(self.times) + 1)[1:]
        return _sums_from(self.leaving(by_row) - entering_next)

    def exposure(self, weights: Array) -> Array:
        """`at_risk` for positive weights. It is never 0, though taking off heavy rows may round light ones away."""
        return np.maximum(self.at_risk(weights), self.leaving(weights)) if self.is_late else self.remaining(weights)

    def over_follow_up(self, by_time: Array) -> Array:
        """For each row, the sum over the times at which it is at risk."""
        running = np.append(0, np.cumsum(by_time))
        return running[self.exits + 1] - running[self.missed]

    def expected_events(self, events: Array, weights: Array) -> Array:
        """For each row, by Nelson and Aalen's hazard."""
        return self.over_follow_up(self.leaving(weights * events) / self.exposure(weights))


class EventSteps:
    """Some rows' events in order of time, each as a step with a risk set of its own.

    Tied events came in an unknown order. Efron (1977) takes an equal share of each of their rows out of the risk set
    after every step, and gives the steps the rows' mean weight, as R's `coxph` does. Breslow leaves them all in.
    """

    def __init__(self, risk_sets: RiskSets, events: Array, weights: Array, efron: bool) -> None:
        self._risk_sets = risk_sets
        rows = np.flatnonzero(events)
        self.rows = rows[np.argsort(risk_sets.exits[rows], kind="stable")]
        self.exits = risk_sets.exits[self.rows]
        _, firsts, self._ties, counts = np.unique(
            self.exits, return_index=True, return_inverse=True, return_counts=True
        )
        self.tie_sizes = counts[self._ties]
        earlier = np.arange(len(rows)) - firsts[self._ties]
        self.gone = efron * earlier / self.tie_sizes  # the share of each tied row that has left
        self._any_gone = self.gone.any()
        self.weights = self._over_tie(weights[self.rows]) / self.tie_sizes

    def at_risk(self, by_row: Array) -> Array:
        """At each step, the sum over the rows at risk."""
        return self._less_gone(self._risk_sets.at_risk(by_row), by_row)

    def exposure(self, weights: Array) -> Array:
        """`at_risk` for positive weights. It is never 0."""
        return self._less_gone(self._risk_sets.exposure(weights), weights)

    def at_each_time(self, by_step: Array) -> Array:
        """The sum over its steps."""
        return np.bincount(self.exits, by_step, len(self._risk_sets.times))

    def over_follow_up(self, by_step: Array) -> Array:
        """For each row, the sum over the steps, by the share of it that is at risk."""
        sums = self._risk_sets.over_follow_up(self.at_each_time(by_step))
        if self._any_gone:
            sums[self.rows] -= self._over_tie(self.gone * by_step)
        return sums

    def at_event(self, by_step: Array) -> Array:
        """For each row, the mean over the steps that may be its event; 0 if it has none."""
        means = np.zeros(len(self._risk_sets.exits))
        means[self.rows] = self._over_tie(by_step) / self.tie_sizes if self._any_gone else by_step
        return means

    def _less_gone(self, by_time: Array, by_row: Array) -> Array:
        sums = by_time[self.exits]
        return sums - self.gone * self._over_tie(by_row[self.rows]) if self._any_gone else sums

    def _over_tie(self, by_step: Array) -> Array:
        """At each step, the sum over the steps of its time."""
        return np.bincount(self._ties, by_step)[self._ties]


def cause_indicators(target: Target) -> Array:
    """(causes, rows): 1.0 where the row had an event of that cause."""
    return (target.events == np.arange(1, target.outputs + 1)[:, None]).astype(float)


def count_at_risk(target: Target, times: Array) -> Array:
    """How many rows are at risk at any of these times."""
    entered = np.searchsorted(np.sort(target.entries), times) if len(target.entries) else len(target.values)
    return entered - np.searchsorted(np.sort(target.values), times)


def _sums_from(values: Array) -> Array:
    return np.cumsum(values[::-1])[::-1]
