"""Rules: conditions on single variables, joined by AND."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from forestry.runtime.kernels import Array

# A variable's values on some rows: floats with NaN for missing or, for a category, codes with 0.
Columns = Callable[[int], Array]


class Table(Protocol):
    """Columns that can also be read many at a time."""

    def __call__(self, variable: int, /) -> Array: ...

    def of(self, variables: Array, /) -> Array:
        """(variables, rows), as floats. Here dates and huge integers are their own values, and not ranks."""


class RowsOf:
    """The columns on some of their rows, each taken when first needed."""

    def __init__(self, columns: Table, rows: Array) -> None:
        self._columns = columns
        self._rows = rows
        self._taken: dict[int, Array] = {}

    def __call__(self, variable: int) -> Array:
        if variable not in self._taken:
            self._taken[variable] = self._columns(variable)[self._rows]
        return self._taken[variable]

    def of(self, variables: Array) -> Array:
        return self._columns.of(variables).take(self._rows, axis=1)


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
    def speaks_of_missing(self) -> bool:
        return self.or_missing or self.cuts == 0

    @property
    def is_empty(self) -> bool:
        return self.above == np.inf and not self.or_missing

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

    @property
    def speaks_of_missing(self) -> bool:
        return self.or_missing or len(self.codes) == self.levels

    @property
    def is_empty(self) -> bool:
        return not (self.codes or self.or_missing)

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

    def contains(self, other: "Rule") -> bool:
        """Does it hold wherever the other does?"""
        return reduce(Rule.narrowed, self.conditions, other) == other

    def replacing(self, place: int, condition: Condition) -> "Rule":
        return Rule((*self.conditions[:place], condition, *self.conditions[place + 1 :]))

    def values(self, columns: Columns) -> Array:
        return reduce(np.logical_and, (each.holds(columns(each.variable)) for each in self.conditions))
