"""Forests for few signals among many variables. Each screens inside a tree's own sample, to stay honest."""

from dataclasses import replace

import numpy as np

from forestry.engine.growing.screening import root_tests
from forestry.engine.records import Trees, join_trees
from forestry.engine.sampling import sampled_rows
from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.importance.permutation import permutation_importance
from forestry.statistics.shadows import with_shadows

# The enriched pool is long enough to tell the weights apart.
_POOL_PER_VARIABLE = 4
_SMALLEST_POOL = 1000
_WEIGHT_RANGE = 0.001, 999  # so that no variable is shut out, and none shuts out the rest

_XRF_REPLICATES = 10  # forests; enough for the rank-sum test to reach its level
_XRF_TREES = 100, 1000
_XRF_OFFERS = 40  # so that each of the variables and their shadows is offered to some 20 roots
_XRF_LEVEL = 0.05  # of both of its tests


def enriched(recipe: Recipe, seeds: Array) -> Trees:
    """Candidates are drawn with weight 1/q - 1, where q is the variable's adjusted p (Amaratunga et al. 2008)."""
    variables = recipe.growth.variables
    trees = []
    size = max(_POOL_PER_VARIABLE * len(variables), _SMALLEST_POOL)
    for seed in seeds[:, None]:
        q_values = ADJUSTMENTS["bh"](_p_values(recipe, _distinct_in_bag(recipe, seed)))
        with np.errstate(divide="ignore", over="ignore"):
            weights = np.cumsum(np.clip(1 / q_values - 1, *_WEIGHT_RANGE))
        # A pool in which each variable is repeated in proportion to its weight.
        marks = np.floor(weights * (size / weights[-1]) + np.random.default_rng(seed).random()).astype(int)
        pool = np.repeat(variables, np.diff(marks, prepend=0))
        trees.append(recipe.grow_batch(seed, recipe.growth._replace(variables=pool)))
    return join_trees(trees)


def xrf(recipe: Recipe, seeds: Array) -> Trees:
    """Keep the variables that beat the best shadow, and draw from the strong and the weak ones (Nguyen et al. 2015).

    Screening is too slow to repeat for every tree, so a batch of trees shares one sample.
    """
    from scipy.stats import mannwhitneyu

    rows = _distinct_in_bag(recipe, seeds[:1])
    variables = recipe.growth.variables
    trees = int(np.clip(_XRF_OFFERS * len(variables) / recipe.growth.mtry, *_XRF_TREES))
    inner = replace(recipe.on_rows(rows), batch_grower=None, threads=1, trees=trees)
    scores = np.array(
        [
            permutation_importance(with_shadows(inner, seed, jointly=False).grow(seed))["importance"]
            for seed in np.random.SeedSequence(seeds[0]).generate_state(_XRF_REPLICATES).tolist()
        ]
    )
    real = scores[:, : len(variables)]
    best_shadow = scores[:, len(variables) :].max(axis=1, keepdims=True)
    kept = np.flatnonzero(np.median(real, axis=0) > best_shadow.min())  # the rest cannot pass the test
    if len(kept):
        rank_sums = mannwhitneyu(real[:, kept], best_shadow, alternative="greater", method="asymptotic")
        kept = kept[rank_sums.pvalue <= _XRF_LEVEL]
    growth = recipe.growth  # if nothing survives, the batch is a plain forest
    if len(kept):
        is_strong = _p_values(recipe, rows)[kept] < _XRF_LEVEL
        strong_first = kept[np.argsort(~is_strong, kind="stable")]
        growth = recipe.on_variables(variables[strong_first]).growth
        growth = growth._replace(strong=0 if is_strong.all() else int(is_strong.sum()))
    return recipe.grow_batch(np.repeat(seeds[:1], len(seeds)), growth)


def _distinct_in_bag(recipe: Recipe, seed: Array) -> Array:
    _, rows = sampled_rows(recipe.sampling, seed, in_bag=True)
    return rows[np.append(True, rows[1:] != rows[:-1])]


def _p_values(recipe: Recipe, rows: Array) -> Array:
    from scipy.special import chdtrc

    statistics, dfs = root_tests(recipe.predictors, recipe.target, recipe.growth, rows).T
    p_values = np.ones(len(dfs))
    telling = (statistics > dfs) & (dfs > 0)  # the others are above 0.3 anyway
    p_values[telling] = chdtrc(dfs[telling], statistics[telling])
    return p_values


SCREENS = {"enriched": enriched, "xrf": xrf}
