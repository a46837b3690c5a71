"""The fall in the forest's margin: the true class's share of the votes, less the largest other share."""

import numpy as np

from forestry.engine.ensemble import Ensemble, as_votes
from forestry.engine.records import VARIABLE
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import blocks
from forestry.statistics.importance.rowwise import prediction_shifts

_CELLS = 2**25  # variables x rows x outputs held at once


def margin_importance(forest: Ensemble) -> dict[str, Array]:
    voters, falls = forest.with_leaves(as_votes(forest.trees.leaves)), np.zeros(len(forest.codes))
    rows, used = np.flatnonzero(voters.out_of_bag_counts), np.unique(forest.trees.splits[:, VARIABLE])
    target, votes = forest.target.take(rows), voters.out_of_bag[rows]
    is_true = target.values[:, None] == np.arange(target.classes)

    def margins(shares: Array) -> Array:
        if target.classes == 2:
            return (2 * shares[..., 0] - 1) * (2 * target.values - 1)
        return (shares * is_true).sum(axis=-1) - np.where(is_true, -1, shares).max(axis=-1)

    for block in blocks(len(used), _CELLS / max(1, votes.size)):
        permuted = margins(votes + prediction_shifts(voters, used[block], rows))
        falls[used[block]] = ((margins(votes) - permuted) * (target.weights / target.weights.sum())).sum(axis=1)
    return {"importance": falls}
