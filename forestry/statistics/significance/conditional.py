"""Does a variable, or a group, add to all the others? A score test after double selection.

It is the generalised covariance measure of Shah and Peters (2020), with both residuals from one set of terms.
"""

from typing import NamedTuple

import numpy as np

from forestry.errors import ForestryError
from forestry.forests.ensemble import Recipe
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.runtime.tasks import run_tasks
from forestry.statistics.association import Associations, association_test, group_test, tested_columns
from forestry.statistics.null_models import GivenVariables
from forestry.statistics.significance.auto import group_verdict, variable_verdict
from forestry.statistics.significance.products import product_test
from forestry.statistics.significance.request import Request, Verdict
from forestry.study.study import Study

MAX_TESTS = 100
MAX_TERMS = 500
ROWS_PER_TERM = 3
_INSTEAD = "name the few that matter after |, as in y ~ . | age + sex, and use the default method"


class _Result(NamedTuple):
    members: Associations
    jointly: float  # the p-value of several together
    rows: int


def main_term_count(study: Study, variables: Array) -> int:
    """How many slopes and levels are always in the model."""
    return int(study.basis.main_counts[np.union1d(variables, study.covariates)].sum())


def refuse_too_many(study: Study, variables: Array, group_count: int | None = None, instead: str = _INSTEAD) -> None:
    terms = main_term_count(study, variables)
    most_terms = min(MAX_TERMS, len(study) // ROWS_PER_TERM)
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
    return given_others(request.forest.recipe, request.groups)


def given_others(recipe: Recipe, groups: list[Array] | None = None) -> Verdict:
    study = recipe.study
    variables = recipe.growth.variables

    def test(members: Array) -> _Result:
        if len(members) == 0:
            return _Result(Associations.none(0), 1.0, len(given.study))
        known, others = given.rows_and_others(members, variables)
        predictors = known.study.predictors
        if len(members) == 1 and members[0] in study.products:
            return _Result(product_test(known, members[0], others), 1.0, len(known.study))
        null = known.null_model(others, tested_columns(predictors, members))
        found = association_test(null, predictors, members, 1).take(members)
        return _Result(found, group_test(null, predictors, members) if len(members) > 1 else 1.0, len(known.study))

    with one_blas_thread():
        given = GivenVariables(study, variables)
        tested = list(variables[:, None]) if groups is None else groups
        results = list(run_tasks(test, tested, recipe.threads, "Testing given the others"))
    if groups is not None:
        jointly = np.array([result.jointly for result in results])
        rows = np.array([result.rows for result in results])
        return group_verdict(jointly, [result.members.p_values for result in results], rows)
    whole = Associations.none(len(study.predictors.codes))
    rows = np.full(len(whole.p_values), len(given.study))
    for members, result in zip(tested, results, strict=True):
        whole.put(members, result.members)
        rows[members] = result.rows
    return variable_verdict(whole, rows)
