"""Curves that show how good class probabilities are."""

from collections.abc import Callable

import numpy as np

from forestry.engine.records import Target
from forestry.runtime.kernels import Array
from forestry.statistics.performance import as_outputs

Curve = Callable[[Array, Array, Array], tuple[Array, Array]]  # of membership, probability and weight


def by_class(curve: Curve, truth: Target, predictions: Array) -> list[tuple[Array, Array]]:
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    pairs = zip(as_outputs(truth)[rows].T, predictions[rows].T, strict=True)
    return [curve(members, scores, truth.weights[rows]) for members, scores in pairs]


def roc(members: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    steps = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.append(0, np.cumsum(np.bincount(steps, weights * side))) for side in (1 - members, members))
    return false / (false[-1] or np.nan), true / (true[-1] or np.nan)


def calibration(members: Array, scores: Array, weights: Array) -> tuple[Array, Array]:
    edges = np.quantile(scores, np.arange(1, 10) / 10)
    groups = np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]
    predicted, observed = (
        np.bincount(groups, weights * part) / np.bincount(groups, weights) for part in (scores, members)
    )
    return predicted, observed
