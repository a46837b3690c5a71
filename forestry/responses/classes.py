"""A response that is one of some classes. Its values are their indexes."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.data.encoding.categories import places_among
from forestry.data.formulas.formula import Variables
from forestry.data.references import reference_first
from forestry.engine.records import ENTROPY, MISCLASSIFICATION, VARIANCE, Target
from forestry.errors import ForestryError, listing
from forestry.metrics import accuracy, calibration, impurity
from forestry.metrics.concordance import Ordering
from forestry.metrics.estimate import Scored
from forestry.responses.columns import read_column
from forestry.responses.response import MeanError, Response, TreeSize
from forestry.runtime.kernels import Array

MAX_CLASSES = 1_000
_HIGHEST_KNEE = 0.4  # as a share of the class's own; it gave the best calibration slopes on real data
_MOST_NAMED = 20  # classes in a description


@dataclass(frozen=True)
class Classes(Response):
    """Three or more classes, with an output for each."""

    classes: pl.Series  # in the response's own type

    task = "classification"
    metrics: ClassVar = {
        "error_rate": accuracy.error_rate,
        "auc": accuracy.mean_concordance,
        "brier": accuracy.squared_error,
        "calibration_slope": calibration.slope,
    }
    headline_metric = "auc"
    compared_metrics: ClassVar[tuple[str, ...]] = ("error_rate", "auc", "brier")
    error_metric = "error_rate"
    cart_splits: ClassVar = {"gini": VARIANCE, "entropy": ENTROPY, "misclassification": MISCLASSIFICATION}
    families = ("multinomial",)
    outcome_words = "share of the class"

    def read(self, frame: pl.DataFrame) -> Self:
        labels = as_labels(read_column(self.variable, frame))
        indexes = places_among(labels, as_labels(self.classes)).astype(float)
        if np.isnan(indexes).sum() > labels.null_count():
            new = labels.filter(np.isnan(indexes)).drop_nulls().unique().sort()
            raise ForestryError(
                f"{self.name!r} has {listing(new.to_list())}, but the model's classes are {listing(self.labels)}."
            )
        return replace(self, values=indexes)

    @property
    def strata(self) -> Array:
        return self.values.astype(np.uint16)

    @property
    def outputs(self) -> int:
        return len(self.classes)

    def as_outputs(self, weights: Array) -> Array:
        return (self.values[:, None] == np.arange(len(self.classes))[-self.outputs :]).astype(float)

    def orderings(self, weights: Array) -> list[Ordering]:
        return [Ordering(members, members, weights) for members in self.as_outputs(weights).T.copy()]

    def target(self, weights: Array) -> Target:
        return Target(self.values, weights, np.empty(0), len(self.classes))

    @property
    def growing_order(self) -> Array:
        return np.argsort(self.values, kind="stable")

    def default_size(self) -> TreeSize:
        """One row says little about a probability, so leaves grow with the rows that each class has.

        The constants were fitted to cross-validated losses on real data. 0.632 is a bootstrap's share of the rows.
        """
        min_leaf = max(1, round((len(self) / len(self.classes) ** 2 / 50) ** 0.4))
        return TreeSize(min_leaf, 4 * min_leaf - 2, sample_share=0.632)

    def bounded(self, stretched: Array, centre: Array, stretch: float) -> Array:
        if stretch <= 1:
            return stretched
        shares = _bent_above_zero(stretched, centre, stretch)
        return shares / shares.sum(axis=-1, keepdims=True)

    def split_scorer(self, weights: Array, criterion: int) -> impurity.SplitScorer:
        return partial(impurity.class_scores, self.target(weights), criterion)

    def error(self, predictions: Array, weights: Array) -> MeanError:
        rate = accuracy.error_rate(Scored(self, predictions, weights)).value
        return MeanError(rate, math.sqrt(max(0, rate * (1 - rate)) / len(self)))

    def smooth_error(self, predictions: Array, weights: Array) -> float:
        return 1 - accuracy.mean_concordance(Scored(self, predictions, weights)).value

    @property
    def class_series(self) -> pl.Series:
        return self.classes

    @property
    def output_labels(self) -> list[str]:
        return self.labels[-self.outputs :]

    def description(self) -> str:
        counted = self._counted_labels()
        more = f" and {len(counted) - _MOST_NAMED} more" if len(counted) > _MOST_NAMED else ""
        return f"Classification, {', '.join(counted[:_MOST_NAMED])}{more}"

    def effect_words(self, ratio: str | None) -> str:
        return "odds of a class against those without the term"

    @property
    def prediction_words(self) -> str:
        return "probability"

    def as_series(self, predictions: Array) -> pl.Series:
        likeliest = pl.Series(accuracy.called_classes(predictions))
        return self.classes.gather(likeliest.set(pl.Series(np.isnan(predictions[:, 0])), None))

    def _counted_labels(self) -> list[str]:
        sizes = np.bincount(self.strata, minlength=len(self.classes))
        return [f"{label} ({size:,})" for label, size in zip(self.labels, sizes, strict=True)]


@dataclass(frozen=True)
class TwoClasses(Classes):
    """The second class is the positive one, and its probability is the one output."""

    metrics: ClassVar = {
        **{name: Classes.metrics[name] for name in Classes.compared_metrics},
        "sensitivity": accuracy.sensitivity,
        "specificity": accuracy.specificity,
        "ppv": accuracy.positive_predictive_value,
        "npv": accuracy.negative_predictive_value,
        **calibration.METRICS,
    }
    families = ("binomial",)

    @property
    def outputs(self) -> int:
        return 1

    @property
    def growing_order(self) -> Array:
        return np.arange(len(self))

    def bounded(self, stretched: Array, centre: Array, stretch: float) -> Array:
        if stretch <= 1:
            return stretched
        return 1 - _bent_above_zero(1 - _bent_above_zero(stretched, centre, stretch), 1 - centre, stretch)

    def description(self) -> str:
        return f"Classification, {' vs '.join(self._counted_labels())}, positive class {self.labels[1]}"

    def effect_words(self, ratio: str | None) -> str:
        return f"odds of {self.name} = {self.labels[1]}"

    @property
    def prediction_words(self) -> str:
        return self.probability_words(self.labels[1])

    def checked_family(self, family: str | None) -> str:
        return super().checked_family(None if family == "multinomial" else family)


def _bent_above_zero(shares: Array, centre: Array, stretch: float) -> Array:
    """Unchanged down to a knee, and below it an exponential with the same slope. Clipping would tie rows at 0."""
    knee = min(_HIGHEST_KNEE, stretch - 1) * np.maximum(centre, 1e-12)
    return np.where(shares < knee, knee * np.exp(np.minimum(shares / knee - 1, 0)), shares)


def learn_classes(variable: Variables, frame: pl.DataFrame, classes: pl.Series, positive: Any) -> Classes:
    rows = read_column(variable, frame).count()
    if len(classes) > min(MAX_CLASSES, max(2, rows / 2)):
        raise ForestryError(
            f"The response {classes.name!r} has {len(classes):,} classes in {rows:,} rows; the limit is one for every "
            f"two rows, and {MAX_CLASSES:,}. Merge classes or, if it is an amount, make it numeric."
        )
    if positive is not None:
        classes = _positive_last(classes, positive)
    elif len(classes) == 2 and classes.dtype in (pl.String, pl.Categorical):
        classes = _positive_last(classes, reference_first(classes.to_list())[1])
    kind = TwoClasses if len(classes) == 2 else Classes
    return kind(variable, np.empty(0), classes).read(frame)


def _positive_last(classes: pl.Series, positive: Any) -> pl.Series:
    values = classes.to_list()
    if len(values) != 2 or not np.isscalar(positive) or positive not in values:
        raise ForestryError(
            f"positive={positive!r} must be one of two classes; {classes.name!r} has {listing(values)}."
        )
    return classes.reverse() if positive == values[0] else classes
