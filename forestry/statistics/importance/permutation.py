"""Breiman's out-of-bag permutation importance."""

import numpy as np

from forestry.engine.ensemble import Ensemble
from forestry.engine.perturbation import perturb, shuffled_rows
from forestry.engine.records import Trees
from forestry.runtime.kernels import Array


def permutation_importance(forest: Ensemble) -> Array:
    """The mean rise in a tree's out-of-bag squared error when the variable is permuted."""
    codes = forest.predictors.codes

    def sum_batch(trees: Trees) -> Array:
        visits = forest.out_of_bag_visits(trees)
        changes = perturb(trees, codes, visits, shuffled_rows(visits, trees.seeds))
        y, sizes = forest.target.values.take(visits.rows), np.diff(visits.starts)
        changed = changes.visits.astype(np.intp)
        rises = _squared_errors(trees.leaves, changes.leaves, y[changed])
        rises -= _squared_errors(trees.leaves, visits.leaves, y)[changed]
        return np.bincount(changes.variables, rises / np.repeat(sizes, sizes)[changed], len(codes))

    return np.asarray(sum(forest.map_trees(sum_batch, "Importance"))) / len(forest.trees.seeds)


def _squared_errors(leaves: Array, reached: Array, y: Array) -> Array:
    if leaves.shape[1] == 1:
        return (leaves[:, 0].take(reached) - y) ** 2
    # Half the sum over classes, which for two classes would be the line above.
    return ((leaves**2).sum(axis=1).take(reached) + 1) / 2 - leaves[reached, y.astype(np.intp)]
