"""The uncertainty of a figure, from its rows' influences summed by unit."""

from typing import NamedTuple

import numpy as np

from forestry.responses.figures import Figure, Scale
from forestry.study.design import Design

_LARGEST_LOG = 50.0


class Uncertainty(NamedTuple):
    std_error: float
    df: float

    def quantile(self, level: float) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.df, (1 + level) / 2))


def uncertainty(figure: Figure, design: Design, inflation: float) -> Uncertainty:
    """The degrees of freedom are Satterthwaite's, so they are few where few units decide the variance."""
    sums = design.unit_sums(figure.influences)
    units = len(sums)
    largest = np.abs(sums).max(initial=0)
    if units < 2 or largest == 0:
        return Uncertainty(0.0, max(1, units - 1))
    squares = (sums / largest) ** 2
    df = min(units - 1, 2 * squares.sum() ** 2 / max(units * squares.var(), 1e-12))
    return Uncertainty(inflation * largest * np.sqrt(squares.sum() * units / (units - 1)), df)


def interval(figure: Figure, design: Design, level: float, inflation: float = 1.0) -> tuple[float, float]:
    value = figure.value
    if np.isnan(value) or design.unit_count < 2:
        return np.nan, np.nan
    spread = uncertainty(figure, design, inflation)
    quantile = spread.quantile(level)
    margin = quantile * spread.std_error
    if figure.scale is Scale.SHARE:
        return _wilson(value, _effective_rows(figure, design, spread.std_error, inflation), quantile)
    if figure.scale is Scale.POSITIVE:
        return _on_log_scale(value, margin)
    if figure.scale is Scale.AT_MOST_ONE:
        least, most = _on_log_scale(1 - value, margin)
        return 1 - most, 1 - least
    return value - margin, value + margin


def _on_log_scale(value: float, margin: float) -> tuple[float, float]:
    factor = np.exp(min(margin / value, _LARGEST_LOG)) if value > 0 else 1.0
    return value / factor, value * factor


def _effective_rows(figure: Figure, design: Design, std_error: float, inflation: float) -> float:
    """The number of independent rows whose share would be as uncertain (Korn and Graubard 1998)."""
    if 0 < figure.value < 1:
        return figure.value * (1 - figure.value) / std_error**2 if std_error > 1e-12 else np.inf
    assert figure.weights is not None
    weights = design.unit_sums(figure.weights)
    return float(weights.sum() ** 2 / (weights**2).sum()) / inflation**2


def _wilson(share: float, rows: float, quantile: float) -> tuple[float, float]:
    pull = quantile**2 / rows
    centre = (share + pull / 2) / (1 + pull)
    margin = np.sqrt(max(0, pull * share * (1 - share)) + pull**2 / 4) / (1 + pull)
    return float(np.clip(centre - margin, 0, share)), float(np.clip(centre + margin, share, 1))
