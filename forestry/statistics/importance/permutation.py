"""The permutation family: measures that differ only in how they perturb out-of-bag rows and how they score them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from forestry.engine.perturbation import UNTOUCHED, Changes, Perturbation, perturb
from forestry.engine.records import VARIABLE, Trees
from forestry.engine.routing import Visits
from forestry.forests.ensemble import Ensemble
from forestry.metrics.tree_concordance import concordance_falls
from forestry.metrics.tree_errors import Scorer, row_rises, visit_shares
from forestry.runtime.kernels import Array, kernel, unsigned

Perturber = Callable[[Trees, Visits], Perturbation]


class Rises(NamedTuple):
    """For each unit, the rise in loss summed over the trees."""

    sums: Array
    squares: Array
    users: Array  # the number of trees that split on the unit
    trees: float

    @property
    def mean(self) -> Array:
        return self.sums / (self.trees or 1)


def loss_rises(
    forest: Ensemble,
    perturber: Perturber | None = None,
    scorer: Scorer | None = None,
    units: int | None = None,
    cost: float = 1,
) -> Rises:
    """Perturb each unit in each tree. By default the units are the variables, and the loss suits the response."""
    score = scorer or forest.response.scorer(forest.weights)
    count = units or len(forest.codes)

    def rises_of_batch(trees: Trees) -> tuple[Array, Array, float]:
        visits = forest.visits(trees)
        perturbation = (perturber or forest.permutation)(trees, visits)
        changes = perturb(trees, forest.codes, visits, perturbation)
        rises, scored = score(trees, visits, changes)
        units = np.empty(len(trees.splits), np.int32)
        by_use = np.empty(len(trees.splits))
        tallies = np.zeros(count), np.full(count, -1, np.int32)
        uses = _sum_by_use(trees.split_starts, perturbation.units, changes, rises, tallies, (units, by_use))
        return units[:uses], by_use[:uses], scored

    totals = np.zeros((3, count))
    trees = 0.0
    for used, rises, scored in forest.map_trees(rises_of_batch, "Importance", cost):
        totals += [np.bincount(used, weights, count) for weights in (rises, rises**2, None)]
        trees += scored
    sums, squares, users = totals[:, : units or len(forest.study.predictors.codes)]  # covariates are not ranked
    return Rises(sums, squares, users, trees)


@kernel
def _sum_by_use(
    starts: Array, units: Array, changes: Changes, rises: Array, tallies: tuple[Array, Array], out: tuple[Array, Array]
) -> int:
    """List each unit that each tree splits on, with its whole rise there. Returns how many are listed."""
    sums, last_trees = tallies
    listed_units, listed_rises = out
    count = 0
    for tree in range(len(starts) - 1):
        for i in range(unsigned(changes.starts[tree]), unsigned(changes.starts[tree + 1])):
            sums[np.uint32(changes.units[i])] += rises[i]
        for unit in units[starts[tree] : starts[tree + 1]]:
            if unit != UNTOUCHED and last_trees[unit] != tree:
                listed_units[count] = unit
                listed_rises[count] = sums[unit]
                sums[unit] = 0.0
                last_trees[unit] = tree
                count += 1
    return count


def permutation_importance(forest: Ensemble) -> dict[str, Array]:
    """Breiman's measure: the mean rise in a tree's loss when the variable is permuted."""
    return {"importance": loss_rises(forest).mean}


def scaled_importance(forest: Ensemble) -> dict[str, Array]:
    """Permutation importance divided by its standard error over the trees, so it grows with their number."""
    return {"importance": standardised(loss_rises(forest))}


def standardised(rises: Rises) -> Array:
    trees = rises.trees or 1
    errors = np.sqrt(np.maximum(rises.squares / trees - rises.mean**2, 0) / trees)
    return np.divide(rises.mean, errors, np.zeros(len(errors)), where=errors > 0)


def used_trees_importance(forest: Ensemble) -> dict[str, Array]:
    """Permutation importance averaged over only those trees that split on the variable (Meng et al. 2009)."""
    rises = loss_rises(forest)
    means = np.divide(rises.sums, rises.users, np.full(len(rises.sums), np.nan), where=rises.users > 0)
    return {"importance": means, "trees": rises.users.astype(int)}


def auc_importance(forest: Ensemble) -> dict[str, Array]:
    """The mean fall in a tree's AUC (Janitza et al. 2013)."""
    scorer = partial(concordance_falls, forest.response.orderings(forest.weights))
    return {"importance": loss_rises(forest, scorer=scorer).mean}


def class_importance(forest: Ensemble, label: int) -> Array:
    """Permutation importance on the out-of-bag rows of one class."""
    weights = forest.weights * (forest.response.values == label)

    def score(trees: Trees, visits: Visits, changes: Changes) -> tuple[Array, float]:
        shares, scored = visit_shares(weights, visits)
        return row_rises(forest.response.values, trees, visits, changes) * shares.take(changes.visits), scored

    return loss_rises(forest, scorer=score).mean


def group_rises(forest: Ensemble, groups: list[Array]) -> Rises:
    """The rise in loss when each group's variables are permuted together. Groups that overlap take separate passes."""
    passes: list[Array] = []  # each gives every variable's group
    for index, members in enumerate(groups):
        free = next((group_of for group_of in passes if (group_of[members] == UNTOUCHED).all()), None)
        if free is None:
            free = np.full(len(forest.codes), UNTOUCHED, np.int32)
            passes.append(free)
        free[members] = index

    def rises_of_pass(group_of: Array) -> Rises:
        def by_group(trees: Trees, visits: Visits) -> Perturbation:
            return forest.permutation(trees, visits)._replace(units=group_of[trees.splits[:, VARIABLE]])

        return loss_rises(forest, by_group, units=len(groups))

    parts = [rises_of_pass(group_of) for group_of in passes]
    sums, squares, users = np.sum([part[:3] for part in parts], axis=0)
    return Rises(sums, squares, users, parts[0].trees)
