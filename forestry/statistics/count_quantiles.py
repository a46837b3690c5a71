"""Quantiles of a count, whose spread follows its mean and so its exposure."""

import numpy as np

from forestry.metrics.estimate import Scored
from forestry.runtime.kernels import Array

_LOG_SIZES = -7, 14  # from vast overdispersion to none


def negative_binomial_quantiles(means: Array, levels: Array, held_out: Scored) -> Array:
    """(rows, levels), with the overdispersion that fits the held-out rows best."""
    from scipy.optimize import minimize_scalar
    from scipy.stats import nbinom

    counts = held_out.truth.values.round()
    fitted = held_out.predictions[:, 0]

    def loss(log_size: float) -> float:
        size = np.exp(log_size)
        return -float(held_out.weights @ nbinom.logpmf(counts, size, size / (size + fitted)))

    size = np.exp(minimize_scalar(loss, bounds=_LOG_SIZES).x)
    return nbinom.ppf(np.clip(levels, 1e-9, 1 - 1e-9), size, size / (size + means[:, None]))
