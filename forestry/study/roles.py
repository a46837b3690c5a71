"""The columns that give a study's design: weights and clusters."""

from typing import Any

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.data.frames import as_frame, require_columns
from forestry.errors import ForestryError
from forestry.runtime.kernels import Array

FEWEST_CLUSTERS = 6  # so that a tree can draw four and leave two out
_WIDEST_RATIO = 1e12  # of weights; beyond it, sums of floats lose the light rows


def read_weights(option: Any, frame: pl.DataFrame, used: Array) -> Array:
    """For all rows of the frame; only the `used` ones are checked."""
    if option is None:
        return np.ones(frame.height)
    column = row_option("weights", option, frame)
    weights = column.cast(pl.Float64).to_numpy() if column.dtype.is_numeric() else np.full(len(column), np.nan)
    if bad := (used & ~(np.isfinite(weights) & (weights >= 0))).sum():
        raise ForestryError(f"weights must be numbers, and neither missing, negative nor infinite; {bad:,} are not.")
    positive = weights[used & (weights > 0)]
    if len(positive) == 0 or positive.min() < positive.max() / _WIDEST_RATIO:
        raise ForestryError(
            "weights must be positive in some rows, and those within a factor of 1e12. Set tiny ones to 0."
        )
    return weights


def relative_weights(weights: Array) -> Array:
    """With a mean of 1."""
    scaled = weights / weights.max()  # first, so that their sum cannot overflow
    return scaled / scaled.mean()


def read_clusters(option: Any, frame: pl.DataFrame, used: Array) -> Array | None:
    """For the `used` rows. None if each has a cluster of its own."""
    if option is None:
        return None
    clusters = read_groups("clusters", option, frame, used)
    count = clusters.max() + 1
    if count < FEWEST_CLUSTERS:
        raise ForestryError(f"clusters has {count} values; sampling needs {FEWEST_CLUSTERS}. Make it a predictor.")
    return clusters if count < len(clusters) else None


def read_groups(name: str, option: Any, frame: pl.DataFrame, used: Array) -> Array:
    """The group of each used row, numbered as they are met."""
    column = row_option(name, option, frame).filter(used)
    labels = as_labels(column)
    if labels.null_count():
        raise ForestryError(f"{name} is missing in {labels.null_count():,} rows. Give every row its value.")
    if column.dtype == pl.String and labels.str.strip_chars().n_unique() < labels.n_unique():
        raise ForestryError(f"{name} has labels that differ only in outer spaces. Unify them with str.strip_chars().")
    return labels.cast(pl.Enum(labels.unique(maintain_order=True))).to_physical().to_numpy().astype(np.intp)


def row_option(name: str, option: Any, frame: pl.DataFrame) -> pl.Series:
    if isinstance(option, str):
        column = require_columns(frame, [option]).to_series()
    else:
        column = as_frame({name: option}).to_series() if np.ndim(option) == 1 else pl.Series()
    if len(column) != frame.height or column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        raise ForestryError(f"{name} must be a column's name, or one value for each of the {frame.height:,} rows.")
    return column.alias(name)
