"""Categorical variables as codes. Levels are matched by label, many columns at a time."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks

_BLOCK_CELLS = 2**20
_MISSING = pl.Series([""])


@dataclass(frozen=True)
class Categories:
    levels: pl.DataFrame  # variable, label, code (from 1), sorted by variable and code

    def labels(self, variable: int) -> pl.Series:
        return self.levels.filter(pl.col("variable") == variable)["label"]

    def of(self, variables: Array) -> "Categories":
        """Those of some variables, which are ascending, and are numbered anew."""
        owners = self.levels["variable"].to_numpy()
        kept = np.isin(owners, variables)
        return Categories(self.levels.filter(kept).with_columns(variable=np.searchsorted(variables, owners[kept])))

    def encode(self, columns: pl.DataFrame, variables: Array, unseen: Array, codes: Array) -> dict[int, str]:
        """Fill a row of `codes` for each of the `columns`, which hold these `variables`.

        A new level of variable j gets `unseen[j]`. One such label for each j is returned.
        """
        examples: dict[int, str] = {}
        owners, names = self.levels["variable"].to_numpy(), columns.columns
        firsts, ends = np.searchsorted(owners, variables), np.searchsorted(owners, variables, "right")
        widest = math.sqrt(_BLOCK_CELLS / (ends - firsts).max(initial=1))  # a block's table has a column per label
        for block in blocks(len(variables), min(widest, _BLOCK_CELLS / max(1, columns.height))):
            known, own = self.levels[firsts[block.start] : ends[block.stop - 1]], variables[block]
            cells, labels = _cells(columns[:, names[block]]), _distinct(known["label"])
            table = np.full((len(own), len(labels) + 1), -1, np.int32)
            table[np.searchsorted(own, known["variable"]), _places(known["label"], labels)] = known["code"]
            table[:, 0] = 0
            found = table.take(_table_places(cells, labels, len(own)))
            for place in np.flatnonzero(found.min(axis=1, initial=0) < 0).tolist():
                examples[own[place]] = cells[place * columns.height + int(found[place].argmin())]
                found[place, found[place] < 0] = unseen[own[place]]
            codes[block] = found
        return examples


def learn_categories(values: pl.DataFrame, variables: Array, ordered: list[int]) -> Categories:
    """Levels in order of label, or for `ordered` variables in their Enum's order."""
    parts, unordered = [(np.empty(0, np.int64), _MISSING.clear())], np.setdiff1d(variables, ordered)
    names = values.columns if len(unordered) else []
    for block in blocks(len(unordered), _BLOCK_CELLS / max(1, values.height)):
        cells = _cells(values[:, [names[j] for j in unordered[block]]])
        labels = _distinct(cells)
        met = np.sort(_table_places(cells, labels, len(unordered[block])), axis=None)
        columns, places = np.divmod(met[np.diff(met, prepend=-1) > 0], len(labels) + 1)
        parts.append((unordered[block][columns[places > 0]], labels.gather(places[places > 0])))
    for variable in ordered:
        labels = values.to_series(variable).dtype.categories  # type: ignore[attr-defined]
        parts.append((np.full(len(labels), variable), labels))
    owners = np.concatenate([own for own, _ in parts], dtype=np.int64)
    order = np.argsort(owners, kind="stable")
    owners, labels = owners[order], pl.concat(own for _, own in parts).gather(order)
    codes = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
    return Categories(pl.DataFrame({"variable": owners, "label": labels, "code": codes.astype(np.uint32)}))


def _cells(columns: pl.DataFrame) -> pl.Series:
    """The columns' labels end to end. Empty text stands for missing."""
    cells = pl.concat([as_labels(column) for column in columns.get_columns()], rechunk=True)
    return cells.fill_null("") if cells.has_nulls() else cells


def _distinct(cells: pl.Series) -> pl.Series:
    """Sorted, so that missing comes first."""
    return pl.concat([_MISSING, cells]).unique().sort()


def _places(cells: pl.Series, labels: pl.Series) -> Array:
    """Each cell's place among `labels`, or their number if it has none."""
    places = cells.cast(pl.Enum(labels), strict=False).to_physical().cast(pl.Int64)
    return (places.fill_null(len(labels)) if places.has_nulls() else places).to_numpy()


def _table_places(cells: pl.Series, labels: pl.Series, columns: int) -> Array:
    """(columns, rows): where each cell falls in a flat table of columns by labels, the last label being any other."""
    return _places(cells, labels).reshape(columns, -1) + np.arange(columns)[:, None] * (len(labels) + 1)
