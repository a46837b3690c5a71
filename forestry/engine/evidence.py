"""Comparing chi-square statistics that differ in their degrees of freedom."""

import math

from forestry.runtime.kernels import step


@step
def evidence(statistic: float, df: float) -> float:
    """The normal quantile of the chi-square tail, by saddlepoint: ordered as -log p, never underflowing."""
    ratio = max(statistic / df, 1e-12)
    standardised = (ratio - 1) * math.sqrt(df / 2)
    if abs(ratio - 1) < 1e-3:
        return standardised + math.sqrt(2 / df) / 3
    root = math.copysign(math.sqrt(df * (ratio - 1 - math.log(ratio))), standardised)
    return root + math.log(standardised / root) / root
