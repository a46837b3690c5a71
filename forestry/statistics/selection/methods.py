"""Ways to choose variables, by name."""

from forestry.statistics.selection import boruta, elimination, hunting, thresholds
from forestry.statistics.selection.choice import Method

METHODS: dict[str, Method] = {
    "significance": thresholds.by_significance,
    "boruta": boruta.boruta,
    "backward": elimination.backward,
    "recursive": elimination.recursive,
    "minimal_depth": thresholds.by_minimal_depth,
    "hunting": hunting.hunting,
}
