"""Variables as the terms of a regression: slopes, linear splines and levels. The response has no part in them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from forestry.engine.records import Predictors
from forestry.regression.rank_scores import ordered_scores
from forestry.runtime.kernels import Array
from forestry.terms.linear_predictor import Term, term_values
from forestry.terms.rules import Levels, Range, RowsOf, Rule, Table
from forestry.terms.slopes import Linear, has_square

_MOST_KNOTS = 20
_ROWS_BEYOND_KNOT = 3
_SAME_AS_SCORES = 0.95  # the correlation of a number with its normal scores, from which they add nothing to its slope


@dataclass(frozen=True)
class Basis:
    """Some of a study's variables, on some rows. Each is named by its number in the study."""

    variables: Array  # consecutive
    binned: Predictors  # in the order of `variables`
    measured: Array  # likewise: has a slope per unit a meaning?
    values: Table

    @property
    def rows(self) -> int:
        return self.binned.codes.shape[1]

    def take(self, rows: Array) -> "Basis":
        return replace(self, binned=self.binned.take(rows), values=RowsOf(self.values, rows))

    def places(self, variables: Array) -> Array:
        return (variables - self.variables[0]).astype(np.uint32)

    def codes(self, variable: int) -> Array:
        return self.binned.codes[variable - self.variables[0]]

    def is_factor(self, variable: int) -> bool:
        return bool(self.binned.nominal[variable - self.variables[0]])

    @cached_property
    def main_counts(self) -> Array:
        """By variable number: about how many `main_terms` it has."""
        _, levels, nominal, incomplete = self.binned
        return np.bincount(self.variables, np.where(nominal, levels - 1, levels > 1) + incomplete).astype(int)

    @cached_property
    def may_curve(self) -> Array:
        """By variable number: has it an order, and more than two values?"""
        return np.bincount(self.variables, ~self.binned.nominal & (self.binned.levels > 2)) > 0

    def main_terms(self, variable: int, every_level: bool = False) -> list[Term]:
        """A factor's levels, but for its commonest; or else a slope, and a term for being missing."""
        place = variable - self.variables[0]
        if self.binned.nominal[place]:
            counts = np.bincount(self.binned.codes[place])
            commonest = counts.argmax()
            codes = [code for code in np.flatnonzero(counts).tolist() if every_level or code != commonest]
            levels = int(self.binned.levels[place])
            return [Rule((Levels(variable, frozenset({code} - {0}), levels, code == 0),)) for code in codes]
        known, distinct = self._known(variable)
        terms: list[Term] = []
        if self._has_slope(variable):
            # Half a gap beyond the extremes, so that a model holds nobody's own value.
            lower, upper = distinct[[0, -1]] + (distinct[[0, -1]] - distinct[[1, -2]]) / 2
            terms.append(Linear.of(variable, known, lower, upper))
        elif len(distinct) > 1:
            terms += self._steps(variable, 1)
        if 0 < len(known) < self.rows:
            terms.append(Rule((Range(variable, np.inf, np.inf, True),)))
        return terms

    def spline_terms(self, variable: int, knots: int, every_ramp: bool = True) -> list[Term]:
        """Beside the main terms: a ramp between each two knots, or where there is no slope a step at each.

        The ramps add up to the slope, so a fit without a penalty leaves out the last.
        """
        if self.is_factor(variable) or knots == 0 or len(self._known(variable)[1]) < 3:
            return []
        if not self._has_slope(variable):
            return self._steps(variable, knots)
        slope = self.main_terms(variable)[0]
        assert isinstance(slope, Linear)
        known, _ = self._known(variable)
        ends = np.unique([slope.lower, *self._knots(variable, knots), slope.upper])
        ends = ends if every_ramp else ends[:-1]
        return [Linear.of(variable, known, lower, upper, is_hinge=True) for lower, upper in pairwise(ends)]

    def main_columns(self, variable: int) -> Array:
        """For a test's null model. A skewed number also has its normal scores, since either may be what acts."""
        columns = self.columns(self.main_terms(variable))
        if self.is_factor(variable) or len(self._known(variable)[1]) < 3:
            return columns
        trend = self.trend(variable)
        if not trend.any() or np.corrcoef(trend, columns[0])[0, 1] >= _SAME_AS_SCORES:
            return columns
        return np.vstack([trend, columns])

    def spline_columns(self, variable: int, knots: int) -> Array:
        return self.columns(self.spline_terms(variable, knots, every_ramp=False))

    def trend(self, variable: int) -> Array:
        """Its normal scores, and 0 where it is missing."""
        codes = self.codes(variable)[None]
        return ordered_scores(codes)["trend"].columns(codes)[0]

    def columns(self, terms: list[Term]) -> Array:
        """(terms, rows), each running from 0 to 1."""
        columns = term_values(terms, self.term_values, self.rows)
        for column, term in zip(columns, terms, strict=True):
            if isinstance(term, Linear):
                column[:] = (column - term.lower) / (term.upper - term.lower)
        return columns

    def affordable_knots(self, spare_columns: int) -> int:
        """For each variable that may curve. Another can follow a curve of it through all the rows."""
        return max(0, min(_MOST_KNOTS, round(1.5 * self.rows ** (1 / 3)), spare_columns))

    def term_values(self, variable: int) -> Array:
        """As terms compare them. A level of one row has a code of its own in training, and none in new data."""
        return self.codes(variable) if self.is_factor(variable) else self.values(variable)

    def _has_slope(self, variable: int) -> bool:
        distinct = self._known(variable)[1]
        return (
            bool(self.measured[variable - self.variables[0]]) and len(distinct) > 2 and has_square(*distinct[[0, -1]])
        )

    @cached_property
    def _sorted(self) -> dict[int, tuple[Array, Array]]:
        return {}

    def _known(self, variable: int) -> tuple[Array, Array]:
        """The values that are not missing, ascending; and the distinct finite ones."""
        if variable not in self._sorted:
            values = self.values(variable).astype(float)
            known = np.sort(values[~np.isnan(values)])
            self._sorted[variable] = known, np.unique(known[np.isfinite(known)])
        return self._sorted[variable]

    def _knots(self, variable: int, count: int) -> Array:
        """Evenly spaced in normal scores, since a curve strays most from a line in the tails.

        Each is midway between two values.
        """
        from scipy.special import ndtr, ndtri

        known, distinct = self._known(variable)
        outer = -ndtri(min(0.5, _ROWS_BEYOND_KNOT / len(known))) * (count - 1) / count
        quantiles = known[(ndtr(np.linspace(-outer, outer, count)) * (len(known) - 1)).astype(int)]
        below = np.unique(np.minimum(np.searchsorted(distinct, quantiles), len(distinct) - 2))
        return distinct[below] / 2 + distinct[below + 1] / 2

    def _steps(self, variable: int, count: int) -> list[Term]:
        return [Rule((Range(variable, cut, np.inf, False),)) for cut in self._knots(variable, count).tolist()]
