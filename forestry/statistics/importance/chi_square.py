"""Measures from the chi-square of each split, child against response."""

import numpy as np

from forestry.engine.anatomy import split_ancestry, split_depths
from forestry.engine.records import VARIABLE
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.importance.split_counts import per_tree
from forestry.statistics.importance.split_scores import split_scores


def depth_importance(forest: Ensemble) -> dict[str, Array]:
    """Each split's chi-square, halved for each level of its depth, per tree (Chen et al. 2007)."""
    return {"importance": per_tree(forest, split_scores(forest).chi_squares * 0.5 ** split_depths(forest.trees))}


def chi_square_importance(forest: Ensemble) -> dict[str, Array]:
    """The largest chi-square of any split on the variable (Wang et al. 2010). `given` lists that split's ancestors."""
    chi_squares = split_scores(forest).chi_squares
    variables = forest.trees.splits[:, VARIABLE]
    largest = np.zeros(len(forest.codes))
    np.maximum.at(largest, variables, chi_squares)
    best_splits = np.flatnonzero(chi_squares == largest[variables])
    return {"importance": largest, "given": _ancestors(forest, best_splits)}


def _ancestors(forest: Ensemble, splits: Array) -> Array:
    """For the variable of each of these splits, the variables above it, from the root down."""
    variables = forest.trees.splits[:, VARIABLE].tolist()
    parents = split_ancestry(forest.trees)[1].tolist()
    paths = np.full(len(forest.codes), None)
    for split in splits.tolist():
        path = []
        ancestor = parents[split]
        while ancestor >= 0:
            path.append(variables[ancestor])
            ancestor = parents[ancestor]
        paths[variables[split]] = path[::-1]
    return paths
