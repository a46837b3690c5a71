"""Forward selection of the curves, products and steps that a null model must hold.

With tested columns it is double selection (Belloni, Chernozhukov and Hansen 2014): a term's evidence is what it
explains of the response plus what it explains of them. One left out then misleads only by the product of the two. A
term enters if it is significant after Bonferroni's correction for all terms of its form.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestry.regression.matrices import with_intercept
from forestry.regression.null_model import NullModel, Projection
from forestry.regression.offers import SEVERAL, IndexCurves, Offers, Scope, TermPool, joined
from forestry.regression.sandwich import Sandwich
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned

_ENTRY_LEVEL = 0.05
_MOST_ROUNDS = 4  # of offers
_MOST_RESIDUALS = 3  # of either side
_SHORT_LIST = 8  # terms whose evidence is worked out with care
_ALIASED = 1e-8  # the share of a term's squares below which the model already holds it


def search_terms(null: NullModel, pool: TermPool, scope: Scope, room: int, tested: Array | None = None) -> NullModel:
    """The null model with at most `room` further columns."""
    factors = pool.mains(np.union1d(*scope))
    if len(factors.values) == 0:
        return null
    indexes = _linear_predictors(null, tested) if len(scope.additive) == 0 and len(scope.interacting) > 1 else []
    curves = list(map(IndexCurves, indexes))
    for _ in range(_MOST_ROUNDS):
        stop_if_abandoned()
        residuals = both_residuals(null, tested)
        if room <= 0 or len(residuals.values) == 0:
            break
        scores = residuals.values * np.sqrt(null.family.weights)
        offers = joined([pool.offers(scope, factors, scores), *(each.offers(scores) for each in curves)])
        picks, added = _forward(LeastSquaresSearch(residuals, offers), pool, room)
        if not picks:
            break
        null = null.extended(added)
        room -= len(added)
        if len(scope.additive) == 0:  # or a product of picks might join two additive variables
            factors = joined([factors, offers.take(np.array(picks))])
    return null


def _linear_predictors(null: NullModel, tested: Array | None) -> list[Array]:
    """The response's and the first tested column's, standardised. A risk score acts through one."""
    columns = with_intercept(null.columns).T
    links = (null.link if null.family.ratio else null.family.y) - null.family.offset
    sides = np.vstack([links[-1:], links[:0] if tested is None else tested[:1]])
    return [index for index in with_intercept((columns @ np.linalg.lstsq(columns, sides.T)[0]).T)[1:] if index.any()]


def _forward(search: "LeastSquaresSearch", pool: TermPool, room: int) -> tuple[list[int], Array]:
    """The offers that enter, and all columns that do."""
    picks: list[int] = []
    added: list[Array] = []
    while len(added) < room and (pick := search.best()) is not None:
        picks.append(pick)
        added += filter(search.admit, [search.offers.values[pick]])
        # One by one, the lesser terms of a curve would each fall short, and together let confounding through.
        if (owner := int(search.offers.owners[pick])) != SEVERAL:
            curve = np.vstack([pool.main_columns(owner), pool.spline_columns(owner)])
            if search.lowers_aic(curve):
                added += filter(search.admit, curve[: room - len(added)])
    return picks, np.array(added)


class BothResiduals(NamedTuple):
    """What a null model leaves of the response and of the tested columns, each of unit length."""

    fit: Projection
    values: Array
    is_response: Array


def both_residuals(null: NullModel, tested: Array | None) -> BothResiduals:
    """No row is weighed by its information. That of a survival time follows the outcome, and would bias the cuts."""
    fit = null.outputs[0]
    if (fit.roots != 1).any():
        fit = replace(fit, roots=np.ones(len(fit.roots))).on(with_intercept(null.columns))
    responses = np.array([output.residuals * output.roots for output in null.outputs])
    responses = _leading(responses - responses @ fit.basis.T @ fit.basis)
    values = responses if tested is None else np.vstack([responses, _leading(fit.residualise(tested))])
    return BothResiduals(fit, values, np.arange(len(values)) < len(responses))


def _leading(residuals: Array) -> Array:
    """The residuals, or if they are many their first principal components, each of unit length."""
    if len(residuals) > _MOST_RESIDUALS:
        residuals = np.linalg.eigh(residuals @ residuals.T)[1][:, -_MOST_RESIDUALS:].T @ residuals
    lengths = np.linalg.norm(residuals, axis=1)
    return residuals[lengths > 1e-6] / lengths[lengths > 1e-6, None]


class LeastSquaresSearch:
    """Each offer's evidence, updated as columns are admitted."""

    def __init__(self, residuals: BothResiduals, offers: Offers) -> None:
        from scipy.special import chdtri

        self.offers = offers
        self._fit = residuals.fit
        self._df = residuals.fit.df
        self._basis = residuals.fit.basis
        self._residuals = residuals.values.copy()
        self._sides = [side for side in (residuals.is_response, ~residuals.is_response) if side.any()]
        self._entries = chdtri(len(self._sides), _ENTRY_LEVEL / offers.alternatives)
        self._columns = residuals.fit.whitened(offers.values)
        whole = np.einsum("jr,jr->j", self._columns, self._columns)
        self._least_sizes = _ALIASED * whole
        self._sizes = whole - ((self._columns @ self._basis.T) ** 2).sum(axis=1)
        self._scores = self._columns @ self._residuals.T

    def best(self) -> int | None:
        """The offer that passes its criterion and would explain most beyond it."""
        plain = self._summed(self._scores**2 / self._plain_variances())
        short_list = np.argsort(self._entries - plain, kind="stable")[:_SHORT_LIST]
        short_list = short_list[plain[short_list] >= self._entries[short_list]]
        passing = short_list[self.evidence(short_list) >= self._entries[short_list]]
        return int(passing[0]) if len(passing) else None

    def evidence(self, offers: Array) -> Array:
        """Chi-squares, by the larger of the plain and the sandwich variance, so that a few odd rows admit nothing."""
        parts = self._residualise(self._columns[offers])[:, None] * self._residuals
        variances = np.maximum(Sandwich.of(parts, self._fit.design).variances, self._plain_variances()[offers])
        return self._summed(self._scores[offers] ** 2 / variances)

    def lowers_aic(self, columns: Array) -> bool:
        """Of the response's model. A curve of the tested columns alone confounds nothing, and would cost them power."""
        whitened = self._fit.whitened(columns)
        _, sizes, directions = np.linalg.svd(self._residualise(whitened), full_matrices=False)
        directions = directions[sizes**2 > _ALIASED * (whitened**2).sum()]
        responses = self._residuals[self._sides[0]]
        shares = ((directions @ responses.T) ** 2).sum(axis=0) / np.maximum((responses**2).sum(axis=1), 1e-9)
        return bool(self._df * shares.max() > 2 * len(directions))

    def admit(self, column: Array) -> bool:
        """False if the model holds it already."""
        whitened = self._fit.whitened(column)
        direction = self._residualise(whitened)
        if direction @ direction <= _ALIASED * (whitened @ whitened):
            return False
        direction /= np.linalg.norm(direction)
        along = self._columns @ direction
        explained = self._residuals @ direction
        self._basis = np.vstack([self._basis, direction])
        self._residuals -= np.outer(explained, direction)
        self._scores -= np.outer(along, explained)
        self._sizes -= along**2
        self._df -= 1
        return True

    def _plain_variances(self) -> Array:
        """(offers, residuals), of the scores."""
        noise = np.maximum((self._residuals**2).sum(axis=1), 1e-9) / max(self._df, 1)
        return np.where(self._sizes > self._least_sizes, self._sizes, np.inf)[:, None] * noise

    def _residualise(self, columns: Array) -> Array:
        return columns - columns @ self._basis.T @ self._basis

    def _summed(self, chi_squares: Array) -> Array:
        """From (offers, residuals): the largest for the response plus the largest for the tested columns."""
        return np.sum([chi_squares[:, side].max(axis=1) for side in self._sides], axis=0)
