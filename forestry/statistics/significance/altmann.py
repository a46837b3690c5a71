"""Refitting with the response parted from all predictors by a permutation (Altmann et al. 2010)."""

import numpy as np

from forestry.errors import ForestryError
from forestry.runtime.kernels import Array
from forestry.statistics.significance.request import Request, Verdict, permute_predictors, pooled_p_values

_FEWEST_REFITS = 100  # as in the paper
_MOST_WORK = 2e10  # rows x candidates x trees x refits; a minute or two of one core
_ROW_WORK = 20  # candidates' worth of work that a row takes to be sampled, split and permuted
_TIE = 1e-9  # rounding must not break a tie


def altmann_test(request: Request) -> Verdict:
    null = request.refit_each(permute_predictors, request.seeds(_default_refits(request)))
    columns = {"null_95": np.quantile(null, 0.95, axis=0)}
    if request.fitted_null:
        return _fitted_verdict(request, null, columns)
    p_values = (1 + (null >= request.importance).sum(axis=0)) / (1 + len(null))
    return Verdict(p_values, 1 / (1 + len(null)), columns, null)


def _default_refits(request: Request) -> int:
    """As many refits as the smallest p needs to survive adjustment."""
    needed = request.draws_to_survive
    if request.refits or request.fitted_null or request.by_max_t or needed <= _FEWEST_REFITS:
        return _FEWEST_REFITS
    recipe = request.forest.recipe
    if needed * recipe.trees * len(recipe.study) * (recipe.growth.mtry + _ROW_WORK) > _MOST_WORK:
        raise ForestryError(
            f"method='altmann' needs {needed:,} refits for one of {len(recipe.growth.variables):,} variables to reach "
            f"an adjusted p of 0.05, which would take long. Use adjust='maxt' or null='fitted', which need "
            f"{_FEWEST_REFITS}, or method='auto', which needs none; or pass refits."
        )
    return needed


def _fitted_verdict(request: Request, null: Array, columns: dict[str, Array]) -> Verdict:
    """P-values from the variables' standardised nulls, pooled to share one shape. No tail is extrapolated."""
    recipe = request.forest.recipe
    scores = np.vstack([request.importance, null])[:, recipe.growth.variables]
    variances = scores.var(axis=0)
    # A variance that is small by chance would make a tail far too long.
    spreads = np.sqrt(np.maximum(variances, variances.mean()))
    scores = (scores - scores.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    p_values = recipe.among_all(pooled_p_values(scores[0], scores[1:]), 1)
    return Verdict(p_values, 1 / (1 + scores[1:].size), columns | {"null": np.full(len(p_values), "pooled")}, null)


def max_t(observed: Array, null: Array) -> Array:
    """Westfall and Young's step-down adjustment, on scores standardised so that no kind of variable dominates."""
    scores = np.vstack([observed, null])
    spreads = np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), np.inf)
    scores = (scores - scores.mean(axis=0)) / spreads
    weakest_first = np.argsort(scores[0])
    largest_so_far = np.maximum.accumulate(scores[:, weakest_first], axis=1)
    stepwise = (largest_so_far >= scores[0, weakest_first] - _TIE).mean(axis=0)
    adjusted = np.empty(len(observed))
    adjusted[weakest_first[::-1]] = np.maximum.accumulate(stepwise[::-1])
    return adjusted
