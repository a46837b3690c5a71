"""The risk sets of a node's rows, which are in order of time."""

import math

from forestry.engine.records import Target
from forestry.engine.streams import random_below
from forestry.runtime.kernels import Array, step

_EARLY_SHARE = 0.25  # of a node's events


@step
def draw_cause(target: Target, rows: Array, stream: Array) -> int:
    """The cause that a node is split for: one at random, or the next that has an event among its rows."""
    causes = target.expected.shape[1]
    if causes < 2:
        return 1
    drawn = random_below(stream, causes)
    nearest = causes
    for row in rows:
        if target.events[row] > 0:
            nearest = min(nearest, (int(target.events[row]) - 1 + causes - drawn) % causes)
    return (drawn + nearest) % causes + 1


@step
def draw_horizon(target: Target, rows: Array, cause: int, stream: Array) -> float:
    """The last time whose events a node is split for. Half of the nodes look at their early events only.

    Over all events, an effect that fades is diluted, and one that reverses cancels out.
    """
    if random_below(stream, 2):
        return math.inf
    events = 0
    for row in rows:
        events += target.events[row] == cause
    passed = 0
    for row in rows:
        passed += target.events[row] == cause
        if passed > _EARLY_SHARE * events:
            return target.values[row]
    return math.inf


@step
def fill_expected_events(
    target: Target, rows: Array, cause: int, horizon: float, at_risk: Array, expected: Array
) -> None:
    """Nelson and Aalen's hazard of the cause, over each row's follow-up until the horizon. `at_risk` is scratch."""
    _fill_at_risk(target, rows, at_risk)
    hazard = 0.0
    start = 0
    while start < len(rows):
        end = start
        events = 0.0
        while end < len(rows) and target.values[rows[end]] == target.values[rows[start]]:
            events += target.weights[rows[end]] * (target.events[rows[end]] == cause)
            end += 1
        if target.values[rows[start]] <= horizon:
            hazard += events / at_risk[start]
        for i in range(start, end):
            expected[i] = hazard
        start = end
    if len(target.entries):
        for i in range(len(rows) - 1, -1, -1):
            missed = _exits_before_entry(target, rows, i)
            if missed > 0:
                expected[i] -= expected[missed - 1]


@step
def _fill_at_risk(target: Target, rows: Array, at_risk: Array) -> None:
    """The weight at risk at each row's time. Among equal times, only the first row's counts them all."""
    for i in range(len(rows)):
        at_risk[i] = target.weights[rows[i]]
    if len(target.entries):
        for i in range(len(rows)):
            missed = _exits_before_entry(target, rows, i)
            if missed > 0:
                at_risk[missed - 1] -= target.weights[rows[i]]
    followed = 0.0
    for i in range(len(rows) - 1, -1, -1):
        followed += at_risk[i]
        at_risk[i] = max(followed, target.weights[rows[i]])  # taking off heavy rows may round light ones away


@step
def _exits_before_entry(target: Target, rows: Array, place: int) -> int:
    """How many rows have left when the one at `place` enters."""
    entry = target.entries[rows[place]]
    low = 0
    high = place
    while low < high:
        middle = (low + high) >> 1
        if target.values[rows[middle]] <= entry:
            low = middle + 1
        else:
            high = middle
    return low
