"""Scores at a time where censoring follows the predictors, against stored results from R (tests/r/censoring.R)."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from forestry.metrics.estimate import Scored
from forestry.regression.censoring import censoring_weights
from forestry.responses.at_time import at_time, censoring_before
from forestry.study.observations import observe

R = json.loads((Path(__file__).parents[1] / "r" / "censoring.json").read_text())
DATA = pl.DataFrame(R["data"])
RISKS = 1 - np.exp(-0.4 * np.exp(0.7 * DATA.select("x").to_numpy()))
EVEN = np.ones(DATA.height)


def weighted_truth(response):
    history = observe(f"{response} ~ x", DATA).response
    censoring = censoring_weights(censoring_before(history, EVEN, 1), [DATA["x", "flag"].to_numpy().T])
    return at_time(history, 1, 0, censoring)


def cohort(rng, ends_of, rows=4000):
    x, z = rng.normal(size=(2, rows))
    times = rng.exponential(2.5 * np.exp(-0.7 * x))
    ends = ends_of(x, z)
    return pl.DataFrame({"x": x, "z": z, "time": np.minimum(times, ends), "status": times < ends, "known": times < 1})


@pytest.mark.parametrize(
    ("case", "response"), [("survival", "Surv(time, status)"), ("competing", "Surv(time, factor(cause))")]
)
def test_scores_are_within_a_quarter_of_a_standard_error_of_risk_regression(case, response):
    truth = weighted_truth(response)
    for metric in ("brier", "auc"):
        found = truth.metrics[metric](Scored(truth, RISKS, EVEN))
        error = R[case][f"{metric}_se"]
        assert found.value == pytest.approx(R[case][metric], abs=error / 4)
        assert np.linalg.norm(found.influences) == pytest.approx(error, rel=0.15)


def test_influences_are_derivatives_given_the_censoring_weights():
    truth = weighted_truth("Surv(time, factor(cause))")
    before = truth.metrics["brier"](Scored(truth, RISKS, EVEN))
    for row in range(10):
        after = truth.metrics["brier"](Scored(truth, RISKS, EVEN + 1e-4 * (np.arange(len(EVEN)) == row)))
        assert (after.value - before.value) * 1e4 == pytest.approx(before.influences[row], abs=1e-8)


@pytest.mark.parametrize("is_by_risk", [True, False], ids=["by risk", "by year of entry"])
def test_figures_are_those_of_full_follow_up(rng, is_by_risk):
    frame = cohort(rng, lambda x, z: rng.exponential(1.25 * np.exp(-0.8 * x)) if is_by_risk else np.exp(z / 2))
    forest = forestry.fit("Surv(time, status) ~ x + z", frame[:1000], trees=50)
    new = frame[1000:]
    risks = forest.predict_incidence(new, times=1).to_series()
    scores = forest.performance(new, times=1)
    assert value(scores, "brier") == pytest.approx(((risks - new["known"]) ** 2).mean(), abs=0.01)
    assert value(scores, "observed_over_expected") == pytest.approx(new["known"].mean() / risks.mean(), abs=0.06)
    benefit = forest.decision_curve(new, time=1, thresholds=0)["net_benefit_all"].item()
    assert benefit == pytest.approx(new["known"].mean(), abs=0.02)


def test_compared_models_share_their_weights(rng):
    frame = cohort(rng, lambda x, z: rng.exponential(1.25 * np.exp(-0.8 * x)))
    blind, seeing = (forestry.fit(f"Surv(time, status) ~ {name}", frame[:1000], trees=50) for name in "zx")
    new = frame[1000:]
    errors = [
        ((each.predict_incidence(new, times=1).to_series() - new["known"]) ** 2).mean() for each in (blind, seeing)
    ]
    change = value(forestry.compare(blind, seeing, new, time=1), "brier", "difference")
    assert change == pytest.approx(errors[1] - errors[0], abs=0.01)
    assert value(forestry.compare(seeing, blind, new, time=1), "brier", "difference") == pytest.approx(-change)
