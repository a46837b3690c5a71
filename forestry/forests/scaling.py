"""From the mean of the trees' leaves to a prediction."""

from dataclasses import dataclass

import numpy as np

from forestry.responses.response import Response
from forestry.runtime.kernels import Array


@dataclass(frozen=True)
class Scaling:
    """Every leaf moves away from the centre, or toward it, by one factor. So the forest stays a sum of trees."""

    centre: Array  # (outputs,): the prediction without any tree
    stretch: float = 1.0
    limits: tuple[float, float] = (-np.inf, np.inf)  # of the outputs in training, which no prediction passes

    def predictions(self, response: Response, means: Array) -> Array:
        """`means` has the outputs on its last axis."""
        if self.stretch == 1:
            return means
        stretched = self.centre + self.stretch * (means - self.centre)
        return np.clip(response.bounded(stretched, self.centre, self.stretch), *self.limits)
