"""Newton's method with step halving, and the step under a lasso penalty."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from forestry.runtime.kernels import Array, kernel

State = TypeVar("State")

EXACT = 1e-13  # a tolerance, as a share of the objective, that gives coefficients to six figures
MOST_STEPS = 100


class Step(NamedTuple):
    change: Array
    expected_fall: float  # of the objective, were it quadratic


def minimise(
    evaluate: Callable[[Array], tuple[float, State]],
    step: Callable[[Array, State, float], Step],
    start: Array,
    tolerance: float = EXACT,
    most_steps: int = MOST_STEPS,
) -> tuple[Array, State]:
    """`evaluate` gives the objective at a point, and whatever `step` needs of it beside the least fall that matters."""
    point = start
    objective, state = evaluate(point)
    for _ in range(most_steps):
        negligible = tolerance * abs(objective) + 1e-300
        change, expected = step(point, state, negligible)
        lowered, state = evaluate(point + change)
        surprise = min(abs(objective - lowered - expected), 1e100)
        for _ in range(MOST_STEPS):
            if lowered <= objective + negligible:
                break
            change = change / 2
            lowered, state = evaluate(point + change)
        point = point + change
        objective = lowered
        if expected <= negligible or surprise**2 <= negligible * expected:  # the quadratic foretold this step well
            break
    return point, state


@kernel
def descend(
    hessian: Array, scores: Array, penalties: Array, coefficients: Array, tolerance: float, sweeps: int
) -> float:
    """Minimise a quadratic plus a lasso penalty in place, a coordinate at a time, and return the fall.

    `scores` is minus the quadratic's gradient, and is kept current.
    """
    fall = 0.0
    for _ in range(sweeps):
        largest_gain = 0.0
        for k in range(len(coefficients)):
            information = hessian[k, k] + 1e-12
            score = scores[k] + information * coefficients[k]
            updated = np.sign(score) * max(abs(score) - penalties[k], 0.0) / information
            change = updated - coefficients[k]
            if change != 0:
                fall += change * (scores[k] - information * change / 2)
                fall -= penalties[k] * (abs(updated) - abs(coefficients[k]))
                coefficients[k] = updated
                row = hessian[k]
                for other in range(len(coefficients)):
                    scores[other] -= change * row[other]
                largest_gain = max(largest_gain, information * change * change)
        if largest_gain <= tolerance:
            break
    return fall
