"""A variable as columns to test: by its trend, its curvature and being missing, or by its levels."""

from typing import NamedTuple

import numpy as np

from forestry.engine.records import Predictors
from forestry.runtime.kernels import Array

_MOST_LEVELS = 64  # more are pooled, as the test's cost grows with their cube
_LEVEL_CELLS = 2**26  # levels x rows of one variable


class CodeScores(NamedTuple):
    """For some variables, a score for each code."""

    table: Array  # (variables, codes)
    gaps: Array  # the least distance between two scores that rows have; inf if they have only one

    def columns(self, codes: Array) -> Array:
        return self.table.take(codes + self.table.shape[1] * np.arange(len(codes))[:, None])


def normal_scores(values: Array) -> Array:
    """The normal quantile of each value's mid-rank."""
    from scipy.special import ndtri

    _, runs, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(sizes) - sizes / 2) / sizes.sum())[runs]


def has_levels(predictors: Predictors) -> Array:
    """Which variables are tested by their levels, missing being one. Two levels are simply a trend."""
    return predictors.nominal & (predictors.levels > 2)


def ordered_scores(codes: Array, below: Array | None = None) -> dict[str, CodeScores]:
    """The trend is by normal scores, and the curvature by their squares less that trend. Both are 0 where missing.

    `below` is each variable's chance that its missing values are its lowest. The trend is then the expected score.
    """
    from scipy.special import ndtri

    width = int(codes.max()) + 1
    cells = codes + width * np.arange(len(codes))[:, None]
    counts = np.bincount(cells.ravel(), minlength=len(codes) * width).reshape(-1, width)
    known = counts * (np.arange(width) > 0)
    shares = known / np.maximum(known.sum(axis=1, keepdims=True), 1)

    def centred(scores: Array) -> Array:
        return (scores - (shares * scores).sum(axis=1, keepdims=True)) * (known > 0)

    trend = centred(ndtri(np.clip(np.cumsum(shares, axis=1) - shares / 2, 1e-9, 1 - 1e-9)))
    slopes = (shares * trend**3).sum(axis=1) / np.maximum((shares * trend**2).sum(axis=1), 1e-300)
    curvature = centred(trend**2 - slopes[:, None] * trend) * ((known > 0).sum(axis=1, keepdims=True) > 2)
    if below is not None and below.any():
        lowest = ndtri(np.clip((np.cumsum(counts, axis=1) - counts / 2) / codes.shape[1], 1e-9, 1 - 1e-9))
        trend += below[:, None] * (lowest - trend)
    missing = np.broadcast_to(np.arange(width) == 0, counts.shape).astype(float)
    tables = {"trend": trend, "curvature": curvature, "missing": missing}
    return {name: CodeScores(table, _least_gaps(table, counts > 0)) for name, table in tables.items()}


def _least_gaps(table: Array, is_present: Array) -> Array:
    steps = np.diff(np.sort(np.where(is_present, table, np.nan)))
    return np.where(steps > 1e-9, steps, np.inf).min(axis=1, initial=np.inf)


def level_count(predictors: Predictors) -> Array:
    """How many columns each variable's levels make."""
    affordable = max(4, min(_MOST_LEVELS, _LEVEL_CELLS // predictors.codes.shape[1]))
    return np.minimum(predictors.levels + 1, affordable)


def level_columns(codes: Array, count: int) -> Array:
    """(variables, count, rows). Codes beyond that count share columns, whatever the response."""
    return (codes[:, None] % count == np.arange(count)[:, None]).astype(float)
