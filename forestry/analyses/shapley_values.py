"""A forest's predictions, taken apart by Shapley values."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forestry.data.frames import as_frame
from forestry.engine.streams import subsample
from forestry.errors import ForestryError
from forestry.forests.blend import Blend, blended
from forestry.forests.regression import Regression
from forestry.models.forest import FittedForest
from forestry.runtime.kernels import Array
from forestry.statistics.shapley import MEAN_ROWS, Explainer, Shapley, rescaled
from forestry.study.values import TermColumns
from forestry.terms.rules import RowsOf, Table

MAX_CELLS = 2**25  # rows x variables x classes; as a table, about 3 GB
MAX_VISITS = 20_000_000_000  # training rows x splits x classes: about 20 seconds
INTERCEPT = "(intercept)"
COVARIATES = "(covariates)"
_FIRST_VARIABLE = 2  # among the shares of a prediction


class Part(NamedTuple):
    """A share of the prediction that belongs to no variable."""

    term: str
    kind: str
    contributions: Array  # (rows, outputs)


class Explained(NamedTuple):
    """For each row, the parts and the variables' contributions add up to the prediction."""

    rows: Array  # in the user's frame
    parts: list[Part]  # the intercept first
    values: pl.DataFrame  # of the variables that the model uses
    contributions: Array  # (rows, those variables, outputs)


class ShapleyValues:
    """A forest's Shapley values for the rows of `data` or, without any, for the training rows out of bag."""

    def __init__(self, forest: FittedForest) -> None:
        self._forest = forest
        self._training = forest.training

    def explained(self, data: Any, sample: bool = False) -> Explained:
        """The values as arrays. With `sample`, for only as many rows as a plot needs."""
        forest = self._forest
        if data is None:
            forest.refuse_if_selected("An out-of-bag explanation")
            # A plot shows everyone, and a table has each of the user's rows once.
            frame_rows = self._training.frame_rows
            is_shown = sample | (np.diff(frame_rows, prepend=-1) > 0)
            variables = self._variables([fold.fit.regression for fold in forest.blend.folds] if forest.blend else [])
            rows = self._affordable(np.flatnonzero(forest.ensemble.out_of_bag_counts * is_shown), variables, sample)
            self._refuse_if_slow(0 if sample else len(rows))
            values = self._training.values[rows, variables.tolist()]
            offsets = forest.ensemble.held_out_offsets
            offsets = None if offsets is None else offsets[rows]
            shares = self._of_trees(self._explainer.out_of_bag(rows), len(rows), variables, offsets)
            if forest.blend is not None:
                self._blend_held_out(forest.blend, shares, rows, variables, offsets)
            rows = frame_rows[rows]
        else:
            frame = as_frame(data)
            variables = self._variables([forest.regression] if forest.regression else [])
            rows = self._affordable(np.arange(frame.height), variables, sample)
            values = forest.predictor.read(frame[rows] if len(rows) < frame.height else frame)
            offsets = forest.predictor.offsets(values)
            codes = forest.predictor.used_encoding.encode(values, forest.threads)
            blocks = self._explainer.of_new_rows(codes[self._explainer.variables])
            shares = self._of_trees(blocks, len(rows), variables, offsets)
            if forest.regression is not None:
                table = TermColumns(self._training.encoding, values, codes)
                own = self._of_regression(forest.regression, table, len(rows), variables, offsets)
                shares = blended(shares, own, forest.regression_weight)
            values = values[:, [self._training.variables.names[j] for j in variables.tolist()]]

        intercepts = Part(INTERCEPT, "intercept", shares[:, 0])
        contributions = shares[:, _FIRST_VARIABLE:]
        if forest.covariates is None:
            return Explained(rows, [intercepts], values, contributions)
        count = np.count_nonzero(variables < len(self._training.names))
        of_covariates = Part(COVARIATES, "covariates", shares[:, 1] + contributions[:, count:].sum(axis=1))
        return Explained(rows, [intercepts, of_covariates], values[:, :count], contributions[:, :count])

    def _variables(self, regressions: list[Regression]) -> Array:
        """Those of the trees and of these regressions."""
        return reduce(np.union1d, [each.model.variables for each in regressions], self._explainer.variables)

    def _of_trees(self, blocks: Iterator[Shapley], rows: int, variables: Array, offsets: Array | None) -> Array:
        outputs = self._training.response.outputs
        baselines = np.empty((rows, outputs))
        contributions = np.zeros((rows, len(variables), outputs))
        places = np.searchsorted(variables, self._explainer.variables)
        start = 0
        for block in blocks:
            span = slice(start, start + len(block.rows))
            baselines[span] = block.baselines
            contributions[span, places] = block.contributions
            start = span.stop
        return self._shares(self._forest.ensemble.scaled, baselines, contributions, offsets)

    def _of_regression(
        self, regression: Regression, table: Table, rows: int, variables: Array, offsets: Array | None
    ) -> Array:
        """A variable's Shapley value in an additive link is its own term, less that term's mean."""
        model = regression.model
        contributions = np.zeros((rows, len(variables), len(model.intercepts)))
        contributions[:, np.searchsorted(variables, model.variables)] = model.contributions(table, rows)
        predict = partial(regression.predictions, self._training.response)
        shares = self._shares(predict, np.tile(model.intercepts, (rows, 1)), contributions, offsets)
        if offsets is None and len(model.variables):
            gaps = self._curvature_gaps(regression)
            shares[:, 0] += gaps.sum(axis=0)
            shares[:, _FIRST_VARIABLE + np.searchsorted(variables, model.variables)] -= gaps
        return shares

    def _curvature_gaps(self, regression: Regression) -> Array:
        """(variables, outputs): how far the mean prediction is above that of the mean link, shared out by variance."""
        study = self._training.study
        rows = subsample(len(study), MEAN_ROWS, 0)
        weights = study.design.weights[rows]
        model = regression.model
        parts = model.contributions(RowsOf(study.values, rows), len(rows))
        predictions = regression.predictions(study.response, model.intercepts + parts.sum(axis=1))
        gap = np.average(predictions, 0, weights) - regression.predictions(study.response, model.intercepts[None])
        variances = (parts**2).sum(axis=(0, 2)) + 1e-300
        return gap * variances[:, None] / variances.sum()

    def _blend_held_out(
        self, blend: Blend, shares: Array, rows: Array, variables: Array, offsets: Array | None
    ) -> None:
        """In place: each row's shares by the trees, with those by the regression that did not see it."""
        for number, fold in enumerate(blend.folds):
            places = np.flatnonzero(blend.recipe.folds[rows] == number)
            table = RowsOf(self._training.study.values, rows[places])
            own_offsets = None if offsets is None else offsets[places]
            own = self._of_regression(fold.fit.regression, table, len(places), variables, own_offsets)
            shares[places] = blended(shares[places], own, fold.weight)

    def _shares(
        self, predict: Callable[..., Array], baselines: Array, contributions: Array, offsets: Array | None
    ) -> Array:
        """(rows, 2 + variables, outputs): the intercept, the covariates and the variables, as parts of a prediction."""
        starts = intercepts = predict(baselines, offsets)
        totals = predict(baselines + contributions.sum(axis=1), offsets) - starts
        if (fitted_offsets := self._fitted_offsets) is not None:
            intercepts = predict(baselines, fitted_offsets.mean(axis=0))
        if contributions.shape[2] < totals.shape[1]:  # ordered classes have one link, which moves each its own way
            contributions = np.stack([rescaled(contributions, total[:, None])[:, :, 0] for total in totals.T], axis=2)
        by_variable = rescaled(contributions, totals)
        return np.concatenate([intercepts[:, None], (starts - intercepts)[:, None], by_variable], axis=1)

    @cached_property
    def _fitted_offsets(self) -> Array | None:
        return self._forest.ensemble.offsets(self._training.study)

    def table(self, data: Any) -> pl.DataFrame:
        rows, parts, values, by_variable = self.explained(data)
        terms = pl.DataFrame(
            [(part.term, part.kind, None) for part in parts] + [(name, "variable", name) for name in values.columns],
            dict.fromkeys(["term", "kind", "variable"], pl.String),
            orient="row",
        )
        outputs = self._training.response.outputs
        if outputs > 1:
            classes = pl.DataFrame({"class": self._training.response.output_labels})
            terms = terms.join(classes, how="cross", maintain_order="left_right")
        numbers = np.hstack([np.ones((len(rows), len(parts))), self._as_numbers(values, len(rows))])
        contributions = np.concatenate([*(part.contributions[:, None] for part in parts), by_variable], axis=1)
        return terms[np.tile(np.arange(terms.height), len(rows))].select(
            pl.Series("row", rows.repeat(terms.height)),
            pl.all(),
            pl.Series("value", numbers.repeat(outputs), nan_to_null=True),
            pl.Series("contribution", contributions.ravel()),
        )

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._forest.ensemble)

    def _affordable(self, rows: Array, variables: Array, sample: bool) -> Array:
        row_cells = (1 + len(variables)) * self._training.response.outputs
        most = max(1, MAX_CELLS // row_cells)
        if sample:
            return np.sort(subsample(rows, min(most, MEAN_ROWS), self._forest.seed))
        if len(rows) > most:
            raise ForestryError(
                f"Explaining {len(rows):,} rows would give {len(rows) * row_cells:,} values; the limit is "
                f"{MAX_CELLS:,}. Pass at most {most:,} rows at a time, or use importance('shapley')."
            )
        return rows

    def _refuse_if_slow(self, rows: int) -> None:
        """A row visits every split, and a forest of more rows has more, so all rows cost their square."""
        splits = len(self._forest.ensemble.trees.splits) * self._training.response.outputs
        if rows * splits > MAX_VISITS:
            raise ForestryError(
                f"Explaining all {rows:,} training rows would take minutes or hours. Pass the rows that you need, "
                f"as in explain(data.sample({max(1, MAX_VISITS // splits // 2)})), or use importance('shapley')."
            )

    def _as_numbers(self, values: pl.DataFrame, rows: int) -> Array:
        """(rows, variables), with NaN for labels, dates and missing values."""
        numbers = np.full((rows, values.width), np.nan)
        is_measured = dict(zip(self._training.variables.names, self._training.encoding.measured, strict=True))
        measured = np.flatnonzero([is_measured[name] for name in values.columns])
        if len(measured):
            numbers[:, measured] = values[:, measured.tolist()].cast(pl.Float64).to_numpy()
        return numbers
