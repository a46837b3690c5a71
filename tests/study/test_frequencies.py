"""A table with `frequencies=` is a row for each person."""

import pickle
from itertools import product

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import forestry
from forestry import ForestryError
from forestry.study.observations import observe

# R's Titanic, as as.data.frame() gives it.
CELLS = product(["No", "Yes"], ["Child", "Adult"], ["Male", "Female"], ["1st", "2nd", "3rd", "Crew"])
DIED = [0, 0, 35, 0, 0, 0, 17, 0, 118, 154, 387, 670, 4, 13, 89, 3]
LIVED = [5, 11, 13, 0, 1, 13, 14, 0, 57, 14, 75, 192, 140, 80, 76, 20]
TABLE = pl.DataFrame(list(CELLS), ["Survived", "Age", "Sex", "Class"], orient="row").with_columns(
    Freq=pl.Series(DIED + LIVED)
)
ORIGINS = np.repeat(np.arange(32), TABLE["Freq"])
PEOPLE = TABLE[ORIGINS].drop("Freq")


@pytest.fixture(scope="module")
def forests():
    counted = forestry.fit("Survived ~ .", TABLE, frequencies="Freq", trees=50)
    return counted, forestry.fit("Survived ~ .", PEOPLE, trees=50)


def test_a_forest_is_that_of_the_people(forests):
    counted, expanded = forests
    assert_frame_equal(counted.performance(), expanded.performance())
    assert_frame_equal(counted.significance(), expanded.significance())
    assert counted.significance().filter(term="Sex")["p_value"].item() < 1e-50


def test_rules_and_selections_are_those_of_the_people():
    counted = forestry.rulefit("Survived ~ .", TABLE, frequencies=TABLE["Freq"].to_numpy(), candidates=50)
    assert_frame_equal(counted.rules, forestry.rulefit("Survived ~ .", PEOPLE, candidates=50).rules)
    selected = forestry.select("Survived ~ .", TABLE, frequencies="Freq", trees=20)
    assert_frame_equal(selected.table, forestry.select("Survived ~ .", PEOPLE, trees=20).table)


def test_results_by_row_follow_the_table_also_once_saved(forests):
    counted, expanded = forests
    rows, firsts = np.unique(ORIGINS, return_index=True)
    for model in (counted, pickle.loads(pickle.dumps(counted))):
        risks = model.predict_proba()["Yes"]
        assert risks.is_null().equals(TABLE["Freq"] == 0)
        assert risks[rows].equals(expanded.predict_proba()["Yes"][firsts])
    sums = counted.explain().group_by("row", maintain_order=True).agg(pl.col("contribution").sum())
    assert sums["row"].to_list() == rows.tolist()
    assert sums["contribution"].to_numpy() == pytest.approx(risks[rows].to_numpy(), abs=1e-5)


def test_scored_tables_are_repeated(forests):
    counted, expanded = forests
    with pytest.warns(forestry.ForestryWarning, match="2,201 of these 2,201"):
        assert_frame_equal(counted.performance(TABLE), counted.performance())
    other = TABLE.with_columns(Freq=pl.col("Freq") // 3 + 2)
    people = other[np.repeat(np.arange(32), other["Freq"])]
    assert_frame_equal(counted.performance(other), expanded.performance(people))


def test_sites_and_weights_are_given_by_row_of_the_table(forests):
    counted, expanded = forests
    assert_frame_equal(counted.validate(by=TABLE["Class"]), expanded.validate(by="Class"))
    weights = np.linspace(1, 2, 32)
    design = observe("Survived ~ .", TABLE, frequencies="Freq", weights=weights, clusters=np.arange(32)).design
    assert design.weights == pytest.approx(weights[ORIGINS] / weights[ORIGINS].mean())
    assert design.unit_count == 24


def test_the_names_of_a_tables_rows_are_no_predictors():
    table = TABLE.with_row_index("X").with_columns(cell=pl.format("cell {}", "X"))
    assert observe("Survived ~ .", table, frequencies="Freq").names == ["Age", "Sex", "Class"]


def test_counted_rows_are_not_copies():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"x": rng.normal(size=60), "y": rng.normal(size=60), "n": rng.integers(1, 4, 60)})
    assert not forestry.fit("y ~ x", table, frequencies="n", trees=10).clustered


@pytest.mark.parametrize(
    ("count", "message"), [(0.5, "whole"), (-1, "negative"), (None, "missing"), (1e12, "20,000,000")]
)
def test_bad_frequencies_are_refused(count, message):
    with pytest.raises(ForestryError, match=message):
        observe("Survived ~ Sex", TABLE, frequencies=pl.Series([count] + [1] * 31, dtype=pl.Float64))


@pytest.mark.parametrize("formula", ["Survived ~ .", "Survived ~ Sex", "Survived ~ Sex | Class"])
@pytest.mark.parametrize("table", [TABLE, TABLE.filter(pl.col("Freq") > 0), TABLE.with_row_index("X")])
def test_counts_as_weights_are_refused(formula, table):
    with pytest.raises(ForestryError, match="frequencies='Freq'"):
        observe(formula, table, weights="Freq")
    assert observe(formula, table.with_columns(pl.col("Freq") / 670), weights="Freq").design.is_weighted


def test_sampling_weights_may_be_whole():
    rng = np.random.default_rng(0)
    survey = pl.DataFrame({name: rng.integers(2, size=400) for name in "yab"} | {"w": rng.integers(1, 90, 400)})
    survey = survey.with_columns(x=rng.normal(size=400), subject=np.arange(400) // 4, visit=np.arange(400) % 4)
    observe("y ~ x", survey, weights="w")
    observe("y ~ a + b", survey.drop("subject"), weights="w")
    observe("y ~ visit", survey.with_columns(pl.col("w").first().over("subject")), weights="w", clusters="subject")
    observe("Survived ~ .", TABLE.with_columns(Freq=1), weights="Freq")
