"""The fall in the forest's margin."""

import numpy as np
import pytest
from helpers import slow_leaf, value, with_signal

import forestry
from forestry.engine.perturbation import by_permutation
from forestry.metrics.accuracy import class_probabilities


@pytest.mark.parametrize("response", ["two", "many"])
def test_the_margin_equals_a_slow_version(rng, response):
    forest = forestry.fit("y ~ .", with_signal(rng, response), trees=6, votes=True, weights=rng.integers(1, 4, 200))
    ensemble, trees = forest._model.ensemble, forest._model.ensemble.trees
    visits = ensemble.visits(trees)
    donors, tree_of = by_permutation(trees, visits).donors[0], np.repeat(np.arange(6), np.diff(visits.starts))

    def mean_margin(permuted):
        codes, votes = ensemble.codes[:, visits.rows], np.zeros((200, ensemble.response.outputs))
        codes[permuted] = ensemble.codes[permuted][:, donors]
        np.add.at(
            votes, visits.rows, trees.leaves[[slow_leaf(trees, *own) for own in zip(tree_of, codes.T, strict=True)]]
        )
        rows = np.unique(visits.rows)
        shares = class_probabilities(votes[rows] / np.bincount(visits.rows)[rows, None])
        is_true = ensemble.response.values[rows, None] == np.arange(shares.shape[1])
        return np.average(shares[is_true] - np.where(is_true, 0, shares).max(axis=1), weights=ensemble.weights[rows])

    falls = [mean_margin([]) - mean_margin([j]) for j in range(len(ensemble.codes))]
    assert [value(forest.importance("margin"), name) for name in forest.variables["term"]] == pytest.approx(falls)
