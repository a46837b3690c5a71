"""Ways to choose variables, by name."""

from collections.abc import Callable
from typing import NamedTuple

from forestry.runtime.kernels import Array
from forestry.statistics.selection import boruta, elimination, hunting, thresholds
from forestry.statistics.selection.choice import Method
from forestry.statistics.significance.conditional import refuse_too_many
from forestry.study.study import Study


class SelectionMethod(NamedTuple):
    choose: Method
    trees: int | None = None  # if it grows many forests: the trees of its paper, with an mtry of the root
    adjusts: bool = False  # does it honour covariates?
    tests: bool = False  # does it select by p-values?
    refuse_unsuited: Callable[[Study, Array], None] = lambda study, variables: None


METHODS = {
    "significance": SelectionMethod(thresholds.by_significance, adjusts=True, tests=True),
    "conditional": SelectionMethod(
        thresholds.by_conditional_test, adjusts=True, tests=True, refuse_unsuited=refuse_too_many
    ),
    "boruta": SelectionMethod(boruta.boruta, trees=500),
    "backward": SelectionMethod(elimination.backward, trees=2000, adjusts=True),
    "recursive": SelectionMethod(elimination.recursive, trees=500, adjusts=True),
    "minimal_depth": SelectionMethod(thresholds.by_minimal_depth),
    "hunting": SelectionMethod(hunting.hunting, trees=500),
}
