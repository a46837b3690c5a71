"""Treatment effects, against R (tests/r/effects.R) and in simulations."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import forestry
from forestry import ForestryError, treatment_effect

FOLDER = Path(__file__).parents[1] / "r"
R = json.loads((FOLDER / "effects.json").read_text())["trial"]
DATA = pl.DataFrame(json.loads((FOLDER / "regression.json").read_text())["data"])


def study(rng, rows=1000, effect=lambda x: 0.5, confounding=lambda x: x[0]):
    x = rng.normal(size=(4, rows))
    arm = rng.random(rows) < expit(confounding(x))
    y = confounding(x) + arm * effect(x) + rng.normal(size=rows)
    return pl.DataFrame(dict(zip("abcd", x, strict=True))).with_columns(arm=arm, y=y)


def difference(*arguments, **options):
    return treatment_effect(*arguments, **options).average.row(0)[1:4]


def test_without_covariates_it_is_welchs_test_or_the_kaplan_meier_difference():
    assert difference("number ~ flag", DATA)[1:] == pytest.approx(R["number"], abs=0.005)
    estimate, lower, upper = difference("Surv(time, status) ~ flag", DATA, time=15)
    assert estimate == pytest.approx(R["risk"]) and (upper - lower) / 3.92 == pytest.approx(R["risk_error"], rel=0.02)
    totals = DATA.group_by("flag").agg(rate=pl.sum("count") / pl.col("exposure").exp().sum()).sort("flag")["rate"]
    average = treatment_effect("count ~ flag + offset(exposure)", DATA).average
    assert average["estimate"].to_list() == pytest.approx([totals[1] - totals[0], totals[1] / totals[0]])


def test_the_indomethacin_trial():
    found = treatment_effect("outcome ~ rx | .", forestry.datasets.load("indomethacin"))
    assert (found.reference, found.treated) == ("placebo", "indomethacin")
    assert found.average["estimate"].to_list() == pytest.approx([-0.0857, 0.51], rel=0.06)  # as by ANCOVA
    text = str(found.summary())
    assert all(words in text for words in ("indomethacin minus placebo", "overlap", "Balance", "must be assumed"))
    assert max(map(len, text.splitlines())) <= 100 and found.rules.is_empty()


def test_a_product_and_a_square_that_confound_are_found(rng):
    frames = (study(rng, confounding=lambda x: 0.7 * x[0] * x[1] + 0.4 * (x[2] ** 2 - 1)) for _ in range(12))
    estimates, lower, upper = np.transpose([difference("y ~ arm | .", frame) for frame in frames])
    assert estimates.mean() == pytest.approx(0.5, abs=0.06) and np.mean((lower < 0.5) & (upper > 0.5)) > 0.8


def test_censoring_that_follows_a_confounder_biases_nothing(rng):
    frame = study(rng, 6000)
    times = rng.exponential(np.exp(-frame["a"]))  # the arm does nothing
    ends = rng.exponential(np.exp(0.5 - frame["a"] * frame["arm"]))
    frame = frame.with_columns(time=np.minimum(times, ends), event=times < ends)
    assert difference("Surv(time, event) ~ arm | a", frame, time=0.5)[0] == pytest.approx(0, abs=0.03)


def test_weights_change_the_population_and_clusters_the_interval(rng):
    frame = study(rng, 4000, effect=lambda x: 2.0 * (x[1] > 0)).with_columns(w=1 + 8 * (pl.col("b") > 0))
    assert difference("y ~ arm | a + b", frame, weights="w")[0] == pytest.approx(1.8, abs=0.15)
    site = np.arange(600) // 20
    sites = pl.DataFrame({"site": site, "arm": site % 2, "x": rng.normal(size=600)})
    sites = sites.with_columns(y=rng.normal(size=30)[site] + rng.normal(size=600))
    means = sites.group_by("site", "arm").agg(pl.mean("y"))
    assert np.ptp(difference("y ~ arm | x", sites, clusters="site")) == pytest.approx(
        np.ptp(difference("y ~ arm", means)), rel=0.1
    )


def test_a_modifier_is_named_and_its_subgroup_judged_on_other_rows(rng):
    found = treatment_effect("y ~ arm | .", study(rng, 2000, effect=lambda x: 1.5 * (x[1] > 0)))
    assert found.modifiers.filter(pl.col("p_adjusted") < 0.01)["term", "direction"].rows() == [("b", "+")]
    rule = found.rules.row(0, named=True)
    assert rule["label"].startswith("b ") and rule["rows"] < 600 and rule["p_adjusted"] < 0.001
    assert sorted([rule["estimate"], rule["outside"]]) == pytest.approx([0, 1.5], abs=0.3)
    thirds = found.by("b").filter(scale="difference")
    assert thirds["estimate"].to_list() == pytest.approx([0, 0.75, 1.5], abs=0.3) and thirds["p_interaction"][0] < 1e-6
    before, after = found.balance.filter(term="a").row(0)[1:]
    assert before > 0.7 and abs(after) < 0.15


def test_scores_whose_spread_follows_a_variable_name_no_modifier(rng):
    def is_named():
        frame = study(rng, 300, confounding=lambda x: 0 * x[0]).with_columns(
            pl.col("y") * (0.3 + pl.col("a") ** 2) - 0.5 * pl.col("arm") * (0.3 + pl.col("a") ** 2)
        )
        return treatment_effect("y ~ arm | a", frame).modifiers["p_value"][0] <= 0.05

    assert np.mean([is_named() for _ in range(40)]) <= 0.125


def test_the_reference_missing_arms_and_refusals(rng):
    frame = study(rng, 300)
    assert difference("y ~ arm", frame, reference=True)[0] == pytest.approx(-difference("y ~ arm", frame)[0])
    gaps = frame.with_columns(arm=pl.when(pl.int_range(300) >= 10).then("arm"))
    assert difference("y ~ arm", gaps) == pytest.approx(difference("y ~ arm", frame[10:]))
    assert treatment_effect("y ~ arm", frame).average["estimate"][1] is None  # y may be negative
    refusals = {
        "do not overlap": ("y ~ arm | .", frame.with_columns(arm=pl.col("a") > 0)),
        "two values": ("y ~ a | b", frame),
        "one exposure": ("y ~ arm + a", frame),
        "3 classes": ("factor(k) ~ arm", frame.with_columns(k=pl.int_range(300) % 3)),
        "Each arm needs": ("y ~ arm | a", frame.with_columns(arm=pl.int_range(300) < 3)),
    }
    for words, arguments in refusals.items():
        with pytest.raises(ForestryError, match=words):
            treatment_effect(*arguments)
    with pytest.raises(ForestryError, match="after the"):
        treatment_effect("y ~ arm | a", frame).by("b")


def centres(rng, count, size):
    centre = np.repeat(np.arange(count), size)
    shared = rng.normal(size=count)[centre]
    arm = rng.random(len(centre)) < expit(0.7 * shared)
    return pl.DataFrame(
        {"centre": [f"c{each}" for each in centre], "arm": arm, "y": shared + rng.normal(size=len(centre))}
    )


def test_a_confounder_that_is_also_the_cluster_is_adjusted_for(rng):
    estimate, lower, upper = (
        treatment_effect("y ~ arm | centre", centres(rng, 30, 60), clusters="centre").average[0, 1:4].row(0)
    )
    assert abs(estimate) < 0.15
    assert lower < 0 < upper


def test_many_small_centres_leave_no_confounding(rng):
    estimates = [treatment_effect("y ~ arm | centre", centres(rng, 60, 8)).average["estimate"][0] for _ in range(25)]
    assert abs(np.mean(estimates)) < 0.05


def test_an_arm_without_events_has_newcombes_interval():
    frame = pl.DataFrame({"arm": np.arange(420) < 20, "y": np.arange(420) >= 412})
    _, estimate, lower, upper, p_value, contrast = treatment_effect("y ~ arm", frame).average.row(0)
    assert [estimate, lower, upper] == pytest.approx([-0.02, -0.039, 0.141], abs=0.002)
    assert (p_value > 0.3, contrast) == (True, "true vs false")


def test_rows_that_lack_a_confounder_are_left_out_but_not_in_a_trial(rng):
    x = rng.normal(size=3000)
    known = np.where(rng.random(3000) < 0.3, np.nan, x)
    frame = pl.DataFrame({"x": known, "arm": rng.random(3000) < expit(x), "y": x + rng.normal(size=3000)})
    with pytest.warns(forestry.ForestryWarning, match="lacking a confounder"):
        assert abs(treatment_effect("y ~ arm | x", frame).average["estimate"][0]) < 0.1
    trial = frame.with_columns(arm=rng.random(3000) < 0.5)
    assert treatment_effect("y ~ arm | x", trial).arms["rows"].sum() == 3000


def test_usual_care_is_the_reference(rng):
    frame = pl.DataFrame({"arm": ["usual care", "drug"] * 20, "y": rng.normal(size=40)})
    assert treatment_effect("y ~ arm", frame).reference == "usual care"
