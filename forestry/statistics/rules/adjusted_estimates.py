"""A term's coefficient without a penalty, given the covariates and all the other variables.

The lasso drops weak causes, and a term takes up the effects of those that go with it. So it is not enough to adjust for
the other terms of a table.
"""

from typing import NamedTuple

import numpy as np

from forestry.regression.coefficients import Coefficients, estimate_coefficients
from forestry.regression.matrices import with_intercept
from forestry.regression.null_model import orthonormal
from forestry.runtime.kernels import Array
from forestry.statistics.null_models import GivenVariables
from forestry.statistics.rules.problem import Problem
from forestry.study.study import Study
from forestry.terms.linear_predictor import RuleModel, Term, term_values
from forestry.terms.rules import Rule

_LEAST_LEFT = 1e-6  # of a column's variance; less is rounding


class AdjustedEstimates(NamedTuple):
    coefficients: Coefficients
    rows: Array  # how many each rests on


def forced_estimates(problem: Problem, study: Study, forced: RuleModel) -> AdjustedEstimates:
    """On the rows that have their variables, and given what the conditional test would adjust for."""
    given = GivenVariables(study, problem.variables[:0], problem.family_type.for_scores())
    own = np.unique([variable for term in forced.terms for variable in term.variables])
    given = given.where_known(
        np.setdiff1d(own, [j for term in forced.terms for j in _asks_if_missing(term)]).astype(int)
    )
    others = given.affordable(np.setdiff1d(problem.variables, own).astype(int), _values(given, forced.terms))
    given = given.where_known(given.missing_confounders(others, _values(given, forced.terms)))
    return _estimates(problem, given, forced, given.null_model(others, _values(given, forced.terms)).columns)


def chosen_estimates(problem: Problem, model: RuleModel) -> AdjustedEstimates:
    """A term that a variable's missing values would confound is estimated on the rows that have that variable."""
    given = GivenVariables(problem.study, problem.variables[:0], problem.family_type.for_scores())
    values = _values(given, model.terms)
    own = np.unique([variable for term in model.terms for variable in term.variables])
    held = np.union1d(own, given.affordable(np.setdiff1d(problem.variables, own).astype(int), values))
    whole = _beside_main_terms(problem, given, model, held)

    confounders = []
    is_confounded = np.zeros(len(values), bool)
    for variable in held[given.study.predictors.incomplete[held]].tolist():
        is_apart = np.array([variable not in term.variables for term in model.terms])
        if is_apart.any() and len(given.missing_confounders(np.array([variable]), values[is_apart])):
            confounders.append(variable)
            is_confounded |= is_apart
    if confounders:
        known = _beside_main_terms(problem, given.where_known(np.array(confounders)), model, held)
        is_confounded &= ~known.coefficients.is_aliased  # as a term for being missing is
        whole.coefficients.put(is_confounded, known.coefficients.take(is_confounded))
        whole.rows[is_confounded] = known.rows[is_confounded]
    return whole


def _beside_main_terms(problem: Problem, given: GivenVariables, model: RuleModel, held: Array) -> AdjustedEstimates:
    """All terms at once. A variable is adjusted for only beyond its own terms, which so keep their meaning."""
    values = _values(given, model.terms)
    own = np.unique([variable for term in model.terms for variable in term.variables])
    others = np.setdiff1d(held, own)
    beside = [given.pool.all_mains(others)[0], given.study.covariate_columns]
    for variable in own.tolist():
        its_terms = orthonormal(with_intercept(values[[variable in term.variables for term in model.terms]]))
        mains = with_intercept(given.pool.main_columns(variable))
        left = mains - mains @ its_terms.T @ its_terms
        beside.append(left[left.var(axis=1) > _LEAST_LEFT])
    return _estimates(problem, given, model, np.vstack(beside))


def _estimates(problem: Problem, given: GivenVariables, model: RuleModel, beside: Array) -> AdjustedEstimates:
    study = given.study
    family = problem.family_type(study.outcome)
    found = estimate_coefficients(family, study.design.for_tests, _values(given, model.terms), model.outputs, beside)
    return AdjustedEstimates(found, np.full(len(model.terms), len(study)))


def _values(given: GivenVariables, terms: list[Term]) -> Array:
    return term_values(terms, given.study.basis.term_values, len(given.study))


def _asks_if_missing(term: Term) -> list[int]:
    """Its variables for which it takes being missing as a value. Where any other is missing, a row tells nothing."""
    return [each.variable for each in term.conditions if each.speaks_of_missing] if isinstance(term, Rule) else []
