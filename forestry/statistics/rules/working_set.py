"""The few candidates that the lasso is fitting, out of all.

A coefficient belongs to one term and one output, so with many classes a term may be a member for several.
"""

from typing import NamedTuple

import numpy as np

from forestry.regression.families import Family
from forestry.regression.matrices import ChosenColumns
from forestry.regression.solver import fit_glm
from forestry.runtime.kernels import Array

ROUGH = 1e-4  # a tolerance that is enough to choose between models


class WorkingSet(NamedTuple):
    """The terms in a lasso fit, with their coefficients. The first are the intercepts, one per output, with term -1."""

    terms: Array
    outputs: Array
    penalties: Array  # relative
    coefficients: Array

    @staticmethod
    def of_intercepts(family: Family) -> "WorkingSet":
        count = family.outputs
        return WorkingSet(np.full(count, -1), np.arange(count), np.zeros(count), family.intercepts())

    @property
    def size(self) -> int:
        """How many members have a penalty."""
        return int(np.count_nonzero(self.penalties))

    @property
    def is_active(self) -> Array:
        return (self.coefficients != 0) | (self.penalties == 0)

    def keeping(self, kept: Array) -> "WorkingSet":
        return WorkingSet(*[array[kept] for array in self])

    def joined(self, terms: Array, outputs: Array, penalties: Array) -> "WorkingSet":
        added = terms, outputs, penalties, np.zeros(len(terms))
        return WorkingSet(*map(np.concatenate, zip(self, added, strict=True)))

    def matrix(self, columns: Array) -> ChosenColumns:
        """The model matrix, from the (members, rows) columns."""
        return ChosenColumns(columns, self.outputs, int(np.count_nonzero(self.terms < 0)))

    def link(self, columns: Array) -> Array:
        return self.matrix(columns).link(self.coefficients)

    def fitted(self, family: Family, columns: Array, penalty: float, tolerance: float = ROUGH) -> "WorkingSet":
        """Refitted to minimise the mean loss + penalty x the sum of each member's own penalty x |coefficient|."""
        lasso = penalty * columns.shape[1] * self.penalties
        if lasso.any():
            fit = fit_glm(family, self.matrix(columns), self.coefficients, lasso=lasso, tolerance=tolerance)
        else:
            fit = fit_glm(family, self.matrix(columns), self.coefficients)
        return self._replace(coefficients=fit.coefficients)
