"""Copies of the predictors with their rows permuted, which cannot be related to the response."""

import math
from dataclasses import replace

import numpy as np

from forestry.engine.records import Predictors
from forestry.engine.streams import Purpose, generator
from forestry.forests.ensemble import Recipe


def with_shadows(recipe: Recipe, seed: int, *, jointly: bool, fewest: int = 1) -> Recipe:
    """A recipe for just the variables on offer, then a shadow of each; its mtry is unchanged.

    Permuted `jointly`, shadows keep their correlation. They are repeated until there are `fewest`.
    """
    real = recipe.growth.variables
    shadow_sets = math.ceil(fewest / len(real))
    sources = np.tile(real, 1 + shadow_sets)
    predictors = Predictors(*(array[sources] for array in recipe.study.predictors))
    shadows = predictors.codes[len(real) :]
    shadows[:] = recipe.study.design.permuted(shadows, generator(seed, Purpose.SHADOWS), jointly)
    growth = recipe.growth._replace(variables=np.arange(len(sources), dtype=np.uint32))
    return replace(recipe, study=recipe.study.with_predictors(predictors), growth=growth)
