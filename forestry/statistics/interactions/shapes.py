"""A variable as columns: the factors that enter its products, and the curve that is its own effect."""

from functools import lru_cache

import numpy as np

from forestry.regression.offers import TermPool
from forestry.regression.rank_scores import level_columns, ordered_scores
from forestry.runtime.kernels import Array

CURVE_COLUMNS = 4  # beyond a number's slope: its quadratic term, and the terms of a small spline
_MOST_FACTOR_LEVELS = 8  # more are pooled in products, whose number is the square of this


class Shapes:
    """Makes each variable's basis columns, as (columns, rows). The response has no part in them."""

    def __init__(self, pool: TermPool) -> None:
        self._pool = pool
        self._predictors = pool.basis.binned
        self.factors = lru_cache(64)(self._find_factors)

    def has_trend(self, variable: int) -> bool:
        return not self._predictors.nominal[variable] or self._predictors.levels[variable] <= 2

    def may_curve(self, variable: int) -> bool:
        """Does it need a spline? With up to three values, its trend and quadratic term say all."""
        return self.has_trend(variable) and bool(self._predictors.levels[variable] > 3)

    def _find_factors(self, variable: int) -> Array:
        """The trend and any quadratic term, or a category's levels."""
        codes = self._predictors.codes[[variable]]
        if not self.has_trend(variable):
            levels = level_columns(codes, _MOST_FACTOR_LEVELS)[0] * (codes > 0)
            levels = levels[levels.any(axis=1)]
            return levels - levels.mean(axis=1, keepdims=True)
        scores = ordered_scores(codes)
        trend = scores["trend"].columns(codes)
        has_quadratic = np.isfinite(scores["curvature"].gaps[0])
        return np.vstack([trend, scores["curvature"].columns(codes)]) if has_quadratic else trend

    def products(self, one: int, other: int) -> Array:
        """The product of each factor of one with each of the other. That of their first factors comes first."""
        products = self.factors(one)[:, None] * self.factors(other)
        return products.reshape(-1, products.shape[-1])

    def surface(self, one: int, other: int) -> Array:
        """A pair's joint effect: its products, and the other terms that its neighbours' products can become."""
        parts = [self.products(one, other)]
        for curved, straight in ((one, other), (other, one)):
            if self.may_curve(curved) and self.has_trend(straight):
                parts.append(self.factors(curved).prod(axis=0) * self.factors(straight)[:1])
        return np.vstack(parts)

    def curve(self, variable: int) -> Array:
        """The columns of a variable's main effect. They hold its factors, or their products would stand in for them."""
        spline = self._pool.basis.spline_columns(variable, CURVE_COLUMNS - 1)
        factors = self.factors(variable)[: 2 * self.may_curve(variable)]
        return np.vstack([self._pool.main_columns(variable), spline, factors])
