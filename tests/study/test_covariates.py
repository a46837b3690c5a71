import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from forestry import ForestryError

ADJUSTED = " ~ . | age + sex + factor(batch)"
LEFT_SIDES = {
    "number": "y",
    "two": "y",
    "many": "factor(y)",
    "ordered": "ordered(y)",
    "survival": "Surv(time, y)",
    "causes": "Surv(time, factor(y))",
}


def confounded(rng, response="number", n=400):
    """`mirror` follows the curve by which age acts, and `cause` adds to it."""
    age = rng.normal(50, 10, n)
    sex = rng.choice(["f", "m"], n)
    curve = ((age - 50) / 10) ** 2
    cause = rng.normal(size=n)
    link = 0.7 * curve + (sex == "m") + cause - 1
    noisy = link + rng.logistic(size=n)
    time = rng.exponential(np.exp(-link))
    censoring = rng.exponential(2, n)
    responses = {
        "number": {"y": link + rng.normal(size=n)},
        "two": {"y": noisy > 0},
        "many": {"y": np.digitize(noisy, [-0.5, 1])},
        "ordered": {"y": np.digitize(noisy, [-0.5, 1])},
        "survival": {"y": time < censoring, "time": np.minimum(time, censoring)},
        "causes": {"y": (time < censoring) * rng.integers(1, 3, n), "time": np.minimum(time, censoring)},
    }
    predictors = {"cause": cause, "mirror": curve + rng.normal(0, 0.5, n), "noise": rng.choice(list("abc"), n)}
    return pl.DataFrame(responses[response] | predictors | {"age": age, "sex": sex, "batch": rng.integers(4, size=n)})


@pytest.mark.parametrize("response", LEFT_SIDES)
def test_a_mirror_of_a_covariate_adds_nothing(rng, response):
    frame = confounded(rng, response, 600)
    summary = forestry.fit(LEFT_SIDES[response] + ADJUSTED, frame, trees=100).summary()
    table = summary.importance
    assert set(table["term"]) == {"cause", "mirror", "noise"}
    assert value(table, "cause", "p_value") < 1e-6 and value(table, "mirror", "p_value") > 0.01
    assert abs(value(table, "mirror")) < 0.15 * value(table, "cause")
    of_cause = summary.rules.filter(pl.col("term").str.contains("cause"))
    assert of_cause["importance"].sum() > 0.75 * summary.rules["importance"].sum()
    assert "covariates alone" in str(summary) and "The variables add 0." in str(summary)


def test_a_covariate_before_the_bar_is_no_adjustment_and_the_summary_says_so(rng):
    summary = forestry.fit("y ~ .", confounded(rng), trees=50).summary()
    assert value(summary.importance, "mirror", "p_value") < 1e-6
    assert "no covariates" in " ".join(str(summary).split())


@pytest.mark.parametrize("fit", [forestry.fit, forestry.rulefit])
def test_predictions_use_both_parts_and_are_judged_honestly(rng, fit):
    model = fit("y" + ADJUSTED, confounded(rng, n=600))
    on_new_rows = value(model.performance(confounded(rng, n=4000)), "r_squared")
    assert on_new_rows > 0.62  # of 0.69; either part alone has under 0.6
    assert value(model.performance(), "r_squared") == pytest.approx(on_new_rows, abs=0.07)


@pytest.mark.parametrize("response", ["two", "survival"])
def test_noise_adds_nothing_to_the_covariates(rng, response):
    gains = []
    for _ in range(5):
        frame = confounded(rng, response, 300).drop("mirror").with_columns(cause=rng.normal(size=300))
        printed = str(forestry.fit(LEFT_SIDES[response] + ADJUSTED, frame, trees=100).summary())
        gains.append(float(printed.split("The variables add ")[1].split()[0]))
    assert np.mean(gains) == pytest.approx(0, abs=0.015)


@pytest.mark.parametrize("fit", [forestry.fit, forestry.rulefit])
@pytest.mark.parametrize("response", ["number", "many", "survival"])
def test_a_saved_model_keeps_its_covariates_and_explanations_add_up(rng, tmp_path, fit, response):
    frame = confounded(rng, response, 200).with_columns(age=pl.when(pl.int_range(200) >= 10).then("age"))
    model = fit(LEFT_SIDES[response] + ADJUSTED, frame)
    for training_rows in (False, True):
        model.save(tmp_path / "model", training_rows=training_rows, smallest_leaf=1)
        loaded = forestry.load(tmp_path / "model")
        assert loaded.predict(frame).equals(model.predict(frame))
    assert loaded.significance().equals(model.significance())
    parts = model.explain(frame)
    assert "(covariates)" in parts["term"] and "age" not in parts["variable"]
    if response != "many":
        totals = parts.group_by("row", maintain_order=True).agg(pl.col("contribution").sum())
        assert totals["contribution"].to_numpy() == pytest.approx(model.predict(frame).to_numpy())


def test_a_rule_models_sql_has_the_covariates_and_its_interval_is_adjusted(rng):
    frame = confounded(rng)
    model = forestry.rulefit("y" + ADJUSTED, frame, force=["mirror"], max_terms=2)
    assert frame.select(model.to_polars()).to_series().to_numpy() == pytest.approx(model.predict(frame).to_numpy())
    tests = model.significance()
    assert set(tests["term"]) == {"cause", "mirror"}
    assert value(tests, "mirror", "conf_low") < 0 < value(tests, "mirror", "conf_high")


def test_intervals_cover_new_rows(rng):
    new = confounded(rng, n=3000)
    limits = forestry.fit("y" + ADJUSTED, confounded(rng, n=600)).predict_interval(new)
    assert new["y"].is_between(limits["lower"], limits["upper"]).mean() == pytest.approx(0.9, abs=0.04)


def test_selection_keeps_the_covariates_in_its_forest(rng):
    selection = forestry.select("y" + ADJUSTED, confounded(rng), alpha=0.005, trees=50)
    assert selection.selected == ["cause"]
    assert "The variables add 0.3" in str(selection.summary())
    assert value(selection.forest.performance(confounded(rng).drop("mirror", "noise")), "r_squared") > 0.55


def test_covariates_that_nearly_separate_the_classes_leave_a_marker_its_evidence():
    frame = forestry.datasets.load("colorectal").filter(pl.col("diagnosis") != "adenoma")
    forest = forestry.fit("diagnosis ~ Otu000057 | age + sex + bmi + log1p(blood_test)", frame, trees=20)
    assert value(forest.significance(), "Otu000057", "p_value") < 0.001


def test_groups_get_a_row_each(rng):
    forest = forestry.fit("y" + ADJUSTED, confounded(rng).with_columns(constant=1), trees=50)
    groups = {"idle": ["mirror", "noise"], "real": ["cause", "noise"], "empty": ["constant"]}
    table = forest.significance(groups=groups)
    assert value(table, "real", "p_adjusted") < 1e-12 and value(table, "idle", "p_value") > 0.01
    assert value(table, "empty", "p_value") == 1
    assert table["term", "importance"].equals(forest.importance(groups=groups)["term", "importance"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda frame: forestry.fit("y ~ cause | copy", frame.with_columns(copy=2 * pl.col("y"))), "determine y"),
        (lambda frame: forestry.fit("y" + ADJUSTED, frame, split="variance"), "Use the default forest"),
        (lambda frame: forestry.fit("y" + ADJUSTED, frame, trees=5).importance("impurity"), "measure='permutation'"),
        (lambda frame: forestry.fit("y" + ADJUSTED, frame, trees=5).significance("altmann"), "method='auto'"),
        (lambda frame: forestry.fit("y" + ADJUSTED, frame, trees=5).significance(adjust="maxt"), "cannot honour"),
        (lambda frame: forestry.select("y" + ADJUSTED, frame, method="boruta"), "method='significance'"),
    ],
)
def test_refusals(rng, call, message):
    with pytest.raises(ForestryError, match=message):
        call(confounded(rng, n=100))


def test_levels_of_a_large_category_enter_products(rng):
    p_values = []
    for _ in range(9):
        a = rng.normal(size=400)
        site = rng.integers(12, size=400)
        effect = rng.normal(1, 0.5, 12)[site] * a
        frame = {"y": effect + rng.normal(size=400), "proxy": effect + rng.normal(size=400), "a": a, "site": site}
        table = forestry.fit("y ~ . | factor(site)", frame, trees=5).significance("conditional")
        p_values.append(value(table, "proxy", "p_value"))
    assert np.median(p_values) > 0.05
