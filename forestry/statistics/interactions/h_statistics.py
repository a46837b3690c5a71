"""Friedman's H: the share of a joint partial dependence that is not the sum of its two parts."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from forestry.engine.streams import subsample
from forestry.forests.blend import Blend, blended
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.partial_dependence import mean_dependence, regression_dependence
from forestry.terms.linear_predictor import RuleModel
from forestry.terms.rules import Columns, Rule

_FOREST_ROWS = 150  # the cost grows with their square
_ROUNDING = 1e-14  # of a mean square, as a share of the whole


class Dependence(NamedTuple):
    """A model's partial dependence, at some rows' own values."""

    on: Callable[[frozenset[int]], Array]  # (outputs, rows), with all other variables averaged out
    weights: Array
    variables: frozenset[int]  # all that the model may use


def h_statistics(dependence: Dependence, cases: Sequence[tuple[int, ...]]) -> Array:
    """(2, cases): H, and the root of its numerator. A case is one variable against all others, or a pair."""
    weights = dependence.weights

    @lru_cache(32)
    def centred(variables: frozenset[int]) -> Array:
        values = dependence.on(variables)
        return values - np.average(values, axis=1, weights=weights)[:, None]

    results = np.zeros((2, len(cases)))
    for place, case in enumerate(cases):
        one = frozenset(case[:1])
        other = frozenset(case[1:]) or dependence.variables - one
        whole = centred(one | other)
        excess = whole - centred(one) - centred(other)
        above = np.average((excess**2).sum(axis=0), weights=weights)
        below = np.average((whole**2).sum(axis=0), weights=weights)
        if below > 0 and above > _ROUNDING * below:
            results[:, place] = np.sqrt([above / below, above])
    return results


def rule_dependence(model: RuleModel, columns: Columns, weights: Array) -> Dependence:
    """The partial dependence of a rule model's linear predictor: exact, and on all rows."""

    def link_on(variables: frozenset[int]) -> Array:
        link = np.zeros((len(model.intercepts), len(weights)))
        for term, output, coefficient in zip(model.terms, model.outputs, model.coefficients, strict=True):
            if variables.issuperset(term.variables):
                link[output] += coefficient * term.values(columns)
            elif isinstance(term, Rule) and not variables.isdisjoint(term.variables):
                inside = Rule(tuple(each for each in term.conditions if each.variable in variables))
                outside = Rule(tuple(each for each in term.conditions if each.variable not in variables))
                share = np.average(outside.values(columns), weights=weights)
                link[output] += coefficient * share * inside.values(columns)
        return link

    return Dependence(link_on, weights, frozenset(variable for term in model.terms for variable in term.variables))


def forest_dependence(forest: Ensemble, blend: Blend | None) -> Dependence:
    """The partial dependence of a forest's prediction, on a sample of the rows."""
    rows = np.sort(subsample(len(forest.study), _FOREST_ROWS, forest.seed))
    sample = forest.study.take(rows)
    codes = sample.with_covariates.codes
    offsets = forest.offsets(sample)

    def prediction_on(variables: frozenset[int]) -> Array:
        trees = mean_dependence(forest, codes, offsets, sample.design.weights, codes, list(variables))
        if blend is None:
            return trees.T
        own = regression_dependence(blend, sample, offsets, sample.values, len(sample), list(variables))
        return blended(trees, own, blend.weight).T

    return Dependence(prediction_on, sample.design.weights, frozenset(range(len(codes))))
