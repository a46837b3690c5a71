"""Turning a tree's splits into conditions with round cuts, on a grid that the response has no part in."""

import math

import numpy as np

from forestry.engine.records import Predictors
from forestry.engine.splits import LEVEL_LIST, LEVEL_MASK, MISSING_RIGHT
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
        if test & 3 == LEVEL_LIST:  # such a test means nothing outside its own tree
            return self._new_sides(variable, test, level_lists)
        if (variable, test) not in self._sides:
            self._sides[variable, test] = self._new_sides(variable, test, level_lists)
        return self._sides[variable, test]

    def _new_sides(self, variable: int, test: int, level_lists: Array) -> tuple[Condition, Condition]:
        kind, payload = test & 3, test >> 2
        levels, incomplete = int(self.predictors.levels[variable]), bool(self.predictors.incomplete[variable])
        if kind in (LEVEL_MASK, LEVEL_LIST):
            if kind == LEVEL_MASK:
                right = frozenset(code for code in range(levels + 1) if payload >> code & 1)
            else:
                right = frozenset(level_lists[payload + 1 : payload + 1 + level_lists[payload]].tolist())
            left = frozenset(range(1, levels + 1)) - right
            return Levels(variable, left, levels, incomplete and 0 not in right), Levels(
                variable, right - {0}, levels, 0 in right
            )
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
