"""A panel of a given size, by what its members add together: forward selection in a ridge regression."""

import numpy as np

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
_RIDGE = 0.75  # on columns of unit length, so that a step takes over half of what its column explains
_SHAPE_WEIGHTS = {"trend": 1.0, "curvature": 0.5, "missing": 0.5}


def panel_order(study: Study, ranked: Array, size: int) -> Array:
    """The variables of `ranked`, which has the most significant first, with the best panel moved to the front."""
    study = study.with_known_covariates
    candidates = ranked[: size + min(_CANDIDATES, _MOST_CELLS // len(study))]
    with one_blas_thread():
        columns, owners, weights = _columns(study, candidates)
        panel = candidates[_forward(given_covariates(study), columns, owners, weights, size)]
    return np.append(panel, ranked[~np.isin(ranked, panel)])


def _columns(study: Study, candidates: Array) -> tuple[Array, Array, Array]:
    """Those that the test looks at; each one's place among the candidates; and its weight."""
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


def _forward(null: NullModel, columns: Array, owners: Array, weights: Array, size: int) -> list[int]:
    """The first `size` candidates to enter. Each step takes the column whose score, given those before, is largest."""
    lines = np.array([output.residualise(columns) for output in null.outputs])
    lines *= weights[:, None] / np.maximum(np.linalg.norm(lines, axis=2, keepdims=True), 1e-300)
    scores = np.einsum("ocr,or->oc", lines, np.array([output.residuals for output in null.outputs]))
    informations = np.full(scores.shape, 1 + _RIDGE)
    factors = np.empty((*scores.shape, 0))  # of the information matrix, by Cholesky's method
    is_open = np.ones(len(columns), bool)
    entered: dict[int, None] = {}
    while len(entered) < size and is_open.any():
        best = np.argmax(np.where(is_open, (scores**2 / informations).sum(axis=0), -1))
        roots = np.sqrt(informations[:, [best]])
        products = lines @ lines[:, best, :, None] - factors @ factors[:, best, :, None]
        factor = products[:, :, 0] / roots
        scores = scores - factor * scores[:, [best]] / roots
        informations = np.maximum(informations - factor**2, _RIDGE)
        factors = np.dstack([factors, factor])
        is_open[best] = False
        entered[int(owners[best])] = None
    return list(entered)
