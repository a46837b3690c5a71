"""Slopes: a number held within limits. Those that RuleFit offers have round limits, which a reader can remember."""

import math
from dataclasses import dataclass

import numpy as np

from forestry.runtime.kernels import Array
from forestry.terms.rounding import roundest
from forestry.terms.rules import Columns

# Shares of the rows. Each limit or knot is the roundest number between two such quantiles.
_WINSORISED_WINDOWS = (0.015, 0.035), (0.965, 0.985)  # about 2.5% at each end, as in Friedman and Popescu (2008)
_KNOT_WINDOWS = (0.2, 0.3), (0.45, 0.55), (0.7, 0.8)


@dataclass(frozen=True)
class Linear:
    """A variable held within limits, with `fill` where it is missing. A hinge covers only a part of its range."""

    variable: int
    lower: float
    upper: float
    fill: float
    is_hinge: bool = False

    @staticmethod
    def of(variable: int, known: Array, lower: float, upper: float, is_hinge: bool = False) -> "Linear":
        """Missing values are filled with the term's mean over the `known` ones."""
        return Linear(variable, float(lower), float(upper), float(known.clip(lower, upper).mean()), is_hinge)

    @property
    def variables(self) -> list[int]:
        return [self.variable]

    def values(self, columns: Columns) -> Array:
        values = columns(self.variable).astype(float)
        return np.where(np.isnan(values), self.fill, np.clip(values, self.lower, self.upper))


def linear_terms(variable: int, values: Array) -> list[Linear]:
    """The winsorised slope learned from these values, the slope over their whole range, then any hinges.

    There are none if a rule says as much.
    """
    finite = np.sort(values[np.isfinite(values)]).astype(float)
    if (finite[1:] != finite[:-1]).sum() < 2 or not has_square(finite[0], finite[-1]):
        return []

    def round_quantile(window: tuple[float, float]) -> float:
        early, late = (finite[int(share * len(finite))] for share in window)
        return roundest(early, late) if early < late else float(early)

    least, most = _round_range(finite)
    lower, upper = map(round_quantile, _WINSORISED_WINDOWS)
    if not has_square(lower, upper):
        lower, upper = least, most
    # A limit that holds no row back is the same for both slopes.
    lower = least if lower <= finite[0] else lower
    upper = most if upper >= finite[-1] else upper
    limits = {(lower, upper): False, (least, most): False}
    for knot in map(round_quantile, _KNOT_WINDOWS):
        if max(lower, finite[0]) < knot < min(upper, finite[-1]):
            limits |= {(lower, knot): True, (knot, upper): True}
    slopes = [Linear.of(variable, finite, *ends, is_hinge) for ends, is_hinge in limits.items()]
    return [each for each in slopes if not each.is_hinge or ((finite > each.lower) & (finite < each.upper)).any()]


def _round_range(ordered: Array) -> tuple[float, float]:
    """Rounded outward, to a tenth of the range or so, lest a model hold anyone's own value."""
    exponent = math.floor(math.log10((ordered[-1] - ordered[0]) / 2))
    if (ordered == ordered.round()).all():
        exponent = max(exponent, 0)
    lowest = math.floor(ordered[0] / 10.0**exponent)
    highest = math.ceil(ordered[-1] / 10.0**exponent)
    return float(f"{lowest}e{exponent}"), float(f"{highest}e{exponent}")


def has_square(lower: float, upper: float) -> bool:
    """Is the square of this range a float?"""
    return 1e-100 < upper / 2 - lower / 2 < 1e100
