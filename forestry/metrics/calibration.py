"""Are predictions too extreme, or too high or low on the whole (Cox 1958)? Classes are judged in log odds."""

import numpy as np

from forestry.metrics.estimate import Estimate, Scale, Scored, mean_estimate, undefined
from forestry.regression.families import Binomial, Family, Outcome, Poisson
from forestry.regression.matrices import ModelMatrix
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.solver import fit_glm
from forestry.runtime.kernels import Array

_LEAST_PROBABILITY = 1e-4  # or one wrong 0 would decide the slope
_LEAST_SPREAD = 1e-12  # as a share of the predictions' size; less is rounding


def slope(scored: Scored) -> Estimate:
    """1 if predictions are as extreme as they should be, and less if they are more so."""
    family, links = _on_link_scale(scored)
    if scored.folds is not None and len(links):
        links = _as_if_one_fold(links.reshape(-1, len(scored.folds)), scored.folds).ravel()
    if len(links) == 0 or links.std() <= _LEAST_SPREAD * np.abs(links).max() or np.ptp(family.y) == 0:
        return undefined(len(scored.weights))
    if scored.truth.labels and _are_separated(links[family.y[0] == 0], links[family.y[0] == 1]):
        return undefined(len(scored.weights))
    columns = np.array([np.ones(len(links)), (links - links.mean()) / links.std()])
    estimate = _coefficient(family, columns, len(scored.weights))
    return Estimate(estimate.value / links.std(), estimate.influences / links.std())


def intercept(scored: Scored) -> Estimate:
    """With the slope held at 1. It is 0 if predictions are right on the whole, and more if they are too low."""
    family, links = _on_link_scale(scored)
    if len(links) == 0 or (family.ratio and np.ptp(family.y) == 0):
        return undefined(len(scored.weights))
    return _coefficient(
        type(family)(family.outcome._replace(offset=links)), np.ones((1, len(links))), len(scored.weights)
    )


def observed_over_expected(scored: Scored) -> Estimate:
    return over_expected(mean_estimate(scored.truth.values, scored.weights, Scale.POSITIVE), scored)


def over_expected(observed: Estimate, scored: Scored) -> Estimate:
    expected = mean_estimate(scored.predictions[:, 0], scored.weights, Scale.POSITIVE)
    if not expected.value > 0:
        return undefined(len(scored.weights))
    ratio = observed.value / expected.value
    return Estimate(ratio, (observed.influences - ratio * expected.influences) / expected.value, Scale.POSITIVE)


METRICS = {
    "calibration_slope": slope,
    "calibration_intercept": intercept,
    "observed_over_expected": observed_over_expected,
}


def _as_if_one_fold(links: Array, folds: Array) -> Array:
    """A fold with high outcomes is predicted by a fit that saw low ones, which would pass for a negative slope."""
    by_fold = SamplingDesign(np.ones(len(folds)), strata=np.unique(folds, return_inverse=True)[1])
    return by_fold.within_strata(links) + links.mean(axis=1, keepdims=True)


def _are_separated(controls: Array, cases: Array) -> bool:
    """Unless the classes overlap, the slope has no finite estimate."""
    return bool(controls.max() <= cases.min() or cases.max() <= controls.min())


def _on_link_scale(scored: Scored) -> tuple[Family, Array]:
    """Many classes are laid end to end, each against the rest."""
    truth = scored.truth
    outcome = Outcome(truth.as_outputs(scored.weights).T.reshape(1, -1), np.tile(scored.weights, truth.outputs))
    if truth.family_type.is_multiplicative:
        return Poisson(outcome), np.log(np.maximum(scored.predictions[:, 0], 1e-300))
    if not truth.labels:
        return Family(outcome), scored.predictions[:, 0]
    shares = np.clip(scored.predictions.T.ravel(), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return Binomial(outcome), np.log(shares / (1 - shares))


def _coefficient(family: Family, columns: Array, rows: int) -> Estimate:
    """That of the last column."""
    matrix = ModelMatrix(columns)
    coefficients, link = fit_glm(family, matrix)
    mean = family.mean(link)
    inverse = np.linalg.pinv(matrix.cross_products(family.newton_weights(mean)[0]))
    influences = inverse[-1] @ columns * family.weights * family.residuals(mean)[0]
    return Estimate(float(coefficients[0, -1]), influences.reshape(-1, rows).sum(axis=0))
