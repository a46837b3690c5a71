"""Intervals and p-values for a model's terms, on all rows, allowing for the search that chose them.

The terms are refitted without penalty. Each test is then held to the standard that every term of its form, chosen or
not, could have been held to at once (Bonferroni's), so it does not matter how the rows singled the term out.
"""

import itertools
from typing import NamedTuple

import numpy as np

from forestry.responses.losses import Loss
from forestry.runtime.kernels import Array
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.rules.confounders import confounders
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.multiplicity import alternatives
from forestry.statistics.rules.newton import Fit, dispersion, hessian, intercepts_only, minimise
from forestry.statistics.rules.problem import Problem
from forestry.study.design import Design
from forestry.study.terms import RuleModel, Term, term_reader, term_values

_FEWEST_ROWS = 5  # on either side of a rule
_ALIASED = 1e6  # a variance inflation that only a sum of other terms has
_RIDGE = 1e-9  # keeps the information of aliased or separating terms invertible


class _Estimates(NamedTuple):
    values: Array
    std_errors: Array
    degrees_of_freedom: Array


def term_tests(problem: Problem, model: RuleModel, level: float, seed: int, threads: int) -> dict[str, Array]:
    """`coefficient, std_error, conf_low, conf_high, p_value, p_adjusted`; NaN where no test is possible."""
    from scipy.special import stdtr, stdtrit

    estimates, errors, degrees = _estimates(problem, model, seed, threads)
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
    }


def _estimates(problem: Problem, model: RuleModel, seed: int, threads: int) -> Array:
    """(3, terms)."""
    loss = problem.loss()
    loss.adapt(model.link(term_reader(problem.columns), len(problem.study)))
    members = list(zip(model.terms, model.outputs.tolist(), strict=True))
    estimates = np.array(_refit(problem, loss, members))
    is_forced = np.array([term in problem.forced for term in model.terms], bool)
    if is_forced.any():
        forced = [member for member in members if member[0] in problem.forced]
        # A chosen term on a forced term's own variables would change its meaning.
        others = [(term, output) for term, output in members if problem.forced_variables.isdisjoint(term.variables)]
        owners = range(loss.outputs_compete, len(loss.y))
        others += itertools.product(confounders(problem, seed, threads), owners)
        apart = np.array(_refit(problem, loss, forced + list(dict.fromkeys(others))))
        estimates[:, is_forced] = apart[:, : len(forced)]
    return estimates


def _refit(problem: Problem, loss: Loss, members: list[tuple[Term, int]]) -> _Estimates:
    """Without penalty, and with the larger of the jackknife's and the model's standard error."""
    design = problem.study.design
    count = len(members)
    if count == 0 or design.unit_count <= count + 2:
        return _Estimates(*np.full((3, count), np.nan))
    values = term_values([term for term, _ in members], problem.columns, len(problem.study))
    outputs = np.array([output for _, output in members])
    spreads = values.std(axis=1)
    standardised = (values - values.mean(axis=1, keepdims=True)) / spreads[:, None]
    columns = np.vstack([np.ones(loss.y.shape), standardised])
    fit = intercepts_only(loss).joined(np.arange(count), outputs, np.zeros(count))
    fit = minimise(loss, fit, columns, 0)
    link = fit.link(columns)
    mean = loss.mean(link)
    if loss.outputs_compete:  # only differences between the classes' intercepts are known
        known = np.arange(len(columns)) != loss.y.sum(axis=1).argmax()
        fit = fit.keeping(known)
        columns = columns[known]

    curvature = loss.exact_curvature(mean)
    information = hessian(loss, fit, columns, loss.weights, mean, curvature) + _RIDGE * np.eye(len(columns))
    baseline = loss.baseline_information(columns, link, fit.outputs)
    information -= baseline
    inverse = np.linalg.inv(information)
    noise = dispersion(loss, mean) * (1 if loss.ratio else len(loss.weights) / (len(loss.weights) - len(columns)))
    squared_weights = loss.squared_weights(mean)
    variance = hessian(loss, fit, columns, squared_weights, mean, curvature) - baseline * squared_weights.mean()
    modelled = noise * np.diag(inverse @ variance @ inverse)
    jackknifed, degrees = _jackknife(loss, design, fit, columns, link, information)
    errors = np.sqrt(np.maximum(np.maximum(modelled, jackknifed), 1e-300))

    is_testable = (np.diag(inverse) * np.diag(information))[-count:] < _ALIASED
    is_testable &= [_has_wald_test(loss, column, output) for column, output in zip(values, outputs, strict=True)]
    found = fit.coefficients[-count:] / spreads, errors[-count:] / spreads, degrees[-count:]
    return _Estimates(*np.where(is_testable, found, np.nan))


def _has_wald_test(loss: Loss, column: Array, output: int) -> bool:
    """Not if the term has few rows on a side, or if its estimate is infinite."""
    y = loss.y[output]
    at_lowest = column == column.min()
    at_highest = column == column.max()
    if (at_lowest | at_highest).all() and min(at_lowest.sum(), at_highest.sum()) < _FEWEST_ROWS:
        return False
    if loss.law == "bernoulli":
        return bool(column[y == 1].min() < column[y == 0].max() and column[y == 0].min() < column[y == 1].max())
    return loss.ratio is None or bool(y[~at_lowest].any() and y[~at_highest].any())


def _jackknife(
    loss: Loss, design: Design, fit: Fit, columns: Array, link: Array, information: Array
) -> tuple[Array, Array]:
    """Variances from a Newton step without each row or cluster (HC3, CR3), and Satterthwaite's degrees of freedom.

    The plain sandwich is far too small when a few clusters, or a few heavy rows, decide a coefficient.
    """
    weights = loss.weights
    mean = loss.mean(link)
    curvature = loss.exact_curvature(mean)
    inverse = np.linalg.inv(information)
    scores = design.unit_sums(weights * loss.scores(columns, link, fit.outputs))
    leverages = np.zeros(len(weights))
    parts = np.zeros(columns.shape)  # each row's part of each coefficient's variance
    for output in np.unique(fit.outputs):
        members = fit.outputs == output
        influences = inverse[:, members] @ columns[members]
        leverages += (influences[members] * columns[members]).sum(axis=0) * weights * curvature[output]
        parts += influences**2 * weights**2 * curvature[output]
    if design.is_clustered:
        steps = np.empty(scores.shape)
        ends = np.cumsum(np.bincount(design.units))
        for unit, rows in enumerate(np.split(np.argsort(design.units), ends[:-1])):
            rest = information - hessian(loss, fit, columns[:, rows], weights[rows], mean[:, rows], curvature[:, rows])
            steps[:, unit] = np.linalg.solve(rest, scores[:, unit])
    else:
        steps = inverse @ scores / np.maximum(1 - leverages, _RIDGE)
    parts = design.unit_sums(parts)
    effective = parts.sum(axis=1) ** 2 / np.maximum((parts**2).sum(axis=1), 1e-300)
    return (steps**2).sum(axis=1), np.clip(effective, 1, max(1, design.unit_count - len(columns)))
