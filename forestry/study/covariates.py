"""The variables after the bar, the part that each plays, and which rows are similar in them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.regression.basis import Basis
from forestry.runtime.kernels import Array

_CELL_ROWS = 18  # a cell of so many is halved; a tree leaves out two to five of each half
_FEW_LEVELS = 10


@dataclass(frozen=True)
class Covariates:
    """Each is named by its number among the study's variables."""

    basis: Basis  # of them all
    offsets: Array  # whose coefficient is 1
    predicting: Array  # the others, but for matched sets, of which every held-out one is new
    tested: Array  # those that are terms of a test's null model: all but the offsets and the design's strata
    similar_in: Array  # those within which a variable is permuted

    def take(self, rows: Array) -> "Covariates":
        return replace(self, basis=self.basis.take(rows))

    @property
    def offset(self) -> Array | None:
        return np.sum([self.basis.values(j) for j in self.offsets.tolist()], axis=0) if len(self.offsets) else None

    @property
    def are_known(self) -> Array:
        """Which rows have a value of every covariate? A term for being missing would leave the others confounded."""
        return self.basis.binned.codes.min(axis=0) > 0

    @cached_property
    def cells(self) -> Array:
        """Each row's cell of similar rows. Cells are halved in turn by each covariate, while they stay large enough."""
        cells = np.zeros(self.basis.rows, np.int64)
        while True:
            before = cells.max(initial=0)
            for variable in self.similar_in.tolist():
                codes = self.basis.codes(variable)
                sizes = np.bincount(cells)
                is_above = codes > (np.bincount(cells, codes) / sizes)[cells]
                above = np.bincount(cells, is_above)
                # Rows of different categories are never similar, however few.
                is_matched = variable not in self.predicting
                may_part = (sizes >= _CELL_ROWS) | (codes.max() <= _FEW_LEVELS) | is_matched
                may_part &= np.minimum(above, sizes - above) > 1
                cells = np.unique(2 * cells + (is_above & may_part[cells]), return_inverse=True)[1]
            if cells.max(initial=0) == before:
                return cells
