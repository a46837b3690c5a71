"""What any model can do, even one that was saved without its training rows."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from forestry.data.encoding.predictors import Encoding
from forestry.data.frames import as_frame
from forestry.data.response import Response
from forestry.errors import ForestryError
from forestry.models import options
from forestry.models.saving.archive import write_archive
from forestry.models.saving.records import SavedPredictor
from forestry.models.tables import as_table
from forestry.runtime.kernels import Array
from forestry.statistics.performance import class_probabilities


class Savable(ABC):
    holds_training_rows = True

    @property
    @abstractmethod
    def _saved(self) -> Any:
        """The record of the whole model."""

    @property
    @abstractmethod
    def _saved_predictor(self) -> SavedPredictor:
        """The record of only what prediction needs."""

    @options.known_options
    def save(self, path: str | os.PathLike, *, training_rows: bool = True) -> None:
        """Write one file for `forestry.load`.

        By default THE FILE HOLDS THE TRAINING ROWS, which importance and tests need. With training_rows=False
        it holds none, and the loaded model only predicts.
        """
        if not isinstance(path, str | os.PathLike):
            raise ForestryError(f"path must be a file's name, not {path!r:.80}.")
        record = self._saved if options.flag("training_rows", training_rows) else self._saved_predictor
        try:
            write_archive(Path(path).resolve(), record)
        except OSError as error:
            raise ForestryError(f"Cannot write {path}: {error.strerror or error}.") from None


class Predictor(Savable):
    def __init__(self, formula: str, response: Response, encoding: Encoding, threads: int) -> None:
        self._response, self._encoding, self._threads = response, encoding, threads
        self.formula, self.task, self.response, self.labels = formula, response.task, response.name, response.labels

    @abstractmethod
    def _predict(self, frame: pl.DataFrame) -> Array:
        """(rows, outputs) for new data."""

    @abstractmethod
    def _predict_training_rows(self) -> Array:
        """(rows, outputs), from fits that did not see the row."""

    @property
    def classes(self) -> list[Any]:
        """The classes in order, the positive one last; none unless the task is classification."""
        return self._response.class_values

    @options.known_options
    def predict(self, data: Any = None) -> pl.Series:
        """One value, most probable class or risk for each row, in order."""
        response, predictions = self._response, self._predictions(data)
        if response.classes is None:
            return pl.Series("risk" if self.task == "survival" else response.name, predictions[:, 0], nan_to_null=True)
        best = pl.Series(class_probabilities(predictions).argmax(axis=1))
        return response.classes.gather(best.set(pl.Series(np.isnan(predictions[:, 0])), None))

    @options.known_options
    def predict_proba(self, data: Any = None) -> pl.DataFrame:
        """One column of probabilities for each class, named by its label."""
        self._require("predict_proba()", "classification")
        return as_table(self.labels, class_probabilities(self._predictions(data)))

    def _require(self, call: str, *tasks: str, otherwise: str = "") -> None:
        if self.task not in tasks:
            name = self.response
            raise ForestryError(
                f"{call} is for {' or '.join(tasks)}, but {name!r} was fitted as {self.task}.{otherwise}"
            )

    def _predictions(self, data: Any) -> Array:
        return self._predict_training_rows() if data is None else self._predict(as_frame(data))

    def _read(self, data: Any) -> pl.DataFrame:
        return self._encoding.read(as_frame(data))
