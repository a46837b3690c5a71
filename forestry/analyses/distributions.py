"""What a forest says of a row's whole distribution: quantiles and intervals."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestry import options
from forestry.analyses.tables import as_table, plain_numbers
from forestry.data.frames import as_frame
from forestry.errors import ForestryError
from forestry.forests.ensemble import Ensemble
from forestry.models.forest import FittedForest
from forestry.runtime.kernels import Array
from forestry.statistics import quantiles as quantile_forest


class Distributions:
    """Of the rows of `data` or, without any, of the training rows out of bag."""

    def __init__(self, forest: FittedForest) -> None:
        self._forest = forest
        self._response = forest.training.response

    def quantiles(self, data: Any, quantiles: Any) -> pl.DataFrame:
        self._response.require("predict_quantiles()", "regression")
        levels = options.numbers("quantiles", quantiles, 0, 1)
        is_plain = self._forest.ensemble.recipe.stretch == 1
        estimate = quantile_forest.quantiles if is_plain else quantile_forest.calibrated_quantiles
        found = estimate(self._drawn, self._codes(data), levels)
        return self._table(plain_numbers(levels), found, data)

    def interval(self, data: Any, level: float) -> pl.DataFrame:
        self._response.require("predict_interval()", "regression")
        self._forest.refuse_if_selected("An interval")
        margin = quantile_forest.interval_margin(self._drawn, level)
        if margin == np.inf:
            raise ForestryError(f"Too few rows are out of bag to calibrate level={level}. Lower it.")
        levels = quantile_forest.central_levels(level)
        lower, upper = quantile_forest.quantiles(self._drawn, self._codes(data), levels).T
        margins = np.maximum(margin, (lower - upper) / 2)
        return self._table(["lower", "upper"], np.column_stack([lower - margins, upper + margins]), data)

    @cached_property
    def _drawn(self) -> Ensemble:
        return quantile_forest.with_drawn_leaves(self._forest.ensemble)

    def _codes(self, data: Any) -> Array | None:
        if data is None:
            self._forest.refuse_if_selected("An out-of-bag prediction")
            return None
        encoding = self._forest.predictor.used_encoding
        return encoding.encode(encoding.read(as_frame(data)), self._forest.threads)

    def _table(self, names: list[str], results: Array, data: Any) -> pl.DataFrame:
        return as_table(names, self._forest.training.on_all_rows(results) if data is None else results)
