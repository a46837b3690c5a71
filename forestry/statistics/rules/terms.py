"""The terms of a rule model, and their values on any rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.rounding import roundest

# A variable's values on some rows: floats with NaN for missing or, for a category, codes with 0.
Columns = Callable[[int], Array]


class Range(NamedTuple):
    """above < x <= up_to. An infinite bound is no bound, and above = inf admits no value."""

    variable: int
    above: float
    up_to: float
    or_missing: bool

    def holds(self, values: Array) -> Array:
        inside = values <= self.up_to if self.above == -np.inf else (values > self.above) & (values <= self.up_to)
        return inside | np.isnan(values) if self.or_missing else inside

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
        others = [own for own in self.conditions if own.variable != condition.variable]
        if len(others) < len(self.conditions):
            condition = self.conditions[self.variables.index(condition.variable)].merge(condition)  # type: ignore[arg-type]
        return Rule(tuple(sorted([*others, condition])))

    def values(self, columns: Columns) -> Array:
        return reduce(np.logical_and, (own.holds(columns(own.variable)) for own in self.conditions))


@dataclass(frozen=True)
class Linear:
    """A variable held within limits, with `fill` where it is missing. A hinge has a limit near the middle."""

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
    """The winsorised term learned from these values, then any hinges; none if a rule says as much."""
    finite = np.sort(values[np.isfinite(values)]).astype(float)
    if (finite[1:] != finite[:-1]).sum() < 2:
        return []
    tail = int(0.025 * len(finite))
    lower, upper = (finite[[tail, -1 - tail]] if finite[tail] < finite[-1 - tail] else finite[[0, -1]]).tolist()
    if not 1e-100 < upper / 2 - lower / 2 < 1e100:  # its square would not be a float
        return []
    limits = [(lower, upper, False)]
    early, late = finite[[int(0.4 * len(finite)), int(0.6 * len(finite))]]
    if lower < early < late < upper:
        knot = roundest(early, late)
        limits += [(lower, knot, True), (knot, upper, True)]
    return [Linear(variable, low, high, float(np.clip(finite, low, high).mean()), bent) for low, high, bent in limits]


Term = Rule | Linear


def term_reader(columns: Columns) -> Callable[[Term], Array]:
    return cache(lambda term: term.values(columns))


@dataclass(frozen=True)
class RuleModel:
    """link[output] = intercept[output] + the sum of coefficient x term over that output's terms."""

    intercepts: Array
    terms: list[Term]
    outputs: Array
    coefficients: Array

    def link(self, values_of: Callable[[Term], Array], rows: int) -> Array:
        link = np.repeat(self.intercepts[:, None], rows, axis=1)
        for term, output, coefficient in zip(self.terms, self.outputs, self.coefficients, strict=True):
            link[output] += coefficient * values_of(term)
        return link
