"""What every fitted model can do, given that it can predict."""

import textwrap
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import polars as pl

from forestry.data.design import Design
from forestry.data.frames import as_frame
from forestry.engine.records import Predictors
from forestry.errors import ForestryError
from forestry.models.options import known_options
from forestry.report import digits
from forestry.report.summary import DataFacts
from forestry.runtime.kernels import Array
from forestry.statistics import performance

_LONGEST_FORMULA = 400  # characters printed


class Model(ABC):
    """Without `data`, each method speaks of the training rows, as predicted by fits that did not see them."""

    def __init__(self, design: Design, seed: int, threads: int) -> None:
        self._design, self._threads = design, threads
        self.formula, self.task, self.seed = design.formula, design.response.task, seed

    @abstractmethod
    def _predict(self, values: pl.DataFrame) -> Array:
        """(rows, outputs) for new values of the predictors."""

    @property
    @abstractmethod
    def _held_out(self) -> Array:
        """(rows used, outputs), with NaN where there is no such prediction."""

    @property
    @abstractmethod
    def _settings(self) -> str:
        """How the model was fitted, in a line."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._design.response.name}: {self.task}, {self._settings}>"

    @property
    def classes(self) -> list[Any]:
        """The classes in order, the positive one last; none for regression."""
        classes = self._design.response.classes
        return [] if classes is None else classes.to_list()

    @known_options
    def predict(self, data: Any = None) -> pl.Series:
        """One value or most probable class for each row, in order."""
        response, predictions = self._design.response, self._predictions(data)
        if response.classes is None:
            return pl.Series(response.name, predictions[:, 0], nan_to_null=True)
        best = pl.Series(performance.class_probabilities(predictions).argmax(axis=1))
        return response.classes.gather(best.set(pl.Series(np.isnan(predictions[:, 0])), None))

    @known_options
    def predict_proba(self, data: Any = None) -> pl.DataFrame:
        """One column of probabilities for each class, named by its label."""
        labels = self._labels("predict_proba")
        probabilities = performance.class_probabilities(self._predictions(data))
        return pl.DataFrame(
            [pl.Series(*pair, nan_to_null=True) for pair in zip(labels, probabilities.T, strict=True)]
        )

    @known_options
    def performance(self, data: Any = None) -> pl.DataFrame:
        """`metric, value, baseline`. The baseline is the metric for a model that ignores the predictors."""
        scores = performance.score(*self._scored_rows(data), self._design.y, len(self.classes))
        return pl.DataFrame(scores, ["metric", "value", "baseline"], orient="row").fill_nan(None)

    @known_options
    def confusion(self, data: Any = None) -> pl.DataFrame:
        """Counts of rows: the observed class in the first column, then a column for each predicted class."""
        labels = self._labels("confusion")
        counts = performance.confusion(*self._scored_rows(data), len(labels))
        heading = "observed"
        while heading in labels:
            heading += "_"
        return pl.DataFrame(
            {heading: self._design.response.classes, **dict(zip(labels, counts.T, strict=True))}
        )

    def _ranked(self, **columns: Array) -> pl.DataFrame:
        table = pl.DataFrame({"term": self._design.names, **columns})
        return table.sort("importance", descending=True, maintain_order=True)

    def _facts(self, kind: str) -> DataFacts:
        design, labels = self._design, self._design.response.labels
        notes = list(design.notes)
        if left_out := int((~design.used).sum()):
            notes.append(f"Left out for having no {design.response.name}: {digits.count(left_out, 'row')}.")
        if unscored := int(np.isnan(self._held_out[:, 0]).sum()):
            notes.append(
                f"Never out of bag, so left out of the performance: {digits.count(unscored, 'row')}."
            )
        sizes = {label: int((design.y == index).sum()) for index, label in enumerate(labels)}
        title = f"{kind}: {textwrap.shorten(self.formula, _LONGEST_FORMULA, placeholder=' ...')}"
        return DataFacts(
            title, design.response.name, sizes, len(design.y), len(design.names), self._settings, tuple(notes)
        )

    def _labels(self, method: str) -> list[str]:
        if self.task == "regression":
            name = self._design.response.name
            raise ForestryError(
                f"{method}() is for classes, but {name!r} was fitted as a number. Refit with task='classification'."
            )
        return self._design.response.labels

    def _predictions(self, data: Any) -> Array:
        if data is not None:
            return self._predict(self._design.encoding.read(as_frame(data)))
        predictions = np.full((len(self._design.used), self._design.response.outputs), np.nan)
        predictions[self._design.used] = self._held_out
        return predictions

    def _scored_rows(self, data: Any) -> tuple[Array, Array]:
        if data is None:
            y, predictions = self._design.y, self._held_out
        else:
            frame = as_frame(data)
            y, predictions = self._design.response.encode(frame), self._predictions(frame)
        scored = ~np.isnan(y) & ~np.isnan(predictions[:, 0])
        if not scored.any():
            fix = "Grow more trees, or pass new data." if data is None else "Pass rows that have one."
            raise ForestryError(
                f"No row has both a prediction and a value of {self._design.response.name!r}. {fix}"
            )
        return y[scored], predictions[scored]


def predictors_of(design: Design) -> Predictors:
    return Predictors(design.codes, design.encoding.levels, design.encoding.nominal, design.incomplete)
