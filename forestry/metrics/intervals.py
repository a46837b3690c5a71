"""Standard errors, confidence intervals and p-values of a performance metric, from its influence function.

The rows' influences are summed within each independent unit: a cluster, or else a row. `inflation` multiplies the
standard error, for predictions that depend on one another.
"""

from typing import NamedTuple

import numpy as np

from forestry.metrics.estimate import Estimate, Scale
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.sandwich import Sandwich

_LARGEST_LOG = 50.0
_FEWEST_UNITS = 1.5  # from one case alone, no variance can be estimated


class Uncertainty(NamedTuple):
    """The sampling distribution of an estimate."""

    std_error: float
    df: float
    skewness: float = 0.0


def uncertainty(estimate: Estimate, design: SamplingDesign, inflation: float) -> Uncertainty:
    """The HC3 standard error, with Satterthwaite's degrees of freedom, which are few if few units decide it."""
    units = design.unit_count
    if units < 2 or not estimate.influences.any():
        return Uncertainty(0.0, max(1, units - 1))
    leverages = design.unit_sums(design.weights) / design.weights.sum()
    sandwich = Sandwich.of(estimate.influences, design).corrected(leverages)
    std_error = float(np.sqrt(sandwich.variances))
    standardised = sandwich.parts / (std_error or 1)
    df = min(units - 1, 2 / max(units * np.var(standardised**2), 1e-12))
    return Uncertainty(inflation * std_error, df, float((standardised**3).sum()))


def interval(estimate: Estimate, design: SamplingDesign, level: float, inflation: float = 1.0) -> tuple[float, float]:
    """The confidence limits, within the range that the metric can take."""
    lower, upper = np.clip(_on_its_scale(estimate, design, level, inflation), -estimate.largest, estimate.largest)
    return float(lower), float(upper)


def _on_its_scale(estimate: Estimate, design: SamplingDesign, level: float, inflation: float) -> tuple[float, float]:
    value = estimate.value
    if np.isnan(value) or design.unit_count < 2:
        return np.nan, np.nan
    spread = uncertainty(estimate, design, inflation)
    if estimate.scale is Scale.SHARE:
        return _of_share(estimate, design, level, spread.std_error, inflation)
    if estimate.scale is Scale.POSITIVE:
        return _of_positive(value, spread, level)
    if estimate.scale is Scale.AT_MOST_ONE:
        least, most = _of_positive(1 - value, spread._replace(skewness=-spread.skewness), level)
        return 1 - most, 1 - least
    margin = _t_quantile(spread.df, level) * spread.std_error
    return value - margin, value + margin


def p_value(estimate: Estimate, design: SamplingDesign, inflation: float) -> float:
    """The two-sided t-test that the true value is 0."""
    from scipy.special import stdtr

    if np.isnan(estimate.value) or design.unit_count < 2:
        return np.nan
    if estimate.value == 0:
        return 1.0
    spread = uncertainty(estimate, design, inflation)
    by_t = 2 * stdtr(spread.df, -abs(estimate.value) / spread.std_error) if spread.std_error else 0.0
    return float(max(by_t, 0.5 ** (design.unit_count - 1)))  # the chance that every unit favours the same side


def _t_quantile(df: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(df, (1 + level) / 2))


def _of_positive(value: float, spread: Uncertainty, level: float) -> tuple[float, float]:
    """The t interval of a positive metric, on the log scale.

    A sample mostly lacks the largest errors, so skewness raises the upper limit (Hall 1992).
    """
    if value <= 0:
        return value, value
    quantile = _t_quantile(spread.df, level)
    skew_term = max(0, spread.skewness) * (2 * _t_quantile(np.inf, level) ** 2 + 1) / 6
    steps = np.array([-quantile, quantile + skew_term]) * spread.std_error / value
    lower, upper = value * np.exp(np.clip(steps, -_LARGEST_LOG, _LARGEST_LOG))
    return float(lower), float(upper)


def _of_share(
    estimate: Estimate, design: SamplingDesign, level: float, std_error: float, inflation: float
) -> tuple[float, float]:
    """Wilson's interval for a proportion, at its effective sample size (Korn and Graubard 1998)."""
    assert estimate.weights is not None
    share = estimate.value
    units = design.effective_units(estimate.weights)
    if units < _FEWEST_UNITS or not 0 < share < 1:
        rows = units / inflation**2
    else:
        rows = share * (1 - share) / std_error**2 if std_error > 1e-12 else np.inf
    return _wilson(share, rows, _t_quantile(max(1, units - 1), level))


def _wilson(share: float, rows: float, quantile: float) -> tuple[float, float]:
    shrinkage = quantile**2 / rows
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    margin = np.sqrt(max(0, shrinkage * share * (1 - share)) + shrinkage**2 / 4) / (1 + shrinkage)
    return float(np.clip(centre - margin, 0, share)), float(np.clip(centre + margin, share, 1))
