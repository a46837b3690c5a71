"""The predictors' encoding: learned once from the training frame, and replayed on any other."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from forestry.data.dtypes import CATEGORY, OTHER, TEMPORAL, TEXT, as_labels, conformed, kinds_of
from forestry.data.encoding.bins import MAX_BINS
from forestry.data.encoding.categories import Categories, learn_categories
from forestry.data.encoding.ordered import BinnedNumbers, as_floats, learn_numbers
from forestry.data.encoding.surprises import warn_if_empty, warn_if_far_outside, warn_of_new_levels
from forestry.data.formulas.formula import Variables
from forestry.data.text import check_labels
from forestry.errors import ForestryError, listing, warn
from forestry.runtime.kernels import Array

# A category is an identifier if this share of its rows have a label to themselves, which leaves little to learn from.
_NEARLY_ALL = 0.8
_FEWEST_IDENTIFIED = 3


@dataclass(frozen=True)
class Encoding:
    variables: Variables
    dtypes: list[pl.DataType]
    numbers: BinnedNumbers
    categories: Categories
    labelled: Array  # the variables that have labels
    levels: Array  # (variables,) int32; 0 for an identifier, which is never used
    nominal: Array  # (variables,) bool

    @property
    def measured(self) -> Array:
        """Which variables are numeric, so that a slope per unit has a meaning."""
        is_numeric = np.array([name not in self.numbers.rankings for name in self.variables.names])
        is_numeric[self.labelled] = False
        return is_numeric

    def of(self, variables: Array) -> "Encoding":
        """The encoding of only these variables, which are ascending."""
        return Encoding(
            self.variables.of(variables.tolist()),
            [self.dtypes[j] for j in variables.tolist()],
            self.numbers.of(variables),
            self.categories.of(variables),
            np.flatnonzero(np.isin(variables, self.labelled)),
            self.levels[variables],
            self.nominal[variables],
        )

    def only(self, variables: Array) -> "Encoding":
        """The encoding of only these variables, under their present numbers. New data may then lack the others."""
        kept = self.of(variables)
        is_kept = np.isin(np.arange(len(self.levels)), variables)
        nothing = pl.Null()
        blocks = [block._replace(variables=variables[block.variables]) for block in kept.numbers.blocks]
        levels = kept.categories.levels
        return Encoding(
            self.variables,
            [dtype if keep else nothing for dtype, keep in zip(self.dtypes, is_kept.tolist(), strict=True)],
            BinnedNumbers(blocks, kept.numbers.rankings),
            Categories(levels.with_columns(variable=variables[kept.categories.owners])),
            variables[kept.labelled],
            self.levels * is_kept,
            self.nominal & is_kept,
        )

    def coarsened(self, variables: Array, codes: Array) -> tuple["Encoding", Array]:
        """The encoding with only the cuts just above these codes of these variables; and what the codes become."""
        numbers, codes = self.numbers.coarsened(variables, codes)
        return replace(self, numbers=numbers, levels=_with_bin_counts(self.levels, numbers)), codes

    @cached_property
    def _needed(self) -> "_Needed":
        places = np.sort(np.concatenate([self.labelled, *(block.variables for block in self.numbers.blocks)])).tolist()
        dtypes = [self.dtypes[j] for j in places]
        kinds = kinds_of(dtypes)
        is_boolean = np.array([type(dtype) is pl.Boolean for dtype in dtypes], bool)
        return _Needed(self.variables.of(places), dtypes, kinds, (kinds == TEMPORAL) | is_boolean)

    def read(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Those variables of new data that can matter, checked against what they were in training."""
        needed = self._needed
        if not needed.dtypes:
            return pl.DataFrame(height=frame.height)
        values = needed.variables.read(frame)
        for j in np.flatnonzero((needed.kinds != kinds_of(values.dtypes)) | needed.is_strict).tolist():
            values.replace_column(j, conformed(values.to_series(j), needed.dtypes[j]))
        warn_if_empty(values)
        return values

    def check_ranges(self, values: pl.DataFrame) -> None:
        """Warn of values far outside training. `encode` does so itself, so this is for models that do not call it."""
        warn_if_far_outside(*self.numbers.scan(values))

    def encode(self, values: pl.DataFrame, threads: int) -> Array:
        """(variables, rows): codes for what `read` returned."""
        codes = _new_codes(self.levels * self.nominal, values.height)
        warn_if_far_outside(*self.numbers.scan(values, codes, threads))
        self.encode_labels(values, codes)
        return codes

    @property
    def as_grown(self) -> "Encoding":
        """The encoding for the training rows, where even a level of one row has its own code."""
        return replace(self, categories=self.categories.as_grown)

    def encode_labels(self, values: pl.DataFrame, codes: Array) -> None:
        if len(in_use := self.labelled[self.levels[self.labelled] > 0]):
            codes[in_use] = self.label_codes(values, in_use)

    def label_codes(self, values: pl.DataFrame, variables: Array) -> Array:
        codes = _new_codes(self.levels[variables], values.height)
        names = self.variables.names
        columns = values[:, [names[j] for j in variables.tolist()]]
        # A new level has no place in an order, so there it is missing.
        new_cells = self.categories.encode(columns, variables, (self.levels + 1) * self.nominal, codes)
        warn_of_new_levels({names[j]: cells for j, cells in new_cells.items()}, values.height)
        return codes

    def column(self, values: pl.DataFrame, variable: int) -> Array:
        """One variable, unbinned: a category's codes, and otherwise floats with NaN for missing."""
        if variable not in self.labelled:
            column = values.get_column(self.variables.names[variable])
            floats = as_floats(column.to_frame(), self.numbers.rankings)[0]
            # polars compares a Float32 with a number in single precision, and so must a rule.
            with np.errstate(over="ignore"):
                return floats.astype(np.float32) if pl.Float32 in (column.dtype, self.dtypes[variable]) else floats
        codes = self.label_codes(values, np.array([variable]))[0]
        return codes if self.nominal[variable] else np.where(codes == 0, np.nan, codes)


class _Needed(NamedTuple):
    variables: Variables
    dtypes: list[pl.DataType]
    kinds: Array
    is_strict: Array  # where another type of the same kind will not do


def learn_encoding(variables: Variables, values: pl.DataFrame, threads: int) -> tuple[Encoding, Array, list[str]]:
    """The encoding, the training codes, and notes for the summary."""
    names = variables.names
    dtypes = values.dtypes
    kinds, ordered = _declared_kinds(variables, dtypes)
    has_labels = (kinds == TEXT) | (kinds == CATEGORY)
    labelled = np.flatnonzero(has_labels)
    categories = learn_categories(values, labelled, ordered)
    notes = check_labels(categories.levels, names, (kinds == CATEGORY).tolist()) if len(labelled) else []
    for note in notes:
        warn(note)

    categories, identifier_notes = _without_identifiers(categories, values)
    levels = np.bincount(categories.owners, minlength=len(names)).astype(np.int32)
    nominal = has_labels.copy()
    nominal[ordered] = False

    codes = _new_codes(levels, values.height)
    ranked = [names[j] for j in np.flatnonzero(kinds == TEMPORAL)]
    numbers = learn_numbers(values, np.flatnonzero(~has_labels), ranked, codes, threads)
    levels = _with_bin_counts(levels, numbers)
    encoding = Encoding(variables, dtypes, numbers, categories, labelled, levels, nominal)
    encoding.as_grown.encode_labels(values, codes)
    return encoding, codes, notes + identifier_notes


def _with_bin_counts(levels: Array, numbers: BinnedNumbers) -> Array:
    levels = levels.copy()
    for block in numbers.blocks:
        levels[block.variables] = np.diff(block.cuts.starts) + 1
    return levels


def _without_identifiers(categories: Categories, values: pl.DataFrame) -> tuple[Categories, list[str]]:
    """An identifier loses its levels. One that is often missing keeps only that, since it may carry signal."""
    levels = categories.levels
    lone_rows = np.bincount(categories.owners[levels["code"].to_numpy() == 0], minlength=values.width)
    identifiers: dict[str, list[str]] = {"every": [], "nearly every": []}
    dropped = []
    anonymous = []
    for variable in np.flatnonzero(lone_rows >= _FEWEST_IDENTIFIED).tolist():
        column = values.to_series(variable)
        if lone_rows[variable] >= _NEARLY_ALL * values.height:
            dropped.append(variable)
            identifiers["every" if lone_rows[variable] == values.height else "nearly every"].append(column.name)
        elif lone_rows[variable] >= _NEARLY_ALL * int((as_labels(column) != "").sum()):
            anonymous.append(variable)
    if not dropped and not anonymous:  # polars' fixed costs would be a tenth of a small fit
        return categories, []
    levels = levels.filter(~pl.col("variable").is_in(dropped))
    levels = levels.with_columns(pl.col("code") * ~pl.col("variable").is_in(anonymous))
    notes = [
        f"Never used, having a different label in {extent} row: {listing(names)}."
        for extent, names in identifiers.items()
        if names
    ]
    return Categories(levels), notes


def _new_codes(label_counts: Array, rows: int) -> Array:
    """Bytes, unless a category needs more, with its codes for missing and unseen."""
    return np.zeros((len(label_counts), rows), np.uint8 if label_counts.max(initial=0) < MAX_BINS else np.uint32)


def _declared_kinds(variables: Variables, dtypes: list[pl.DataType]) -> tuple[Array, list[int]]:
    kinds = kinds_of(dtypes)
    ordered = []
    if len(others := np.flatnonzero(kinds == OTHER)):
        name, dtype = variables.names[others[0]], dtypes[others[0]]
        raise ForestryError(f"Column {name!r} is {dtype}, which cannot be a predictor. Unnest it, or leave it out.")
    for j, name in enumerate(variables.names if variables.transforms else []):
        dtype = dtypes[j]
        if variables.declared(name) == "factor":
            kinds[j] = CATEGORY
        elif variables.declared(name) == "ordered" and kinds[j] in (TEXT, CATEGORY):
            if not isinstance(dtype, pl.Enum) or len(dtype.categories) >= MAX_BINS:
                raise ForestryError(
                    f"{name} needs an order: cast the column to pl.Enum([...]), with under {MAX_BINS} levels."
                )
            ordered.append(j)
    return kinds, ordered
