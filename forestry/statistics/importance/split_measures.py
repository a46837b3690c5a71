"""Measures that are read off the splits: their number, their falls in impurity and their chi-squares.

Under CART they favour variables with many cuts, unless corrected.
"""

from typing import NamedTuple

import numpy as np

from forestry.engine.anatomy import split_ancestry, split_depths
from forestry.engine.records import VARIABLE
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.shadows import with_shadows


class _SplitScores(NamedTuple):
    """What each split did to the in-bag rows."""

    falls: Array  # in impurity
    chi_squares: Array  # of child against response


def _split_scores(forest: Ensemble) -> _SplitScores:
    score = forest.response.split_scorer(forest.weights, forest.recipe.growth.criterion)
    batches = forest.map_trees(lambda trees: score(trees, forest.visits(trees, in_bag=True)), "Importance")
    return _SplitScores(*np.hstack(list(batches)))


def split_importance(forest: Ensemble) -> dict[str, Array]:
    return {"importance": _per_tree(forest)}


def _per_tree(forest: Ensemble, by_split: Array | None = None) -> Array:
    """For each variable, the number of its splits, or the sum of `by_split` over them, in the average tree."""
    return np.bincount(forest.trees.splits[:, VARIABLE], by_split, len(forest.codes)) / len(forest.trees.seeds)


def impurity_importance(forest: Ensemble) -> dict[str, Array]:
    """The fall in impurity, weighted by the rows in the node, per tree."""
    return {"importance": _per_tree(forest, _split_scores(forest).falls)}


def corrected_impurity_importance(forest: Ensemble) -> dict[str, Array]:
    """The variable's impurity importance minus its shadow's, in a forest grown on both (Nembrini et al. 2018)."""
    shadowed = with_shadows(forest.recipe, forest.seed, jointly=True).grow(forest.seed)
    real, shadow = np.split(impurity_importance(shadowed)["importance"], 2)
    return {"importance": forest.recipe.among_all(real - shadow)}


def depth_importance(forest: Ensemble) -> dict[str, Array]:
    """Each split's chi-square, halved for each level of its depth, per tree (Chen et al. 2007)."""
    return {"importance": _per_tree(forest, _split_scores(forest).chi_squares * 0.5 ** split_depths(forest.trees))}


def chi_square_importance(forest: Ensemble) -> dict[str, Array]:
    """The largest chi-square of any split on the variable (Wang et al. 2010). `given` lists that split's ancestors."""
    chi_squares = _split_scores(forest).chi_squares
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
