"""The negative scores, mirrored, as the null distribution (Janitza et al. 2018)."""

import numpy as np

from forestry.errors import ForestryError
from forestry.statistics.significance.request import Request, Verdict

_FEWEST_NULL_SCORES = 50


def janitza_test(request: Request) -> Verdict:
    scores = request.importance[request.forest.recipe.growth.variables]
    null = np.sort(np.concatenate([scores[scores <= 0], -scores[scores < 0]]))
    if (scores < 0).sum() < _FEWEST_NULL_SCORES:
        raise ForestryError(
            f"method='janitza' needs {_FEWEST_NULL_SCORES} variables with negative importance to stand for the null, "
            f"and there are {(scores < 0).sum()}. Use method='auto'."
        )
    return Verdict((1 + len(null) - np.searchsorted(null, request.importance)) / (1 + len(null)), 1 / (1 + len(null)))
