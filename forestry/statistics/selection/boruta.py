"""Boruta (Kursa and Rudnicki 2010): keep the variables that beat the best shadow more often than a coin would."""

from typing import NamedTuple

import numpy as np

from forestry.engine.streams import Purpose, spawn_seeds
from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.statistics.importance.permutation import scaled_importance
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.statistics.shadows import with_shadows

# The first three are the defaults of the authors' R package.
_RUNS = 99
_LEVEL = 0.01
_FEWEST_SHADOWS = 5
_LEADING = 20  # variables whose every score is kept


class _Run(NamedTuple):
    alive: Array  # places among the variables on offer
    scores: Array
    best_shadow: float


def boruta(recipe: Recipe, criteria: Criteria) -> Choice:
    from scipy.special import bdtr, bdtrc

    count = len(recipe.growth.variables)
    hits = np.zeros(count)
    confirmed = np.zeros(count, bool)
    rejected = np.zeros(count, bool)
    runs: list[_Run] = []
    for seed in spawn_seeds(criteria.seed, Purpose.SELECTION, _RUNS).tolist():
        run = _run(recipe, np.flatnonzero(~rejected), seed)
        runs.append(run)
        hits[run.alive] += run.scores > run.best_shadow
        tentative = np.flatnonzero(~rejected & ~confirmed)
        confirmed[tentative] = count * bdtrc(hits[tentative] - 1, len(runs), 0.5) < _LEVEL
        rejected[tentative] = count * bdtr(hits[tentative], len(runs), 0.5) < _LEVEL
        if (confirmed | rejected).all():
            break
    return _choice(recipe, runs, hits, confirmed & _is_beyond_luck(runs), rejected)


def _run(recipe: Recipe, alive: Array, seed: int) -> _Run:
    real = recipe.on_variables(recipe.growth.variables[alive])
    shadowed = with_shadows(real, seed, jointly=False, fewest=_FEWEST_SHADOWS)
    forest = shadowed.on_variables(shadowed.growth.variables).grow(seed)
    scores, shadow_scores = np.split(scaled_importance(forest)["importance"], [len(alive)])
    return _Run(alive, scores, shadow_scores.max())


def _is_beyond_luck(runs: list[_Run]) -> Array:
    """Rejected variables take their shadows with them, and the luckiest of much noise beats the few that are left.

    So a variable must also have stood out in the first runs, when there was a shadow of every one.
    """
    full = [run for run in runs if len(run.alive) == len(runs[0].alive)]
    luck = np.median([run.best_shadow for run in full])
    return np.mean([run.scores for run in full], axis=0) > luck


def _choice(recipe: Recipe, runs: list[_Run], hits: Array, selected: Array, rejected: Array) -> Choice:
    places = np.concatenate([run.alive for run in runs])
    scores = np.concatenate([run.scores for run in runs])
    run_numbers = np.arange(1, len(runs) + 1)
    runs_alive = np.bincount(places)
    means = np.bincount(places, scores) / runs_alive
    is_leading = np.isin(places, np.argsort(-means, kind="stable")[:_LEADING])
    return Choice(
        selected=recipe.among_all(selected) > 0,
        evidence={
            "importance": recipe.among_all(means),
            "hits": recipe.among_all(hits).astype(int),
            "runs": recipe.among_all(runs_alive).astype(int),
        },
        undecided=recipe.among_all(~selected & ~rejected) > 0,
        path={"run": run_numbers, "best_shadow": np.array([run.best_shadow for run in runs])},
        history={
            "variable": recipe.growth.variables[places[is_leading]],
            "run": np.repeat(run_numbers, [len(run.alive) for run in runs])[is_leading],
            "importance": scores[is_leading],
        },
    )
