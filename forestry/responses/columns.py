"""A response's column, read from a frame."""

import math

import numpy as np
import polars as pl

from forestry.data.formulas.formula import Variables
from forestry.errors import ForestryError, listing, warn
from forestry.runtime.kernels import Array

LARGEST_VALUE = 1e60  # fourth powers must not overflow
_NINES = [10**digits - less for digits in range(2, 10) for less in (1, 2, 3)]  # 99, 98, 97, 999, ...
_MISSING_CODES = [*_NINES, *(-code for code in _NINES), -9, 99.9, 999.9, 9999.9, -99.9, -999.9, 777, 888, 7777, 8888]
_FEWEST_SUMMED = 8  # rows; among fewer, one may be the sum of the others by chance


def read_column(variable: Variables, frame: pl.DataFrame) -> pl.Series:
    column = variable.read(frame).to_series()
    if not column.dtype.is_float():
        return column
    for transform in variable.transforms.values():
        sources = frame[list(transform.columns)].fill_nan(None).select(pl.all_horizontal(pl.all().is_not_null()))
        if undefined := (column.is_nan() & sources.to_series()).sum():
            raise ForestryError(
                f"The response {column.name} is undefined in {undefined:,} rows. Transform it another way."
            )
    return column.fill_nan(None) if math.isnan(column.sum()) else column


def as_numbers(column: pl.Series) -> Array:
    if not (column.dtype.is_numeric() or column.dtype == pl.Boolean or column.null_count() == len(column)):
        raise ForestryError(f"The response {column.name!r} needs numbers for this task, but is {column.dtype}.")
    values = np.array(column.cast(pl.Float64).to_numpy())
    if (np.abs(values) > LARGEST_VALUE).any():
        raise ForestryError(
            f"The response {column.name!r} has infinite values, or values beyond {LARGEST_VALUE:g}. "
            "Replace them, or transform it another way."
        )
    return values


def warn_of_strays(variable: Variables, frame: pl.DataFrame) -> None:
    """Size alone is no sign, since responses are often skewed. Columns are judged before any log is taken."""
    for name in variable.columns:
        if not frame[name].dtype.is_numeric():
            continue
        values = frame[name].cast(pl.Float64).to_numpy()
        rows = np.flatnonzero(np.isfinite(values))
        values = values[rows]
        if (is_code := _are_missing_codes(values)).any():
            codes = ", ".join(f"{code:.10g}" for code in np.unique(values[is_code]))
            places = listing(rows[is_code].tolist(), 10)
            warn(
                f"The response {name!r} is {codes}, far from its other values, in rows {places} "
                "(counting from 0). If that is a code for missing, replace it with null."
            )
        elif (total := _place_of_total(values)) is not None:
            warn(
                f"In row {rows[total]} (counting from 0), the response {name!r} is the sum of all the other rows. "
                "If that is a row of totals, drop it."
            )


def _are_missing_codes(values: Array) -> Array:
    """A code must stand clear of the rest by their whole range; by less if it recurs, or is alone in being negative."""
    is_code = np.isin(values, _MISSING_CODES)
    rest = values[~is_code]
    if len(rest) == 0 or rest.min() == rest.max():
        return np.zeros(len(values), bool)
    gaps = np.maximum(values - rest.max(), rest.min() - values)
    is_code &= gaps > 0
    repeats = min(3, is_code.sum())
    return is_code & ((gaps * repeats > np.ptp(rest)) | ((values <= -97) & (rest.min() >= 0)))


def _place_of_total(values: Array) -> int | None:
    if np.count_nonzero(values) <= _FEWEST_SUMMED:
        return None
    place = int(np.abs(values).argmax())
    is_last = place == len(values) - 1  # where a total may pass even if it was rounded
    return place if math.isclose(2 * values[place], values.sum(), rel_tol=1e-3 if is_last else 1e-9) else None
