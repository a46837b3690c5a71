"""The permutation family, against slow versions."""

import numpy as np
import polars as pl
import pytest
from helpers import FORMULAS, concordance, slow_leaf, value, with_signal

import forestry
from forestry.engine.perturbation import by_permutation


@pytest.mark.parametrize(("response", "measure"), [("two", "auc"), ("many", "auc"), ("survival", "permutation")])
def test_falls_in_concordance_equal_a_slow_version(rng, response, measure):
    forest = forestry.fit(
        FORMULAS[response], with_signal(rng, response), trees=4, min_leaf=5, weights=rng.integers(1, 4, 200)
    )
    ensemble, trees = forest._model.ensemble, forest._model.ensemble.trees
    visits = ensemble.visits(trees)
    donors, falls = by_permutation(trees, visits).donors[0], np.zeros(len(ensemble.codes))
    for tree in range(4):
        part = slice(visits.starts[tree], visits.starts[tree + 1])
        truth, weights = ensemble.response.take(visits.rows[part]), ensemble.weights[visits.rows[part]]
        for variable in range(len(falls)):
            codes = ensemble.codes[:, visits.rows[part]]
            codes[variable] = ensemble.codes[variable, donors[part]]
            after = trees.leaves[[slow_leaf(trees, tree, row) for row in codes.T]]
            falls[variable] += (
                concordance(truth, trees.leaves[visits.leaves[part]], weights) - concordance(truth, after, weights)
            ) / 4
    assert [value(forest.importance(measure), name) for name in forest._training.names] == pytest.approx(
        falls, abs=2e-3
    )


def test_breakdowns_add_up_to_the_whole(heart, heart_forest):
    whole, by_class = heart_forest.importance(), heart_forest.importance(by="class")
    assert (164 * by_class["absent"] + 139 * by_class["present"]).to_numpy() / 303 == pytest.approx(
        whole["importance"], abs=2e-4
    )
    assert heart_forest.importance(by="row")[whole["term"]].mean().row(0) == pytest.approx(
        whole["importance"], abs=2e-3
    )
    used = heart_forest.importance("used_trees")
    assert value(used, "thal") * value(used, "thal", "trees") / 500 == pytest.approx(value(whole, "thal"))
    groups = heart_forest.importance(groups={"one": ["thal"], "both": ["thal", "vessels"]})
    assert value(groups, "both") > 1.5 * value(groups, "one") == pytest.approx(1.5 * value(whole, "thal"))


def test_factorial_equals_permutation_for_one_variable(rng):
    forest = forestry.fit("y ~ signal", with_signal(rng, "number"), trees=30)
    assert value(forest.importance("factorial"), "signal") == pytest.approx(value(forest.importance(), "signal"))


@pytest.mark.parametrize("options", [{"sample_share": 0.98}, {"balance": True}])
def test_the_default_copes_with_few_left_out_rows(rng, options):
    frame = with_signal(rng, "number", 400).with_columns(pl.col("y").rank() > 392)
    assert forestry.fit("y ~ .", frame, **options).importance()["term"][0] == "signal"
