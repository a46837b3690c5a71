"""Curves that show how good class probabilities are."""

from collections.abc import Callable

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.performance import Assessment

Curve = Callable[[Array, Array, Array], dict[str, Array]]  # of membership, probability and weight


def by_class(curve: Curve, assessment: Assessment) -> list[dict[str, Array]]:
    truth, design, predictions, _ = assessment.predicted()
    pairs = zip(truth.as_outputs(design.weights).T, predictions.T, strict=True)
    return [curve(members, scores, design.weights) for members, scores in pairs]


def roc(members: Array, scores: Array, weights: Array) -> dict[str, Array]:
    steps = np.unique(-scores, return_inverse=True)[1]
    false, true = (np.append(0, np.cumsum(np.bincount(steps, weights * side))) for side in (1 - members, members))
    return {"specificity": 1 - false / (false[-1] or np.nan), "sensitivity": true / (true[-1] or np.nan)}


def calibration(members: Array, scores: Array, weights: Array) -> dict[str, Array]:
    edges = np.quantile(scores, np.arange(1, 10) / 10)
    groups = np.unique(np.searchsorted(edges, scores), return_inverse=True)[1]
    predicted, observed = (
        np.bincount(groups, weights * part) / np.bincount(groups, weights) for part in (scores, members)
    )
    return {"predicted": predicted, "observed": observed}
