"""From the mean of the trees' leaves to a prediction."""

from dataclasses import dataclass

import numpy as np

from forestry.responses.response import Response
from forestry.runtime.kernels import Array

_LEAST_RATIO = 0.01


@dataclass(frozen=True)
class Scaling:
    """Every leaf moves away from the centre, or toward it, by one factor. So the forest stays a sum of trees."""

    centre: Array  # (outputs,): the prediction without any tree; with covariates, what is added to their link
    stretch: float = 1.0
    limits: tuple[float, float] = (-np.inf, np.inf)  # which no prediction passes: see `limits_of`
    gains: Array | None = None  # with covariates, leaves are residuals; this much of the link removes a residual of 1

    def predictions(self, response: Response, means: Array, offsets: Array | None = None) -> Array:
        """`means` has the outputs on its last axis, and so have the `offsets`: the covariates' part of the link."""
        if offsets is not None:
            return np.clip(response.family_type.prediction(self.links(response, means, offsets).T).T, *self.limits)
        if self.stretch == 1:
            return means
        stretched = self.centre + self.stretch * (means - self.centre)
        return np.clip(response.bounded(stretched, self.centre, self.stretch), *self.limits)

    def links(self, response: Response, means: Array, offsets: Array) -> Array:
        steps = self.link_steps(means)
        if response.family_type.is_multiplicative:  # a leaf is then a ratio, minus 1
            steps = np.log(np.maximum(1 + steps, _LEAST_RATIO))
        return offsets + self.centre + steps

    def link_steps(self, means: Array) -> Array:
        """What the trees add to the covariates' link, to first order."""
        assert self.gains is not None
        return self.stretch * self.gains * means


def limits_of(response: Response, units: Array) -> tuple[float, float]:
    """The values' range. A file holds it, so an end that is one unit's alone moves halfway to the next value."""
    if response.labels:
        return 0.0, 1.0
    return -_upper_limit(-response.values, units), _upper_limit(response.values, units)


def _upper_limit(values: Array, units: Array) -> float:
    top = values.max()
    is_top = values == top
    is_shared = is_top.all() or np.ptp(units[is_top]) > 0
    return float(top if is_shared else top / 2 + values[~is_top].max() / 2)
