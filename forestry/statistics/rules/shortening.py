"""Short models in place of a lasso fit: for each size, the terms that best reproduce it, shrunken and relaxed.

The lasso has already told signal from noise, so a search against its fit is far steadier than one against the
response (Paul, Bair, Hastie and Tibshirani 2008; Piironen, Paasiniemi and Vehtari 2020).
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.lasso import Lasso, PathPoint
from forestry.statistics.rules.subsets import closest_subsets
from forestry.statistics.rules.working_set import WorkingSet
from forestry.terms.rules import Rule

_RELAXATION = 0.2  # the share of the penalty that is left
_CHI_SQUARE_PER_COMPLEXITY = 2  # what a term must reproduce beyond a plainer one, as in Akaike's criterion
_IDLE = 4  # a chi-square: two standard errors, on the very rows that chose the term
_CLOSE_ENOUGH = 0.5  # a chi-square that could not pay for a further term


class Shortened(NamedTuple):
    shrunken: WorkingSet  # under the lasso's own penalty, which suits weak effects
    relaxed: WorkingSet  # under little of it, and without the terms that are then idle, which suits strong ones
    distance: float  # the mean loss that it adds, were the lasso fit the truth


def shorten(lasso: Lasso, path: list[PathPoint], sizes: list[int]) -> Iterator[Shortened]:
    """Shorten the last fit of the path to each of the ascending sizes, until one is as good as the whole."""
    family = lasso.family
    penalty = path[-1].penalty
    pool = _pool(lasso, path)
    columns = lasso.columns(pool.terms)
    matrix = pool.matrix(columns)
    link = lasso.link(pool, columns)
    mean = family.mean(link)
    rows = columns.shape[1]
    hessian = matrix.hessian(family, link, mean) / rows
    complexities = np.append(lasso.candidates.complexities, 0)[pool.terms]
    chi_square = family.dispersion(mean) / rows
    costs = _CHI_SQUARE_PER_COMPLEXITY * complexities * chi_square
    fixed = pool.penalties == 0
    scores = hessian @ pool.coefficients + matrix.scores(family.weights * family.residuals(mean)) / rows
    for closest, coefficients in closest_subsets(hessian, pool.coefficients, fixed, costs, sizes):
        fit = pool._replace(coefficients=coefficients)
        shrunken = fit.keeping(closest).fitted(family, columns[closest], penalty)
        needed = _without_idle(hessian, scores, closest, fixed, _IDLE * family.assumed_dispersion(mean) / rows)
        relaxed = shrunken.keeping(needed[closest]).fitted(family, columns[needed], _RELAXATION * penalty)
        difference = coefficients - pool.coefficients
        distance = difference @ hessian @ difference
        yield Shortened(shrunken, relaxed, distance / 2)
        if distance < _CLOSE_ENOUGH * chi_square:
            return


def _without_idle(hessian: Array, scores: Array, kept: Array, fixed: Array, least: float) -> Array:
    """Drop in turn the terms that add under `least` to the others when fitted to the response without penalty.

    The lasso holds each term back, and lets in its neighbours to make up for that. These are such neighbours.
    """
    kept = kept.copy()
    members = np.flatnonzero(kept)
    covariance = np.linalg.inv(hessian[np.ix_(members, members)] + 1e-9 * np.eye(len(members)))
    optional = ~fixed[members]
    while np.count_nonzero(optional) > 1:
        places = np.flatnonzero(optional)
        gains = (covariance[places] @ scores[members]) ** 2 / covariance[places, places]
        if gains.min() >= least:
            break
        idle = places[gains.argmin()]
        covariance -= np.outer(covariance[idle], covariance[idle] / covariance[idle, idle])
        optional[idle] = kept[members[idle]] = False
    return kept


def _pool(lasso: Lasso, path: list[PathPoint]) -> WorkingSet:
    """The last fit, joined by the terms that left the path before it, and by plainer relatives of its own."""
    last = path[-1].fit
    members = _members(last)
    relatives = _plainer_relatives(lasso, {term for _, term in members})
    others = {(output, relative) for output, term in members for relative in relatives[term]}
    others.update(*(_members(point.fit) for point in path[:-1]))
    outputs, terms = np.array(sorted(others - members), int).reshape(-1, 2).T
    return lasso.joined(last, terms, outputs)


def _members(fit: WorkingSet) -> set[tuple[int, int]]:
    chosen = fit.terms >= 0
    return set(zip(fit.outputs[chosen].tolist(), fit.terms[chosen].tolist(), strict=True))


def _plainer_relatives(lasso: Lasso, terms: set[int]) -> dict[int, list[int]]:
    """For each term, the straight slopes of its variables and the rules of one of its conditions."""
    candidates = lasso.candidates
    singles = {rule.conditions[0]: place for place, rule in enumerate(candidates.rules) if len(rule.conditions) == 1}
    straight = defaultdict(list)
    for place, slope in enumerate(candidates.slopes.terms, start=len(candidates.rules)):
        if not slope.is_hinge:
            straight[slope.variable].append(place)
    relatives = {}
    for place in terms:
        term = candidates.terms[place]
        found = [slope for variable in term.variables for slope in straight[variable]]
        if isinstance(term, Rule):
            found += [singles[condition] for condition in term.conditions if condition in singles]
        relatives[place] = found
    return relatives
