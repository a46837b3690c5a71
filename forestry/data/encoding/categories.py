"""Categorical variables as codes. Levels are matched by label, many columns at a time."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels, plain_spelling
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks

_BLOCK_CELLS = 2**20
_MISSING = pl.Series([""])
WITHHELD = "\0"  # stands for a label that was left out of a file


@dataclass(frozen=True)
class Categories:
    """A level's code is its place among its variable's, from 1.

    A level that stands for one training row has the code 0 instead. Trees are grown with it, but it is then treated
    like a level never met, so that no prediction needs its label. A file without rows has null for that label. It
    also gives the code 0 to the levels that the model does not name, and has `WITHHELD` or a `digest` for theirs.
    """

    levels: pl.DataFrame  # variable, label, code, sorted by variable

    @property
    def as_grown(self) -> "Categories":
        """With a code for every level."""
        places = _places_within(self.levels["variable"].to_numpy())
        return Categories(self.levels.with_columns(code=places))

    def codes(self, variable: int) -> Array:
        """Those of the levels that are told apart from new ones."""
        return self.levels.filter(pl.col("variable") == variable, pl.col("code") > 0)["code"].to_numpy()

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
            known = _with_unseen_codes(known, unseen)
            cells = _cells(columns[:, names[block]])
            found = _look_up(cells, known, variables[block])
            if found.min(initial=0) < 0:  # perhaps only spelt otherwise, as 1.0 is for 1
                respelt = known.with_columns(plain_spelling(known["label"]))
                found = np.where(found < 0, _look_up(plain_spelling(cells), respelt, variables[block]), found)
            for place in np.flatnonzero(found.min(axis=1, initial=0) < 0).tolist():
                variable = int(variables[block][place])
                is_new = found[place] < 0
                found[place, is_new] = unseen[variable]
                column = cells.slice(place * columns.height, columns.height)
                labels = self.levels["label"][int(firsts[block][place]) : int(ends[block][place])]
                if len(unfamiliar := _unfamiliar(column.filter(is_new), labels, columns.height)):
                    new_cells[variable] = unfamiliar
            codes[block] = found
        return new_cells


def digest(label: str) -> str:
    """Enough to know a label again, without holding it."""
    return WITHHELD + hashlib.sha256(label.encode()).hexdigest()[:8]


def _unfamiliar(cells: pl.Series, labels: pl.Series, rows: int) -> pl.Series:
    """Of `cells` that match none of a variable's `labels`, those that were not just left out of its file."""
    stand_ins = set(labels.filter(labels.str.starts_with(WITHHELD)))
    if WITHHELD in stand_ins:
        return cells.clear()
    if stand_ins:
        distinct = cells.unique()
        pairs = zip(distinct, plain_spelling(distinct), strict=True)
        cells = cells.filter(cells.is_in([label for label, plain in pairs if digest(plain) not in stand_ins]))
    may_be_lone = labels.has_nulls() and 2 * len(cells) <= rows
    return cells.clear() if may_be_lone else cells


def _with_unseen_codes(levels: pl.DataFrame, unseen: Array) -> pl.DataFrame:
    codes = levels["code"].to_numpy()
    codes = np.where(codes > 0, codes, unseen[levels["variable"].to_numpy()])
    return levels.with_columns(code=codes).drop_nulls("label")


def _places_within(variables: Array) -> Array:
    return (np.arange(len(variables)) - np.searchsorted(variables, variables) + 1).astype(np.uint32)


def _look_up(cells: pl.Series, known: pl.DataFrame, variables: Array) -> Array:
    """(variables, rows): each cell's code among the `known` levels; 0 if it is missing, and -1 if it is not there."""
    labels = _distinct(known["label"])
    table = np.full((len(variables), len(labels) + 1), -1, np.int32)
    table[np.searchsorted(variables, known["variable"]), _places(known["label"], labels)] = known["code"]
    table[:, 0] = 0
    return table.take(_table_places(cells, labels, len(variables)))


def learn_categories(values: pl.DataFrame, variables: Array, ordered: list[int]) -> Categories:
    """Levels in order of label, or for `ordered` variables in their Enum's order."""
    unordered = np.setdiff1d(variables, ordered)
    names = values.columns if len(unordered) else []
    parts = [pl.DataFrame(schema={"variable": pl.Int64, "label": pl.String, "is_lone": pl.Boolean})]
    for block in blocks(len(unordered), _BLOCK_CELLS / max(1, values.height)):
        parts.append(_levels_met(values[:, [names[j] for j in unordered[block]]], unordered[block]))
    for variable in ordered:
        labels = values.to_series(variable).dtype.categories  # type: ignore[attr-defined]
        parts.append(pl.DataFrame({"variable": variable, "label": labels, "is_lone": False}))
    levels = pl.concat(parts, how="vertical_relaxed").sort("variable", maintain_order=True)
    codes = _places_within(levels["variable"].to_numpy()) * ~levels["is_lone"].to_numpy()
    return Categories(levels.select("variable", "label", code=codes))


def _levels_met(columns: pl.DataFrame, variables: Array) -> pl.DataFrame:
    cells = _cells(columns)
    labels = _distinct(cells)
    met, counts = np.unique(_table_places(cells, labels, len(variables)), return_counts=True)
    owners, places = np.divmod(met, len(labels) + 1)
    levels = pl.DataFrame({"variable": variables[owners], "label": labels.gather(places), "is_lone": counts == 1})
    return levels.filter(places > 0)  # the first place is for missing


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
