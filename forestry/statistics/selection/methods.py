"""Ways to choose variables, by name."""

from typing import NamedTuple

from forestry.statistics.selection import boruta, elimination, hunting, thresholds
from forestry.statistics.selection.choice import Method


class SelectionMethod(NamedTuple):
    choose: Method
    trees: int | None = None  # if it grows many forests: the trees of its paper, with an mtry of the root
    adjusts: bool = False  # does it honour covariates?


METHODS = {
    "significance": SelectionMethod(thresholds.by_significance, adjusts=True),
    "boruta": SelectionMethod(boruta.boruta, trees=500),
    "backward": SelectionMethod(elimination.backward, trees=2000, adjusts=True),
    "recursive": SelectionMethod(elimination.recursive, trees=500, adjusts=True),
    "minimal_depth": SelectionMethod(thresholds.by_minimal_depth),
    "hunting": SelectionMethod(hunting.hunting, trees=500),
}
