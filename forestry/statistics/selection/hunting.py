"""Variable hunting (Ishwaran et al. 2010), for far more variables than a tree has splits."""

import math
from dataclasses import replace

import numpy as np

from forestry.engine.streams import Purpose, generator, spawn_seeds
from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_refits
from forestry.statistics.importance.minimal_depth import minimal_depth_importance
from forestry.statistics.importance.permutation import group_rises, loss_rises
from forestry.statistics.selection.choice import Choice, Criteria

# The first three are the defaults of the authors' R package.
_HUNTS = 50
_FOLDS = 5  # a hunt sees all but one
_DRAWN_ONE_IN = 5
_FEWEST_DRAWS = 20  # a fifth of few variables would leave nothing to choose from
_PILOT_TREES = 100  # its importance only weights the draws


def hunting(recipe: Recipe, criteria: Criteria) -> Choice:
    """The variables most often caught, as many as a hunt catches on average."""
    seeds = spawn_seeds(criteria.seed, Purpose.SELECTION, _HUNTS).tolist()
    catches = list(run_refits(lambda seed: _hunt(replace(recipe, threads=1), seed), seeds, recipe.threads, "Hunting"))
    shares = np.bincount(np.concatenate(catches), minlength=len(recipe.predictors.codes)) / _HUNTS
    mean_catch = math.ceil(sum(map(len, catches)) / _HUNTS)
    selected = np.zeros(len(shares), bool)
    selected[np.argsort(-shares, kind="stable")[:mean_catch]] = True
    return Choice(selected, {"caught": shares})


def _hunt(recipe: Recipe, seed: int) -> Array:
    recipe = recipe.on_rows(np.flatnonzero(recipe.study.folds(_FOLDS, seed)))
    pilot = replace(recipe, trees=_PILOT_TREES).grow(seed)
    weights = np.maximum(loss_rises(pilot).mean, 0)
    if not weights.any():
        return np.zeros(0, int)
    draws = max(_FEWEST_DRAWS, len(recipe.growth.variables) // _DRAWN_ONE_IN)
    drawn = np.unique(generator(seed, Purpose.SELECTION).choice(len(weights), draws, p=weights / weights.sum()))
    forest = recipe.on_variables(drawn).grow(seed)
    margins = minimal_depth_importance(forest)["importance"]
    ranked = drawn[np.argsort(-margins[drawn], kind="stable")]
    size = max(2, int((margins[drawn] >= 0).sum()))
    joint_importance = group_rises(forest, [ranked[:size]]).mean[0]
    while size < len(ranked):
        with_next = group_rises(forest, [ranked[: size + 1]]).mean[0]
        if with_next <= joint_importance:
            break
        joint_importance = with_next
        size += 1
    return ranked[:size]
