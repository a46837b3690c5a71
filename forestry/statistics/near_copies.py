"""Variables so alike that each stands in for the others, or that determine one another, as a total and its items do."""

import numpy as np

from forestry.regression.matrices import with_intercept
from forestry.regression.rank_scores import has_levels, level_columns, level_count, ordered_scores
from forestry.runtime.kernels import Array
from forestry.study.study import Study

_LEAST_CORRELATION = 0.8  # the customary mark of collinearity


def near_copies(study: Study, variables: Array) -> list[Array]:
    """The sets of two or more that are linked by high correlations, plain or partial."""
    from scipy.sparse.csgraph import connected_components

    if len(variables) < 2:
        return []
    bases = [_basis(study, variable) for variable in variables]
    widths = np.array([len(basis) for basis in bases])
    membership = np.repeat(np.eye(len(bases)), widths, axis=1)
    stacked = np.vstack(bases)
    shared = membership @ (stacked @ stacked.T) ** 2 @ membership.T / np.maximum(np.minimum.outer(widths, widths), 1)
    count, sets = connected_components(np.maximum(shared, _partial_squares(study, variables)) >= _LEAST_CORRELATION**2)
    return [variables[sets == each] for each in range(count) if np.count_nonzero(sets == each) > 1]


def _partial_squares(study: Study, variables: Array) -> Array:
    """(variables, variables): the squared correlation of two's first terms, given those of all the rest."""
    columns = with_intercept(study.basis.columns([study.basis.main_terms(j)[0] for j in variables.tolist()]))[1:]
    precision = np.linalg.inv(columns @ columns.T / len(study) + 1e-6 * np.eye(len(variables)))
    return precision**2 / np.outer(np.diag(precision), np.diag(precision))


def _basis(study: Study, variable: int) -> Array:
    """Orthonormal rows that span its centred trend, or levels."""
    from scipy.linalg import orth

    predictors = study.predictors
    codes = predictors.codes[[variable]]
    if has_levels(predictors)[variable]:
        columns = level_columns(codes, level_count(predictors)[variable])[0]
    else:
        columns = ordered_scores(codes)["trend"].columns(codes)
    return orth((columns - columns.mean(axis=1, keepdims=True)).T, rcond=1e-8).T
