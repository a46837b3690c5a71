"""The terms that a search may add to a null model: products of main terms, and the nodes of small trees."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import split_ancestry, visited_paths
from forestry.engine.growing.grower import grow_trees
from forestry.engine.records import VARIABLE, VARIANCE, Growth, Job, number_target
from forestry.engine.routing import visit_all
from forestry.engine.sampling import plan_sampling
from forestry.regression.basis import Basis
from forestry.regression.matrices import with_intercept
from forestry.regression.null_model import orthonormal
from forestry.runtime.kernels import Array

SEVERAL = -1  # the owner of a term on more than one variable
_PRODUCTS = 8  # offered for each residual
_DEPTH = 3
_MIN_LEAF = 5
_CUTS = 10  # about as many independent tests as the best cut of a variable is worth


class Offers(NamedTuple):
    values: Array  # (terms, rows)
    owners: Array  # (terms,): the one variable that each is made of, or SEVERAL
    alternatives: Array  # (terms,): how many terms of its form each is the best of

    def take(self, places: Array) -> "Offers":
        return Offers(*(field[places] for field in self))


def joined(parts: Sequence[Offers]) -> Offers:
    return Offers(*map(np.concatenate, zip(*parts, strict=True)))


class IndexCurves:
    """Steps and bends in a linear predictor, as in a test of the link."""

    def __init__(self, index: Array) -> None:
        cuts = np.quantile(index, np.linspace(0, 1, 4 * _CUTS + 1)[2:-2])[:, None]
        trend = orthonormal(with_intercept(index[None]))
        self._shapes = np.array([index > cuts, np.maximum(index - cuts, 0)], np.float32)  # (2, cuts, rows)
        explained = ((self._shapes @ trend.T.astype(np.float32)) ** 2).sum(axis=2)
        self._sizes = np.maximum(np.einsum("scr,scr->sc", self._shapes, self._shapes) - explained, 1e-3)

    def offers(self, scores: Array) -> Offers:
        """The best of either shape for each of the (residuals, rows) of `scores`."""
        best = ((self._shapes @ scores.T.astype(np.float32)) ** 2 / self._sizes[:, :, None]).argmax(axis=1)
        values = np.vstack([shapes[np.unique(cuts)] for shapes, cuts in zip(self._shapes, best, strict=True)])
        alternatives = np.full(len(values), _CUTS**2)  # the direction is a choice too
        return Offers(values.astype(float), np.full(len(values), SEVERAL), alternatives)


class Scope(NamedTuple):
    """Which variables a search may use, ascending. Each of them may enter by itself."""

    interacting: Array  # in terms with any other
    additive: Array = np.empty(0, int)  # only in products with those


class TermPool:
    """The columns of a basis, kept for all the searches of a study. Nothing here is random."""

    def __init__(self, basis: Basis, informative_rows: int) -> None:
        knots = basis.affordable_knots(informative_rows)
        self.basis = basis
        self.main_columns = cache(basis.main_columns)
        self.spline_columns = cache(lambda variable: basis.spline_columns(variable, knots))
        self._rows = np.arange(basis.rows)
        self._sampling = plan_sampling(self._rows, self._rows, np.zeros(basis.rows, np.uint16), 1.0)

    def mains(self, variables: Array) -> Offers:
        parts = [self.main_columns(variable) for variable in variables.tolist()]
        owners = np.repeat(variables.astype(int), list(map(len, parts)))
        return Offers(np.vstack([np.empty((0, self.basis.rows)), *parts]), owners, np.full(len(owners), len(owners)))

    def splines(self, variables: Array) -> list[Array]:
        return [self.spline_columns(variable) for variable in variables.tolist()]

    def offers(self, scope: Scope, factors: Offers, scores: Array) -> Offers:
        """For each of the (residuals, rows) of `scores`: the products of `factors` and the steps that suit it."""
        centred = factors.values - factors.values.mean(axis=1, keepdims=True)
        is_additive = np.isin(factors.owners, scope.additive)
        firsts, seconds = np.triu_indices(len(centred))
        is_square = factors.owners[firsts] == factors.owners[seconds]
        is_allowed = is_square | ~(is_additive[firsts] & is_additive[seconds])
        firsts, seconds = firsts[is_allowed], seconds[is_allowed]
        owners = np.where(is_square[is_allowed], factors.owners[firsts], SEVERAL)
        squares = centred**2
        sizes = (squares @ squares.T - (centred @ centred.T) ** 2 / self.basis.rows)[firsts, seconds]

        offered = []
        for residuals in scores:
            shares = ((centred * residuals) @ centred.T)[firsts, seconds] ** 2 / np.maximum(sizes, 1e-9)
            best = np.argsort(-shares, kind="stable")[:_PRODUCTS]
            products = centred[firsts[best]] * centred[seconds[best]]
            offered.append(Offers(products, owners[best], np.full(len(best), len(firsts))))
            offered.append(self._nodes(scope.interacting, residuals, _DEPTH))
            offered.append(self._nodes(scope.additive, residuals, 1))
            # What looks like a product may be a slope that holds only in a subgroup.
            for factor in {*firsts[best[:1]], *seconds[best[:1]]}:
                groups = self._nodes(scope.interacting, residuals * centred[factor], _DEPTH - 1)
                several = np.full(len(groups.owners), SEVERAL)
                offered.append(Offers(groups.values * centred[factor], several, groups.alternatives * len(centred)))
        return joined(offered)

    def _nodes(self, variables: Array, residuals: Array, depth: int) -> Offers:
        """The nodes of one tree. It cuts by the largest gain, since residuals have no trend by which a test could."""
        if len(variables) == 0:
            return self.mains(variables)
        binned = self.basis.binned
        places = self.basis.places(variables)
        growth = Growth(places, len(places), _MIN_LEAF, 2 * _MIN_LEAF, depth, criterion=VARIANCE)
        job = Job(binned, number_target(residuals, np.ones(len(residuals))), growth)
        tree = grow_trees(job, self._sampling, np.zeros(1, np.uint64))
        visits = visit_all(tree, binned.codes, self._rows)
        splits, sides, rows = visited_paths(tree, visits, np.ones(len(tree.splits), bool))
        values = np.zeros((len(tree.splits), 2, len(residuals)))
        values[splits, sides, rows] = 1
        used: list[set[int]] = []  # on the way to each split's children
        choices: list[float] = []  # of cuts, or of sets of levels, on that way
        cuts = np.where(binned.nominal, 2.0 ** np.clip(binned.levels - 1, 0, 300), 0).clip(min=_CUTS)
        for parent, place in zip(split_ancestry(tree)[1], tree.splits[:, VARIABLE], strict=True):
            choices.append(cuts[place] * (choices[parent] if parent >= 0 else 1))
            used.append({int(self.basis.variables[place])}.union(used[parent] if parent >= 0 else ()))
        owners = np.array([min(each) if len(each) == 1 else SEVERAL for each in used], int)
        alternatives = np.array(choices) * float(len(variables)) ** np.array([len(each) for each in used])
        return Offers(values.reshape(-1, len(residuals)), owners.repeat(2), alternatives.repeat(2))
