"""A formula applied to a frame: everything that a model is fitted from."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.encoding import Encoding, learn_encoding
from forestry.data.observations import Observations
from forestry.errors import ForestryError, listing, warn
from forestry.runtime.kernels import Array

_COUNTER_ROWS = 30  # fewer consecutive numbers may well be doses or days


@dataclass(frozen=True)
class Design(Observations):
    """Observations with their predictors encoded."""

    encoding: Encoding
    codes: Array
    incomplete: Array  # (variables,) bool
    varying: Array  # the variables that are not constant


def encode(observed: Observations, threads: int) -> Design:
    values = observed.values
    encoding, codes, notes = learn_encoding(observed.predictors, values, threads)
    lowest, highest = codes.min(axis=1), codes.max(axis=1)
    if (lowest == highest).all():
        raise ForestryError(
            f"No predictor can be used: {listing(observed.names)} are each constant, missing or an identifier."
        )
    if counters := _row_counters(values, codes, highest):
        notes.append(
            f"{listing(counters)} only counts the rows, and leaks the response if they are sorted by it. Leave it out unless it is a measurement."
        )
        warn(notes[-1])
    varying = np.flatnonzero(lowest < highest).astype(np.uint32)
    fields = vars(observed) | {"notes": (*observed.notes, *notes)}
    return Design(**fields, encoding=encoding, codes=codes, incomplete=lowest == 0, varying=varying)


def _row_counters(values: pl.DataFrame, codes: Array, highest: Array) -> list[str]:
    if values.height < _COUNTER_ROWS:
        return []
    suspects = np.flatnonzero((codes[:, 0] == 1) & (codes[:, -1] == highest) & (highest >= _COUNTER_ROWS))
    columns = [values.to_series(j) for j in suspects.tolist()]
    return [
        c.name
        for c in columns
        if c.dtype.is_numeric() and (c.cast(pl.Float64).diff() == 1).mean() > 0.5 and c.is_sorted()
    ]  # type: ignore[operator]
