"""Curves of survival and incidence: equal to R's where nothing is learned, and right in awkward designs."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import response_of
from matplotlib.figure import Figure

import forestry
from forestry import plots
from forestry.responses.incidence import observed_incidence
from forestry.statistics.survival_curves import cox_incidence
from forestry.study.observations import observe

R = json.loads((Path(__file__).parents[1] / "r" / "survival.json").read_text())
DATA = pl.DataFrame(R["data"])
TIMES = np.array(R["times"], float)


def kaplan_meier(times, events, at):
    steps = np.unique(times[events & (times <= at)])
    return np.prod([1 - (events & (times == t)).sum() / (times >= t).sum() for t in steps])


@pytest.mark.parametrize("response", R["curves"])
def test_trees_that_cannot_split_give_survfits_curves(response):
    frame = DATA.with_columns(x=pl.int_range(150) == 0)
    forest = forestry.fit(f"{response} ~ x", frame, trees=3, min_leaf=5, sample_share=1 - 1e-9, weights="w")
    expected = np.array(R["curves"][response])
    assert forest.predict_survival(frame[:1], times=TIMES).row(0) == pytest.approx(1 - expected.sum(axis=0))
    last_cause = 2 if "factor" in response else None
    assert forest.predict_incidence(frame[:1], times=TIMES, cause=last_cause).row(0) == pytest.approx(expected[-1])
    assert observed_incidence(forest._model.ensemble.recipe.target, TIMES) == pytest.approx(expected)


def test_cox_incidence_equals_that_of_risk_regression():
    target = observe("Surv(time, factor(cause)) ~ x", DATA).response.target(np.ones(150))
    links = DATA["x", "flag"].to_numpy() @ np.array(R["by_cause"]["coefficients"]).T
    assert cox_incidence(target, links, links[:5], TIMES)[:, 0] == pytest.approx(np.array(R["by_cause"]["incidence"]))


@pytest.mark.parametrize("fit", [forestry.fit, forestry.rulefit])
def test_tied_times_give_kaplan_meiers_values(rng, fit):
    times = rng.geometric(0.5, 600)
    frame = pl.DataFrame({"time": times, "status": 1, "a": rng.normal(size=600), "b": rng.normal(size=600)})
    model = fit("Surv(time, status) ~ .", frame)
    for data in (None, frame):
        means = model.predict_survival(data, times=[1, 2, 3]).mean().row(0)
        assert means == pytest.approx([(times > time).mean() for time in (1, 2, 3)], abs=0.01)


def test_a_curve_falls_and_does_not_depend_on_the_times_asked_for():
    forest = forestry.fit("Surv(fine, factor(cause)) ~ x + flag", DATA, trees=30)
    curves = [forest.predict_incidence(DATA, cause=cause).to_numpy() for cause in (1, 2)]
    assert (np.diff(curves) >= -1e-12).all()
    assert sum(curves) + forest.predict_survival(DATA).to_numpy() == pytest.approx(1)
    assert forest.predict_survival(DATA, times=5)["5"].equals(forest.predict_survival(DATA, times=[9, 5, 0])["5"])


def test_a_year_of_entry_with_no_effect_changes_no_curve(rng):
    year, x = rng.uniform(0, 10, 6000), rng.normal(size=6000)
    times = rng.exponential(10 * np.exp(-x))
    frame = pl.DataFrame({"year": year, "x": x, "time": np.minimum(times, 10.5 - year), "status": times < 10.5 - year})
    forest = forestry.fit("Surv(time, status) ~ .", frame, trees=50)
    truth = np.exp(-0.7 * np.exp(x)).mean()
    for entry in (1.0, 7.0):
        curves = forest.predict_survival(frame.with_columns(year=entry), times=7)
        assert curves["7"].mean() == pytest.approx(truth, abs=0.035)


def test_case_cohort_weights_give_the_cohorts_risk(rng):
    x = rng.normal(size=(4, 6000))
    times = rng.exponential(40 * np.exp(-x[0]))
    events = times < 4
    frame = pl.DataFrame({"time": np.minimum(times, 4), "status": events, **dict(zip("abcd", x, strict=True))})
    sampled = events | (rng.random(6000) < 0.1)
    weights = np.where(events, 1, 10)[sampled]
    forest = forestry.fit("Surv(time, status) ~ .", frame.filter(sampled), weights=weights, trees=100)
    observed = np.average(events[sampled], weights=weights)
    assert forest.predict_incidence(frame, times=4)["4"].mean() == pytest.approx(observed, abs=0.01)


def test_an_event_in_a_first_risk_set_of_one_does_not_end_the_curve(rng):
    entries = np.append(0, rng.uniform(2, 4, 400))
    exits = np.append(1, entries[1:] + rng.exponential(5, 400))
    frame = pl.DataFrame({"entry": entries, "exit": exits, "status": 1, "x": rng.normal(size=401)})
    forest = forestry.fit("Surv(entry, exit, status) ~ x", frame, trees=50)
    assert forest.predict_survival(times=5)["5"].mean() == pytest.approx(np.exp(-3 / 5), abs=0.08)


def test_the_plot_shows_observed_curves_and_numbers_at_risk():
    trial = forestry.datasets.load("gbsg2")
    ax = plots.survival(forestry.fit("Surv(time, status) ~ .", trial, trees=100), ax=Figure().subplots())
    low, middle, high = (np.interp(1500, *line.get_data()) for line in ax.lines)
    assert low > middle + 0.1 > high + 0.2
    counts = [(text.xy[0], int(text.get_text())) for text in ax.texts if text.get_text().isdigit()]
    for tick in ax.get_xticks():
        assert sum(count for time, count in counts if time == tick) == (trial["time"] >= tick).sum()


def test_the_plots_curves_do_not_part_on_noise(rng):
    errors = []
    for _ in range(8):
        times, events = rng.exponential(size=900), rng.random(900) < 0.8
        frame = pl.DataFrame(rng.normal(size=(900, 3))).with_columns(time=times, status=events)
        forest = forestry.fit("Surv(time, status) ~ .", frame, trees=100, min_leaf=12)
        curves = plots.survival(forest, ax=Figure().subplots()).lines
        errors.append([np.interp(1, *curve.get_data()) - kaplan_meier(times, events, 1) for curve in curves])
    assert np.mean(errors, axis=0) == pytest.approx([0, 0, 0], abs=0.03)


def test_without_any_event_the_incidence_is_zero():
    target = response_of([1, 2, 3], events=[0, 0, 0]).target(np.ones(3))
    assert not cox_incidence(target, np.zeros((3, 1)), np.zeros((2, 1)), TIMES).any()


@pytest.mark.parametrize("effect", [0, 1])
def test_curves_spread_as_far_as_the_truth_does(rng, effect):
    x = rng.normal(size=(12, 3000))
    hazards = np.exp(effect * x[:3].sum(axis=0) / 2)
    frame = pl.DataFrame(x.T).with_columns(time=rng.exponential(1 / hazards), status=1)
    forest = forestry.fit("Surv(time, status) ~ .", frame[:1000], trees=100, min_leaf=10)
    predicted = forest.predict_survival(frame[1000:], times=0.7)["0.7"].to_numpy()
    if effect:
        assert np.polyfit(predicted, np.exp(-0.7 * hazards[1000:]), 1)[0] == pytest.approx(1, abs=0.1)
    else:
        assert predicted.std() < 0.03


def test_the_plots_groups_are_thirds_when_predictors_have_few_values(rng):
    frame = pl.DataFrame(rng.integers(0, 2, (300, 6))).with_columns(time=rng.exponential(size=300), status=1)
    ax = plots.survival(forestry.fit("Surv(time, status) ~ .", frame, trees=100), ax=Figure().subplots())
    assert [text.get_text() for text in ax.texts if text.xy[0] == 0 and text.get_text().isdigit()] == ["100"] * 3


def test_curves_may_cross(rng):
    late = rng.random(1500) < 0.5
    times = np.where(late, rng.weibull(3, 1500), 0.8 * rng.weibull(0.7, 1500))
    frame = pl.DataFrame({"late": late, "a": rng.normal(size=1500), "time": times, "status": 1})
    curves = forestry.fit("Surv(time, status) ~ .", frame, trees=100).predict_survival(times=[0.4, 1.5]).to_numpy()
    early_gap, late_gap = curves[late].mean(axis=0) - curves[~late].mean(axis=0)
    assert early_gap > 0.25 and late_gap < -0.1
