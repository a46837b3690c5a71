"""What every model that holds its training rows can do."""

import textwrap
from abc import abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from forestry.data.design import Design
from forestry.data.frames import as_frame
from forestry.data.observations import read_weights
from forestry.engine.records import Target, new_target
from forestry.engine.streams import Purpose, generator
from forestry.errors import ForestryError, suggestion
from forestry.models import options
from forestry.models.arrays import target_of
from forestry.models.dependence import dependence_grid
from forestry.models.predictor import Predictor
from forestry.models.tables import as_table, free_name, score_table
from forestry.report.sections import DataFacts
from forestry.runtime.kernels import Array
from forestry.statistics import curves, performance

_LONGEST_FORMULA = 400  # characters printed
_DEPENDENCE_ROWS = 1_000


class Model(Predictor):
    """Without `data`, each method speaks of the training rows, as predicted by fits that did not see them."""

    def __init__(self, design: Design, seed: int, threads: int) -> None:
        super().__init__(design.formula, design.response, design.encoding, threads)
        self._design, self.seed = design, seed
        self.weighted, self.clustered = design.weights is not None, design.clusters is not None

    @abstractmethod
    def _mean_predictions(self, rows: Array, grid: pl.DataFrame, variables: list[int], weights: Array) -> Array:
        """(points, outputs): the mean over these training rows, with `variables` as in each row of `grid`."""

    @property
    @abstractmethod
    def _held_out(self) -> Array:
        """(rows used, outputs), with NaN where there is no such prediction."""

    @property
    def _folds(self) -> Array | None:
        """If the held-out predictions are cross-validated, each row's fold."""
        return None

    @property
    @abstractmethod
    def _settings(self) -> str:
        """How the model was fitted, in a line."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.response}: {self.task}, {self._settings}>"

    @property
    def variables(self) -> pl.DataFrame:
        """`term, kind, levels, missing`: each predictor as "ordered" bins or a "category", and its missing rows."""
        design, incomplete = self._design, np.flatnonzero(self._design.incomplete)
        missing, kinds = np.zeros(len(design.names), int), np.where(design.encoding.nominal, "category", "ordered")
        missing[incomplete] = [np.count_nonzero(design.codes[j] == 0) for j in incomplete]
        return pl.DataFrame({"term": design.names, "kind": kinds, "levels": design.encoding.levels, "missing": missing})

    @options.known_options
    def performance(self, data: Any = None) -> pl.DataFrame:
        """`metric, value, baseline`. The baseline is the metric for a model that ignores the predictors."""
        folds = self._folds if data is None else None
        return score_table(performance.score(*self._scored_rows(data), target_of(self._design), folds))

    @options.known_options
    def confusion(self, data: Any = None) -> pl.DataFrame:
        """Counts of rows: the observed class in the first column, then a column for each predicted class."""
        self._require("confusion()", "classification")
        response = self._design.response
        counts = as_table(response.labels, performance.confusion(*self._scored_rows(data)))
        return counts.insert_column(0, pl.Series(free_name("observed", response.labels), response.classes))

    @options.known_options
    def roc(self, data: Any = None) -> pl.DataFrame:
        """`class, specificity, sensitivity` at every threshold: for the positive class, or with many, for each."""
        return self._class_curves("roc()", curves.roc, data)

    @options.known_options
    def calibration(self, data: Any = None) -> pl.DataFrame:
        """`class, predicted, observed`: the mean probability and the share of the class, in tenths of the rows."""
        return self._class_curves("calibration()", curves.calibration, data)

    @options.known_options
    def partial_dependence(self, variables: str | Sequence[str], *, points: int = 20) -> pl.DataFrame:
        """The mean `prediction` with one or two variables set to each level, or each of `points` quantiles.

        For classes it is a probability: of the positive class, or with many, of each `class`.
        """
        indexes = self._variable_indexes("variables", variables)
        if len(indexes) > 2:
            raise ForestryError(f"partial_dependence() takes one or two variables, not {len(indexes)}.")
        design, labels = self._design, self.labels
        grid = dependence_grid(design, indexes, options.whole_number("points", points, 2, 1000))
        rows = np.sort(generator(self.seed, Purpose.FOLDS).permutation(len(design.y))[:_DEPENDENCE_ROWS])
        filled = design.values[[0] * grid.height].with_columns(grid)
        means = self._mean_predictions(rows, filled, indexes, target_of(design).weights[rows])
        if len(labels) > 2:
            grid = grid.join(
                pl.DataFrame({free_name("class", grid.columns): labels}), how="cross", maintain_order="left"
            )
        return grid.with_columns(pl.Series(free_name("prediction", grid.columns), means.ravel()))

    def _class_curves(self, call: str, curve: curves.Curve, data: Any) -> pl.DataFrame:
        self._require(call, "classification")
        found = curves.by_class(curve, *self._scored_rows(data))
        named = zip(self.labels[-len(found) :], found, strict=True)
        return pl.concat(pl.DataFrame({"class": label, **columns}, nan_to_null=True) for label, columns in named)

    def _variable_indexes(self, option: str, variables: Any) -> list[int]:
        names = [variables] if isinstance(variables, str) else variables
        if not (isinstance(names, Collection) and len(names) and all(isinstance(name, str) for name in names)):
            raise ForestryError(f"{option} must name one or more of the model's variables, not {variables!r:.80}.")
        known = self._design.indexes
        for name in names:
            if name not in known:
                raise ForestryError(
                    f"{option} names {name!r}, which is no variable of the model.{suggestion(name, known)}"
                )
        return [known[name] for name in dict.fromkeys(names)]

    def _predict_training_rows(self) -> Array:
        return self._on_all_rows(self._held_out)

    def _on_all_rows(self, results: Array) -> Array:
        """Results for the rows used, placed among all rows of the training frame."""
        placed = np.full((len(self._design.used), results.shape[1]), np.nan)
        placed[self._design.used] = results
        return placed

    def _scored_rows(self, data: Any) -> tuple[Target, Array]:
        design = self._design
        if data is None:
            if np.isnan(self._held_out).all():
                raise ForestryError("No row was ever out of bag. Grow more trees, or pass new data.")
            return target_of(design), self._held_out
        frame = as_frame(data)
        y, events = design.response.encode(frame)
        rows = ~np.isnan(y)
        if not rows.any():
            raise ForestryError(f"No row has a value of {design.response.name!r} to score against.")
        weights = read_weights(design.weights_column if design.weights_column in frame.columns else None, frame, rows)
        weights, events = (None if array is None else array[rows] for array in (weights, events))
        return new_target(y[rows], weights, events, len(self.classes)), self._predictions(frame)[rows]

    def _facts(self, kind: str) -> DataFacts:
        unscored = int(np.isnan(self._held_out[:, 0]).sum())
        notes = [f"Rows never out of bag, so left out of the performance: {unscored:,}."] if unscored else []
        return data_facts(self._design, kind, self._settings, notes)


def data_facts(design: Design, kind: str, settings: str, notes: list[str]) -> DataFacts:
    return DataFacts(
        f"{kind}: {textwrap.shorten(design.formula, _LONGEST_FORMULA, placeholder=' ...')}",
        design.response.name,
        {label: int((design.y == index).sum()) for index, label in enumerate(design.response.labels)},
        None if design.events is None else int(design.events.sum()),
        len(design.y),
        None if design.clusters is None else int(design.clusters.max()) + 1,
        design.weights is not None,
        len(design.names),
        (settings, *design.notes, *notes),
    )
