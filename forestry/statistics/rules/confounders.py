"""What the estimate of a forced term must be adjusted for.

A forced term takes up the effect of whatever goes with it, so the lasso misses just those variables. The null model of
the conditional test has them.
"""

import numpy as np

from forestry.regression.families import Family, Outcome
from forestry.regression.null_model import fit_null_model
from forestry.runtime.kernels import Array
from forestry.statistics.association import association_test
from forestry.statistics.null_models import GivenVariables, affordable, screened
from forestry.statistics.rules.problem import Problem
from forestry.terms.linear_predictor import term_values


def confounders(problem: Problem, threads: int) -> Array:
    """(columns, rows): the main terms of the covariates and the other variables, and what the search adds to those.

    If the rows cannot pay for all variables, they are those that go with the response or with a forced term.
    """
    study = problem.study
    others = problem.variables[~np.isin(problem.variables, list(problem.forced_variables))]
    forced = term_values(problem.forced, problem.columns, len(study))
    given = GivenVariables(study, others[:0], problem.family_type.for_scores()(problem.outcome))
    as_responses = [Family(Outcome(values[None], problem.weights)) for values in forced]
    nulls = [given.on_all, *(fit_null_model(family, study.design, given.on_all.columns) for family in as_responses)]
    p_values = np.min([association_test(null, study.predictors, others, threads).p_values for null in nulls], axis=0)
    held = affordable(others, screened(others, p_values), study.basis.main_counts, study.term_budget)
    return given.null_model(held, forced).columns
