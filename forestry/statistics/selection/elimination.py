"""Dropping the least important fifth, again and again (Diaz-Uriarte and Alvarez de Andres 2006)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from forestry.forests.ensemble import Ensemble, Recipe
from forestry.responses.response import MeanError, Response
from forestry.runtime.kernels import Array
from forestry.statistics.importance.permutation import loss_rises
from forestry.statistics.selection.choice import Choice, Criteria

_DROPPED = 0.2  # as in the paper
_FIRST_FOREST = 2.5  # times the trees of the later ones, since its ranking must last: the paper's 5,000 to 2,000
_TIE = 1e-12  # of the loss; rounding must not break a tie

Judge = Callable[[Response, Array, Array], MeanError]  # of predictions and weights; its error is what is tolerated


def backward(recipe: Recipe, criteria: Criteria) -> Choice:
    """Rank the variables once, and keep the smallest set whose out-of-bag error is within an SE of the best."""
    return _eliminate(recipe, criteria.seed, type(recipe.response).error, rerank=False)


def recursive(recipe: Recipe, criteria: Criteria) -> Choice:
    """Rank again after every drop, and keep the set with the best out-of-bag AUC, C-index or squared error."""

    def judge(truth: Response, predictions: Array, weights: Array) -> MeanError:
        return MeanError(truth.smooth_error(predictions, weights), 0.0)

    return _eliminate(recipe, criteria.seed, judge, rerank=True)


def _eliminate(recipe: Recipe, seed: int, judge: Judge, rerank: bool) -> Choice:
    forest = replace(recipe, trees=round(_FIRST_FOREST * recipe.trees)).grow(seed)
    first_importance = importance = loss_rises(forest).mean
    kept = recipe.growth.variables
    smallest_set = np.zeros(len(importance), int)  # that holds each variable
    steps = []
    while len(kept):
        steps.append((len(kept), *_out_of_bag_loss(forest, judge)))
        smallest_set[kept] = len(kept)
        ranked = kept[np.argsort(-importance[kept], kind="stable")]
        kept = ranked[: -max(1, round(_DROPPED * len(kept)))]
        if len(kept):
            forest = recipe.on_variables(kept).grow(seed)
            importance = loss_rises(forest).mean if rerank else importance
    uninformed = recipe.response.uninformed(recipe.weights, len(recipe.study))
    steps.append((0, *judge(recipe.response, uninformed, recipe.weights)))
    sizes, losses, tolerances = np.array(steps).T
    size = sizes[_are_tolerable(losses, tolerances)].min()
    return Choice(
        selected=(smallest_set > 0) & (smallest_set <= size),
        evidence={"importance": first_importance, "smallest_set": smallest_set},
        path={"variables": sizes.astype(int), "optimistic_loss": losses, "chosen": sizes == size},
    )


def _out_of_bag_loss(forest: Ensemble, judge: Judge) -> MeanError:
    rows = np.flatnonzero(forest.out_of_bag_counts)
    if len(rows) == 0:
        return MeanError(np.nan, np.nan)
    return judge(forest.response.take(rows), forest.out_of_bag[rows], forest.weights[rows])


def _are_tolerable(losses: Array, tolerances: Array) -> Array:
    losses = np.nan_to_num(losses, nan=np.inf)  # a resample with one class has no AUC, and then selects nothing
    best = losses.argmin()
    return losses <= losses[best] + np.nan_to_num(tolerances[best]) + _TIE * abs(losses[best])
