"""A panel of a given size, by what its members add together: the first to enter an elastic net."""

import numpy as np

from forestry.regression.newton import descend
from forestry.regression.null_model import NullModel
from forestry.regression.rank_scores import has_levels, ordered_scores
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.association import tested_columns
from forestry.statistics.detection import chances_below_limit
from forestry.statistics.null_models import given_covariates
from forestry.study.study import Study

_CANDIDATES = 500  # beyond the panel's size
_MOST_CELLS = 2**25
_RIDGE = 0.25  # on columns of unit length
_SHAPE_WEIGHTS = {"trend": 1.0, "curvature": 0.5, "missing": 0.5}
_PENALTIES = 0.93 ** np.arange(1, 80)  # as shares of the least that lets no column in
_SWEEPS = 200


def panel_order(study: Study, ranked: Array, size: int) -> Array:
    """The variables of `ranked`, which has the most significant first, with the best panel moved to the front."""
    study = study.with_known_covariates
    candidates = ranked[: size + min(_CANDIDATES, _MOST_CELLS // len(study))]
    with one_blas_thread():
        columns, owners, weights = _columns(study, candidates)
        sizes = _path(given_covariates(study), columns, owners, weights, size)
    sizes = np.pad(sizes, (0, len(candidates) - len(sizes)))
    return np.append(candidates[np.argsort(-sizes, kind="stable")], ranked[len(candidates) :])


def _columns(study: Study, candidates: Array) -> tuple[Array, Array, Array]:
    """Those that the test looks at; each one's place among the candidates; and its weight against the penalty."""
    predictors = study.predictors
    below = chances_below_limit(study, study.offered)
    by_levels = has_levels(predictors)[candidates]
    parts = [tested_columns(predictors, candidates[[place]]) for place in np.flatnonzero(by_levels)]
    owners = [np.flatnonzero(by_levels).repeat([len(part) for part in parts])]
    weights = [np.ones(len(owners[0]))]
    if len(ordered := np.flatnonzero(~by_levels)):
        codes = predictors.codes[candidates[ordered]]
        for shape, scores in ordered_scores(codes, below[candidates[ordered]]).items():
            varies = np.isfinite(scores.gaps)
            parts.append(scores.columns(codes)[varies])
            owners.append(ordered[varies])
            weights.append(np.full(varies.sum(), _SHAPE_WEIGHTS[shape]))
    return np.vstack(parts), np.concatenate(owners), np.concatenate(weights)


def _path(null: NullModel, columns: Array, owners: Array, weights: Array, size: int) -> Array:
    """Each candidate's coefficients' size, at the first penalty that lets `size` candidates in."""
    hessians, scores = [], []
    for output in null.outputs:
        own = output.residualise(columns)
        own *= (weights / np.maximum(np.linalg.norm(own, axis=1), 1e-300))[:, None]
        hessians.append(own @ own.T + _RIDGE * np.eye(len(own)))
        scores.append(own @ output.residuals)
    coefficients = np.zeros((len(scores), len(columns)))
    largest = np.abs(scores).max()
    for share in _PENALTIES:
        for parts in zip(hessians, scores, coefficients, strict=True):
            descend(*parts[:2], np.full(len(columns), share * largest), parts[2], 1e-8 * largest**2, _SWEEPS)
        sizes = np.bincount(owners, np.abs(coefficients).sum(axis=0))
        if np.count_nonzero(sizes) >= size:
            break
    return sizes
