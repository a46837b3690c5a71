"""A response's column, read from a frame."""

import math

import numpy as np
import polars as pl

from forestry.data.formulas.formula import Variables
from forestry.errors import ForestryError
from forestry.runtime.kernels import Array

LARGEST_VALUE = 1e60  # fourth powers must not overflow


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
