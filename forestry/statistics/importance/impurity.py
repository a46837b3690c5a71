"""The fall in impurity at a variable's splits. Under CART it favours many cuts, unless corrected."""

import numpy as np

from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.importance.split_counts import per_tree
from forestry.statistics.importance.split_scores import split_scores
from forestry.statistics.shadows import with_shadows


def impurity_importance(forest: Ensemble) -> dict[str, Array]:
    """The fall in impurity, weighted by the rows in the node, per tree."""
    return {"importance": per_tree(forest, split_scores(forest).falls)}


def corrected_impurity_importance(forest: Ensemble) -> dict[str, Array]:
    """The variable's impurity importance less its shadow's, in a forest grown on both (Nembrini et al. 2018)."""
    shadowed = with_shadows(forest.recipe, forest.seed, jointly=True).grow(forest.seed)
    real, shadow = np.split(impurity_importance(shadowed)["importance"], 2)
    return {"importance": forest.recipe.among_all(real - shadow)}
