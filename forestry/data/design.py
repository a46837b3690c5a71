"""A formula applied to a frame: everything that a model is fitted from."""

import warnings
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from forestry.data.encoding import Encoding, learn_encoding
from forestry.data.formula import Variables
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


def encode(observed: Observations, threads: int) -> Design:
    values = observed.values
    encoding, codes, notes = learn_encoding(observed.predictors, values, threads)
    lowest, highest = codes.min(axis=1), codes.max(axis=1)
    if (lowest == highest).all():
        raise ForestryError(
            f"No predictor can be used: {listing(observed.names)} are each constant, missing or an identifier."
        )
    if counters := _row_counters(values, encoding, lowest):
        notes.append(
            f"{listing(counters)} only counts the rows, and leaks the response if they were sorted by it. "
            "Leave it out unless it is a measurement."
        )
        warn(notes[-1])
    kept: dict = {field.name: getattr(observed, field.name) for field in fields(Observations)}
    kept["notes"] = tuple(dict.fromkeys([*observed.notes, *notes]))
    varying = np.flatnonzero(lowest < highest).astype(np.uint32)
    return Design(**kept, encoding=encoding, codes=codes, incomplete=lowest == 0, varying=varying)


def with_variables(design: Design, variables: Array, threads: int) -> Design:
    """The same observations of only these variables, so that new data needs no others."""
    names, transforms = [design.names[j] for j in variables], design.predictors.transforms
    predictors = Variables(names, {name: transforms[name] for name in names if name in transforms})
    with warnings.catch_warnings(action="ignore", category=ForestryWarning):  # all were given for the whole
        return encode(replace(design, predictors=predictors, values=design.values[names]), threads)


def _row_counters(values: pl.DataFrame, encoding: Encoding, lowest_codes: Array) -> list[str]:
    """Whole numbers, all different and most of them consecutive."""
    rows = values.height
    suspects = np.flatnonzero((lowest_codes > 0) & (encoding.levels >= min(rows, 200)) & (rows >= _COUNTER_ROWS))
    integers = {dtype for dtype in set(map(type, encoding.dtypes)) if dtype.is_integer()}
    columns = (values.to_series(j) for j in suspects.tolist() if type(encoding.dtypes[j]) in integers)
    return [c.name for c in columns if c.max() - c.min() < 1.5 * rows and c.n_unique() == rows]  # type: ignore[operator]
