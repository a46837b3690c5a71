"""Standard errors from refits on subsamples (Ishwaran and Lu 2019), by the delete-d jackknife."""

import math

import numpy as np

from forestry.forests.ensemble import Recipe
from forestry.statistics.significance.request import SMALLEST_FITTED_P, Request, Verdict

_REFITS = 100


def subsample_test(request: Request) -> Verdict:
    from scipy.special import ndtr, ndtri

    recipe = request.forest.recipe
    units = recipe.study.design.unit_count
    parts = round(math.e * max(1, math.sqrt(units / 1000)))  # a subsample is one of so many

    def subsample(own: Recipe, seed: int) -> Recipe:
        return own.on_rows(np.flatnonzero(own.study.folds(parts, seed) == 0))

    scores = np.array(list(request.refit_each(subsample, request.seeds(_REFITS))))
    errors = np.sqrt(((scores - request.importance) ** 2).mean(axis=0) / (parts - 1))
    p_values = ndtr(np.divide(-request.importance, errors, np.full(len(errors), np.inf), where=errors > 0))
    margins = ndtri(0.975) * errors
    columns = {"std_error": errors, "conf_low": request.importance - margins, "conf_high": request.importance + margins}
    return Verdict(np.maximum(p_values, SMALLEST_FITTED_P), SMALLEST_FITTED_P, columns)
