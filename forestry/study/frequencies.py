"""Tables in which a row counts several like rows. They are repeated at the door, so no method can forget the counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from forestry.errors import ForestryError
from forestry.runtime.kernels import Array
from forestry.study.roles import row_option

MAX_ROWS = 20_000_000
MAX_VALUES = 500_000_000
_FEWEST_NAMED_ROWS = 8  # fewer, each with a value of its own, may well be doses or groups
_MOST_DIMENSIONS = 30
_MOST_LEVELS = 200  # of a dimension that the formula leaves out; one with more names households or subjects
_MISSING_TIES = 7  # a sample in which chance would make so many has none once in a thousand times


@dataclass(frozen=True)
class Frequencies:
    counts: Array  # for each row of the user's table
    column: str | None

    @cached_property
    def origins(self) -> Array:
        """For each repeated row, its row of the table."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def repeated(self, name: str, option: Any) -> Any:
        """An option that is a column's name, or a value for each row of the table."""
        if option is None or isinstance(option, str):
            return option
        return row_option(name, option, pl.DataFrame({"counts": self.counts})).gather(self.origins)


def read_frequencies(option: Any, frame: pl.DataFrame) -> Frequencies | None:
    if option is None:
        return None
    column = row_option("frequencies", option, frame)
    counts = column.cast(pl.Float64).to_numpy() if column.dtype.is_numeric() else np.full(len(column), np.nan)
    if bad := np.count_nonzero(~np.isfinite(counts) | (counts < 0)):
        raise ForestryError(
            f"frequencies must be numbers, and neither missing, negative nor infinite; {bad:,} are not."
        )
    if bad := np.count_nonzero(counts != counts.round()):
        raise ForestryError(f"frequencies must be whole numbers; {bad:,} are not. Sampling weights go in weights=.")
    limit = min(MAX_ROWS, MAX_VALUES // frame.width)
    if not 0 < counts.sum() <= limit:
        raise ForestryError(
            f"frequencies add up to {counts.sum():,.0f} rows; with {frame.width:,} columns, that must be 1 to "
            f"{limit:,}. If they are the numbers in a population that sampled rows stand for, pass them as weights=."
        )
    # Values that were taken from a column are that column, which would give the response away as a predictor.
    sources = (each.name for each in frame if each.dtype.is_numeric() and np.array_equal(each.to_numpy(), counts))
    return Frequencies(counts.astype(np.int64), option if isinstance(option, str) else next(sources, None))


def row_names(table: pl.DataFrame) -> list[str]:
    """Columns that name or number the rows. Once those are repeated, nothing else would see that they do."""
    if table.height < _FEWEST_NAMED_ROWS:
        return []
    texts = [each for each in table if each.dtype in (pl.String, pl.Categorical, pl.Enum)]
    counters = [each for each in table if each.dtype.is_numeric() and np.ptp(each.to_numpy()) == table.height - 1]
    return [each.name for each in texts + counters if each.n_unique() == table.height]


def refuse_counts_as_weights(
    frame: pl.DataFrame, modelled: list[str], option: Any, weights: Array, used: Array
) -> None:
    """As sampling weights, a table's counts would leave it with one observation for each cell."""
    weights = weights[used]
    if len(modelled) > _MOST_DIMENSIONS or (weights != weights.round()).any() or weights.max() <= 1:
        return
    # The formula may name only some of the table's dimensions.
    others = [name for name in frame.columns if name not in modelled][:_MOST_DIMENSIONS]
    further = [column.filter(used) for column in frame[:, others] if _may_be_dimension(column, used, weights)]
    labels = row_names(frame[:, modelled])
    own = [frame[name].filter(used) for name in modelled if name not in labels]
    if len(own) > 1 and any(_is_table(pl.DataFrame(cells), weights) for cells in (own, own + further)):
        name = repr(option) if isinstance(option, str) else "..."
        raise ForestryError(
            "The weights are whole numbers, and each row is another cell of a table, so they may be counts. If they "
            f"are, pass frequencies={name} in place of weights=. If they are sampling weights, divide them by the "
            "largest: only their ratios matter."
        )


def _may_be_dimension(column: pl.Series, used: Array, weights: Array) -> bool:
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return False
    column = column.filter(used)
    is_coarse = column.n_unique() <= min(_MOST_LEVELS, len(column) / 2)
    return is_coarse and not (column.dtype.is_numeric() and np.array_equal(column.to_numpy(), weights))


def _is_table(cells: pl.DataFrame, weights: Array) -> bool:
    """Are the rows all distinct, though their columns have so few values that a sample's rows would tie?"""
    rows = cells.height
    if any(2 * column.n_unique() > rows for column in cells) or cells.n_unique() < rows:
        return False
    # Weights that follow from one column are those of a stratum or a subject.
    if any(pl.DataFrame({"level": column, "weight": weights}).n_unique() == column.n_unique() for column in cells):
        return False
    chances = [np.sum((column.to_physical().unique_counts().to_numpy() / rows) ** 2) for column in cells]
    return bool(rows * (rows - 1) / 2 * np.prod(chances) >= min(_MISSING_TIES, rows / 4))
