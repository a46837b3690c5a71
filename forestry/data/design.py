"""A formula applied to a frame: everything that a model is fitted from."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from forestry.data.encoding import Encoding, learn_encoding
from forestry.data.formula import resolve
from forestry.data.frames import as_frame
from forestry.data.response import Response, learn_response
from forestry.errors import ForestryError, listing, warn
from forestry.runtime.kernels import Array

_COUNTER_ROWS = 30  # fewer consecutive numbers may well be doses or days


@dataclass(frozen=True)
class Design:
    formula: str
    response: Response
    encoding: Encoding
    used: Array  # for each row of the user's frame: has it a response? All below is for those rows.
    values: pl.DataFrame  # the predictors, sharing memory with the user's frame where they can
    codes: Array
    y: Array
    incomplete: Array  # (variables,) bool
    varying: Array  # the variables that are not constant
    notes: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return self.encoding.variables.names


def build_design(text: str, data: Any, *, task: str | None, positive: Any, threads: int) -> Design:
    frame = as_frame(data)
    formula = resolve(text, frame)
    response = learn_response(formula.response, frame, task, positive)
    y = response.encode(frame)
    used = ~np.isnan(y)
    values = formula.predictors.read(frame)
    if not used.all():
        values, y = values.filter(used), y[used]
    encoding, codes, notes = learn_encoding(formula.predictors, values, threads)
    lowest, highest = codes.min(axis=1), codes.max(axis=1)
    if (lowest == highest).all():
        raise ForestryError(
            f"No predictor can be used: {listing(formula.predictors.names)} are each constant, missing or an identifier."
        )
    if counters := _row_counters(values, codes, highest):
        notes.append(
            f"{listing(counters)} only counts the rows, and leaks the response if they are sorted by it. Leave it out unless it is a measurement."
        )
        warn(notes[-1])
    varying = np.flatnonzero(lowest < highest).astype(np.uint32)
    return Design(
        text, response, encoding, used, values, codes, y, lowest == 0, varying, (*formula.notes, *notes)
    )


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
