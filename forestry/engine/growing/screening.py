"""The selection test of every variable at the root of one tree."""

import numpy as np

from forestry.engine.growing.candidates import test_candidates
from forestry.engine.growing.node import score_node
from forestry.engine.growing.search import Search, new_search
from forestry.engine.records import Growth, Job, Predictors, Target
from forestry.runtime.kernels import Array, kernel


def root_tests(predictors: Predictors, target: Target, growth: Growth, rows: Array) -> Array:
    """(variables on offer, 2): statistic and degrees of freedom on `rows`, which are in a sample's order."""
    search = new_search(Job(predictors, target, growth._replace(mtry=len(growth.variables))), len(rows))
    _test_all(predictors, target, growth.variables, rows.astype(np.uint32), search)
    return search.tests.results.astype(float)


@kernel
def _test_all(predictors: Predictors, target: Target, variables: Array, rows: Array, search: Search) -> None:
    node = score_node(target, rows, search.scores, False)
    if node.groups:
        test_candidates(predictors, variables, node, search.tally, search.tests)
