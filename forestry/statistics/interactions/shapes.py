"""A variable as columns: the factors that enter its products, and the curve that is its own effect."""

from functools import lru_cache

import numpy as np

from forestry.engine.records import Predictors
from forestry.runtime.kernels import Array
from forestry.statistics.scores.columns import level_columns, level_count, ordered_scores
from forestry.study.covariates import curve_terms
from forestry.study.terms import Columns, term_values

PLAIN_CURVE = 5  # columns of a number without knots: two factors, two waves and a slope

_MOST_FACTOR_LEVELS = 8  # more are pooled in products, whose number is the square of this


class Shapes:
    """All columns are (columns, rows). The response has no part in them."""

    def __init__(self, predictors: Predictors, values: Columns) -> None:
        self._predictors = predictors
        self._values = values
        self.factors = lru_cache(64)(self._find_factors)

    def has_trend(self, variable: int) -> bool:
        return not self._predictors.nominal[variable] or self._predictors.levels[variable] <= 2

    def may_bend(self, variable: int) -> bool:
        """Up to three values, the factors say all."""
        return self.has_trend(variable) and bool(self._predictors.levels[variable] > 3)

    def _find_factors(self, variable: int) -> Array:
        """The trend and any curvature, or a category's levels."""
        codes = self._predictors.codes[[variable]]
        if not self.has_trend(variable):
            levels = level_columns(codes, _MOST_FACTOR_LEVELS)[0] * (codes > 0)
            levels = levels[levels.any(axis=1)]
            return levels - levels.mean(axis=1, keepdims=True)
        scores = ordered_scores(codes)
        trend = scores["trend"].columns(codes)
        has_curvature = np.isfinite(scores["curvature"].gaps[0])
        return np.vstack([trend, scores["curvature"].columns(codes)]) if has_curvature else trend

    def waves(self, variable: int) -> Array:
        """The third and fourth powers: what the products of a pair become as its variables grow alike."""
        factors = self.factors(variable)
        return factors * factors[-1]

    def products(self, one: int, other: int) -> Array:
        """Of each factor with each, that of the first two first."""
        products = self.factors(one)[:, None] * self.factors(other)
        return products.reshape(-1, products.shape[-1])

    def surface(self, one: int, other: int) -> Array:
        """A pair's joint effect: its products, and the other terms that its neighbours' products can become."""
        parts = [self.products(one, other)]
        for bent, straight in ((one, other), (other, one)):
            if self.may_bend(bent) and self.has_trend(straight):
                parts.append(self.waves(bent)[:1] * self.factors(straight)[0])
        return np.vstack(parts)

    def curve(self, variable: int, knots: int = 0) -> Array:
        predictors = self._predictors
        codes = predictors.codes[[variable]]
        parts = [self.factors(variable)]
        if self.may_bend(variable):
            terms = curve_terms(variable, self._values(variable), knots)
            slopes = term_values(list(terms), self._values, codes.shape[1])
            parts += [self.waves(variable), slopes / np.abs(slopes).max()]  # so that their squares are floats
        elif predictors.levels[variable] > _MOST_FACTOR_LEVELS:
            parts.append(level_columns(codes, level_count(predictors)[variable])[0])
        if predictors.incomplete[variable]:
            parts.append(codes == 0)
        return np.vstack(parts)
