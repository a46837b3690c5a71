"""Names and values as SQL that polars reads back exactly."""

import re

import polars as pl

from forestry.data.dtypes import ticks_per_day

_LONGEST_RUN = 16
_OWN_WORDS = {"AND", "AS", "DOUBLE", "FALSE", "IN", "IS", "NOT", "NULL", "OR", "REAL", "TRUE", "VARCHAR"}
_WORD = re.compile(r"""'[^']*'|"[^"]*"|\b([A-Za-z_]\w*)\b(?!\()""")  # its group is a bare word that is no function


def identifier(name: str) -> str:
    """The bare name where SQL takes it for that column, and otherwise the name in quotes."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) and name not in _OWN_WORDS:
        try:
            if pl.sql_expr(f"{name} IS NULL OR {name} > 0 AND NOT {name}").meta.root_names() == [name] * 3:
                return name
        except pl.exceptions.PolarsError:  # a keyword
            pass
    return _quoted(name)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def with_quoted_names(sql: str, columns: list[str]) -> str:
    """Databases fold the case of a bare name, and reserve more words than polars does."""
    names = set(columns) - _OWN_WORDS
    return _WORD.sub(lambda word: _quoted(word[0]) if word[0] in names and word[1] else word[0], sql)


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def number(value: float) -> str:
    """The shortest spelling of this very float."""
    if abs(value) == float("inf"):
        return f"CAST('{value}' AS DOUBLE)"
    if value == int(value) and abs(value) < 1e15:
        return str(int(value))
    return repr(float(value)) if len(repr(float(value))) <= 15 else double(value)


def double(value: float) -> str:
    """A float literal with an exponent, without which SQL reads a decimal, and computes with few digits."""
    shortest = repr(float(value))
    return number(value) if "inf" in shortest else shortest if "e" in shortest else f"{shortest}e0"


def joined(operator: str, operands: list[str]) -> str:
    """A long run is bracketed in groups: polars takes cubic time in an expression's depth, and databases limit it."""
    if len(operands) > _LONGEST_RUN:
        starts = range(0, len(operands), _LONGEST_RUN)
        return joined(operator, [joined(operator, operands[start : start + _LONGEST_RUN]) for start in starts])
    return "(" + f" {operator} ".join(operands) + ")"


def nan_to_null(sql: str) -> str:
    """polars ranks NaN above every number; for forestry it is missing."""
    return f"NULLIF({sql}, CAST('NaN' AS REAL))"


def as_double(sql: str, dtype: pl.DataType) -> str:
    """Dates and times are in days, so that those of any unit can meet."""
    cast = f"CAST({sql} AS DOUBLE)"
    return f"({cast} / {double(ticks_per_day(dtype))})" if dtype.is_temporal() else cast


def labelled(sql: str, dtype: pl.DataType, labels: list[str]) -> tuple[str, list[str]]:
    """An expression and literals that match the values of `sql` which have these labels."""
    if dtype == pl.Float64:
        return sql, [number(float(label)) for label in labels]
    if dtype.is_float():
        return sql, [f"CAST({text(label)} AS REAL)" for label in labels]
    if dtype.is_integer() or dtype == pl.Boolean:
        return sql, labels
    if dtype == pl.Duration:
        return f"CAST({sql} AS BIGINT)", labels
    is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
    return sql if is_text else f"CAST({sql} AS VARCHAR)", [text(label) for label in labels]


def comparable(sql: str, column: pl.Series, threshold: pl.Series) -> tuple[str, str]:
    """An expression and a literal that compare as `sql` does with a date, time or huge integer."""
    dtype = threshold.dtype
    if not dtype.is_temporal():
        return sql, str(threshold.item())
    is_plain = isinstance(dtype, pl.Date | pl.Datetime) and getattr(dtype, "time_zone", None) is None
    # A literal has four digits for the year, and is compared to the microsecond.
    if is_plain and 1000 <= threshold.dt.year().item() <= 9999 and all(map(_in_microseconds, (column, threshold))):
        return sql, f"{'DATE' if dtype == pl.Date else 'TIMESTAMP'} '{threshold.item()}'"
    return f"CAST({sql} AS BIGINT)", str(threshold.to_physical().item())


def _in_microseconds(times: pl.Series) -> bool:
    return times.cast(pl.Datetime("us")).cast(times.dtype).equals(times)
