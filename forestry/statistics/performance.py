"""How good predictions are. A prediction is a row: a value, a risk, or the positive or every class's probability."""

from collections.abc import Callable

import numpy as np

from forestry.engine.records import Target
from forestry.runtime.kernels import Array
from forestry.statistics.concordance import concordance, orderings
from forestry.statistics.survival import log_rank_scores

Metrics = dict[str, Callable[[Target, Array], float]]


def as_outputs(target: Target) -> Array:
    """(rows, outputs): the response in the form of a prediction; for survival, log-rank scores."""
    if target.is_survival:
        return log_rank_scores(target)[:, None]
    y = target.values[:, None]
    return y if target.outputs == 1 else (y == np.arange(target.outputs)).astype(float)


def class_probabilities(predictions: Array) -> Array:
    return np.hstack([1 - predictions, predictions]) if predictions.shape[1] == 1 else predictions


def _mean(values: Array, weights: Array) -> float:
    return float((values * weights).sum() / weights.sum()) if weights.any() else np.nan


def _accuracy(truth: Target, predictions: Array, among: Array | bool = True) -> float:
    return _mean(class_probabilities(predictions).argmax(axis=1) == truth.values, truth.weights * among)


def mean_concordance(truth: Target, predictions: Array) -> float:
    """With many classes, the mean over those present of one against the rest."""
    areas = np.array([concordance(*pair) for pair in zip(orderings(truth), predictions.T, strict=True)])
    return _mean(np.nan_to_num(areas), ~np.isnan(areas))


def _squared_error(truth: Target, predictions: Array) -> float:
    return _mean(((as_outputs(truth) - predictions) ** 2).sum(axis=1), truth.weights)


def _r_squared(truth: Target, predictions: Array) -> float:
    if np.ptp(truth.values) == 0:
        return np.nan
    return 1 - _squared_error(truth, predictions) / _squared_error(truth, uninformed(truth, len(predictions)))


SURVIVAL: Metrics = {"c_index": mean_concordance}
REGRESSION: Metrics = {
    "rmse": lambda truth, predictions: _squared_error(truth, predictions) ** 0.5,
    "mae": lambda truth, predictions: _mean(np.abs(truth.values - predictions[:, 0]), truth.weights),
    "r_squared": _r_squared,
}
MANY_CLASSES: Metrics = {
    "error_rate": lambda truth, predictions: 1 - _accuracy(truth, predictions),
    "auc": mean_concordance,
    "brier": _squared_error,
}
TWO_CLASSES: Metrics = MANY_CLASSES | {
    "sensitivity": lambda truth, predictions: _accuracy(truth, predictions, truth.values == 1),
    "specificity": lambda truth, predictions: _accuracy(truth, predictions, truth.values == 0),
}


def metrics_for(truth: Target) -> Metrics:
    return SURVIVAL if truth.is_survival else {0: REGRESSION, 2: TWO_CLASSES}.get(truth.classes, MANY_CLASSES)


def uninformed(training: Target, rows: int) -> Array:
    """The training mean, as the prediction for every row."""
    return np.tile(np.average(as_outputs(training), axis=0, weights=training.weights), (rows, 1))


def score(
    truth: Target, predictions: Array, training: Target, folds: Array | None = None
) -> list[tuple[str, float, float]]:
    """Each metric's name, value and baseline, over the rows that have a prediction.

    Rows are ranked only within `folds`: a fold with many cases is predicted by a fit that saw few.
    """
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    scored, baseline, scores = truth.take(rows), uninformed(training, len(rows)), []
    for name, metric in metrics_for(truth).items():
        value = metric(scored, predictions[rows])
        if folds is not None and metric is mean_concordance:
            parts = [rows[folds[rows] == fold] for fold in range(folds.max() + 1)]
            areas = np.array([metric(truth.take(part), predictions[part]) for part in parts])
            value = _mean(np.nan_to_num(areas), ~np.isnan(areas) * np.bincount(folds, truth.weights))
        scores.append((name, value, metric(scored, baseline)))
    return scores


def confusion(truth: Target, predictions: Array) -> Array:
    """Counts of rows by observed class (rows) and predicted class (columns)."""
    cells = truth.values.astype(int) * truth.classes + class_probabilities(predictions).argmax(axis=1)
    return np.bincount(cells[~np.isnan(predictions[:, 0])], minlength=truth.classes**2).reshape(truth.classes, -1)
