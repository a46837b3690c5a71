"""The whole of RuleFit: tune a lasso, ask whether it found anything, and shorten it to a few terms."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.rules.candidate_models import CandidateModel, best_model, empty_model, shortened_models
from forestry.statistics.rules.catalogue import MANY_VARIABLES
from forestry.statistics.rules.evidence import has_clear_term
from forestry.statistics.rules.folds import Folds, beats, standard_error
from forestry.statistics.rules.penalty_choice import Tuned, tune
from forestry.statistics.rules.problem import Problem
from forestry.terms.linear_predictor import RuleModel

_THREADED_ROWS = 2_500  # smaller fits are mostly Python, which threads only slow down
_BEYOND_CHANCE = 2.0  # standard errors that the lasso must gain on held-out rows, unless one term is clear alone


class Longer(NamedTuple):
    """The model that `max_terms` ruled out."""

    terms: int
    held_out: Array


@dataclass(frozen=True)
class FittedRules:
    model: RuleModel
    held_out: Array  # (rows, outputs): each row's prediction by the fold that never saw it
    folds: Array
    fold_models: list[RuleModel]
    path: dict[str, Array]  # for each model that was tried: terms, loss, std_error, chosen
    longer: Longer | None = None  # for a forest's summary; it is not saved


def fit_rules(problem: Problem, rows: Array, seed: int, threads: int) -> FittedRules:
    """Fit and cross-validate a rule model on `rows`, which are ascending."""
    is_large = len(rows) >= _THREADED_ROWS or len(problem.variables) > 10 * MANY_VARIABLES
    with one_blas_thread():
        return _fit(Folds(problem, rows, seed, threads if is_large else 1))


def _fit(folds: Folds) -> FittedRules:
    tuned = tune(folds)
    tried = [empty_model(folds, tuned)]
    predicts = beats(tuned.losses, tried[0].losses, _BEYOND_CHANCE)
    if predicts or has_clear_term(folds.lassos[-1], folds.catalogue):
        tried += shortened_models(folds, tuned)

    max_terms = folds.problem.settings.max_terms
    everyone = np.ones(folds.design.unit_count, bool)
    chosen = best_model(folds, tuned, tried, max_terms, everyone)
    uncapped = best_model(folds, tuned, tried, np.inf, everyone)
    longer = None
    if uncapped is not chosen:
        longer = Longer(uncapped.size, folds.predictions(_fold_models(folds, tuned, tried, np.inf)))
    fold_models = _fold_models(folds, tuned, tried, max_terms)
    path = _path(tried, chosen, folds.scale)
    return FittedRules(chosen.model, folds.predictions(fold_models), folds.of_rows, fold_models, path, longer)


def _fold_models(folds: Folds, tuned: Tuned, tried: list[CandidateModel], max_terms: float) -> list[RuleModel]:
    """Each fold's model is chosen by the other folds' rows. Chosen by its own, it would flatter its performance."""
    models = []
    for fold, lasso in enumerate(tuned.lassos[:-1]):
        candidate = best_model(folds, tuned, tried, max_terms, folds.units_outside(fold))
        models.append(folds.model(fold, lasso, candidate.fits[fold]))
    return models


def _path(tried: list[CandidateModel], chosen: CandidateModel, scale: float) -> dict[str, Array]:
    losses = np.array([candidate.losses for candidate in tried]) * scale**2
    means = losses.mean(axis=1)
    return {
        "terms": np.array([candidate.size for candidate in tried]),
        "loss": means,
        "std_error": standard_error(losses - losses[means.argmin()]),
        "chosen": np.array([candidate is chosen for candidate in tried]),
    }
