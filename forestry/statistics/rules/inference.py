"""Intervals and p-values for a model's terms, on all rows, allowing for the search that chose them.

The terms are refitted without penalty. Each test is then held to the standard that every term of its form, chosen or
not, could have been held to at once (Bonferroni's), so it does not matter how the rows singled the term out.
"""

import numpy as np

from forestry.regression.coefficients import Coefficients, estimate_coefficients
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.rules.catalogue import MIN_SUPPORT
from forestry.statistics.rules.confounders import confounders
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.multiplicity import alternatives
from forestry.statistics.rules.problem import Problem
from forestry.terms.linear_predictor import RuleModel, term_reader, term_values


def term_tests(problem: Problem, model: RuleModel, level: float, threads: int) -> dict[str, Array]:
    """`coefficient, std_error, conf_low, conf_high, p_value, p_adjusted` of the terms that are not the covariates'.

    They are NaN where no test is possible.
    """
    from scipy.special import stdtr, stdtrit

    is_own = problem.is_own(model)
    with one_blas_thread():
        estimates, errors, degrees = _estimates(problem, model, threads)[:, is_own]
    grid = Grid(problem.study.predictors, problem.columns)
    searched = np.array([alternatives(term, problem, grid) for term in model.only(is_own).terms], float)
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
    }


def lost_to_separation(problem: Problem, model: RuleModel) -> Array:
    """Which terms have no estimate, because those without a penalty separate the outcomes, alone or together?"""
    is_lost = np.zeros(len(model.terms), bool)
    if problem.forced and problem.family_type.ratio is not None:
        is_free = _is_forced(problem, model) | ~problem.is_own(model)
        is_lost[is_free] = _refit(problem, model, is_free).is_infinite
    return is_lost


def _is_forced(problem: Problem, model: RuleModel) -> Array:
    return np.array([term in problem.forced for term in model.terms], bool)


def _estimates(problem: Problem, model: RuleModel, threads: int) -> Array:
    """(3, terms): the coefficients, their standard errors and degrees of freedom."""
    estimates = _testable(_refit(problem, model, np.ones(len(model.terms), bool)))
    is_forced = _is_forced(problem, model)
    if is_forced.any():
        # A chosen term on a forced term's own variables would change its meaning.
        is_apart = [problem.forced_variables.isdisjoint(term.variables) for term in model.terms]
        is_kept = is_forced | (problem.is_own(model) & is_apart)
        adjusted = _refit(problem, model, is_kept, confounders(problem, threads))
        estimates[:, is_forced] = _testable(adjusted)[:, is_forced[is_kept]]
    values = term_values(model.terms, problem.columns, len(problem.study))
    is_rule = ((values == 0) | (values == 1)).all(axis=1)
    is_rare = np.minimum(values.sum(axis=1), (1 - values).sum(axis=1)) < MIN_SUPPORT
    return np.where(is_rule & is_rare, np.nan, estimates)


def _testable(estimates: Coefficients) -> Array:
    return np.where(estimates.is_infinite | estimates.is_aliased, np.nan, estimates[:3])


def _refit(problem: Problem, model: RuleModel, kept: Array, adjusted_for: Array | None = None) -> Coefficients:
    family = problem.family()
    family.adapt(model.link(term_reader(problem.columns), len(problem.study)))
    refitted = model.only(kept)
    values = term_values(refitted.terms, problem.columns, len(problem.study))
    return estimate_coefficients(family, problem.study.design, values, refitted.outputs, adjusted_for)
