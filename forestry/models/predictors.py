"""All that prediction from a frame needs. None of it is a training row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from forestry.data.encoding.predictors import Encoding
from forestry.data.frames import check_columns
from forestry.engine.records import VARIABLE, Trees
from forestry.forests.ensemble import mean_leaves
from forestry.responses.losses import FAMILIES
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.statistics.rules.terms import RuleModel, term_reader

_FEW_VARIABLES = 1_000


@dataclass(frozen=True)
class Predictor(ABC):
    formula: str
    response: Response  # on no rows
    encoding: Encoding

    @abstractmethod
    def predict(self, frame: pl.DataFrame, threads: int) -> Array:
        """(rows, outputs)."""


@dataclass(frozen=True)
class TreePredictor(Predictor):
    trees: Trees

    @cached_property
    def _in_use(self) -> tuple[Encoding, Trees, list[str]]:
        """Of a wide frame, only the variables that some tree splits on; and the columns of the others."""
        is_used = np.bincount(self.trees.splits[:, VARIABLE], minlength=len(self.encoding.levels)) > 0
        if not (len(is_used) > _FEW_VARIABLES and 0 < is_used.mean() < 0.75):
            return self.encoding, self.trees, []
        splits = self.trees.splits.copy()
        splits[:, VARIABLE] = np.cumsum(is_used)[splits[:, VARIABLE]] - 1
        unread = self.encoding.variables.of(np.flatnonzero(~is_used).tolist()).columns
        return self.encoding.of(np.flatnonzero(is_used)), self.trees._replace(splits=splits), unread

    def predict(self, frame: pl.DataFrame, threads: int) -> Array:
        encoding, trees, unread = self._in_use
        if unread:  # they cannot change the result, but a frame without them is not the one meant
            check_columns(frame, unread)
        return mean_leaves(trees, encoding.encode(encoding.read(frame), threads), threads)


@dataclass(frozen=True)
class RulePredictor(Predictor):
    model: RuleModel
    family: str

    def predict(self, frame: pl.DataFrame, threads: int) -> Array:
        columns = TermColumns(self.encoding, self.encoding.read(frame))
        return FAMILIES[self.family].prediction(self.model.link(term_reader(columns), frame.height)).T


class TermColumns:
    """Each variable's values as terms compare them, read when first needed."""

    def __init__(self, encoding: Encoding, values: pl.DataFrame) -> None:
        self._encoding = encoding
        self._values = values
        self._read: dict[int, Array] = {}

    def __call__(self, variable: int) -> Array:
        if variable not in self._read:
            self._read[variable] = self._encoding.column(self._values, variable)
        return self._read[variable]
