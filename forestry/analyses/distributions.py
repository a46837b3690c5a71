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
from forestry.statistics.spreads import Spreads, with_response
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
    def _errors(self) -> Array:
        return np.nan_to_num(self._response.values - self._centres(None)[:, 0])

    @cached_property
    def _spreads(self) -> Spreads:
        return Spreads(self._forest.ensemble, self._errors)

    @cached_property
    def _drawn(self) -> Ensemble:
        forest = self._forest.ensemble
        if self._is_centred:
            forest = with_response(forest, self._errors / self._spreads_of(None, len(self._errors))[:, 0])
        return quantile_forest.with_drawn_leaves(forest)

    @property
    def _is_centred(self) -> bool:
        """Are errors drawn from the leaves, and not the response itself?"""
        return self._forest.covariates is not None or self._forest.regression is not None

    def _codes(self, data: Any) -> Array | None:
        forest = self._forest
        if data is None:
            forest.refuse_if_selected("An out-of-bag prediction")
            return None
        return forest.predictor.used_encoding.encode(forest.predictor.read(as_frame(data)), forest.threads)

    def _means(self, data: Any) -> Array:
        forest = self._forest
        if data is None:
            return forest.ensemble.out_of_bag if forest.blend is None else forest.blend.held_out
        return forest.predictor.predict(as_frame(data), forest.threads)

    def _centres(self, data: Any) -> Array:
        """What the draws are added to: with covariates the prediction, and otherwise the regression's share of it."""
        forest = self._forest
        if forest.covariates is not None or forest.blend is None:
            return self._means(data)
        if data is None:
            return forest.blend.weight * forest.blend.held_out_regression
        values = forest.predictor.used_encoding.read(as_frame(data))
        table = TermColumns(forest.training.encoding, values)
        return forest.blend.weight * forest.blend.regression.predict(self._response, table, values.height, None)

    def _spreads_of(self, data: Any, rows: int) -> Array:
        training = self._forest.training
        if self._forest.covariates is None:
            return np.ones((rows, 1))
        values = (
            training.values if data is None else training.encoding.only(self._spreads.variables).read(as_frame(data))
        )
        return self._spreads.of(TermColumns(training.encoding, values), rows)

    def _as_response(self, drawn: Array, data: Any) -> Array:
        if not self._is_centred:
            return drawn
        limits = (self._forest.regression or self._forest.scaling).limits
        found = np.clip(self._centres(data) + self._spreads_of(data, len(drawn)) * drawn, *limits)
        return found if (self._response.values % 1).any() else found.round()

    def _refuse_sets(self) -> None:
        if self._forest.training.design.keeps_sets_whole:
            raise ForestryError(
                "Quantiles and intervals cannot allow for a new matched set's own level. Fit with the sets in "
                "cluster()."
            )

    def _table(self, names: list[str], results: Array, data: Any) -> pl.DataFrame:
        return as_table(names, self._forest.training.on_all_rows(results) if data is None else results)
