"""Importance measures by name. Each takes a forest and returns one number per variable."""

from collections.abc import Callable

from forestry.engine.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.importance.permutation import permutation_importance
from forestry.statistics.importance.splits import split_importance

MEASURES: dict[str, Callable[[Ensemble], Array]] = {
    "permutation": permutation_importance,
    "splits": split_importance,
}
