"""A censored time as a number whose mean, given any variables, is the risk by some time (Andersen et al. 2003)."""

import numpy as np

from forestry.errors import ForestryError
from forestry.metrics.estimate import Scale, mean_estimate
from forestry.regression.censoring import censoring_weights
from forestry.responses.at_time import at_time, censoring_before
from forestry.responses.response import Response
from forestry.runtime.kernels import Array


def pseudo_values(response: Response, weights: Array, columns: Array, time: float, cause: int) -> Array:
    """By the infinitesimal jackknife, with weights from a Cox model of censoring on these (columns, rows)."""
    censoring = censoring_weights(censoring_before(response, weights, time), [columns]) if len(columns) else None
    truth = at_time(response, time, cause, censoring)
    risk = truth.measured(lambda known: mean_estimate(truth.values, known, Scale.ANY), weights)
    if np.isnan(risk.value):
        raise ForestryError(f"In one arm, no row is followed at time {time:,g}. Choose an earlier time=.")
    return risk.value + risk.influences * weights.sum() / weights
