import itertools
import math

import numpy as np
import pytest
from helpers import noise, slow_goes_right, slow_leaf

import forestry
from forestry.engine.sampling import sampled_rows
from forestry.statistics import shapley


def slow_values(ensemble, tree, row_codes):
    """The baseline and each variable's value, by the definition: over every set of known variables."""
    trees = ensemble.trees
    start = trees.split_starts[tree]
    leaf_weights = np.zeros(len(trees.leaves))
    for row in sampled_rows(ensemble.recipe.sampling, trees.seeds[[tree]], in_bag=True)[1]:
        leaf_weights[slow_leaf(trees, tree, ensemble.codes[:, row])] += ensemble.weights[row]

    def weight_and_mean(node, known):
        if node < 0:
            return leaf_weights[start + tree + ~node], trees.leaves[start + tree + ~node]
        variable, test, *children = trees.splits[start + node].tolist()
        weights, means = zip(*(weight_and_mean(child, known) for child in children), strict=True)
        if variable in known:
            return sum(weights), means[int(slow_goes_right(trees, tree, test, row_codes[variable]))]
        return sum(weights), np.average(means, axis=0, weights=weights)

    count = len(row_codes)
    root = 0 if trees.split_starts[tree + 1] > start else -1
    sets = [frozenset(known) for size in range(count + 1) for known in itertools.combinations(range(count), size)]
    worth = {known: weight_and_mean(root, known)[1] for known in sets}
    values = np.zeros((count, trees.leaves.shape[1]))
    for known in sets:
        for variable in set(range(count)) - known:
            values[variable] += (worth[known | {variable}] - worth[known]) / count / math.comb(count - 1, len(known))
    return np.vstack([worth[frozenset()], values])


def joined(blocks):
    return np.concatenate([np.concatenate([part.baselines[:, None], part.contributions], axis=1) for part in blocks])


@pytest.mark.parametrize(
    ("response", "formula", "options"),
    [
        ("two", "y ~ .", {}),
        ("two", "y ~ .", {"votes": True, "split": "gini"}),
        ("many", "y ~ .", {}),
        ("number", "y ~ .", {"weights": np.arange(1, 81)}),
        ("two", "Surv(time, y) ~ .", {}),
    ],
)
def test_values_equal_brute_force(rng, response, formula, options):
    frame = noise(rng, 80, response)
    if "Surv" in formula:
        frame = frame.with_columns(time=rng.exponential(size=80))
    ensemble = forestry.fit(formula, frame, trees=3, min_leaf=2, **options)._model.ensemble
    explainer = shapley.Explainer(ensemble)
    assert explainer.variables.tolist() == [0, 1, 2, 3]
    by_all_trees = joined(explainer.of_new_rows(ensemble.codes))
    out_of_bag = joined(explainer.out_of_bag(np.arange(80)))
    left_out = [sampled_rows(ensemble.recipe.sampling, seed[None], in_bag=False)[1] for seed in ensemble.trees.seeds]
    for row in range(1, 80, 13):
        by_tree = np.array([slow_values(ensemble, tree, ensemble.codes[:, row]) for tree in range(3)])
        np.testing.assert_allclose(by_all_trees[row], by_tree.mean(axis=0), atol=1e-13)
        unseen = by_tree[[row in rows for rows in left_out]]
        np.testing.assert_allclose(out_of_bag[row], unseen.mean(axis=0) if len(unseen) else np.nan, atol=1e-13)


def test_values_add_up_on_paths_of_many_variables():
    columns = {f"x{j}": np.arange(240) // 3 == j for j in range(70)}  # each split peels off three rows
    frame = {"y": 1.1 ** (np.arange(240) // 3), **columns}
    ensemble = forestry.fit("y ~ .", frame, trees=3, stretch=1, mtry=70, min_leaf=1)._model.ensemble
    explainer = shapley.Explainer(ensemble)
    assert len(explainer._points) > 25
    totals = joined(explainer.of_new_rows(ensemble.codes[explainer.variables])).sum(axis=1)
    np.testing.assert_allclose(totals, ensemble.predict(ensemble.codes), rtol=1e-10)


def test_blocks_are_bounded_and_change_no_bit(heart_forest, monkeypatch):
    explainer = shapley.Explainer(heart_forest._model.ensemble)
    whole = joined(explainer.out_of_bag(np.arange(303)))
    monkeypatch.setattr(shapley, "_BLOCK_CELLS", 13 * 20)
    parts = list(explainer.out_of_bag(np.arange(303)))
    assert max(part.contributions.size for part in parts) <= 13 * 20
    assert (joined(parts) == whole).all()
