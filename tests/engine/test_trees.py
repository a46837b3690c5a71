"""Growing, routing and perturbing, against slow versions."""

import itertools
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from helpers import RESPONSES, noise, slow_goes_right, slow_leaf, value

import forestry
from forestry.engine.anatomy import split_depths
from forestry.engine.perturbation import by_permutation
from forestry.engine.sampling import sampled_rows
from forestry.engine.splits import LEVEL_BITS, LEVEL_LIST, named_codes


def grown(rng, response, n=90, **options):
    frame = noise(rng, n, response).with_columns(long=pl.Series([f"v{i}" for i in rng.integers(0, 45, n)]))
    return forestry.fit("y ~ .", frame, **{"trees": 6, "min_leaf": 1} | options)


def in_bag(ensemble, tree):
    return sampled_rows(ensemble.recipe.sampling, ensemble.trees.seeds[[tree]], in_bag=True)[1]


@pytest.mark.parametrize("response", RESPONSES)
def test_leaves_hold_the_mean_of_their_in_bag_rows(rng, response):
    ensemble = grown(rng, response, min_leaf=3)._model.ensemble
    outputs = ensemble.response.as_outputs(ensemble.weights)
    reached = set()
    for tree in range(6):
        rows = in_bag(ensemble, tree)
        leaves = np.array([slow_leaf(ensemble.trees, tree, ensemble.codes[:, row]) for row in rows])
        reached |= set(leaves)
        for leaf in set(leaves):
            assert (leaves == leaf).sum() >= 3
            assert ensemble.trees.leaves[leaf] == pytest.approx(outputs[rows[leaves == leaf]].mean(axis=0))
    assert len(reached) == len(ensemble.trees.leaves) > 30


@pytest.mark.parametrize("response", RESPONSES)
def test_predictions_and_importance_equal_slow_versions(rng, response):
    forest = grown(rng, response, trees=12, stretch=1)
    ensemble, trees, codes = forest._model.ensemble, forest._model.ensemble.trees, forest._training.predictors.codes
    leaves = np.array([[trees.leaves[slow_leaf(trees, tree, row)] for row in codes.T] for tree in range(12)])
    assert ensemble.predict(codes) == pytest.approx(leaves.mean(axis=0))

    visits = ensemble.visits(trees)
    donors, truth = (by_permutation(trees, visits).donors[0], ensemble.response.as_outputs(ensemble.weights))
    left_out, importance = np.zeros((12, 90, 1), bool), np.zeros(len(codes))
    for tree in range(12):
        part = slice(visits.starts[tree], visits.starts[tree + 1])
        rows = visits.rows[part]
        left_out[tree, rows] = True
        assert sorted(donors[part]) == sorted(rows) != list(donors[part])
        for variable in range(len(codes)):
            permuted = codes[:, rows]
            permuted[variable] = codes[variable, donors[part]]
            after = trees.leaves[[slow_leaf(trees, tree, row) for row in permuted.T]]
            rise = ((after - truth[rows]) ** 2 - (leaves[tree, rows] - truth[rows]) ** 2).sum(axis=1).mean()
            importance[variable] += rise / 12 / (2 if response == "many" else 1)
    assert [value(forest.importance(), name) for name in forest._training.names] == pytest.approx(importance)
    expected = np.ma.array(leaves, mask=np.broadcast_to(~left_out, leaves.shape)).mean(axis=0).filled(np.nan)
    assert ensemble.out_of_bag == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("variable", ["continuous", "missing", "few"])
@pytest.mark.parametrize("weighted", [False, True])
def test_every_cut_is_the_best_of_all_cuts(rng, response, variable, weighted):
    """Large nodes tally by code, and small ones by rank."""
    frame = noise(rng, 300, response).with_columns(few=pl.Series([f"v{i}" for i in rng.integers(0, 6, 300)]))
    weights = rng.integers(1, 5, 300) if weighted else None
    ensemble = forestry.fit(f"y ~ {variable}", frame, trees=1, min_leaf=2, weights=weights)._model.ensemble
    trees, ratios, waiting = ensemble.trees, [], [(0, in_bag(ensemble, 0))]
    for split, rows in waiting:
        x, y, w = ensemble.codes[0, rows], ensemble.response.as_outputs(ensemble.weights)[rows], ensemble.weights[rows]

        def gain(side, y=y, w=w):
            mean = np.average(y, axis=0, weights=w)
            contrast = (w[side] @ (y[side] - mean)) ** 2 / (mean + (mean == 0) if response == "many" else 1)
            return contrast.sum() / (w[side].sum() * w[~side].sum()) if 2 <= side.sum() <= len(side) - 2 else 0

        if variable == "few":
            sides = [np.isin(x, levels) for size in (1, 2, 3) for levels in itertools.combinations(range(1, 7), size)]
        else:
            sides = [(x > cut) | ((x == 0) & missing) for cut in {0, *x} for missing in (False, True)]
        _, test, left, right = trees.splits[split].tolist()
        chosen = np.array([slow_goes_right(trees, 0, test, code) for code in x])
        ratios.append((gain(chosen) + 1e-20) / (max(map(gain, sides)) + 1e-20))
        waiting += [(child, rows[side]) for child, side in ((left, ~chosen), (right, chosen)) if child >= 0]
    # Ordering levels along one axis is exact for one output, and a heuristic for many classes.
    assert np.mean(ratios) > (0.95 if (response, variable) == ("many", "few") else 1 - 1e-9)
    assert len(ratios) == len(trees.splits) >= (5 if variable == "few" else 25)


def test_a_tree_is_blind_to_the_responses_that_it_left_out(rng):
    ensemble = grown(rng, "number", trees=1)._model.ensemble
    values = ensemble.response.values.copy()
    values[np.setdiff1d(np.arange(90), in_bag(ensemble, 0))] = 1e6
    study = replace(ensemble.study, response=replace(ensemble.response, values=values))
    again = replace(ensemble.recipe, study=study).grow_batch(ensemble.trees.seeds)
    assert all(np.array_equal(*pair) for pair in zip(again, ensemble.trees, strict=True))


def test_samples_keep_class_shares_and_favour_no_row(rng):
    frame = pl.DataFrame({"y": np.arange(100) < 10, "x": rng.normal(size=100)})
    ensemble = forestry.fit("y ~ x", frame, trees=2000)._model.ensemble
    assert {(in_bag(ensemble, tree) < 10).sum() for tree in range(100)} == {6, 7}
    assert ensemble.out_of_bag_counts / 2000 == pytest.approx(np.full(100, 0.368), abs=0.045)


def test_a_limit_on_leaves_takes_the_best_split_first(rng):
    a, b, c = rng.integers(0, 2, (3, 400))
    frame = pl.DataFrame({"y": 100.0 * a + np.where(a, 10 * b, c), "a": a, "b": b, "c": c})
    ensemble = forestry.fit("y ~ .", frame, trees=1, mtry=3)._model.ensemble
    growth = ensemble.recipe.growth._replace(max_leaves=3)
    trees = ensemble.recipe.grow_batch(ensemble.trees.seeds, growth)
    assert trees.splits[:, 0].tolist() == [0, 1]


def test_a_wide_forest_reads_only_its_variables_and_predicts_the_same(rng):
    frame = pl.DataFrame(rng.normal(size=(60, 1200))).with_columns(
        pl.format("v{}", pl.nth(j).rank("ordinal") % (3 + j % 5)).alias(f"column_{j}") for j in range(0, 1200, 3)
    )
    forest = forestry.fit("column_1 ~ . + abs(column_2)", frame, trees=20)
    used = set(forest.importance("splits").filter(pl.col("importance") > 0)["term"])
    assert set(forest._predictor.compact.encoding.variables.names) == used
    assert np.array_equal(
        forest.predict(frame), forest._model.ensemble.predict(forest._training.predictors.codes)[:, 0]
    )
    unused = set(forest.variables["term"]) - used - {"column_2", "abs(column_2)"}
    assert forest.predict(frame.drop(unused)).equals(forest.predict(frame))


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("variables", [["missing"], ["long", "continuous"]])
def test_partial_dependence_equals_the_mean_prediction(rng, response, variables):
    forest = grown(rng, response, weights=rng.integers(1, 4, 90))
    table, design = forest.partial_dependence(variables, points=4), forest._training
    for point, own in table.group_by(variables):
        frame = design.values.with_columns(pl.lit(x).alias(name) for name, x in zip(variables, point, strict=True))
        expected = np.average(forest._predictions(frame), axis=0, weights=design.design.weights)
        assert own["prediction"].to_numpy() == pytest.approx(expected)


def test_very_many_levels_are_routed_as_they_were_grown(rng):
    frame = pl.DataFrame({"y": rng.normal(size=1200), "x": [f"v{i}" for i in rng.integers(0, 500, 1200)]})
    ensemble = forestry.fit("y ~ x", frame, trees=1, min_leaf=1)._model.ensemble
    trees, visits = ensemble.trees, ensemble.visits(ensemble.trees, in_bag=True)
    assert set(trees.splits[:, 1] & 3) == {LEVEL_BITS, LEVEL_LIST}
    assert visits.leaves.tolist() == [slow_leaf(trees, 0, ensemble.codes[:, row]) for row in visits.rows]
    means = np.bincount(visits.leaves, ensemble.response.values[visits.rows]) / np.bincount(visits.leaves)
    assert trees.leaves[:, 0] == pytest.approx(means)
    for test in trees.splits[:20, 1].tolist():
        named = [code for code in range(ensemble.codes.max() + 1) if slow_goes_right(trees, 0, test, code)]
        assert named_codes(test, ensemble.codes.max(), trees.level_lists).tolist() == named


def test_max_depth(rng):
    assert split_depths(grown(rng, "number", max_depth=3)._model.ensemble.trees).max() == 2
