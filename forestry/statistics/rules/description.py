"""What a table says about each fitted term, and about each row (Friedman and Popescu 2008, section 6)."""

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.problem import Problem
from forestry.statistics.rules.table import NEAR_COPY
from forestry.terms.linear_predictor import RuleModel, term_values
from forestry.terms.rules import Columns, Rule


def describe_terms(model: RuleModel, fold_models: list[RuleModel], problem: Problem) -> dict[str, Array]:
    """Support, importance, stability and the outcome inside and outside a rule: a mean, or events per follow-up."""
    weights = problem.weights / problem.weights.sum()
    values = term_values(model.terms, problem.columns, len(weights))
    means = (values * weights).sum(axis=1)
    is_rule = np.array([isinstance(term, Rule) for term in model.terms], bool)
    members = np.where(is_rule[:, None], values, np.nan)
    outcomes = problem.family().y[model.outputs]
    exposures = weights * problem.study.response.follow_up
    if problem.family_type.is_multiplicative and (offset := problem.study.outcome.offset) is not None:
        exposures = exposures * np.exp(offset)
    others = (term_values(other.terms, problem.columns, len(weights)) for other in fold_models)
    with np.errstate(invalid="ignore", divide="ignore"):
        inside, outside = (
            (side * outcomes * weights).sum(axis=1) / (side * exposures).sum(axis=1) for side in (members, 1 - members)
        )
        stability = np.mean([has_partner(values, other) for other in others], axis=0)
    return {
        "support": np.where(is_rule, means, np.nan),
        "importance": np.abs(model.coefficients) * np.sqrt(((values - means[:, None]) ** 2 * weights).sum(axis=1)),
        "stability": stability,
        "inside": np.where(np.isfinite(inside), inside, np.nan),  # no rate without any follow-up
        "outside": np.where(np.isfinite(outside), outside, np.nan),
    }


def has_partner(values: Array, others: Array) -> Array:
    """Is each row of `values` a near-copy of some row of `others`?"""
    one, other = ((part.T - part.mean(axis=1)) / part.std(axis=1) for part in (values, others))
    return (np.abs(one.T @ other) >= NEAR_COPY * len(one)).any(axis=1)


def local_importance(model: RuleModel, problem: Problem, columns: Columns, rows: int) -> Array:
    """(terms, rows): how far each term moves the row's link from the mean link."""
    training = term_values(model.terms, problem.columns, len(problem.weights))
    means = (training * problem.weights).sum(axis=1, keepdims=True) / problem.weights.sum()
    return np.abs(model.coefficients[:, None] * (term_values(model.terms, columns, rows) - means))


def shared_among_variables(model: RuleModel, by_term: Array, variables: int) -> Array:
    """A term's importance, or a row of them, goes in equal parts to its variables."""
    totals = np.zeros((variables, *by_term.shape[1:]))
    for term, importance in zip(model.terms, by_term, strict=True):
        totals[term.variables] += importance / len(term.variables)
    return totals
