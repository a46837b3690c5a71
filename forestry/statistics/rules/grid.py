"""Turning a tree's splits into conditions with round cuts, on a grid that the response has no part in."""

import math
from functools import cache

import numpy as np

from forestry.engine.records import Predictors
from forestry.engine.splits import LEVEL_BITS, MISSING_RIGHT, WORD, named_codes
from forestry.runtime.kernels import Array
from forestry.terms.rounding import roundest
from forestry.terms.rules import Columns, Condition, Levels, Range


class Grid:
    """Each variable's round cuts. They are worked out when first needed, since wide data uses few of them."""

    def __init__(self, predictors: Predictors, columns: Columns) -> None:
        self.predictors = predictors
        self.columns = columns
        # A finer grid would offer near-copies of each rule, between which the rows could not decide.
        self._steps = int(np.clip(0.7 * math.sqrt(predictors.codes.shape[1]), 8, 100))
        self.cuts = cache(self._find_cuts)
        self._word_sides = cache(self._find_word_sides)
        self._range_sides = cache(self._find_range_sides)
        self._stretch_cut = cache(self._find_stretch_cut)
        self._bin_edges = cache(self._find_bin_edges)

    def cut_count(self, variable: int) -> int:
        return min(int(self.predictors.levels[variable]) - 1, self._steps)

    def _find_cuts(self, variable: int) -> list[float]:
        gaps = int(self.predictors.levels[variable]) - 1
        return [self._round_cut(variable, code) for code in range(1, gaps + 1, math.ceil(gaps / self._steps) or 1)]

    def plain_conditions(self, variable: int) -> list[Condition]:
        """The conditions that need no search: each level of a category, last first, or the higher of two values."""
        levels = int(self.predictors.levels[variable])
        if self.predictors.nominal[variable]:
            return [Levels(variable, frozenset([code]), levels, False) for code in range(levels, 0, -1)]
        return [Range(variable, self._round_cut(variable, 1), np.inf, False)] if levels == 2 else []

    def sides(self, variable: int, test: int, level_lists: Array) -> tuple[Condition, Condition]:
        """The conditions for a split's left and right child. They speak of missing values only if there are any."""
        if not self.predictors.nominal[variable]:
            return self._range_sides(variable, test)
        levels = int(self.predictors.levels[variable])
        payload, kind = divmod(test, 4)
        if kind == LEVEL_BITS and levels + 2 <= WORD:  # the common case, which can be looked up by its one word
            return self._word_sides(variable, int(level_lists[payload]))
        return self._level_sides(variable, frozenset(named_codes(test, levels, level_lists).tolist()))

    def _find_word_sides(self, variable: int, word: int) -> tuple[Condition, Condition]:
        return self._level_sides(variable, frozenset(code for code in range(WORD) if word >> code & 1))

    def _level_sides(self, variable: int, right: frozenset[int]) -> tuple[Condition, Condition]:
        levels = int(self.predictors.levels[variable])
        incomplete = bool(self.predictors.incomplete[variable])
        on_left = Levels(variable, frozenset(range(1, levels + 1)) - right, levels, incomplete and 0 not in right)
        return on_left, Levels(variable, right - {0}, levels, 0 in right)

    def _find_range_sides(self, variable: int, test: int) -> tuple[Condition, Condition]:
        payload, kind = divmod(test, 4)
        incomplete = bool(self.predictors.incomplete[variable])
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
        return self._stretch_cut(variable, first, min(first + width, gaps))

    def _find_stretch_cut(self, variable: int, first_bin: int, last_bin: int) -> float:
        lowest, highest = self._bin_edges(variable)
        return roundest(highest[first_bin], lowest[last_bin])

    def _find_bin_edges(self, variable: int) -> tuple[Array, Array]:
        """Each bin's lowest value, and its highest."""
        ordered = np.sort(self.columns(variable))
        sizes = np.bincount(self.predictors.codes[variable], minlength=self.predictors.levels[variable] + 1)[1:]
        ends = np.cumsum(sizes)
        return ordered[np.minimum(ends - sizes, ends[-1] - 1)], ordered[np.maximum(ends - 1, 0)]
