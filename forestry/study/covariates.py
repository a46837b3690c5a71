"""The variables after the bar, and which rows are similar in them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from forestry.regression.basis import Basis
from forestry.runtime.kernels import Array

_CELL_ROWS = 18  # a cell of so many is halved; a tree leaves out two to five of each half
_FEW_LEVELS = 10


@dataclass(frozen=True)
class Covariates:
    basis: Basis  # without any that makes matched sets
    places: Array  # (covariates, rows): the codes by which rows are similar

    def take(self, rows: Array) -> "Covariates":
        return Covariates(self.basis.take(rows), self.places[:, rows])

    @cached_property
    def cells(self) -> Array:
        """Each row's cell of similar rows. Cells are halved in turn by each covariate, while they stay large enough."""
        rows = self.places.shape[1]
        cells = np.zeros(rows, np.int64)
        while True:
            before = cells.max(initial=0)
            for codes in self.places:
                sizes = np.bincount(cells)
                is_above = codes > (np.bincount(cells, codes) / sizes)[cells]
                above = np.bincount(cells, is_above)
                # Rows of different categories are never similar, however few.
                may_part = (sizes >= _CELL_ROWS) | (codes.max() <= _FEW_LEVELS)
                may_part &= np.minimum(above, sizes - above) > 1
                cells = np.unique(2 * cells + (is_above & may_part[cells]), return_inverse=True)[1]
            if cells.max(initial=0) == before:
                return cells
