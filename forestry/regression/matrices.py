"""Model matrices. Dense columns are (columns, rows), and the first of a model's is its intercept's."""

from collections.abc import Callable
from itertools import compress
from typing import NamedTuple

import numpy as np

from forestry.regression.families import Family
from forestry.runtime.kernels import Array, kernel
from forestry.runtime.resources import one_openmp_thread
from forestry.runtime.tasks import blocks

_BLOCK_ROWS = 1_024  # their weighted columns stay in the processor's cache
_MOVED = 0.05  # of a weight
LEAST_RIDGE = 1e-10  # for each row; it keeps the Hessian of aliased or separating columns invertible


def with_ridge(hessian: Array, ridge: Array | float, rows: int) -> Array:
    ridged = hessian.copy()
    np.einsum("...ii->...i", ridged)[...] += ridge + LEAST_RIDGE * rows
    return ridged


class Hessian(NamedTuple):
    """One for each output. The last factor's block is diagonal, so any number of its levels can be eliminated."""

    block: Array  # (outputs, other columns, other columns)
    cross: Array  # (outputs, other columns, levels)
    diagonal: Array  # (outputs, levels)

    def solve(self, scores: Array) -> Array:
        scaled, reduced = self._eliminated()
        return self._solved(scores, scaled, lambda others: np.array(list(map(_solve_positive, reduced, others))))

    def solve_with_variances(self, scores: Array) -> tuple[Array, Array]:
        """Also the diagonal of the inverse."""
        scaled, reduced = self._eliminated()
        roots = np.array([_inverse_root(each) for each in reduced])
        solution = self._solved(scores, scaled, lambda others: roots.mT @ (roots @ others))
        of_levels = 1 / self.diagonal + ((roots @ scaled) ** 2).sum(axis=1)
        return solution, np.hstack([np.einsum("oij,oij->oj", roots, roots), of_levels])

    def less(self, other: "Hessian") -> "Hessian":
        return Hessian(*map(np.subtract, self, other))

    def penalised(self, ridge: Array) -> "Hessian":
        count = self.block.shape[1]
        return Hessian(with_ridge(self.block, ridge[:count], rows=0), self.cross, self.diagonal + ridge[count:])

    def _solved(self, scores: Array, scaled: Array, solve_reduced: Callable[[Array], Array]) -> Array:
        count = self.block.shape[1]
        levels = scores[:, count:, None]
        others = solve_reduced(scores[:, :count, None] - scaled @ levels)
        return np.concatenate([others, levels / self.diagonal[..., None] - scaled.mT @ others], axis=1)[..., 0]

    def _eliminated(self) -> tuple[Array, Array]:
        """The cross block over the diagonal, and Schur's complement."""
        scaled = self.cross / self.diagonal[:, None]
        return scaled, self.block - scaled @ self.cross.mT if scaled.size else self.block


def _solve_positive(matrix: Array, right: Array) -> Array:
    """By Cholesky's factor, unless rounding leaves it without one."""
    from scipy.linalg.lapack import dposv

    _, solution, failed = dposv(matrix.T, right, lower=True)
    return np.linalg.solve(matrix, right) if failed else solution


def _inverse_root(matrix: Array) -> Array:
    """The inverse of its lower Cholesky factor."""
    from scipy.linalg.lapack import dpotrf, dtrtri

    return dtrtri(dpotrf(matrix.T, lower=True)[0], lower=True, overwrite_c=True)[0]


class ModelMatrix:
    """Every column serves every output, so coefficients are (outputs, columns)."""

    def __init__(self, columns: Array) -> None:
        self.columns = columns
        self.width = len(columns)

    def take(self, rows: Array) -> "ModelMatrix":
        return ModelMatrix(self.columns[:, rows] if rows.dtype == bool else self.columns.take(rows, axis=1))

    def with_dense(self, columns: Array) -> "ModelMatrix":
        """With these in place of its dense columns."""
        return ModelMatrix(columns)

    def keeping(self, is_kept: Array) -> "ModelMatrix":
        """With only some columns. A factor's stay or go together."""
        return ModelMatrix(self.columns[is_kept])

    def link(self, coefficients: Array) -> Array:
        return coefficients @ self.columns

    def scores(self, residuals: Array) -> Array:
        return residuals @ self.columns.T

    def cross_products(self, weights: Array) -> Array:
        products = np.zeros((len(self.columns), len(self.columns)))
        for rows in blocks(len(weights), _BLOCK_ROWS):
            weighted = self.columns[:, rows] * np.sqrt(weights[rows])
            products += weighted @ weighted.T
        return products

    def hessian(self, weights: Array, ridge: Array | float) -> Hessian:
        """From the (outputs, rows) of working weights alone, which keeps many classes affordable."""
        block = with_ridge(np.array([self.cross_products(each) for each in weights]), ridge, weights.shape[1])
        return Hessian(block, np.empty((*block.shape[:2], 0)), np.empty((len(block), 0)))

    @property
    def for_glum(self) -> Array:
        """(rows, columns), without the intercept's."""
        return self.columns[1:].T


class RunningProducts:
    """A matrix's weighted cross products from one Newton step to the next, renewed for the rows whose weights moved.

    Late steps move only the few rows that a rare level separates.
    """

    def __init__(self, columns: Array) -> None:
        self._matrix = ModelMatrix(columns)
        self._weights = np.zeros(columns.shape[1])
        self._products = np.zeros((len(columns), len(columns)))

    def at(self, weights: Array) -> Array:
        changes = weights - self._weights
        moved = np.flatnonzero(np.abs(changes) > _MOVED * weights)
        if len(moved) > len(weights) / 2:
            self._weights = weights.copy()
            self._products = self._matrix.cross_products(weights)
            return self._products
        for sign in (1, -1):
            rows = moved[np.sign(changes[moved]) == sign]
            self._products = self._products + sign * self._matrix.take(rows).cross_products(np.abs(changes[rows]))
        self._weights[moved] = weights[moved]
        return self._products


class Factor(NamedTuple):
    levels: Array  # (rows,), from 0; -1 for a row whose level has no coefficient
    width: int


class FactorMatrix(ModelMatrix):
    """With a column for each level of some factors after the dense ones. tabmat holds a factor as its codes.

    The factor with the most levels should come last.
    """

    def __init__(self, columns: Array, factors: list[Factor]) -> None:
        import tabmat

        self.columns = columns
        self._factors = factors
        self._sparse = [
            tabmat.CategoricalMatrix(levels, np.arange(width), cat_missing_method="zero") for levels, width in factors
        ]
        self._matrix = tabmat.SplitMatrix([tabmat.DenseMatrix(columns.T), *self._sparse])
        self.width = self._matrix.shape[1]

    def take(self, rows: Array) -> ModelMatrix:
        return FactorMatrix(self.columns[:, rows], [Factor(levels[rows], width) for levels, width in self._factors])

    def with_dense(self, columns: Array) -> ModelMatrix:
        return FactorMatrix(columns, self._factors)

    def keeping(self, is_kept: Array) -> ModelMatrix:
        starts = np.cumsum([len(self.columns), *(factor.width for factor in self._factors)])
        columns = self.columns[is_kept[: starts[0]]]
        factors = list(compress(self._factors, is_kept[starts[:-1]]))
        return FactorMatrix(columns, factors) if factors else ModelMatrix(columns)

    def link(self, coefficients: Array) -> Array:
        with one_openmp_thread("tabmat"):
            return np.array([self._matrix.matvec(each) for each in coefficients])

    def scores(self, residuals: Array) -> Array:
        with one_openmp_thread("tabmat"):
            return np.array([self._matrix.transpose_matvec(each) for each in np.ascontiguousarray(residuals)])

    def hessian(self, weights: Array, ridge: Array | float) -> Hessian:
        *others, last = self._sparse
        count = self.width - last.shape[1]
        ridge = np.broadcast_to(ridge, self.width)
        with one_openmp_thread("tabmat"):
            block = np.array([self._matrix.sandwich(each, cols=np.arange(count)) for each in weights])
        levels = last.tocsr()
        crosses = []
        for each in weights:
            weighted = levels.multiply(each[:, None]).tocsc()
            crosses.append(
                np.vstack([self.columns @ weighted, *((other.tocsr().T @ weighted).toarray() for other in others)])
            )
        diagonal = weights @ levels + ridge[count:] + LEAST_RIDGE * weights.shape[1]
        return Hessian(with_ridge(block, ridge[:count], weights.shape[1]), np.array(crosses), diagonal)

    @property
    def for_glum(self) -> Array:
        import tabmat

        dense = [tabmat.DenseMatrix(self.columns[1:].T)] if len(self.columns) > 1 else []
        return tabmat.SplitMatrix([*dense, *self._sparse])


class ChosenColumns(NamedTuple):
    """Each column serves one output, as the lasso chooses them, so there is one coefficient for each.

    Its information is exact, so this is the matrix for estimates that are printed.
    """

    columns: Array
    outputs: Array
    output_count: int

    def link(self, coefficients: Array) -> Array:
        if self.output_count == 1:
            return coefficients[None] @ self.columns
        link = np.zeros((self.output_count, self.columns.shape[1]))
        _add_by_output(self.outputs, coefficients, self.columns, link)
        return link

    def scores(self, residuals: Array) -> Array:
        if self.output_count == 1:
            return self.columns @ residuals[0]
        return np.einsum("ij,ij->i", self.columns, residuals[self.outputs])

    def hessian(self, family: Family, link: Array, mean: Array) -> Array:
        """For a Newton step."""
        return self.cross_products(family, family.weights, mean, family.working_weights(mean))

    def cross_products(self, family: Family, weights: Array, mean: Array, second_derivatives: Array) -> Array:
        """The weighted sum of the rows' second derivatives by the coefficients."""
        if self.output_count == 1:
            weighted = self.columns * np.sqrt(weights * second_derivatives)
            return weighted @ weighted.T
        sums = np.zeros((len(self.columns), len(self.columns)))
        for output, factors in enumerate(mean if family.outputs_compete else second_derivatives):
            members = np.flatnonzero(self.outputs == output)
            sums[members[:, None], members] = self.columns[members] * (weights * factors) @ self.columns[members].T
        if family.outputs_compete:
            weighted = self.columns * np.sqrt(weights) * mean[self.outputs]
            sums -= weighted @ weighted.T
        return sums

    def baseline_information(self, family: Family, link: Array) -> Array:
        """What estimating the family's baseline takes from the information."""
        information = np.zeros((len(self.columns), len(self.columns)))
        for output in np.unique(self.outputs).tolist():
            members = np.flatnonzero(self.outputs == output)
            loadings = family.baseline_loadings(self.columns[members], link, output)
            information[members[:, None], members] = loadings @ loadings.T
        return information


def with_intercept(columns: Array) -> Array:
    """And standardised. A constant column becomes 0."""
    centres, spreads = standardisation(columns)
    standardised = np.empty((len(columns) + 1, columns.shape[1]))
    standardised[0] = 1
    np.subtract(columns, centres[:, None], out=standardised[1:])
    standardised[1:] /= spreads[:, None]
    return standardised


def standardisation(columns: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation; that of a constant one is infinite."""
    moments = np.empty((2, len(columns)))
    _fill_moments(np.ascontiguousarray(columns, float), moments)
    return moments[0], moments[1]


@kernel
def _fill_moments(columns: Array, moments: Array) -> None:
    for place in range(len(columns)):
        column = columns[place]
        total = squares = 0.0
        for value in column:
            total += value - column[0]
        shift = total / max(1, len(column))
        for value in column:
            squares += (value - column[0] - shift) ** 2
        moments[0, place] = column[0] + shift if len(column) else 0.0
        moments[1, place] = np.sqrt(squares / len(column)) if squares > 0 else np.inf


@kernel
def _add_by_output(outputs: Array, coefficients: Array, columns: Array, link: Array) -> None:
    for member, output in enumerate(outputs):
        for row in range(columns.shape[1]):
            link[output, row] += coefficients[member] * columns[member, row]
