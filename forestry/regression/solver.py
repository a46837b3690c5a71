"""Fitting a family on a model matrix, under a given ridge or lasso penalty."""

from functools import partial
from typing import NamedTuple

import numpy as np

from forestry.regression.families import Family
from forestry.regression.matrices import ChosenColumns, ModelMatrix, RunningProducts, with_ridge
from forestry.regression.newton import EXACT, MOST_STEPS, Step, descend, minimise
from forestry.runtime.kernels import Array

_MANY_COLUMNS = 30  # from which the cross products are most of a step's work
_FEWEST_SWEEPS = 200  # of coordinate descent, if it has not converged; near-copies would take thousands
_SWEEP_WORK = 1e6  # sweeps x coefficients squared, for one Newton step


class GlmFit(NamedTuple):
    coefficients: Array
    link: Array  # with any offset


def fit_glm(
    family: Family,
    matrix: ModelMatrix | ChosenColumns,
    start: Array | None = None,
    *,
    ridge: Array | float = 0.0,
    lasso: Array | None = None,
    tolerance: float = EXACT,
    most_steps: int = MOST_STEPS,
) -> GlmFit:
    """Minimise the rows' weighted loss + ridge x coefficient^2 / 2 + lasso x |coefficient|, summed over coefficients.

    The search begins at `start`, or with the intercepts alone. The lasso is for `ChosenColumns`.
    """
    is_dense = type(matrix) in (ModelMatrix, ChosenColumns)
    is_plain = is_dense and lasso is None and family.outputs == 1 and not family.has_baseline
    running = RunningProducts(matrix.columns) if is_plain and len(matrix.columns) >= _MANY_COLUMNS else None

    def step(coefficients: Array, link: Array, negligible: float) -> Step:
        mean = family.mean(link)
        scores = matrix.scores(family.weights * family.residuals(mean))
        scores -= ridge * coefficients
        if running is not None:
            hessian = with_ridge(running.at(family.newton_weights(mean)[0]), ridge, link.shape[1])
            change = np.linalg.solve(hessian, scores.T).T
        elif isinstance(matrix, ModelMatrix):
            change = matrix.hessian(family.newton_weights(mean), ridge).solve(scores)
            change = _less_shared(family, coefficients, change)
        elif lasso is None:
            hessian = matrix.hessian(family, link, mean)
            if family.has_baseline:
                hessian -= matrix.baseline_information(family, link)
            change = np.linalg.solve(with_ridge(hessian, ridge, link.shape[1]), scores)
        else:
            proposal = coefficients.copy()
            sweeps = max(_FEWEST_SWEEPS, int(_SWEEP_WORK / len(lasso) ** 2))
            fall = descend(matrix.hessian(family, link, mean), scores, lasso, proposal, negligible * 1e-4, sweeps)
            return Step(proposal - coefficients, fall)
        return Step(change, float((change * scores).sum()) / 2)

    start = _intercepts_only(family, matrix) if start is None else start
    return GlmFit(*minimise(partial(_objective, family, matrix, ridge, lasso), step, start, tolerance, most_steps))


def take_step(family: Family, matrix: ModelMatrix, fit: GlmFit, change: Array, ridge: Array) -> GlmFit:
    """A Newton step that the caller has worked out, halved until it is no step back."""
    step = Step(_less_shared(family, fit.coefficients, change), np.inf)
    evaluate = partial(_objective, family, matrix, ridge, None)
    return GlmFit(*minimise(evaluate, lambda *_: step, fit.coefficients, most_steps=1))


def _objective(
    family: Family, matrix: ModelMatrix | ChosenColumns, ridge: Array | float, lasso: Array | None, coefficients: Array
) -> tuple[float, Array]:
    link = family.offset + matrix.link(coefficients)
    penalty = (ridge * coefficients**2).sum() / 2 if lasso is None else lasso @ np.abs(coefficients)
    return float(family.losses(link) @ family.weights + penalty), link


def _less_shared(family: Family, coefficients: Array, change: Array) -> Array:
    """What all classes share changes no probability."""
    return change - (coefficients + change).mean(axis=0) if family.outputs_compete else change


def _intercepts_only(family: Family, matrix: ModelMatrix | ChosenColumns) -> Array:
    intercepts = family.intercepts()
    if isinstance(matrix, ChosenColumns):  # whose first columns are the outputs' intercepts
        return np.append(intercepts, np.zeros(len(matrix.columns) - len(intercepts)))
    return np.column_stack([intercepts, np.zeros((len(intercepts), matrix.width - 1))])
