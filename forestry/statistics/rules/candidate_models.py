"""The candidate models that a tuned lasso can be shortened to, and the choice among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.statistics.rules.folds import Folds
from forestry.statistics.rules.penalty_choice import Tuned
from forestry.statistics.rules.shortening import shorten
from forestry.statistics.rules.working_set import WorkingSet
from forestry.terms.linear_predictor import RuleModel

_SIZES = 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 20, 25, 30, 40, 50, 65, 80, 100, 130, 160, 200, 250, 300, 400

# These were chosen on the ordinary sets of docs/benchmarks.md.
_CHI_SQUARE_PER_TERM = 4  # what a plain term must gain beyond luck
_NEGLIGIBLE = 0.001  # and this share of the loss besides, which matters with many rows
_TERMS_PER_COMPLEXITY = 0.5  # a cut, a knot or a further condition makes a term dearer
_MOST_CONCEDED = 0.04  # the share of the loss that a shorter model may cost in all


class CandidateModel(NamedTuple):
    """One size and relaxation of the rule model, fitted in each fold and on all rows."""

    fits: Sequence[WorkingSet]
    model: RuleModel  # on all rows
    losses: Array  # held out, by unit
    risks: Array  # by unit; their mean is the loss expected on new rows
    size: int  # its terms, without those of covariates
    length: float  # in plain terms; 0 if none was chosen


def empty_model(folds: Folds, tuned: Tuned) -> CandidateModel:
    """The model with only the forced terms."""
    return _candidate_model(folds, tuned, [lasso.first_fit for lasso in tuned.lassos])


def shortened_models(folds: Folds, tuned: Tuned) -> list[CandidateModel]:
    """For each size, a shrunken model and a relaxed one."""
    paths = tuned.paths
    longest = paths[-1][-1].fit.size
    room = folds.problem.settings.max_terms - folds.problem.size(folds.fixed_models[-1])
    sizes = sorted({size for size in (*_SIZES, room, longest) if 0 < size <= longest})
    by_fold = folds.each(lambda job: list(shorten(*job, sizes)), list(zip(tuned.lassos, paths, strict=True)))
    tried = []
    for place in range(len(by_fold[-1])):
        shortened = [by_size[min(place, len(by_size) - 1)] for by_size in by_fold]
        shrunken = _candidate_model(folds, tuned, [each.shrunken for each in shortened])
        relaxed = _candidate_model(folds, tuned, [each.relaxed for each in shortened])
        # What shortening costs has two estimates, one held out but noisy and one steady but trusting the lasso.
        held_out_cost = shrunken.losses - tuned.losses
        steady_cost = np.mean([each.distance for each in shortened[:-1]])
        to_their_mean = (steady_cost - held_out_cost) / 2
        tried += [candidate._replace(risks=candidate.losses + to_their_mean) for candidate in (shrunken, relaxed)]
    return tried


def _candidate_model(folds: Folds, tuned: Tuned, fits: list[WorkingSet]) -> CandidateModel:
    lasso = tuned.lassos[-1]
    model = folds.model(-1, lasso, fits[-1])
    chosen = fits[-1].terms[fits[-1].is_active & (fits[-1].penalties > 0)]
    size = folds.problem.size(model)
    length = size + _TERMS_PER_COMPLEXITY * lasso.candidates.complexities[chosen].sum() if len(chosen) else 0
    losses = folds.losses(tuned.lassos, fits)
    return CandidateModel(fits, model, losses, losses, size, length)


def best_model(
    folds: Folds, tuned: Tuned, tried: list[CandidateModel], max_terms: float, judges: Array
) -> CandidateModel:
    """The model with the least risk once its terms are paid for or, if that is too long, the best within the cap.

    Risk is averaged over the `judges`, a mask of units. The first model, which is empty, is only a last resort.
    """
    lengths = np.array([candidate.length for candidate in tried])
    if not lengths.any():
        return tried[0]
    risks = np.where(lengths > 0, [candidate.risks[judges].mean() for candidate in tried], np.inf)
    noise = tuned.noise
    loss = min(abs(risks.min()), noise / 2)  # without the constant that a partial likelihood carries
    weights = folds.design.weights
    rows = weights.sum() ** 2 / (weights @ weights)  # Kish's effective number
    chi_square = noise / (2 * rows)
    luck = 2 * np.log(len(folds.problem.variables))  # of the best of that many variables (Foster and George 1994)
    price = (_CHI_SQUARE_PER_TERM + luck) * chi_square + _NEGLIGIBLE * loss
    is_close = risks <= risks.min() + max(_MOST_CONCEDED * loss, chi_square)
    best = np.where(is_close, risks + price * lengths, np.inf).argmin()
    is_short = np.array([candidate.size <= max_terms for candidate in tried])
    return tried[best if is_short[best] else np.where(is_short, risks, np.inf).argmin()]
