"""Columns and frames as users bring them."""

import datetime as dt
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import fingerprint, noise, value
from hypothesis import given
from hypothesis import strategies as st
from polars.testing.parametric import dataframes

import forestry
from forestry import ForestryError, ForestryWarning
from forestry.study.observations import observe
from forestry.study.training import encode

X = pl.col("x")
RESCALINGS = {
    "tiny": X * 1e-8 + 1e-8,
    "near 1.7e9": X + 1.7e9,
    "near 2^62": X + 2**62,
    "2^62 and 0": pl.when(X == 0).then(0).otherwise(X + 2**62),
    "neighbouring doubles": 1 + X * 2.0**-52,
    "infinite ends": pl.when(X == 0).then(-np.inf).when(X == 99).then(np.inf).otherwise(X),
    "exponential": (X * 7).exp(),
    "NaN for null": X.cast(float).fill_null(np.nan),
    **{str(dtype): X.cast(dtype) for dtype in (pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(9, 2), pl.Date)},
    **{str(dtype): (X + 2**60).cast(dtype) for dtype in (pl.Datetime("ns"), pl.Duration("ns"))},
}


@pytest.mark.parametrize("rescaled", RESCALINGS.values(), ids=RESCALINGS)
def test_only_the_order_of_a_column_matters_to_the_trees(rng, rescaled):
    x = pl.Series([None, *rng.permutation(100)])
    frame = pl.DataFrame({"x": x, "y": x.fill_null(0) / 30 + rng.normal(size=101)})
    changed = frame.with_columns(x=rescaled)
    expected = forestry.fit("y ~ x", frame, trees=20, regression_weight=0).predict(frame)
    assert forestry.fit("y ~ x", changed, trees=20, regression_weight=0).predict(changed).equals(expected)


@given(st.lists(st.floats() | st.sampled_from([0.0, 1.0]), min_size=2, max_size=40), st.integers(0, 700))
def test_codes_keep_the_order_and_replay(values, extra):
    x = np.array([-1.0, 2.0, *values, *np.random.default_rng(extra).normal(size=extra)])
    frame = pl.DataFrame({"x": x, "y": np.arange(len(x)) % 2})
    design = encode(observe("y ~ x", frame), 1)
    codes, present = design.predictors.codes[0], ~np.isnan(x)
    assert ((codes > 0) == present).all()
    assert (codes[present] == 1 + np.searchsorted(design.encoding.numbers.blocks[0].cuts.values, x[present])).all()
    assert len(np.unique(codes[present])) >= min(len(np.unique(x[present])), 200)
    assert (design.encoding.encode(design.encoding.read(frame), 1) == codes).all()


@pytest.mark.parametrize("zeros", [False, True])
def test_signal_in_the_top_thousandth_survives_binning(rng, zeros):
    x = rng.random(100_000)
    frame = pl.DataFrame({"x": np.where(x > 0.996, x, 0) if zeros else x, "y": x > 0.999})
    performance = forestry.fit("y ~ x", frame, trees=10).performance()
    assert value(performance, "error_rate") < 0.2 * value(performance, "error_rate", "baseline")


def test_categories_are_matched_by_label(heart, heart_forest):
    expected = heart_forest.predict_proba(heart)
    for dtype in (pl.Categorical, pl.Enum(["unused", "reversible defect", "normal", "fixed defect"])):
        changed = heart.cast({"thal": dtype})
        assert fingerprint("disease ~ .", changed) == fingerprint("disease ~ .", heart)
        assert heart_forest.predict_proba(changed).equals(expected)


def test_ordered_follows_the_enum(rng):
    stages, x = ["low", "middle", "high", "extreme"], rng.integers(0, 4, 100)
    frame = pl.DataFrame(
        {"x": x, "y": rng.normal(size=100), "stage": pl.Series(np.array(stages)[x], dtype=pl.Enum(stages))}
    )
    assert fingerprint("y ~ ordered(stage)", frame) == fingerprint("y ~ x", frame)


def test_a_thousand_levels_carry_signal_and_noise_gains_nothing(rng):
    signal, other = rng.integers(0, 1000, (2, 8000))
    frame = pl.DataFrame({"y": signal % 2, "signal": signal, "other": other})
    forest = forestry.fit("y ~ factor(signal) + factor(other)", frame, trees=20, mtry=2)
    assert value(forest.performance(), "error_rate") < 0.02
    assert value(forestry.fit("y ~ factor(other)", frame, trees=50).performance(), "auc") == pytest.approx(
        0.5, abs=0.03
    )


def test_new_levels_and_new_missing_values_join_the_larger_child():
    frame = pl.DataFrame({"g": ["a"] * 10 + ["b"] * 40, "x": [0.0] * 10 + [1.0] * 40, "y": [0] * 10 + [1] * 40})
    with pytest.warns(ForestryWarning, match="'g' has 'new' in 1 of 3 rows"):
        assert forestry.fit("y ~ g", frame).predict({"g": ["new", None, "a"]}).to_list() == [1, 1, 0]
    for sign in (1, -1):
        assert forestry.fit("y ~ x", frame.with_columns(X * sign)).predict({"x": [None]}).to_list() == [1]


def test_being_missing_can_carry_signal(rng):
    frame = noise(rng, 200).with_columns(y=pl.col("missing").is_nan())
    assert value(forestry.fit("y ~ missing", frame).performance(), "error_rate") == 0


def test_useless_columns_change_nothing(heart, heart_forest):
    frame = heart.with_columns(id=pl.format("p{}", pl.int_range(303)), one=1, none=None, blank=pl.lit(None, pl.String))
    forest = forestry.fit("disease ~ .", frame)
    assert forest.significance().filter(pl.col("term").is_in(heart.columns)).equals(heart_forest.significance())
    for name in ("id", "one", "none", "blank"):
        assert forest.significance().filter(term=name).row(0)[1:4] == (0, 1, 1)
    assert "different label in every row: 'id'" in str(forest.summary())
    assert forest.predict(frame.with_columns(id=pl.lit("new"), none=2)).equals(heart_forest.predict(heart))


def test_other_kinds_of_frame_and_empty_rows_give_the_same_forest(heart):
    expected = fingerprint("disease ~ .", heart)
    padded = pl.concat([heart[:9], heart.clear(3), heart[9:]])
    quoted = pl.read_csv(io.StringIO(heart.write_csv(quote_style="always")))
    for data in (quoted, heart.lazy(), heart.to_pandas(), heart.to_arrow(), heart.to_dict(as_series=False), padded):
        assert fingerprint("disease ~ .", data) == expected


def test_row_numbers_never_pass_unremarked(heart):
    assert fingerprint("disease ~ .", heart.with_row_index("")) == fingerprint("disease ~ .", heart)
    with pytest.warns(ForestryWarning, match="'id' only counts the rows"):
        forestry.fit("disease ~ .", heart.with_row_index("id").sample(fraction=0.9, shuffle=True, seed=1), trees=1)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1.5", "NA", "2.5", "3"], r"null_values=\['NA'\]"),
        (["1", "0", "-", "1"], r"null_values=\['-'\]"),
        (["0.5", "<0.1", "2.5", "3"], "<0.1"),
        (["1,5", "2,5", "3", "1,5"], "decimal_comma=True"),
        (["1 200", "2 500", "300", "300"], "separators"),
        (["1.5", "2.5", "3.5", "pending"], "pending"),
        (["2020-01", "2020-02", "2020-02", "2020-03"], "dates as text"),
        (["caf\u00e9", "cafe\u0301", "no", "no"], "differ only"),
        (["5%", "7%", "7%", "10%"], "numbers as text"),
        (["2024-01-02", "2024-03-04", "2024-03-04", None], "try_parse_dates"),
        (["1/2/2024", "3/4/2024", "3/4/2024", "NA"], "dates as text"),
        (["male", "male.", "female", "female"], "'male', 'male.'"),
        (["Yes", "yes ", "no", "no"], "'Yes', 'yes '"),
        *(
            (["male", twin, "female", "female"], "differ only")
            for twin in ("male\0", "\ufeffmale", "ma\u200ble", "<b>male</b>", "**male**", "\x1b[31mmale\x1b[0m")
        ),
        (["CC", "cc", "CT", "CT"], "'CC', 'cc'"),
        (["AA", "Aa", "Aa ", "aa"], "differ only"),
        (["1:20", "1:40", "2:15", "3:05"], "dates as text"),
        ([[1], [2], [3], [4]], "cannot be a predictor"),
        ([b"a", b"b", b"a", b"b"], "bytes, not text"),
        ([1, 1, 1, 1], "No predictor can be used"),
    ],
)
def test_misread_predictors_are_refused(cells, message):
    with pytest.raises(ForestryError, match=message):
        forestry.fit("y ~ .", {"y": [0, 1, 0, 1], "x": cells})


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a"] * 8, "nothing to predict"),
        (list("abcdefgg"), "7 classes in 8 rows"),
        (["yes", "no", "NA", "no"] * 2, "would count as a class"),
        (["yes", "NA"] * 4, "would count as a class"),
        ([2**62 + i for i in range(8)], "varies too little"),
        (["yes", "no", "Yes", "no"] * 2, "case, spaces or punctuation"),
        (["yes", "no", "yes.", "no"] * 2, "'yes', 'yes.'"),
        (["1.5", "2.5", "NA", "3.5"] * 2, "numbers as text"),
        ([dt.date(2024, 1, 1), dt.date(2024, 1, 2)] * 4, "Convert it"),
    ],
)
def test_bad_responses_are_refused(cells, message):
    with pytest.raises(ForestryError, match=message):
        forestry.fit("y ~ .", {"y": cells, "x": range(8)})


def test_misread_files_name_the_option_that_mends_them(heart):
    for text, message in [
        (heart.write_csv(separator=";"), "separator=';'"),
        (heart.write_csv(line_terminator="\r"), "eol_char"),
        ("Study" + "," * 13 + "\n" + heart.write_csv(), "skip_rows"),
    ]:
        with pytest.raises(ForestryError, match=message):
            forestry.fit("disease ~ .", pl.read_csv(io.StringIO(text)))


@pytest.mark.filterwarnings("ignore::forestry.ForestryWarning")
@given(
    dataframes(min_cols=1, max_cols=4, min_size=6, max_size=12, excluded_dtypes=[pl.Struct, pl.Array]),
    st.sampled_from([2, 3, 0]),
)
def test_any_frame_gives_a_summary_once_its_text_is_declared(frame, classes):
    y = np.arange(frame.height)
    frame = frame.cast({pl.String: pl.Categorical}).with_columns(
        y=pl.Series([f"c{i}" for i in y % classes] if classes else y), varying=y % 4
    )
    unusable = [name for name, dtype in frame.schema.items() if isinstance(dtype, pl.List | pl.Binary | pl.Extension)]
    if unusable:
        with pytest.raises(ForestryError, match=f"'{unusable[0]}' is .*(cannot be a predictor|bytes, not text)"):
            forestry.fit("y ~ .", frame)
    forest = forestry.fit("y ~ .", frame.drop(unusable), trees=30)
    assert forest.predict(frame).null_count() == 0
    assert forest.summary().importance["p_value"].is_between(1e-9, 1).all()


@pytest.mark.parametrize("fitter", [forestry.fit, forestry.rulefit])
@pytest.mark.parametrize(
    ("term", "trained", "new"),
    [
        ("I(x * x)", (X * 1e4), (X * 10**4).cast(pl.Int32)),
        ("I(x > 3)", X, X.cast(float).fill_null(np.nan)),
        ("x", (X / 10).cast(pl.Float32), (X / 10).cast(pl.Float32).cast(float)),
        ("as.numeric(x)", X.cast(pl.Date), X.cast(pl.Date).cast(pl.Datetime("ms"))),
        ("x", X.cast(pl.Date), X.cast(pl.Date).cast(pl.Datetime("ms"))),
        ("factor(x)", X.cast(pl.Decimal(4, 1)), X),
        ("factor(x):factor(x > 1)", X, X.cast(float)),
    ],
)
def test_new_data_of_another_type_gives_the_same_predictions(rng, fitter, term, trained, new):
    x = pl.Series([None] * 10 + rng.integers(0, 8, 110).tolist())
    frame = pl.DataFrame({"x": x, "y": 3 * (x.fill_null(0).to_numpy() > 3) + rng.normal(size=120)})
    model = fitter(f"y ~ {term}", frame.with_columns(x=trained))
    expected = model.predict(frame.with_columns(x=trained))
    assert expected.std() > 1 and model.predict(frame.with_columns(x=new)).equals(expected)
    assert model.predict(pl.read_csv(b"x,z\n,1")).item() == expected[0]


def test_dates_and_times_meet_in_days():
    days = pl.Series([dt.date(2020, 1, day) for day in (1, 2, 3, 4)])
    frame = pl.DataFrame({"y": [0, 1, 0, 1], "a": days, "b": days.cast(pl.Datetime("ns")).dt.offset_by("36h")})
    assert observe("y ~ I(b - a)", frame).values.to_series().to_list() == pytest.approx([1.5] * 4)


def test_pandas_categories_keep_their_meaning(heart):
    frame = heart.drop_nulls().to_pandas().astype({"vessels": "category", "disease": "category"})
    frame["disease"] = frame["disease"].cat.reorder_categories(["present", "absent"])
    assert forestry.fit("vessels ~ .", frame, trees=1).task == "classification"
    assert forestry.fit("disease ~ .", frame, trees=1).classes == ["present", "absent"]


def test_text_in_a_row_that_is_left_out_still_counts():
    with pytest.raises(ForestryError, match="numbers as text"):
        forestry.fit("y ~ x", {"y": [0, 1, 0, 1, None], "x": ["1", "2", "3", "4", "NA"]})


@pytest.mark.parametrize(
    "labels", [["AA", "Aa", "aa"], ["B/B", "B/b", "b/b"], ["AABb", "AaBb", "aabb"], ["1:20", "1:40", "1:80", "1:160"]]
)
def test_genotypes_and_titres_are_levels(labels):
    frame = pl.DataFrame({"x": labels * 20, "y": labels * 20})
    forest = forestry.fit("y ~ x", frame, trees=20)
    assert forest.predict(frame).to_list() == labels * 20


CONTAINERS = {
    "arrow": pa.table,
    "dict": dict,
    "dict of arrays": lambda frame: {name: column.array for name, column in frame.items()},
    "dict of arrow": lambda frame: {name: pa.array(column) for name, column in frame.items()},
    "batch": pa.record_batch,
    "sparse": lambda frame: frame.astype({"x": pd.SparseDtype(float), "count": pd.SparseDtype(int, 0)}),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_forest(rng, container):
    frame = pd.DataFrame(
        {
            "y": pd.Categorical(rng.choice(["well", "ill"], 80), ["well", "ill"], ordered=True),
            "x": np.where(rng.random(80) < 0.5, np.nan, rng.normal(size=80)),
            "count": rng.poisson(0.5, 80),
            "grade": pd.Categorical(rng.choice(["low", "mid", "high"], 80), ["low", "mid", "high"], ordered=True),
            "site": pd.Categorical(rng.choice([1, 2, 3, np.nan], 80)),
        }
    )
    formula = "y ~ . - grade + ordered(grade)"
    assert forestry.fit(formula, container(frame), trees=1).classes == ["well", "ill"]
    assert fingerprint(formula, container(frame)) == fingerprint(formula, frame)
