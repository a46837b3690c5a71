"""Does the forest predict out-of-bag rows worse without the variable?

This finds what a test of one variable at a time cannot: interactions, and effects that stronger ones mask.
"""

import numpy as np

from forestry.engine.ensemble import Ensemble
from forestry.engine.streams import Purpose, generator
from forestry.runtime.kernels import Array
from forestry.statistics.importance.rowwise import prediction_shifts
from forestry.statistics.performance import as_outputs

_MOST_VARIABLES = 200  # the most important ones; the rest get p = 1, which is always valid
_MOST_CELLS = 2**23  # rows x variables x outputs; beyond that, a random sample of rows


def reliance_test(forest: Ensemble, importance: Array) -> Array:
    """One-sided p-values for the rise in each row's out-of-bag error when a variable is permuted."""
    from scipy.special import ndtr

    p_values, target = np.ones(len(importance)), forest.target
    tested = np.argsort(-importance, kind="stable")[: min(_MOST_VARIABLES, (importance > 0).sum())]
    if len(tested) == 0:
        return p_values
    rows = generator(forest.seed, Purpose.SIGNIFICANCE).permutation(np.flatnonzero(forest.out_of_bag_counts))
    rows = rows[: _MOST_CELLS // (len(tested) * target.outputs)]
    y, predictions, shifts = as_outputs(target)[rows], forest.out_of_bag[rows], prediction_shifts(forest, tested, rows)
    if target.is_survival:  # a line puts risks on the scale of the log-rank scores
        centred = predictions - predictions.mean()
        slope = max(0, (centred * y).sum()) / max((centred**2).sum(), 1e-300)
        predictions, shifts = y.mean() + slope * centred, slope * shifts
    rises = (shifts * (shifts - 2 * (y - predictions))).sum(axis=2) * target.weights[rows]
    if forest.recipe.clusters is not None:
        rises = np.array([np.bincount(forest.recipe.clusters[rows], rise) for rise in rises])
    # Every row helps to predict every other, which can double the variance of the sum, but no more.
    spread = np.sqrt(2 * (rises**2).sum(axis=1))
    p_values[tested] = ndtr(np.divide(-rises.sum(axis=1), spread, np.full(len(tested), np.inf), where=spread > 0))
    return p_values
