"""A generalised linear model with a ridge, under any of the losses."""

import numpy as np

from forestry.responses.losses import Loss
from forestry.runtime.kernels import Array

_MOST_STEPS = 100
_MOST_HALVINGS = 20
_TOLERANCE = 1e-10  # on the mean loss, as a share of that of the start
_LEAST_RIDGE = 1e-8  # a row; it keeps the coefficients of separated or aliased columns finite


def fit_linear(
    loss: Loss, columns: Array, ridges: Array | float = 0.0, offsets: Array | float = 0.0, near: Array | None = None
) -> Array:
    """(outputs, columns): the coefficients. The first of the (columns, rows) is the intercept's.

    Each output takes a Newton step of its own, and all are halved until the loss falls. `near` is the link of a like
    fit, which saves steps.
    """
    ridges = np.broadcast_to(ridges + _LEAST_RIDGE * columns.shape[1], len(columns))

    def objective(coefficients: Array) -> float:
        fit = loss.of_rows(offsets + coefficients @ columns) @ loss.weights
        return float(fit + (ridges * coefficients**2).sum() / 2)

    def solved(curvatures: Array, pulls: Array) -> Array:
        weighted = (columns * roots for roots in np.sqrt(curvatures))
        hessians = [each @ each.T + np.diag(ridges) for each in weighted]
        return np.linalg.solve(hessians, pulls[:, :, None])[:, :, 0]

    coefficients = np.zeros((len(loss.y), len(columns)))
    coefficients[:, 0] = 0 if np.ndim(offsets) else loss.start()
    current = objective(coefficients)
    least_gain = _TOLERANCE * abs(current)
    if near is not None:
        curvatures = loss.weights * loss.curvature(loss.mean(near))
        closest = solved(curvatures, (curvatures * (near - offsets)) @ columns.T)
        if loss.outputs_compete:  # no step takes off what they share, and its ridge would stall the search
            closest -= closest.mean(axis=0)
        if (proposed := objective(closest)) < current:
            coefficients = closest
            current = proposed
    for _ in range(_MOST_STEPS):
        mean = loss.mean(offsets + coefficients @ columns)
        descents = (loss.weights * loss.residuals(mean)) @ columns.T - ridges * coefficients
        step = solved(loss.weights * loss.curvature(mean), descents)
        if loss.outputs_compete:  # only their differences matter, and each output's own step overshoots by this much
            step = (step - step.mean(axis=0)) * (1 - 1 / len(step))
        for _ in range(_MOST_HALVINGS):
            if (proposed := objective(coefficients + step)) <= current:
                break
            step /= 2
        coefficients += step
        if current - proposed <= least_gain:
            break
        current = proposed
    return coefficients
