"""Which labels a file holds, judged by its bytes."""

import zipfile

import numpy as np
import polars as pl
import pytest

import forestry
from forestry import ForestryWarning
from forestry.forests.ensemble import mean_leaves
from forestry.saving import archive

NAMES = [f"Patient with the number {i:03}" for i in range(200)]
FITTERS = {"forest": lambda formula, data: forestry.fit(formula, data, trees=20), "rules": forestry.rulefit}
DTYPES = {"text": pl.String, "Categorical": pl.Categorical, "Enum": pl.Enum(NAMES)}


@pytest.fixture
def saved(tmp_path):
    def save(model, training_rows):
        """The loaded model, and everything in its file."""
        model.save(tmp_path / "model", training_rows=training_rows, smallest_leaf=1)
        with zipfile.ZipFile(tmp_path / "model") as file:
            members = {name: file.read(name) for name in file.namelist()}
        parts = [archive.expanded(part).read() if name.endswith(".zst") else part for name, part in members.items()]
        return forestry.load(tmp_path / "model"), b"".join(parts)

    return save


def names_in(content):
    return [name for name in NAMES if name.encode() in content]


def study(rng, names, dtype=pl.String):
    x = rng.normal(size=len(names))
    return pl.DataFrame({"name": pl.Series(names, dtype=dtype), "x": x, "y": x + rng.normal(size=len(x))})


@pytest.mark.parametrize("fitter", FITTERS.values(), ids=FITTERS)
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
@pytest.mark.parametrize("names", [NAMES, [*NAMES, NAMES[0]], [*NAMES, NAMES[0], *[None] * 99]], ids=len)
def test_a_file_without_rows_holds_no_name(rng, saved, fitter, dtype, names):
    frame = study(rng, names, dtype)
    model = fitter("y ~ . + is.na(name)", frame)
    loaded, content = saved(model, training_rows=False)
    assert names_in(content) == []
    assert loaded.predict(frame[150:]).equals(model.predict(frame[150:]))


def test_nearly_every_row_having_its_own_label_makes_an_identifier(rng):
    forest = forestry.fit("y ~ .", study(rng, [*NAMES, NAMES[0]]), trees=50)
    assert "different label in nearly every row: 'name'" in str(forest.summary())


@pytest.mark.parametrize("fitter", FITTERS.values(), ids=FITTERS)
def test_a_useful_category_keeps_only_labels_that_rows_share(rng, saved, fitter):
    frame = study(rng, NAMES[:3] * 50 + NAMES[3:43])
    frame = frame.with_columns(pl.col("y") + 9 * (pl.col("name") == NAMES[0]) + 5 * (pl.col("name") > NAMES[30]))
    model = fitter("y ~ .", frame)
    loaded, content = saved(model, training_rows=False)
    assert names_in(content) and set(names_in(content)) <= set(NAMES[:3])
    assert loaded.predict(frame).equals(model.predict(frame))
    assert saved(loaded, training_rows=False)[0].predict(frame).equals(model.predict(frame))
    assert saved(model, training_rows=True)[0].performance().equals(model.performance())
    with pytest.warns(ForestryWarning, match="New levels"):
        assert loaded.predict(frame[150:].with_columns(name=pl.lit("new"))).equals(model.predict(frame[150:]))


@pytest.mark.parametrize("levels", [4, 40])
def test_labels_that_no_rule_names_are_left_out(rng, saved, levels):
    frame = study(rng, NAMES[:levels] * (400 // levels)).with_columns(y=1.0 * (pl.col("name") == NAMES[1]))
    model = forestry.rulefit("y ~ .", frame, task="regression", max_terms=1, force=f"name = '{NAMES[1]}'")
    loaded, content = saved(model, training_rows=False)
    assert names_in(content) == [NAMES[1]]
    assert loaded.predict(frame).equals(model.predict(frame))
    if levels == 4:  # of many, it cannot tell those left out from new ones
        with pytest.warns(ForestryWarning, match="'name' has 'new' in 1 of 2 rows"):
            loaded.predict({"name": ["new", NAMES[2]]})


@pytest.mark.parametrize("training_rows", [False, True])
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ name + x",
        "y ~ factor(name):factor(x > 0)",
        "name ~ x",
        "factor(name) ~ x",
        "Surv(abs(y), !is.na(name)) ~ x",
    ],
)
@pytest.mark.filterwarnings("ignore:No row of")
def test_no_file_holds_labels_of_rows_that_were_filtered_out(rng, saved, formula, dtype, training_rows):
    frame = study(rng, NAMES[:4] * 100 + NAMES[4:9], dtype).filter(pl.col("name").is_in(NAMES[:4]))
    model = forestry.fit(formula, frame, trees=5)
    loaded, content = saved(model, training_rows)
    assert set(names_in(content)) <= set(NAMES[:4])
    assert (loaded.predict(frame) == model.predict(frame)).all()


@pytest.mark.parametrize("fitter", FITTERS.values(), ids=FITTERS)
@pytest.mark.parametrize("dtype", [pl.Int64, pl.Datetime("ns")], ids=str)
def test_a_file_without_rows_holds_no_record_number_or_time(rng, saved, fitter, dtype):
    numbers = 2**60 + rng.integers(0, 10**16, 400)
    frame = pl.DataFrame({"x": pl.Series(numbers).cast(dtype), "y": (numbers > np.median(numbers)) + rng.random(400)})
    model = fitter("y ~ x", frame[:200])
    loaded, content = saved(model, training_rows=False)
    assert [number for number in numbers if number.tobytes() in content or str(number).encode() in content] == []
    assert model.predict(frame).std() > 0.3
    assert loaded.predict(frame).equals(model.predict(frame))


def test_only_the_dates_that_a_rule_cuts_at_are_kept(saved):
    frame = pl.DataFrame({"day": pl.Series(range(19_000, 19_100)).cast(pl.Date), "y": [0.0] * 40 + [1.0] * 60})
    model = forestry.rulefit("y ~ day", frame, task="regression", max_terms=1, force="day > DATE '2022-02-16'")
    loaded, _ = saved(model, training_rows=False)
    assert loaded._predictor.encoding.numbers.rankings["day"].unique().to_physical().to_list() == [19_039]
    assert loaded.predict(frame).equals(model.predict(frame))


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . | column_1"])
def test_a_file_without_rows_holds_only_the_cuts_in_use_and_still_knows_the_ranges(rng, saved, formula):
    frame = pl.DataFrame(rng.normal(size=(100, 60))).with_columns(y=2 * pl.nth(0) + rng.normal(size=100))
    forest = forestry.fit(formula, frame, trees=5, regression_weight=0)
    loaded, content = saved(forest, training_rows=False)
    cuts = forest._training.encoding.numbers.cuts(0)
    in_use = forest._predictor.cuts(0)
    assert 0 < len(in_use) < 20 and {cut for cut in cuts if cut.tobytes() in content} == set(in_use)
    new = pl.DataFrame(rng.normal(size=(500, 60)).clip(-2, 2))
    codes = forest._training.encoding.encode(new[:, forest._training.variables.names], 1)
    means = mean_leaves(forest._predictor.trees, codes, 1)
    finely_binned = forest._predictor.scaling.predictions(forest._response, means, forest._predictor.offsets(new))
    assert np.array_equal(loaded.predict(new), finely_binned[:, 0])
    with pytest.warns(ForestryWarning, match="far outside the training range of 'column_0'"):
        loaded.predict(new.with_columns(pl.nth(0) + 1000))
