"""How close predictions come, and how well they rank the rows."""

import numpy as np

from forestry.metrics.estimate import Estimate, Metric, Scale, Scored, mean_estimate, undefined
from forestry.regression.families import Outcome, Poisson
from forestry.runtime.kernels import Array


def class_probabilities(predictions: Array) -> Array:
    return np.hstack([1 - predictions, predictions]) if predictions.shape[1] == 1 else predictions


def called_classes(predictions: Array, threshold: float = 0.5) -> Array:
    return (predictions[:, 0] > threshold).astype(int) if predictions.shape[1] == 1 else predictions.argmax(axis=1)


def _is_right(scored: Scored) -> Array:
    return called_classes(scored.predictions, scored.threshold) == scored.truth.values


def _share_right(scored: Scored, among: Array) -> Estimate:
    return mean_estimate(_is_right(scored), scored.weights * among, Scale.SHARE)


def error_rate(scored: Scored) -> Estimate:
    return mean_estimate(~_is_right(scored), scored.weights, Scale.SHARE)


def sensitivity(scored: Scored) -> Estimate:
    return _share_right(scored, scored.truth.values == 1)


def specificity(scored: Scored) -> Estimate:
    return _share_right(scored, scored.truth.values == 0)


def positive_predictive_value(scored: Scored) -> Estimate:
    return _share_right(scored, called_classes(scored.predictions, scored.threshold) == 1)


def negative_predictive_value(scored: Scored) -> Estimate:
    return _share_right(scored, called_classes(scored.predictions, scored.threshold) == 0)


def mean_concordance(scored: Scored) -> Estimate:
    """The AUC or the C-index. With many outputs, the mean over those that have a pair to compare."""
    weights = scored.weights
    areas = []
    influences = []
    leader_weights = np.zeros(len(weights))
    for output, ordering in enumerate(scored.truth.orderings(weights)):
        agreeing, compared = weights * scored.count_pairs(ordering, output)
        if compared.any():
            areas.append(agreeing.sum() / compared.sum())
            influences.append(scored.units_in_pair * (agreeing - areas[-1] * compared) / compared.sum())
            leader_weights += compared
    if not areas:
        return undefined(len(weights))
    return Estimate(float(np.mean(areas)), np.mean(influences, axis=0), Scale.SHARE, leader_weights**2)


def squared_error(scored: Scored) -> Estimate:
    errors = scored.truth.as_outputs(scored.weights) - scored.predictions
    # A Brier score is at worst 1 for the true class and, if each class has an output, 1 for another.
    largest = min(2, scored.truth.outputs) if scored.truth.labels else np.inf
    return mean_estimate((errors**2).sum(axis=1), scored.weights, Scale.POSITIVE, largest)


def root_squared_error(scored: Scored) -> Estimate:
    squared = squared_error(scored)
    root = squared.value**0.5
    return Estimate(root, squared.influences / (2 * root or 1), Scale.POSITIVE)


def absolute_error(scored: Scored) -> Estimate:
    return mean_estimate(np.abs(scored.truth.values - scored.predictions[:, 0]), scored.weights, Scale.POSITIVE)


def poisson_deviance(scored: Scored) -> Estimate:
    family = Poisson(Outcome(scored.truth.values[None], scored.weights))
    link = np.log(np.maximum(scored.predictions.T, 1e-300))
    return mean_estimate(2 * family.losses(link), scored.weights, Scale.POSITIVE)


def deviance_explained(scored: Scored) -> Estimate:
    return skill(poisson_deviance, scored)


def r_squared(scored: Scored) -> Estimate:
    return skill(squared_error, scored)


def skill(loss: Metric, scored: Scored) -> Estimate:
    """The share of the loss that is saved, against predicting these rows' own mean."""
    truth = scored.truth
    if len(truth) == 0 or np.ptp(truth.values) == 0:
        return undefined(len(truth))
    left = loss(scored)
    whole = loss(scored._replace(predictions=truth.uninformed(scored.weights, len(truth))))
    share_left = left.value / whole.value
    return Estimate(1 - share_left, (share_left * whole.influences - left.influences) / whole.value, Scale.AT_MOST_ONE)
