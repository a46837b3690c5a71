"""Categorical variables as codes. Levels are matched by label, many columns at a time."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from forestry.data.dtypes import as_labels, plain_spelling
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import BLOCK_CELLS, blocks

_MISSING = pl.Series([""])
WITHHELD = "\0"  # stands for a label that was left out of a file


@dataclass(frozen=True)
class Categories:
    """The levels of all categorical variables. A level's code is its place among its variable's, from 1.

    A level that stands for one training row has the code 0 instead. Trees are grown with it, but it is then treated
    like a level never met, so that no prediction needs its label. A file without rows has null for that label. It
    also gives the code 0 to the levels that the model does not name, and has `WITHHELD` or a `digest` for theirs.
    """

    levels: pl.DataFrame  # variable, label, code, sorted by variable

    @cached_property
    def owners(self) -> Array:
        """Each level's variable."""
        return self.levels["variable"].to_numpy()

    @property
    def as_grown(self) -> "Categories":
        """The categories as trees were grown on them, with a code for every level."""
        return _categories(self.owners, self.levels["label"], _places_within(self.owners))

    def codes(self, variable: int) -> Array:
        """The codes of a variable's levels that are told apart from new ones."""
        return self.levels.filter(pl.col("variable") == variable, pl.col("code") > 0)["code"].to_numpy()

    def labels(self, variable: int) -> pl.Series:
        return self.levels.filter(pl.col("variable") == variable)["label"]

    def of(self, variables: Array) -> "Categories":
        """The levels of some variables, which are ascending, and are numbered anew."""
        kept = np.isin(self.owners, variables)
        return Categories(self.levels.filter(kept).with_columns(variable=np.searchsorted(variables, self.owners[kept])))

    def encode(self, columns: pl.DataFrame, variables: Array, unseen: Array, codes: Array) -> dict[int, pl.Series]:
        """Fill a row of `codes` for each of the `columns`, which hold these `variables`.

        A new level of variable j gets `unseen[j]`. For each such j, the cells with new levels are returned.
        """
        new_cells: dict[int, pl.Series] = {}
        owners = self.owners
        own_codes = self.levels["code"].to_numpy()
        level_codes = np.where(own_codes > 0, own_codes, unseen[owners])
        firsts = np.searchsorted(owners, variables)
        ends = np.searchsorted(owners, variables, "right")
        names = columns.columns
        widest = math.sqrt(BLOCK_CELLS / (ends - firsts).max(initial=1))  # a block's table has a column per label
        for block in blocks(len(variables), min(widest, BLOCK_CELLS / max(1, columns.height))):
            known = slice(firsts[block.start], ends[block.stop - 1])
            labels = self.levels["label"][known]
            cells = _cells(columns[:, names[block]])
            look_up = partial(_look_up, owners=owners[known], codes=level_codes[known], variables=variables[block])
            found = look_up(cells, labels)
            if found.min(initial=0) < 0:  # perhaps only spelt otherwise, as 1.0 is for 1
                found = np.where(found < 0, look_up(plain_spelling(cells), plain_spelling(labels)), found)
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
    """A short hash: enough to know a label again, without holding it."""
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


def _categories(owners: Array, labels: pl.Series, codes: Array) -> Categories:
    return Categories(pl.DataFrame([pl.Series("variable", owners), labels.alias("label"), pl.Series("code", codes)]))


def _places_within(variables: Array) -> Array:
    return (np.arange(len(variables)) - np.searchsorted(variables, variables) + 1).astype(np.uint32)


def _look_up(cells: pl.Series, labels: pl.Series, owners: Array, codes: Array, variables: Array) -> Array:
    """(variables, rows): each cell's code among these levels; 0 if it is missing, and -1 if it is not there."""
    places = {"": 0}
    label_places = [places.setdefault(label or "", len(places)) for label in labels.to_list()]
    table = np.full((len(variables), len(places) + 1), -1, np.int32)
    table[np.searchsorted(variables, owners), label_places] = codes
    table[:, 0] = 0
    return table.take(_table_places(cells, pl.Series(list(places)), len(variables)))


def learn_categories(values: pl.DataFrame, variables: Array, ordered: list[int]) -> Categories:
    """Levels in order of label, or for `ordered` variables in their Enum's order."""
    unordered = np.setdiff1d(variables, ordered) if ordered else variables
    names = values.columns if len(unordered) else []
    parts = [(np.empty(0, np.int64), _MISSING.clear(), np.empty(0, bool))]
    for block in blocks(len(unordered), BLOCK_CELLS / max(1, values.height)):
        parts.append(_levels_met(values[:, [names[j] for j in unordered[block]]], unordered[block]))
    for variable in ordered:
        declared = values.to_series(variable).dtype.categories  # type: ignore[attr-defined]
        parts.append((np.full(len(declared), variable), declared, np.zeros(len(declared), bool)))
    owner_parts, label_parts, lone_parts = zip(*parts, strict=True)
    owners = np.concatenate(owner_parts)
    labels = pl.concat(label_parts)
    order = np.argsort(owners, kind="stable")
    codes = _places_within(owners[order]) * ~np.concatenate(lone_parts)[order]
    return _categories(owners[order], labels[order] if ordered else labels, codes)


def _levels_met(columns: pl.DataFrame, variables: Array) -> tuple[Array, pl.Series, Array]:
    """Each level's variable, its label, and whether one row alone has it."""
    cells = _cells(columns)
    labels = pl.concat([_MISSING, cells]).unique().sort()  # so that missing comes first
    met, counts = np.unique(_table_places(cells, labels, len(variables)), return_counts=True)
    owners, places = np.divmod(met, len(labels) + 1)
    is_level = places > 0
    return variables[owners[is_level]], labels[places[is_level]], counts[is_level] == 1


def _cells(columns: pl.DataFrame) -> pl.Series:
    """The columns' labels end to end. Empty text stands for missing."""
    cells = pl.concat([as_labels(column) for column in columns.get_columns()], rechunk=True)
    return cells.fill_null("") if cells.has_nulls() else cells


def places_among(cells: pl.Series, labels: pl.Series) -> Array:
    """Each cell's place among `labels`; NaN, and so all are floats, if any has none."""
    return cells.cast(pl.Enum(labels), strict=False).to_physical().to_numpy()


def _table_places(cells: pl.Series, labels: pl.Series, columns: int) -> Array:
    """(columns, rows): where each cell falls in a flat table of columns by labels, the last label being any other."""
    places = np.fmin(places_among(cells, labels), np.int64(len(labels))).astype(np.int64, copy=False)
    return places.reshape(columns, -1) + np.arange(columns)[:, None] * (len(labels) + 1)
