"""The measures beyond the default, against slow versions and the published simulations."""

import numpy as np
import polars as pl
import pytest
from helpers import noise, slow_leaf, value
from scipy import stats
from simulations import SIMULATIONS

import forestry
from forestry import ForestryError
from forestry.engine.perturbation import by_permutation
from forestry.responses.metrics import class_probabilities, mean_concordance
from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.importance.minimal_depth import null_depths

pytestmark = pytest.mark.filterwarnings("ignore:In most of their trees")
FORMULAS = {"two": "y ~ .", "many": "y ~ .", "number": "y ~ .", "survival": "Surv(time, y) ~ ."}


def with_signal(rng, response, n=200):
    frame = noise(rng, n, "two" if response == "survival" else response)
    if response == "survival":
        frame = frame.with_columns(time=rng.integers(1, 30, n))
    ranks = frame["time" if response == "survival" else "y"].rank()
    return frame.with_columns(signal=ranks / n + rng.normal(0, 0.2, n), constant=1)


@pytest.mark.parametrize("simulation", SIMULATIONS)
def test_published_simulations(simulation):
    assert [words for words, _, holds in simulation(np.random.default_rng(0), 100) if not holds] == []


@pytest.mark.parametrize("response", FORMULAS)
@pytest.mark.parametrize("measure", MEASURES)
def test_every_measure_finds_the_signal_or_refuses(rng, response, measure):
    frame = with_signal(rng, response)
    one, two = (forestry.fit(FORMULAS[response], frame, trees=150, min_leaf=5, threads=threads) for threads in (1, 2))
    if one.task not in MEASURES[measure].tasks:
        with pytest.raises(ForestryError, match="use 'permutation'"):
            one.importance(measure)
    else:
        assert one.importance(measure)["term"][0] == "signal"
        assert one.importance(measure).equals(two.importance(measure))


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
                mean_concordance(truth, trees.leaves[visits.leaves[part]], weights)
                - mean_concordance(truth, after, weights)
            ) / 4
    assert [value(forest.importance(measure), name) for name in forest._training.names] == pytest.approx(
        falls, abs=2e-3
    )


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


@pytest.mark.parametrize("split", ["gini", "entropy", "misclassification"])
@pytest.mark.parametrize("response", ["two", "many"])
def test_a_cart_stump_takes_the_largest_gain_and_reports_it(rng, response, split):
    forest = forestry.fit(
        "y ~ signal + continuous", with_signal(rng, response, 80), split=split, trees=1, mtry=2, max_depth=1, min_leaf=1
    )
    rows = forest._model.ensemble.visits(forest._model.ensemble.trees, in_bag=True).rows
    y = forest._training.response.values[rows].astype(int)

    def impurity(labels):
        shares = np.bincount(labels) / len(labels)
        return (
            len(labels)
            * {"gini": 1 - (shares**2).sum(), "entropy": stats.entropy(shares), "misclassification": 1 - shares.max()}[
                split
            ]
        )

    sides = [x <= cut for x in forest._training.predictors.codes[:, rows] for cut in np.unique(x)[:-1]]
    gains = [impurity(y) - impurity(y[side]) - impurity(y[~side]) for side in sides]
    assert len(set(rows)) < len(rows) == 80
    assert forest.importance("impurity")["importance"].sum() == pytest.approx(max(gains))
    best = [side for side, gain in zip(sides, gains, strict=True) if gain > max(gains) - 1e-9]
    chi_squares = [
        stats.chi2_contingency(stats.contingency.crosstab(side, y).count, correction=False)[0] for side in best
    ]
    for measure in ("chi_square", "depth"):
        assert np.isclose(chi_squares, forest.importance(measure)["importance"].sum()).any()


def test_conditional_importance_exposes_a_proxy(rng):
    age = rng.integers(5, 12, 200)
    frame = pl.DataFrame({"age": age, "shoe": age + rng.normal(0, 0.7, 200), "native": rng.integers(0, 2, 200)})
    forest = forestry.fit("y ~ .", frame.with_columns(y=4 * age + 6 * frame["native"] + rng.normal(size=200)))
    assert value(forest.importance(), "shoe") > 0.5 * value(forest.importance(), "native")
    assert value(forest.importance("conditional"), "shoe") < 0.2 * value(forest.importance("conditional"), "native")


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


def test_minimal_depth(rng):
    assert null_depths(np.array([[1, 2]]), 2) == pytest.approx(0.625)
    a, b = rng.integers(0, 2, (2, 200))
    table = forestry.fit("y ~ .", {"y": 10.0 * a + b, "a": a, "b": b}, mtry=2).importance("minimal_depth")
    assert table.rows() == [("a", 0.625, 0, 0.625), ("b", -0.375, 1, 0.625)]


def test_the_largest_chi_square_names_the_subgroup(rng):
    a, b = rng.integers(0, 2, (2, 400))
    frame = noise(rng, 400).with_columns(y=(a == 1) & (b == 1), a=a, b=b)
    table = forestry.fit("y ~ .", frame, mtry=6).importance("chi_square").head(2).sort("term")
    assert table["given"].to_list() == [["b"], ["a"]]


def test_measures_side_by_side(heart_forest):
    table, agreement = heart_forest.compare_importance(["permutation", "splits"])
    assert value(agreement, "permutation", "splits") == pytest.approx(
        stats.spearmanr(table["permutation"], table["splits"])[0]
    )


@pytest.mark.parametrize("options", [{"sample_share": 0.98}, {"balance": True}])
def test_the_default_copes_with_few_left_out_rows(rng, options):
    frame = with_signal(rng, "number", 400).with_columns(pl.col("y").rank() > 392)
    assert forestry.fit("y ~ .", frame, **options).importance()["term"][0] == "signal"


@pytest.mark.parametrize("fitter", [forestry.fit, forestry.rulefit])
def test_partial_dependence_is_the_mean_prediction(heart, fitter):
    model = fitter("disease ~ .", heart)
    table = model.partial_dependence(["thal", "st_depression"], points=3)
    assert table["thal"].unique(maintain_order=True).to_list() == ["fixed defect", "normal", "reversible defect", None]
    for thal, depression, prediction in table.iter_rows():
        changed = heart.with_columns(thal=pl.lit(thal, pl.String), st_depression=depression)
        assert prediction == pytest.approx(model.predict_proba(changed)["present"].mean())
