"""New rows that are unlike those of training."""

import functools

import numpy as np
import pandas as pd
import polars as pl
import pytest

import forestry
from forestry import ForestryError, ForestryWarning
from forestry.data.encoding.ordered import learn_numbers


@functools.cache
def patients(seed, rows=300):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {
            "age": rng.integers(30, 80, rows),
            "marker": rng.normal(3, 1, rows),
            "smoker": rng.random(rows) < 0.4,
            "site": rng.choice(["north", "south", "west"], rows),
        }
    )
    signal = pl.col("age") / 15 + pl.col("marker") + 2 * pl.col("smoker") + 2 * (pl.col("site") == "west")
    return frame.with_columns(y=signal + rng.normal(size=rows) / 2)


@pytest.fixture(scope="module", params=["forest", "rules", "rowless forest", "rowless rules"])
def model(request, tmp_path_factory):
    fitter = forestry.rulefit if "rules" in request.param else functools.partial(forestry.fit, trees=20)
    fitted = fitter("y ~ .", patients(1))
    if "rowless" not in request.param:
        return fitted
    path = tmp_path_factory.mktemp("models") / "model"
    fitted.save(path, training_rows=False, smallest_leaf=1)
    return forestry.load(path)


def in_first(rows, value, name):
    return pl.when(pl.int_range(pl.len()) < rows).then(pl.lit(value)).otherwise(name).alias(name)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("marker").exp(), r"^\d\d of 100 rows are far outside the training range of 'marker'\."),
        ((pl.col("age") - 55) / 14, r"^100 of 100 rows .* of 'age'\."),
        ([in_first(3, -9999, "age"), in_first(2, -9999, "marker")], r"^3 of 100 rows .* of 'age', 'marker'\."),
        (in_first(1, 9999, "age"), "^1 of 100 rows"),
        (pl.all().filter(False).first(), r"\('age', 'marker', 'smoker', 'site'\) is missing in all 100 rows"),
        (pl.Series("site", ["east", "centre", "east"] + ["west"] * 97), "'site' has 'centre', 'east' in 3 of 100 rows"),
    ],
    ids=["not logged", "z-scored", "-9999", "9999", "all null", "new levels"],
)
def test_surprising_rows_are_named_and_counted(model, change, message):
    with pytest.warns(ForestryWarning, match=message) as warnings:
        model.predict(patients(2, 100).with_columns(change))
    assert len(warnings) == 1


def test_ordinary_rows_pass_in_silence(model):
    for frame in (patients(1), patients(2, 20_000), patients(2)[:1], patients(2)[:0]):
        assert len(model.predict(frame)) == len(frame)


def test_a_boolean_may_arrive_as_0_and_1_but_not_as_1_and_2(model):
    frame, coded = patients(2), pl.col("smoker").cast(int)
    assert model.predict(frame.with_columns(coded)).equals(model.predict(frame))
    with pytest.raises(ForestryError, match="'smoker' has 2 here, but was Boolean"):
        model.predict(frame.with_columns(coded + 1))


@pytest.mark.parametrize("fitter", [forestry.fit, forestry.rulefit])
def test_columns_that_the_model_does_not_use_may_be_absent(fitter):
    frame = patients(1).with_columns(constant=1, id=pl.format("p{}", pl.int_range(300)))
    model = fitter("y ~ . + log(constant)", frame)
    needed = frame.drop("constant", "id")
    assert model.predict(needed).equals(model.predict(frame))
    further = model.explain if fitter is forestry.rulefit else model.predict_interval
    assert further(needed).equals(further(frame))
    with pytest.raises(ForestryError, match="no column 'age'"):
        model.predict(needed.drop("age"))


@pytest.mark.parametrize("fitter", [functools.partial(forestry.fit, min_leaf=10), forestry.rulefit])
def test_a_model_that_uses_no_column_needs_none(fitter):
    model = fitter("y ~ x", {"x": [0] * 35 + [1] * 5, "y": [0.0, 0.0, 1.0, 1.0, 3.0] * 8})
    assert model.predict({"other": [1, 2, 3]}).to_list() == pytest.approx([1] * 3, abs=0.1)


POPULATIONS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: rng.lognormal(0, 2, size),
    "t": lambda rng, size: rng.standard_t(3, size),
    "pareto": lambda rng, size: rng.pareto(2, size),
    "counts": lambda rng, size: rng.negative_binomial(0.1, 0.05, size),
    "rare": lambda rng, size: 1000 * rng.poisson(0.05, size),
}


@pytest.mark.parametrize("rows", [100, 1000])
@pytest.mark.parametrize("draw", POPULATIONS.values(), ids=POPULATIONS)
def test_skewed_columns_raise_no_false_alarm(rng, draw, rows):
    trained, new = pl.DataFrame(draw(rng, (rows, 100))), pl.DataFrame(draw(rng, (2000, 100)))
    numbers = learn_numbers(trained, np.arange(100), [], np.zeros((100, rows), np.uint8), 1)
    assert numbers.scan(trained)[0] == []
    assert len(numbers.scan(new)[0]) <= (rows == 100)


@pytest.mark.parametrize("trained", [[1.0, 2.0], [1, 2], ["1.0", "2.0"]])
def test_levels_match_whether_or_not_they_are_spelt_as_floats(trained):
    forest = forestry.fit("y ~ g", pd.DataFrame({"g": pd.Categorical(trained * 20), "y": ["a", "b"] * 20}), trees=9)
    for new in ([1, 2], [1.0, 2.0], pd.Categorical([1, 2]), pd.Categorical([1.0, 2.0])):
        assert forest.predict(pd.DataFrame({"g": new})).to_list() == ["a", "b"]


def test_a_first_date_beyond_the_year_9999_is_a_late_date():
    days = np.arange(200)
    frame = pl.DataFrame({"visit": pl.Series(days).cast(pl.Date), "y": days / 10})
    forest = forestry.fit("y ~ visit", frame, trees=10)
    beyond, latest = forest.predict(pl.DataFrame({"visit": pl.Series([3_000_000, 199]).cast(pl.Date)}))
    assert latest <= beyond < 21
