"""What the test of a forced term must adjust for, beyond the terms that were chosen.

A forced term takes up the effect of whatever goes with it, so the choice of terms misses just those variables. They are
found by a second choice, with the forced term as the response (Belloni, Chernozhukov and Hansen 2014).
"""

from dataclasses import replace

import numpy as np

from forestry.responses.losses import Loss
from forestry.responses.numbers import Numbers
from forestry.statistics.rules.fitting import fit_rules
from forestry.statistics.rules.problem import Problem, Settings
from forestry.study.terms import Term


def confounders(problem: Problem, seed: int, threads: int) -> list[Term]:
    """The terms, on the other variables, that predict any forced term."""
    others = problem.variables[~np.isin(problem.variables, list(problem.forced_variables))]
    found: list[Term] = []
    for term in problem.forced if len(others) else ():
        response = Numbers(problem.study.response.variable, term.values(problem.columns).astype(float))
        study = replace(problem.study, response=response)
        reversed_problem = Problem(study, problem.columns, others, problem.measured, Loss, Settings())
        found += fit_rules(reversed_problem, np.arange(len(study)), seed, threads).model.terms
    return list(dict.fromkeys(found))
