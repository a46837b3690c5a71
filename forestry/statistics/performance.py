"""A model's scores on some rows."""

from typing import NamedTuple

import numpy as np

from forestry.responses.metrics import class_probabilities, mean_concordance, weighted_mean
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.design import Design
from forestry.study.study import Study


class Assessment(NamedTuple):
    """Predictions beside what they predict."""

    truth: Response
    design: Design
    predictions: Array  # (rows, outputs), with NaN where there is none
    folds: Array | None = None  # if they are cross-validated

    def take(self, rows: Array) -> "Assessment":
        folds = None if self.folds is None else self.folds[rows]
        return Assessment(self.truth.take(rows), self.design.take(rows), self.predictions[rows], folds)

    def predicted(self) -> "Assessment":
        """Only the rows that have a prediction."""
        return self.take(np.flatnonzero(~np.isnan(self.predictions[:, 0])))


class Score(NamedTuple):
    metric: str
    value: float
    baseline: float


def score(assessment: Assessment, training: Study) -> list[Score]:
    """Rows are ranked only within folds: a fold with many cases is predicted by a fit that saw few."""
    truth, design, predictions, folds = assessment = assessment.predicted()
    baseline = training.response.uninformed(training.design.weights, len(truth))
    scores = []
    for name, metric in truth.metrics.items():
        value = metric(truth, predictions, design.weights)
        if folds is not None and metric is mean_concordance:
            parts = [assessment.take(np.flatnonzero(folds == fold)) for fold in range(folds.max() + 1)]
            areas = np.array([metric(part.truth, part.predictions, part.design.weights) for part in parts])
            value = weighted_mean(np.nan_to_num(areas), ~np.isnan(areas) * np.bincount(folds, design.weights))
        scores.append(Score(name, value, metric(truth, baseline, design.weights)))
    return scores


def confusion(assessment: Assessment) -> Array:
    """Counts of rows by observed class (rows) and predicted class (columns)."""
    truth, _, predictions, _ = assessment.predicted()
    classes = len(truth.labels)
    cells = truth.values.astype(int) * classes + class_probabilities(predictions).argmax(axis=1)
    return np.bincount(cells, minlength=classes**2).reshape(classes, -1)
