"""The terms that a search may add to a null model: products of main terms, and the nodes of small trees."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import child_sums, split_ancestry
from forestry.engine.growing.grower import grow_trees
from forestry.engine.records import VARIABLE, VARIANCE, Growth, Job, Trees, number_target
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


Column = Callable[[], Array]  # makes a term's values on all rows


class Offers(NamedTuple):
    values: Array  # (terms, searched rows)
    owners: Array  # (terms,): the one variable that each is made of, or SEVERAL
    alternatives: Array  # (terms,): how many terms of its form each is the best of
    columns: Array  # (terms,) of `Column`

    def take(self, places: Array) -> "Offers":
        return Offers(*(field[places] for field in self))


def _objects(columns: Iterable[Column]) -> Array:
    return np.fromiter(columns, object)


def _product(first: Column, first_mean: float, second: Column, second_mean: float) -> Array:
    return (first() - first_mean) * (second() - second_mean)


def joined(parts: Sequence[Offers]) -> Offers:
    return Offers(*map(np.concatenate, zip(*parts, strict=True)))


class IndexCurves:
    """Steps and bends in a linear predictor, as in a test of the link."""

    def __init__(self, index: Array, rows: Array | slice) -> None:
        """`index` is on all rows, of which these are searched."""
        self._index = index
        self._searched = searched = index[rows]
        self._cuts = np.quantile(searched, np.linspace(0, 1, 4 * _CUTS + 1)[2:-2])
        self._bins = np.searchsorted(self._cuts, searched)
        counts, sums, squares = (self._beyond(searched**power) for power in range(3))
        whole = np.array([counts, squares - 2 * self._cuts * sums + self._cuts**2 * counts])
        explained = sum(self._products(line) ** 2 for line in orthonormal(with_intercept(searched[None])))
        self._sizes = np.maximum(whole - explained, 1e-3)

    def offers(self, scores: Array) -> Offers:
        """The best of either shape for each of the (residuals, rows) of `scores`."""
        best = np.array([(self._products(line) ** 2 / self._sizes).argmax(axis=1) for line in scores]).T
        chosen = [
            (shape, cut) for shape, places in zip(_SHAPES, best, strict=True) for cut in self._cuts[np.unique(places)]
        ]
        values = np.array([shape(self._searched, cut) for shape, cut in chosen])
        columns = _objects(partial(shape, self._index, cut) for shape, cut in chosen)
        alternatives = np.full(len(values), _CUTS**2)  # the direction is a choice too
        return Offers(values, np.full(len(values), SEVERAL), alternatives, columns)

    def _beyond(self, values: Array) -> Array:
        """The sum over the rows above each cut."""
        return np.cumsum(np.bincount(self._bins, values, len(self._cuts) + 1)[::-1])[-2::-1]

    def _products(self, values: Array) -> Array:
        """(2, cuts): with each step, and each bend."""
        sums = self._beyond(values)
        return np.array([sums, self._beyond(values * self._searched) - self._cuts * sums])


_SHAPES = (lambda index, cut: (index > cut).astype(float), lambda index, cut: np.maximum(index - cut, 0))


class Scope(NamedTuple):
    """Which variables a search may use, ascending. Each of them may enter by itself."""

    interacting: Array  # in terms with any other
    additive: Array = np.empty(0, int)  # only in products with those


class TermPool:
    """The columns of a basis, kept for all the searches of a study. Nothing here is random."""

    def __init__(self, basis: Basis, informative_rows: int, searched: Array | None = None) -> None:
        """A search looks at the `searched` rows, or at all."""
        knots = basis.affordable_knots(informative_rows)
        self.basis = basis
        self.searched = slice(None) if searched is None else searched
        self.is_sampled = searched is not None
        self.main_columns = cache(basis.main_columns)
        self.spline_columns = partial(basis.spline_columns, knots=knots)
        self.searched_curve = cache(lambda variable: self.curve(variable)[:, self.searched])
        self._searched_mains = cache(lambda variable: self.main_columns(variable)[:, self.searched])
        self._binned = basis.binned if searched is None else basis.binned.take(searched)
        self._rows = np.arange(self._binned.codes.shape[1])
        self._sampling = plan_sampling(self._rows, self._rows, np.zeros(len(self._rows), np.uint16), 1.0)

    def curve(self, variable: int) -> Array:
        return np.vstack([self.main_columns(variable), self.spline_columns(variable)])

    def all_mains(self, variables: Array) -> tuple[Array, Array]:
        """Their columns on all rows, and each one's variable."""
        parts = [self.main_columns(variable) for variable in variables.tolist()]
        return np.vstack([np.empty((0, self.basis.rows)), *parts]), np.repeat(
            variables.astype(int), list(map(len, parts))
        )

    def mains(self, variables: Array) -> Offers:
        parts = [self._searched_mains(variable) for variable in variables.tolist()]
        owners = np.repeat(variables.astype(int), list(map(len, parts)))
        columns = _objects(line.view for variable in variables.tolist() for line in self.main_columns(variable))
        values = np.vstack([np.empty((0, len(self._rows))), *parts])
        return Offers(values, owners, np.full(len(owners), len(owners)), columns)

    def splines(self, variables: Array) -> list[Array]:
        return [self.spline_columns(variable) for variable in variables.tolist()]

    def offers(self, scope: Scope, factors: Offers, scores: Array) -> Offers:
        """For each of the (residuals, rows) of `scores`: the products of `factors` and the steps that suit it."""
        means = factors.values.mean(axis=1)
        centred = factors.values - means[:, None]
        single = centred.astype(np.float32)  # enough to rank the products, at twice the speed
        is_additive = np.isin(factors.owners, scope.additive)
        firsts, seconds = np.triu_indices(len(centred))
        is_square = factors.owners[firsts] == factors.owners[seconds]
        is_allowed = is_square | ~(is_additive[firsts] & is_additive[seconds])
        firsts, seconds = firsts[is_allowed], seconds[is_allowed]
        owners = np.where(is_square[is_allowed], factors.owners[firsts], SEVERAL)
        squares = single**2
        whole = (squares @ squares.T)[firsts, seconds]
        sizes = np.maximum(whole - (single @ single.T)[firsts, seconds] ** 2 / len(self._rows), 1e-4 * whole + 1e-9)

        count = min(_PRODUCTS, len(firsts))
        offered = []
        for residuals in scores:
            shares = ((single * residuals.astype(np.float32)) @ single.T)[firsts, seconds] ** 2 / sizes
            best = np.flatnonzero(shares >= np.partition(shares, -count)[-count])
            best = best[np.argsort(-shares[best], kind="stable")[:count]]
            products = centred[firsts[best]] * centred[seconds[best]]
            pairs = zip(firsts[best], seconds[best], strict=True)
            columns = (partial(_product, factors.columns[a], means[a], factors.columns[b], means[b]) for a, b in pairs)
            offered.append(Offers(products, owners[best], np.full(len(best), len(firsts)), _objects(columns)))
            offered.append(self._nodes(scope.interacting, residuals, _DEPTH))
            offered.append(self._nodes(scope.additive, residuals, 1))
            # What looks like a product may be a slope that holds only in a subgroup.
            for factor in {*firsts[best[:1]], *seconds[best[:1]]}:
                groups = self._nodes(scope.interacting, residuals * centred[factor], _DEPTH - 1)
                several = np.full(len(groups.owners), SEVERAL)
                slopes = _objects(
                    partial(_product, each, 0, factors.columns[factor], means[factor]) for each in groups.columns
                )
                offered.append(
                    Offers(groups.values * centred[factor], several, groups.alternatives * len(centred), slopes)
                )
        return joined(offered)

    def _nodes(self, variables: Array, residuals: Array, depth: int) -> Offers:
        """The nodes of one tree. It cuts by the largest gain, since residuals have no trend by which a test could."""
        if len(variables) == 0:
            return self.mains(variables)
        binned = self._binned
        places = self.basis.places(variables)
        growth = Growth(places, len(places), _MIN_LEAF, 2 * _MIN_LEAF, depth, criterion=VARIANCE)
        job = Job(binned, number_target(residuals, np.ones(len(residuals))), growth)
        tree = grow_trees(job, self._sampling, np.zeros(1, np.uint64))
        values = _node_members(tree, binned.codes).astype(float)
        columns = _objects(partial(_node_column, tree, self.basis.binned.codes, node) for node in range(len(values)))
        used: list[set[int]] = []  # on the way to each split's children
        choices: list[float] = []  # of cuts, or of sets of levels, on that way
        cuts = np.where(binned.nominal, 2.0 ** np.clip(binned.levels - 1, 0, 300), 0).clip(min=_CUTS)
        for parent, place in zip(split_ancestry(tree)[1], tree.splits[:, VARIABLE], strict=True):
            choices.append(cuts[place] * (choices[parent] if parent >= 0 else 1))
            used.append({int(self.basis.variables[place])}.union(used[parent] if parent >= 0 else ()))
        owners = np.array([min(each) if len(each) == 1 else SEVERAL for each in used], int)
        alternatives = np.array(choices) * float(len(variables)) ** np.array([len(each) for each in used])
        return Offers(values, owners.repeat(2), alternatives.repeat(2), columns)


def _node_members(tree: Trees, codes: Array) -> Array:
    """(2 x splits, rows) bool: of each split's two children."""
    leaves = np.empty(codes.shape[1], np.intp)
    visits = visit_all(tree, codes, np.arange(codes.shape[1]))
    leaves[visits.rows] = visits.leaves
    return (child_sums(tree, np.eye(len(tree.leaves))).reshape(-1, len(tree.leaves)) > 0)[:, leaves]


def _node_column(tree: Trees, codes: Array, node: int) -> Array:
    return _node_members(tree, codes)[node].astype(float)
