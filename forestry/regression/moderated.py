"""One contrast in a linear model of each of many variables, with variances moderated as in limma (Smyth 2004)."""

from typing import NamedTuple

import numpy as np

from forestry.regression.sampling_design import SamplingDesign, group_sums
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks

_BLOCK_CELLS = 2**21
_RANK = 1e-10  # an eigenvalue, as a share of the largest
_LEAST_VARIANCE = 1e-5  # as a share of the median, so that a logarithm is finite
_TREND_SIZES = (3, 6, 30)  # variables, from each of which on the trend has another degree of freedom


class Contrast(NamedTuple):
    """For each variable. NaN where its rows cannot give one."""

    estimates: Array
    unscaled: Array  # the estimate's variance, were the rows' 1
    variances: Array  # of the rows; with clusters or weights, what the sandwich makes that seem
    df: Array


def fit_contrast(values: Array, tested: Array, others: Array, design: SamplingDesign) -> Contrast:
    """Least squares of (variables, rows) on the column `tested`, given the (columns, rows) `others` and any strata.

    A variable's rows are those where it is finite.
    """
    is_known = np.isfinite(values)
    is_complete = is_known.all(axis=1)
    found = np.full((4, len(values)), np.nan)
    columns = np.vstack([others / np.maximum(others.std(axis=1, keepdims=True), 1e-300), tested])
    for variables, share_rows in ((np.flatnonzero(is_complete), True), (np.flatnonzero(~is_complete), False)):
        cells = values.shape[1] * (1 if share_rows else len(columns))
        for block in blocks(len(variables), _BLOCK_CELLS / cells):
            part = variables[block]
            weights = design.weights * is_known[part[:1] if share_rows else part]
            with np.errstate(divide="ignore", invalid="ignore"):
                found[:, part] = _fit(np.where(is_known[part], values[part], 0), columns, weights, design)
    return Contrast(*found)


def _fit(values: Array, columns: Array, weights: Array, design: SamplingDesign) -> list[Array]:
    """`weights` has a line for each variable, or one for all."""
    strata = np.zeros(weights.shape[1], int) if design.strata is None else design.strata
    weights = weights[:, None]
    totals = group_sums(strata, weights)
    inverses = np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)

    def whitened(lines: Array) -> Array:
        return (lines - (group_sums(strata, lines * weights) * inverses)[..., strata]) * np.sqrt(weights)

    terms = whitened(columns)
    basis = _orthonormal(terms[:, :-1])
    tested = _residuals(terms[:, -1:], basis)
    information = (tested**2).sum(axis=2)
    tested = np.where(information[..., None] > _RANK * weights.sum(axis=2, keepdims=True), tested, np.nan)
    responses = _residuals(whitened(values[:, None]), basis)
    estimates = (responses * tested).sum(axis=2) / information
    residuals = responses - estimates[..., None] * tested
    residuals *= np.abs(residuals) > _RANK * np.abs(values).max(axis=1)[:, None, None]  # or else rounding error
    df = (weights > 0).sum(axis=2) - (totals > 0).sum(axis=2) - basis.any(axis=2).sum(axis=1, keepdims=True) - 1
    variances = (residuals**2).sum(axis=2) / np.where(df > 0, df, np.nan)
    if not design.is_simple:
        basis = np.concatenate([basis, tested / np.sqrt(information)[..., None]], axis=1)
        cells = np.unique([design.units, strata], axis=1, return_inverse=True)
        by_strata = group_sums(cells[1].ravel(), tested * np.sqrt(weights)) ** 2 * inverses[..., cells[0][1]]
        fitted = group_sums(cells[0][0], by_strata) + (design.unit_sums(basis * tested) ** 2).sum(axis=1, keepdims=True)
        sandwich, unit_df = _sandwich(design.unit_sums(tested * residuals), design.unit_sums(tested**2), fitted)
        variances, df = sandwich / information + 0 * variances, np.minimum(df, unit_df)
    return [part[:, 0] for part in np.broadcast_arrays(estimates, 1 / information, variances, df)]


def _sandwich(scores: Array, informations: Array, fitted: Array) -> tuple[Array, Array]:
    """The variance of the sum of the units' scores, each raised for its leverage, with Satterthwaite's df.

    This is Bell and McCaffrey's (2002) for a contrast of independent clusters, or within equal ones.
    """
    free = np.where(informations > _RANK * informations.max(axis=2, keepdims=True), 1 - fitted / informations, 1)
    free = np.where(free > 1e-8, free, np.nan)  # one unit is all of a class
    return (scores**2 / free).sum(axis=2), informations.sum(axis=2) ** 2 / (informations**2 / free).sum(axis=2)


def _orthonormal(columns: Array) -> Array:
    """Of each (columns, rows), with lines of zeros for what its rank lacks."""
    sizes, directions = np.linalg.eigh(columns @ columns.mT)
    is_kept = sizes > _RANK * sizes.max(axis=1, keepdims=True, initial=1)
    return (directions * np.where(is_kept, sizes, np.inf)[:, None] ** -0.5).mT @ columns


def _residuals(lines: Array, basis: Array) -> Array:
    return lines - (lines @ basis.mT) @ basis


def moderated(variances: Array, df: Array, means: Array) -> tuple[Array, Array]:
    """The posterior variances and their degrees of freedom, under a prior that follows the variables' means."""
    from scipy.optimize import brentq
    from scipy.special import digamma, polygamma

    if len(variances) < 2 or not variances.any():
        return variances, df
    floor = _LEAST_VARIANCE * (np.median(variances) or variances.mean())
    logs = np.log(np.maximum(variances, floor)) - digamma(df / 2) + np.log(df / 2)
    spline = _natural_spline(means, 1 + sum(len(means) >= size for size in _TREND_SIZES))
    coefficients, _, rank, _ = np.linalg.lstsq(spline, logs)
    trend = spline @ coefficients
    excess = np.sum((logs - trend) ** 2) / (len(logs) - rank) - polygamma(1, df / 2).mean()
    if excess <= 1e-7:
        return np.exp(trend), np.full(len(df), df.sum())
    half = brentq(lambda x: polygamma(1, x) - excess, 1e-8, 1e8, xtol=1e-12)
    prior = np.exp(trend + digamma(half) - np.log(half))
    return (df * variances + 2 * half * prior) / (df + 2 * half), np.minimum(df + 2 * half, df.sum())


def _natural_spline(x: Array, df: int) -> Array:
    """(points, df): a basis of the natural cubic splines with knots at quantiles, the constant included."""
    from scipy.interpolate import CubicSpline

    knots = np.unique(np.quantile(x, np.linspace(0, 1, df)))
    return CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(x) if len(knots) > 1 else np.ones((len(x), 1))
