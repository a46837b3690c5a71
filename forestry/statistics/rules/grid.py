"""Turning a tree's splits into conditions with round cuts, on a grid that the response has no part in."""

import math

import numpy as np

from forestry.engine.records import Predictors
from forestry.engine.splits import MISSING_RIGHT, named_codes
from forestry.runtime.kernels import Array
from forestry.statistics.rules.rounding import roundest
from forestry.statistics.rules.terms import Columns, Condition, Levels, Range


class Grid:
    """Each variable's cuts are worked out when first needed, since wide data uses few of them."""

    def __init__(self, predictors: Predictors, columns: Columns) -> None:
        self.predictors, self.columns = predictors, columns
        self._steps = int(np.clip(0.7 * math.sqrt(predictors.codes.shape[1]), 8, 100))
        self._edges: dict[int, tuple[Array, Array]] = {}
        self._sides: dict[tuple[int, int], tuple[Condition, Condition]] = {}

    def sides(self, variable: int, test: int, level_lists: Array) -> tuple[Condition, Condition]:
        """The conditions for a split's left and right child. They speak of missing values only if there are any."""
        if self.predictors.nominal[variable]:
            levels = int(self.predictors.levels[variable])
            return self._level_sides(variable, frozenset(named_codes(test, levels, level_lists).tolist()))
        if (variable, test) not in self._sides:
            self._sides[variable, test] = self._range_sides(variable, test)
        return self._sides[variable, test]

    def _level_sides(self, variable: int, right: frozenset[int]) -> tuple[Condition, Condition]:
        levels, incomplete = int(self.predictors.levels[variable]), bool(self.predictors.incomplete[variable])
        on_left = Levels(variable, frozenset(range(1, levels + 1)) - right, levels, incomplete and 0 not in right)
        return on_left, Levels(variable, right - {0}, levels, 0 in right)

    def _range_sides(self, variable: int, test: int) -> tuple[Condition, Condition]:
        kind, payload, incomplete = test & 3, test >> 2, bool(self.predictors.incomplete[variable])
        if payload + kind == 0:
            return Range(variable, np.inf, np.inf, True), Range(variable, -np.inf, np.inf, False)
        cut = self._round_cut(variable, payload + kind)
        return (
            Range(variable, -np.inf, cut, incomplete and kind != MISSING_RIGHT),
            Range(variable, cut, np.inf, incomplete and kind == MISSING_RIGHT),
        )

    def _round_cut(self, variable: int, code: int) -> float:
        """The grid's stand-in for the cut just above `code`: the roundest number in its stretch of bins."""
        gaps = int(self.predictors.levels[variable]) - 1
        width = math.ceil(gaps / self._steps)
        first = (code - 1) // width * width
        lowest, highest = self._bin_edges(variable)
        return roundest(highest[first], lowest[min(first + width, gaps)])

    def _bin_edges(self, variable: int) -> tuple[Array, Array]:
        if variable not in self._edges:
            ordered = np.sort(self.columns(variable))
            sizes = np.bincount(self.predictors.codes[variable], minlength=self.predictors.levels[variable] + 1)[1:]
            ends = np.cumsum(sizes)
            self._edges[variable] = (ordered[np.minimum(ends - sizes, ends[-1] - 1)], ordered[np.maximum(ends - 1, 0)])
        return self._edges[variable]
