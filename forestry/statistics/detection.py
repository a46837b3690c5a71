"""Whether a variable's missing values lie below a limit of detection. The response has no part in it."""

import numpy as np

from forestry.regression.rank_scores import normal_scores
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import BLOCK_CELLS, blocks
from forestry.study.study import Study
from forestry.terms.rules import RowsOf

_MANY_VALUES = 20  # with fewer, and most of them tied, a variable is a grade or a genotype
_FEWEST_KNOWN = 4
_ROUNDS = 50
_MOST_COMPARED = 500  # rows, which show whether faint variables have more nulls
_PRIOR_LOG_ODDS = -3.0  # that they do
_ABUNDANT = 0.67  # a quantile of the variables' medians
_MOST_LOST = 0.25  # the share of an abundant variable's values that a limit could hide


def chances_below_limit(study: Study, variables: Array) -> Array:
    """For every predictor, by how much its nulls are likelier to be its lowest values than not.

    A sharp limit cuts off a variable's lower tail. A blurred one shows only across the table.
    """
    predictors = study.predictors
    chances = np.zeros(len(predictors.codes))
    variables = variables[study.measured[variables]].astype(int)
    if not predictors.incomplete[variables].any():
        return chances
    known = np.count_nonzero(predictors.codes, axis=1)[variables]
    is_fine = predictors.levels[variables] >= np.clip(known / 2, _FEWEST_KNOWN, _MANY_VALUES)
    if len(incomplete := variables[is_fine & (known < len(study))]):
        parts = blocks(len(incomplete), BLOCK_CELLS / len(study))
        truncated = _posteriors(np.concatenate([_evidence(study.values.of(incomplete[part])) for part in parts]))
        by_level = _chances_by_level(study, variables[is_fine], known[is_fine])
        chances[incomplete] = np.maximum(truncated, by_level[known[is_fine] < len(study)])
    return np.clip(2 * chances - 1, 0, 1)


def _chances_by_level(study: Study, variables: Array, known: Array) -> Array:
    """By the rank correlation of the variables' medians with how often they are known."""
    from scipy.special import expit

    rows = np.arange(0, len(study), 1 + len(study) // _MOST_COMPARED)
    parts = (
        RowsOf(study.values, rows).of(variables[part]) for part in blocks(len(variables), BLOCK_CELLS / len(study))
    )
    medians = np.concatenate([np.ma.median(np.ma.masked_invalid(part), axis=1).filled(0) for part in parts])
    levels, detections = normal_scores(medians), normal_scores(known)
    z = (levels - levels.mean()) @ detections / np.sqrt(len(levels) * levels.var() * detections.var() + 1e-9)
    was_not_assayed = (medians > np.quantile(medians, _ABUNDANT)) & (known < (1 - _MOST_LOST) * len(study))
    return expit(max(z, 0) ** 2 / 2 + _PRIOR_LOG_ODDS) * ~was_not_assayed


def with_undetected_filled(values: Array) -> Array:
    """(variables, rows), with each one's nulls at their mean by regression on order statistics (Helsel 2012)."""
    from scipy.special import ndtri

    ordered = np.sort(np.where(np.isfinite(values), values, -np.inf))
    is_known = np.isfinite(ordered)
    scores = ndtri((np.arange(values.shape[1]) + 0.5) / values.shape[1])
    known, lost = (np.ma.array(np.broadcast_to(scores, values.shape), mask=mask) for mask in (~is_known, is_known))
    observed = np.ma.array(ordered, mask=~is_known)
    slopes = (known.anom(axis=1) * observed).sum(axis=1) / (known.anom(axis=1) ** 2).sum(axis=1)
    fills = observed.mean(axis=1) + slopes * (lost.mean(axis=1) - known.mean(axis=1))
    least = observed.min(axis=1)
    fills = np.clip(fills, np.where(least > 0, least / 2, -np.inf), least)  # a line through skewed amounts ends below 0
    return np.where(np.isfinite(values), values, np.ma.filled(fills, np.nan)[:, None])


def _evidence(values: Array) -> Array:
    """For each of (variables, rows), the log likelihood ratio of a truncated normal or lognormal to a whole one."""
    from scipy.special import ndtri

    values = np.where(np.isfinite(values), values, np.nan)
    is_positive = np.nanmin(values, axis=1) > 0
    logs = np.log(np.where(is_positive[:, None], values, np.abs(values) + 1))
    known = np.isfinite(values).sum(axis=1)
    limits = ndtri(1 - known / values.shape[1])
    whole, cut = _log_likelihoods(values, known, limits)
    of_logs = _log_likelihoods(logs, known, limits) - np.where(is_positive, np.nansum(logs, axis=1), np.inf)
    return np.nan_to_num(np.maximum(cut, of_logs[1]) - np.maximum(whole, of_logs[0])) - 1  # as in AIC, for the limit


def _log_likelihoods(values: Array, known: Array, limits: Array) -> Array:
    """At their maxima: of a whole normal, and of one whose least value stands at the standard deviate `limits`."""
    from scipy.special import log_ndtr

    above = values - np.nanmin(values, axis=1, keepdims=True)
    means, squares = np.nanmean(above, axis=1), np.nanmean(above**2, axis=1) + 1e-300
    whole = -np.log(np.maximum(squares - means**2, 1e-300)) / 2 - 0.5
    precisions = (np.sqrt((limits * means) ** 2 + 4 * squares) - limits * means) / (2 * squares)
    deviates = squares * precisions**2 + 2 * limits * means * precisions + limits**2
    return known * np.array([whole, np.log(precisions) - deviates / 2 - log_ndtr(-limits)])


def _posteriors(evidence: Array) -> Array:
    """The share of truncated variables is estimated by EM, with one further variable whose nulls are at random."""
    from scipy.special import expit, logit

    posteriors = np.full(len(evidence), 0.5)
    for _ in range(_ROUNDS):
        posteriors = expit(evidence + logit((posteriors.sum() + 0.1) / (len(evidence) + 1)))
    return posteriors
