"""How often each variable is chosen."""

import numpy as np

from forestry.engine.ensemble import Ensemble
from forestry.engine.records import VARIABLE
from forestry.runtime.kernels import Array


def split_importance(forest: Ensemble) -> Array:
    """Splits on the variable, per tree."""
    counts = np.bincount(forest.trees.splits[:, VARIABLE], minlength=len(forest.predictors.codes))
    return counts / len(forest.trees.seeds)
