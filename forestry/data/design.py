"""A formula applied to a frame: everything that a model is fitted from."""

import warnings
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from forestry.data.encoding.predictors import Encoding, learn_encoding
from forestry.data.observations import Observations
from forestry.errors import ForestryError, ForestryWarning, listing, warn
from forestry.runtime.kernels import Array

_COUNTER_ROWS = 30  # fewer consecutive numbers may well be doses or days


@dataclass(frozen=True)
class Design(Observations):
    """Observations with their predictors encoded."""

    encoding: Encoding
    codes: Array
    incomplete: Array  # (variables,) bool
    varying: Array  # the variables that are not constant

    @property
    def observed(self) -> Observations:
        return Observations(**_observed_fields(self))


def encode(observed: Observations, threads: int) -> Design:
    encoding, codes, notes = learn_encoding(observed.predictors, observed.values, threads)
    design = _with_codes(observed, encoding, codes)
    if len(design.varying) == 0:
        names = listing(observed.names)
        raise ForestryError(f"No predictor can be used: {names} are each constant, missing or an identifier.")
    if counters := _row_counters(design):
        notes.append(
            f"{listing(counters)} only counts the rows, and leaks the response if they were sorted by it. "
            "Leave it out unless it is a measurement."
        )
        warn(notes[-1])
    return replace(design, notes=tuple(dict.fromkeys([*observed.notes, *notes])))


def replay(observed: Observations, encoding: Encoding, threads: int) -> Design:
    return _with_codes(observed, encoding, encoding.encode(observed.values, threads))


def _with_codes(observed: Observations, encoding: Encoding, codes: Array) -> Design:
    lowest, highest = codes.min(axis=1), codes.max(axis=1)
    varying = np.flatnonzero(lowest < highest).astype(np.uint32)
    return Design(**_observed_fields(observed), encoding=encoding, codes=codes, incomplete=lowest == 0, varying=varying)


def _observed_fields(observed: Observations) -> dict:
    return {field.name: getattr(observed, field.name) for field in fields(Observations)}


def with_variables(design: Design, variables: Array, threads: int) -> Design:
    """The same observations of only these variables, so that new data needs no others."""
    predictors = design.predictors.of(variables.tolist())
    with warnings.catch_warnings(action="ignore", category=ForestryWarning):  # all were given for the whole
        return encode(replace(design, predictors=predictors, values=design.values[:, predictors.names]), threads)


def _row_counters(design: Design) -> list[str]:
    """Whole numbers, all different and most of them consecutive."""
    values, encoding, rows = design.values, design.encoding, len(design.y)
    suspects = np.flatnonzero(~design.incomplete & (encoding.levels >= min(rows, 200)) & (rows >= _COUNTER_ROWS))
    integers = {dtype for dtype in set(map(type, encoding.dtypes)) if issubclass(dtype, pl.datatypes.IntegerType)}
    columns = (
        values.to_series(j) for j in (suspects.tolist() if integers else []) if type(encoding.dtypes[j]) in integers
    )
    return [c.name for c in columns if c.max() - c.min() < 1.5 * rows and c.n_unique() == rows]  # type: ignore[operator]
