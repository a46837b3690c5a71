"""Refitting beside permuted copies of all predictors, whose scores are pooled over like variables."""

import math

import numpy as np

from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.statistics.shadows import with_shadows
from forestry.statistics.significance.request import Request, Verdict


def shadow_test(request: Request) -> Verdict:
    recipe = request.forest.recipe
    pools = _pools(recipe)
    typical_pool = np.median(np.bincount(pools)[pools])
    seeds = request.seeds(int(np.clip(math.ceil(20 * len(pools) / typical_pool), 400 / typical_pool, 200)))
    scores = np.array(list(request.refit_each(lambda own, seed: with_shadows(own, seed, jointly=True), seeds)))
    real, shadows = scores[:, : len(pools)].mean(axis=0), scores[:, len(pools) :]
    p_values, smallest = np.ones((2, len(pools)))
    for members in (pools == pool for pool in range(pools.max() + 1)):
        null = np.sort(shadows[:, members], axis=None)
        smallest[members] = 1 / (1 + len(null))
        p_values[members] = (1 + len(null) - np.searchsorted(null, real[members])) / (1 + len(null))
    return Verdict(recipe.among_all(p_values, 1), recipe.among_all(smallest, 1))


def _pools(recipe: Recipe) -> Array:
    """Variables share a null only if alike in kind, number of values, rarity and missingness."""
    traits = []
    for variable in recipe.growth.variables:
        counts = np.bincount(recipe.predictors.codes[variable])
        values, rows = int(np.count_nonzero(counts)), counts.sum()
        is_nominal = recipe.predictors.nominal[variable] and values > 2
        rarity = np.log2(rows / max(1, rows - counts.max()))
        traits.append(
            (
                is_nominal,
                round(2 * np.log2(values if is_nominal else min(values, 8))),
                round(1.5 * rarity),
                round(5 * counts[0] / rows),
            )
        )
    return np.unique(traits, axis=0, return_inverse=True)[1].ravel()
