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
from forestry.statistics.spreads import Spreads
from forestry.study.values import TermColumns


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
        drawn = estimate(self._drawn, self._codes(data), levels)
        return self._table(plain_numbers(levels), self._as_response(drawn, data), data)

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
        lower, upper = quantile_forest.quantiles(self._drawn, self._codes(data), levels).T
        margins = np.maximum(margin, (lower - upper) / 2)
        limits = np.column_stack([lower - margins, upper + margins])
        return self._table(["lower", "upper"], self._as_response(limits, data), data)

    def _count_quantiles(self, data: Any, levels: Array) -> Array:
        held_out = self._forest.held_out.predicted().scored()
        return negative_binomial_quantiles(self._means(data)[:, 0], levels, held_out)

    @cached_property
    def _spreads(self) -> Spreads:
        return Spreads(self._forest.ensemble)

    @cached_property
    def _drawn(self) -> Ensemble:
        is_adjusted = self._forest.covariates is not None
        forest = self._spreads.on_standardised_errors() if is_adjusted else self._forest.ensemble
        return quantile_forest.with_drawn_leaves(forest)

    def _codes(self, data: Any) -> Array | None:
        forest = self._forest
        if data is None:
            forest.refuse_if_selected("An out-of-bag prediction")
            return None
        return forest.predictor.used_encoding.encode(forest.predictor.read(as_frame(data)), forest.threads)

    def _means(self, data: Any) -> Array:
        forest = self._forest
        return forest.held_out.predictions if data is None else forest.predictor.predict(as_frame(data), forest.threads)

    def _as_response(self, drawn: Array, data: Any) -> Array:
        """With covariates, what was drawn are standardised errors."""
        training = self._forest.training
        if self._forest.covariates is None:
            return drawn
        values = (
            training.values if data is None else training.encoding.only(self._spreads.variables).read(as_frame(data))
        )
        spreads = self._spreads.of(TermColumns(training.encoding, values), len(drawn))
        return np.clip(self._means(data) + spreads * drawn, *self._forest.scaling.limits)

    def _refuse_sets(self) -> None:
        if self._forest.training.design.keeps_sets_whole:
            raise ForestryError(
                "Quantiles and intervals cannot allow for a new matched set's own level. Fit with the sets in "
                "cluster()."
            )

    def _table(self, names: list[str], results: Array, data: Any) -> pl.DataFrame:
        return as_table(names, self._forest.training.on_all_rows(results) if data is None else results)
