"""Observations with their predictors encoded: everything that a model is fitted from."""

import warnings
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from forestry.data.encoding.predictors import Encoding, learn_encoding
from forestry.engine.records import Predictors
from forestry.errors import ForestryError, ForestryWarning, listing, warn
from forestry.runtime.kernels import Array
from forestry.study.observations import Observations
from forestry.study.study import Study

_COUNTER_ROWS = 30  # fewer consecutive numbers may well be doses or days
_COUNTER_BINS = 200  # a column with a different value in every row fills at least so many
_COUNTER_SPAN = 1.5  # times the rows, which allows for rows that were filtered out


@dataclass(frozen=True)
class Training(Observations):
    encoding: Encoding
    predictors: Predictors
    varying: Array  # the variables that are not constant

    @property
    def study(self) -> Study:
        return Study(self.predictors, self.response, self.design)


def encode(observed: Observations, threads: int) -> Training:
    encoding, codes, notes = learn_encoding(observed.variables, observed.values, threads)
    training = _with_codes(observed, encoding, codes)
    if len(training.varying) == 0:
        names = listing(observed.names)
        raise ForestryError(f"No predictor can be used: {names} are each constant, missing or an identifier.")
    if counters := _row_counters(training):
        notes.append(
            f"{listing(counters)} only counts the rows, and leaks the response if they were sorted by it. "
            "Leave it out unless it is a measurement."
        )
        warn(notes[-1])
    return replace(training, notes=tuple(dict.fromkeys([*observed.notes, *notes])))


def replay(observed: Observations, encoding: Encoding, threads: int) -> Training:
    return _with_codes(observed, encoding, encoding.as_grown.encode(observed.values, threads))


def with_variables(training: Training, variables: Array, threads: int) -> Training:
    """The same observations of only these variables, so that new data needs no others."""
    kept = training.variables.of(variables.tolist())
    with warnings.catch_warnings(action="ignore", category=ForestryWarning):  # all were given for the whole
        return encode(replace(training, variables=kept, values=training.values[:, kept.names]), threads)


def _with_codes(observed: Observations, encoding: Encoding, codes: Array) -> Training:
    lowest = codes.min(axis=1)
    varying = np.flatnonzero(lowest < codes.max(axis=1)).astype(np.uint32)
    predictors = Predictors(codes, encoding.levels, encoding.nominal, incomplete=lowest == 0)
    inherited = {field.name: getattr(observed, field.name) for field in fields(Observations)}
    return Training(**inherited, encoding=encoding, predictors=predictors, varying=varying)


def _row_counters(training: Training) -> list[str]:
    """Whole numbers, all different and most of them consecutive."""
    rows = training.values.height
    if rows < _COUNTER_ROWS:
        return []
    encoding = training.encoding
    suspects = np.flatnonzero(~training.predictors.incomplete & (encoding.levels >= min(rows, _COUNTER_BINS)))
    integers = {dtype for dtype in set(map(type, encoding.dtypes)) if issubclass(dtype, pl.datatypes.IntegerType)}
    columns = (training.values.to_series(j) for j in suspects.tolist() if type(encoding.dtypes[j]) in integers)
    return [
        column.name
        for column in columns
        if column.max() - column.min() < _COUNTER_SPAN * rows and column.n_unique() == rows  # type: ignore[operator]
    ]
