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
    chi_squares, variables = split_scores(forest).chi_squares, forest.trees.splits[:, VARIABLE]
    largest = np.zeros(len(forest.codes))
    np.maximum.at(largest, variables, chi_squares)
    given, parents = np.full(len(largest), None), split_ancestry(forest.trees)[1].tolist()
    best, variables = np.flatnonzero(chi_squares == largest[variables]).tolist(), variables.tolist()
    for split in best:
        given[variables[split]] = path = list[int]()
        while (split := parents[split]) >= 0:
            path.insert(0, variables[split])
    return {"importance": largest, "given": given}
