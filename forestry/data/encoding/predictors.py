"""The predictors' encoding: learned once from the training frame, and replayed on any other."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from forestry.data.dtypes import CATEGORY, OTHER, TEMPORAL, TEXT, conformed, kinds_of
from forestry.data.encoding.bins import MAX_BINS
from forestry.data.encoding.categories import Categories, learn_categories
from forestry.data.encoding.numbers import Numbers, as_floats, learn_numbers
from forestry.data.encoding.surprises import warn_if_empty, warn_if_far_outside, warn_of_new_levels
from forestry.data.formulas.formula import Variables
from forestry.data.text import check_labels
from forestry.errors import ForestryError, listing, warn
from forestry.runtime.kernels import Array


@dataclass(frozen=True)
class Encoding:
    variables: Variables
    dtypes: list[pl.DataType]
    numbers: Numbers
    categories: Categories
    labelled: Array  # the variables that have labels
    levels: Array  # (variables,) int32; 0 for an identifier, which is never used
    nominal: Array  # (variables,) bool

    @property
    def measured(self) -> Array:
        """Which variables are amounts, so that a slope per unit has a meaning."""
        amounts = np.array([name not in self.numbers.rankings for name in self.variables.names])
        amounts[self.labelled] = False
        return amounts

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

    @cached_property
    def _kinds(self) -> Array:
        return kinds_of(self.dtypes)

    @cached_property
    def _need_their_type(self) -> Array:
        """Those for which another type of the same kind will not do."""
        return (self._kinds == TEMPORAL) | np.array([type(dtype) is pl.Boolean for dtype in self.dtypes], bool)

    def read(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The variables of new data, checked against the kinds that they had in training."""
        values = self.variables.read(frame)
        for j in np.flatnonzero((self._kinds != kinds_of(values.dtypes)) | self._need_their_type).tolist():
            values.replace_column(j, conformed(values.to_series(j), self.dtypes[j]))
        warn_if_empty(values)
        warn_if_far_outside(*self.numbers.far_outside(values))
        return values

    def encode(self, values: pl.DataFrame, threads: int) -> Array:
        """(variables, rows): codes for what `read` returned."""
        codes = _new_codes(self.levels * self.nominal, values.height)
        self.numbers.encode(values, codes, threads)
        self.encode_labels(values, codes)
        return codes

    def encode_labels(self, values: pl.DataFrame, codes: Array) -> None:
        if len(in_use := self.labelled[self.levels[self.labelled] > 0]):
            codes[in_use] = self._label_codes(values, in_use)

    def _label_codes(self, values: pl.DataFrame, variables: Array) -> Array:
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
            column = values.to_series(variable)
            floats = as_floats(column.to_frame(), self.numbers.rankings)[0]
            # polars compares a Float32 with a number in single precision, and so must a rule.
            with np.errstate(over="ignore"):
                return floats.astype(np.float32) if pl.Float32 in (column.dtype, self.dtypes[variable]) else floats
        codes = self._label_codes(values, np.array([variable]))[0]
        return codes if self.nominal[variable] else np.where(codes == 0, np.nan, codes)


def learn_encoding(variables: Variables, values: pl.DataFrame, threads: int) -> tuple[Encoding, Array, list[str]]:
    """The encoding, the training codes, and notes for the summary."""
    names, dtypes = variables.names, values.dtypes
    kinds, ordered = _declared_kinds(variables, dtypes)
    labelled = np.flatnonzero((kinds == TEXT) | (kinds == CATEGORY))
    categories = learn_categories(values, labelled, ordered)
    notes = check_labels(categories.levels, names, (kinds == CATEGORY).tolist()) if len(labelled) else []
    for note in notes:
        warn(note)

    levels = np.bincount(categories.levels["variable"].to_numpy(), minlength=len(names)).astype(np.int32)
    nominal = (kinds == TEXT) | (kinds == CATEGORY)
    nominal[ordered] = False
    identifiers = np.flatnonzero(nominal & (levels == values.height) & (levels > 2))
    if len(identifiers):
        levels[identifiers] = 0
        categories = Categories(categories.levels.filter(~pl.col("variable").is_in(identifiers.tolist())))
        notes.append(f"Never used, having a different label in every row: {listing([names[j] for j in identifiers])}.")

    codes = _new_codes(levels, values.height)
    ranked = [names[j] for j in np.flatnonzero(kinds == TEMPORAL)]
    numbers = learn_numbers(values, np.flatnonzero((kinds != TEXT) & (kinds != CATEGORY)), ranked, codes, threads)
    for block in numbers.blocks:
        levels[block.variables] = np.diff(block.cuts.starts) + 1
    encoding = Encoding(variables, dtypes, numbers, categories, labelled, levels, nominal)
    encoding.encode_labels(values, codes)
    return encoding, codes, notes


def _new_codes(label_counts: Array, rows: int) -> Array:
    """Bytes, unless a category needs more, with its codes for missing and unseen."""
    return np.zeros((len(label_counts), rows), np.uint8 if label_counts.max(initial=0) < MAX_BINS else np.uint32)


def _declared_kinds(variables: Variables, dtypes: list[pl.DataType]) -> tuple[Array, list[int]]:
    kinds, ordered = kinds_of(dtypes), []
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
