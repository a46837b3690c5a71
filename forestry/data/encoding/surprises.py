"""Warnings about new data that a model can predict for, but was not trained on the like of."""

import polars as pl

from forestry.errors import listing, warn
from forestry.runtime.kernels import Array

_MOST_COLUMNS = 5


def warn_if_empty(values: pl.DataFrame) -> None:
    """One missing cell is ordinary, even where it is all that there is."""
    if values.height * values.width > 1 and all(is_empty(values.to_series(j)) for j in range(values.width)):
        warn(
            f"Every predictor that the model uses ({listing(values.columns)}) is missing in all {values.height:,} "
            "rows, so the predictions rest on nothing. Check how the data was read or joined."
        )


def is_empty(column: pl.Series) -> bool:
    present = column.drop_nulls().drop_nans() if column.dtype.is_float() else column.drop_nulls()
    return bool((present == "").all()) if column.dtype in (pl.String, pl.Categorical) else present.is_empty()


def warn_if_far_outside(names: list[str], rows: Array) -> None:
    if names:
        warn(
            f"{rows.sum():,} of {len(rows):,} rows are far outside the training range of {listing(names)}. "
            "Check for other units, a missing or extra log or z-score, and codes for missing such as -9999."
        )


def warn_of_new_levels(new_cells: dict[str, pl.Series], rows: int) -> None:
    """`new_cells` has, by variable, the cells whose level is new."""
    if not new_cells:
        return
    findings = []
    for name, cells in list(new_cells.items())[:_MOST_COLUMNS]:
        labels = listing(cells.unique().sort().to_list())
        findings.append(f"{name!r} has {labels} in {len(cells):,} of {rows:,} rows")
    if len(new_cells) > _MOST_COLUMNS:
        findings.append(f"{len(new_cells) - _MOST_COLUMNS:,} more columns have others")
    warn(f"New levels are treated like any level that a split or rule does not name: {'; '.join(findings)}.")
