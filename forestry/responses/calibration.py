"""Are predictions too extreme, or too high or low on the whole (Cox 1958)? Classes are judged in log odds."""

import numpy as np

from forestry.responses.figures import Figure, Scale, Scored, mean_figure, undefined
from forestry.responses.linear import fit_linear
from forestry.responses.losses import Binomial, Loss
from forestry.runtime.kernels import Array

_LEAST_PROBABILITY = 1e-4  # or one wrong 0 would decide the slope
_LEAST_SPREAD = 1e-12  # as a share of the predictions' size; less is rounding


def slope(scored: Scored) -> Figure:
    """1 if predictions are as extreme as they should be, and less if they are more so."""
    loss, links = _on_link_scale(scored)
    if len(links) == 0 or links.std() <= _LEAST_SPREAD * np.abs(links).max() or np.ptp(loss.y) == 0:
        return undefined(len(scored.weights))
    if scored.truth.labels and _are_separated(links[loss.y[0] == 0], links[loss.y[0] == 1]):
        return undefined(len(scored.weights))
    columns = np.array([np.ones(len(links)), (links - links.mean()) / links.std()])
    figure = _coefficient(loss, columns, 0.0, len(scored.weights))
    return Figure(figure.value / links.std(), figure.influences / links.std())


def intercept(scored: Scored) -> Figure:
    """With the slope held at 1. It is 0 if predictions are right on the whole, and more if they are too low."""
    loss, links = _on_link_scale(scored)
    if len(links) == 0 or (loss.ratio and np.ptp(loss.y) == 0):
        return undefined(len(scored.weights))
    return _coefficient(loss, np.ones((1, len(links))), links[None], len(scored.weights))


def observed_over_expected(scored: Scored) -> Figure:
    return over_expected(mean_figure(scored.truth.values, scored.weights, Scale.POSITIVE), scored)


def over_expected(observed: Figure, scored: Scored) -> Figure:
    expected = mean_figure(scored.predictions[:, 0], scored.weights, Scale.POSITIVE)
    if not expected.value > 0:
        return undefined(len(scored.weights))
    ratio = observed.value / expected.value
    return Figure(ratio, (observed.influences - ratio * expected.influences) / expected.value, Scale.POSITIVE)


METRICS = {
    "calibration_slope": slope,
    "calibration_intercept": intercept,
    "observed_over_expected": observed_over_expected,
}


def _are_separated(controls: Array, cases: Array) -> bool:
    """Unless the classes overlap, the slope has no finite estimate."""
    return bool(controls.max() <= cases.min() or cases.max() <= controls.min())


def _on_link_scale(scored: Scored) -> tuple[Loss, Array]:
    """Many classes are laid end to end, each against the rest."""
    truth = scored.truth
    if not truth.labels:
        return Loss(truth, scored.weights), scored.predictions[:, 0]
    loss = Binomial(truth, scored.weights)
    loss.y = loss.y.reshape(1, -1)
    loss.weights = np.tile(loss.weights, truth.outputs)
    shares = np.clip(scored.predictions.T.ravel(), _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return loss, np.log(shares / (1 - shares))


def _coefficient(loss: Loss, columns: Array, offsets: Array | float, rows: int) -> Figure:
    """That of the last column."""
    coefficients = fit_linear(loss, columns, offsets=offsets)
    link = offsets + coefficients @ columns
    mean = loss.mean(link)
    information = (columns * (loss.weights * loss.curvature(mean))) @ columns.T
    influences = np.linalg.pinv(information)[-1] @ columns * loss.weights * loss.residuals(mean)[0]
    return Figure(float(coefficients[0, -1]), influences.reshape(-1, rows).sum(axis=0))
