"""Importance measures by name."""

from collections.abc import Callable
from typing import NamedTuple

from forestry.engine.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.importance import (
    conditional,
    depth,
    factorial,
    holdout,
    impurity,
    margin,
    permutation,
    routing,
    subspace,
)

EVERY_TASK = ("classification", "regression", "survival")


class Measure(NamedTuple):
    compute: Callable[[Ensemble], dict[str, Array]]  # columns with a value per variable; the first is "importance"
    tasks: tuple[str, ...] = EVERY_TASK
    grows_forests: bool = False


MEASURES = {
    "permutation": Measure(permutation.permutation_importance),
    "splits": Measure(depth.split_importance),
    "impurity": Measure(impurity.impurity_importance),
    "corrected_impurity": Measure(impurity.corrected_impurity_importance, grows_forests=True),
    "conditional": Measure(conditional.conditional_importance),
    "auc": Measure(permutation.auc_importance, ("classification",)),
    "margin": Measure(margin.margin_importance, ("classification",)),
    "used_trees": Measure(permutation.used_trees_importance),
    "factorial": Measure(factorial.factorial_importance),
    "minimal_depth": Measure(depth.minimal_depth_importance),
    "depth": Measure(impurity.depth_importance),
    "chi_square": Measure(impurity.chi_square_importance),
    "routing": Measure(routing.routing_importance),
    "subspace": Measure(subspace.subspace_importance, grows_forests=True),
    "holdout": Measure(holdout.holdout_importance, grows_forests=True),
}
