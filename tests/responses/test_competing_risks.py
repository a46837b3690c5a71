"""Surv(time, factor(status))."""

import numpy as np
import polars as pl
import pytest
from helpers import fingerprint, noise, value
from matplotlib.figure import Figure

import forestry
from forestry import ForestryError, ForestryWarning, plots

FORMULA = "Surv(time, factor(status)) ~ ."
NAMES = ["censored", "relapse", "death"]


@pytest.fixture(scope="module")
def frame():
    """`shift` moves hazard from one cause to the other and leaves their sum alone; `age` acts on the second only."""
    rng = np.random.default_rng(1)
    shift, age = rng.integers(0, 2, 1500), rng.normal(size=1500)
    hazards = np.array([np.full(1500, 0.3), np.where(shift, 0.75, 0.25), np.where(shift, 0.25, 0.75) * np.exp(age / 2)])
    times = rng.exponential(1 / hazards)
    columns = {"time": times.min(axis=0), "status": times.argmin(axis=0), "shift": shift, "age": age}
    return pl.DataFrame(columns | {"noise": rng.normal(size=1500)})


@pytest.fixture(scope="module")
def forest(frame):
    return forestry.fit(FORMULA, frame, trees=100)


def test_incidence_follows_opposite_effects(frame, forest):
    for shift, first in ((0, 0.25), (1, 0.75)):
        hazards = first + (1 - first) * np.exp(frame["age"].to_numpy() / 2)
        truth = (first / hazards * (1 - np.exp(-2 * hazards))).mean()
        predicted = forest.predict_incidence(frame.with_columns(shift=shift), times=2, cause=1)
        assert predicted["2"].mean() == pytest.approx(truth, abs=0.04)


def test_importance_tests_and_scores_by_cause(forest):
    importance = forest.importance(by="cause")
    assert importance.columns == ["term", "importance", "1", "2"] and importance["term"][0] == "shift"
    assert value(importance, "age", "2") > 0.03 > 0.01 > value(importance, "age", "1")
    found = [set(forest.significance(cause=cause).filter(pl.col("p_value") < 0.001)["term"]) for cause in (None, 1, 2)]
    assert found == [{"shift", "age"}, {"shift"}, {"shift", "age"}]
    assert "Variables for the hazard of cause 2" in str(forest.summary())
    overall, first, second = forest.performance()["value"]
    assert overall == pytest.approx((first + second) / 2) and second > first > 0.58


def test_rules_by_cause(frame, tmp_path):
    model = forestry.rulefit(FORMULA, frame)
    shifts = model.significance().filter(pl.col("term").str.contains("shift")).sort("class")
    assert shifts["class"].to_list() == ["1", "2"]
    assert ((shifts["coefficient"].abs() - np.log(3)).abs() < 3 * shifts["std_error"]).all()
    assert (shifts["std_error"] < 0.11).all()
    assert shifts["coefficient"].product() < 0
    assert len(plots.rule_effects(model, ax=Figure().subplots()).get_yticklabels()) == len(model.rules)
    first = model.explain(frame[:1]).filter(pl.col("class") == "1")["contribution"].sum()
    assert first == pytest.approx(model.predict(frame[:1]).item())
    model.save(tmp_path / "model")
    assert forestry.load(tmp_path / "model").predict_incidence(cause=2).equals(model.predict_incidence(cause=2))


def test_on_noise_each_kind_of_variable_gets_its_share_of_root_splits(rng):
    roots = []
    for _ in range(100):
        frame = noise(rng, 120).drop("y").with_columns(time=rng.exponential(size=120), status=rng.integers(0, 3, 120))
        trees = forestry.fit(FORMULA, frame, trees=10, mtry=4, max_depth=1, min_leaf=5)._model.ensemble.trees
        roots += trees.splits[:, 0].tolist()
    assert np.bincount(roots) / len(roots) == pytest.approx([0.25] * 4, abs=0.08)


def test_spellings_of_the_status_agree(frame):
    named = frame.with_columns(pl.col("status").replace_strict(range(3), NAMES, return_dtype=pl.Enum(NAMES)))
    text = frame.with_columns(pl.col("status").replace_strict(range(3), ["alive", "cancer", "other"]))
    for same in (named, text, frame.cast({"status": pl.Float64})):
        assert fingerprint(FORMULA, same) == fingerprint(FORMULA, frame)
    uncensored = forestry.fit(FORMULA, named.filter(pl.col("status") != "censored"), trees=5)
    assert uncensored.performance()["cause"].to_list() == [None, "relapse", "death"]


def test_a_first_level_that_may_be_no_censoring_is_not_taken_silently(frame):
    with pytest.raises(ForestryError, match="is 'death', not 'none'"):
        forestry.fit(FORMULA, frame.with_columns(pl.col("status").replace_strict(range(3), ["none", "x", "death"])))
    with pytest.warns(ForestryWarning, match="'1' is the first level"):
        forestry.fit(FORMULA, frame.with_columns(pl.col("status") + 1), trees=5)


def test_refusals(frame, forest, heart_forest):
    for call, message in [
        (lambda: forest.predict_incidence(times=1), "cause must be one of 1, 2"),
        (lambda: forest.significance(cause=0), "cause must be one of 1, 2"),
        (lambda: forest.performance(frame.with_columns(status=3)), "has '3', but the model was trained with '0'"),
        (lambda: heart_forest.significance(cause=1), "is for competing risks"),
        (lambda: heart_forest.importance(by="cause"), "is for competing risks"),
        (lambda: forestry.fit("Surv(time, factor(age)) ~ shift", frame), "1 to 20 causes"),
    ]:
        with pytest.raises(ForestryError, match=message):
            call()
