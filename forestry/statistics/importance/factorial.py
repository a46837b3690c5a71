"""Main effects in a fractional factorial design of permutations (after Sztendur and Diamond 2012)."""

import numpy as np

from forestry.engine.anatomy import unit_uses
from forestry.engine.perturbation import UNTOUCHED, Perturbation, perturb
from forestry.engine.records import VARIABLE, Trees
from forestry.engine.streams import Salt, shuffled
from forestry.forests.ensemble import Ensemble
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned


def factorial_importance(forest: Ensemble) -> dict[str, Array]:
    """Each run permutes about half of a tree's variables, independently; the design has resolution IV."""
    count = len(forest.codes)
    score = forest.response.scorer(forest.weights)

    def effects_of_batch(trees: Trees) -> Array:
        """The effects summed over the trees, then the number of trees that have a loss."""
        visits = forest.visits(trees)
        uses = unit_uses(trees, trees.splits[:, VARIABLE])
        rng = np.random.default_rng(trees.seeds)
        most = int(uses.slots.max(initial=0)) + 1
        size = 1 << (most - 1).bit_length()  # the next power of two
        columns_by_tree = rng.permuted(np.tile(np.arange(size), (len(trees.seeds), 1)), axis=1)
        columns = columns_by_tree[uses.trees, uses.slots]  # of the design
        donors = np.stack(
            [shuffled(visits.rows, visits.starts, trees.seeds, Salt.DONORS + slot) for slot in range(most)]
        )
        effects = np.zeros(len(uses.units))
        for run in range(2 * size):  # a Hadamard matrix, then its negative
            stop_if_abandoned()
            is_permuted = (np.bitwise_count(run & columns) + (run >= size)) % 2 == 0
            units = np.where(is_permuted[uses.of_split], 0, UNTOUCHED).astype(np.int32)
            perturbation = Perturbation(units, donors, uses.slots[uses.of_split], np.empty(0))
            changes = perturb(trees, forest.codes, visits, perturbation)
            rises, scored = score(trees, visits, changes)
            tree_rises = np.diff(np.append(0, np.cumsum(rises))[changes.starts])
            effects += np.where(is_permuted, 1, -1) * tree_rises[uses.trees]
        return np.append(np.bincount(uses.units, effects / size, count), scored)

    totals = np.asarray(sum(forest.map_trees(effects_of_batch, "Importance", cost=2)))
    return {"importance": totals[:-1] / (totals[-1] or 1)}
