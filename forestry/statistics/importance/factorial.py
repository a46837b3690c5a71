"""Main effects in a fractional factorial design of permutations (after Sztendur and Diamond 2012)."""

import numpy as np

from forestry.engine.anatomy import split_trees
from forestry.engine.ensemble import Ensemble
from forestry.engine.perturbation import UNTOUCHED, Perturbation, perturb, shuffled
from forestry.engine.records import VARIABLE, Trees
from forestry.runtime.kernels import Array
from forestry.runtime.tasks import stop_if_abandoned
from forestry.statistics.importance.scoring import default_scorer


def factorial_importance(forest: Ensemble) -> dict[str, Array]:
    """Each run permutes about half of a tree's variables, independently; the design has resolution IV."""
    count, score = len(forest.codes), default_scorer(forest.target)

    def effects_of_batch(trees: Trees) -> Array:
        visits, tree_of = forest.visits(trees), split_trees(trees)
        pairs, pair_of = np.unique(tree_of * count + trees.splits[:, VARIABLE], return_inverse=True)
        pair_trees, rng = pairs // count, np.random.default_rng(trees.seeds)
        slots = np.arange(len(pairs)) - np.searchsorted(pair_trees, pair_trees)  # a variable's place in its tree
        most = int(slots.max(initial=0)) + 1
        size = 1 << (most - 1).bit_length()
        columns = rng.permuted(np.tile(np.arange(size), (len(trees.seeds), 1)), axis=1)[pair_trees, slots]
        donors = np.stack([shuffled(visits.rows, visits, trees.seeds, 3 * slot) for slot in range(most)])
        effects = np.zeros(len(pairs))
        for run in range(2 * size):  # a Hadamard matrix, then its negative
            stop_if_abandoned()
            is_permuted = (np.bitwise_count(run & columns) + (run >= size)) % 2 == 0
            units = np.where(is_permuted[pair_of], 0, UNTOUCHED).astype(np.int32)
            perturbation = Perturbation(units, donors, slots[pair_of].astype(np.int32), np.empty(0))
            changes = perturb(trees, forest.codes, visits, perturbation)
            rises, _ = score(forest.target, trees, visits, perturbation, changes)
            effects += (2 * is_permuted - 1) * np.bincount(tree_of[changes.splits], rises, len(trees.seeds))[pair_trees]
        return np.bincount(pairs % count, effects / size, count)

    totals = np.asarray(sum(forest.map_trees(effects_of_batch, "Importance", cost=2)))
    return {"importance": totals / len(forest.trees.seeds)}
