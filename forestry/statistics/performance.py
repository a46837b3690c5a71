"""How good predictions are. A prediction is a row: a value, the positive class's probability, or all classes'."""

from collections.abc import Callable

import numpy as np

from forestry.runtime.kernels import Array


def as_outputs(y: Array, outputs: int) -> Array:
    """(rows, outputs): the response in the form of a perfect prediction."""
    return y[:, None] if outputs == 1 else (y[:, None] == np.arange(outputs)).astype(float)


def class_probabilities(predictions: Array) -> Array:
    return np.hstack([1 - predictions, predictions]) if predictions.shape[1] == 1 else predictions


def midranks(values: Array) -> Array:
    _, runs, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[runs]


def _correct(y: Array, predictions: Array) -> Array:
    return class_probabilities(predictions).argmax(axis=1) == y


def _recall(y: Array, predictions: Array, label: int) -> float:
    return float(_correct(y, predictions)[y == label].mean()) if (y == label).any() else np.nan


def _auc(y: Array, predictions: Array) -> float:
    """With many classes, the mean over classes of one against the rest."""
    areas = []
    for members, scores in zip(as_outputs(y, predictions.shape[1]).T == 1, predictions.T, strict=True):
        inside, outside = float(members.sum()), float((~members).sum())
        if inside and outside:
            # Rounded, so that scores which differ only by the order of a sum still tie.
            areas.append((midranks(scores.round(12))[members].sum() / inside - (inside + 1) / 2) / outside)
    return float(np.mean(areas)) if areas else np.nan


def _squared_error(y: Array, predictions: Array) -> float:
    return float(((as_outputs(y, predictions.shape[1]) - predictions) ** 2).sum(axis=1).mean())


Metrics = dict[str, Callable[[Array, Array], float]]

REGRESSION: Metrics = {
    "rmse": lambda y, predictions: _squared_error(y, predictions) ** 0.5,
    "mae": lambda y, predictions: np.abs(y - predictions[:, 0]).mean(),
    "r_squared": lambda y, predictions: 1 - _squared_error(y, predictions) / y.var() if y.var() else np.nan,
}
MANY_CLASSES: Metrics = {
    "error_rate": lambda y, predictions: 1 - _correct(y, predictions).mean(),
    "auc": _auc,
    "brier": _squared_error,
}
TWO_CLASSES: Metrics = MANY_CLASSES | {
    "sensitivity": lambda y, predictions: _recall(y, predictions, 1),
    "specificity": lambda y, predictions: _recall(y, predictions, 0),
}


def score(y: Array, predictions: Array, training_y: Array, classes: int) -> list[tuple[str, float, float]]:
    """Each metric's value, and its baseline: the value for predicting the training mean in every row."""
    metrics = REGRESSION if classes == 0 else TWO_CLASSES if classes == 2 else MANY_CLASSES
    mean = as_outputs(training_y, predictions.shape[1]).mean(axis=0)
    uninformed = np.broadcast_to(mean, predictions.shape)
    return [
        (name, float(metric(y, predictions)), float(metric(y, uninformed)))
        for name, metric in metrics.items()
    ]


def confusion(y: Array, predictions: Array, classes: int) -> Array:
    """Counts by observed class (rows) and predicted class (columns)."""
    cells = y.astype(int) * classes + class_probabilities(predictions).argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)
