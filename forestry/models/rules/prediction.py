"""Prediction by rules, from a frame."""

from typing import NamedTuple

import polars as pl

from forestry.data.encoding.predictors import Encoding
from forestry.runtime.kernels import Array
from forestry.statistics.rules.losses import FAMILIES
from forestry.statistics.rules.terms import RuleModel, term_reader


class TermColumns:
    """Each variable's values as terms compare them, read when first needed."""

    def __init__(self, encoding: Encoding, values: pl.DataFrame) -> None:
        self._encoding, self._values = encoding, values
        self._read: dict[int, Array] = {}

    def __call__(self, variable: int) -> Array:
        if variable not in self._read:
            self._read[variable] = self._encoding.column(self._values, variable)
        return self._read[variable]


class RulePredictor(NamedTuple):
    encoding: Encoding
    model: RuleModel
    family: str

    def predict(self, frame: pl.DataFrame, threads: int) -> Array:
        columns = TermColumns(self.encoding, self.encoding.read(frame))
        return FAMILIES[self.family].prediction(self.model.link(term_reader(columns), frame.height)).T
