"""The whole of RuleFit: follow a lasso, ask whether it found anything, and search for the table that pays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.rules.catalogue import MANY_VARIABLES
from forestry.statistics.rules.evidence import has_clear_term
from forestry.statistics.rules.folds import Folds, beats, standard_error
from forestry.statistics.rules.problem import Problem
from forestry.statistics.rules.table import Tables, TableSearch
from forestry.terms.linear_predictor import RuleModel

_THREADED_ROWS = 2_500  # smaller fits are mostly Python, which threads only slow down
_BEYOND_CHANCE = 2.0  # standard errors that the lasso must gain on held-out rows, unless one term is clear alone
_LONGEST_LASSO = 150  # terms, or more if the table may have over a hundred
_RELAXATIONS = 3, 1, 0.2, 0.02  # multiples of the penalty; the first suits weak effects, and the last strong ones
_PATH_SIZES = np.unique(np.round(1.5 ** np.arange(16))).astype(int)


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
    max_terms = folds.problem.settings.max_terms
    paths = folds.each(lambda lasso: lasso.path_to_noise(max(_LONGEST_LASSO, 1.5 * max_terms)), folds.lassos)
    steps = range(max(map(len, paths)))
    losses = [folds.losses(folds.lassos, [path[: step + 1][-1].fit for path in paths]) for step in steps]
    best = min(losses, key=np.mean)
    if not (beats(best, losses[0], _BEYOND_CHANCE) or has_clear_term(folds.lassos[-1], folds.catalogue)):
        return _chosen(folds, [Tables(lasso, [lasso.first_fit], np.zeros(1), 0.0) for lasso in folds.lassos])

    # The folds only stop a path that plainly overfits, so the seed seldom has a say.
    last = max(1, max(step for step in steps if not beats(best, losses[step], 1)))

    def search(fold: int) -> Tables:
        return TableSearch(folds.catalogue, folds.lassos[fold], paths[fold][: last + 1]).run(folds.room(fold))

    return _chosen(folds, folds.each(search, range(len(paths))))


def _chosen(folds: Folds, tables: list[Tables]) -> FittedRules:
    """Each fold's table is chosen by its training rows. Held-out rows choose only how much all are shrunken."""
    sizes = [each.best_size(folds.room(fold)) for fold, each in enumerate(tables)]

    def losses(sizes: list[int], relaxation: float) -> Array:
        fits = [each.fitted(size, relaxation) for each, size in zip(tables[:-1], sizes, strict=False)]
        return folds.losses([each.lasso for each in tables], fits)

    relaxation = _likely_relaxation(np.array([losses(sizes, each) for each in _RELAXATIONS]))

    def model_of(fold: int, size: int, most: float) -> RuleModel:
        model = folds.model(fold, tables[fold].lasso, tables[fold].fitted(size, relaxation))
        return model if size == 0 or folds.problem.size(model) <= most else model_of(fold, size - 1, most)

    max_terms = folds.problem.settings.max_terms
    *fold_models, model = (model_of(fold, size, max_terms) for fold, size in enumerate(sizes))
    longer = None
    if tables[-1].best_size(np.inf) > sizes[-1]:
        *uncapped, whole = (model_of(fold, each.best_size(np.inf), np.inf) for fold, each in enumerate(tables))
        longer = Longer(folds.problem.size(whole), folds.predictions(uncapped))

    forced = folds.problem.size(folds.fixed_models[-1])
    tried = [size for size in (0, *_PATH_SIZES.tolist()) if size < len(tables[-1].fits)]
    by_terms = {forced + size: losses([size] * len(tables), relaxation) for size in tried}
    by_terms[folds.problem.size(model)] = losses(sizes, relaxation)
    path = _path(by_terms, folds.problem.size(model), folds.scale)
    return FittedRules(model, folds.predictions(fold_models), folds.of_rows, fold_models, path, longer)


def _likely_relaxation(losses: Array) -> float:
    """Their geometric mean, each by how likely it is to be the best. The best alone would jump with the folds."""
    excesses = losses - losses[losses.mean(axis=1).argmin()]
    z = excesses.mean(axis=1) / np.maximum(standard_error(excesses), 1e-300)
    return float(np.exp(np.average(np.log(_RELAXATIONS), weights=np.exp(-(np.minimum(z, 10) ** 2) / 2))))


def _path(by_terms: dict[int, Array], chosen: int, scale: float) -> dict[str, Array]:
    terms = np.array(list(by_terms))
    losses = np.array(list(by_terms.values())) * scale**2
    means = losses.mean(axis=1)
    errors = standard_error(losses - losses[means.argmin()])
    return {"terms": terms, "loss": means, "std_error": errors, "chosen": terms == chosen}
