"""Intervals and p-values for a model's terms, on all rows, allowing for the search that chose them.

The terms are refitted without penalty. Each test is then held to the standard that every term of its form, chosen or
not, could have been held to at once (Bonferroni's), so it does not matter how the rows singled the term out.
"""

import numpy as np

from forestry.regression.coefficients import Coefficients
from forestry.regression.proportionality import proportionality_p_values
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.rules.adjusted_estimates import chosen_estimates, forced_estimates
from forestry.statistics.rules.catalogue import MIN_SUPPORT
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.price import alternatives
from forestry.statistics.rules.problem import Problem
from forestry.terms.linear_predictor import RuleModel, term_reader, term_values

_MARKING_LEVEL = 0.05  # over all the terms of a table


def term_tests(problem: Problem, model: RuleModel, level: float) -> dict[str, Array]:
    """`coefficient, std_error, conf_low, conf_high, p_value, p_adjusted`, which are NaN where no test is possible.

    If any leaves out rows for a missing value, `rows` has how many each rests on.
    """
    from scipy.special import stdtr, stdtrit

    with one_blas_thread():
        found, rows = _estimates(problem, model)
    values = term_values(model.terms, problem.columns, len(problem.study))
    is_rule = ((values == 0) | (values == 1)).all(axis=1)
    is_rare = np.minimum(values.sum(axis=1), (1 - values).sum(axis=1)) < MIN_SUPPORT
    estimates, errors, degrees = np.where(found.are_estimates & ~(is_rule & is_rare), found[:3], np.nan)
    grid = Grid(problem.study.predictors, problem.columns)
    searched = np.array([alternatives(term, problem, grid) for term in model.terms], float)
    p_values = np.clip(2 * stdtr(degrees, -np.abs(estimates / errors)) * searched, np.finfo(float).tiny, 1)
    margins = -stdtrit(degrees, (1 - level) / 2 / searched) * errors
    tested = ~np.isnan(p_values)
    adjusted = p_values.copy()
    adjusted[tested] = ADJUSTMENTS["holm"](p_values[tested])
    return {
        "coefficient": estimates,
        "std_error": errors,
        "conf_low": estimates - margins,
        "conf_high": estimates + margins,
        "p_value": p_values,
        "p_adjusted": adjusted,
        **({"rows": rows} if (rows < len(problem.study)).any() else {}),
    }


def proportionality_tests(problem: Problem, model: RuleModel) -> dict[str, Array]:
    """`p_proportional, time_varying` for a Cox model's own terms. The covariates' part of the link is an offset."""
    study = problem.study
    outcome = study.outcome
    is_own = problem.is_own(model)
    own = model.only(is_own)
    values = term_values(own.terms, problem.columns, len(study))
    offsets = model.only(~is_own).link(term_reader(problem.columns), len(study))
    p_values = np.full(len(values), np.nan)
    for cause in np.unique(own.outputs):
        members = own.outputs == cause
        of_cause = outcome._replace(y=outcome.y[[cause]], offset=offsets[cause])
        with one_blas_thread():
            p_values[members] = proportionality_p_values(of_cause, study.design.for_tests, values[members])
    adjusted = ADJUSTMENTS["holm"](np.nan_to_num(p_values, nan=1))
    return {"p_proportional": p_values, "time_varying": adjusted <= _MARKING_LEVEL}


def lost_to_separation(problem: Problem, model: RuleModel) -> Array:
    """Which terms are forced, but have no estimate because the outcomes are separated?"""
    is_lost = _is_forced(problem, model)
    if is_lost.any():
        with one_blas_thread():
            is_lost[is_lost] = forced_estimates(problem, problem.study, model.only(is_lost)).coefficients.is_infinite
    return is_lost


def _is_forced(problem: Problem, model: RuleModel) -> Array:
    return np.array([term in problem.forced for term in model.terms], bool)


def _estimates(problem: Problem, model: RuleModel) -> tuple[Coefficients, Array]:
    """And the rows that each rests on."""
    is_forced = _is_forced(problem, model)
    found = Coefficients.none(len(model.terms))
    rows = np.zeros(len(model.terms), int)
    if not is_forced.all():
        found, rows[:] = chosen_estimates(problem, model)
    if is_forced.any():
        forced, rows[is_forced] = forced_estimates(problem, problem.study, model.only(is_forced))
        found.put(is_forced, forced)
    return found, rows
