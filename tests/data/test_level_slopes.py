"""After the bar and in `force`, a number by a category is a slope for each level."""

import pickle
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest

import forestry
from forestry.study.observations import observe


def trial(seed, rows=300):
    """`m` and `y` share only a slope in age that differs by arm."""
    rng = np.random.default_rng(seed)
    arm = rng.integers(3, size=rows)
    age = rng.normal(50, 10, rows)
    shared = (arm - 1) * (age - 50) / 10
    columns = {"arm": np.array(["placebo", "high", "low"])[arm], "age": age, "sex": rng.random(rows) < 0.5}
    return pl.DataFrame(columns | {"m": shared + rng.normal(size=rows), "y": shared + rng.normal(size=rows)})


@pytest.mark.parametrize("term", ["arm * age", "age:arm"])
def test_a_covariate_has_a_slope_for_each_level(term):
    observed = observe(f"y ~ m | {term}", trial(0))
    assert set(observed.covariate_names) == {"arm", "age", "arm[high]:(age - 50)", "arm[low]:(age - 50)"}
    forest = forestry.fit(f"y ~ m | {term}", trial(0), trees=20)
    assert forest.significance()["p_value"].item() > 0.05


def test_three_factors_have_the_columns_of_their_full_crossing():
    names = observe("y ~ m | arm:sex:age", trial(0)).covariate_names
    assert len(names) == 3 * 2 * 2 - 2  # but for the intercept, and arm is one variable


def test_forced_slopes_are_those_of_least_squares():
    frame = trial(1)
    model = forestry.rulefit("y ~ arm + age", frame, force="arm:age", candidates=50)
    arm, age = frame["arm"].to_numpy(), frame["age"].to_numpy()
    slopes = {level: np.polyfit(age[arm == level], frame["y"].filter(arm == level), 1)[0] for level in set(arm)}
    found = dict(model.rules.select("variable", "coefficient").rows())
    assert found["age"] == pytest.approx(slopes["placebo"], abs=1e-3)
    assert found["arm[low]:(age - 49)"] == pytest.approx(slopes["low"] - slopes["placebo"], abs=1e-3)
    with pytest.raises(forestry.ForestryError, match="predict"):
        model.partial_dependence("age")


@pytest.mark.parametrize("term", ["arm:age", "sex:age", "factor(dose):log(age)"])
def test_slopes_are_replayed_on_new_data_and_in_sql(term):
    frame = trial(2).with_columns(dose=pl.col("arm").str.len_chars() / 2)
    model = forestry.rulefit(f"y ~ m + {term}", frame, force=term, candidates=50)
    new = frame.head(20).with_columns(pl.when(pl.int_range(20) != 3).then("age"), pl.col("arm", "sex", "dose").shift())
    predictions = model.predict(new).to_numpy()
    assert np.isfinite(predictions).all()
    assert pickle.loads(pickle.dumps(model)).predict(new[5:6]).item() == pytest.approx(predictions[5])
    query = f"SELECT {model.to_sql()} FROM new"
    assert duckdb.sql(query).pl().to_series().to_numpy() == pytest.approx(predictions)
    with closing(sqlite3.connect(":memory:")) as database:
        new.to_pandas().to_sql("new", database)
        assert np.ravel(database.execute(query).fetchall()) == pytest.approx(predictions)


def test_too_many_slopes_are_refused():
    frame = trial(0, 900).with_columns(site=pl.int_range(900) // 3)
    with pytest.raises(forestry.ForestryError, match="300 slopes"):
        observe("y ~ m | factor(site):age", frame)
