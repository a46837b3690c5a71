"""What permuting a variable does to each row, averaged over the trees that left the row out."""

from collections.abc import Iterator

import numpy as np

from forestry.engine.perturbation import UNTOUCHED, Changes, perturb
from forestry.engine.records import VARIABLE, Trees
from forestry.engine.routing import Visits, add_leaves
from forestry.forests.ensemble import Ensemble
from forestry.metrics.tree_errors import row_rises
from forestry.runtime.kernels import Array


def row_importance(forest: Ensemble) -> Array:
    """(variables, rows): the rise in the row's squared error; NaN for a row never out of bag."""
    sums = np.zeros(forest.codes.size)
    for trees, visits, changes, cells in _permuted(forest, np.arange(len(forest.codes))):
        np.add.at(sums, cells, row_rises(forest.response.values, trees, visits, changes))
    with np.errstate(invalid="ignore"):
        return sums.reshape(forest.codes.shape) / forest.out_of_bag_counts


def permuted_predictions(forest: Ensemble, variables: Array) -> Array:
    """(variables, rows, outputs): the out-of-bag predictions with each variable permuted."""
    sums = np.tile(forest.out_of_bag * forest.out_of_bag_counts[:, None], (len(variables), 1))
    for trees, visits, changes, cells in _permuted(forest, variables):
        add_leaves(trees.leaves, changes.leaves, cells, sums)
        add_leaves(-trees.leaves, visits.leaves.take(changes.visits), cells, sums)
    means = sums.reshape(len(variables), -1, sums.shape[1])
    means /= forest.out_of_bag_counts[:, None]
    return means


def _permuted(forest: Ensemble, variables: Array) -> Iterator[tuple[Trees, Visits, Changes, Array]]:
    """Batch by batch, with each change's cell in a flat table of those variables by rows."""
    slots = np.full(len(forest.codes), UNTOUCHED, np.int32)
    slots[variables] = np.arange(len(variables))

    def permute_batch(trees: Trees) -> tuple[Trees, Visits, Changes, Array]:
        visits = forest.visits(trees)
        perturbation = forest.permutation(trees, visits)._replace(units=slots[trees.splits[:, VARIABLE]])
        changes = perturb(trees, forest.codes, visits, perturbation)
        cells = changes.units.view(np.uint32) * np.uint32(forest.codes.shape[1]) + visits.rows.take(changes.visits)
        return trees, visits, changes, cells

    return forest.map_trees(permute_batch, "Permuting")
