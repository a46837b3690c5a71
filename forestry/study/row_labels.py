"""Numbers that only label the rows. They leak the response wherever the rows were sorted or appended by it."""

from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import polars as pl

from forestry.data.encoding.encoder import Encoding
from forestry.data.formulas.formula import ROW_NUMBER_NAMES
from forestry.data.formulas.syntax import columns_in, parse
from forestry.errors import listing, warn
from forestry.runtime.kernels import Array
from forestry.study.observations import Observations

_FEWEST_ROWS = 30  # fewer consecutive numbers may well be doses or days
_FEWEST_BINS = 200  # a column with a different value in every row fills at least so many
_COUNTER_SPAN = 1.5  # times the rows, which allows for rows that were filtered out
_PROBED_COLUMNS = 4  # at each end of a wide frame, which is where labels are kept
_FLOATS = {pl.Float16, pl.Float32, pl.Float64}
_NARROW = 64  # columns, which are all looked at


def find_row_labels(values: pl.DataFrame, encoding: Encoding, incomplete: Array) -> Array:
    """The variables with a different whole number or time in every row."""
    rows = values.height
    if rows < _FEWEST_ROWS:
        return np.empty(0, int)
    is_fine = ~encoding.nominal & (encoding.levels >= min(rows, _FEWEST_BINS))
    suspects = np.flatnonzero(~incomplete & is_fine[: len(incomplete)])  # covariates come last
    floats = np.flatnonzero([type(encoding.dtypes[j]) in _FLOATS for j in suspects.tolist()])
    if len(floats) > _NARROW:
        suspects = np.delete(suspects, floats[_PROBED_COLUMNS:-_PROBED_COLUMNS])
    return np.array([j for j in suspects.tolist() if _labels_rows(values.to_series(j))], int)


def _labels_rows(column: pl.Series) -> bool:
    if column.dtype.is_float() and not (float(column[0]).is_integer() and (column == column.round()).all()):
        return False
    return column.n_unique() == len(column)


def doubted_columns(frame: pl.DataFrame) -> list[str]:
    """The columns that `.` may take for labels of the rows, and that a formula must name to be sure of."""
    # A look at the first rows rules out most of a wide frame.
    heads = zip(frame.columns, zip(*frame.head(_FEWEST_ROWS).rows(), strict=True), strict=True)
    suspects = [frame[name] for name, head in heads if _may_be_labels(head)]
    labels = [column.name for column in suspects if _labels_rows(column)]
    return labels + [name for name in ROW_NUMBER_NAMES if name in frame]


def _may_be_labels(values: tuple) -> bool:
    first = values[0]
    is_whole = (
        first.is_integer() if isinstance(first, float) else isinstance(first, int | Decimal | date | time | timedelta)
    )
    return is_whole and len(set(values)) == _FEWEST_ROWS


def counters(values: pl.DataFrame, labels: Array) -> Array:
    """Those of the labels whose numbers are mostly consecutive."""
    return np.array([j for j in labels.tolist() if _is_counter(values.to_series(j))], int)


def _is_counter(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and bool(np.ptp(column.cast(pl.Float64).to_numpy()) < _COUNTER_SPAN * len(column))


def set_aside(observed: Observations, labels: Array, varying: Array) -> tuple[list[int], list[str]]:
    """The labels that are not to be used, and notes. One that the formula names is meant, as is the only predictor."""
    if len(labels) == 0:
        return [], []
    named = set(columns_in(parse(observed.formula)[1]))
    names = {observed.names[j]: j for j in labels.tolist()}
    is_all = len(labels) == len(varying)
    kept = [name for name in names if is_all or name in named or name in observed.variables.transforms]
    unused = [name for name in names if name not in kept]
    notes = [f"Used, though it may only count the rows: {listing(kept)}."] if kept else []
    if unused:
        notes.append(
            f"{listing(unused)} only counts the rows, and is never used. "
            "If it is a measurement, name it in the formula."
        )
        warn(notes[-1])
    return [names[name] for name in unused], notes
