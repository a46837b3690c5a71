"""The negative scores, mirrored, as the null distribution (Janitza et al. 2018)."""

import numpy as np

from forestry.errors import ForestryError
from forestry.statistics.significance.request import FEWEST_DRAWS, Request, Verdict, permute_predictors, pooled_p_values

_FEWEST_NULL_SCORES = 50  # fewer cannot place the null's upper 5%


def janitza_test(request: Request) -> Verdict:
    """There are no more mirrored scores than variables, too few for a p that survives adjustment.

    So a score beyond them all is set among those of all variables in some refits on permuted predictors.
    """
    variables = request.forest.recipe.growth.variables
    scores = request.importance[variables]
    if (scores < 0).sum() < _FEWEST_NULL_SCORES:
        raise ForestryError(
            f"method='janitza' needs {_FEWEST_NULL_SCORES} variables with negative importance to stand for the null, "
            f"and there are {(scores < 0).sum()}. Use method='auto'."
        )
    mirrored = np.concatenate([scores[scores <= 0], -scores[scores < 0]])
    p_values = pooled_p_values(request.importance, mirrored)
    permuted = request.refit_each(permute_predictors, request.seeds(FEWEST_DRAWS))[:, variables]
    is_beyond = request.importance > mirrored.max()
    p_values[is_beyond] = np.minimum(p_values, pooled_p_values(request.importance, permuted))[is_beyond]
    return Verdict(p_values, 1 / (1 + max(permuted.size, mirrored.size)))
