"""From a lasso's many terms to a table: the few that pay their price."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from forestry.regression.matrices import ModelMatrix
from forestry.regression.penalised import design_effects
from forestry.runtime.kernels import Array
from forestry.statistics.rules.catalogue import Catalogue
from forestry.statistics.rules.lasso import Lasso, PathPoint
from forestry.statistics.rules.neighbours import neighbours
from forestry.statistics.rules.price import table_price
from forestry.statistics.rules.subsets import best_subsets
from forestry.statistics.rules.working_set import WorkingSet
from forestry.terms.linear_predictor import Term
from forestry.terms.rules import Rule

NEAR_COPY = 0.9  # the absolute correlation of two terms
_ROUNDS = 3
_PATIENCE = 4  # further terms that are tried after the best table, or a fifth of its length
_MANY_ROWS = 10_000  # beyond so many, a term must lower the loss by a share, and not only beyond chance

Member = tuple[Term, int]  # a term, and the output that it is for


class Tables(NamedTuple):
    """The best table of each size, from none up."""

    lasso: Lasso  # on the terms that were searched
    fits: list[WorkingSet]
    gains: Array  # of each: its chi-square less its price
    penalty: float  # the lasso's last

    def best_size(self, most: float) -> int:
        """At least 1 if it may be, as something was found."""
        gains = self.gains[1 : int(min(most, len(self.gains))) + 1]
        return 1 + int(gains.argmax()) if len(gains) else 0

    def fitted(self, size: int, relaxation: float) -> WorkingSet:
        """Under that share of the penalty (Meinshausen 2007)."""
        fit = self.fits[min(size, len(self.fits) - 1)]
        return fit.fitted(self.lasso.family, self.lasso.columns(fit.terms), relaxation * self.penalty)


@dataclass(frozen=True)
class TableSearch:
    """On the quadratic that the likelihood has at the end of the lasso's path."""

    catalogue: Catalogue
    lasso: Lasso
    path: list[PathPoint]

    def run(self, most: int) -> Tables:
        """Among the terms that were ever on the path, and those near the best table, until that stays as it is."""
        pool = dict.fromkeys(member for point in self.path for member in _members(self.lasso, point.fit))
        table = list(self._last)
        dispersion = self.lasso.family.dispersion(self.lasso.mean(self.path[-1].fit), len(table))
        for turn in range(_ROUNDS):
            tables = self._among(list(pool | dict.fromkeys(self._nearby(table, is_first=turn == 0))), dispersion)
            best = tables.fits[tables.best_size(most)]
            found = _members(tables.lasso, best)
            if self.lasso.family.ratio is None:  # the lasso's residuals are too small, as it chose many terms by them
                dispersion = self.lasso.family.dispersion(tables.lasso.mean(best), len(found))
            if turn and set(found) == set(table):
                break
            table = found
            pool |= dict.fromkeys(table)
        return tables

    @cached_property
    def _last(self) -> dict[Member, float]:
        fit = self.path[-1].fit
        return dict(zip(_members(self.lasso, fit), fit.coefficients[fit.terms >= 0], strict=True))

    def _nearby(self, table: list[Member], is_first: bool) -> Iterator[Member]:
        """The lasso's own terms are many, so they get only their plainest relatives."""
        for output in sorted({output for _, output in table}):
            terms = [term for term, owner in table if owner == output]
            variables = {variable for term in terms for variable in term.variables}
            slopes = [slope for slope in self.lasso.candidates.slopes.terms if slope.variable in variables]
            yield from ((slope, output) for slope in slopes if not (is_first and slope.is_hinge))
            rules = [term for term in terms if isinstance(term, Rule)]
            if self.catalogue.problem.settings.terms != "leaves":
                singles = (Rule((condition,)) for rule in rules for condition in rule.conditions)
                nearby = singles if is_first else neighbours(rules, self.catalogue.grid)
                yield from ((rule, output) for rule in nearby)

    def _among(self, offered: list[Member], dispersion: float) -> Tables:
        lasso, fit = self._working_set(offered)
        family = lasso.family
        columns = lasso.columns(fit.terms)
        matrix = fit.matrix(columns)
        link = lasso.link(fit, columns)
        mean = family.mean(link)
        unit = max(dispersion, 1e-12) * (1 + columns.shape[1] / _MANY_ROWS)
        hessian = matrix.hessian(family, link, mean)
        scores = hessian @ fit.coefficients + matrix.scores(family.weights * family.residuals(mean))
        design = self.catalogue.design.take(np.flatnonzero(lasso.candidates.training))
        inflations = design_effects(family, ModelMatrix(columns), design)
        if design.is_clustered:  # the clusters' part of the variance stays as the rest is explained
            inflations = 1 + (inflations - 1) * max(1, family.dispersion(family.mean(family.constant_link())) / unit)
        prices = np.append(lasso.candidates.prices, 0)[fit.terms] * inflations

        rivals = _rivals(lasso, fit, hessian)

        def by_size(columns: Array) -> Iterator[tuple[float, WorkingSet]]:
            among = np.ix_(columns, columns)
            own, own_scores, own_prices = fit.keeping(columns), scores[columns] / unit, prices[columns]
            gains: list[float] = []
            for kept, betas in best_subsets(
                hessian[among] / unit, own_scores, own.terms < 0, own_prices, rivals[among]
            ):
                gains.append(betas @ own_scores - table_price(own_prices[kept & (own.terms >= 0)]))
                yield gains[-1], own._replace(coefficients=betas).keeping(kept)
                if len(gains) > np.argmax(gains) + max(_PATIENCE, len(gains) // 5):
                    return

        # A greedy search may pass two plain terms by for one rule on both, so it is also made without such rules.
        is_plain = np.array([term < 0 or len(lasso.candidates.terms[term].variables) == 1 for term in fit.terms])
        searches = [by_size(is_plain), *[by_size(np.ones_like(is_plain))] * (not is_plain.all())]
        best = [max(found, key=itemgetter(0)) for found in zip_longest(*searches, fillvalue=(-np.inf, fit))]
        return Tables(lasso, [each for _, each in best], np.array([gain for gain, _ in best]), self.path[-1].penalty)

    def _working_set(self, offered: list[Member]) -> tuple[Lasso, WorkingSet]:
        """A lasso on those terms, and the last fit as one of it."""
        rules = list(dict.fromkeys(term for term, _ in offered if isinstance(term, Rule)))
        in_fit = [term for term, _ in self._last if isinstance(term, Rule)]
        lasso = Lasso(self.catalogue.of_rules(rules, self.lasso.candidates, in_fit), self.lasso.family)
        places = {term: place for place, term in enumerate(lasso.candidates.terms)}
        members = [member for member in offered if member[0] in places]
        terms, outputs = np.array([(places[term], output) for term, output in members], int).reshape(-1, 2).T
        last = self.path[-1].fit
        fit = lasso.joined(last.keeping(last.terms < 0), terms, outputs)
        fit.coefficients[fit.terms >= 0] = [self._last.get(member, 0.0) for member in members]
        return lasso, fit


def _rivals(lasso: Lasso, fit: WorkingSet, hessian: Array) -> Array:
    """Near-copies that share a variable. Together they would cancel, and speak only of the few rows between them."""
    members = _members(lasso, fit)
    variables = sorted({variable for term, _ in members for variable in term.variables})
    uses = np.zeros((len(fit.terms), len(variables)), np.float32)
    for place, (term, _) in enumerate(members, start=len(fit.terms) - len(members)):
        uses[place, np.searchsorted(variables, term.variables)] = 1
    intercepts = fit.terms < 0
    centred = (
        hessian - hessian[:, intercepts] @ np.linalg.pinv(hessian[intercepts][:, intercepts]) @ hessian[intercepts]
    )
    are_alike = centred**2 > NEAR_COPY**2 * np.outer(centred.diagonal(), centred.diagonal())
    return are_alike & (uses @ uses.T > 0) & np.equal.outer(fit.outputs, fit.outputs)


def _members(lasso: Lasso, fit: WorkingSet) -> list[Member]:
    pairs = zip(fit.terms.tolist(), fit.outputs.tolist(), strict=True)
    return [(lasso.candidates.terms[term], output) for term, output in pairs if term >= 0]
