"""Does a variable, or a group, add to all the others? A score test after double selection.

It is the generalised covariance measure of Shah and Peters (2020), with both residuals from one set of terms.
"""

import numpy as np

from forestry.engine.streams import Purpose, generator
from forestry.errors import ForestryError
from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.runtime.tasks import run_tasks
from forestry.statistics.conditioning.dictionary import Dictionary, main_term_count
from forestry.statistics.conditioning.double_selection import fit_main_terms, null_given_others
from forestry.statistics.significance.association import Associations, association_test, group_test
from forestry.statistics.significance.auto import group_verdict, variable_verdict
from forestry.statistics.significance.request import Request, Verdict
from forestry.study.study import Study

MAX_TESTS = 100
MAX_TERMS = 500
ROWS_PER_TERM = 3


def refuse_too_many(study: Study, variables: Array, group_count: int | None = None) -> None:
    terms = main_term_count(study, variables)
    most_terms = min(MAX_TERMS, len(study) // ROWS_PER_TERM)
    instead = "name the few that matter after |, as in y ~ . | age + sex, and use the default method"
    if terms > most_terms:
        raise ForestryError(
            f"The conditional test fits all variables at once, and they make {terms:,} slopes and levels; the limit "
            f"for {len(study):,} rows is {most_terms:,}. Use fewer, or {instead}, which also tests groups."
        )
    if (group_count or len(variables)) > MAX_TESTS:
        asked = f"{group_count:,} groups" if group_count else f"{len(variables):,} variables"
        raise ForestryError(
            f"The conditional test searches anew for each of {asked}; the limit is {MAX_TESTS}. Test fewer "
            f"groups of variables by significance('conditional', groups=...), or {instead}."
        )


def conditional_test(request: Request) -> Verdict:
    return given_others(request.forest.recipe, request.forest.seed, request.groups)


def given_others(recipe: Recipe, seed: int, groups: list[Array] | None = None) -> Verdict:
    study = recipe.study
    variables = recipe.growth.variables
    tested = list(variables[:, None]) if groups is None else groups
    dictionary = Dictionary(study, variables)

    def test(members: Array) -> tuple[Associations, float]:
        null = null_given_others(study, dictionary, members, on_all, generator(seed, Purpose.SIGNIFICANCE))
        found = association_test(null, study.predictors, members, 1)
        return found, group_test(null, study.predictors, members) if len(members) > 1 else 1.0

    with one_blas_thread():
        on_all, _ = fit_main_terms(study, dictionary.mains)
        results = list(run_tasks(test, tested, recipe.threads, "Testing given the others"))
    if groups is not None:
        by_member = [found.p_values[members] for (found, _), members in zip(results, groups, strict=True)]
        return group_verdict(np.array([jointly for _, jointly in results]), by_member)
    whole = results[0][0]
    for variable, (found, _) in zip(variables, results, strict=True):
        for column, part in zip(whole, found, strict=True):
            column[variable] = part[variable]
    return variable_verdict(whole.p_values, whole, np.ones(len(whole.p_values), bool))
