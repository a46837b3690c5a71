"""Permutation importance on held-out halves, whose null distribution is symmetric (Janitza et al. 2018)."""

from dataclasses import replace

import numpy as np

from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.importance.permutation import loss_rises


def holdout_importance(forest: Ensemble) -> dict[str, Array]:
    folds = forest.study.folds(2, forest.seed)
    halves = [forest.recipe.on_rows(np.flatnonzero(folds == half)) for half in (0, 1)]
    scores = []
    for training, held_out in (halves, halves[::-1]):
        grown = training.grow(forest.seed)
        # With a share of 0, every row of the other half counts as out of bag.
        scores.append(loss_rises(replace(grown, recipe=replace(held_out, share=0.0))).mean)
    return {"importance": np.mean(scores, axis=0)}
