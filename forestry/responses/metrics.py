"""How good predictions are. Each metric takes the response, the predictions and the weights."""

import numpy as np

from forestry.responses.concordance import concordance
from forestry.responses.response import Response
from forestry.runtime.kernels import Array


def weighted_mean(values: Array, weights: Array) -> float:
    return float((values * weights).sum() / weights.sum()) if weights.any() else np.nan


def class_probabilities(predictions: Array) -> Array:
    return np.hstack([1 - predictions, predictions]) if predictions.shape[1] == 1 else predictions


def _accuracy(truth: Response, predictions: Array, weights: Array) -> float:
    return weighted_mean(class_probabilities(predictions).argmax(axis=1) == truth.values, weights)


def error_rate(truth: Response, predictions: Array, weights: Array) -> float:
    return 1 - _accuracy(truth, predictions, weights)


def sensitivity(truth: Response, predictions: Array, weights: Array) -> float:
    return _accuracy(truth, predictions, weights * (truth.values == 1))


def specificity(truth: Response, predictions: Array, weights: Array) -> float:
    return _accuracy(truth, predictions, weights * (truth.values == 0))


def mean_concordance(truth: Response, predictions: Array, weights: Array) -> float:
    """With many classes, the mean over those present of one against the rest."""
    areas = np.array([concordance(*pair) for pair in zip(truth.orderings(weights), predictions.T, strict=True)])
    return weighted_mean(np.nan_to_num(areas), ~np.isnan(areas))


def squared_error(truth: Response, predictions: Array, weights: Array) -> float:
    return weighted_mean(((truth.as_outputs(weights) - predictions) ** 2).sum(axis=1), weights)


def root_squared_error(truth: Response, predictions: Array, weights: Array) -> float:
    return squared_error(truth, predictions, weights) ** 0.5


def absolute_error(truth: Response, predictions: Array, weights: Array) -> float:
    return weighted_mean(np.abs(truth.values - predictions[:, 0]), weights)


def r_squared(truth: Response, predictions: Array, weights: Array) -> float:
    if np.ptp(truth.values) == 0:
        return np.nan
    variance = squared_error(truth, truth.uninformed(weights, len(truth)), weights)
    return 1 - squared_error(truth, predictions, weights) / variance
