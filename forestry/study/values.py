"""The variables' own values, as terms compare them."""

import polars as pl

from forestry.data.encoding.encoder import Encoding
from forestry.runtime.kernels import Array


class TermColumns:
    """Each variable's values on the rows of a frame, read when first needed."""

    def __init__(self, encoding: Encoding, values: pl.DataFrame) -> None:
        self._encoding = encoding
        self._values = values
        self._read: dict[int, Array] = {}

    def __call__(self, variable: int) -> Array:
        if variable not in self._read:
            self._read[variable] = self._encoding.column(self._values, variable)
        return self._read[variable]
