"""Taking in the user's table, and saying what is wrong when a column is not there."""

import re
from typing import Any

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.errors import ForestryError, listing, suggestion

_WIDE = 200  # columns


def as_frame(data: Any) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    if not (isinstance(data, dict | pl.LazyFrame) or hasattr(data, "__arrow_c_stream__")):
        kinds = "a polars or pandas frame, an Arrow table or a dict of columns"
        raise ForestryError(f"data must be {kinds}, not {type(data).__name__}.")
    try:
        if isinstance(data, pl.LazyFrame):
            return data.collect()
        if isinstance(data, dict):
            return pl.DataFrame({name: _as_column(values) for name, values in data.items()}, strict=False)
        return _from_pandas(data) if hasattr(data, "select_dtypes") else _from_arrow(data)
    except (pl.exceptions.PolarsError, TypeError, ValueError, NotImplementedError) as error:
        raise ForestryError(f"data cannot be made a polars frame: {error}") from None


def _as_column(values: Any) -> Any:
    """One value of a dict. Those of pandas and Arrow are read as they would be in a frame of their own kind."""
    library = type(values).__module__.partition(".")[0]
    if library == "pandas":
        import pandas

        return _from_pandas(pandas.DataFrame({"values": values})).to_series()
    if library == "pyarrow":
        import pyarrow

        return _from_arrow(pyarrow.table({"values": values})).to_series()
    return values


def _from_pandas(data: Any) -> pl.DataFrame:
    """Categoricals become Enums: left alone, those of numbers would become amounts, and all would lose their order."""
    import pandas

    data = data.copy(deep=False)
    sparse = [name for name, dtype in data.dtypes.items() if isinstance(dtype, pandas.SparseDtype)]
    if sparse:
        dense = pandas.DataFrame({name: data[name].array.to_dense() for name in sparse}, data.index)
        data = pandas.concat([data.drop(columns=sparse), dense], axis=1)[data.columns]
    enums = {}
    for name in data.select_dtypes("category"):
        labels = _category_labels(data[name].cat.categories)
        data[name] = data[name].cat.rename_categories(labels)
        enums[str(name)] = pl.Enum(labels)
    frame = _from_wide_pandas(data) if data.shape[1] > _WIDE else pl.from_pandas(data)
    return frame.cast(enums) if enums else frame  # type: ignore[arg-type]


def _from_wide_pandas(data: Any) -> pl.DataFrame:
    """Numbers of one type are converted together, since pandas is slow to hand over a column."""
    names = np.array([str(name) for name in data.columns], object)
    types = np.array([each.str if isinstance(each, np.dtype) and each.kind in "iuf" else "" for each in data.dtypes])
    frame = pl.from_pandas(data.iloc[:, types == ""])
    for kind in sorted(set(types) - {""}):
        numbers = data.iloc[:, types == kind].to_numpy()
        part = pl.DataFrame(numbers, names[types == kind].tolist(), orient="row", nan_to_null=True)
        frame = frame.hstack(part) if frame.width else part
    return frame[:, names.tolist()]


def _category_labels(categories: Any) -> list[str]:
    """For a pandas index. One missing value makes floats of whole numbers, so 1.0 is the level 1."""
    if categories.dtype.kind == "f":
        return as_labels(pl.Series(categories.to_numpy())).to_list()
    return [str(category) for category in categories]


def _from_arrow(data: Any) -> pl.DataFrame:
    """Dictionaries are categories. They keep their order if they claim one, or came from pandas."""
    import pyarrow

    table = pyarrow.table(data)
    is_from_pandas = table.schema.pandas_metadata is not None
    categories = []
    for place, field in enumerate(table.schema):
        if pyarrow.types.is_dictionary(field.type) and not any(b"_PL_" in key for key in field.metadata or {}):
            column = _as_column(table.column(place).to_pandas()).alias(field.name)
            categories.append(column if field.type.ordered or is_from_pandas else column.cast(pl.Categorical))
    for column in categories:  # polars cannot read every kind of dictionary
        table = table.set_column(table.schema.get_field_index(column.name), column.name, pyarrow.nulls(len(column)))
    frame = pl.DataFrame(table)
    return frame.with_columns(categories) if categories else frame


def require_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Just these columns, taken literally: to `select`, "*" and "^a$" are patterns."""
    try:
        return frame[:, names]
    except pl.exceptions.ColumnNotFoundError:
        present = set(frame.columns)
        absent = [name for name in names if name not in present]
        raise ForestryError(f"The data has no column {listing(absent)}.{_likely_cause(frame, absent[0])}") from None


def _likely_cause(frame: pl.DataFrame, name: str) -> str:
    header = frame.columns[0] if frame.width else ""
    if frame.height == 0 and any("\r" in column for column in frame.columns):
        return " It is all one line: read the file with eol_char='\\r'."
    if frame.width == 1 and (separator := re.search(r"[;\t|,]", header)):
        return f" Its only column is {header!r:.60}: read the file with separator={separator[0]!r}."
    for number, row in enumerate(frame.head(10).iter_rows(), start=1):
        if any(isinstance(cell, str) and name in re.split(r"[;\t|,]", cell) for cell in row):
            return f" That name is in row {number}: read the file with skip_rows, to start at its header."
    return suggestion(name, frame.columns)
