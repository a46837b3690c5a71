"""Intervals and p-values for the terms of a rule model."""

import numpy as np
import polars as pl
import pytest
from glum import GeneralizedLinearRegressor
from scipy import stats
from sklearn.linear_model import LogisticRegression

import forestry


def trial(rng, rows, log_odds_ratio):
    frame = pl.DataFrame(rng.normal(size=(rows, 5))).with_columns(treated=rng.random(rows) < 0.5)
    return frame.with_columns(y=rng.logistic(size=rows) < log_odds_ratio * frame["treated"].to_numpy() - 0.5)


def test_a_forced_term_is_tested_as_by_logistic_regression_whatever_the_seed(rng):
    frame = trial(rng, 400, 0.6)
    counts = frame.group_by("treated", "y").len().sort("treated", "y")["len"].to_numpy().astype(float)
    ratio = counts[0] * counts[3] / counts[1] / counts[2]
    error = np.sqrt((1 / counts).sum())  # Woolf's
    for seed in range(3):
        table = forestry.rulefit("y ~ treated", frame, force="treated", seed=seed).significance()
        assert table["odds_ratio"].item() == pytest.approx(ratio)
        assert table["p_value"].item() == pytest.approx(2 * stats.norm.sf(np.log(ratio) / error), rel=0.2)
        assert table["ratio_low", "ratio_high"].row(0) == pytest.approx(
            ratio * np.exp([-1.96 * error, 1.96 * error]), rel=0.01
        )


def test_a_chosen_term_pays_for_the_variables_searched(rng):
    frame = trial(rng, 400, 1.2)
    chosen = forestry.rulefit("y ~ .", frame, max_terms=1).significance()
    forced = forestry.rulefit("y ~ .", frame, max_terms=1, force="treated").significance()
    assert chosen["term", "coefficient"].row(0) == ("treated", pytest.approx(forced["coefficient"].item(), rel=0.02))
    own_p = 2 * stats.norm.sf(chosen["coefficient"].item() / chosen["std_error"].item())
    assert 6 * own_p < chosen["p_value"].item() < 60 * own_p  # Student's tail is the longer
    assert chosen["conf_low"].item() < forced["conf_low"].item()


def test_a_chosen_interaction_does_not_change_the_test_of_a_forced_term(rng):
    treated, old = rng.random((2, 600)) < 0.5
    frame = pl.DataFrame({"treated": treated, "old": old, "y": 3 * (treated & old) + rng.normal(size=600)})
    table = forestry.rulefit("y ~ .", frame, force="treated").significance()
    assert table["term"].str.contains("AND").any()
    assert table.filter(term="treated")["coefficient"].item() == pytest.approx(1.5, abs=0.3)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_tested_terms_are_the_printed_ones_refitted_beside_the_other_variables(heart, family):
    heart = heart.select("max_heart_rate", pl.col("age") > 55, pl.col("cholesterol") > 240, pl.col("st_depression") > 1)
    model = forestry.rulefit("max_heart_rate ~ .", heart, family=family, max_terms=2, max_conditions=1)
    table = model.significance()
    assert sorted(table["term"]) == sorted(model.rules["term"])
    assert set(table["term"]) == {"age", "st_depression"}
    matrix = heart.select(*table["term"], "cholesterol").cast(float).to_numpy()
    oracle = GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-9).fit(matrix, heart["max_heart_rate"])
    robust = np.sqrt(np.diag(oracle.covariance_matrix(matrix, heart["max_heart_rate"].to_numpy(), robust=True)))[1:3]
    assert table["coefficient"].to_numpy() == pytest.approx(oracle.coef_[:2], abs=1e-5)
    assert (table["std_error"].to_numpy() > robust).all()
    assert table["std_error"].to_numpy() == pytest.approx(robust, rel=0.35)


def test_many_classes_are_fitted_together(rng):
    x = rng.random(900) < 0.5
    y = np.array(list("ABC"))[(np.outer(x, [0, 1, 2]) + rng.gumbel(size=(900, 3))).argmax(axis=1)]
    table = forestry.rulefit("y ~ x", {"x": x, "y": y}, force="x").significance().sort("class")
    oracle = LogisticRegression(C=1e9, tol=1e-9).fit(x[:, None], y).coef_[:, 0]
    assert table["coefficient"].to_numpy() == pytest.approx(oracle[1:] - oracle[0], abs=1e-4)
    woolf = [
        np.sqrt(sum(1 / ((x == side) & (y == each)).sum() for side in (0, 1) for each in ("A", label)))
        for label in "BC"
    ]
    assert table["std_error"].to_numpy() == pytest.approx(woolf, rel=0.03)


def test_a_separating_term_has_no_test():
    table = forestry.rulefit("y ~ x", {"x": np.arange(40.0), "y": np.arange(40) >= 20}).significance()
    assert set(table["p_value"]) == {None} and "no test" in forestry.to_markdown(table)


@pytest.mark.parametrize("design", ["clusters", "weights"])
def test_the_level_holds_when_few_units_count(rng, design):
    p_values = []
    site = np.arange(160) // 10
    for _ in range(40):
        shared = rng.normal(size=(16, 3))[site] * (design == "clusters")
        frame = pl.DataFrame(3 * shared + rng.normal(size=(160, 3)), ["y", "a", "b"])
        role = {"clusters": site} if design == "clusters" else {"weights": np.exp(1.5 * rng.normal(size=160))}
        model = forestry.rulefit("y ~ .", frame, force=["a", "b"], terms="linear", candidates=1, **role)
        p_values += model.significance()["p_value"].to_list()
    assert np.mean(np.array(p_values) < 0.05) < 0.08


def test_a_forced_term_is_adjusted_for_the_variables_that_it_hides(rng):
    rejected = 0
    for _ in range(12):
        age, frailty, other = rng.normal(size=(3, 300))
        treated = rng.logistic(size=300) < 1.5 * age + frailty
        columns = {"age": age, "frailty": frailty, "other": other, "treated": treated}
        frame = pl.DataFrame(columns).with_columns(y=0.2 * age + 0.15 * frailty + rng.normal(size=300))
        table = forestry.rulefit("y ~ .", frame, force="treated", candidates=100).significance()
        rejected += table.filter(term="treated")["p_value"].item() <= 0.05
    assert rejected <= 2


def test_a_forced_skewed_confounder_is_adjusted_for_in_its_tail(rng):
    z = rng.lognormal(size=2000)
    treated = rng.random(2000) < 1 / (1 + np.exp(5 - z))
    y = 0.5 * z + rng.normal(size=2000)
    frame = pl.DataFrame({"y": y, "treated": treated, "z": z})
    table = forestry.rulefit("y ~ .", frame, force=["treated", "z"]).significance()
    least_squares = np.linalg.lstsq(np.column_stack([treated, z, np.ones(2000)]), y)[0]
    assert table.filter(term="treated")["coefficient"].item() == pytest.approx(least_squares[0], abs=1e-4)


def test_holm_does_not_count_the_covariates_terms(rng):
    table = forestry.rulefit("y ~ treated | column_0 + column_1", trial(rng, 400, 0.6), force="treated").significance()
    assert table["p_adjusted"].item() == table["p_value"].item() < 0.05


@pytest.mark.parametrize("unit", [1e-6, 1, 1e4])
def test_a_ratio_is_for_the_step_that_its_label_names(rng, unit):
    age = rng.uniform(20, 80, 500)
    frame = {"age": age * unit, "y": rng.logistic(size=500) < 0.08 * (age - 50)}
    model = forestry.rulefit("y ~ age", frame, force="age")
    per_ten_years = np.exp(10 * LogisticRegression(C=1e9, tol=1e-9).fit(age[:, None], frame["y"]).coef_.item())
    tests = model.significance()
    for table in (model.rules, tests):
        assert table["label"].item().endswith(f"per {10 * unit:,g}")
        assert table["odds_ratio"].item() == pytest.approx(per_ten_years, rel=1e-3)
    assert 1.5 < tests["ratio_low"].item() < per_ten_years < tests["ratio_high"].item() < 3


def test_terms_that_separate_many_classes_together_have_no_estimate(rng):
    x = rng.normal(size=300)
    frame = {"x": x, "z": rng.normal(size=300), "y": np.array(list("ABC"))[np.digitize(x, [-0.5, 0.5])]}
    for options in ({"terms": "linear"}, {"force": "x"}):
        table = forestry.rulefit("y ~ .", frame, **options).significance().filter(variable="x")
        assert len(table) and set(table["odds_ratio"]) == set(table["p_value"]) == {None}


def test_a_rule_without_follow_up_has_no_rate(rng):
    at_once = np.arange(200) < 30
    frame = {
        "at_once": at_once,
        "time": np.where(at_once, 0, rng.exponential(size=200)),
        "event": rng.random(200) < 0.8,
    }
    rules = forestry.rulefit("Surv(time, event) ~ at_once", frame, force="at_once").rules
    assert rules["inside"].item() is None and 0.5 < rules["outside"].item() < 1.2
