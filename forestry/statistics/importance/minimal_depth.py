"""How near the root a variable is first split on."""

import numpy as np

from forestry.engine.anatomy import split_depths, split_trees, unit_uses
from forestry.engine.records import VARIABLE
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array


def minimal_depth_importance(forest: Ensemble) -> dict[str, Array]:
    """The `threshold` of chance, minus the mean `depth` of the variable's first split (Ishwaran et al. 2010)."""
    count = len(forest.codes)
    depths = split_depths(forest.trees)
    tree_of = split_trees(forest.trees)
    width = int(depths.max(initial=0)) + 1
    by_depth = np.bincount(tree_of * width + depths, minlength=len(forest.trees.seeds) * width).reshape(-1, width)
    heights = (by_depth > 0).sum(axis=1)  # the depth of an unused variable
    grown = max(1, (heights > 0).sum())
    uses = unit_uses(forest.trees, forest.trees.splits[:, VARIABLE])
    shallowest = np.full(len(uses.units), width, depths.dtype)
    np.minimum.at(shallowest, uses.of_split, depths)
    head_starts = np.bincount(uses.units, heights[uses.trees] - shallowest, count)  # on never being used
    mean_depths = (heights.sum() - head_starts) / grown
    threshold = null_depths(by_depth, len(forest.recipe.growth.variables)).sum() / grown
    return {"importance": threshold - mean_depths, "depth": mean_depths, "threshold": np.full(count, threshold)}


def null_depths(by_depth: Array, variables: int) -> Array:
    """Each tree's expected minimal depth, from its splits at each depth, if variables were chosen at random."""
    still_unused = (1 - 1 / variables) ** np.cumsum(by_depth, axis=1)
    return (still_unused * (by_depth > 0)).sum(axis=1)
