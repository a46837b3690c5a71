"""Do trees that were offered the variable predict better than the others (after Fokoue 2015)?"""

import math
from dataclasses import replace

import numpy as np

from forestry.engine.records import Trees, join_trees
from forestry.forests.ensemble import Ensemble, Recipe
from forestry.runtime.kernels import Array

_TREES_PER_VARIABLE = 50  # on average, so that its mean loss has a seventh of the spread of one tree


def subspace_importance(forest: Ensemble) -> dict[str, Array]:
    """The mean out-of-bag loss of all trees, minus that of the trees whose random subset holds the variable."""
    offered = forest.recipe.growth.variables
    trees = max(forest.recipe.trees, math.ceil(_TREES_PER_VARIABLE * len(offered) / _subset_size(offered)))
    grown = replace(forest.recipe, trees=trees, batch_grower=_grow_in_subspaces).grow(forest.seed)
    losses = np.concatenate(list(grown.map_trees(lambda batch: _tree_losses(grown, batch), "Importance")))
    scored = ~np.isnan(losses)
    members = np.array([_subset(offered, seed) for seed in grown.trees.seeds])[scored]
    mean_loss = losses[scored].sum() / max(1, scored.sum())
    excess = np.repeat(losses[scored] - mean_loss, members.shape[1])
    sums = np.bincount(members.ravel(), excess, len(forest.codes))
    counts = np.bincount(members.ravel(), minlength=len(forest.codes))
    return {"importance": -sums / np.maximum(counts, 1)}


def _subset_size(offered: Array) -> int:
    return max(1, min(math.ceil(math.sqrt(len(offered))), len(offered) - 1))


def _subset(offered: Array, seed: int) -> Array:
    return np.random.default_rng(seed).choice(offered, _subset_size(offered), replace=False)


def _grow_in_subspaces(recipe: Recipe, seeds: Array) -> Trees:
    subsets = [_subset(recipe.growth.variables, seed) for seed in seeds]
    growths = [recipe.growth._replace(variables=subset, mtry=len(subset)) for subset in subsets]
    return join_trees([recipe.grow_batch(*pair) for pair in zip(seeds[:, None], growths, strict=True)])


def _tree_losses(forest: Ensemble, trees: Trees) -> Array:
    return forest.response.tree_losses(forest.weights, trees, forest.visits(trees))
