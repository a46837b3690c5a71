"""The risk sets of all rows of a survival response."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import Target
from forestry.engine.risk_sets import sweep_risk_sets
from forestry.runtime.kernels import Array, kernel


class Sweep(NamedTuple):
    """At each row's time."""

    at_risk: Array
    hazards: Array  # cumulative


class RiskSets:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._order = np.argsort(-target.values, kind="stable")

    def sweep(self, relative_risks: Array | float = 1.0) -> Sweep:
        in_order = np.empty((2, len(self._order)))
        _sweep(self._target, self._order, self._target.weights * relative_risks, *in_order)
        by_row = np.empty_like(in_order)
        by_row[:, self._order] = in_order
        return Sweep(*by_row)


@kernel
def _sweep(target: Target, rows: Array, exposures: Array, at_risk: Array, hazards: Array) -> None:
    sweep_risk_sets(target, rows, exposures, at_risk, hazards)
