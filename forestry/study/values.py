"""The variables' own values, as terms compare them."""

import numpy as np
import polars as pl

from forestry.data.dtypes import in_days
from forestry.data.encoding.encoder import Encoding
from forestry.data.encoding.ordered import as_floats
from forestry.runtime.kernels import Array


class TermColumns:
    """Each variable's values on the rows of a frame, read when first needed."""

    def __init__(self, encoding: Encoding, values: pl.DataFrame, codes: Array | None = None) -> None:
        """`codes` are those of the variables, if they are at hand."""
        self._encoding = encoding
        self._values = values
        self._codes = codes
        self._read: dict[int, Array] = {}

    def __call__(self, variable: int) -> Array:
        if variable not in self._read:
            self._read[variable] = self._encoding.column(self._values, variable)
        return self._read[variable]

    def of(self, variables: Array) -> Array:
        encoding = self._encoding
        is_labelled = np.isin(variables, encoding.labelled, kind="table")
        names = [encoding.variables.names[j] for j in variables[~is_labelled].tolist()]
        table = np.empty((len(variables), self._values.height))
        if names:
            numbers = self._values[:, names]
            ranked = [_as_number(numbers[name]) for name in encoding.numbers.rankings if name in numbers]
            table[~is_labelled] = as_floats(numbers.with_columns(ranked) if ranked else numbers, {})
        if len(labelled := variables[is_labelled]):
            codes = encoding.label_codes(self._values, labelled) if self._codes is None else self._codes[labelled]
            table[is_labelled] = np.where((codes == 0) & ~encoding.nominal[labelled, None], np.nan, codes)
        return table


def _as_number(column: pl.Series) -> pl.Series:
    return in_days(column) if column.dtype.is_temporal() else column.cast(pl.Float64)
