"""Random routing in place of permutation, which suits missing values (Hapfelmeier et al. 2014)."""

from forestry.engine.anatomy import child_sums
from forestry.engine.perturbation import Perturbation, by_coin
from forestry.engine.records import Trees
from forestry.engine.routing import Visits
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.statistics.importance.permutation import loss_rises


def routing_importance(forest: Ensemble) -> dict[str, Array]:
    """At a split on the variable, a row goes left as often as the in-bag rows did."""

    def at_random(trees: Trees, visits: Visits) -> Perturbation:
        left, right = child_sums(trees, forest.leaf_weights(trees)[:, None])[:, :, 0].T
        return by_coin(trees, visits, left / (left + right))

    return {"importance": loss_rises(forest, at_random).mean}
