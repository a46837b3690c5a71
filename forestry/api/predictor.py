"""What any model can do, even one that was saved without its training rows."""

import io
import os
from abc import ABC, abstractmethod
from typing import Any

import polars as pl

from forestry import options
from forestry.analyses.tables import as_table
from forestry.data.counts.depth import SIZE_FACTOR
from forestry.data.frames import as_frame
from forestry.engine.records import UNLIMITED
from forestry.errors import ForestryError
from forestry.metrics.accuracy import class_probabilities
from forestry.models.predictors import Predictor
from forestry.runtime.forks import RefusedAfterFork, refused_after_fork
from forestry.runtime.kernels import Array
from forestry.saving.archive import Document, write_archive, write_zip


class Savable(RefusedAfterFork, ABC):
    holds_training_rows = True
    _threads: int

    @abstractmethod
    def _document(self, training_rows: bool, smallest_leaf: int = 1) -> Document:
        """What a file holds of the whole model, or of only what prediction needs."""

    @options.known_options
    def save(self, path: str | os.PathLike, *, training_rows: bool = True, smallest_leaf: int = 5) -> None:
        """Write one file for `forestry.load`.

        By default THE FILE HOLDS THE TRAINING ROWS, which importance and tests need. With training_rows=False
        it holds none, and the loaded model only predicts. That is refused if a leaf, or a side of a rule, rests on
        fewer than `smallest_leaf` rows or clusters, since their response could be read back.

        Args:
            path: The file's name.
            training_rows: Whether the file holds the data.
            smallest_leaf: Without them, the fewest rows on which a prediction may rest.

        Returns:
            Nothing.

        Example:
            >>> forest = forestry.fit("disease ~ .", forestry.datasets.load("heart"))
            >>> forest.save("heart.forestry")
        """
        training_rows = options.flag("training_rows", training_rows)
        smallest_leaf = options.whole_number("smallest_leaf", smallest_leaf, 1, UNLIMITED)
        write_archive(path, self._document(training_rows, smallest_leaf))

    @refused_after_fork
    def __reduce__(self) -> tuple:
        """A pickle is the saved file, so that it holds no more of the user's frame than that does."""
        from forestry.api.loading import unpickle  # which imports every subclass

        file = io.BytesIO()
        write_zip(file, self._document(self.holds_training_rows))
        return unpickle, (type(self), file.getvalue(), self._threads)


class Predicting(Savable):
    def __init__(self, predictor: Predictor, threads: int) -> None:
        self._predictor = predictor
        self._response = predictor.response
        self._threads = threads
        self.formula = predictor.formula
        self.task = predictor.response.task
        self.response = predictor.response.name
        self.labels = predictor.response.labels

    @abstractmethod
    def _predict_training_rows(self) -> Array:
        """(rows, outputs), from fits that did not see the row."""

    @property
    def classes(self) -> list[Any]:
        """The classes in order, the positive one last; none unless the task is classification."""
        return self._response.class_values

    @options.known_options
    def predict(self, data: Any = None) -> pl.Series:
        """One value, most probable class or risk for each row, in order.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.

        Returns:
            A polars Series.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> forest = forestry.fit("disease ~ .", heart)
            >>> forest.predict(heart.head(2)).to_list()
            ['absent', 'present']
        """
        return self._response.as_series(self._predictions(data))

    @options.known_options
    def predict_proba(self, data: Any = None) -> pl.DataFrame:
        """One column of probabilities for each class, named by its label.

        Args:
            data: New rows. Without them, the training rows, as predicted by fits that did not see them.

        Returns:
            A polars frame.

        Example:
            >>> heart = forestry.datasets.load("heart")
            >>> forest = forestry.fit("disease ~ .", heart)
            >>> forest.predict_proba(heart).columns
            ['absent', 'present']
        """
        self._response.require("predict_proba()", "classification")
        return as_table(self.labels, class_probabilities(self._predictions(data)))

    @options.known_options
    def size_factors(self, data: Any) -> pl.Series:
        """For a model of counts, each row's depth relative to training. A rule's SQL needs it as a column.

        Args:
            data: Rows with the whole table of counts.

        Returns:
            A polars Series.

        Example:
            >>> stool = forestry.datasets.load("colorectal").select("diagnosis", "^Otu.*$")
            >>> depths = forestry.fit("diagnosis ~ .", stool, trees=50, assay="counts").size_factors(stool)
        """
        if (table := self._predictor.encoding.variables.counts) is None:
            raise ForestryError("size_factors() is for a model of normalised counts, and this one has none.")
        return pl.Series(SIZE_FACTOR, table.size_factors(as_frame(data)), nan_to_null=True)

    def _predictions(self, data: Any) -> Array:
        return self._predict_training_rows() if data is None else self._predictor.predict(as_frame(data), self._threads)
