"""What each database spells in its own way, and which text `to_sql` gives for a dialect."""

from collections import defaultdict
from collections.abc import Collection, Mapping

import polars as pl

from forestry.data.dtypes import ticks_per_day
from forestry.data.formulas import sql
from forestry.errors import ForestryError, listing
from forestry.export.common_sql import FLOAT, CommonSQL, NotPortableError

_MICROSECONDS_A_DAY = 86_400e6
_JULIAN_DAY_OF_1970 = 2440587.5
_MOST_SQLITE_ARGUMENTS = 100  # of 127


class Postgres(CommonSQL):
    target = "postgres"
    nan = f"CAST('NaN' AS {FLOAT})"
    infinity = f"CAST('Infinity' AS {FLOAT})"

    def ticks(self, text: str, dtype: pl.DataType) -> str:
        return _ticks_of(f"ROUND(EXTRACT(EPOCH FROM {text}) * 1000000)", dtype)


class DuckDB(Postgres):
    target = "duckdb"

    def ticks(self, text: str, dtype: pl.DataType) -> str:
        return _ticks_of(f"EPOCH_US({text})", dtype)


class SQLite(CommonSQL):
    """SQLite keeps dates and times as ISO 8601 text."""

    target = "sqlite"
    nan = "NULL"
    infinity = "9e999"

    def name(self, column: str) -> str:
        """In double quotes, a name that the table lacks would be taken for text."""
        return "`" + column.replace("`", "``") + "`"

    def greatest(self, operands: list[str]) -> str:
        first, rest = operands[:_MOST_SQLITE_ARGUMENTS], operands[_MOST_SQLITE_ARGUMENTS:]
        if len(operands) == 1:  # MAX of one is an aggregate
            return operands[0]
        return f"MAX({', '.join([*first, self.greatest(rest)] if rest else first)})"

    def instant(self, text: str, dtype: pl.DataType) -> str:
        """A time in microseconds. SQLite's functions stop at milliseconds, so the fraction is read from the text."""
        if dtype == pl.Duration:
            raise NotPortableError("a Duration")
        text = f"('1970-01-01 ' || {text})" if dtype == pl.Time else text
        fraction = f"CAST('0' || SUBSTR({text}, 20) AS REAL)"
        seconds = f"ROUND((JULIANDAY({text}) - {_JULIAN_DAY_OF_1970}) * 86400 - {fraction})"
        return f"({seconds} * 1e6 + ROUND({fraction} * 1e6))"

    def instant_literal(self, value: str) -> str:
        return self.instant(sql.text(value), pl.Datetime())

    def ticks(self, text: str, dtype: pl.DataType) -> str:
        return _ticks_of(self.instant(text, dtype), dtype)


def _ticks_of(microseconds: str, dtype: pl.DataType) -> str:
    if ticks_per_day(dtype) > _MICROSECONDS_A_DAY:  # in whole numbers, since a float cannot hold them
        return f"(CAST({microseconds} AS BIGINT) * 1000)"
    return f"(CAST({microseconds} AS {FLOAT}) / {sql.double(_MICROSECONDS_A_DAY / ticks_per_day(dtype))})"


_DATABASES = {"duckdb": DuckDB, "postgres": Postgres, "sqlite": SQLite}


def in_dialect(text: str, dialect: str | None, types: Mapping[str, pl.DataType], all_columns: Collection[str]) -> str:
    """polars' SQL over columns of these `types`, for a database; or with no dialect, for all that can run it."""
    twins = _case_twins(types, all_columns)
    if twins and dialect in ("duckdb", "sqlite"):
        raise ForestryError(f"{dialect} cannot tell the columns {listing(twins)} apart. Rename one, and fit again.")
    try:
        respelt = (CommonSQL if dialect is None else _DATABASES[dialect])(text, types).write()
    except (NotPortableError, RecursionError) as error:
        subject = error if isinstance(error, NotPortableError) else "functions nested this deep"
        if dialect is not None:
            raise ForestryError(
                f"The model uses {subject}, which {dialect} cannot compute as polars does. "
                "Make that a column of numbers or text, and fit again."
            ) from None
        return f"CASE WHEN SIND(CAST(0 AS DOUBLE)) = 0 /* polars only: name a dialect */ THEN {text} END"
    if twins and dialect is None:  # DuckDB and SQLite would read the wrong column, but they lack SIND
        return f"CASE WHEN SIND(0) = 0 /* only for engines that tell names apart by case */ THEN {respelt} END"
    return respelt


def _case_twins(used: Collection[str], all_columns: Collection[str]) -> list[str]:
    by_folded = defaultdict(set)
    for column in all_columns:
        by_folded[column.encode().lower()].add(column)  # both databases fold only ASCII letters
    spellings = (by_folded[column.encode().lower()] for column in used)
    return sorted({column for same in spellings if len(same) > 1 for column in same})
