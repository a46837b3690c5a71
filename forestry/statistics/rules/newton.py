"""Fitting a set of columns under a loss and a lasso penalty, by Newton steps.

A coefficient belongs to one term and one output, so with many classes a term may be a member for several.
"""

from typing import NamedTuple

import numpy as np

from forestry.responses.losses import Loss
from forestry.runtime.kernels import Array, kernel

_MOST_STEPS = 50
_FEWEST_SWEEPS = 200  # of coordinate descent, if it has not converged; near-copies would take thousands


class Precision(NamedTuple):
    tolerance: float  # as a share of the objective
    work: float  # sweeps x members squared, for one Newton step


ROUGH = Precision(1e-4, 1e6)  # enough to choose between models
_UNPENALISED_TOLERANCE = 1e-12  # such fits are printed with intervals, and their steps are exact
_RIDGE = 1e-10  # for columns that are sums of others


class Fit(NamedTuple):
    """A working set. Its first members are the intercepts, one per output, with term -1."""

    terms: Array
    outputs: Array
    penalties: Array
    coefficients: Array

    @property
    def size(self) -> int:
        """The members that have a penalty."""
        return int(np.count_nonzero(self.penalties))

    @property
    def is_active(self) -> Array:
        return (self.coefficients != 0) | (self.penalties == 0)

    def keeping(self, kept: Array) -> "Fit":
        return Fit(*[array[kept] for array in self])

    def joined(self, terms: Array, outputs: Array, penalties: Array) -> "Fit":
        added = terms, outputs, penalties, np.zeros(len(terms))
        return Fit(*map(np.concatenate, zip(self, added, strict=True)))

    def link(self, columns: Array) -> Array:
        """(outputs, rows), from the members' (members, rows) columns."""
        outputs = np.count_nonzero(self.terms < 0)
        if outputs == 1:
            return self.coefficients[None] @ columns
        link = np.zeros((outputs, columns.shape[1]))
        _add_by_output(self.outputs, self.coefficients, columns, link)
        return link


def intercepts_only(loss: Loss) -> Fit:
    outputs = len(loss.y)
    return Fit(np.full(outputs, -1), np.arange(outputs), np.zeros(outputs), loss.start())


def minimise(loss: Loss, fit: Fit, columns: Array, strength: float, precision: Precision = ROUGH) -> Fit:
    """The coefficients that minimise the mean loss + strength x the sum of penalty x |coefficient|."""
    thresholds = strength * fit.penalties
    is_penalised = thresholds.any()
    sweeps = max(_FEWEST_SWEEPS, int(precision.work / len(thresholds) ** 2))

    def evaluate(trial: Fit) -> tuple[Array, float]:
        link = trial.link(columns)
        return link, loss.of_rows(link) @ loss.weights / link.shape[1] + thresholds @ np.abs(trial.coefficients)

    link, objective = evaluate(fit)
    for _ in range(_MOST_STEPS):
        tolerance = (precision.tolerance if is_penalised else _UNPENALISED_TOLERANCE) * abs(objective) + 1e-300
        mean = loss.mean(link)
        descent = downhill(loss, fit, columns, mean)
        curvatures = hessian(loss, fit, columns, loss.weights, mean, loss.curvature(mean)) / link.shape[1]
        if is_penalised:
            proposal = fit._replace(coefficients=fit.coefficients.copy())
            expected = _descend(curvatures, descent, thresholds, proposal.coefficients, tolerance * 1e-4, sweeps)
        else:
            change = np.linalg.solve(curvatures + _RIDGE * np.eye(len(descent)), descent)
            proposal = fit._replace(coefficients=fit.coefficients + change)
            expected = change @ descent / 2
        link, lowered = evaluate(proposal)
        surprise = objective - lowered - expected
        for _ in range(_MOST_STEPS):
            if lowered <= objective + tolerance:
                break
            proposal = fit._replace(coefficients=(proposal.coefficients + fit.coefficients) / 2)
            link, lowered = evaluate(proposal)
        fit = proposal
        objective = lowered
        if expected <= tolerance or surprise**2 <= tolerance * expected:  # the quadratic foretold this step well
            break
    return fit


def downhill(loss: Loss, fit: Fit, columns: Array, mean: Array) -> Array:
    """Minus the gradient of the mean loss."""
    residuals = loss.weights * loss.residuals(mean) / mean.shape[1]
    return columns @ residuals[0] if len(mean) == 1 else np.einsum("ij,ij->i", columns, residuals[fit.outputs])


def hessian(loss: Loss, fit: Fit, columns: Array, weights: Array, mean: Array, curvature: Array) -> Array:
    """Of the loss summed over the rows of the last four arguments."""
    if len(mean) == 1:
        weighted = columns * np.sqrt(weights * curvature)
        return weighted @ weighted.T
    sums = np.zeros((len(columns), len(columns)))
    for output, factors in enumerate(mean if loss.outputs_compete else curvature):
        members = np.flatnonzero(fit.outputs == output)
        sums[members[:, None], members] = columns[members] * (weights * factors) @ columns[members].T
    if loss.outputs_compete:
        weighted = columns * np.sqrt(weights) * mean[fit.outputs]
        sums -= weighted @ weighted.T
    return sums


def observed_dispersion(loss: Loss, mean: Array) -> float:
    """The residuals' variance as a multiple of the loss's curvature. It falls to 0 as classes separate."""
    squares = (loss.residuals(mean) ** 2 @ loss.weights).sum()
    return squares / max((loss.curvature(mean) @ loss.weights).sum(), 1e-300)


def dispersion(loss: Loss, mean: Array) -> float:
    """As tests assume it: at least 1 where the loss is a likelihood."""
    return max(observed_dispersion(loss, mean), 1.0 if loss.ratio else 0.0)


@kernel
def _add_by_output(outputs: Array, coefficients: Array, columns: Array, link: Array) -> None:
    for member, output in enumerate(outputs):
        for row in range(columns.shape[1]):
            link[output, row] += coefficients[member] * columns[member, row]


@kernel
def _descend(
    curvatures: Array, descent: Array, thresholds: Array, coefficients: Array, tolerance: float, sweeps: int
) -> float:
    """Minimise the penalised quadratic in place, a coordinate at a time, and return its fall.

    `descent` is minus its gradient, and is kept current.
    """
    fall = 0.0
    for _ in range(sweeps):
        largest_gain = 0.0
        for k in range(len(coefficients)):
            curvature = curvatures[k, k] + 1e-12
            pull = descent[k] + curvature * coefficients[k]
            updated = np.sign(pull) * max(abs(pull) - thresholds[k], 0.0) / curvature
            change = updated - coefficients[k]
            if change != 0:
                fall += change * (descent[k] - curvature * change / 2)
                fall -= thresholds[k] * (abs(updated) - abs(coefficients[k]))
                coefficients[k] = updated
                row = curvatures[k]
                for other in range(len(coefficients)):
                    descent[other] -= change * row[other]
                largest_gain = max(largest_gain, curvature * change * change)
        if largest_gain <= tolerance:
            break
    return fall
