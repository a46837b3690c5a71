"""Intervals for the difference and the ratio of two risks or rates, which hold with few events or none in an arm.

They are recovered from each arm's score interval, as in Newcombe's (1998) method (MOVER; Zou and Donner 2008).
"""

from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array

_LARGEST_QUANTILE = 1e3


class TwoRisks(NamedTuple):
    """Of the reference arm, then the treated."""

    means: Array
    sizes: Array  # effective: each mean has the variance of so many rows, or so much exposure
    correlation: float
    df: float
    are_shares: bool  # or else they are rates

    def interval(self, scale: str, level: float) -> tuple[float, float]:
        from scipy.special import stdtrit

        return self._limits(scale, stdtrit(self.df, (1 + level) / 2))

    def p_value(self, scale: str) -> float:
        """At whose level the interval reaches no effect."""
        from scipy.optimize import brentq
        from scipy.special import stdtr

        def clearance(quantile: float) -> float:
            lower, upper = self._limits(scale, quantile)
            return max(lower, -upper)

        if clearance(1e-9) <= 0:
            return 1.0
        quantile = _LARGEST_QUANTILE if clearance(_LARGEST_QUANTILE) > 0 else brentq(clearance, 1e-9, _LARGEST_QUANTILE)
        return float(max(2 * stdtr(self.df, -quantile), np.finfo(float).tiny))

    def _limits(self, scale: str, quantile: float) -> tuple[float, float]:
        """Of the difference, or of the logarithm of the ratio."""
        pull = quantile**2 / self.sizes
        leading, middle = 1 + pull * self.are_shares, self.means + pull / 2
        uppers = (middle + np.sqrt(np.maximum(middle**2 - leading * self.means**2, 0))) / leading
        points = np.array([self.means**2 / (leading * uppers), self.means, uppers])
        falls, rises = np.diff(np.log(points) if scale == "ratio" else points, axis=0)
        value = np.diff(np.log(self.means) if scale == "ratio" else self.means)[0]
        return value - self._joined(falls[1], rises[0]), value + self._joined(rises[1], falls[0])

    def _joined(self, first: float, second: float) -> float:
        return float(np.sqrt(max(0, first**2 + second**2 - 2 * self.correlation * first * second)))
