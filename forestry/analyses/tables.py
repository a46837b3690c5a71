"""Arrays as result frames."""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl

from forestry.runtime.kernels import Array
from forestry.statistics.performance import Score


def as_table(names: Sequence[str], matrix: Array) -> pl.DataFrame:
    return pl.DataFrame([pl.Series(*pair, nan_to_null=True) for pair in zip(names, matrix.T, strict=True)])


def ranked_table(terms: Sequence[str], columns: dict[str, Any]) -> pl.DataFrame:
    """A row per term, in falling order of the first of `columns`."""
    table = pl.DataFrame({"term": terms, **columns}, nan_to_null=True)
    return table.sort(next(iter(columns)), descending=True, nulls_last=True, maintain_order=True)


def score_table(scores: list[Score]) -> pl.DataFrame:
    return pl.DataFrame(scores, Score._fields, orient="row").fill_nan(None)


def labelled(table: pl.DataFrame, **labels: Any) -> pl.DataFrame:
    """With a column for each label that is not None."""
    return table.with_columns(pl.lit(label).alias(name) for name, label in labels.items() if label is not None)


def plain_numbers(points: Array) -> list[str]:
    """Numbers as names of columns."""
    return [repr(point).removesuffix(".0") for point in points.tolist()]


def free_name(name: str, taken: Collection[str]) -> str:
    """The name, with underscores added until it is not taken: our columns give way to the user's."""
    return free_name(name + "_", taken) if name in taken else name
