"""The default test: is the variable related to the response, alone or together with others?"""

from dataclasses import replace

import numpy as np

from forestry.regression.saddlepoints import SMALLEST_P
from forestry.regression.score_test import normal_quantiles
from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.association import FALLS, JOINT, Associations, association_test, group_test, smallest_p
from forestry.statistics.detection import chances_below_limit
from forestry.statistics.null_models import GivenVariables, given_covariates
from forestry.statistics.significance.products import product_test
from forestry.statistics.significance.replication import replication_test
from forestry.statistics.significance.request import Request, Verdict

# The level is shared out between the two tests (weighted Bonferroni). Weak effects show in the other.
_REPLICATION_SHARE = 0.05


def auto_test(request: Request) -> Verdict:
    forest = request.forest
    recipe = forest.recipe
    study = forest.study.with_known_covariates
    variables = recipe.growth.variables
    with one_blas_thread():
        null = given_covariates(study)
        below = chances_below_limit(study, variables)
        alone = association_test(null, study.predictors, variables, recipe.threads, below)
        if products := [variable for variable in variables.tolist() if variable in study.products]:
            given = GivenVariables(study, variables[:0])
            for product in products:
                alone.put(np.array([product]), product_test(given, product, study.products[product]))
        # Trees may use a mirror of a covariate in its place, and those splits replicate.
        together = replication_test(forest, np.where(alone.follows_null, 0, request.importance))
        is_alone = alone.p_values / (1 - _REPLICATION_SHARE) <= together / _REPLICATION_SHARE
        p_values = np.where(is_alone, alone.p_values / (1 - _REPLICATION_SHARE), together / _REPLICATION_SHARE)
        p_values = np.clip(p_values, SMALLEST_P, 1)
        if request.groups is not None:
            jointly = np.array(
                [group_test(null, study.predictors, members) if len(members) else 1.0 for members in request.groups]
            )
            return group_verdict(jointly, [p_values[members] for members in request.groups], len(study))
        floor = min(smallest_p(null) / (1 - _REPLICATION_SHARE), p_values[variables].min())
    # Splits may show more than the variable's own association does, which then has a direction only if it is clear.
    is_directed = is_alone | (alone.p_values <= _REPLICATION_SHARE)
    undirected = np.where(p_values <= _REPLICATION_SHARE, JOINT, "")
    found = alone._replace(p_values=p_values, directions=np.where(is_directed, alone.directions, undirected))
    return replace(variable_verdict(found, len(study)), smallest_p=floor)


def variable_verdict(found: Associations, rows: Array | int) -> Verdict:
    statistics = normal_quantiles(found.p_values) * np.where(found.directions == FALLS, -1, 1) + 0.0
    columns = {"statistic": statistics, "direction": found.directions, "correlation": found.correlations}
    return Verdict(found.p_values, SMALLEST_P, columns, rows=rows)


def group_verdict(jointly: Array, groups: list[Array], rows: Array | int) -> Verdict:
    """Half of the level is for the members together, and half for the strongest of them (Bonferroni).

    `groups` has the p-values of each one's members.
    """
    strongest = np.array([members.min(initial=1) * len(members) for members in groups])
    combined = np.where([len(members) > 1 for members in groups], 2 * np.minimum(jointly, strongest), strongest)
    combined = np.minimum(combined, 1)
    columns = {"statistic": normal_quantiles(combined) + 0.0, "direction": np.full(len(groups), "")}
    return Verdict(combined, SMALLEST_P, columns, rows=rows)
