"""The model matrix of an additive regression: a curve for each number, and an effect for each level."""

from typing import NamedTuple

import numpy as np

from forestry.regression.additive_terms import SLOPES, learn_indicators, learn_ramps
from forestry.regression.matrices import Factor, FactorMatrix, ModelMatrix
from forestry.runtime.kernels import Array
from forestry.terms.additive import AdditiveModel, term_columns

_MOST_PIECES = 8  # of a spline
_SPLINE_TERMS = 120, 400  # in all, for few rows and for many
_DENSE_LEVELS = 50  # a larger factor is a sparse matrix
_MOST_COMPONENTS = 1_000


class Variables(NamedTuple):
    numbers: Array  # ascending
    values: Array  # (variables, rows), as a `Table` gives them
    is_factor: Array
    may_curve: Array


class AdditiveMatrix:
    """The intercept, then the terms. The slopes of numbers are standardised, and every other term rises by 1."""

    def __init__(self, variables: Variables, outputs: int) -> None:
        numbers, values, is_factor, may_curve = variables
        rows = values.shape[1]
        spline_terms = np.clip(rows // _MOST_PIECES, *_SPLINE_TERMS)
        pieces = int(np.clip(spline_terms // max(1, outputs * may_curve.sum()), 1, _MOST_PIECES))
        ramps, ramp_groups = learn_ramps(numbers[~is_factor], values[~is_factor], pieces)
        self._indicators, level_groups = learn_indicators(numbers[is_factor], values[is_factor].astype(int))
        is_dense = (level_groups == SLOPES) | (np.bincount(level_groups)[level_groups] <= _DENSE_LEVELS)
        groups = np.append(ramp_groups, level_groups[is_dense])

        columns = term_columns(ramps, self._indicators.take(is_dense), numbers, values)
        means = _centre(columns)
        self._ramps = ramps._replace(fill=np.where(np.isnan(ramps.fill), means[: len(ramp_groups)], ramps.fill))
        self._scales = np.ones(len(columns))
        slopes = np.flatnonzero((ramp_groups == SLOPES) & (ramps.upper > ramps.lower))
        self._scales[slopes] = np.sqrt(np.einsum("tr,tr->t", columns, columns)[slopes] / rows)
        columns /= self._scales[:, None]

        self._is_shared = groups == SLOPES
        self._components = None
        if self._is_shared.sum() > min(rows, _MOST_COMPONENTS):
            self._components, reduced = _in_row_space(columns[self._is_shared])
            columns = np.vstack([reduced, columns[~self._is_shared]])
            groups = np.append(np.full(len(reduced), SLOPES), groups[~self._is_shared])
        columns = np.vstack([np.ones(rows), columns])

        large = dict.fromkeys(self._indicators.variables[~is_dense].tolist())
        factors = [self._factor(variable, values[np.searchsorted(numbers, variable)]) for variable in large]
        self._means = np.concatenate([means, *(np.bincount(factor.levels + 1)[1:] / rows for factor in factors)])
        self.matrix = FactorMatrix(columns, factors) if factors else ModelMatrix(columns)
        self.groups = np.concatenate([[-1], groups, level_groups[~is_dense]])

    def as_model(self, coefficients: Array) -> AdditiveModel:
        intercepts, dense, sparse = np.split(coefficients, [1, len(self.matrix.columns)], axis=1)
        if self._components is not None:
            by_component, others = np.split(dense, [len(self._components.root)], axis=1)
            dense = np.empty((len(dense), len(self._scales)))
            dense[:, self._is_shared] = self._components.by_column(by_component)
            dense[:, ~self._is_shared] = others
        intercepts = intercepts[:, 0] + sparse @ self._means[len(self._scales) :]
        slopes = np.hstack([dense / self._scales, sparse])
        return AdditiveModel(intercepts, self._ramps, self._indicators, self._means, slopes).only(
            np.any(slopes != 0, axis=0).ravel()
        )

    def _factor(self, variable: int, codes: Array) -> Factor:
        kept = self._indicators.codes[self._indicators.variables == variable]
        places = np.full(int(codes.max()) + 1, -1)
        places[kept] = np.arange(len(kept))
        return Factor(places[codes.astype(int)], len(kept))


def _centre(columns: Array) -> Array:
    """In place, with 0 for what is missing. It returns the means."""
    means = columns.mean(axis=1)
    incomplete = np.flatnonzero(np.isnan(means))
    means[incomplete] = np.nanmean(columns[incomplete], axis=1)
    columns -= means[:, None]
    columns[incomplete] = np.nan_to_num(columns[incomplete])
    return means


class _Components(NamedTuple):
    """Orthonormal combinations of some rows."""

    rows: Array  # (columns, components)
    root: Array  # Cholesky's factor of their cross products

    def by_column(self, coefficients: Array) -> Array:
        from scipy.linalg import solve_triangular

        return (self.rows @ solve_triangular(self.root.T, coefficients.T, check_finite=False)).T


def _in_row_space(columns: Array) -> tuple[_Components, Array]:
    """A ridge's coefficients are a combination of the rows, so as many components as rows lose nothing.

    Beyond `_MOST_COMPONENTS` rows, they are a combination of so many (Nystrom's method; Williams and Seeger 2001).
    """
    from scipy.linalg import solve_triangular

    count = columns.shape[1]
    sample = np.linspace(0, count - 1, min(count, _MOST_COMPONENTS)).astype(int)
    rows = columns if len(sample) == count else columns[:, sample]
    products = rows.T @ columns
    root = np.linalg.cholesky(products[:, sample] + np.eye(len(sample)) * 1e-9 * len(columns))
    return _Components(rows, root), solve_triangular(root, products, lower=True, check_finite=False)
