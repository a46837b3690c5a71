"""Refitting beside permuted copies of all predictors, whose scores are pooled over similar variables."""

import math
from functools import partial

import numpy as np

from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.statistics.shadows import with_shadows
from forestry.statistics.significance.request import Request, Verdict, pooled_p_values

_FEWEST_NULL_SCORES = 400  # in a typical pool, so that 20 lie beyond its upper 5%
_MOST_REFITS = 200
_MANY_VALUES = 8  # beyond so many, further cuts hardly change a continuous variable's null


def shadow_test(request: Request) -> Verdict:
    recipe = request.forest.recipe
    pools = _pools(recipe)
    typical_pool = np.median(np.bincount(pools)[pools])
    wanted = max(request.draws_to_survive, _FEWEST_NULL_SCORES)
    seeds = request.seeds(min(math.ceil(wanted / typical_pool), _MOST_REFITS))
    scores = request.refit_each(partial(with_shadows, jointly=True), seeds)
    real, shadows = np.hsplit(scores, 2)
    means = real.mean(axis=0)
    p_values = np.ones(len(pools))
    smallest = np.ones(len(pools))
    for pool in range(pools.max() + 1):
        members = pools == pool
        null = shadows[:, members]
        p_values[members] = pooled_p_values(means[members], null)
        smallest[members] = 1 / (1 + null.size)
    return Verdict(recipe.among_all(p_values, 1), recipe.among_all(smallest, 1))


def _pools(recipe: Recipe) -> Array:
    """Variables share a null only if alike in kind, number of values, rarity and missingness."""
    traits = [_traits(recipe.predictors.codes[j], recipe.predictors.nominal[j]) for j in recipe.growth.variables]
    return np.unique(traits, axis=0, return_inverse=True)[1].ravel()


def _traits(codes: Array, is_nominal: bool) -> tuple[bool, int, int, int]:
    """A variable's kind, number of values, rarity and missing share, in steps of 1.4 times, 1.6 times and a fifth."""
    counts = np.bincount(codes)
    values = int(np.count_nonzero(counts))
    is_nominal = is_nominal and values > 2
    telling_values = values if is_nominal else min(values, _MANY_VALUES)
    rarity = np.log2(len(codes) / max(1, len(codes) - counts.max()))
    missing_share = counts[0] / len(codes)
    return is_nominal, round(2 * np.log2(telling_values)), round(1.5 * rarity), round(5 * missing_share)
