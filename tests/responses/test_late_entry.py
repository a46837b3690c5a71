"""Surv(entry, exit, status), against stored results from R (tests/r/survival.R) and simulated truths."""

import json
from pathlib import Path

import numba
import numpy as np
import polars as pl
import pytest
from helpers import fingerprint, value

import forestry
from forestry import ForestryError, ForestryWarning
from forestry.engine.node_hazards import fill_expected_events
from forestry.metrics.accuracy import mean_concordance
from forestry.metrics.concordance import count_pairs
from forestry.metrics.estimate import Scored
from forestry.regression.cox import BreslowCox
from forestry.study.observations import observe

R = json.loads((Path(__file__).parents[1] / "r" / "survival.json").read_text())
DATA = pl.DataFrame(R["data"])
WEIGHTS = DATA["w"].to_numpy().astype(float)
RESPONSE = observe("Surv(entry, time, status) ~ x", DATA).response


def test_the_c_index_equals_that_of_survival():
    scored = Scored(RESPONSE, DATA.select("risk").to_numpy(), WEIGHTS)
    assert mean_concordance(scored).value == pytest.approx(R["late"]["c_index"])


def test_each_rows_pairs_are_those_at_risk_together():
    (ordering,) = RESPONSE.orderings(WEIGHTS)
    pairs = ordering.comparable(np.arange(150), np.arange(150)) * ordering.leads[:, None]
    assert count_pairs(ordering, DATA["risk"].to_numpy())[1] == pytest.approx((pairs + pairs.T) @ WEIGHTS)


def test_cox_residuals_equal_those_of_survival():
    loss = BreslowCox(RESPONSE.outcome(WEIGHTS))
    link = DATA["x", "flag"].to_numpy() @ R["late"]["coefficients"]
    assert loss.residuals(loss.mean(link[None]))[0] == pytest.approx(R["late"]["martingale"], abs=1e-6)


def test_a_node_expects_events_by_its_own_risk_sets(rng):
    rows = RESPONSE.growing_order[rng.random(150) < 0.4]
    at_risk, expected = np.empty((2, len(rows)))
    numba.njit(lambda *arguments: fill_expected_events(*arguments))(
        RESPONSE.target(WEIGHTS), rows, 1, np.inf, at_risk, expected
    )
    assert expected == pytest.approx(RESPONSE.take(rows).target(WEIGHTS[rows]).expected[:, 0])


def test_cutting_follow_up_in_two_changes_no_risk_set():
    halves = pl.concat(
        [
            DATA.with_columns(time=(pl.col("entry") + pl.col("time")) / 2, status=0),
            DATA.with_columns(entry=(pl.col("entry") + pl.col("time")) / 2),
        ],
        how="vertical_relaxed",
    )
    scores = observe("Surv(entry, time, status) ~ x", halves).response.as_outputs(np.tile(WEIGHTS, 2))
    assert scores[:150] + scores[150:] == pytest.approx(RESPONSE.as_outputs(WEIGHTS))


def test_entry_at_the_start_is_no_late_entry():
    assert fingerprint("Surv(0 * time, time, status) ~ x", DATA) == fingerprint("Surv(time, status) ~ x", DATA)


def test_a_variable_that_only_delays_entry_is_not_important(rng):
    delay, x = rng.integers(0, 2, 3000), rng.normal(size=3000)
    frame = pl.DataFrame({"delay": delay, "x": x, "entry": delay * rng.uniform(0, 1.5, 3000), "status": 1})
    frame = frame.with_columns(exit=pl.col("entry") + rng.exponential(np.exp(-x / 2)))
    forest = forestry.fit("Surv(entry, exit, status) ~ .", frame, trees=60)
    importance = forest.importance()
    assert abs(value(importance, "delay")) < 0.05 * value(importance, "x")
    for delay in (0, 1):
        curves = forest.predict_survival(frame.with_columns(delay=delay), times=1)
        assert curves["1"].mean() == pytest.approx(np.exp(-np.exp(x / 2)).mean(), abs=0.03)


def test_entries_that_are_not_before_their_exits():
    with pytest.raises(ForestryError, match="exit comes before the entry"):
        forestry.fit("Surv(time, entry, status) ~ x", DATA)
    instant = DATA.with_columns(entry=pl.when(pl.int_range(150) < 3).then("time").otherwise("entry"))
    with pytest.warns(ForestryWarning, match="In 3 rows"):
        assert forestry.fit("Surv(entry, time, status) ~ x", instant, trees=50).predict().null_count() == 3


def test_cox_scores_and_information_equal_those_of_survival():
    loss = BreslowCox(RESPONSE.outcome(WEIGHTS))
    columns, outputs = DATA["x", "flag"].to_numpy().T, np.zeros(2, int)
    link = (R["late"]["coefficients"] @ columns)[None]
    assert pytest.approx(np.array(R["late"]["scores"]), abs=1e-6) == loss.scores(columns, link, outputs).T
    expected_events = loss.weights * loss.mean(link)[0]
    information = np.cov(columns, aweights=expected_events, ddof=0) * expected_events.sum()
    loadings = loss.baseline_loadings(columns, link, 0)
    information -= loadings @ loadings.T
    assert information * WEIGHTS.mean() == pytest.approx(np.array(R["late"]["information"]))


def test_forced_cox_terms_have_the_estimates_and_robust_errors_of_survival():
    frame = DATA.with_columns(pl.col("flag") == 1)
    model = forestry.rulefit("Surv(entry, time, status) ~ x + flag", frame, force=["x", "flag"], weights="w")
    tests = model.significance().filter(pl.col("term").is_in(["x", "flag"])).sort("kind")
    expected = R["late"]["efron"]
    assert tests["coefficient"].abs().to_list() == pytest.approx(np.abs(expected["coefficients"]), abs=0.02)
    margins = tests["std_error"].to_numpy() / expected["std_errors"]  # the jackknife exceeds the plain sandwich
    assert (margins > 1).all() and (margins < 1.2).all()
