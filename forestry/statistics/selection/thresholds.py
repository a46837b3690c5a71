"""Selection by one cut-off, in one forest."""

from dataclasses import replace

import numpy as np

from forestry.forests.ensemble import Recipe
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.association import JOINT, MISSING
from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.statistics.selection.panel import panel_order
from forestry.statistics.shadows import with_shadows
from forestry.statistics.significance.auto import auto_test
from forestry.statistics.significance.conditional import given_others
from forestry.statistics.significance.request import Request

# The luckiest noise variable has 0 to 10 hits with equal chances, so it is kept in 2 data sets of 11.
_SHADOW_FORESTS = 10
_FEWEST_HITS = 9
_CLEAR_Z = 2


def by_significance(recipe: Recipe, criteria: Criteria) -> Choice:
    forest, measure, adjustment = recipe.grow(criteria.seed), MEASURES["permutation"], ADJUSTMENTS[criteria.adjust]
    importance = measure.compute(forest)["importance"]
    verdict = auto_test(Request(forest, measure, importance, family_wise=adjustment.family_wise))
    variables = recipe.growth.variables
    p_values = verdict.p_values
    adjusted = recipe.among_all(adjustment(p_values[variables]), 1)
    choice = Choice(adjusted <= criteria.alpha, {"importance": importance, "p_value": p_values, "p_adjusted": adjusted})
    if criteria.size is None:
        return choice
    order = panel_order(recipe.study, variables[np.argsort(p_values[variables], kind="stable")], criteria.size)
    # No sum of single variables shows an interaction, so what only the trees found comes first.
    has_no_trend = np.abs(verdict.columns["correlation"]) * np.sqrt(len(recipe.study)) < _CLEAR_Z
    only_trees = choice.selected & has_no_trend & np.isin(verdict.columns["direction"], ["", MISSING, JOINT])
    return replace(choice, order=order[np.argsort(~only_trees[order], kind="stable")])


def by_conditional_test(recipe: Recipe, criteria: Criteria) -> Choice:
    """No forest is grown, so the variables are ranked by the size of their z."""
    verdict = given_others(recipe)
    adjusted = recipe.among_all(ADJUSTMENTS[criteria.adjust](verdict.p_values[recipe.growth.variables]), 1)
    evidence = {"z": np.abs(verdict.columns["statistic"]), "p_value": verdict.p_values, "p_adjusted": adjusted}
    return Choice(adjusted <= criteria.alpha, evidence)


def by_minimal_depth(recipe: Recipe, criteria: Criteria) -> Choice:
    """The paper's threshold is the mean of the null, which half of all noise passes. So shadows must be beaten too."""
    forest = recipe.grow(criteria.seed)
    measure = MEASURES["minimal_depth"]
    evidence = measure.compute(forest)
    request = Request(forest, measure, evidence["importance"])
    scores = request.refit_each(_beside_shadows, request.seeds(_SHADOW_FORESTS))
    real, shadows = np.hsplit(scores, 2)
    hits = recipe.among_all((real > shadows.max(axis=1, keepdims=True)).sum(axis=0)).astype(int)
    return Choice((evidence["importance"] >= 0) & (hits >= _FEWEST_HITS), evidence | {"hits": hits})


def _beside_shadows(recipe: Recipe, seed: int) -> Recipe:
    """A recipe with shadows and twice the mtry, or a lone candidate would reach the root no sooner than its shadow."""
    shadowed = with_shadows(recipe, seed, jointly=True)
    return replace(shadowed, growth=shadowed.growth._replace(mtry=2 * recipe.growth.mtry))
