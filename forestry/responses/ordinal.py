"""Classes in order: ordered(y). Splits and tests read their ranks, and leaves hold their shares."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import polars as pl

from forestry.data.encoding.bins import MAX_BINS
from forestry.data.formulas.formula import Variables
from forestry.engine.perturbation import Changes
from forestry.engine.records import VARIANCE, Target, Trees, number_target
from forestry.engine.routing import Visits
from forestry.errors import ForestryError, listing
from forestry.metrics import accuracy, impurity, tree_errors
from forestry.metrics.estimate import Estimate, Scale, Scored, mean_estimate
from forestry.regression.families import Family
from forestry.regression.ordinal import CumulativeLogit
from forestry.regression.rank_scores import normal_scores
from forestry.responses.classes import Classes, learn_classes
from forestry.responses.response import MeanError
from forestry.runtime.kernels import Array


def ranked_probability_score(scored: Scored) -> Estimate:
    """The mean Brier score over the cuts between classes (Epstein 1969)."""
    truth = scored.truth
    errors = truth.as_errors(truth.as_outputs(scored.weights) - scored.predictions)[:, :-1]
    return mean_estimate((errors**2).mean(axis=1), scored.weights, Scale.POSITIVE, largest=1.0)


@dataclass(frozen=True)
class Ordinal(Classes):
    metrics: ClassVar = {
        "rps": ranked_probability_score,
        "scaled_rps": partial(accuracy.skill, ranked_probability_score),
        **Classes.metrics,
    }
    headline_metric = "scaled_rps"
    compared_metrics = ("rps", *Classes.compared_metrics)
    error_metric = "rps"
    cart_splits: ClassVar = {"variance": VARIANCE}
    refills_leaves = True

    def robust_outputs(self, weights: Array) -> Array:
        """Normal scores predicted real data better than mid-ranks did, and as well as equal steps."""
        return normal_scores(self.values)[:, None]

    @property
    def tested_family_type(self) -> type[Family]:
        return CumulativeLogit

    def split_residuals(self, residuals: Array) -> Array:
        return residuals @ np.arange(len(self.classes), dtype=float)[:, None]

    def as_errors(self, differences: Array) -> Array:
        """Those of the shares up to each class."""
        return np.cumsum(differences, axis=1)

    def target(self, weights: Array) -> Target:
        return number_target(normal_scores(self.values), weights)

    def scorer(self, weights: Array) -> tree_errors.Scorer:
        def rises(trees: Trees, visits: Visits, changes: Changes) -> tuple[Array, float]:
            by_cut = [
                tree_errors.squared_error_rises(below, weights, cut_trees, visits, changes)
                for below, cut_trees in self._cuts(trees)
            ]
            return np.mean([rise for rise, _ in by_cut], axis=0), by_cut[0][1]

        return rises

    def tree_losses(self, weights: Array, trees: Trees, visits: Visits) -> Array:
        by_cut = [tree_errors.tree_errors(below, weights, cut_trees, visits) for below, cut_trees in self._cuts(trees)]
        return np.mean(by_cut, axis=0)

    def _cuts(self, trees: Trees) -> list[tuple[Array, Trees]]:
        """For each cut between classes: which rows are below it, and the trees that predict that."""
        shares_below = np.cumsum(trees.leaves, axis=1)
        return [
            ((self.values <= cut).astype(float), trees._replace(leaves=shares_below[:, [cut]].copy()))
            for cut in range(len(self.classes) - 1)
        ]

    def split_scorer(self, weights: Array, criterion: int) -> impurity.SplitScorer:
        return partial(impurity.number_scores, impurity.moments(normal_scores(self.values), weights))

    def error(self, predictions: Array, weights: Array) -> MeanError:
        score = ranked_probability_score(Scored(self, predictions, weights))
        return MeanError(score.value, math.hypot(*score.influences))

    def smooth_error(self, predictions: Array, weights: Array) -> float:
        return self.error(predictions, weights).value

    def description(self) -> str:
        return super().description().replace("Classification", "Ordered classes", 1)


def learn_ordinal(variable: Variables, frame: pl.DataFrame, classes: pl.Series, positive: object) -> Classes:
    """Two classes are in order anyway."""
    if len(classes) > 2 and classes.dtype in (pl.String, pl.Categorical):
        raise ForestryError(
            f"The response {classes.name} is text, whose order is unknown: it has {listing(classes.to_list())}. "
            "Cast the column to a pl.Enum, or an ordered pandas categorical, with the classes from lowest to highest."
        )
    if len(classes) >= MAX_BINS:
        raise ForestryError(
            f"The response {classes.name} has {len(classes):,} classes; the limit is {MAX_BINS - 1}. "
            "Merge classes or, if it is an amount, leave ordered() out."
        )
    response = learn_classes(variable, frame, classes, positive)
    return response if len(classes) == 2 else Ordinal(variable, response.values, response.classes)
