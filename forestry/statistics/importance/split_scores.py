"""What each split did to the in-bag rows."""

from typing import NamedTuple

import numpy as np

from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array


class SplitScores(NamedTuple):
    falls: Array  # in impurity
    chi_squares: Array  # of child against response


def split_scores(forest: Ensemble) -> SplitScores:
    score = forest.response.split_scorer(forest.weights, forest.recipe.growth.criterion)
    batches = forest.map_trees(lambda trees: score(trees, forest.visits(trees, in_bag=True)), "Importance")
    return SplitScores(*np.hstack(list(batches)))
