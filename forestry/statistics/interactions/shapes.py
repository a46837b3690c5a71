"""A variable as columns: the factors that enter its products, and the curve that is its own effect."""

from functools import lru_cache

import numpy as np

from forestry.regression.offers import TermPool
from forestry.regression.rank_scores import level_columns, ordered_scores
from forestry.runtime.kernels import Array

CURVE_COLUMNS = 4  # beyond a number's slope: its curvature, and the ramps of a small spline
_MOST_FACTOR_LEVELS = 8  # more are pooled in products, whose number is the square of this


class Shapes:
    """All columns are (columns, rows). The response has no part in them."""

    def __init__(self, pool: TermPool) -> None:
        self._pool = pool
        self._predictors = pool.basis.binned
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

    def products(self, one: int, other: int) -> Array:
        """Of each factor with each, that of the first two first."""
        products = self.factors(one)[:, None] * self.factors(other)
        return products.reshape(-1, products.shape[-1])

    def surface(self, one: int, other: int) -> Array:
        """A pair's joint effect: its products, and the other terms that its neighbours' products can become."""
        parts = [self.products(one, other)]
        for bent, straight in ((one, other), (other, one)):
            if self.may_bend(bent) and self.has_trend(straight):
                parts.append(self.factors(bent).prod(axis=0) * self.factors(straight)[:1])
        return np.vstack(parts)

    def curve(self, variable: int) -> Array:
        """It holds the factors, or else their products would stand in for them."""
        spline = self._pool.basis.spline_columns(variable, CURVE_COLUMNS - 1)
        factors = self.factors(variable)[: 2 * self.may_bend(variable)]
        return np.vstack([self._pool.main_columns(variable), spline, factors])
