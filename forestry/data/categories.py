"""Categorical variables as codes. Levels are matched by label, many columns at a time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks

_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Categories:
    levels: pl.DataFrame  # variable, label, code (from 1), sorted by variable and code

    def labels(self, variable: int) -> pl.Series:
        return self.levels.filter(pl.col("variable") == variable)["label"]

    def encode(self, values: pl.DataFrame, variables: Array, unseen: Array, codes: Array) -> dict[int, str]:
        """Fill a row of `codes` for each of `variables`. New levels get `unseen[j]`, and one for each j is returned."""
        examples: dict[int, str] = {}
        for block in _column_blocks(values, variables):
            levels = self.levels.filter(pl.col("variable").is_between(block[0], block[-1]))
            cells = _cells(values, block).join(levels, on=["variable", "label"], how="left", maintain_order="left")
            is_new = cells["code"].is_null() & cells["label"].is_not_null()
            found = cells["code"].fill_null(0).to_numpy()
            if is_new.any():
                examples |= dict(cells.filter(is_new).unique("variable", keep="first").drop("code").iter_rows())
                found = np.where(is_new.to_numpy(), unseen[cells["variable"].to_numpy()], found)
            codes[np.searchsorted(variables, block)] = found.reshape(len(block), values.height)
        return examples


def learn_categories(values: pl.DataFrame, variables: Array, ordered: list[int]) -> Categories:
    """Levels in order of label, or for `ordered` variables in their Enum's order."""
    parts = [pl.DataFrame(schema={"variable": pl.Int64, "label": pl.String})]
    for block in _column_blocks(values, np.setdiff1d(variables, ordered)):
        parts.append(_cells(values, block).drop_nulls().unique().sort("variable", "label"))
    for variable in ordered:
        labels = values.to_series(variable).dtype.categories  # type: ignore[attr-defined]
        parts.append(pl.DataFrame({"variable": variable, "label": labels}, schema=parts[0].schema))
    levels = pl.concat(parts).sort("variable", maintain_order=True)
    return Categories(levels.with_columns(code=pl.int_range(1, pl.len() + 1, dtype=pl.UInt32).over("variable")))


def _column_blocks(values: pl.DataFrame, variables: Array) -> list[Array]:
    return [variables[block] for block in blocks(len(variables), _BLOCK_CELLS / max(1, values.height))]


def _cells(values: pl.DataFrame, variables: Array) -> pl.DataFrame:
    labels = pl.concat([as_labels(column) for column in values[:, variables.tolist()].get_columns()], rechunk=True)
    return pl.DataFrame(
        {"variable": np.repeat(variables.astype(np.int64), values.height), "label": labels.replace("", None)}
    )
