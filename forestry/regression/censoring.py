"""Weights that undo censoring which follows the predictors, from a Cox model of it (Robins and Finkelstein 2000)."""

from typing import NamedTuple

import numpy as np

from forestry.regression.cox import Cox
from forestry.regression.families import Outcome, Poisson
from forestry.regression.matrices import ModelMatrix, with_intercept
from forestry.regression.penalised import choose_penalties, fit_penalised
from forestry.regression.risk_sets import EventSteps
from forestry.runtime.kernels import Array

_PERIODS = 32  # of about equally many censored rows; more would only take longer


class CensoringWeights(NamedTuple):
    """Stabilised: the chance that any row is still uncensored, over the row's own chance."""

    cuts: Array  # ascending times, after each of which a period starts
    by_period: Array  # (cuts + 1, rows)

    @staticmethod
    def equal(rows: int) -> "CensoringWeights":
        return CensoringWeights(np.empty(0), np.ones((1, rows)))

    def take(self, rows: Array) -> "CensoringWeights":
        return self._replace(by_period=self.by_period[:, rows])


def censoring_weights(censoring: Outcome, blocks: list[Array]) -> CensoringWeights:
    """The events of `censoring` are the censored rows. Each block of (columns, rows) has a penalty of its own."""
    assert censoring.times is not None
    rows = len(censoring.times)
    censored_times = censoring.times[censoring.y[0] > 0]
    if len(censored_times) == 0:
        return CensoringWeights.equal(rows)
    family = Cox(censoring)
    matrix = ModelMatrix(with_intercept(np.vstack(blocks)))
    groups = np.append(-1, np.repeat(np.arange(len(blocks)), [len(block) for block in blocks]))
    coefficients = fit_penalised(family, matrix, groups, choose_penalties(family, matrix, groups))
    ratios = Poisson.prediction(matrix.link(coefficients))[0]

    cuts = np.unique(np.quantile(censored_times, np.arange(1, _PERIODS + 1) / _PERIODS, method="inverted_cdf"))
    excess = _cumulative_hazards(family, ratios, cuts) - _cumulative_hazards(family, np.ones(rows), cuts)
    # Truncated at the root of the number of rows (Ionides 2008), lest one outlying row stand for all.
    weights = np.exp(np.minimum(excess, np.log(rows) / 2))
    return CensoringWeights(cuts, np.vstack([np.ones(rows), weights]))


def _cumulative_hazards(family: Cox, ratios: Array, cuts: Array) -> Array:
    """(cuts, rows): over each row's follow-up until the cut, with Efron's ties."""
    risk_sets = family.risk_sets
    steps = EventSteps(risk_sets, family.y[0], family.weights, efron=True)
    baseline = steps.at_each_time(steps.weights / steps.exposure(family.weights * ratios))
    return ratios * np.array([risk_sets.over_follow_up(baseline * (risk_sets.times <= cut)) for cut in cuts])
