"""Double selection (Belloni, Chernozhukov and Hansen 2014): a null model for what some variables add to the others.

It has every other variable's slope or levels, and the terms that explain the response or the tested variables. A term
left out then misleads only by the product of what it would explain of each, which is small.
"""

from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned
from forestry.statistics.conditioning.dictionary import Dictionary, Terms, joined
from forestry.statistics.conditioning.forward import Offer, Residuals, Search
from forestry.statistics.scores.null_model import NullModel, fit_null_model
from forestry.study.study import Study

# Chi-squares, set by the simulations in benchmarks/conditional.py. A term let in by chance costs power; one left out,
# the level.
_ENTRY = 7.0  # for the response and the tested variables together, plus 2 log(pairs of variables)
_WHOLE_CURVE = 7.0  # for the response, at which a variable gets all its bends
_SEARCH_AGAIN = 20.0  # of the strongest term of a round
_FEWEST_VARIABLES = 4  # fewer still offer many cuts
_MOST_ROUNDS = 4
_MOST_ADDED = 60
_ROWS_PER_TERM = 4


class _Round(NamedTuple):
    picks: list[int]
    bends: list[int]  # that came with them
    strongest: float


def fit_main_terms(study: Study, factors: Terms, near: NullModel | None = None) -> tuple[NullModel, Array]:
    """The model on some variables' slopes and levels and the covariates, and its columns."""
    columns = factors.values[factors.owners < len(study.predictors.codes)]
    if study.design.covariates is not None:
        columns = np.vstack([columns, study.design.covariates.values])
    return fit_null_model(study.response, study.design, columns, near=near), columns


def null_given_others(
    study: Study, dictionary: Dictionary, members: Array, on_all: NullModel, rng: np.random.Generator
) -> NullModel:
    """`on_all` has the main terms of all variables, and only shortens the search."""
    others = np.setdiff1d(dictionary.variables, members).astype(np.uint32)
    factors = dictionary.mains.of(others)
    null, columns = fit_main_terms(study, factors, on_all)
    if len(factors.values) == 0 or len(members) == 0:
        return null
    tested = np.vstack([dictionary.tested_columns(variable) for variable in members])
    bends = dictionary.bends.of(others)
    room = int(np.clip((study.response.informative_rows - len(columns)) // _ROWS_PER_TERM, 2, _MOST_ADDED))
    entry = _ENTRY + 2 * np.log(max(len(others), _FEWEST_VARIABLES) ** 2)
    for _ in range(_MOST_ROUNDS):
        stop_if_abandoned()
        residuals = Residuals(null, columns, tested)
        pulls = residuals.pulls()
        if len(pulls) == 0:
            break
        offered = joined([bends, dictionary.offers(others, factors, pulls, rng)])
        found = _choose(Search(residuals, offered.values), offered.owners, bends.owners, entry, room)
        if not found.picks:
            break
        columns = np.vstack([columns, offered.values[found.picks + found.bends]])
        factors = joined([factors, Terms(offered.values[found.picks], offered.owners[found.picks])])
        null = fit_null_model(study.response, study.design, columns, near=null)
        room -= len(found.picks + found.bends)
        if room <= 0 or found.strongest < _SEARCH_AGAIN:
            break
    return null


def _choose(search: Search, owners: Array, bend_owners: Array, entry: float, room: int) -> _Round:
    """The bends are the first of the terms."""
    picks: list[int] = []
    bends: list[int] = []
    strongest = 0.0
    while len(picks) + len(bends) < room:
        offer = next((offer for offer in search.offers() if _evidence(offer) >= entry), None)
        if offer is None:
            break
        search.admit(offer.term)
        picks.append(offer.term)
        strongest = max(strongest, _evidence(offer))
        if offer.of_response < _WHOLE_CURVE:
            continue
        # One by one, the lesser bends of a curve would each fall short, and together let confounding through.
        for bend in np.flatnonzero(bend_owners == owners[offer.term]).tolist():
            if search.is_new(bend):
                search.admit(bend)
                bends.append(bend)
    return _Round(picks, bends, strongest)


def _evidence(offer: Offer) -> float:
    return offer.of_response + offer.of_tested
