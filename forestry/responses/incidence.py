"""The observed cumulative incidence of each cause (Aalen and Johansen); with one, 1 less Kaplan and Meier's curve."""

import math

import numpy as np

from forestry.engine.records import Target
from forestry.regression.risk_sets import RiskSets, cause_indicators
from forestry.runtime.kernels import Array


def guarded_at_risk(target: Target, risk_sets: RiskSets) -> Array:
    """The weight at risk at each time. While rows have yet to enter, it is at least the root of the number of rows.

    One event among the first few to enter would otherwise pull the whole curve down, even to 0 (Lai and Ying 1991).
    """
    weights = target.weights
    least = np.minimum(risk_sets.remaining(weights), math.sqrt(len(weights)) * weights.mean())
    return np.maximum(risk_sets.exposure(weights), least)


def hazard_steps(target: Target, risk_sets: RiskSets) -> Array:
    """(causes, times): the share of those at risk who have an event of that cause."""
    events = np.array([risk_sets.leaving(target.weights * events) for events in cause_indicators(target)])
    return events / guarded_at_risk(target, risk_sets)


def event_free(steps: Array) -> Array:
    """Along the last axis: the chance of no event before each step, and then after the last."""
    free = np.ones((*steps.shape[:-1], steps.shape[-1] + 1))
    np.cumprod(np.maximum(1 - steps, 0), axis=-1, out=free[..., 1:])
    return free


def observed_incidence(target: Target, times: Array) -> Array:
    """(causes, times)."""
    risk_sets = RiskSets(target.values, target.entries)
    steps = hazard_steps(target, risk_sets)
    rises = event_free(steps.sum(axis=0))[:-1] * steps
    return running_sums(rises)[:, np.searchsorted(risk_sets.times, times, side="right")]


def running_sums(values: Array) -> Array:
    """Along the last axis: the sum before each value, and then of all."""
    return np.concatenate([np.zeros((*values.shape[:-1], 1)), np.cumsum(values, axis=-1)], axis=-1)


def ratio(top: Array, bottom: Array) -> Array:
    """0 where `bottom` is."""
    return np.divide(top, bottom, np.zeros(np.broadcast_shapes(top.shape, bottom.shape)), where=bottom != 0)
