"""Refitting with the response permuted (Altmann et al. 2010)."""

from dataclasses import replace

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.statistics.significance.request import SMALLEST_FITTED_P, Request, Verdict

_REFITS = 100


def altmann_test(request: Request) -> Verdict:
    null = np.array(list(request.refit_each(_permute_response, request.seeds(_REFITS))))
    p_values, smallest = (1 + (null >= request.importance).sum(axis=0)) / (1 + len(null)), 1 / (1 + len(null))
    columns = {"null_95": np.quantile(null, 0.95, axis=0)}
    if not request.fitted_null:
        return Verdict(p_values, smallest, columns, null)
    laws, tails = _fitted_tails(null, request.importance)
    is_fitted = laws != "empirical"
    p_values = np.where(is_fitted, np.maximum(tails, SMALLEST_FITTED_P), p_values)
    return Verdict(p_values, np.where(is_fitted, SMALLEST_FITTED_P, smallest), columns | {"null": laws}, null)


def _permute_response(recipe: Recipe, seed: int) -> Recipe:
    return replace(recipe, study=recipe.study.with_response_permuted(generator(seed, Purpose.SIGNIFICANCE)))


def _fitted_tails(null: Array, observed: Array) -> tuple[Array, Array]:
    """For each variable, the law that fits its null scores best, if Kolmogorov and Smirnov accept it, and its tail."""
    from scipy.special import gammaincc, ndtr

    def tails(scores: Array, variances: Array) -> Array:
        log_variances, positive = np.log1p(variances / means**2), np.maximum(scores, 0)
        return np.array(
            [
                ndtr((means - scores) / np.sqrt(variances)),
                ndtr((np.log(means) - log_variances / 2 - np.log(positive)) / np.sqrt(log_variances)),
                gammaincc(means**2 / variances, positive * means / variances),
            ]
        )

    means, variances, count = null.mean(axis=0), null.var(axis=0), len(null)
    with np.errstate(all="ignore"):  # a law that cannot hold the scores comes out as NaN
        steps = (count - 0.5 - np.arange(count)[:, None]) / count
        distances = np.nan_to_num(np.abs(tails(np.sort(null, axis=0), variances) - steps).max(axis=1), nan=1)
        distances[1:, null.min(axis=0) <= 0] = 1
        # A variance that is small by chance would make a tail far too thin.
        best, fitted = distances.argmin(axis=0), tails(observed, np.maximum(variances, variances.mean()))
    accepted = (distances.min(axis=0) + 0.5 / count < 1.36 / np.sqrt(count)) & (variances > 0)
    laws = np.where(accepted, np.array(["normal", "log-normal", "gamma"])[best], "empirical")
    return laws, fitted[best, np.arange(len(best))]


def max_t(observed: Array, null: Array) -> Array:
    """Westfall and Young's step-down adjustment, on scores standardised so that no kind of variable dominates."""
    scores = np.vstack([observed, null])
    scores = (scores - scores.mean(axis=0)) / np.where(np.ptp(scores, axis=0) > 0, scores.std(axis=0), np.inf)
    order = np.argsort(scores[0])
    largest_so_far = np.maximum.accumulate(scores[:, order], axis=1)
    adjusted = np.empty(len(observed))
    adjusted[order] = np.maximum.accumulate((largest_so_far >= scores[0, order] - 1e-9).mean(axis=0)[::-1])[::-1]
    return adjusted
