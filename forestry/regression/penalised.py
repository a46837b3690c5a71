"""A penalised additive regression, whose penalties maximise the restricted marginal likelihood (REML).

Columns are in groups, and the coefficients of a group are taken for normal draws with a variance of their own. The
slopes are one group and the splines' ramps another. Each factor is its own, which makes it a random effect.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from forestry.regression.basis import Basis
from forestry.regression.families import Family
from forestry.regression.matrices import Factor, FactorMatrix, Hessian, ModelMatrix, standardisation
from forestry.regression.newton import MOST_STEPS
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.solver import fit_glm, take_step
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_openmp_thread
from forestry.terms.linear_predictor import RuleModel, Term
from forestry.terms.slopes import Linear

_SLOPES, _RAMPS, _FIRST_FACTOR = range(3)
_MOST_LEVELS = 2_000  # of a factor; the rarer ones are predicted as new
_NEGLIGIBLE_DF = 0.01  # effective degrees of freedom; a group with no more is left out
_EXACT_GAIN = 1e-7
_STALE_SHARE = 4  # times the tolerance: by so much the rows' weights may move before the Hessian is formed anew


class Penalties(NamedTuple):
    by_group: Array  # infinite for a group that explains nothing
    coefficients: Array  # (outputs, columns), near the fit under those
    hessian: Hessian  # penalised, and near that of the fit
    weights: Array  # (outputs, rows): those of that Hessian


def choose_penalties(
    family: Family,
    matrix: ModelMatrix,
    groups: Array,
    tolerance: float = _EXACT_GAIN,
    design_effects: Array | float = 1.0,
) -> Penalties:
    """By Fellner and Schall's update (Wood and Fasiolo 2017), taken in turn with a Newton step.

    `groups` has the group of each column, and -1 for one without a penalty. The search ends once neither kind of step
    gains `tolerance` in log likelihood. A column's penalty is multiplied by its design effect.
    """
    places = np.where(groups < 0, groups.max() + 1, groups)
    fit = fit_glm(family, matrix, most_steps=0)
    mean = family.mean(fit.link)
    weights = family.newton_weights(mean)
    information = matrix.hessian(weights, 0.0)
    total = weights.sum() / family.outputs
    penalties = weights.mean() * np.maximum(np.bincount(places)[:-1], 1)  # each group begins by explaining about all
    # Of competing classes' coefficients, one in each column follows from the rest.
    free_outputs = family.outputs - family.outputs_compete
    for _ in range(MOST_STEPS):
        ridge = np.append(penalties, 0)[groups] * design_effects
        hessian = information.penalised(ridge)
        scores = matrix.scores(family.weights * family.residuals(mean)) - ridge * fit.coefficients
        change, variances = hessian.solve_with_variances(scores)
        fit = take_step(family, matrix, fit, change, ridge)
        mean = family.mean(fit.link)
        column_df = free_outputs * (1 - ridge * variances.mean(axis=0))
        df = np.maximum(np.bincount(places, column_df)[:-1], 1e-12)
        squares = np.bincount(places, (fit.coefficients**2).sum(axis=0))[:-1]
        dispersion = family.assumed_dispersion(mean, column_df.sum()) if family.task == "regression" else 1.0
        proposed = np.clip(dispersion * df / np.maximum(squares, 1e-300), total * 1e-8, total * 1e6)
        newton_gain = 0 if family.is_linear else (change * scores).sum() / 2 / dispersion
        if newton_gain + df @ np.log(proposed / penalties) ** 2 / 4 < tolerance:
            break
        penalties = proposed
        before, weights = weights, family.newton_weights(mean)
        if np.abs(weights - before).sum() > tolerance * _STALE_SHARE * total * family.outputs:
            information = matrix.hessian(weights, 0.0)
        else:
            weights = before
    penalties = np.where(df > _NEGLIGIBLE_DF, penalties, np.inf)
    return Penalties(penalties, fit.coefficients * np.isfinite(np.append(penalties, 0)[groups]), hessian, weights)


def design_effects(family: Family, matrix: ModelMatrix, design: SamplingDesign) -> Array:
    """By how much weights and clusters raise the variance of each column's score (Kish 1965; Moulton 1986)."""
    effects = np.ones(matrix.width)
    if design.is_simple:
        return effects
    weights = family.weights
    residuals = family.residuals(family.mean(family.constant_link()))
    products = (design.unit_sums(weights * residuals) ** 2).sum() - ((weights * residuals) ** 2).sum()
    pairs = (design.unit_sums(weights) ** 2).sum() - weights @ weights
    variance = (residuals**2 @ weights).sum() / weights.sum()
    correlation = np.clip(products / max(pairs * variance, 1e-300), 0, 1)
    weighted = matrix.columns * weights
    variances = correlation * (design.unit_sums(weighted) ** 2).sum(axis=1) + (1 - correlation) * (weighted**2).sum(
        axis=1
    )
    effects[: len(weighted)] = np.maximum(variances / np.maximum((weighted * matrix.columns).sum(axis=1), 1e-300), 1)
    return effects


def fold_coefficients(family: Family, matrix: ModelMatrix, fit: Penalties, folds: list[Array]) -> Iterator[Array]:
    """For each fold's rows: one Newton step from the fit toward that without them."""
    residuals = family.weights * family.residuals(family.mean(family.offset + matrix.link(fit.coefficients)))
    for rows in folds:
        part = matrix.take(rows)
        hessian = fit.hessian.less(part.hessian(fit.weights[:, rows], 0.0))
        yield fit.coefficients - hessian.solve(part.scores(residuals[:, rows]))


def held_out_links(family: Family, matrix: ModelMatrix, fit: Penalties, folds: list[Array]) -> Array:
    """(outputs, rows), without any offset."""
    links = np.empty((family.outputs, len(family.weights)))
    for rows, coefficients in zip(folds, fold_coefficients(family, matrix, fit, folds), strict=True):
        links[:, rows] = matrix.take(rows).link(coefficients)
    return links


def fit_penalised(
    family: Family, matrix: ModelMatrix, groups: Array, penalties: Penalties, by_glum: bool = False
) -> Array:
    """(outputs, columns): the coefficients. Those of a group that is left out are 0."""
    ridge = np.append(penalties.by_group, 0)[groups]
    is_kept = np.isfinite(ridge)
    coefficients = np.zeros(penalties.coefficients.shape)
    if by_glum and family.glum_name and is_kept[1:].any():
        coefficients[:, is_kept] = _fit_by_glum(family, matrix.keeping(is_kept), ridge[is_kept])
    else:
        start = penalties.coefficients[:, is_kept]
        coefficients[:, is_kept] = fit_glm(family, matrix.keeping(is_kept), start, ridge=ridge[is_kept]).coefficients
    return coefficients


def _fit_by_glum(family: Family, matrix: ModelMatrix, ridge: Array) -> Array:
    """glum's tolerance is absolute, so a number is fitted in units of its spread."""
    from glum import GeneralizedLinearRegressor

    scale = 1.0 if family.ratio else family.y.std() or 1.0
    offset = None if family.outcome.offset is None else family.outcome.offset.ravel() / scale
    regressor = GeneralizedLinearRegressor(
        family=family.glum_name,
        alpha=1 / len(family.weights),
        P2=np.diag(ridge[1:]),
        solver="irls-ls",
        gradient_tol=1e-8,
    )
    with one_openmp_thread("glum"):
        regressor.fit(matrix.for_glum, family.y[0] / scale, family.weights, offset)
    return np.append(regressor.intercept_, regressor.coef_) * scale


@dataclass(frozen=True)
class AdditiveTerms:
    """Some variables' terms, with their matrix: the intercept, then slopes and ramps, then factors' levels."""

    terms: list[Term]
    matrix: ModelMatrix
    groups: Array  # of the matrix's columns
    centres: Array  # (terms,): column = (term - centre) / scale
    scales: Array

    def as_model(self, coefficients: Array) -> RuleModel:
        """On the terms' own scales, and without those whose coefficient is 0."""
        slopes = coefficients[:, 1:] / self.scales
        outputs, places = np.nonzero(slopes)
        terms = [self.terms[place] for place in places]
        return RuleModel(coefficients[:, 0] - slopes @ self.centres, terms, outputs, slopes[outputs, places])


def additive_terms(basis: Basis, variables: Array, knots: int) -> AdditiveTerms:
    """Slopes are standardised, and each ramp rises by 1. Two levels are simply a slope."""
    is_factor = np.array([basis.is_factor(variable) for variable in variables.tolist()], bool)
    is_factor &= basis.main_counts[variables] > 1
    others = variables[~is_factor].tolist()
    slopes = [term for variable in others for term in basis.main_terms(variable)]
    ramps = [term for variable in others for term in basis.spline_terms(variable, knots)]
    terms = slopes + ramps
    columns = basis.columns(terms)
    means, spreads = standardisation(columns)
    spreads[len(terms) - len(ramps) :] = 1
    columns = np.vstack([np.ones(basis.rows), (columns - means[:, None]) / spreads[:, None]])
    lowest, highest = np.array([_limits(term) for term in terms]).reshape(-1, 2).T
    groups = [-1, *[_SLOPES] * len(slopes), *[_RAMPS] * len(ramps)]

    factors = []
    largest_last = sorted(variables[is_factor].tolist(), key=basis.main_counts.__getitem__)
    for group, variable in enumerate(largest_last, start=_FIRST_FACTOR):
        _, places, counts = np.unique(basis.codes(variable), return_inverse=True, return_counts=True)
        is_kept = np.argsort(np.argsort(-counts, kind="stable")) < _MOST_LEVELS
        levels = list(compress(basis.main_terms(variable, every_level=True), is_kept))
        factors.append(Factor(np.where(is_kept, np.cumsum(is_kept) - 1, -1)[places], len(levels)))
        terms += levels
        groups += [group] * len(levels)
    level_count = len(terms) - len(means)
    centres = np.append(lowest + means * (highest - lowest), np.zeros(level_count))
    scales = np.append(spreads * (highest - lowest), np.ones(level_count))
    matrix = FactorMatrix(columns, factors) if factors else ModelMatrix(columns)
    return AdditiveTerms(terms, matrix, np.array(groups), centres, scales)


def _limits(term: Term) -> tuple[float, float]:
    return (term.lower, term.upper) if isinstance(term, Linear) else (0.0, 1.0)
