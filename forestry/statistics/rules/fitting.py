"""The whole of RuleFit, with its penalty chosen by cross-validation that regrows the rules in every fold."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from forestry.engine.records import Predictors
from forestry.engine.streams import Purpose
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_tasks
from forestry.statistics.performance import as_outputs
from forestry.statistics.rules.boosting import propose_rules
from forestry.statistics.rules.candidates import build_candidates
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.losses import BINOMIAL, GAUSSIAN, MULTINOMIAL, Loss
from forestry.statistics.rules.terms import Columns, RuleModel, term_reader

NEAR_COPY = 0.9  # absolute correlation
RELAXATION = 0.25  # the share of the penalty that the chosen terms are refitted under
STRENGTHS = np.geomspace(1, 0.003, 36)  # as shares of the strength that lets no term in
_ALL_LINEAR = 100  # with more variables, only those in some rule get a linear term
FOLDS = 5
TOLERATED = 0.5
BEYOND_CHANCE = 1.5


@dataclass(frozen=True)
class Problem:
    predictors: Predictors
    columns: Columns
    variables: Array  # those on offer
    measured: Array  # (variables,) bool: may have a linear term
    y: Array
    classes: int  # 0 for regression

    @property
    def loss(self) -> Loss:
        return GAUSSIAN if self.classes == 0 else BINOMIAL if self.classes == 2 else MULTINOMIAL

    def columns_of(self, rows: Array) -> Columns:
        return cache(lambda variable: self.columns(variable)[rows])


@dataclass(frozen=True)
class FittedRules:
    model: RuleModel
    held_out: Array  # (rows, outputs): each row's prediction by the fold that never saw it
    fold_models: list[RuleModel]


def fit_rules(problem: Problem, rows: Array, max_terms: int, seed: int, threads: int) -> FittedRules:
    """Fit on `rows`, which are ascending."""
    y = as_outputs(problem.y, problem.classes if problem.classes > 2 else 1).T
    centre, scale = (y[0, rows].mean(), y[0, rows].std() or 1.0) if problem.classes == 0 else (0.0, 1.0)
    y = (y - centre) / scale
    folds = _deal_folds(problem.y[rows], problem.classes, seed)
    grid, count = Grid(problem.predictors, problem.columns), folds.max() + 1
    streams = np.random.SeedSequence(seed, spawn_key=(int(Purpose.RULES),)).spawn(count + 1)

    def fit_fold(fold: int) -> tuple[list[RuleModel], list[Array]]:
        """The path without that fold's rows, and its links for them. The fold after the last is empty."""
        training, held_out = rows[folds != fold], rows[folds == fold]
        models = _fit_path(
            problem, grid, y[:, training], training, max_terms, np.random.default_rng(streams[fold])
        )
        values, truth = term_reader(problem.columns_of(held_out)), y[:, held_out]
        return models, [problem.loss.of_rows(truth, model.link(values, len(held_out))) for model in models]

    # The matrices are small, and the folds already share the cores.
    with threadpool_limits(1, "blas"):
        paths, losses = zip(*run_tasks(fit_fold, range(count + 1), threads, "Fitting rules"), strict=True)
    chosen = _choose_step(np.hstack(losses))
    models = [
        replace(model, intercepts=model.intercepts * scale + centre, coefficients=model.coefficients * scale)
        for model in (path[chosen] for path in paths)
    ]
    links = np.empty((len(y), len(rows)))
    for fold, model in enumerate(models[:-1]):
        links[:, folds == fold] = model.link(
            term_reader(problem.columns_of(rows[folds == fold])), (folds == fold).sum()
        )
    return FittedRules(models[-1], problem.loss.mean(links).T, models[:-1])


def _deal_folds(y: Array, classes: int, seed: int) -> Array:
    """Fold numbers that spread each class evenly."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(Purpose.FOLDS),)))
    order = rng.permutation(len(y))
    order = order[np.argsort(y[order], kind="stable")] if classes else order
    return np.argsort(order) % FOLDS


def _fit_path(
    problem: Problem, grid: Grid, y: Array, rows: Array, max_terms: int, rng: np.random.Generator
) -> list[RuleModel]:
    """A model for each of STRENGTHS. Those past `max_terms` repeat the last one within it."""
    rules = propose_rules(grid, problem.variables, y, rows.astype(np.uint32), problem.loss, rng)
    in_rules = {variable for rule in rules for variable in rule.variables}
    offered = problem.variables.tolist() if len(problem.variables) <= _ALL_LINEAR else sorted(in_rules)
    linear = [variable for variable in offered if problem.measured[variable]]
    candidates = build_candidates(rules, linear, problem.columns_of(rows), len(rows))
    lasso = Lasso(candidates, y, problem.loss, NEAR_COPY)
    strengths = STRENGTHS * lasso.pulls(lasso.empty_fit()).max(initial=0)
    models = []
    for strength, fit in zip(strengths, lasso.path(strengths), strict=True):
        if fit.size > max_terms:
            break
        models.append(lasso.solve(fit, RELAXATION * strength).pruned().as_model(candidates))
    return models + models[-1:] * (len(strengths) - len(models))


def _choose_step(losses: Array) -> int:
    """From (steps, rows) held-out losses: the first step close to the best, or the empty model if that is no better."""
    best = losses.mean(axis=1).argmin()
    excess = losses - losses[best]
    means, errors = excess.mean(axis=1), excess.std(axis=1) / np.sqrt(losses.shape[1])
    return 0 if means[0] <= BEYOND_CHANCE * errors[0] else int((means <= TOLERATED * errors).argmax())
