"""The whole of RuleFit, with its penalty chosen by cross-validation that regrows the rules in every fold."""

from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from forestry.engine.streams import Purpose, generator
from forestry.responses.losses import Loss
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import run_tasks
from forestry.statistics.rules.candidates import build_candidates
from forestry.statistics.rules.grid import Grid
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.problem import Problem
from forestry.statistics.rules.proposals import propose_rules
from forestry.statistics.rules.terms import Linear, Rule, RuleModel, Term, linear_terms, term_reader
from forestry.study.design import Design

NEAR_COPY = 0.9  # absolute correlation
_FOLDS = 5
_SPARE_TERMS = 10  # that the lasso may hold beyond the cap, since relaxing drops some
_RELAXATION = 0.1  # the share of the penalty that the chosen terms are refitted under
_STRENGTHS = np.geomspace(1.001, 0.003, 36)  # as shares of the strength that lets no term in
_ALL_LINEAR = 100  # with more variables, only those in some rule get a linear term
_MOST_LINEAR_CELLS = 2**24
# In standard errors of a difference in held-out loss: what fewer terms may cost, and what any must gain.
_TOLERATED, _BEYOND_CHANCE = 1.0, 1.5
_THREADED_ROWS = 5_000  # smaller fits are mostly Python, which threads only slow down


@dataclass(frozen=True)
class FittedRules:
    model: RuleModel
    held_out: Array  # (rows, outputs): each row's prediction by the fold that never saw it
    folds: Array
    fold_models: list[RuleModel]
    path: dict[str, Array]  # for each strength of penalty: terms, loss, std_error, chosen


def fit_rules(problem: Problem, rows: Array, seed: int, threads: int) -> FittedRules:
    """Fit on `rows`, which are ascending."""
    response = problem.study.response.take(rows)
    design = problem.study.design.take(rows)
    folds = design.folds(response.fold_strata, _FOLDS, seed)
    centre, scale = 0.0, 1.0
    if problem.family.ratio is None:  # so that tolerances mean the same in any unit
        centre, scale = response.values.mean(), response.values.std() or 1.0
        response = replace(response, values=(response.values - centre) / scale)
    grid = Grid(problem.study.predictors, problem.columns)
    count = folds.max() + 1
    streams = generator(seed, Purpose.RULES).spawn(count + 1)

    def fit_fold(fold: int) -> tuple[list[RuleModel], Loss]:
        """The path without that fold's rows. The fold after the last has none."""
        loss = problem.family(response.take(folds != fold), design.weights[folds != fold])
        return _fit_path(problem, grid, rows[folds != fold], loss, streams[fold]), loss

    threads = threads if len(rows) >= _THREADED_ROWS or len(problem.variables) > 10 * _ALL_LINEAR else 1
    with threadpool_limits(1, "blas"):  # its threads would change the sums' order, and fight ours for the cores
        paths, fitted_losses = zip(*run_tasks(fit_fold, range(count + 1), threads, "Fitting rules"), strict=True)
    readers = [term_reader(problem.columns_of(rows[folds == fold])) for fold in range(count)]
    losses = np.empty((len(_STRENGTHS), len(rows)))
    for fold, reader in enumerate(readers):
        members = np.flatnonzero(folds == fold)
        loss = fitted_losses[-1].on(response.take(members), design.weights[members])
        losses[:, members] = [loss.of_rows(model.link(reader, len(members))) for model in paths[fold]]
    chosen, errors = _choose_step(losses * design.weights / design.weights.mean(), design)

    models = [
        replace(model, intercepts=model.intercepts * scale + centre, coefficients=model.coefficients * scale)
        for model in (path[chosen] for path in paths)
    ]
    links = np.empty((response.outputs, len(rows)))
    for fold, reader in enumerate(readers):
        links[:, folds == fold] = models[fold].link(reader, (folds == fold).sum())
    path = {
        "terms": np.array([len(model.terms) for model in paths[-1]]),
        "loss": np.average(losses, axis=1, weights=design.weights) * scale**2,
        "std_error": errors * scale**2,
        "chosen": np.arange(len(losses)) == chosen,
    }
    return FittedRules(models[-1], problem.family.prediction(links).T, folds, models[:-1], path)


def _fit_path(problem: Problem, grid: Grid, rows: Array, loss: Loss, rng: np.random.Generator) -> list[RuleModel]:
    """A model for each strength. Those past `max_terms` repeat the last one within it."""
    rules, columns = propose_rules(problem, grid, rows, loss, rng), problem.columns_of(rows)
    linear: list[Term] = [
        term
        for variable in _linear_variables(problem, rules, len(rows))
        for term in linear_terms(variable, columns(variable))
    ]
    lasso = Lasso(build_candidates(problem.forced, [*rules, *linear], columns, len(rows)), loss, NEAR_COPY)
    strengths = _STRENGTHS * lasso.pulls(lasso.first_fit()).max(initial=0)
    models: list[RuleModel] = []
    for strength, fit in zip(strengths, lasso.path(strengths), strict=True):
        relaxed, cap = lasso.relax(fit, _RELAXATION * strength), problem.settings.max_terms
        if models and (relaxed.size > cap or fit.size > cap + _SPARE_TERMS):
            break
        models.append(relaxed.as_model(lasso.candidates))
    return models + models[-1:] * (len(strengths) - len(models))


def _linear_variables(problem: Problem, rules: list[Rule], rows: int) -> list[int]:
    kind, variables = problem.settings.terms, problem.variables.tolist()
    if kind == "both" and len(variables) > _ALL_LINEAR:
        variables = list(dict.fromkeys(variable for rule in rules for variable in rule.variables))
        variables = variables[: max(_ALL_LINEAR, _MOST_LINEAR_CELLS // rows)]
    forced = {term.variable for term in problem.forced if isinstance(term, Linear)}
    return [j for j in variables if problem.measured[j] and j not in forced and kind in ("both", "linear")]


def _choose_step(losses: Array, design: Design) -> tuple[int, Array]:
    """From (steps, rows) held-out losses: the first step close to the best, or step 0 if that is no better.

    Also returns the standard error of each step's distance from the best.
    """
    losses = design.unit_sums(losses) * (design.unit_count / len(design.weights))
    excess = losses - losses[losses.mean(axis=1).argmin()]
    means, errors = excess.mean(axis=1), excess.std(axis=1) / np.sqrt(losses.shape[1])
    return 0 if means[0] <= _BEYOND_CHANCE * errors[0] else int((means <= _TOLERATED * errors).argmax()), errors
