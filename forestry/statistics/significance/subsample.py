"""Standard errors from refits on subsamples (Ishwaran and Lu 2019), by the delete-d jackknife."""

import math

import numpy as np

from forestry.forests.ensemble import Recipe
from forestry.statistics.significance.request import SMALLEST_FITTED_P, Request, Verdict

_REFITS = 100  # as in the paper
_MANY_UNITS = 1000  # up to so many, a subsample has about 1/e of them; beyond, it grows with their root


def subsample_test(request: Request) -> Verdict:
    from scipy.special import ndtr, ndtri

    units = request.forest.study.design.unit_count
    parts = round(math.e * max(1, math.sqrt(units / _MANY_UNITS)))  # a subsample is one of so many

    def subsample(recipe: Recipe, seed: int) -> Recipe:
        return recipe.on_rows(np.flatnonzero(recipe.study.folds(parts, seed) == 0))

    importance = request.importance
    scores = request.refit_each(subsample, request.seeds(_REFITS))
    errors = np.sqrt(((scores - importance) ** 2).mean(axis=0) / (parts - 1))
    z = np.divide(importance, errors, np.full(len(errors), -np.inf), where=errors > 0)
    margins = ndtri(0.975) * errors
    columns = {"std_error": errors, "conf_low": importance - margins, "conf_high": importance + margins}
    return Verdict(np.maximum(ndtr(-z), SMALLEST_FITTED_P), SMALLEST_FITTED_P, columns)
