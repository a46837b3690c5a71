"""The mean size of a variable's out-of-bag Shapley values (Lundberg et al. 2020)."""

import numpy as np

from forestry.engine.streams import subsample
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.shapley import MEAN_ROWS, Explainer, rescaled


def shapley_importance(forest: Ensemble) -> dict[str, Array]:
    """The mean absolute Shapley value over the rows and, with many classes, over those."""
    explainer = Explainer(forest)
    sums = np.zeros(len(explainer.variables))
    total_weight = 0.0
    rows = np.sort(subsample(np.flatnonzero(forest.out_of_bag_counts), MEAN_ROWS, forest.seed))
    for block in explainer.out_of_bag(rows):
        totals = forest.scaled(block.baselines + block.contributions.sum(axis=1)) - forest.scaled(block.baselines)
        by_row = zip(block.rows, rescaled(block.contributions, totals), strict=True)
        for row, contributions in by_row:  # so that blocks change no bit
            sums += forest.weights[row] * np.abs(contributions).mean(axis=1)
            total_weight += forest.weights[row]
    importance = np.zeros(len(forest.codes))
    importance[explainer.variables] = sums / total_weight if total_weight else np.nan
    return {"importance": importance}
