"""Predictions that were made elsewhere, such as a published score: what they can mean, and so what can judge them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from forestry.data.frames import as_frame, require_columns
from forestry.errors import ForestryError, listing
from forestry.responses.response import Response
from forestry.runtime.kernels import Array

RANKING_METRICS = ("auc", "c_index")
_ROUNDING = 0.011  # by which probabilities that were printed to two places may miss a sum of 1, for each two classes


class Outside(NamedTuple):
    name: str
    values: Array  # (rows, outputs), with NaN where there is none
    outputs: list[int]  # those that it predicts: of competing risks, it may leave out some causes
    only_ranks: str | None  # if it is a mere score: why it is taken for one

    def metrics(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if self.only_ranks is None or name in RANKING_METRICS]

    def predictions(self, rows: Array) -> Array:
        """Of a score, its ranks as shares, so that neither its unit nor its tails can matter."""
        values = self.values[rows]
        if self.only_ranks is None:
            return values
        return pl.DataFrame(values, orient="row").select(pl.all().rank()).to_numpy() / (len(values) + 1)


def read_outside(
    name: str, given: Any, frame: pl.DataFrame | None, height: int, rows: Array, truth: Response
) -> Outside:
    """`given` has a prediction for each of a frame's `height` rows. Only `rows` are scored, and `truth` is of those."""
    table = _as_table(name, given, frame)
    if table.height != height:
        whose = "the frame that the model was fitted to" if frame is None else "data"
        raise ForestryError(
            f"{name!r} has {table.height:,} predictions, but {whose} has {height:,} rows. It needs one for each, in "
            "the same order, even for rows without a response."
        )
    columns = _by_output(name, table, truth)
    values = np.zeros((len(rows), truth.outputs))
    for output, column in columns.items():
        values[:, output] = _numbers(name, column)[rows]
    is_missing = np.isnan(values).any(axis=1)
    values[is_missing] = np.nan
    known = values[~is_missing][:, list(columns)]
    if known.size == 0:
        raise ForestryError(f"{name!r} is missing in every row that has a value of {truth.name!r}.")
    if np.isinf(known).any():
        raise ForestryError(f"{name!r} has infinite values. Replace them with null or with finite numbers.")
    return Outside(name, values, list(columns), _why_only_ranks(name, known, truth))


def _as_table(name: str, given: Any, frame: pl.DataFrame | None) -> pl.DataFrame:
    """A frame's columns are named by class or cause. A single column comes back with no name."""
    if isinstance(given, str):
        if frame is None:
            raise ForestryError(f"{given!r} names a column, but no data is given. Pass data, or the column itself.")
        return require_columns(frame, [given]).to_series().alias("").to_frame()
    if hasattr(given, "columns") and not isinstance(given, pl.Series):
        return as_frame(given)
    if isinstance(given, pl.Series):
        return given.alias("").to_frame()
    if isinstance(given, list | tuple) or (hasattr(given, "__array__") and np.ndim(given) == 1):
        return as_frame({"values": given}).to_series().alias("").to_frame()
    raise ForestryError(
        f"{name!r} must be a fitted model with its training rows, or predictions: a Series, a flat array, a column's "
        f"name, or a frame with a column for each class or cause. It is a {type(given).__name__}."
    )


def _by_output(name: str, table: pl.DataFrame, truth: Response) -> dict[int, pl.Series]:
    labels = truth.output_labels
    # A lone column named after the other of two classes holds the wrong probability.
    if truth.outputs == 1 and table.width == 1 and table.columns[0] not in truth.labels[:1]:
        return {0: table.to_series()}
    found = {output: table[label] for output, label in enumerate(labels) if label in table.columns}
    if truth.task == "survival" and labels:
        if found and len(found) == table.width:
            return found
        raise ForestryError(
            f"With competing risks, {name!r} must say which cause it predicts. Pass a frame with a column named "
            f"after each that it does, of {listing(labels)}, as in pl.DataFrame({{{labels[0]!r}: risks}})."
        )
    if labels and len(found) == len(labels) and set(table.columns) <= set(truth.labels):
        return found
    if labels:
        raise ForestryError(
            f"{name!r} must be a frame of probabilities with a column named after each class, as predict_proba() "
            f"gives: {listing(truth.labels)}."
        )
    raise ForestryError(f"{name!r} has {table.width:,} columns, but a prediction of {truth.name!r} is one. Pass that.")


def _numbers(name: str, column: pl.Series) -> Array:
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)):
        raise ForestryError(
            f"{name!r} must hold numbers, not {column.dtype.base_type()}. Number any groups from low risk to high."
        )
    return column.cast(pl.Float64).to_numpy()


def _why_only_ranks(name: str, known: Array, truth: Response) -> str | None:
    least, most = known.min(), known.max()
    if truth.task == "regression":
        if truth.family_type.is_multiplicative and least <= 0:
            raise ForestryError(f"{name!r} goes down to {least:g}, but must be expected counts, which are above 0.")
        return None
    are_shares = least >= 0 and most <= 1
    if truth.task == "classification" and truth.outputs > 1:
        if not are_shares or np.abs(known.sum(axis=1) - 1).max() > _ROUNDING * truth.outputs / 2:
            raise ForestryError(f"{name!r} must hold probabilities that add up to 1 in each row.")
        return None
    if not are_shares:
        return f"it runs from {least:g} to {most:g}, and probabilities lie from 0 to 1"
    return "it holds only 0 and 1" if np.isin(known, (0, 1)).all() else None
