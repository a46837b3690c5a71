"""A model's scores on some rows, with intervals, and the difference between two models'."""

from functools import partial
from typing import NamedTuple

import numpy as np

from forestry.forests.ensemble import Ensemble
from forestry.responses.concordance import Ordering, count_pairs
from forestry.responses.figures import Figure, Metric, PairCounter, Scored
from forestry.responses.metrics import called_classes
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.statistics.intervals import interval, uncertainty
from forestry.statistics.out_of_bag_pairs import OutOfBagPairs
from forestry.study.design import Design
from forestry.study.study import Study

# Held-out rows help to predict one another, so their errors are correlated (Bates et al. 2024). That can double a
# variance, as it does for two models that differ by noise alone. One model's factor is from the calibration study.
_HELD_OUT_INFLATION = 1.15
_HELD_OUT_DIFFERENCE_INFLATION = 2**0.5


class Assessment(NamedTuple):
    """Predictions beside what they predict."""

    truth: Response
    design: Design
    predictions: Array  # (rows, outputs), with NaN where there is none
    folds: Array | None = None  # if they are cross-validated
    forest: Ensemble | None = None  # if they are out of bag
    rows: Array | None = None  # and then, which of the forest's rows these are

    @property
    def is_held_out(self) -> bool:
        return self.folds is not None or self.forest is not None

    @property
    def inflation(self) -> float:
        return _HELD_OUT_INFLATION if self.is_held_out else 1.0

    def take(self, rows: Array) -> "Assessment":
        return Assessment(
            self.truth.take(rows),
            self.design.take(rows),
            self.predictions[rows],
            None if self.folds is None else self.folds[rows],
            self.forest,
            None if self.rows is None else self.rows[rows],
        )

    def predicted(self) -> "Assessment":
        """Only the rows that have a prediction."""
        return self.take(np.flatnonzero(~np.isnan(self.predictions[:, 0])))

    def scored(self, threshold: float = 0.5) -> Scored:
        """For the metrics. Every row must have a prediction."""
        counter: PairCounter | None = None
        if self.forest is not None and self.rows is not None:
            counter = OutOfBagPairs(self.forest, self.rows)
        elif self.folds is not None:
            counter = partial(_count_within_folds, self.folds, self.predictions)
        return Scored(self.truth, self.predictions, self.design.weights, threshold, counter)


def out_of_bag(forest: Ensemble) -> Assessment:
    study = forest.study
    return Assessment(study.response, study.design, forest.out_of_bag, forest=forest, rows=np.arange(len(study)))


def _count_within_folds(folds: Array, predictions: Array, ordering: Ordering, output: int) -> Array:
    """A fold with many cases is predicted by a fit that saw few, so rows of different folds cannot be compared."""
    counts = np.zeros((2, len(folds)))
    for fold in np.unique(folds):
        rows = np.flatnonzero(folds == fold)
        fold_weight = ordering.weights[rows].sum()  # a fold counts by its rows, and not by its pairs
        counts[:, rows] = count_pairs(ordering.take(rows), predictions[rows, output]) / (fold_weight or 1)
    return counts


class Score(NamedTuple):
    metric: str
    value: float
    baseline: float
    lower: float
    upper: float


def score(assessment: Assessment, training: Study, level: float = 0.95, threshold: float = 0.5) -> list[Score]:
    assessment = assessment.predicted()
    scored = assessment.scored(threshold)
    uninformed = training.response.uninformed(training.design.weights, len(scored.truth))
    baseline = scored._replace(predictions=uninformed, pair_counter=None)
    scores = []
    for name, metric in assessment.truth.metrics.items():
        figure = metric(scored)
        limits = interval(figure, assessment.design, level, assessment.inflation)
        scores.append(Score(name, figure.value, metric(baseline).value, *limits))
    return scores


class Difference(NamedTuple):
    metric: str
    difference: float
    lower: float
    upper: float
    p_value: float


def differences(first: Assessment, second: Assessment, metrics: dict[str, Metric], level: float) -> list[Difference]:
    """The second's figures less the first's, on the rows that both predict."""
    from scipy.special import stdtr

    rows = np.flatnonzero(~np.isnan(first.predictions[:, 0] + second.predictions[:, 0]))
    design = first.design.take(rows)
    pair = first.take(rows).scored(), second.take(rows).scored()
    inflation = _HELD_OUT_DIFFERENCE_INFLATION if first.is_held_out else 1.0
    found = []
    for name, metric in metrics.items():
        before, after = map(metric, pair)
        change = Figure(after.value - before.value, after.influences - before.influences)
        spread = uncertainty(change, design, inflation)
        p_value = 2 * stdtr(spread.df, -abs(change.value) / spread.std_error) if spread.std_error else 1.0
        limits = interval(change, design, level, inflation)
        found.append(Difference(name, change.value, *limits, np.nan if np.isnan(change.value) else p_value))
    return found


def confusion(assessment: Assessment, threshold: float) -> Array:
    """Counts of rows by observed class (rows) and predicted class (columns)."""
    assessment = assessment.predicted()
    classes = len(assessment.truth.labels)
    cells = assessment.truth.values.astype(int) * classes + called_classes(assessment.predictions, threshold)
    return np.bincount(cells, minlength=classes**2).reshape(classes, -1)
