"""Judging a survival model at a time, against stored results from R (tests/r/survival.R) and simulated truths."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import value
from matplotlib.figure import Figure

import forestry
from forestry import ForestryError, plots
from forestry.metrics.estimate import Scored
from forestry.responses.at_time import at_time
from forestry.study.observations import observe

R = json.loads((Path(__file__).parents[1] / "r" / "survival.json").read_text())
DATA = pl.DataFrame(R["data"])
WEIGHTS = DATA["w"].to_numpy().astype(float)
EVEN = np.ones(150)


def figure(response, metric, weights):
    truth = at_time(observe(f"{response} ~ x", DATA).response, 5, 0)
    return truth.metrics[metric](Scored(truth, DATA.select("risk").to_numpy(), weights))


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    times, ends = rng.exponential(np.exp(-x)), rng.exponential(1, 3000)
    frame = pl.DataFrame({"x": x, "time": np.minimum(times, ends), "status": times < ends, "known": times < 0.8})
    return forestry.fit("Surv(time, status) ~ x", frame[:500], trees=50), frame[500:]


@pytest.mark.parametrize(
    ("case", "response", "weights"),
    [
        ("tied", "Surv(time, status)", EVEN),
        ("fine", "Surv(fine, status)", EVEN),
        ("weighted", "Surv(time, status)", WEIGHTS),
        ("competing", "Surv(time, factor(cause))", EVEN),
    ],
)
def test_scores_equal_those_of_risk_regression(case, response, weights):
    expected = R["at_a_time"][case]
    for metric in ("brier", "scaled_brier", "auc"):
        assert figure(response, metric, weights).value == pytest.approx(expected[metric], abs=1e-7)
    for metric in ("brier", "auc") if weights is EVEN else ():
        error = np.linalg.norm(figure(response, metric, weights).influences)
        assert error == pytest.approx(expected[f"{metric}_se"], rel=0.02)


@pytest.mark.parametrize("metric", ["brier", "auc", "observed_over_expected"])
def test_influences_are_derivatives_by_the_weights(metric):
    response = "Surv(entry, time, factor(cause))"
    before = figure(response, metric, WEIGHTS)
    for row in range(20):
        after = figure(response, metric, WEIGHTS * (1 + 1e-6 * (np.arange(150) == row)))
        assert (after.value - before.value) * 1e6 == pytest.approx(before.influences[row], abs=1e-6)


def test_censored_rows_give_the_figures_that_full_follow_up_would(cohort):
    forest, frame = cohort
    risks, known = forest.predict_incidence(frame, times=0.8)["0.8"], frame["known"]
    scores = forest.performance(frame, times=[0.8])
    assert scores["time"].to_list() == [None, *[0.8] * 5]
    assert value(scores, "brier") == pytest.approx(((risks - known) ** 2).mean(), abs=0.01)
    treated = (risks > 0.5).to_numpy()
    benefit = forest.decision_curve(frame, time=0.8, thresholds=0.5)["net_benefit"].item()
    assert benefit == pytest.approx((treated * (2 * known.to_numpy() - 1)).mean(), abs=0.025)
    tenths = forest.calibration(frame, time=0.8)
    assert np.average(tenths["observed"], weights=tenths["rows"]) == pytest.approx(known.mean(), abs=0.02)
    curve = forest.roc(frame, time=0.8)
    assert np.trapezoid(curve["sensitivity"], 1 - curve["specificity"]) == pytest.approx(value(scores, "auc"))


def test_two_models_are_compared_at_a_time(cohort):
    forest, frame = cohort
    blind = forestry.fit("Surv(time, status) ~ x", frame[:500].with_columns(pl.col("x").reverse()), trees=20)
    change = forestry.compare(blind, forest, frame, time=0.8)
    before, after = (value(model.performance(frame, times=0.8), "brier") for model in (blind, forest))
    assert value(change, "brier") == pytest.approx(after - before, abs=0.002)  # its censoring weights are of both
    assert value(change, "brier", "upper") < 0


def test_partial_dependence_at_a_time_is_a_probability(cohort):
    forest, _ = cohort
    table = forest.partial_dependence("x", points=5, time=0.8)
    assert table["prediction"].to_numpy() == pytest.approx(forest.predict_incidence(table, times=0.8)["0.8"].to_numpy())
    ax = plots.partial_dependence(forest, "x", time=0.8, ax=Figure().subplots())
    assert ax.get_ylabel() == "probability of the event by time 0.8"


def test_the_out_of_bag_auc_of_one_boolean_is_that_of_the_boolean(rng):
    treated = rng.random(400) < 0.5
    frame = pl.DataFrame({"treated": treated, "time": rng.exponential(np.where(treated, 1, 0.5)), "status": 1})
    forest = forestry.fit("Surv(time, status) ~ treated", frame, trees=200)
    cases = (frame["time"] <= 0.5).to_numpy()
    expected = 0.5 + (treated[~cases].mean() - treated[cases].mean()) / 2
    assert value(forest.performance(times=0.5), "auc") == pytest.approx(expected, abs=0.005)
    assert len(plots.survival(forest, ax=Figure().subplots()).lines) == 2


def test_a_study_may_be_scored_at_the_time_that_it_ends(rng):
    times = rng.exponential(size=200)
    frame = pl.DataFrame({"x": rng.normal(size=200), "time": np.minimum(times, 1), "status": times < 1})
    scores = forestry.fit("Surv(time, status) ~ x", frame, trees=50).performance(times=1)
    assert value(scores, "brier", "baseline") == pytest.approx(np.var(times < 1))


def test_the_summary_shows_one_horizon():
    summary = forestry.fit("Surv(time, status) ~ .", forestry.datasets.load("gbsg2"), trees=50).summary()
    assert summary.performance["time"].drop_nulls().unique().to_list() == [1000]
    assert "Brier score, by time 1,000" in str(summary)


def test_times_that_cannot_be_scored_are_refused(cohort, heart_forest):
    forest, frame = cohort
    split = pl.concat(
        [
            frame.with_columns(entry=0.0, time=pl.col("time") / 2, status=False),
            frame.with_columns(entry=pl.col("time") / 2),
        ],
        how="diagonal",
    )
    varying = forestry.fit("Surv(entry, time, status) ~ x", split, clusters=np.tile(np.arange(2500), 2), trees=10)
    for call, message in [
        (lambda: forest.performance(times=100), "times must lie from 0 to"),
        (lambda: forest.roc(time=0), "No row has had an event"),
        (
            lambda: forest.calibration(
                frame.filter((pl.col("time") < 1) & ~pl.col("status") | (pl.col("time") < 0.5)), time=2
            ),
            "No row is followed",
        ),
        (lambda: varying.performance(times=1), "followed over several rows"),
        (lambda: heart_forest.performance(times=1), "times= is for survival"),
    ]:
        with pytest.raises(ForestryError, match=message):
            call()


def test_figures_that_need_both_outcomes_are_null_once_every_known_row_has_had_its_event(rng):
    frame = pl.DataFrame({"x": rng.normal(size=80), "time": np.arange(1, 81), "status": np.arange(80) % 5 > 0})
    table = forestry.fit("Surv(time, status) ~ x", frame, trees=50).performance(times=80).filter(time=80)
    assert table.filter(pl.col("value").is_null())["metric"].to_list() == ["auc", "scaled_brier", "calibration_slope"]
