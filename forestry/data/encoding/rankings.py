"""Dates, times and huge integers do not fit a float, so each stands in by the number of thresholds below it."""

import polars as pl

from forestry.data.dtypes import conformed, ticks_per_day
from forestry.errors import ForestryError

Rankings = dict[str, pl.Series]  # sorted thresholds, by variable

_PARTS_OF_A_DAY = (86_400e6, 86_400e3, 86_400, 1_440, 24, 1)  # from microseconds up
_ROUND_DAYS = (10, 100, 1000)


def learn_ranking(column: pl.Series) -> pl.Series:
    """A round threshold in each gap, so that a model need not hold anyone's date or record number."""
    distinct = column.alias("values").drop_nulls().unique().sort()
    numbers = distinct.to_physical() if column.dtype.is_temporal() else distinct
    below = numbers.head(-1)
    above = numbers.tail(-1)
    middle = below // 2 + above // 2
    thresholds = below
    for step in _round_steps(column.dtype):
        size = pl.Series([step]).cast(numbers.dtype, strict=False)
        if size.has_nulls():  # beyond the type
            break
        floor = middle // size * size
        for candidate in (floor + size, floor):
            thresholds = candidate.zip_with((below < candidate) & (candidate < above), thresholds)
    return thresholds.cast(column.dtype)


def _round_steps(dtype: pl.DataType) -> list[int]:
    """Round step sizes, ascending, in the units that the type stores."""
    if not dtype.is_temporal():
        return [10**power for power in range(19)]
    day = ticks_per_day(dtype)
    parts = [int(day / count) for count in _PARTS_OF_A_DAY if count <= day]
    return [1, *parts, *(int(day) * days for days in _ROUND_DAYS)]


def ranks(column: pl.Series, ranking: pl.Series) -> pl.Series:
    values = conformed(column, ranking.dtype).alias("values")
    if values.dtype != ranking.dtype:
        raise ForestryError(f"Column {column.name!r} has values that its training type, {ranking.dtype}, cannot hold.")
    places = ranking.search_sorted(values, side="left").cast(pl.Float64)
    return places.set(values.is_null(), None).alias(column.name)
