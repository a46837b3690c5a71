"""Selection by one cut-off, in one forest."""

from forestry.forests.ensemble import Recipe
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.selection.choice import Choice, Criteria
from forestry.statistics.significance.auto import auto_test
from forestry.statistics.significance.request import Request


def by_significance(recipe: Recipe, criteria: Criteria) -> Choice:
    forest, measure, adjustment = recipe.grow(criteria.seed), MEASURES["permutation"], ADJUSTMENTS[criteria.adjust]
    importance = measure.compute(forest)["importance"]
    p_values = auto_test(Request(forest, measure, importance, family_wise=adjustment.family_wise)).p_values
    adjusted = recipe.among_all(adjustment(p_values[recipe.growth.variables]), 1)
    return Choice(adjusted <= criteria.alpha, {"importance": importance, "p_value": p_values, "p_adjusted": adjusted})


def by_minimal_depth(recipe: Recipe, criteria: Criteria) -> Choice:
    forest = recipe.grow(criteria.seed)
    evidence = MEASURES["minimal_depth"].compute(forest)
    is_used = MEASURES["splits"].compute(forest)["importance"] > 0
    return Choice(is_used & (evidence["importance"] >= 0), evidence)
