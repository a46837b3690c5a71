"""Kinds of column, and bringing a new column to the type that it had in training."""

import numpy as np
import polars as pl

from forestry.errors import ForestryError, listing
from forestry.runtime.kernels import Array

NUMBER, TEMPORAL, TEXT, CATEGORY, EMPTY, OTHER = range(6)


def kind_of(dtype: type[pl.DataType]) -> int:
    if dtype.is_numeric() or dtype is pl.Boolean:
        return NUMBER
    if dtype.is_temporal():
        return TEMPORAL
    return {pl.String: TEXT, pl.Categorical: CATEGORY, pl.Enum: CATEGORY, pl.Null: EMPTY}.get(dtype, OTHER)


def kinds_of(dtypes: list[pl.DataType]) -> Array:
    classes = list(map(type, dtypes))
    by_class = {dtype: kind_of(dtype) for dtype in set(classes)}
    return np.fromiter(map(by_class.__getitem__, classes), np.int8, len(classes))


def conformed(column: pl.Series, trained: pl.DataType) -> pl.Series:
    """The column in its training type where that keeps its meaning. Refused if it is of another kind."""
    if column.dtype == trained:
        return column
    was, now = kind_of(type(trained)), kind_of(type(column.dtype))
    column = column.fill_nan(None) if column.dtype.is_float() else column
    if was == EMPTY or column.null_count() == len(column):
        return pl.Series(column.name, dtype=trained).clear(len(column))
    if was in (TEXT, CATEGORY) and now != OTHER:
        return as_labels(column)
    if trained == pl.Boolean and now == NUMBER:
        return _as_boolean(column)
    if was == now == NUMBER:
        cast = (column.cast(pl.Float64) if column.dtype == pl.Boolean else column).cast(trained, strict=False)
        return cast if trained.is_float() or cast.cast(pl.Float64).equals(column.cast(pl.Float64)) else column
    if was == now == TEMPORAL and _clock(column.dtype) == _clock(trained):
        return column.cast(trained)
    raise ForestryError(
        f"Column {column.name!r} is {column.dtype} here, but was {trained} in training. "
        "Cast it, or read the file with the same options."
    )


def _as_boolean(column: pl.Series) -> pl.Series:
    others = column.filter((column != 0) & (column != 1)).unique().sort()
    if len(others):
        raise ForestryError(
            f"Column {column.name!r} has {listing(others.to_list())} here, but was Boolean in training. "
            f"Say which value is true, as in pl.col({column.name!r}) == {others[-1]}, or code it 0 and 1."
        )
    return column != 0


def _clock(dtype: pl.DataType) -> tuple[type, bool]:
    return pl.Datetime if dtype == pl.Date else type(dtype), getattr(dtype, "time_zone", None) is None


def as_labels(column: pl.Series) -> pl.Series:
    """A column as text, such that 1 and 1.0 are the same level and NaN is missing."""
    dtype = column.dtype
    if dtype == pl.String:
        return column
    if dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    return (column.to_physical() if dtype == pl.Duration else column).cast(pl.String)


def plain_spelling(labels: pl.Series) -> pl.Series:
    """Labels as `as_labels` writes numbers and truth values, for those that something else has made text."""
    return labels.str.replace(r"^(-?\d+)\.0+$", "$1").replace({"True": "true", "False": "false"})


def in_days(column: pl.Series) -> pl.Series:
    return pl.Series(column.name, column.to_physical().to_numpy() / ticks_per_day(column.dtype), nan_to_null=True)


def ticks_per_day(dtype: pl.DataType) -> float:
    return 1.0 if dtype == pl.Date else 86_400 * {"ms": 1e3, "us": 1e6, "ns": 1e9}[getattr(dtype, "time_unit", "ns")]
