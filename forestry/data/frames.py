"""Taking in the user's table, and saying what is wrong when a column is not there."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.errors import ForestryError, listing, suggestion

_WIDE = 200  # columns
_UNREADABLE = pl.exceptions.PolarsError, TypeError, ValueError, NotImplementedError, OverflowError
_PLAIN_ARROW = re.compile(r"u?int\d+|float|double|bool|(large_)?string|string_view")


def as_frame(data: Any) -> pl.DataFrame:
    """Any table as a polars frame. An unreadable column holds its error, for `require_columns` to raise if used."""
    if isinstance(data, pl.DataFrame):
        return data
    if not (isinstance(data, dict | pl.LazyFrame) or hasattr(data, "__arrow_c_stream__")):
        kinds = "a polars or pandas frame, an Arrow table or a dict of columns"
        raise ForestryError(f"data must be {kinds}, not {type(data).__name__}.")
    try:
        if isinstance(data, pl.LazyFrame):
            return data.collect()
        if isinstance(data, dict):
            return _of_columns(data.items())
        return _from_pandas(data) if hasattr(data, "select_dtypes") else _from_arrow(data)
    except _UNREADABLE as error:
        raise ForestryError(f"data cannot be made a polars frame: {error}") from None


def training_frame(data: Any, declared: Collection[str] = ()) -> pl.DataFrame:
    """`as_frame`, refusing the numbers that one labelled code has made categories, unless `declared` to be such."""
    frame = as_frame(data)
    columns = data.select_dtypes("category") if hasattr(data, "select_dtypes") else data
    for name, values in columns.items() if hasattr(columns, "items") else ():
        categories = values.dtype.categories if str(getattr(values, "dtype", "")) == "category" else ()
        labels = [category for category in categories if isinstance(category, str)]
        if labels and len(categories) - len(labels) > 1 and str(name) not in declared:
            problem = (
                f"holds numbers and the label {listing(labels)}, so each number would be a category. Read the file "
                "with convert_categoricals=False, and replace any code that means missing with NaN. If they are "
                f"categories, write factor({name})"
            )
            frame = frame.with_columns(_refused(str(name), frame.height, problem))
    return frame


def _refused(name: str, rows: int, problem: str) -> pl.Series:
    return pl.Series(name, [ForestryError(f"Column {name!r} {problem}.")] * rows, pl.Object)


def _of_columns(columns: Iterable[tuple[str, Any]]) -> pl.DataFrame:
    converted: dict[str, Any] = {}
    for name, values in columns:
        is_repeated = name in converted
        problem = "is there twice. Rename one"
        converted[name] = _refused(name, len(values), problem) if is_repeated else _as_column(name, values)
    return pl.DataFrame(converted, strict=False)


def _as_column(name: str, values: Any) -> Any:
    convert = {"pandas": _pandas_column, "pyarrow": _arrow_column}.get(type(values).__module__.partition(".")[0])
    try:
        return convert(values) if convert else values
    except _UNREADABLE as error:
        reason = str(error).splitlines()[0].partition(". ")[0]
        mend = "Convert it to UTC" if "time zone" in reason else "Make it all floats (pd.to_numeric) or all text"
        return _refused(name, len(values), f"cannot be read ({reason:.120}). {mend}, or leave it out")


def _from_pandas(data: Any) -> pl.DataFrame:
    """In a wide frame, numbers of one type are converted together, since pandas is slow to hand over a column."""
    names = np.array([str(name) for name in data.columns], object)
    types = np.array([each.str if isinstance(each, np.dtype) and each.kind in "iuf" else "" for each in data.dtypes])
    types[data.columns.duplicated(keep=False) | (len(names) <= _WIDE)] = ""
    frame = _of_columns((str(name), values) for name, values in data.iloc[:, types == ""].items())
    for kind in sorted(set(types) - {""}):
        numbers = data.iloc[:, types == kind].to_numpy()
        part = pl.DataFrame(numbers, names[types == kind].tolist(), orient="row", nan_to_null=True)
        frame = frame.hstack(part) if frame.width else part
    return frame[:, list(dict.fromkeys(names))]


def _pandas_column(values: Any) -> pl.Series:
    import pandas
    import pyarrow

    values = pandas.Series(values)
    if isinstance(values.dtype, pandas.CategoricalDtype):
        return _from_categorical(values.array)
    dense = values.sparse.to_dense() if isinstance(values.dtype, pandas.SparseDtype) else values
    return _arrow_column(pyarrow.array(dense, from_pandas=True))


def _from_categorical(values: Any) -> pl.Series:
    """An Enum, unless the order is only the alphabet's, which is what pandas gives text unasked."""
    categories = values.categories
    # One missing value makes floats of whole numbers, so 1.0 is the level 1.
    is_float = categories.dtype.kind == "f"
    labels = as_labels(pl.Series(categories.to_numpy())).to_list() if is_float else list(map(str, categories))
    is_alphabetical = list(categories) in (sorted(labels), sorted(labels, key=str.casefold))
    dtype = pl.Categorical() if is_alphabetical and not values.ordered else pl.Enum(labels)
    return pl.Series([None, *labels], dtype=dtype).gather(values.codes.astype(np.int64) + 1)


def _from_arrow(data: Any) -> pl.DataFrame:
    import pyarrow

    table = pyarrow.table(data)
    if all(_PLAIN_ARROW.fullmatch(str(kind)) for kind in set(table.schema.types)):
        return pl.DataFrame(table)
    return _of_columns((name, table.select([place])) for place, name in enumerate(table.column_names))


def _arrow_column(values: Any) -> pl.Series:
    """An Arrow array or one-column table as a series. A dictionary keeps its order if ordered, or from pandas."""
    import pyarrow

    table = values if isinstance(values, pyarrow.Table) else pyarrow.table({"values": values})
    field = table.field(0)
    if "decimal256" in str(field.type):  # polars would panic
        raise TypeError("it is a decimal256")
    if not pyarrow.types.is_dictionary(field.type) or any(b"_PL_" in key for key in field.metadata or {}):
        return pl.DataFrame(table).to_series()
    column = _pandas_column(table.column(0).to_pandas())  # polars cannot read every kind of dictionary
    return column if field.type.ordered or table.schema.pandas_metadata else column.cast(pl.Categorical)


def find_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Just these columns, taken literally: to `select`, "*" and "^a$" are patterns."""
    try:
        return frame[:, names]
    except pl.exceptions.ColumnNotFoundError:
        present = set(frame.columns)
        absent = [name for name in names if name not in present]
        raise ForestryError(f"The data has no column {listing(absent)}.{_likely_cause(frame, absent[0])}") from None


def require_columns(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Just these columns, refusing any whose values cannot be read."""
    columns = find_columns(frame, names)
    if columns.height and not {pl.Object, pl.Binary}.isdisjoint(map(type, columns.dtypes)):
        for column in columns:
            _require_readable(column)
    return columns


def _require_readable(column: pl.Series) -> None:
    if column.dtype == pl.Object and isinstance(column[0], ForestryError):
        raise ForestryError(str(column[0]))
    if column.dtype == pl.Binary:
        raise ForestryError(
            f"Column {column.name!r} is Binary: bytes, not text. Decode it, as pd.read_sas(..., encoding='latin-1') "
            "or a cast to pl.String does, or leave it out."
        )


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
