"""The one price of a term, from how many like it the search could have found. A test of it allows for those too."""

import math

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.problem import Problem
from forestry.terms.linear_predictor import Term
from forestry.terms.rules import Condition, Levels
from forestry.terms.slopes import Linear

_STRETCHES = 10  # between a variable's two limits and three knots
_MOST = 1e100
# These were chosen on the ordinary sets of docs/benchmarks.md.
_LEAST_PRICE = 4.0
_PER_ALTERNATIVES = 2.0  # times their logarithm
_PER_RANK = 6.0
_FEW_TERMS = 6
_COPY_FACTOR = 1.1
_FLOOR = 5.0


def price(term: Term, problem: Problem, grid: Grid) -> float:
    """The chi-square that a term must gain, as in the extended BIC (Chen and Chen 2008).

    A near-copy of an earlier variable pays more, so it enters only for what sets it apart.
    """
    is_copy = not problem.copies.isdisjoint(term.variables)
    return (_LEAST_PRICE + _PER_ALTERNATIVES * math.log(alternatives(term, problem, grid))) * _COPY_FACTOR**is_copy


def table_price(prices: Array) -> float:
    """Beyond a few, each further term costs less, as under a false discovery rate (Abramovich et al. 2006)."""
    rebates = _PER_RANK * np.log(np.maximum(np.arange(1, len(prices) + 1) / _FEW_TERMS, 1))
    return float(np.maximum(np.sort(prices) - rebates, _FLOOR).sum())


def alternatives(term: Term, problem: Problem, grid: Grid) -> float:
    """The terms of the same form, over all variables, cuts, levels and outputs; 1 for a forced term."""
    if term in problem.forced:
        return 1
    count = math.comb(len(problem.variables), len(term.variables)) * problem.study.response.outputs
    if isinstance(term, Linear):
        return count * (_STRETCHES if term.is_hinge else 1)
    for condition in term.conditions:
        count *= _similar_conditions(condition, grid)
    if len(term.conditions) > 1:  # alone, a condition and its opposite are the same term
        count *= 2 ** len(term.conditions)
    return min(count, _MOST)


def _similar_conditions(condition: Condition, grid: Grid) -> int:
    """How many conditions of this form its variable offers. A condition and its opposite count once."""
    sides_for_missing = 1 + bool(grid.predictors.incomplete[condition.variable])
    if isinstance(condition, Levels):
        lists = math.comb(condition.levels, len(condition.codes))
        return sides_for_missing * (lists // 2 if 2 * len(condition.codes) == condition.levels else lists)
    return sides_for_missing * max(1, math.comb(max(0, grid.cut_count(condition.variable)), condition.cuts))
