"""The fit against which a score test is made, in a metric in which the rows, or the clusters, are exchangeable.

Columns and residuals are scaled by the root of each row's information, and within clusters made as uncorrelated as one
common correlation can, as in GEE. Residualising a column is then ordinary least squares.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.regression.families import Family
from forestry.regression.matrices import Factor, FactorMatrix, ModelMatrix, with_intercept
from forestry.regression.rank_scores import normal_scores
from forestry.regression.sampling_design import SamplingDesign
from forestry.regression.solver import fit_glm
from forestry.runtime.kernels import Array

_RIDGE = 0.01  # on standardised columns; it only keeps a level without cases finite
_TOLERANCE = 1e-10  # of an eigenvalue, as a share of the largest
_FIT_TOLERANCE = 1e-7  # of the objective; residuals are projected, so what is left is of second order
_ROUGH = 1e-3
_HIGHEST_CORRELATION = 0.95  # within clusters; at 1, what lies between them would be lost
_TIED_SHARE = 0.2  # of the rows, at one value


@dataclass(frozen=True)
class Projection:
    """A weighted least squares fit of one output."""

    design: SamplingDesign
    roots: Array  # (rows,): the root of the information in a row's response
    pooling: Array | None  # (units,): the share of its cluster's mean that is taken off a row
    means: Array  # (rows,): fitted
    basis: Array  # (rank, rows), orthonormal
    residuals: Array  # (rows,), whitened, and orthogonal to the basis
    has_risk_sets: bool = False  # then no stratum's mean is estimated, and a row's information follows its outcome

    def whitened(self, columns: Array) -> Array:
        design = self.design
        columns = design.within_strata(columns, self.roots**2) * self.roots
        if self.pooling is not None:
            columns -= (design.unit_sums(columns) * (self.pooling / np.bincount(design.units)))[..., design.units]
        return columns * np.sqrt(design.weights) if design.is_weighted else columns

    def on(self, columns: Array) -> "Projection":
        return replace(self, basis=orthonormal(self.whitened(columns)))

    def residualise(self, columns: Array) -> Array:
        """(columns, rows), whitened. One that the basis holds becomes 0, not rounding error."""
        whitened = self.whitened(columns)
        sizes = np.einsum("jr,jr->j", whitened, whitened)
        whitened -= (whitened @ self.basis.T) @ self.basis
        whitened[np.einsum("jr,jr->j", whitened, whitened) <= _TOLERANCE * sizes] = 0
        return whitened

    def on_residualised(self, columns: Array) -> Array:
        """An orthonormal basis of what these columns add."""
        return orthonormal(self.residualise(columns))

    @cached_property
    def stratum_shares(self) -> Array:
        return self.design.stratum_shares(self.roots**2) * (not self.has_risk_sets)

    @cached_property
    def leverages(self) -> Array:
        return np.minimum(np.einsum("qr,qr->r", self.basis, self.basis) + self.stratum_shares, 0.99)

    @cached_property
    def relative_squares(self) -> Array:
        """As in the sandwich (HC2). A count needs them, since its overdispersion is mostly where its mean is high."""
        squares = self.residuals**2 / (1 - self.leverages)
        return squares / (squares.mean() or 1)

    @cached_property
    def relative_variances(self) -> Array:
        """Of independent rows, by Breusch and Pagan's (1979) regression, shrunken as by James and Stein."""
        excess = self.relative_squares - 1
        fitted = (self.basis @ excess) @ self.basis + excess - self.design.within_strata(excess)
        by_chance = (len(excess) - self.df - 1) * excess.var()
        return 1 + fitted * max(0, 1 - by_chance / (fitted @ fitted or 1))

    @property
    def df(self) -> int:
        return len(self.residuals) - len(self.basis) - self.design.stratum_count


@dataclass(frozen=True)
class NullModel:
    family: Family
    design: SamplingDesign
    columns: Array  # (columns, rows), without the intercept's
    link: Array  # (outputs, rows)
    outputs: list[Projection]

    @property
    def is_intercept_only(self) -> bool:
        """Then the response may simply be permuted."""
        return len(self.outputs[0].basis) == 1 and self.design.strata is None

    def on(self, columns: Array, is_rough: bool = False) -> "NullModel":
        """The fit on other columns, begun from this one. A rough one will do to search from."""
        return fit_null_model(self.family, self.design, columns, self.link, _ROUGH if is_rough else _FIT_TOLERANCE)

    def rough_residuals(self, fit: Projection) -> tuple["NullModel", Array]:
        """For a search: the model with its link refitted, but not its outputs; and residuals in the metric of `fit`."""
        family = self.family
        if family.ratio is None:
            return self, _of_numbers((family.y - self.link)[0], fit).residuals[None]
        link = _fitted_link(family, self.design, with_intercept(self.columns), self.link, _ROUGH)
        return replace(self, link=link), fit.whitened(family.residuals(family.mean(link)))

    def extended(self, *columns: Array) -> "NullModel":
        whole = np.vstack([self.columns, *columns])
        fit = self.outputs[0]
        if self.family.ratio is not None or fit.pooling is not None or len(whole) == len(self.columns):
            return self.on(whole)
        added = fit.on_residualised(with_intercept(whole[len(self.columns) :]))
        fit = replace(fit, basis=np.vstack([fit.basis, added - (added @ fit.basis.T) @ fit.basis]))
        return replace(self, columns=whole, outputs=[_of_numbers((self.family.y - self.link)[0], fit)])

    def take(self, rows: Array, *columns: Array) -> "NullModel":
        """The fit on some of the rows, with any further columns."""
        taken = np.vstack([each[:, rows] if len(rows) < each.shape[1] else each for each in (self.columns, *columns)])
        return fit_null_model(self.family.take(rows), self.design.take(rows), taken, self.link[:, rows])


def fit_null_model(
    family: Family, design: SamplingDesign, columns: Array, near: Array | None = None, tolerance: float = _FIT_TOLERANCE
) -> NullModel:
    """`near` is the link of a similar fit, which saves steps."""
    standardised = with_intercept(columns)
    if family.ratio is None:
        link = family.constant_link()
        values = (family.y - link)[0]
        fit = least_squares(
            normal_scores(values) if _is_tied(values) else values / (values.std() or 1), design, standardised
        )
        return NullModel(family, design, columns, link, [_of_numbers(values, fit)])
    link = _fitted_link(family, design, standardised, near, tolerance)
    return NullModel(family, design, columns, link, _of_glm(family, design, standardised, link))


def _fitted_link(family: Family, design: SamplingDesign, columns: Array, near: Array | None, tolerance: float) -> Array:
    matrix = given_strata(family, design, columns)
    ridge = np.append(0, np.full(matrix.width - 1, _RIDGE))
    start = None if near is None else _closest_coefficients(family, matrix, near, ridge)
    return fit_glm(family, matrix, start, ridge=ridge, tolerance=tolerance).link


def given_strata(family: Family, design: SamplingDesign, columns: Array) -> ModelMatrix:
    """With a term for each of any strata. Small ones bias the coefficients, but not a further column's score."""
    if design.strata is None:
        return ModelMatrix(columns)
    if family.compares_risk_sets:
        return ModelMatrix(np.vstack([columns[:1], design.within_strata(columns[1:])]))
    return FactorMatrix(columns, [Factor(design.strata, design.stratum_count)])


def _closest_coefficients(family: Family, matrix: ModelMatrix, link: Array, ridge: Array) -> Array | None:
    """None if the intercepts alone fit better, as they may where the link separated the classes."""
    weights = family.newton_weights(family.mean(link))
    closest = matrix.hessian(weights, ridge).solve(matrix.scores(weights * (link - family.offset)))
    gains = family.losses(family.constant_link()) - family.losses(family.offset + matrix.link(closest))
    return closest if gains @ family.weights > 0 else None


def _of_glm(family: Family, design: SamplingDesign, columns: Array, link: Array) -> list[Projection]:
    means = family.mean(link)
    informations = np.maximum(family.expected_information(link), 1e-12)
    has_risk_sets = family.compares_risk_sets
    return [
        least_squares(residuals / information, design, columns, np.sqrt(information), mean, has_risk_sets)
        for information, residuals, mean in zip(informations, family.residuals(means), means, strict=False)
    ]


def _of_numbers(values: Array, fit: Projection) -> Projection:
    """The residuals become normal scores, so that heavy tails neither swamp the test nor upset its level.

    Counts, grades and amounts that are often 0 are ranked before the fit instead, which alone would rank tied rows.
    """
    if _is_tied(values):
        return replace(fit, residuals=fit.residualise(normal_scores(values)[None])[0])
    residuals = fit.residualise(values[None] / (values.std() or 1))[0]
    root_weights = np.sqrt(fit.design.weights)
    scores = normal_scores((residuals / root_weights).round(10))  # rounded, so that equal values stay tied
    scores = fit.design.within_strata(scores) * root_weights
    return replace(fit, residuals=scores - (fit.basis @ scores) @ fit.basis)


def _is_tied(values: Array) -> bool:
    return bool(np.unique(values, return_counts=True)[1].max() > max(2, _TIED_SHARE * len(values)))


def least_squares(
    values: Array,
    design: SamplingDesign,
    columns: Array,
    roots: Array | None = None,
    means: Array | None = None,
    has_risk_sets: bool = False,
) -> Projection:
    """`values` is the response, or its residual, on the scale of the link."""
    roots = np.ones(len(values)) if roots is None else roots
    fit = Projection(design, roots, None, values if means is None else means, np.empty(0), values, has_risk_sets)
    fit = fit.on(columns)
    if design.is_clustered and not (design.is_weighted or has_risk_sets):  # either would bias it
        fit = replace(fit, pooling=_pooling(fit.residualise(values[None])[0], design)).on(columns)
    return replace(fit, residuals=fit.residualise(values[None])[0])


def _pooling(residuals: Array, design: SamplingDesign) -> Array:
    """As in generalised least squares under one correlation. The level holds whatever that truly is."""
    sizes = np.bincount(design.units)
    squares = residuals @ residuals
    products = (design.unit_sums(residuals) ** 2).sum() - squares
    pairs = max(1, (sizes * (sizes - 1)).sum())
    correlation = np.clip(products / pairs / (squares / len(residuals) or 1), 0, _HIGHEST_CORRELATION)
    return 1 - np.sqrt((1 - correlation) / (1 - correlation + sizes * correlation))


def orthonormal(columns: Array) -> Array:
    sizes, directions = np.linalg.eigh(columns @ columns.T)
    kept = sizes > _TOLERANCE * sizes.max(initial=1)
    return (directions[:, kept] / np.sqrt(sizes[kept])).T @ columns
