"""A forest's predictions, taken apart by Shapley values."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forestry.data.encoding.encoder import Encoding
from forestry.data.frames import as_frame
from forestry.engine.streams import subsample
from forestry.errors import ForestryError
from forestry.models.forest import FittedForest
from forestry.runtime.kernels import Array
from forestry.statistics.shapley import MEAN_ROWS, Explainer, rescaled

MAX_CELLS = 2**25  # rows x variables x classes; as a table, about 3 GB
INTERCEPT = "(intercept)"
COVARIATES = "(covariates)"


class Part(NamedTuple):
    """A share of the prediction that belongs to no variable."""

    term: str
    kind: str
    contributions: Array  # (rows, outputs)


class Explained(NamedTuple):
    """For each row, the parts and the variables' contributions add up to the prediction."""

    rows: Array  # in the user's frame
    parts: list[Part]  # the intercept first
    values: pl.DataFrame  # of the variables that some tree splits on
    contributions: Array  # (rows, those variables, outputs)


class ShapleyValues:
    """A forest's Shapley values for the rows of `data` or, without any, for the training rows out of bag."""

    def __init__(self, forest: FittedForest) -> None:
        self._forest = forest
        self._training = forest.training

    def explained(self, data: Any, sample: bool = False) -> Explained:
        """The values as arrays. With `sample`, for only as many rows as a plot needs."""
        if data is None:
            self._forest.refuse_if_selected("An out-of-bag explanation")
            # A plot shows everyone, and a table has each of the user's rows once.
            frame_rows = self._training.frame_rows
            is_shown = sample | (np.diff(frame_rows, prepend=-1) > 0)
            rows = self._affordable(np.flatnonzero(self._forest.ensemble.out_of_bag_counts * is_shown), sample)
            values = self._training.values[rows, self._explainer.variables.tolist()]
            blocks = self._explainer.out_of_bag(rows)
            offsets = self._forest.ensemble.held_out_offsets
            offsets = None if offsets is None else offsets[rows]
            rows = frame_rows[rows]
        else:
            frame = as_frame(data)
            rows = self._affordable(np.arange(frame.height), sample)
            values, codes, offsets = self._read(frame[rows] if len(rows) < frame.height else frame)
            blocks = self._explainer.of_new_rows(codes)

        outputs = self._training.response.outputs
        baselines = np.empty((len(rows), outputs))
        contributions = np.empty((len(rows), values.width, outputs))
        start = 0
        for block in blocks:
            span = slice(start, start + len(block.rows))
            baselines[span] = block.baselines
            contributions[span] = block.contributions
            start = span.stop

        scaled = self._forest.ensemble.scaled
        starts = scaled(baselines, offsets)
        predictions = scaled(baselines + contributions.sum(axis=1), offsets)
        contributions = rescaled(contributions, predictions - starts)
        fitted_offsets = self._forest.ensemble.offsets(self._training.study)
        if fitted_offsets is None:
            return Explained(rows, [Part(INTERCEPT, "intercept", starts)], values, contributions)
        intercepts = scaled(baselines, fitted_offsets.mean(axis=0))
        own = np.count_nonzero(self._explainer.variables < len(self._training.names))
        of_covariates = starts - intercepts + contributions[:, own:].sum(axis=1)
        parts = [Part(INTERCEPT, "intercept", intercepts), Part(COVARIATES, "covariates", of_covariates)]
        return Explained(rows, parts, values[:, :own], contributions[:, :own])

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

    @cached_property
    def _encoding(self) -> Encoding:
        return self._training.encoding.of(self._explainer.variables)

    def _affordable(self, rows: Array, sample: bool) -> Array:
        row_cells = (1 + len(self._explainer.variables)) * self._training.response.outputs
        most = max(1, MAX_CELLS // row_cells)
        if sample:
            return np.sort(subsample(rows, min(most, MEAN_ROWS), self._forest.seed))
        if len(rows) > most:
            raise ForestryError(
                f"Explaining {len(rows):,} rows would give {len(rows) * row_cells:,} values; the limit is "
                f"{MAX_CELLS:,}. Pass at most {most:,} rows at a time, or use importance('shapley')."
            )
        return rows

    def _read(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, Array, Array | None]:
        """The values and codes of the variables that trees split on, and the covariates' links."""
        predictor = self._forest.predictor
        values = predictor.read(frame) if len(predictor.used) else pl.DataFrame()
        offsets = predictor.offsets(values)
        if len(self._explainer.variables) == 0:  # no tree has a split
            return pl.DataFrame(), np.empty((0, frame.height), np.uint8), offsets
        values = values[:, self._encoding.variables.names]
        return values, self._encoding.encode(values, self._forest.threads), offsets

    def _as_numbers(self, values: pl.DataFrame, rows: int) -> Array:
        """(rows, variables), with NaN for labels, dates and missing values."""
        numbers = np.full((rows, values.width), np.nan)
        measured = np.flatnonzero(self._training.encoding.measured[self._explainer.variables[: values.width]])
        if len(measured):
            numbers[:, measured] = values[:, measured.tolist()].cast(pl.Float64).to_numpy()
        return numbers
