"""The fall in the forest's margin: the true class's share of the votes, minus the largest other share."""

import numpy as np

from forestry.engine.perturbation import Changes
from forestry.engine.records import VARIABLE, Trees
from forestry.engine.routing import Visits
from forestry.forests.ensemble import Ensemble, as_votes
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks
from forestry.statistics.importance.permutation import loss_rises
from forestry.statistics.importance.rowwise import permuted_predictions

_CELLS = 2**25  # variables x rows x outputs held at once


def margin_importance(forest: Ensemble) -> dict[str, Array]:
    voters = forest.with_leaves(as_votes(forest.trees.leaves))
    weights = forest.weights * (voters.out_of_bag_counts > 0)
    falls = _two_class_falls if forest.response.outputs == 1 else _many_class_falls
    return {"importance": falls(voters, weights / (weights.sum() or 1))}


def _two_class_falls(voters: Ensemble, weights: Array) -> Array:
    """With one rival, the margin is a sum over the votes."""
    worth = 2 * (2 * voters.response.values - 1) * weights / np.maximum(voters.out_of_bag_counts, 1)

    def lost_votes(trees: Trees, visits: Visits, changes: Changes) -> tuple[Array, float]:
        lost = trees.leaves.take(visits.leaves).take(changes.visits) - trees.leaves.take(changes.leaves)
        return lost * worth.take(visits.rows).take(changes.visits), 0

    return loss_rises(voters, scorer=lost_votes).sums


def _many_class_falls(voters: Ensemble, weights: Array) -> Array:
    used = np.unique(voters.trees.splits[:, VARIABLE])
    falls = np.zeros(len(voters.codes))
    true_class = slice(None), np.arange(len(weights)), voters.response.values.astype(int)

    def margins(shares: Array) -> Array:
        """From (variables, rows, classes), which it overwrites."""
        true_shares = shares[true_class]
        shares[true_class] = -1
        return np.nan_to_num(true_shares - shares.max(axis=-1))

    before = margins(voters.out_of_bag[None])
    for block in blocks(len(used), _CELLS / voters.out_of_bag.size):
        after = margins(permuted_predictions(voters, used[block]))
        falls[used[block]] = ((before - after) * weights).sum(axis=1)
    return falls
