"""Importance measures by name."""

from collections.abc import Callable
from typing import NamedTuple

from forestry.forests.ensemble import Ensemble
from forestry.responses.kinds import TASKS
from forestry.runtime.kernels import Array
from forestry.statistics.importance import (
    factorial,
    holdout,
    margin,
    minimal_depth,
    permutation,
    random_routing,
    shapley_size,
    split_measures,
    subspace,
)
from forestry.statistics.importance.conditional.measure import conditional_importance

_CLASSES = ("classification",)


class Measure(NamedTuple):
    compute: Callable[[Ensemble], dict[str, Array]]  # columns with a value per variable; the first is "importance"
    tasks: tuple[str, ...] = TASKS
    adjusts: bool = False  # can it speak of what a variable adds to covariates?
    centred: bool = False  # 0 for noise, at any number of rows
    grows_forests: bool = False
    permutes_rows: bool = False  # of the training data, which does not respect weights


MEASURES = {
    "permutation": Measure(permutation.permutation_importance, adjusts=True, centred=True),
    "splits": Measure(split_measures.split_importance),
    "impurity": Measure(split_measures.impurity_importance),
    "corrected_impurity": Measure(split_measures.corrected_impurity_importance, grows_forests=True, permutes_rows=True),
    "conditional": Measure(conditional_importance, centred=True),
    "auc": Measure(permutation.auc_importance, _CLASSES, centred=True),
    "margin": Measure(margin.margin_importance, _CLASSES, centred=True),
    "used_trees": Measure(permutation.used_trees_importance, adjusts=True),
    "factorial": Measure(factorial.factorial_importance, centred=True),
    "minimal_depth": Measure(minimal_depth.minimal_depth_importance),
    "depth": Measure(split_measures.depth_importance),
    "chi_square": Measure(split_measures.chi_square_importance),
    "routing": Measure(random_routing.routing_importance, centred=True),
    "shapley": Measure(shapley_size.shapley_importance),
    "subspace": Measure(subspace.subspace_importance, grows_forests=True),
    "holdout": Measure(holdout.holdout_importance, adjusts=True, centred=True, grows_forests=True),
}
