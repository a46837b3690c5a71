"""What a table says about each fitted term."""

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.fitting import NEAR_COPY, FittedRules, Problem
from forestry.statistics.rules.terms import Rule, Term


def describe_terms(fitted: FittedRules, problem: Problem) -> dict[str, Array]:
    """Support, the mean outcome inside and outside, importance and stability. NaN where a term is linear."""
    model = fitted.model
    values = _term_values(model.terms, problem)
    outcomes = problem.y == model.outputs[:, None] if problem.classes > 2 else problem.y
    is_rule = np.array([isinstance(term, Rule) for term in model.terms], bool)
    members = np.where(is_rule[:, None], values, np.nan)
    partnered = [_has_partner(values, _term_values(other.terms, problem)) for other in fitted.fold_models]
    return {
        "support": members.mean(axis=1),
        "importance": np.abs(model.coefficients) * values.std(axis=1),
        "stability": np.mean(partnered, axis=0),
        "inside": (members * outcomes).sum(axis=1) / members.sum(axis=1),
        "outside": ((1 - members) * outcomes).sum(axis=1) / (1 - members).sum(axis=1),
    }


def _term_values(terms: list[Term], problem: Problem) -> Array:
    return np.array([term.values(problem.columns) for term in terms], float).reshape(
        len(terms), len(problem.y)
    )


def _has_partner(values: Array, others: Array) -> Array:
    one, other = (
        (part - part.mean(axis=1, keepdims=True)) / part.std(axis=1, keepdims=True)
        for part in (values, others)
    )
    return (np.abs(one @ other.T) >= NEAR_COPY * values.shape[1]).any(axis=1)
