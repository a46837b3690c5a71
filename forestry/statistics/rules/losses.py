"""The losses that rules are fitted under. Links and responses are (outputs, rows)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array


class Loss(NamedTuple):
    link: Callable[[Array], Array]
    mean: Callable[[Array], Array]  # the inverse of the link
    variance: Callable[[Array], Array]  # of the mean: the loss's second derivative
    of_rows: Callable[[Array, Array], Array]  # of the response and the link

    def start(self, y: Array) -> Array:
        """The best constant link."""
        return self.link(y.mean(axis=1))


def _floored(shares: Array) -> Array:
    return np.clip(shares, 1e-6, 1 - 1e-6)  # a fold may lack a rare class


def _softmax(link: Array) -> Array:
    powers = np.exp(link - link.max(axis=0))
    return powers / powers.sum(axis=0)


def _multinomial(y: Array, link: Array) -> Array:
    shifted = link - link.max(axis=0)
    return np.log(np.exp(shifted).sum(axis=0)) - (y * shifted).sum(axis=0)


GAUSSIAN = Loss(lambda mean: mean, lambda link: link, np.ones_like, lambda y, link: (y - link)[0] ** 2 / 2)
BINOMIAL = Loss(
    lambda mean: np.log(_floored(mean) / _floored(1 - mean)),
    lambda link: 1 / (1 + np.exp(-np.maximum(link, -700))),
    lambda mean: mean * (1 - mean),
    lambda y, link: (np.maximum(link, 0) + np.log1p(np.exp(-np.abs(link))) - y * link)[0],
)
MULTINOMIAL = Loss(lambda mean: np.log(_floored(mean)), _softmax, BINOMIAL.variance, _multinomial)
