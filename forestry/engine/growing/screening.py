"""The selection test of every variable at the root of one tree."""

import numpy as np

from forestry.engine.growing.node import score_node
from forestry.engine.growing.split_search import Search, new_search
from forestry.engine.growing.variable_choice import test_candidates
from forestry.engine.records import UNBIASED, Growth, Job, Predictors, Target
from forestry.engine.splits import padded_rows
from forestry.runtime.kernels import Array, kernel


def root_tests(predictors: Predictors, target: Target, growth: Growth, rows: Array) -> Array:
    """(variables on offer, 2): statistic and degrees of freedom on `rows`, which are in a sample's order.

    The scores of competing causes are uncorrelated, so their tests add up.
    """
    job = Job(predictors, target, growth._replace(mtry=len(growth.variables), criterion=UNBIASED))
    results = np.zeros((len(growth.variables), 2))
    for cause in range(1, target.expected.shape[1] + 1):
        search = new_search(job, len(rows))
        _test_all(job, padded_rows(rows), len(rows), cause, search)
        results += search.tests.results
    return results


@kernel
def _test_all(job: Job, sample: Array, size: int, cause: int, search: Search) -> None:
    node = score_node(job.target, sample, 0, size, search.scores, cause, np.inf)
    if node.groups:
        test_candidates(job.predictors, job.growth.variables, node, search.tally, search.tests)
