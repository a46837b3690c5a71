"""The size and the stretch that a forest chooses out of bag."""

import numpy as np
import polars as pl
import pytest
from helpers import RESPONSES, noise, slow_leaf, value

import forestry
from forestry.forests import tuning


def weak(rng, rows):
    x = rng.normal(size=(rows, 6))
    return pl.DataFrame(x).with_columns(y=0.6 * x[:, 0] - 1 > rng.logistic(size=rows))


def test_leaves_are_large_for_weak_signal_and_small_for_strong(rng):
    frame = weak(rng, 1000)
    assert forestry.fit("y ~ .", frame).min_leaf >= 15
    assert forestry.fit("y ~ .", frame.with_columns(y=pl.col("column_0") * pl.col("column_1") > 0)).min_leaf <= 4


def test_a_weak_signal_beats_no_information_on_new_rows(rng):
    fresh = weak(rng, 10_000)
    tables = [forestry.fit("y ~ .", weak(rng, 500)).performance(fresh) for _ in range(7)]
    assert np.mean([value(table, "brier") / value(table, "brier", "baseline") for table in tables]) < 0.97


def test_few_signals_among_many_variables_are_stretched(rng):
    y, x = np.arange(2100) % 2, rng.normal(size=(2100, 1000))
    x[:, :20] += 0.9 * y[:, None]
    frame = pl.DataFrame(x).with_columns(y=y)
    chosen, plain = (forestry.fit("y ~ .", frame[:100], stretch=stretch) for stretch in (None, 1))
    assert value(chosen.performance(frame[100:]), "brier") < 0.6 * value(plain.performance(frame[100:]), "brier")
    assert chosen.predict_proba(frame)["1"].is_between(0, 1, closed="none").all()


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize("spread", [0.1, 5])
def test_the_printed_settings_give_the_same_forest(rng, response, spread):
    frame = noise(rng, 700, response)
    frame = frame.with_columns(x=frame["y"].rank() / 700 + rng.normal(0, spread, 700))
    forest = forestry.fit("y ~ .", frame, trees=60)
    for names in (["min_leaf"], ["min_leaf", "mtry", "stretch"]):
        again = forestry.fit("y ~ .", frame, trees=60, **{name: getattr(forest, name) for name in names})
        assert np.array_equal(again._predictions(frame), forest._predictions(frame)) and repr(again) == repr(forest)


def test_a_rare_value_with_a_large_effect_keeps_its_own_leaves(rng):
    carrier = np.arange(2000) < 40
    frame = weak(rng, 2000).with_columns(carrier=carrier, y=3 * carrier - 2 > rng.logistic(size=2000))
    assert forestry.fit("y ~ .", frame).predict_proba()["true"][:40].mean() > 0.4


@pytest.mark.parametrize("kind", ["tail", "level"])
def test_a_rare_tail_or_level_with_a_large_effect_is_not_diluted(rng, kind):
    found = []
    for _ in range(5):
        rows = np.arange(1000)
        marker = np.sqrt(rows) if kind == "tail" else np.where(rows < 15, "e", np.array(list("abcd"))[rows % 4])
        frame = weak(rng, 1000).with_columns(marker=marker, y=4 * (rows < 15) + rng.normal(size=1000))
        found.append(
            forestry.fit("y ~ .", frame.sample(1000, shuffle=True, seed=0), trees=200).predict(frame[:15]).mean()
        )
    assert np.mean(found) > 2.3


def test_small_samples_leave_room_for_splits(rng):
    assert forestry.fit("y ~ .", noise(rng, 1000), sample_share=0.08).min_leaf <= 10


def test_the_report_says_what_was_chosen(rng, tmp_path):
    forestry.write_report(forestry.fit("y ~ .", noise(rng, 40, "many"), trees=20, min_leaf=5), tmp_path / "report.html")
    assert "Out-of-bag rows chose a factor that" in (tmp_path / "report.html").read_text("utf-8")


def test_clusters_make_the_leaves_no_smaller_than_their_subjects_allow(rng):
    frame = noise(rng, 60, "number").with_row_index("subject")[np.repeat(np.arange(60), 10)]
    frame = frame.with_columns(pl.col("y") + rng.normal(0, 0.1, 600))
    assert forestry.fit("y ~ .", frame, clusters="subject").min_leaf >= 20


def test_the_pilots_losses_equal_a_slow_version(rng):
    frame = noise(rng, 60, "many")
    recipe = forestry.fit("y ~ .", frame, trees=1, min_leaf=1, weights=rng.integers(1, 4, 60))._model.ensemble.recipe
    pilot = forestry.fit("y ~ .", frame, trees=10, min_leaf=1, weights=recipe.weights)._model.ensemble
    y, w = recipe.response.as_outputs(recipe.weights), recipe.weights
    y = y - np.average(y, axis=0, weights=w)
    trees, shrinkage, values = pilot.trees, 7.0, [[] for _ in range(60)]
    for tree in range(10):
        in_bag = pilot.visits(trees.part(slice(tree, tree + 1)), in_bag=True).rows
        first = trees.split_starts[tree]
        leaves = np.array([slow_leaf(trees, tree, row) for row in pilot.codes.T]) - first - tree

        def below(node, first=first):
            return [~node] if node < 0 else [leaf for child in trees.splits[first + node, 2:] for leaf in below(child)]

        for row in np.setdiff1d(np.arange(60), in_bag):
            node, total = 0, 0
            while node >= 0:
                child = next(child for child in trees.splits[first + node, 2:] if leaves[row] in below(child))
                parent, own = (in_bag[np.isin(leaves[in_bag], below(each))] for each in (node, child))
                change = np.average(y[own], 0, w[own]) - np.average(y[parent], 0, w[parent])
                node, total = child, total + change / max(1 + shrinkage / w[parent].sum(), shrinkage / 2 / w[own].sum())
            values[row].append(total)
    pairs = [[(y[row] - a) @ (y[row] - b) for a in own for b in own if a is not b] for row, own in enumerate(values)]
    expected = sum(w[row] * (np.mean(own) - y[row] @ y[row]) for row, own in enumerate(pairs) if own)
    assert tuning._pilot_losses(recipe, np.array([shrinkage]), 0)[0] == pytest.approx(expected)
