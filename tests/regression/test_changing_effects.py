"""Effects that are not proportional: in tests, and in printed hazard ratios (tests/r/proportionality.R)."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import value

import forestry
from forestry.regression.families import Outcome
from forestry.regression.proportionality import proportionality_p_values
from forestry.regression.sampling_design import SamplingDesign

FOLDER = Path(__file__).parents[1] / "r"
R = json.loads((FOLDER / "proportionality.json").read_text())
DATA = {name: np.array(column) for name, column in json.loads((FOLDER / "survival.json").read_text())["data"].items()}


def cohort(rng, rows, early, late):
    """The log hazard ratio of `g` is `early` until time 0.3, and then `late`. That of `x` is constant."""
    x, noise = rng.normal(size=(2, rows))
    g = rng.integers(0, 2, rows)
    first = rng.exponential(np.exp(-x - early * g))
    times = np.where(first < 0.3, first, 0.3 + rng.exponential(np.exp(-x - late * g)))
    return pl.DataFrame({"g": g, "x": x, "noise": noise, "time": np.minimum(times, 3), "status": times < 3})


@pytest.mark.parametrize("case", list(R))
def test_proportionality_is_tested_as_by_cox_zph(case):
    times = DATA["fine" if case == "fine" else "time"]
    entries = DATA["entry"] if case == "late" else None
    strata = DATA["w"] - 1 if case == "stratified" else None
    outcome = Outcome(1.0 * DATA["status"][None], np.ones(150), None, times, entries, strata)
    found = proportionality_p_values(outcome, SamplingDesign(np.ones(150)), np.array([DATA["x"], DATA["flag"]]))
    assert found == pytest.approx(R[case], abs=1e-4)


def test_copies_in_a_cluster_are_no_evidence_of_a_change(rng):
    frame = cohort(rng, 300, 0.5, 0)

    def p_value(rows):
        taken = frame[rows]
        outcome = Outcome(1.0 * taken["status"].to_numpy()[None], np.ones(len(rows)), None, taken["time"].to_numpy())
        return proportionality_p_values(outcome, SamplingDesign(outcome.weights, rows), taken["g", "x"].to_numpy().T)

    assert p_value(np.arange(300).repeat(5)) == pytest.approx(p_value(np.arange(300)), abs=0.05)


@pytest.mark.parametrize("late", [0, 1.5])
def test_only_a_hazard_ratio_that_changes_is_marked(rng, late):
    model = forestry.rulefit("Surv(time, status) ~ g + x", cohort(rng, 600, 1.5, late), force=["g", "x"], max_terms=2)
    for table in (model.significance(), model.rules):
        assert ["g" in term for term in table.filter("time_varying")["term"]] == ([] if late else [True])
    assert ("changes over time" in " ".join(str(model.summary()).split())) == (late == 0)


@pytest.mark.parametrize("method", ["auto", "conditional"])
def test_hazards_that_cross_are_found(rng, method):
    forest = forestry.fit("Surv(time, status) ~ .", cohort(rng, 600, 0.7, -0.7), trees=10)
    assert value(forest.significance(method), "g", "p_value") < 1e-4


@pytest.mark.parametrize("method", ["auto", "conditional"])
def test_a_variable_that_sends_rows_to_both_ends_is_found(rng, method):
    x, z = rng.normal(size=(2, 400))
    grades = np.searchsorted([-2, -0.7, 0.7, 2], z + np.exp(0.5 * x) * rng.logistic(size=400))
    table = forestry.fit("ordered(y) ~ .", pl.DataFrame({"x": x, "z": z, "y": grades}), trees=10).significance(method)
    assert value(table, "x", "p_value") < 1e-4
    assert not value(table, "x", "direction")


def test_an_effect_that_fades_is_no_interaction(rng):
    forest = forestry.fit("Surv(time, status) ~ g + x", cohort(rng, 3000, 1.8, 0), trees=20)
    assert forest.interactions(pairs=True)["p_value"].min() > 0.01
