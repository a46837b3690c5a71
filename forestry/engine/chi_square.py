"""Comparing chi-square statistics that differ in their degrees of freedom."""

import math

from forestry.runtime.kernels import step

_LEAST_RATIO = 1e-12  # so that it has a logarithm
_NEAR_MEAN = 1e-3  # the saddlepoint is 0 / 0 at the mean, so there its limit stands in


@step
def evidence(statistic: float, df: float) -> float:
    """The normal quantile of the chi-square tail, by saddlepoint: ordered as -log p, never underflowing."""
    ratio = max(statistic / df, _LEAST_RATIO)
    standardised = (ratio - 1) * math.sqrt(df / 2)
    if abs(ratio - 1) < _NEAR_MEAN:
        return standardised + math.sqrt(2 / df) / 3
    root = math.copysign(math.sqrt(df * (ratio - 1 - math.log(ratio))), standardised)
    return root + math.log(standardised / root) / root
