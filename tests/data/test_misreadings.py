"""Inputs that could be read as something else: each gives the right value, or a message with the mend."""

import datetime as dt
import decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import forestry
from forestry import ForestryError, ForestryWarning
from forestry.estimators import ForestRegressor
from forestry.study.observations import observe

ROWS = 120
X = np.random.default_rng(0).normal(size=ROWS)
Y = X + np.random.default_rng(1).normal(size=ROWS)
DAYS = np.arange(ROWS) % 30
BASE = pl.DataFrame({"x": X, "y": Y, "t": DAYS + 1.0, "e": DAYS % 2})


def stays(unit="us"):
    day = pl.date(2020, 1, 20) + pl.duration(days=pl.Series(DAYS))
    start = day.cast(pl.Datetime(unit)) + pl.duration(minutes=pl.int_range(ROWS) * 7)
    stay = pl.duration(days=pl.Series(DAYS), time_unit=unit)
    clock = pl.time(pl.Series(DAYS % 24))
    return BASE.with_columns(day=day, start=start, end=start + stay, stay=stay, clock=clock)


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
def test_times_count_in_days(unit):
    expected = {
        "I(stay > 7)": DAYS > 7,
        "I(7 >= stay)": DAYS <= 7,
        "I(stay %in% c(9, 24))": np.isin(DAYS, [9, 24]),
        "stay:x": DAYS * X,
        "I(end > day + 20)": (DAYS >= 20),
        "I(end - start == stay)": np.ones(ROWS),
        "floor(end - start)": DAYS,
        "I(clock > 0.5)": DAYS % 24 > 12,
        "I(day > '2020-02-01')": DAYS > 12,
        "I('2020-02-01' <= start)": DAYS >= 12,
        "I(day %in% c('2020-01-20', '2020-01-21'))": DAYS < 2,
        "I(clock >= '08:00')": DAYS % 24 >= 8,
    }
    values = observe(f"y ~ {' + '.join(expected)}", stays(unit)).values
    for term, wanted in expected.items():
        np.testing.assert_allclose(values[term].cast(pl.Float64), wanted, err_msg=term)


def test_a_written_time_is_on_the_columns_clock_and_never_guessed():
    zoned = stays().with_columns(pl.col("start").dt.replace_time_zone("Asia/Tokyo"))
    assert observe("y ~ I(start >= '2020-02-01')", zoned).values.to_series().to_list() == list(DAYS >= 12)
    for term in ("I(day > '01/02/2020')", "I(stay > '7')", "I(start > '2020-02-01T00:00+01:00')"):
        with pytest.raises(ForestryError, match="cannot compare it"):
            observe(f"y ~ {term}", zoned)


def test_whole_division_is_exact_for_any_divisor():
    frame = BASE.with_columns(k=49 * (DAYS - 9))
    values = observe("y ~ I(k %/% 49) + I(k %/% -49) + I(k %% 49)", frame).values
    np.testing.assert_array_equal(values.to_numpy().T, [DAYS - 9, 9 - DAYS, 0 * DAYS])


@pytest.mark.parametrize(
    ("term", "force", "label"),
    [
        ("stay", "stay > 7", "stay > 7.5 days"),
        ("clock", "clock > TIME '08:10:00'", "clock > 08:30:00"),
        ("I(stay > 7)", "I(stay > 7)", "I(stay > 7)"),
        ("I(day > '2020-02-01')", "I(day > '2020-02-01')", "I(day > '2020-02-01')"),
    ],
)
def test_a_rule_on_a_time_is_readable_and_exact(term, force, label):
    data = stays()
    model = forestry.rulefit(f"y ~ x + {term}", data, force=force, candidates=50)
    assert label in model.rules["label"].to_list()
    np.testing.assert_allclose(data.select(model.to_polars()).to_series(), model.predict(data))
    from_database = duckdb.sql(f"SELECT {model.to_sql(dialect='duckdb')} FROM data").pl().to_series()
    np.testing.assert_allclose(from_database, model.predict(data))


@pytest.mark.parametrize("container", [lambda frame: frame, pa.table, dict])
def test_only_a_chosen_order_of_categories_counts(container):
    def response(formula, labels, categories=None, ordered=False):
        column = pd.Categorical(np.resize(labels, ROWS), categories, ordered)
        return observe(formula, container(BASE.to_pandas().assign(g=column))).response

    assert response("g ~ x", ["case", "control"]).labels == ["control", "case"]
    assert response("g ~ x", ["case", "control"], ordered=True).labels == ["case", "control"]
    assert response("ordered(g) ~ x", ["low", "mid", "high"], ["low", "mid", "high"]).labels == ["low", "mid", "high"]
    assert response("ordered(g) ~ x", [1, 2, 10]).labels == ["1", "2", "10"]
    with pytest.raises(ForestryError, match="order is unknown"):
        response("ordered(g) ~ x", ["low", "mid", "high"])
    with pytest.raises(ForestryError, match="marks censoring, but is 'death'"):
        response("Surv(t, factor(g)) ~ x", ["death", "relapse", "well"])


@pytest.mark.parametrize(
    ("write", "read"), [(pyreadstat.write_sav, pd.read_spss), (pyreadstat.write_dta, pd.read_stata)]
)
def test_a_number_with_a_labelled_code_is_refused_where_it_is_used(write, read, tmp_path):
    frame = BASE.with_columns(age=np.where(DAYS == 0, 99.0, 20 + DAYS % 4)).to_pandas()
    write(frame, tmp_path / "survey", variable_value_labels={"age": {99: "Refused"}})
    data = read(tmp_path / "survey")
    for formula in ("y ~ .", "age ~ x", "y ~ log(age)", "y ~ x | age"):
        with pytest.raises(ForestryError, match=r"'age'.*'Refused'.*convert_categoricals=False"):
            observe(formula, data)
    with pytest.raises(ForestryError, match="Refused"):
        ForestRegressor().fit(data[["x", "age"]], Y)
    assert observe("y ~ . - age", data).names == ["x", "t", "e"]
    assert forestry.fit("y ~ factor(age)", data, trees=5).predict(data).null_count() == 0


@pytest.mark.parametrize(
    ("labels", "dtype", "forced"),
    [
        (["drug", "drug", "placebo"], pl.String, ["drug"]),
        (["high", "high", "low", "placebo"], pl.String, ["high", "low"]),
        (["b", "b", "a", "c"], pl.String, ["a", "c"]),
        (["new", "new", "old"], pl.Enum(["old", "new"]), ["new"]),
    ],
)
def test_a_forced_category_is_given_against_its_reference(labels, dtype, forced):
    data = BASE.with_columns(arm=pl.Series(np.resize(labels, ROWS)).cast(dtype))
    terms = forestry.rulefit("y ~ x + arm", data, force="arm", terms="linear").rules["term"]
    assert sorted(term for term in terms if "arm" in term) == [f"arm IN ('{label}')" for label in forced]


@pytest.mark.parametrize(("reference", "other"), [("Survived", "Fatal"), ("Well", "Diseased")])
def test_the_good_outcome_is_the_reference(reference, other):
    data = BASE.with_columns(s=np.where(Y > 0, other, reference))
    assert list(observe("s ~ x", data).response.labels) == [reference, other]


def test_a_forced_duration_is_refused_with_its_mend():
    data = BASE.with_columns(stay=pl.duration(days=pl.col("t").cast(int)))
    with pytest.raises(ForestryError, match=r"as\.numeric\(stay\)"):
        forestry.rulefit("y ~ x + stay", data, force="stay")


def test_a_text_status_is_refused_with_its_event():
    data = BASE.with_columns(s=np.resize(["DECEASED", "LIVING"], ROWS), c=np.resize(["Dead", "Living", "Moved"], ROWS))
    with pytest.raises(ForestryError, match="s == 'DECEASED'"):
        observe("Surv(t, s) ~ x", data)
    with pytest.raises(ForestryError, match="'Dead', not 'Living'"):
        observe("Surv(t, factor(c)) ~ x", data)


@pytest.mark.parametrize("name", ["CNSR", "censored", "os_censor", "isCensored", "alive", "Survived"])
def test_a_status_named_for_censoring_must_say_its_event(name):
    data = BASE.with_columns(pl.col("e").alias(name), cens="e")
    for status in (name, f"factor({name})"):
        with pytest.raises(ForestryError, match=f"{name} == 0.*{name} == 1"):
            observe(f"Surv(t, {status}) ~ x", data)
    np.testing.assert_array_equal(observe(f"Surv(t, {name} == 0) ~ x", data).response.events, 1 - DAYS % 2)
    np.testing.assert_array_equal(observe("Surv(t, cens) ~ x", data).response.events, DAYS % 2)


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_times_that_differ_by_rounding_are_tied_in_any_unit(unit):
    start = 2000 * X
    data = BASE.with_columns(t=((start + (DAYS + 1) / 10) - start) * unit, entry=((start + DAYS / 10) - start) * unit)
    response = observe("Surv(entry, t, e) ~ x", data).response
    assert data["t"].n_unique() > len(np.unique(response.values)) == 30
    assert len(np.union1d(response.values, response.entries)) == 31


@pytest.mark.parametrize("formula", ["y ~ x", "log(y) ~ x", "Surv(y, e) ~ x"])
def test_codes_and_totals_in_a_response_are_pointed_out(formula):
    values = 50 + 5 * Y
    with pytest.warns(ForestryWarning, match="is 999.* rows 3, 70 "):
        observe(formula, BASE.with_columns(y=np.where(np.isin(range(ROWS), [3, 70]), 999, values)))
    with pytest.warns(ForestryWarning, match="row 119 .* sum"):
        observe(formula, BASE.with_columns(y=np.append(values[1:], values[1:].sum().round())))


def test_a_skewed_response_gets_no_warning():
    rng = np.random.default_rng(0)
    for _ in range(50):
        for values in (rng.lognormal(3, 2, ROWS), 10 * rng.pareto(1, ROWS)):
            observe("y ~ x", BASE.with_columns(y=values.round()))


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x + (1 | e)", "clusters="),
        ("y ~ t + (x | e)", "clusters="),
        ("y ~ (1 + x | e)", "clusters="),
        ("survival::Surv(t, e) ~ x", "without its package"),
        ("y ~ np.log(t)", "without its package"),
        ("cbind(e, t - e) ~ x", "each trial a row"),
        ("y ~ poly(x, 2)", "variable alone"),
        ("y ~ ns(x, df = 3)", "variable alone"),
        ("y ~ d$x", "column alone"),
    ],
)
def test_another_packages_formula_gets_forestrys(formula, advice):
    with pytest.raises(ForestryError, match=advice) as refusal:
        observe(formula, BASE)
    assert "Did you mean" not in str(refusal.value)


def test_another_packages_call_gets_forestrys():
    forest = forestry.fit("y ~ x", BASE, trees=5)
    calls = {
        "mean 'impurity'": lambda: forest.importance("gini"),
        "predict_proba": lambda: forest.predict(type="prob"),
        "mean 'data'": lambda: forest.predict(newdata=BASE),
        "mean 'threads'": lambda: forestry.select("y ~ x", BASE, n_jobs=2),
        "mean 'seed'": lambda: forestry.rulefit("y ~ x", BASE, random_state=2),
        "ForestRegressor": lambda: forestry.fit(X[:, None], Y),
    }
    for advice, call in calls.items():
        with pytest.raises(ForestryError, match=advice):
            call()


ODD_COLUMNS = {
    "to_numeric": lambda: BASE.to_pandas().assign(odd=[1, "a"] * 60),
    "UTC": lambda: BASE.to_pandas().assign(odd=pd.Timestamp("2020-01-01T00:00+05:30")),
    "read_sas": lambda: BASE.to_pandas().assign(odd=b"a"),
    "twice": lambda: BASE.to_pandas().assign(odd=1, even=2).rename(columns={"even": "odd"}),
    "floats": lambda: BASE.to_arrow().append_column("odd", pa.array([decimal.Decimal(1)] * ROWS, pa.decimal256(40))),
    "all text": lambda: dict(BASE.to_pandas().assign(odd=[dt.date(2020, 1, 1), "a"] * 60)),
}


@pytest.mark.parametrize("mend", ODD_COLUMNS)
def test_an_unreadable_column_matters_only_where_it_is_used(mend):
    data = ODD_COLUMNS[mend]()
    forest = forestry.fit("y ~ . - odd", data, trees=5)
    assert forest.predict(data).equals(forestry.fit("y ~ .", BASE, trees=5).predict(BASE))
    forest.explain(data)
    for formula, options in [("y ~ .", {}), ("odd ~ x", {}), ("y ~ x", {"clusters": "odd"})]:
        with pytest.raises(ForestryError, match=f"'odd'.*{mend}"):
            forestry.fit(formula, data, **options)


def test_the_summary_names_a_predictor_that_is_empty_in_the_fitted_rows():
    data = BASE.with_columns(y=pl.when(pl.col("e") == 1).then("y"), z=pl.when(pl.col("e") == 0).then("x"))
    assert "missing in every fitted row: 'z'" in " ".join(str(forestry.fit("y ~ x + z", data).summary()).split())


def test_an_ordered_response_has_at_most_254_classes():
    def frame(classes):
        return pl.DataFrame({"y": np.arange(600) % classes, "x": np.arange(600.0)})

    assert len(observe("ordered(y) ~ x", frame(254)).response.labels) == 254
    with pytest.raises(ForestryError, match="limit is 254"):
        observe("ordered(y) ~ x", frame(255))
