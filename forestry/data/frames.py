"""Taking in the user's table, and saying what is wrong when a column is not there."""

import re
from typing import Any

import polars as pl

from forestry.errors import ForestryError, listing, suggestion


def as_frame(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    if not (isinstance(data, dict | pl.LazyFrame) or hasattr(data, "__arrow_c_stream__")):
        kinds = "a polars or pandas frame, an Arrow table or a dict of columns"
        raise ForestryError(f"data must be {kinds}, not {type(data).__name__}.")
    try:
        if isinstance(data, pl.LazyFrame):
            return data.collect()
        return _from_pandas(data) if hasattr(data, "select_dtypes") else pl.DataFrame(data, strict=False)
    except (pl.exceptions.PolarsError, TypeError, ValueError, NotImplementedError) as error:
        raise ForestryError(f"data cannot be made a polars frame: {error}") from None


def _from_pandas(data: Any) -> pl.DataFrame:
    """Categoricals become Enums: left alone, those of numbers would become amounts, and all would lose their order."""
    data, enums = data.copy(deep=False), {}
    for name in data.select_dtypes("category"):
        data[name] = data[name].cat.rename_categories(str)
        enums[str(name)] = pl.Enum(list(data[name].cat.categories))
    frame = pl.from_pandas(data)
    return frame.cast(enums) if enums else frame  # type: ignore[arg-type]


def require_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Just these columns, taken literally: to `select`, "*" and "^a$" are patterns."""
    try:
        return frame[:, names]
    except pl.exceptions.ColumnNotFoundError:
        check_columns(frame, names)
        raise


def check_columns(frame: pl.DataFrame, names: list[str]) -> None:
    if not (present := set(frame.columns)).issuperset(names):
        absent = [name for name in names if name not in present]
        raise ForestryError(f"The data has no column {listing(absent)}.{_likely_cause(frame, absent[0])}") from None


def _likely_cause(frame: pl.DataFrame, name: str) -> str:
    header = frame.columns[0] if frame.width else ""
    if frame.width == 1 and (separator := re.search(r"[;\t|,]", header)):
        return f" Its only column is {header!r:.60}: read the file with separator={separator[0]!r}."
    for number, row in enumerate(frame.head(10).iter_rows(), start=1):
        if any(isinstance(cell, str) and name in re.split(r"[;\t|,]", cell) for cell in row):
            return f" That name is in row {number}: read the file with skip_rows, to start at its header."
    return suggestion(name, frame.columns)
