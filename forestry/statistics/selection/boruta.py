"""Boruta (Kursa and Rudnicki 2010): keep the variables that beat the best shadow more often than a coin would."""

import numpy as np

from forestry.engine.streams import Purpose, spawn_seeds
from forestry.forests.ensemble import Recipe
from forestry.statistics.importance.permutation import scaled_importance
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.statistics.shadows import with_shadows

_RUNS = 99
_LEVEL = 0.01
_FEWEST_SHADOWS = 5
_LEADING = 20  # variables whose every score is kept


def boruta(recipe: Recipe, criteria: Criteria) -> Choice:
    from scipy.special import bdtr, bdtrc

    offered = recipe.growth.variables
    hits, runs, totals = np.zeros((3, len(offered)))
    confirmed, rejected, best_shadows = np.zeros(len(offered), bool), np.zeros(len(offered), bool), []
    scores = []
    for run, seed in enumerate(spawn_seeds(criteria.seed, Purpose.SELECTION, _RUNS).tolist(), start=1):
        if (confirmed | rejected).all():
            break
        alive = ~rejected
        shadowed = with_shadows(recipe.on_variables(offered[alive]), seed, jointly=False, fewest=_FEWEST_SHADOWS)
        forest = shadowed.on_variables(shadowed.growth.variables).grow(seed)
        real, shadows = np.split(scaled_importance(forest)["importance"], [alive.sum()])
        scores.append((np.flatnonzero(alive), np.full(len(real), run), real))
        best_shadows.append(shadows.max())
        hits[alive] += real > shadows.max()
        runs[alive], totals[alive] = run, totals[alive] + real
        tentative = np.flatnonzero(alive & ~confirmed)
        confirmed[tentative] = len(offered) * bdtrc(hits[tentative] - 1, run, 0.5) < _LEVEL
        rejected[tentative] = len(offered) * bdtr(hits[tentative], run, 0.5) < _LEVEL
    evidence = {
        "importance": recipe.among_all(totals / runs),
        "hits": recipe.among_all(hits).astype(int),
        "runs": recipe.among_all(runs).astype(int),
    }
    path = {"run": np.arange(1, len(best_shadows) + 1), "best_shadow": np.array(best_shadows)}
    places, run_numbers, importances = map(np.concatenate, zip(*scores, strict=True))
    kept = np.isin(places, np.argsort(-totals / runs, kind="stable")[:_LEADING])
    history = {"variable": offered[places[kept]], "run": run_numbers[kept], "importance": importances[kept]}
    return Choice(
        recipe.among_all(confirmed) > 0, evidence, recipe.among_all(~confirmed & ~rejected) > 0, path, history
    )
