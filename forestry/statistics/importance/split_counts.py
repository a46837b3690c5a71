"""How often a variable is split on."""

import numpy as np

from forestry.engine.records import VARIABLE
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array


def split_importance(forest: Ensemble) -> dict[str, Array]:
    return {"importance": per_tree(forest)}


def per_tree(forest: Ensemble, by_split: Array | None = None) -> Array:
    """For each variable, the number of its splits, or the sum of `by_split` over them, in the average tree."""
    return np.bincount(forest.trees.splits[:, VARIABLE], by_split, len(forest.codes)) / len(forest.trees.seeds)
