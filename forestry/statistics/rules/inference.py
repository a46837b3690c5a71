"""Intervals and p-values for terms: chosen on one half of the rows, and fitted without penalty on the other."""

import warnings

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.rules.description import term_values
from forestry.statistics.rules.fitting import fit_rules
from forestry.statistics.rules.problem import Problem
from forestry.statistics.rules.terms import RuleModel

_FEWEST_ROWS = 5  # on either side of a rule


def split_sample_tests(problem: Problem, level: float, seed: int, threads: int) -> tuple[RuleModel, dict[str, Array]]:
    """The first half's terms with the second half's coefficients, and their tests. NaN where none is possible."""
    from scipy.special import stdtr, stdtrit

    halves = problem.study.folds(2, seed)
    model = fit_rules(problem, np.flatnonzero(halves == 0), seed, threads).model
    rows = np.flatnonzero(halves == 1)
    values = term_values(model.terms, problem.columns_of(rows), len(rows))
    design = problem.study.design.take(rows)
    loss = problem.family(problem.study.response.take(rows), design.weights)
    family = loss.glm_family
    estimates, errors, dfs = np.full((3, len(model.terms)), np.nan)
    for output, y in enumerate(loss.y):  # with many classes, each against the rest
        kept, testable = _usable(values, np.flatnonzero(model.outputs == output), y, family)
        if testable.any() and design.unit_count > len(kept) + 2:
            fitted = _fit_glm(values[kept], y, loss.weights, design.clusters, family)
            estimates[kept[testable]], errors[kept[testable]], dfs[kept[testable]] = fitted[:, testable]
    with np.errstate(invalid="ignore", divide="ignore"):
        p_values = np.maximum(2 * stdtr(dfs, -np.abs(estimates / errors)), np.finfo(float).tiny)
    margins, adjusted = stdtrit(dfs, (1 + level) / 2) * errors, p_values.copy()
    adjusted[~np.isnan(p_values)] = ADJUSTMENTS["holm"](p_values[~np.isnan(p_values)])
    tests = {"std_error": errors, "conf_low": estimates - margins, "conf_high": estimates + margins}
    return RuleModel(model.intercepts, model.terms, model.outputs, estimates), tests | {
        "p_value": p_values,
        "p_adjusted": adjusted,
    }


def _usable(values: Array, terms: Array, y: Array, family: str) -> tuple[Array, Array]:
    """The terms that are neither constant nor aliased, and which of them have a Wald test worth the name."""
    kept: list[int] = []
    for term in terms[np.ptp(values[terms], axis=1) > 0].tolist() if np.ptp(y) else []:
        if np.linalg.eigvalsh(np.atleast_2d(np.corrcoef(values[[*kept, term]])))[0] > 1e-9:
            kept.append(term)

    def is_testable(column: Array) -> bool:
        if family == "binomial" and (
            column[y == 1].min() >= column[y == 0].max() or column[y == 0].min() >= column[y == 1].max()
        ):
            return False  # it separates the classes
        if len(np.unique(column)) > 2:
            return True
        sides = [y[column == column.min()], y[column == column.max()]]
        return all(len(side) >= _FEWEST_ROWS and (family == "normal" or side.any()) for side in sides)

    return np.array(kept, int), np.array([is_testable(values[term]) for term in kept], bool)


def _fit_glm(values: Array, y: Array, weights: Array, clusters: Array | None, family: str) -> Array:
    """(3, terms): estimates, the larger of the jackknife's and the model's standard error, and degrees of freedom."""
    from glum import GeneralizedLinearRegressor

    spreads, unit = values.std(axis=1), y.std() if family == "normal" else 1.0
    x, y = (values.T - values.mean(axis=1)) / spreads, (y - y.mean()) / unit if family == "normal" else y
    with warnings.catch_warnings(action="ignore"):  # separation shows as a huge standard error
        # The trace of a ridge keeps separated terms finite.
        glm = GeneralizedLinearRegressor(family=family, alpha=1e-8, l1_ratio=0, gradient_tol=1e-8).fit(x, y, weights)
        modelled, means = np.diag(glm.covariance_matrix(x, y, sample_weight=weights, robust=False)), glm.predict(x)
    curvatures = weights * glm.family_instance.unit_variance(means)
    jackknifed, dfs = _jackknife(
        np.column_stack([np.ones(len(x)), x]), weights * (y - means), curvatures, weights, clusters
    )
    errors = np.sqrt(np.maximum(modelled, jackknifed))[1:]
    return np.array([glm.coef_ * unit / spreads, errors * unit / spreads, dfs[1:]])


def _jackknife(
    x: Array, residuals: Array, curvatures: Array, weights: Array, clusters: Array | None
) -> tuple[Array, Array]:
    """Variances from a Newton step without each row or cluster (HC3, CR3), and Satterthwaite's degrees of freedom.

    The plain sandwich is far too small when a few clusters, or a few heavy rows, decide a coefficient.
    """
    information = x.T @ (x * curvatures[:, None]) + 1e-9 * np.eye(x.shape[1])
    influences = np.linalg.solve(information, x.T).T
    parts = influences**2 * (curvatures * weights)[:, None]  # of each coefficient's variance
    if clusters is None:
        steps = influences * (residuals / np.maximum(1 - (influences * x).sum(axis=1) * curvatures, 1e-9))[:, None]
    else:
        members = np.split(np.argsort(clusters), np.cumsum(np.bincount(clusters))[:-1])
        rests = [information - x[rows].T @ (x[rows] * curvatures[rows, None]) for rows in members]
        steps = np.linalg.solve(rests, np.array([residuals[rows] @ x[rows] for rows in members])[:, :, None])[:, :, 0]
        parts = np.array([parts[rows].sum(axis=0) for rows in members])
    effective = parts.sum(axis=0) ** 2 / (parts**2).sum(axis=0)
    return (steps**2).sum(axis=0), np.minimum(effective, max(1, len(steps) - x.shape[1]))
