"""A response that is an amount."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import polars as pl

from forestry.data.formulas.formula import Variables
from forestry.engine.records import VARIANCE, Target, number_target
from forestry.errors import ForestryError
from forestry.metrics import accuracy, calibration
from forestry.regression.rank_scores import normal_scores
from forestry.responses.columns import LARGEST_VALUE, as_numbers, read_column, warn_of_strays
from forestry.responses.response import MeanError, Response, TreeSize
from forestry.runtime.kernels import Array


@dataclass(frozen=True)
class Numbers(Response):
    task = "regression"
    metrics: ClassVar = {
        "rmse": accuracy.root_squared_error,
        "mae": accuracy.absolute_error,
        "r_squared": accuracy.r_squared,
        "calibration_slope": calibration.slope,
        "calibration_intercept": calibration.intercept,
    }
    headline_metric = "r_squared"
    compared_metrics = ("rmse", "mae", "r_squared")
    error_metric = "rmse"
    cart_splits: ClassVar = {"variance": VARIANCE}
    families: ClassVar[tuple[str, ...]] = ("gaussian", "huber", "poisson")
    outcome_words = "mean"

    def read(self, frame: pl.DataFrame) -> Self:
        return replace(self, values=as_numbers(read_column(self.variable, frame)))

    def robust_outputs(self, weights: Array) -> Array:
        return normal_scores(self.values)[:, None]

    def target(self, weights: Array) -> Target:
        return number_target(self.values, weights)

    def default_size(self) -> TreeSize:
        """The constants were fitted to cross-validated losses on real data."""
        min_leaf = max(1, round(math.sqrt(len(self)) / 150))
        return TreeSize(min_leaf, 6 * min_leaf if len(self) >= 30 else 2, sample_share=0.8)

    def error(self, predictions: Array, weights: Array) -> MeanError:
        errors = ((self.as_outputs(weights) - predictions) ** 2).sum(axis=1) * weights / weights.mean()
        return MeanError(errors.mean(), errors.std() / np.sqrt(len(errors)))

    def description(self) -> str:
        return "Regression"

    def effect_words(self, ratio: str | None) -> str:
        return f"{'rate of' if ratio else 'change in'} {self.name}"

    def checked_family(self, family: str | None) -> str:
        if family == "poisson" and (self.values < 0).any():
            raise ForestryError(f"family='poisson' is for counts, but {self.name!r} has negative values.")
        return super().checked_family(family)


def learn_numbers(variable: Variables, frame: pl.DataFrame) -> Numbers:
    response = Numbers(variable, np.empty(0)).read(frame)
    known = response.values[~np.isnan(response.values)]
    if not np.ptp(known) > max(1 / LARGEST_VALUE, 1e-12 * np.abs(known).max()):
        raise ForestryError(f"The response {response.name!r} varies too little for floats. Centre it and rescale it.")
    warn_of_strays(variable, frame)
    return response
