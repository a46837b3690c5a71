"""Categorical variables as codes. Levels are matched by label, many columns at a time."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels, plain_spelling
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

    def encode(self, columns: pl.DataFrame, variables: Array, unseen: Array, codes: Array) -> dict[int, pl.Series]:
        """Fill a row of `codes` for each of the `columns`, which hold these `variables`.

        A new level of variable j gets `unseen[j]`. For each such j, the cells with new levels are returned.
        """
        new_cells: dict[int, pl.Series] = {}
        owners = self.levels["variable"].to_numpy()
        firsts = np.searchsorted(owners, variables)
        ends = np.searchsorted(owners, variables, "right")
        names = columns.columns
        widest = math.sqrt(_BLOCK_CELLS / (ends - firsts).max(initial=1))  # a block's table has a column per label
        for block in blocks(len(variables), min(widest, _BLOCK_CELLS / max(1, columns.height))):
            known = self.levels[firsts[block.start] : ends[block.stop - 1]]
            cells = _cells(columns[:, names[block]])
            found = _look_up(cells, known, variables[block])
            if found.min(initial=0) < 0:  # perhaps only spelt otherwise, as 1.0 is for 1
                respelt = known.with_columns(plain_spelling(known["label"]))
                found = np.where(found < 0, _look_up(plain_spelling(cells), respelt, variables[block]), found)
            for place in np.flatnonzero(found.min(axis=1, initial=0) < 0).tolist():
                variable = int(variables[block][place])
                is_new = found[place] < 0
                new_cells[variable] = cells.slice(place * columns.height, columns.height).filter(is_new)
                found[place, is_new] = unseen[variable]
            codes[block] = found
        return new_cells


def _look_up(cells: pl.Series, known: pl.DataFrame, variables: Array) -> Array:
    """(variables, rows): each cell's code among the `known` levels; 0 if it is missing, and -1 if it is not there."""
    labels = _distinct(known["label"])
    table = np.full((len(variables), len(labels) + 1), -1, np.int32)
    table[np.searchsorted(variables, known["variable"]), _places(known["label"], labels)] = known["code"]
    table[:, 0] = 0
    return table.take(_table_places(cells, labels, len(variables)))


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
