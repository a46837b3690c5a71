"""Efron's ties in Cox rule models, against stored results from R (tests/r/ties.R) and simulated truths."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import forestry
from forestry.regression.cox import BreslowCox, Cox
from forestry.responses.incidence import observed_incidence
from forestry.saving import archive
from forestry.statistics.survival_curves import cox_incidence
from forestry.study.observations import observe

R = json.loads((Path(__file__).parents[1] / "r" / "ties.json").read_text())
DATA = pl.DataFrame(R["data"])
PROFILES = pl.DataFrame(R["profiles"])
COLUMNS = DATA["x", "flag"].to_numpy().T
WEIGHTS = DATA["w"].to_numpy().astype(float)
VISITS = np.arange(1.0, 6)
DESIGNS = {
    "plain": ("Surv(time, status)", {}),
    "weights": ("Surv(time, status)", {"weights": "w"}),
    "late": ("Surv(entry, time, status)", {}),
    "clusters": ("Surv(time, status)", {"clusters": "site"}),
    "both": ("Surv(entry, time, status)", {"weights": "w"}),
}


def forced_model(response, **roles):
    return forestry.rulefit(f"{response} ~ x + flag", DATA, force=["x", "flag"], candidates=1, **roles)


def assert_like_coxph(tests, expected):
    tests = tests.sort("term", descending=True)
    assert tests["coefficient"].to_list() == pytest.approx(expected["coefficients"], abs=1e-4)
    margins = tests["std_error"].to_numpy() / expected["std_errors"]  # ours is the larger of two estimates
    assert (margins > 0.999).all() and (margins < 1.1).all()


@pytest.mark.parametrize("design", DESIGNS)
def test_ratios_errors_and_curves_are_those_of_coxph(design):
    response, roles = DESIGNS[design]
    model = forced_model(response, **roles)
    expected = R["fits"][design]
    assert_like_coxph(model.significance(), expected)
    printed = model.rules.sort("term", descending=True)["hazard_ratio"].to_numpy()
    assert printed == pytest.approx(np.exp(expected["coefficients"]), rel=1e-3)
    # R's curve is the exponential of the hazard, and ours its product limit.
    curves = model.predict_survival(PROFILES, times=VISITS).to_numpy()
    assert curves == pytest.approx(np.array(expected["survival"]), abs=0.003)


def test_each_cause_has_the_estimates_of_coxph():
    tests = forced_model("Surv(time, factor(cause))").significance()
    for of_cause, expected in zip(tests.sort("class").partition_by("class"), R["causes"], strict=True):
        assert_like_coxph(of_cause, expected)


def test_the_likelihood_and_its_derivatives_are_those_of_coxph():
    expected = R["fits"]["both"]
    loss = Cox(observe("Surv(entry, time, status) ~ x", DATA).response.outcome(WEIGHTS))
    link = (expected["coefficients"] @ COLUMNS)[None]
    outputs = np.zeros(2, int)
    gain = (loss.losses(0 * link) - loss.losses(link)) @ WEIGHTS
    assert gain == pytest.approx(np.diff(expected["log_likelihoods"])[0])
    assert loss.residuals(loss.mean(link))[0] == pytest.approx(expected["martingale"], abs=1e-6)
    assert pytest.approx(np.array(expected["scores"]), abs=1e-6) == loss.scores(COLUMNS, link, outputs).T
    events = WEIGHTS * loss.mean(link)[0]
    information = np.cov(COLUMNS, aweights=events, ddof=0) * events.sum()
    loadings = loss.baseline_loadings(COLUMNS, link, 0)
    information -= loadings @ loadings.T * WEIGHTS.mean()
    assert information == pytest.approx(np.array(expected["information"]))


@pytest.mark.parametrize("response", ["Surv(time, factor(cause))", "Surv(entry, time, status)", "Surv(time, time > 0)"])
def test_equal_hazards_give_the_observed_curves(response):
    target = observe(f"{response} ~ x", DATA).response.target(WEIGHTS)
    links = np.zeros((len(DATA), target.outputs))
    curves = cox_incidence(target, links, links[:1], VISITS, efron=True)
    assert curves[0] == pytest.approx(observed_incidence(target, VISITS))


def test_without_ties_the_two_forms_are_one(rng):
    frame = DATA.with_columns(pl.col("time") + rng.random(len(DATA)))
    response = observe("Surv(entry, time, factor(cause)) ~ x", frame).response
    link = rng.normal(size=(2, len(DATA)))
    assert Cox(response.outcome(WEIGHTS)).losses(link) == pytest.approx(
        BreslowCox(response.outcome(WEIGHTS)).losses(link)
    )
    arguments = response.target(WEIGHTS), link.T, link.T, VISITS
    assert cox_incidence(*arguments, efron=True) == pytest.approx(cox_incidence(*arguments), abs=1e-10)


def test_four_visits_leave_a_ratio_of_four_and_its_curves_nearly_whole(rng):
    exposed = rng.integers(0, 2, 6000)
    times = rng.exponential(1 / (0.4 * 4**exposed))
    frame = pl.DataFrame({"exposed": exposed, "time": np.minimum(np.ceil(times), 4), "status": times < 4})
    model = forestry.rulefit("Surv(time, status) ~ exposed", frame, force=["exposed"], candidates=1)
    assert 3.4 < model.significance()["hazard_ratio"].item() < 4  # Breslow's is 2.4
    curves = model.predict_survival(pl.DataFrame({"exposed": [0, 1]}), times=VISITS[:4]).to_numpy()
    assert curves == pytest.approx(np.exp(-np.outer([0.4, 1.6], VISITS[:4])), abs=0.035)


def test_forests_and_score_tests_keep_the_log_rank_form():
    assert observe("Surv(time, status) ~ x", DATA).response.family_type is BreslowCox


def test_a_saved_model_keeps_the_ties_that_it_was_fitted_with(tmp_path, monkeypatch):
    model = forced_model("Surv(time, status)")
    model.save(tmp_path / "efron")
    assert forestry.load(tmp_path / "efron").predict_survival(DATA).equals(model.predict_survival(DATA))

    document = archive.read_archive(tmp_path / "efron")
    del document["efron"]
    with monkeypatch.context() as patch:
        patch.setattr(archive, "FORMAT", 2)
        archive.write_archive(tmp_path / "breslow", document)
    curves = forestry.load(tmp_path / "breslow").predict_incidence(DATA, times=VISITS).to_numpy()
    links = model.predict(DATA).to_numpy()[:, None]
    target = observe("Surv(time, status) ~ x", DATA).response.target(np.ones(len(DATA)))
    assert curves == pytest.approx(cox_incidence(target, links, links, VISITS)[:, 0])
