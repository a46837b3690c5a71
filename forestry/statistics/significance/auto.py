"""The default test: is the variable related to the response, alone or together with others?"""

import numpy as np

from forestry.runtime.kernels import Array
from forestry.runtime.resources import one_blas_thread
from forestry.statistics.scores.confounding import adjusted_null_model
from forestry.statistics.scores.saddlepoints import SMALLEST_P
from forestry.statistics.scores.score_test import normal_quantiles
from forestry.statistics.significance.association import Associations, association_test, group_test
from forestry.statistics.significance.replication import replication_test
from forestry.statistics.significance.request import Request, Verdict

# The level is shared out between the two tests (weighted Bonferroni). Weak effects show in the other.
_REPLICATION_SHARE = 0.05


def auto_test(request: Request) -> Verdict:
    forest = request.forest
    recipe = forest.recipe
    with one_blas_thread():
        null = adjusted_null_model(forest.study)
        alone = association_test(null, recipe.predictors, recipe.growth.variables, recipe.threads)
        # Beside a real cause, trees use a mirror of a covariate in its place, and those splits replicate.
        together = replication_test(forest, np.where(alone.follows_covariates, 0, request.importance))
        is_alone = alone.p_values / (1 - _REPLICATION_SHARE) <= together / _REPLICATION_SHARE
        p_values = np.where(is_alone, alone.p_values / (1 - _REPLICATION_SHARE), together / _REPLICATION_SHARE)
        p_values = np.clip(p_values, SMALLEST_P, 1)
        if request.groups is not None:
            jointly = np.array(
                [group_test(null, recipe.predictors, members) if len(members) else 1.0 for members in request.groups]
            )
            return group_verdict(jointly, [p_values[members] for members in request.groups])
    return variable_verdict(p_values, alone, is_alone)


def variable_verdict(p_values: Array, alone: Associations, is_alone: Array) -> Verdict:
    """A variable has a direction where its p is that of its own association."""
    has_trend = is_alone & (alone.shapes == "trend") & (np.nan_to_num(alone.correlations) != 0)
    directions = np.where(has_trend, np.where(alone.correlations > 0, "+", "-"), "")
    directions[is_alone & (alone.shapes == "curvature")] = "U"
    statistics = normal_quantiles(p_values) * np.where(directions == "-", -1, 1) + 0.0
    columns = {"statistic": statistics, "direction": directions, "correlation": alone.correlations}
    return Verdict(p_values, SMALLEST_P, columns)


def group_verdict(jointly: Array, groups: list[Array]) -> Verdict:
    """Half of the level is for the members together, and half for the strongest of them (Bonferroni).

    `groups` has the p-values of each one's members.
    """
    strongest = np.array([members.min(initial=1) * len(members) for members in groups])
    combined = np.where([len(members) > 1 for members in groups], 2 * np.minimum(jointly, strongest), strongest)
    combined = np.minimum(combined, 1)
    columns = {"statistic": normal_quantiles(combined) + 0.0, "direction": np.full(len(groups), "")}
    return Verdict(combined, SMALLEST_P, columns)
