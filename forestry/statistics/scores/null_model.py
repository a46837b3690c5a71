"""The response less its fit on some columns, in a metric in which the rows, or the clusters, are alike.

Columns and residuals are scaled by the root of each row's information, and within clusters made as uncorrelated as one
common correlation can. Projection on the basis is then ordinary least squares.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from forestry.responses.linear import fit_linear
from forestry.responses.losses import Loss, family_of
from forestry.responses.numbers import normal_scores
from forestry.responses.response import Response
from forestry.runtime.kernels import Array
from forestry.study.covariates import with_intercept
from forestry.study.design import Design

_RIDGE = 0.01  # on standardised columns; it only keeps a level without cases finite
_LEAST_INFORMATION = 1e-12
_RANK_TOLERANCE = 1e-10  # of an eigenvalue, as a share of the largest
_HIGHEST_CORRELATION = 0.95  # within clusters; at 1, what lies between them would be lost
_TIED_SHARE = 0.2  # of the rows, at one value
_SPREAD_LEVEL = 0.05  # at which the spread of a number is taken to follow the columns
_SPREAD_RANGE = 0.2  # a row's fitted spread is at least this share of the mean


@dataclass(frozen=True)
class Output:
    """One output's null model."""

    design: Design
    roots: Array  # (rows,): the root of the information in a row's response
    pooling: Array | None  # (units,): the share of its cluster's mean that is taken off a row
    means: Array  # (rows,): fitted
    basis: Array  # (rank, rows), orthonormal
    residuals: Array  # (rows,), orthogonal to the basis
    has_one_spread: bool = True  # whatever the columns are

    def whitened(self, columns: Array) -> Array:
        return _pooled(columns * self.roots, self.design, self.pooling) * np.sqrt(self.design.weights)

    def left_of(self, columns: Array) -> Array:
        """(columns, rows): what the basis leaves of them. One that it holds becomes 0, not rounding error."""
        whitened = self.whitened(columns)
        sizes = np.einsum("jr,jr->j", whitened, whitened)
        whitened -= (whitened @ self.basis.T) @ self.basis
        whitened[np.einsum("jr,jr->j", whitened, whitened) <= _RANK_TOLERANCE * sizes] = 0
        return whitened

    @cached_property
    def leverages(self) -> Array:
        return np.minimum(np.einsum("qr,qr->r", self.basis, self.basis), 0.99)

    @cached_property
    def relative_variances(self) -> Array:
        """Of independent rows' residuals, smoothed over the columns: what scaling by the roots has failed to level."""
        squares = self.residuals**2 / (1 - self.leverages)
        if self.has_one_spread or not squares.any():
            return np.ones(len(squares))
        smooth = orthonormal(np.vstack([self.basis / self.roots, self.roots**2 / np.linalg.norm(self.roots**2)]))
        return (smooth @ squares) @ smooth / squares.mean()

    @property
    def df(self) -> int:
        return len(self.residuals) - len(self.basis) - self.design.set_count


@dataclass(frozen=True)
class NullModel:
    loss: Loss
    outputs: list[Output]
    design: Design
    link: Array  # (outputs, rows)

    @property
    def is_bare(self) -> bool:
        """Is there only an intercept, so that the response may simply be permuted?"""
        return len(self.outputs[0].basis) == 1


def fit_null_model(
    response: Response, design: Design, columns: Array, family: type[Loss] | None = None, near: NullModel | None = None
) -> NullModel:
    """`columns` is (columns, rows), without an intercept. By default the family is the response's first.

    The search for the fit may start from that of a `near` model.
    """
    response = response.tested()
    loss = (family or family_of(response))(response, design.weights)
    columns = with_intercept(columns)
    if loss.law == "normal":
        return NullModel(loss, [_for_numbers(loss.y[0], design, columns)], design, np.zeros(loss.y.shape))
    if design.sets is not None:  # an intercept for each small set would bias a link, so the model is linear
        rows = np.arange(len(response))
        outcomes = response.node_residuals(response.as_outputs(design.weights), design.weights, rows, design.sets).T
        outputs = [_fitted(design, np.ones(len(y)), y, y, columns) for y in outcomes]
        return NullModel(loss, outputs, design, np.zeros(loss.y.shape))
    ridges = np.append(0, np.full(len(columns) - 1, _RIDGE))
    link = fit_linear(loss, columns, ridges, near=near.link if near else None) @ columns
    means = loss.mean(link)
    informations = np.maximum(loss.curvature(means), _LEAST_INFORMATION)
    may_pool = not loss.compares_risk_sets  # pooling by information that depends on the outcome would bias
    outputs = [
        _fitted(design, np.sqrt(information), residuals / information, mean, columns, may_pool)
        for information, residuals, mean in zip(informations, loss.residuals(means), means, strict=True)
    ]
    return NullModel(loss, outputs, design, link)


def _for_numbers(values: Array, design: Design, columns: Array) -> Output:
    is_tied = np.unique(values, return_counts=True)[1].max() > max(2, _TIED_SHARE * len(values))
    return (_for_tied_numbers if is_tied else _for_measurements)(values, design, columns)


def _for_tied_numbers(values: Array, design: Design, columns: Array) -> Output:
    """Counts, grades and amounts that are often 0 are ranked before the fit, which alone would rank tied residuals.

    Rows are not weighted by their spread: those that hardly vary, at the floor, also hardly show an effect.
    """
    scores = normal_scores(values)
    output = _fitted(design, np.ones(len(scores)), scores, scores, columns)
    return replace(output, has_one_spread=len(columns) == 1)


def _for_measurements(values: Array, design: Design, columns: Array) -> Output:
    """The residuals become normal scores, so that heavy tails neither swamp the test nor upset its level."""
    values = (values - values.mean()) / (values.std() or 1)
    output = _fitted(design, np.ones(len(values)), values, values, columns)
    if len(columns) > 1 and design.sets is None:
        sizes = np.abs(output.residuals) / np.sqrt(design.weights * (1 - output.leverages))
        spreads = _spreads(sizes, columns)
        if np.ptp(spreads) > 0:
            output = replace(_fitted(design, 1 / spreads, values, values, columns), has_one_spread=False)
    root_weights = np.sqrt(design.weights)
    # Rounded, so that equal values of the response stay tied.
    scores = normal_scores((output.residuals / root_weights).round(10))
    if design.sets is not None:
        scores = design.within_sets(scores)
    scores = scores * root_weights
    return replace(output, residuals=scores - (output.basis @ scores) @ output.basis)


def _spreads(sizes: Array, columns: Array) -> Array:
    """Each row's spread, as a share of the mean. Batches often differ in it, for the response and a variable alike."""
    from scipy.special import fdtrc

    basis = orthonormal(columns)
    df = len(sizes) - len(basis)
    ranks = normal_scores(sizes.round(10))
    ranks -= ranks.mean()
    explained = ((basis @ ranks) ** 2).sum()
    if df < 1 or len(basis) == 1 or explained >= ranks @ ranks:
        return np.ones(len(sizes))
    ratio = explained / (len(basis) - 1) / ((ranks @ ranks - explained) / df)
    if fdtrc(len(basis) - 1, df, ratio) > _SPREAD_LEVEL:
        return np.ones(len(sizes))
    capped = np.minimum(sizes, np.quantile(sizes, 0.98))  # so that no row sets its own spread
    fitted = (basis @ capped) @ basis / (capped.mean() or 1)
    return np.maximum(1 + (1 - 1 / ratio) * (fitted - 1), _SPREAD_RANGE)  # shrunk as by James and Stein


def _fitted(
    design: Design, roots: Array, working: Array, means: Array, columns: Array, may_pool: bool = True
) -> Output:
    """`working` is the response, or its residual, on the scale of the link."""
    output = Output(design, roots, None, means, np.empty((0, len(roots))), working)
    if may_pool and design.is_clustered and not design.is_weighted and design.sets is None:
        plain = replace(output, basis=orthonormal(output.whitened(columns))).left_of(working[None])[0]
        output = replace(output, pooling=_pooling(plain, design))
    output = replace(output, basis=orthonormal(output.whitened(columns)))
    return replace(output, residuals=output.left_of(working[None])[0])


def _pooling(residuals: Array, design: Design) -> Array:
    """As in generalised least squares under one correlation. The level holds whatever that truly is."""
    sizes = np.bincount(design.units)
    squares = residuals @ residuals
    products = (design.unit_sums(residuals) ** 2).sum() - squares
    pairs = max(1, (sizes * (sizes - 1)).sum())
    correlation = np.clip(products / pairs / (squares / len(residuals) or 1), 0, _HIGHEST_CORRELATION)
    return 1 - np.sqrt((1 - correlation) / (1 - correlation + sizes * correlation))


def _pooled(columns: Array, design: Design, pooling: Array | None) -> Array:
    if design.sets is not None:
        return design.within_sets(columns)
    if pooling is None:
        return columns
    return columns - (design.unit_sums(columns) * (pooling / np.bincount(design.units)))[..., design.units]


def orthonormal(columns: Array) -> Array:
    sizes, directions = np.linalg.eigh(columns @ columns.T)
    kept = sizes > _RANK_TOLERANCE * max(sizes[-1], 1)
    return (directions[:, kept] / np.sqrt(sizes[kept])).T @ columns
