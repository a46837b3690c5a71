"""Does a hazard ratio change over time? The score test of Grambsch and Therneau (1994), as in R's `cox.zph`."""

import numpy as np

from forestry.regression.cox import Cox
from forestry.regression.families import Outcome, Poisson
from forestry.regression.matrices import ChosenColumns, with_intercept
from forestry.regression.risk_sets import EventSteps, RiskSets
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.sandwich import Sandwich, information
from forestry.regression.solver import fit_glm
from forestry.runtime.kernels import Array

_ROUNDING = 1e-8  # of the information that a standardised term's product with time can have


def proportionality_p_values(outcome: Outcome, design: SamplingDesign, values: Array) -> Array:
    """For the (terms, rows) of one cause's model: each one's product with time is tested, given all the terms.

    Unlike `cox.zph`, it allows for weights and clusters. A p-value is NaN where there is nothing to test.
    """
    from scipy.special import chdtrc

    family = Cox(outcome)
    matrix = ChosenColumns(with_intercept(values), np.zeros(len(values) + 1, int), 1)
    link = fit_glm(family, matrix).link
    columns = matrix.columns
    steps = EventSteps(family.risk_sets, family.y[0], family.weights, efron=True)
    ratios = Poisson.prediction(link[0])
    hazards = steps.weights / steps.exposure(family.weights * ratios)
    means = family.risk_set_means(columns, link, 0)
    clock = _share_with_event(outcome)[steps.rows]
    clock -= clock.mean()

    def information_by(factors: Array) -> Array:
        expected = family.weights * ratios * steps.over_follow_up(factors * hazards)
        return columns * expected @ columns.T - means * (factors * steps.weights) @ means.T

    def residuals_by(factors: Array) -> Array:
        return steps.at_event(factors) - ratios * steps.over_follow_up(factors * hazards)

    between = information_by(clock)
    slopes = np.linalg.solve(information(family, matrix, link), between).T
    variances = np.diag(information_by(clock**2)) - (slopes * between).sum(axis=1)
    parts = columns * residuals_by(clock) - np.array([residuals_by(clock * each) for each in means])
    parts -= slopes @ family.scores(columns, link, matrix.outputs)
    parts *= family.weights
    is_testable = variances > _ROUNDING * (clock**2 @ steps.weights)
    if not design.is_simple:
        variances = np.maximum(variances, Sandwich.of(parts, design).variances)
    return chdtrc(1, parts.sum(axis=1) ** 2 / np.where(is_testable, variances, np.nan))[1:]


def _share_with_event(outcome: Outcome) -> Array:
    """For each row, one less the Kaplan-Meier curve just before it leaves: a scale of time without outliers."""
    assert outcome.times is not None
    risk_sets = RiskSets(outcome.times, outcome.entries)
    hazards = risk_sets.leaving(outcome.y[0]) / risk_sets.exposure(np.ones(len(outcome.times)))
    return 1 - np.cumprod(np.append(1, 1 - hazards))[risk_sets.exits]
