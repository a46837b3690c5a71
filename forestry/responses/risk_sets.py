"""The risk sets of all rows of a survival response."""

import numpy as np

from forestry.engine.records import Target
from forestry.runtime.kernels import Array


class RiskSets:
    """A row is at risk at the times after its entry, up to and including its exit."""

    def __init__(self, target: Target) -> None:
        self.times, self.exits = np.unique(target.values, return_inverse=True)  # `exits` are indexes of `times`
        self.is_late = len(target.entries) > 0
        # For each row, how many of the times have passed when it enters.
        self.missed = np.zeros_like(self.exits)
        if self.is_late:
            self.missed = np.searchsorted(self.times, target.entries, side="right")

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

    def expected_events(self, events: Array, weights: Array, relative_hazards: Array | float = 1.0) -> Array:
        """For each row, by Breslow's hazard; without relative hazards, that is Nelson and Aalen's."""
        steps = self.leaving(weights * events) / self.exposure(weights * relative_hazards)
        return relative_hazards * self.over_follow_up(steps)

    def squared_means(self, columns: Array, events: Array, relative_hazards: Array) -> Array:
        """For each column: the square of its mean among those at risk, by their hazards, summed over the events."""
        counts = self.leaving(events)
        shares = counts / self.exposure(relative_hazards) ** 2
        return np.array([self.at_risk(column * relative_hazards) ** 2 @ shares for column in columns])


def cause_indicators(target: Target) -> Array:
    """(causes, rows): 1.0 where the row had an event of that cause."""
    return (target.events == np.arange(1, target.outputs + 1)[:, None]).astype(float)


def count_at_risk(target: Target, times: Array) -> Array:
    """How many rows are at risk at any of these times."""
    entered = np.searchsorted(np.sort(target.entries), times) if len(target.entries) else len(target.values)
    return entered - np.searchsorted(np.sort(target.values), times)


def _sums_from(values: Array) -> Array:
    return np.cumsum(values[::-1])[::-1]
