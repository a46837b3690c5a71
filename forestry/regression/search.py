"""Forward selection of the curves, products and steps that a null model must hold.

With tested columns it is double selection (Belloni, Chernozhukov and Hansen 2014): a term's evidence is what it
explains of the response plus what it explains of them. One left out then misleads only by the product of the two. A
term enters if it is significant after Bonferroni's correction for all terms of its form.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from forestry.regression.matrices import standardisation, with_intercept
from forestry.regression.null_model import NullModel, Projection
from forestry.regression.offers import SEVERAL, Column, IndexCurves, Offers, Scope, TermPool, joined
from forestry.regression.sandwich import Sandwich
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned

_ENTRY_LEVEL = 0.05
_MOST_ROUNDS = 4  # of offers
_MOST_RESIDUALS = 3  # of either side
_SHORT_LIST = 8  # terms whose evidence is worked out with care
_ALIASED = 1e-8  # the share of a term's squares below which the model already holds it


class Found(NamedTuple):
    """What a search adds to a null model: the columns that make some terms, and the places of some in curves."""

    terms: list[Column]
    of_curves: dict[int, list[int]]  # by variable

    def columns(self, pool: TermPool) -> list[Array]:
        curves = (pool.curve(variable)[places] for variable, places in self.of_curves.items())
        return [*(column()[None] for column in self.terms), *curves]


def search_terms(null: NullModel, pool: TermPool, scope: Scope, room: int) -> NullModel:
    """The null model with at most `room` further columns."""
    searched = null.take(pool.searched) if isinstance(pool.searched, np.ndarray) else null
    found, last = find_terms(searched, null.columns, pool, scope, room)
    if not (found.terms or found.of_curves):
        return null
    return null.extended(*found.columns(pool)) if pool.is_sampled else last.on(last.columns)


def find_terms(
    null: NullModel, columns: Array, pool: TermPool, scope: Scope, room: int, tested: Array | None = None
) -> tuple[Found, NullModel]:
    """With a rough fit that holds them, whose outputs are stale.

    `null` and `tested` are on the searched rows, and `columns` on all.
    """
    found = Found([], {})
    factors = pool.mains(np.union1d(*scope))
    if len(factors.values) == 0:
        return found, null
    has_index = len(scope.additive) == 0 and len(scope.interacting) > 1
    curves = (
        [IndexCurves(each, pool.searched) for each in _linear_predictors(null, columns, tested)] if has_index else []
    )
    residuals = both_residuals(null, tested)
    for turn in range(_MOST_ROUNDS):
        stop_if_abandoned()
        if room <= 0 or len(residuals.values) == 0:
            break
        scores = residuals.values * np.sqrt(null.family.weights)
        offers = joined([pool.offers(scope, factors, scores), *(each.offers(scores) for each in curves)])
        search = LeastSquaresSearch(residuals, offers, room)
        picks, added = _forward(search, pool, room, found)
        if not picks:
            break
        room -= len(added)
        null = replace(null, columns=np.vstack([null.columns, *added]))
        if room <= 0 or turn == _MOST_ROUNDS - 1:
            break
        fit = replace(residuals.fit, basis=search.basis)
        null, of_response = null.rough_residuals(fit)
        residuals = _left_by(fit, of_response, tested)
        if len(scope.additive) == 0:  # or a product of picks might join two additive variables
            factors = joined([factors, offers.take(np.array(picks))])
    return found, null


def _linear_predictors(null: NullModel, columns: Array, tested: Array | None) -> list[Array]:
    """The response's and the first tested column's, standardised, on all rows. A risk score acts through one."""
    searched = with_intercept(null.columns)[1:]
    links = (null.link if null.family.ratio else null.family.y) - null.family.offset
    sides = np.vstack([links[-1:], links[:0] if tested is None else tested[:1]])
    products = searched @ searched.T + _ALIASED * searched.shape[1] * np.eye(len(searched))
    slopes = np.linalg.solve(products, searched @ sides.T).T / standardisation(null.columns)[1]
    return [index for index in with_intercept(slopes @ columns)[1:] if index.any()]


def _forward(search: "LeastSquaresSearch", pool: TermPool, room: int, found: Found) -> tuple[list[int], list[Array]]:
    """The offers that enter, and all columns that do. Those join `found`."""
    picks: list[int] = []
    added: list[Array] = []
    while len(added) < room and (pick := search.best()) is not None:
        picks.append(pick)
        search.withdraw(pick)
        if search.admit(search.offers.values[[pick]], 1):
            added.append(search.offers.values[pick])
            found.terms.append(search.offers.columns[pick])
        # One by one, the lesser terms of a curve would each fall short, and together let confounding through.
        if (owner := int(search.offers.owners[pick])) != SEVERAL:
            curve = pool.searched_curve(owner)
            if places := search.admit(curve, room - len(added), if_lowers_aic=True):
                added += list(curve[places])
                found.of_curves.setdefault(owner, []).extend(places)
    return picks, added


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
    return _left_by(fit, np.array([output.residuals * output.roots for output in null.outputs]), tested)


def _left_by(fit: Projection, responses: Array, tested: Array | None) -> BothResiduals:
    responses = _leading(responses - responses @ fit.basis.T @ fit.basis)
    values = responses if tested is None else np.vstack([responses, _leading(fit.residualise(tested))])
    return BothResiduals(fit, values, np.arange(len(values)) < len(responses))


def _leading(residuals: Array) -> Array:
    """The residuals, or if they are many their first principal components, each of unit length."""
    if len(residuals) > _MOST_RESIDUALS:
        residuals = np.linalg.eigh(residuals @ residuals.T)[1][:, -_MOST_RESIDUALS:].T @ residuals
    lengths = np.linalg.norm(residuals, axis=1)
    return residuals[lengths > 1e-6] / lengths[lengths > 1e-6, None]


def _independent(products: Array, least: Array) -> tuple[list[int], Array]:
    """From their products: the columns that add at least so much to those before, and their Cholesky factor."""
    factor = np.zeros(products.shape)
    places = []
    for place in range(len(products)):
        column = products[:, place] - factor @ factor[place]
        if column[place] > least[place]:
            factor[place:, place] = column[place:] / np.sqrt(column[place])
            places.append(place)
    return places, factor[np.ix_(places, places)]


class LeastSquaresSearch:
    """Each offer's evidence, updated as columns are admitted."""

    def __init__(self, residuals: BothResiduals, offers: Offers, room: int) -> None:
        from scipy.special import chdtri

        self.offers = offers
        self._fit = residuals.fit
        self._df = residuals.fit.df
        self._rank = len(residuals.fit.basis)
        self._room = np.empty((self._rank + room, offers.values.shape[1]))
        self._room[: self._rank] = residuals.fit.basis
        self._residuals = residuals.values.copy()
        self._sides = [side for side in (residuals.is_response, ~residuals.is_response) if side.any()]
        self._entries = chdtri(len(self._sides), _ENTRY_LEVEL / offers.alternatives)
        self._columns = residuals.fit.whitened(offers.values)
        whole = np.einsum("jr,jr->j", self._columns, self._columns)
        self._least_sizes = _ALIASED * whole
        self._sizes = whole - ((self._columns @ self.basis.T) ** 2).sum(axis=1)
        self._scores = self._columns @ self._residuals.T

    def best(self) -> int | None:
        """The offer that passes its criterion and would explain most beyond it."""
        plain = self._summed(self._scores**2 / self._plain_variances())
        short_list = np.argsort(self._entries - plain, kind="stable")[:_SHORT_LIST]
        short_list = short_list[plain[short_list] >= self._entries[short_list]]
        for tried in (short_list[:1], short_list[1:]):  # the first mostly passes
            if len(tried) and (passing := tried[self.evidence(tried) >= self._entries[tried]]).size:
                return int(passing[0])
        return None

    def evidence(self, offers: Array) -> Array:
        """Chi-squares, by the larger of the plain and the sandwich variance, so that a few odd rows admit nothing."""
        parts = self._residualise(self._columns[offers])[:, None] * self._residuals
        variances = np.maximum(Sandwich.of(parts, self._fit.design).variances, self._plain_variances()[offers])
        return self._summed(self._scores[offers] ** 2 / variances)

    def withdraw(self, offer: int) -> None:
        self._least_sizes[offer] = np.inf

    def admit(self, columns: Array, most: int, if_lowers_aic: bool = False) -> list[int]:
        """The places of those columns, at most so many, that the model did not hold already.

        The AIC is the response's. A curve of the tested columns alone confounds nothing, and would cost them power.
        """
        whitened = self._fit.whitened(columns)
        left = self._residualise(whitened)
        places, factor = _independent(left @ left.T, _ALIASED * np.einsum("jr,jr->j", whitened, whitened))
        directions = np.linalg.inv(factor) @ left[places]
        explained = self._residuals @ directions.T
        if if_lowers_aic:
            responses = self._sides[0]
            totals = np.maximum((self._residuals[responses] ** 2).sum(axis=1), 1e-9)
            if self._df * ((explained[responses] ** 2).sum(axis=1) / totals).max() <= 2 * len(places):
                return []
        places, directions, explained = places[:most], directions[:most], explained[:, :most]
        along = self._columns @ directions.T
        self._room[self._rank : self._rank + len(places)] = directions
        self._rank += len(places)
        self._residuals -= explained @ directions
        self._scores -= along @ explained.T
        self._sizes -= (along**2).sum(axis=1)
        self._df -= len(places)
        return places

    @property
    def basis(self) -> Array:
        return self._room[: self._rank]

    def _plain_variances(self) -> Array:
        """(offers, residuals), of the scores."""
        noise = np.maximum((self._residuals**2).sum(axis=1), 1e-9) / max(self._df, 1)
        return np.where(self._sizes > self._least_sizes, self._sizes, np.inf)[:, None] * noise

    def _residualise(self, columns: Array) -> Array:
        return columns - columns @ self.basis.T @ self.basis

    def _summed(self, chi_squares: Array) -> Array:
        """From (offers, residuals): the largest for the response plus the largest for the tested columns."""
        return np.sum([chi_squares[:, side].max(axis=1) for side in self._sides], axis=0)
