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
from forestry.statistics.count_quantiles import negative_binomial_quantiles


class Distributions:
    """A forest's quantiles and intervals for the rows of `data` or, without any, for the training rows out of bag."""

    def __init__(self, forest: FittedForest) -> None:
        self._forest = forest
        self._response = forest.training.response

    def quantiles(self, data: Any, quantiles: Any) -> pl.DataFrame:
        self._response.require("predict_quantiles()", "regression")
        self._refuse_sets()
        levels = options.numbers("quantiles", quantiles, 0, 1)
        if self._response.family_type.is_multiplicative:
            return self._table(plain_numbers(levels), self._count_quantiles(data, levels), data)
        is_plain = self._forest.ensemble.recipe.stretch == 1
        estimate = quantile_forest.quantiles if is_plain else quantile_forest.calibrated_quantiles
        codes, offsets = self._read(data)
        return self._table(plain_numbers(levels), offsets + estimate(self._drawn, codes, levels), data)

    def interval(self, data: Any, level: float) -> pl.DataFrame:
        self._response.require("predict_interval()", "regression")
        self._forest.refuse_if_selected("An interval")
        self._refuse_sets()
        levels = quantile_forest.central_levels(level)
        if self._response.family_type.is_multiplicative:
            return self._table(["lower", "upper"], self._count_quantiles(data, levels), data)
        margin = quantile_forest.interval_margin(self._drawn, level)
        if margin == np.inf:
            raise ForestryError(f"Too few rows are out of bag to calibrate level={level}. Lower it.")
        codes, offsets = self._read(data)
        lower, upper = (offsets + quantile_forest.quantiles(self._drawn, codes, levels)).T
        margins = np.maximum(margin, (lower - upper) / 2)
        return self._table(["lower", "upper"], np.column_stack([lower - margins, upper + margins]), data)

    def _count_quantiles(self, data: Any, levels: Array) -> Array:
        forest = self._forest
        held_out = forest.held_out
        means = held_out.predictions if data is None else forest.predictor.predict(as_frame(data), forest.threads)
        scored = held_out.predicted().scored()
        return negative_binomial_quantiles(means[:, 0], levels, scored)

    @cached_property
    def _drawn(self) -> Ensemble:
        return quantile_forest.with_drawn_leaves(self._forest.ensemble)

    def _read(self, data: Any) -> tuple[Array | None, Array | float]:
        """The codes, and the covariates' part of the prediction, which the trees' draws are added to."""
        forest = self._forest
        if data is None:
            forest.refuse_if_selected("An out-of-bag prediction")
            codes = None
            offsets = forest.ensemble.offsets(forest.training.study)
        else:
            values = forest.predictor.read(as_frame(data))
            codes = forest.predictor.used_encoding.encode(values, forest.threads)
            offsets = forest.predictor.offsets(values)
        return codes, 0.0 if offsets is None else offsets

    def _refuse_sets(self) -> None:
        if self._forest.training.design.keeps_sets_whole:
            raise ForestryError(
                "Quantiles and intervals cannot allow for a new matched set's own level. Fit with the sets as "
                "clusters=, and not after |."
            )

    def _table(self, names: list[str], results: Array, data: Any) -> pl.DataFrame:
        if self._forest.covariates is not None:
            results = np.clip(results, *self._forest.scaling.limits)
        return as_table(names, self._forest.training.on_all_rows(results) if data is None else results)
