"""Ordinary designs with covariates, each against the value that the standard tool gives."""

import json
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from helpers import value
from scipy import special

import forestry
from forestry.regression.conditional_logit import ConditionalLogit
from forestry.regression.families import Outcome

R = json.loads((Path(__file__).parents[1] / "r" / "designs.json").read_text())


def gain_of(summary):
    return float(str(summary).split("The variables add ")[1].split()[0])


def matched(rng, sets, size=3, effect=0.0):
    x = rng.normal(size=(sets, size)) + rng.normal(size=(sets, 1))
    risks = effect * x + rng.gumbel(size=x.shape)
    is_case = risks == risks.max(axis=1, keepdims=True)
    noise = rng.normal(size=x.size)
    return pl.DataFrame({"y": is_case.ravel(), "x": x.ravel(), "noise": noise, "set": np.arange(x.size) // size})


@pytest.mark.parametrize(("batches", "size"), [(12, 8), (4, 24)])
def test_balanced_batches_give_noise_no_gain(rng, batches, size):
    gains, aucs = [], []
    for _ in range(6):
        frame = pl.DataFrame(rng.normal(size=(96, 5))).with_columns(y=np.arange(96) % 2, batch=np.arange(96) // size)
        summary = forestry.fit("y ~ . | factor(batch)", frame, trees=100).summary()
        gains.append(gain_of(summary))
        aucs.append(value(summary.performance, "auc"))
    assert np.mean(gains) == pytest.approx(0, abs=0.08) and np.mean(aucs) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("sets", [30, 50, 51, 200])
def test_matched_sets_have_the_conditional_estimate_at_any_count(rng, sets):
    frame = matched(rng, sets, effect=1.0)
    x = frame["x"].to_numpy().reshape(sets, 3)
    slopes = np.linspace(0, 4, 4001)
    likelihoods = slopes * frame.filter("y")["x"].sum() - special.logsumexp(slopes[:, None, None] * x, axis=2).sum(1)
    model = forestry.rulefit("y ~ x | factor(set)", frame, force="x", terms="linear")
    assert model.significance()["coefficient"].item() == pytest.approx(slopes[likelihoods.argmax()], abs=0.002)
    assert value(model.performance(), "auc") > 0.65


@pytest.mark.parametrize("fit", [forestry.fit, forestry.rulefit])
def test_predictions_use_known_levels_of_several_large_factors(rng, fit):
    effects = rng.normal(size=(2, 60))

    def draw():
        site, plate = rng.integers(60, size=(2, 2400))
        x = rng.normal(size=2400)
        y = effects[0, site] + effects[1, plate] + x + rng.normal(size=2400)
        return pl.DataFrame({"y": y, "x": x, "site": site, "plate": plate})

    model = fit("y ~ x | factor(site) + factor(plate)", draw())
    assert value(model.performance(draw()), "rmse") < 1.1


@pytest.mark.parametrize(("formula", "method"), [("y ~ x | z", "auto"), ("y ~ x + z", "conditional")])
def test_a_missing_confounder_lets_nothing_through(rng, formula, method):
    p_values = []
    for _ in range(20):
        z, a, b = rng.normal(size=(3, 500))
        frame = {"y": z + a, "x": 0.6 * z + b, "z": np.where(np.arange(500) < 150, np.nan, z)}
        forest = forestry.fit(formula, frame, trees=10)
        p_values.append(value(forest.significance(method), "x", "p_value"))
    assert np.mean(np.array(p_values) <= 0.05) <= 0.15
    assert value(forest.significance(method), "x", "rows") == 350 and "350" in str(forest.summary())


def test_a_missing_exposure_does_not_count_as_unexposed(rng):
    exposed = rng.random(4000) < 0.5
    y = rng.random(4000) < special.expit(np.log(3) * exposed - 1)
    frame = pl.DataFrame({"y": y, "exposed": np.where(rng.random(4000) < 0.3, np.nan, exposed)})
    (neither, case), (only_exposed, both) = (
        frame.drop_nans().group_by("exposed", "y").len().sort("exposed", "y")["len"].to_numpy().reshape(2, 2)
    )
    model = forestry.rulefit("y ~ exposed", frame, force="exposed", max_terms=1)
    ratio = neither * both / (case * only_exposed)
    assert model.rules["odds_ratio"].item() == pytest.approx(ratio)
    assert model.significance()["odds_ratio", "rows"].row(0) == (pytest.approx(ratio), frame.drop_nans().height)


def test_an_effect_is_not_shrunk_by_its_correlation_with_a_covariate(rng):
    def draw(rows):
        z, x = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], rows).T
        return pl.DataFrame({"y": z + x + rng.normal(size=rows), "x": x, "z": z})

    frame, new = draw(1000), draw(4000)
    adjusted, plain = (forestry.fit(formula, frame, trees=100) for formula in ("y ~ x | z", "y ~ x + z"))
    curve = adjusted.partial_dependence("x").filter(pl.col("x").abs() < 1.5)
    assert np.polyfit(curve["x"], curve["prediction"], 1)[0] == pytest.approx(1, abs=0.15)
    assert value(adjusted.performance(new), "r_squared") > value(plain.performance(new), "r_squared") - 0.005


def test_an_effect_that_reverses_by_a_covariate_is_found_and_predicted(rng):
    arm, (x, noise, error) = rng.choice(["a", "b"], 600), rng.normal(size=(3, 600))
    frame = {"y": np.where(arm == "a", 0.7, -0.7) * x + error, "x": x, "noise": noise, "arm": arm}
    forest = forestry.fit("y ~ . | arm", frame, trees=200)
    assert value(forest.performance(), "r_squared") > 0.2 and value(forest.significance(), "x", "p_value") < 0.001


def test_the_mean_risk_of_a_rare_outcome_is_right(rng):
    def draw(rows):
        z, a, b = rng.normal(size=(3, rows))
        return pl.DataFrame({"y": rng.random(rows) < special.expit(z + a + b - 3.6), "a": a, "b": b, "z": z})

    frame = draw(3000)
    risks = forestry.fit("y ~ . | z", frame, trees=100).predict_proba()[:, -1]
    assert risks.mean() == pytest.approx(frame["y"].mean(), rel=0.03)


def test_intervals_are_wider_in_a_group_after_the_bar_that_is(rng):
    def draw(rows):
        x, is_wide = rng.normal(size=rows), rng.random(rows) < 0.3
        return pl.DataFrame({"y": x + rng.normal(0, 1 + 2 * is_wide), "x": x, "is_wide": is_wide})

    new = draw(5000).filter("is_wide")
    limits = forestry.fit("y ~ x | is_wide", draw(1500), trees=200).predict_interval(new)
    assert new["y"].is_between(limits["lower"], limits["upper"]).mean() > 0.85


def counts(rng, rows):
    years, x = rng.lognormal(0, 1, rows), rng.normal(size=rows)
    events = rng.poisson(years * np.exp(1 + 0.5 * x) * rng.gamma(4, 1 / 4, rows))
    return pl.DataFrame({"events": events, "x": x, "noise": rng.normal(size=rows), "years": years})


@pytest.mark.parametrize("fit", [forestry.fit, forestry.rulefit])
def test_counts_follow_their_exposure_in_any_unit(rng, fit):
    frame, new = counts(rng, 600), counts(rng, 3000)
    by_year, by_day = (fit(f"events ~ x + noise + offset(log({unit} * years))", frame) for unit in (1, 365))
    assert by_day.predict(new).to_numpy() == pytest.approx(by_year.predict(new).to_numpy(), rel=1e-3)
    doubled = by_year.predict(new.with_columns(pl.col("years") * 2))
    assert doubled.to_numpy() == pytest.approx(2 * by_year.predict(new).to_numpy(), rel=1e-5)
    scores = by_year.performance(new)
    assert value(scores, "observed_over_expected") == pytest.approx(1, abs=0.1)
    assert value(scores, "deviance_explained") > 0.6 and "deviance" in str(by_year.summary())


def test_a_counts_intervals_allow_for_overdispersion(rng):
    new = counts(rng, 20_000).filter(pl.col("years") > 3)
    limits = forestry.fit("events ~ . + offset(log(years))", counts(rng, 1000), trees=100).predict_interval(new)
    assert new["events"].is_between(limits["lower"], limits["upper"]).mean() == pytest.approx(0.91, abs=0.04)


def test_a_covariates_outlier_leaves_a_rule_model_sane(rng):
    z, x, error = rng.normal(size=(3, 300))
    frame = {"y": 2 * z + error, "x": x, "z": np.append(9999, z[1:])}
    assert value(forestry.rulefit("y ~ x | z", frame, candidates=50).performance(), "r_squared") > 0.6


def test_a_forced_estimate_is_adjusted_for_weak_confounders_in_both_tables(rng):
    causes = rng.normal(size=(800, 8))
    treated = rng.random(800) < special.expit(0.4 * causes.sum(axis=1))
    frame = pl.DataFrame(causes).with_columns(treated=treated, y=0.08 * causes.sum(axis=1) + rng.normal(size=800))
    by_lm = np.linalg.lstsq(np.column_stack([treated, np.ones(800), causes]), frame["y"])[0][0]
    model = forestry.rulefit("y ~ .", frame, force="treated")
    assert value(model.rules, "treated", "coefficient") == pytest.approx(by_lm)
    assert value(model.significance(), "treated", "coefficient") == pytest.approx(by_lm)


def test_a_rule_on_a_proxy_of_many_causes_is_not_significant(rng):
    flagged = 0
    for _ in range(8):
        causes = rng.normal(size=(400, 6))
        total = causes.sum(axis=1) / np.sqrt(6)
        frame = pl.DataFrame(causes).with_columns(
            proxy=total + rng.normal(0, 0.75, 400), y=total + rng.normal(0, 1.5, 400)
        )
        table = forestry.rulefit("y ~ .", frame, candidates=100).significance()
        flagged += table.filter(pl.col("term").str.contains("proxy"), pl.col("p_adjusted") <= 0.05).height > 0
    assert flagged <= 1


def test_cluster_in_a_formula_is_the_clusters_option(rng):
    frame = matched(rng, 40)
    by_term = forestry.fit("y ~ . + cluster(set)", frame, trees=20)
    assert by_term.significance().equals(forestry.fit("y ~ .", frame, trees=20, clusters="set").significance())


@pytest.mark.parametrize(("effect", "spread", "least", "most"), [(0.3, 0, 0.75, 1), (0, 0.3, 0, 0.1)])
def test_six_centres_show_an_effect_within_them_but_not_slopes_that_only_vary(rng, effect, spread, least, most):
    centre = np.arange(360) // 60
    p_values = []
    for _ in range(15):
        x = rng.normal(size=(4, 360))
        slopes = rng.normal(effect, spread, (4, 6))[:, centre]
        y = rng.normal(size=6)[centre] + (slopes * x).sum(axis=0) + rng.normal(size=360)
        forest = forestry.fit("y ~ .", pl.DataFrame(x.T).with_columns(y=y), clusters=centre, trees=5)
        p_values += forest.significance()["p_value"].to_list()
    assert least <= np.mean(np.array(p_values) <= 0.03) <= most


def test_a_proxy_of_a_risk_score_that_acts_through_a_link_adds_nothing(rng):
    p_values = []
    for _ in range(10):
        x = rng.normal(size=(400, 4))
        effect = 4 * special.expit(2 * x.sum(axis=1))
        frame = pl.DataFrame(x).with_columns(proxy=effect + rng.normal(size=400), y=effect + rng.normal(size=400))
        p_values.append(value(forestry.fit("y ~ .", frame, trees=5).significance("conditional"), "proxy", "p_value"))
    assert np.median(p_values) > 0.15


def test_the_summary_names_a_total_and_its_items(rng):
    items = pl.DataFrame(rng.integers(5, size=(300, 6)), [f"q{item}" for item in range(6)])
    frame = items.with_columns(total=pl.sum_horizontal(pl.all()), other=rng.normal(size=300))
    frame = frame.with_columns(y=pl.col("total") + rng.normal(0, 3, 300))
    printed = " ".join(str(forestry.fit("y ~ .", frame, trees=20).summary()).split())
    assert "mask one another: 'q0', 'q1', 'q2', 'q3', 'q4', 'q5', 'total' add" in printed


def test_the_conditional_test_does_not_turn_on_the_seed(heart):
    tables = [forestry.fit("disease ~ .", heart, trees=10, seed=seed).significance("conditional") for seed in (0, 1)]
    assert value(tables[0], "thal", "p_adjusted") == value(tables[1], "thal", "p_adjusted")


@pytest.mark.parametrize("formula", R["fits"])
def test_forced_terms_are_those_of_clogit_stratified_coxph_and_quasi_poisson(formula):
    model = forestry.rulefit(formula, pl.DataFrame(R["data"]), force=["x", "flag"], terms="linear")
    tests = model.significance().sort("term", descending=True)
    assert tests["coefficient"].to_list() == pytest.approx(R["fits"][formula]["coefficients"], abs=1e-3)
    assert tests["std_error"].to_list() == pytest.approx(R["fits"][formula]["std_errors"], rel=0.3)


@pytest.mark.parametrize("kind", ["number", "two", "count", "many"])
def test_a_variable_that_only_goes_with_the_strata_gets_no_rule(rng, kind):
    site = np.arange(600) // 10
    effects = rng.normal(size=60)[site]
    cause = rng.normal(size=600)
    link = effects + 0.6 * cause
    latent = link + rng.logistic(size=600)
    classes = np.array(list("abc"))[np.digitize(latent, [-1, 1])]
    y = {"number": latent, "two": latent > 0, "count": rng.poisson(np.exp(link)), "many": classes}[kind]
    frame = pl.DataFrame({"y": y, "cause": cause, "proxy": effects + rng.normal(size=600), "site": site})
    family = "poisson" if kind == "count" else None
    rules = forestry.rulefit("y ~ cause + proxy + strata(site)", frame, family=family, terms="linear").rules
    assert set(rules["variable"]) == {"cause"}


def test_a_slope_within_pairs_is_not_halved(rng):
    x = rng.normal(size=400)
    frame = pl.DataFrame({"y": x + rng.normal(size=400), "x": x, "pair": np.arange(400) // 2})
    rules = forestry.rulefit("y ~ x + strata(pair)", frame, terms="linear").rules
    assert rules["coefficient"].item() == pytest.approx(1, abs=0.2)


def test_no_rule_undoes_a_forced_conditional_estimate(rng):
    frame = matched(rng, 300, effect=1.5)
    model = forestry.rulefit("y ~ x + strata(set)", frame, force="x")
    assert model.rules["term"].to_list() == ["x"]
    assert model.predict_proba(frame)[:, 1].mean() == pytest.approx(1 / 3, abs=0.01)


def test_new_matched_rows_are_compared_within_sets_which_are_the_units(rng):
    model = forestry.rulefit("y ~ x + strata(set)", matched(rng, 100, 2, effect=1.0), force="x", terms="linear")
    new = matched(rng, 400, 2, effect=1.0)
    share = (new.filter("y")["x"] > new.filter(~pl.col("y"))["x"]).mean()
    auc = model.performance(new).filter(metric="auc").row(0, named=True)
    assert auc["value"] == pytest.approx(share)
    assert auc["upper"] - auc["lower"] == pytest.approx(2 * 1.96 * np.sqrt(share * (1 - share) / 400), rel=0.05)
    assert value(model.performance(new.drop("set")), "auc") < share


def test_a_model_with_an_offset_is_exported():
    frame = pl.DataFrame(R["data"])
    model = forestry.rulefit("count ~ x + offset(log(years))", frame, force="x", terms="linear")
    by_database = duckdb.sql(f"SELECT {model.to_sql(dialect='duckdb')} FROM frame").fetchall()
    for exported in (frame.select(model.to_polars()), by_database):
        assert np.ravel(exported) == pytest.approx(model.predict(frame).to_numpy())


def test_the_methods_paragraph_tells_offsets_and_strata_from_covariates(tmp_path):
    model = forestry.rulefit("count ~ x + offset(log(years)) + strata(site) | flag", pl.DataFrame(R["data"]))
    forestry.write_report(model, tmp_path / "report.html")
    text = " ".join((tmp_path / "report.html").read_text().split())
    assert "log link, and tests" in text and "offset(log(years)), with a coefficient of 1" in text
    assert "adjusted for flag, through" in text and "conditional on strata(site)" in text


def test_the_covariates_alone_are_fitted_in_the_rules_own_family(rng):
    z, x = rng.normal(size=(2, 300))
    frame = pl.DataFrame({"y": rng.poisson(np.exp(1.5 * z)), "x": x, "z": z})
    summary = forestry.rulefit("y ~ x | z", frame, family="poisson", terms="linear").summary()
    assert gain_of(summary) == pytest.approx(0, abs=0.03)


def test_matched_sets_alone_have_no_calibration_slope():
    summary = forestry.fit("case ~ x + strata(set)", pl.DataFrame(R["data"]), trees=50, regression_weight=0).summary()
    (line,) = (line for line in str(summary).splitlines() if "calibration slope" in line)
    assert len(line.split(" to ")[1].split()) == 1


def test_a_rule_summary_counts_the_rows_that_lack_a_covariate():
    frame = pl.DataFrame(R["data"]).with_columns(pl.when(pl.col("set") > 5).then("years"))
    summary = forestry.rulefit("case ~ x | years", frame, terms="linear").summary()
    assert "Rows that lack a covariate: 20." in str(summary)


def test_the_conditional_likelihood_holds_for_links_far_apart():
    outcome = Outcome(np.array([[1.0, 0, 0, 0, 1, 0]]), np.ones(6), strata=np.arange(6) // 3)
    means = ConditionalLogit(outcome).mean(np.array([[4000.0, 3999, -4000, 0, 1, -9000]]))
    assert means[0] == pytest.approx(special.expit([1, -1, -np.inf, -1, 1, -np.inf]), abs=1e-6)


def test_a_chosen_term_is_not_adjusted_for_by_a_missing_value_term(rng):
    z, a, b = rng.normal(size=(3, 3000))
    frame = {"y": z + a, "x": z + 0.7 * b, "z": np.where(np.arange(3000) < 900, np.nan, z)}
    table = forestry.rulefit("y ~ .", frame, terms="linear").significance().filter(variable="x")
    assert table["rows"].to_list() == [2100] and table["p_value"].item() > 0.05


def test_slopes_within_six_centres_have_intervals(rng):
    x = pl.DataFrame(rng.normal(size=(300, 5)))
    frame = x.with_columns(y=pl.sum_horizontal(pl.all()) + rng.normal(size=300), centre=np.arange(300) // 50)
    table = forestry.rulefit("y ~ . + cluster(centre)", frame, force=x.columns, terms="linear").significance()
    assert table["conf_low"].min() > 0.5 and table["conf_high"].max() < 1.5


def test_variables_that_are_missing_in_the_same_rows_can_be_tested_given_one_another():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 3))
    y = values[:, 0] + rng.normal(size=200)
    values[:14] = np.nan
    b, c = ((pl.col(name) > 0).cast(pl.String) for name in "bc")
    frame = pl.DataFrame(values, ["a", "b", "c"], nan_to_null=True).with_columns(y=y, b=b + c, c=c)
    tests = forestry.fit("y ~ .", frame, trees=20).significance("conditional")
    assert tests.filter(pl.col("p_value") < 0.001)["term"].to_list() == ["a"]
