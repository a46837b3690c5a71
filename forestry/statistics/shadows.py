"""Copies of the predictors with their rows permuted, which cannot be related to the response."""

from dataclasses import replace

import numpy as np

from forestry.engine.ensemble import Recipe
from forestry.engine.records import Predictors
from forestry.engine.streams import Purpose, generator


def with_shadows(recipe: Recipe, seed: int, *, jointly: bool, fewest: int = 1) -> Recipe:
    """A recipe for just the variables on offer, then a shadow of each; its mtry is unchanged.

    Permuted `jointly`, shadows keep their correlation. They are repeated until there are `fewest`.
    """
    real = recipe.growth.variables
    sources = np.tile(real, 1 + -(-fewest // len(real)))
    predictors = Predictors(*(array[sources] for array in recipe.predictors))
    rng, shadows = generator(seed, Purpose.SHADOWS), predictors.codes[len(real) :]
    if jointly:
        shadows[:] = shadows.take(rng.permutation(shadows.shape[1]), axis=1)
    else:
        rng.permuted(shadows, axis=1, out=shadows)
    growth = recipe.growth._replace(variables=np.arange(len(sources), dtype=np.uint32))
    return replace(recipe, predictors=predictors, growth=growth)
