"""Dropping the least important fifth, again and again (Diaz-Uriarte and Alvarez de Andres 2006)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from forestry.forests.ensemble import Recipe
from forestry.responses.response import Estimate, Response
from forestry.runtime.kernels import Array
from forestry.statistics.importance.permutation import loss_rises
from forestry.statistics.selection.choice import Choice, Criteria

_DROPPED = 0.2
_FIRST_FOREST = 2.5  # times the trees of the later ones, since its ranking must last

Judge = Callable[[Response, Array, Array], Estimate]  # of predictions and weights; its error is what is tolerated


def backward(recipe: Recipe, criteria: Criteria) -> Choice:
    """Ranked once. The smallest set whose out-of-bag error is within a standard error of the best."""
    return _eliminate(recipe, criteria.seed, type(recipe.response).error, rerank=False)


def recursive(recipe: Recipe, criteria: Criteria) -> Choice:
    """Ranked again after every drop. The set with the best out-of-bag AUC, C-index or squared error."""

    def judge(truth: Response, predictions: Array, weights: Array) -> Estimate:
        return Estimate(truth.smooth_error(predictions, weights), 0.0)

    return _eliminate(recipe, criteria.seed, judge, rerank=True)


def _eliminate(recipe: Recipe, seed: int, judge: Judge, rerank: bool) -> Choice:
    forest = replace(recipe, trees=round(_FIRST_FOREST * recipe.trees)).grow(seed)
    first_importance = importance = loss_rises(forest).mean
    kept, last_size, steps = recipe.growth.variables, np.zeros(len(importance), int), []
    while len(kept):
        rows = np.flatnonzero(forest.out_of_bag_counts)
        steps.append((len(kept), *judge(recipe.response.take(rows), forest.out_of_bag[rows], recipe.weights[rows])))
        last_size[kept] = len(kept)
        kept = kept[np.argsort(-importance[kept], kind="stable")][: -max(1, round(_DROPPED * len(kept)))]
        if len(kept):
            forest = recipe.on_variables(kept).grow(seed)
            importance = loss_rises(forest).mean if rerank else importance
    uninformed = recipe.response.uninformed(recipe.weights, len(recipe.study))
    steps.append((0, *judge(recipe.response, uninformed, recipe.weights)))
    sizes, losses, tolerances = np.array(steps).T
    judged = np.nan_to_num(losses, nan=np.inf)  # a resample with one class has no AUC, and then selects nothing
    size = sizes[judged <= judged.min() + np.nan_to_num(tolerances[judged.argmin()]) + 1e-12].min()
    path = {"variables": sizes.astype(int), "optimistic_loss": losses, "chosen": sizes == size}
    return Choice(
        (last_size > 0) & (last_size <= size), {"importance": first_importance, "smallest_set": last_size}, path=path
    )
