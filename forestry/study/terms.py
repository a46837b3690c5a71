"""The terms of a rule model, and their values on any rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from itertools import compress
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.study.rounding import roundest

# A variable's values on some rows: floats with NaN for missing or, for a category, codes with 0.
Columns = Callable[[int], Array]

_WINSORISED = 0.025  # of the rows at each end, as in Friedman and Popescu (2008)
_KNOT_WINDOWS = (0.2, 0.3), (0.45, 0.55), (0.7, 0.8)  # a hinge bends at a round number near each quartile


class Range(NamedTuple):
    """above < x <= up_to. An infinite bound is no bound, and above = inf admits no value."""

    variable: int
    above: float
    up_to: float
    or_missing: bool

    def holds(self, values: Array) -> Array:
        inside = values <= self.up_to if self.above == -np.inf else (values > self.above) & (values <= self.up_to)
        return inside | np.isnan(values) if self.or_missing else inside

    @property
    def cuts(self) -> int:
        return math.isfinite(self.above) + math.isfinite(self.up_to)

    def merge(self, other: "Range") -> "Range":
        above, up_to = max(self.above, other.above), min(self.up_to, other.up_to)
        bounds = (above, up_to) if above < up_to else (np.inf, np.inf)
        return Range(self.variable, *bounds, self.or_missing and other.or_missing)


class Levels(NamedTuple):
    """x is one of `codes`, out of 1..`levels`."""

    variable: int
    codes: frozenset[int]
    levels: int
    or_missing: bool

    @property
    def by_exclusion(self) -> bool:
        """Is it shorter to name the other levels? Then it also holds for a level that is new."""
        return 2 * len(self.codes) > self.levels + 1 or len(self.codes) == self.levels

    def holds(self, values: Array) -> Array:
        table = np.zeros(self.levels + 2, bool)
        table[list(self.codes)], table[0], table[-1] = True, self.or_missing, self.by_exclusion
        return table[values]

    def merge(self, other: "Levels") -> "Levels":
        return Levels(self.variable, self.codes & other.codes, self.levels, self.or_missing and other.or_missing)


Condition = Range | Levels


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]  # one per variable, in the variables' order

    @property
    def variables(self) -> list[int]:
        return [condition.variable for condition in self.conditions]

    def narrowed(self, condition: Condition) -> "Rule":
        for place, held in enumerate(self.conditions):
            if held.variable == condition.variable:
                return self.replacing(place, held.merge(condition))  # type: ignore[arg-type]
            if held.variable > condition.variable:
                return Rule((*self.conditions[:place], condition, *self.conditions[place:]))
        return Rule((*self.conditions, condition))

    def replacing(self, place: int, condition: Condition) -> "Rule":
        return Rule((*self.conditions[:place], condition, *self.conditions[place + 1 :]))

    def values(self, columns: Columns) -> Array:
        return reduce(np.logical_and, (each.holds(columns(each.variable)) for each in self.conditions))


@dataclass(frozen=True)
class Linear:
    """A variable held within limits, with `fill` where it is missing. A hinge covers only a stretch of its range."""

    variable: int
    lower: float
    upper: float
    fill: float
    is_hinge: bool = False

    @property
    def variables(self) -> list[int]:
        return [self.variable]

    def values(self, columns: Columns) -> Array:
        values = columns(self.variable).astype(float)
        return np.where(np.isnan(values), self.fill, np.clip(values, self.lower, self.upper))


def linear_terms(variable: int, values: Array) -> list[Linear]:
    """The winsorised slope learned from these values, the slope over their whole range, then any hinges.

    There are none if a rule says as much.
    """
    finite = np.sort(values[np.isfinite(values)]).astype(float)
    if (finite[1:] != finite[:-1]).sum() < 2:
        return []
    tail = int(_WINSORISED * len(finite))
    if finite[tail] == finite[-1 - tail]:
        tail = 0
    lower, upper = finite[[tail, -1 - tail]].tolist()
    if not _has_square(lower, upper):
        return []
    limits = {(lower, upper): False}
    if _has_square(finite[0], finite[-1]):
        limits[float(finite[0]), float(finite[-1])] = False
    for window in _KNOT_WINDOWS:
        early, late = (finite[int(share * len(finite))] for share in window)
        knot = roundest(early, late) if early < late else float(early)
        if lower < knot < upper:
            limits |= {(lower, knot): True, (knot, upper): True}
    return [Linear(variable, *ends, float(finite.clip(*ends).mean()), is_hinge) for ends, is_hinge in limits.items()]


def _has_square(lower: float, upper: float) -> bool:
    """Is the square of this range a float?"""
    return 1e-100 < upper / 2 - lower / 2 < 1e100


Term = Rule | Linear


def term_values(terms: list[Term], columns: Columns, rows: int) -> Array:
    return np.array([term.values(columns) for term in terms], float).reshape(len(terms), rows)


def term_reader(columns: Columns) -> Callable[[Term], Array]:
    return cache(lambda term: term.values(columns))


@dataclass(frozen=True)
class RuleModel:
    """link[output] = intercept[output] + the sum of coefficient x term over that output's terms."""

    intercepts: Array
    terms: list[Term]
    outputs: Array
    coefficients: Array

    def rescaled(self, centre: float, scale: float) -> "RuleModel":
        return RuleModel(self.intercepts * scale + centre, self.terms, self.outputs, self.coefficients * scale)

    def only(self, kept: Array) -> "RuleModel":
        """The terms that a mask keeps."""
        return RuleModel(self.intercepts, list(compress(self.terms, kept)), self.outputs[kept], self.coefficients[kept])

    def link(self, values_of: Callable[[Term], Array], rows: int) -> Array:
        link = np.repeat(self.intercepts[:, None], rows, axis=1)
        for term, output, coefficient in zip(self.terms, self.outputs, self.coefficients, strict=True):
            link[output] += coefficient * values_of(term)
        return link
