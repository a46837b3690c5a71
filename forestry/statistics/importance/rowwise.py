"""What permuting a variable does to each row, averaged over the trees that left the row out."""

from collections.abc import Callable

import numpy as np

from forestry.engine.ensemble import Ensemble
from forestry.engine.perturbation import UNTOUCHED, Changes, by_permutation, perturb
from forestry.engine.records import VARIABLE, Trees
from forestry.engine.routing import Visits
from forestry.runtime.kernels import Array
from forestry.statistics.importance.scoring import row_rises

Effect = Callable[[Trees, Visits, Changes], Array]  # (changes, outputs)


def row_importance(forest: Ensemble) -> Array:
    """(variables, rows): the rise in the row's squared error; NaN for a row never out of bag."""

    def rises(trees: Trees, visits: Visits, changes: Changes) -> Array:
        return row_rises(forest.target, trees, visits, changes)[:, None]

    return _mean_effects(forest, np.arange(len(forest.codes)), np.arange(forest.codes.shape[1]), rises, 1)[:, :, 0]


def prediction_shifts(forest: Ensemble, variables: Array, rows: Array) -> Array:
    """(variables, rows, outputs): how far the row's out-of-bag prediction moves."""

    def moves(trees: Trees, visits: Visits, changes: Changes) -> Array:
        return trees.leaves.take(changes.leaves, axis=0) - trees.leaves.take(visits.leaves.take(changes.visits), axis=0)

    return _mean_effects(forest, variables, rows, moves, forest.target.outputs)


def _mean_effects(forest: Ensemble, variables: Array, rows: Array, effect: Effect, outputs: int) -> Array:
    codes = forest.codes
    variable_slots, row_slots = np.full(len(codes), UNTOUCHED, np.int32), np.full(codes.shape[1], UNTOUCHED)
    variable_slots[variables], row_slots[rows] = np.arange(len(variables)), np.arange(len(rows))

    def effects_of_batch(trees: Trees) -> tuple[Array, Array]:
        visits = forest.visits(trees, among=row_slots != UNTOUCHED)
        slots = variable_slots[trees.splits[:, VARIABLE]]
        changes = perturb(trees, codes, visits, by_permutation(trees, visits)._replace(units=slots))
        cells = changes.units * np.int64(len(rows)) + row_slots.take(visits.rows).take(changes.visits)
        return cells, effect(trees, visits, changes)

    sums = np.zeros((outputs, len(variables) * len(rows)))
    for cells, effects in forest.map_trees(effects_of_batch, "Permuting"):
        for output, total in enumerate(sums):
            np.add.at(total, cells, effects[:, output])
    means = sums.reshape(outputs, len(variables), len(rows))
    with np.errstate(invalid="ignore"):
        means /= forest.out_of_bag_counts[rows]
    return means.transpose(1, 2, 0)
