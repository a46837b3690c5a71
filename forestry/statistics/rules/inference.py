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
_VAST_ERROR = 200  # of a log ratio; a single case on one side of a rule gives about 1
_ERROR_GROWTH = 10  # from the start to the fit; the error of a sum of other terms is vast at both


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


def lost_to_separation(problem: Problem, model: RuleModel) -> Array:
    """Which terms have no estimate, because those without a penalty separate the outcomes, alone or together?

    The fit then runs off toward infinity, and the information on the coefficients that it takes along falls to 0.
    """
    is_lost = np.zeros(len(model.terms), bool)
    if not problem.forced or problem.family.ratio is None:
        return is_lost
    is_free = np.array([term in problem.unpenalised for term in model.terms], bool)
    free = model.only(is_free)
    loss = problem.loss()
    values = term_values(free.terms, problem.columns, len(problem.study))
    fit, columns, link = _unpenalised_fit(loss, values, free.outputs)

    def std_errors(at_link: Array) -> Array:
        """Of each term's effect over its whole range."""
        information, _ = _information(loss, fit, columns, at_link)
        variances = np.abs(np.diag(np.linalg.inv(information)))  # rounding may make a vast one negative
        return (np.sqrt(variances) * np.ptp(columns, axis=1))[len(columns) - len(values) :]

    at_fit = std_errors(link)
    at_start = std_errors(np.broadcast_to(loss.start()[:, None], link.shape))
    is_lost[is_free] = (at_fit > _VAST_ERROR) & (at_fit > _ERROR_GROWTH * at_start)
    return is_lost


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
    fit, columns, link = _unpenalised_fit(loss, values, outputs)
    mean = loss.mean(link)
    curvature = loss.exact_curvature(mean)
    information, baseline = _information(loss, fit, columns, link)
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


def _unpenalised_fit(loss: Loss, values: Array, outputs: Array) -> tuple[Fit, Array, Array]:
    """With its columns and link. The last columns are the standardised `values`."""
    standardised = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
    columns = np.vstack([np.ones(loss.y.shape), standardised])
    fit = intercepts_only(loss).joined(np.arange(len(values)), outputs, np.zeros(len(values)))
    fit = minimise(loss, fit, columns, 0)
    link = fit.link(columns)
    if loss.outputs_compete:  # only differences between the classes' intercepts are known
        known = np.arange(len(columns)) != loss.y.sum(axis=1).argmax()
        return fit.keeping(known), columns[known], link
    return fit, columns, link


def _information(loss: Loss, fit: Fit, columns: Array, link: Array) -> tuple[Array, Array | float]:
    """And what estimating a baseline has taken from it."""
    mean = loss.mean(link)
    whole = hessian(loss, fit, columns, loss.weights, mean, loss.exact_curvature(mean)) + _RIDGE * np.eye(len(columns))
    baseline = loss.baseline_information(columns, link, fit.outputs)
    return whole - baseline, baseline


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
