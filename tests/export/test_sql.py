"""`to_sql` on the real engines. PostgreSQL is tested where FORESTRY_TEST_POSTGRES has a connection string."""

import contextlib
import datetime as dt
import functools
import os
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import psycopg
import pytest

import forestry
from forestry import ForestryError
from forestry.export.model_sql import model_sql
from forestry.study.observations import observe
from forestry.study.training import encode
from forestry.terms.linear_predictor import RuleModel
from forestry.terms.rules import Range, Rule

X = pl.col("x")
POSTGRES_TYPES = {
    pl.Float64: "float8",
    pl.Float32: "float4",
    pl.Int16: "int2",
    pl.Int64: "int8",
    pl.Decimal: "numeric",
    pl.Boolean: "bool",
    pl.Date: "date",
    pl.Time: "time",
    pl.Duration: "interval",
}


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def on_polars(frame, text):
    return frame.select(pl.sql_expr(text)).to_series().to_list()


def on_duckdb(frame, text):
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("data", frame.to_arrow())
        return [row[0] for row in database.execute(f"SELECT {text} FROM data").fetchall()]


def on_sqlite(frame, text):
    def stored(cell):
        if isinstance(cell, dt.date | dt.time):
            return cell.isoformat()
        return cell.total_seconds() if isinstance(cell, dt.timedelta) else cell

    rows = [list(map(stored, row)) for row in frame.cast({pl.Decimal: pl.Float64}).iter_rows()]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({', '.join(map(quoted, frame.columns))})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * frame.width)})", rows)
        return [row[0] for row in database.execute(f"SELECT {text} FROM data")]


def on_postgres(frame, text):
    def postgres_type(dtype):
        if dtype == pl.Datetime:
            return "timestamptz" if dtype.time_zone else "timestamp"
        return POSTGRES_TYPES.get(type(dtype), "text")

    columns = ", ".join(f"{quoted(name)} {postgres_type(dtype)}" for name, dtype in frame.schema.items())
    with psycopg.connect(os.environ["FORESTRY_TEST_POSTGRES"]) as database:
        database.execute(f"CREATE TEMPORARY TABLE data ({columns})")
        with database.cursor().copy("COPY data FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        return [row[0] for row in database.execute(f"SELECT {text} FROM data")]


ENGINES = {"polars": on_polars, "duckdb": on_duckdb, "sqlite": on_sqlite, "postgres": on_postgres}
if "FORESTRY_TEST_POSTGRES" not in os.environ:
    del ENGINES["postgres"]
FAILURES = (duckdb.Error, sqlite3.Error, psycopg.Error)


def check(model, frame, needs_dialect=(), refused=(), **options):
    """Each dialect's text, and the one for all, gives the prediction; except as listed, where it must fail."""
    label = options.get("probability_of")
    expected = (
        model.predict(frame) if label is None else model.predict_proba(frame).to_series(model.classes.index(label))
    )
    expected = pytest.approx(expected.to_list(), rel=1e-9) if expected.dtype.is_float() else expected.to_list()
    assert frame.select(model.to_polars(**options)).to_series().to_list() == expected
    for dialect, run in ENGINES.items():
        if dialect in refused:
            with pytest.raises(ForestryError, match=dialect):
                model.to_sql(dialect=dialect, **options)
        else:
            assert run(frame, model.to_sql(dialect=dialect, **options)) == expected, dialect
        if dialect in (*needs_dialect, *refused):
            with pytest.raises(FAILURES):
                run(frame, model.to_sql(**options))
        else:
            assert run(frame, model.to_sql(**options)) == expected, f"{dialect}, with no dialect"


def test_postgres_is_there_when_it_is_named():
    if "postgres" not in ENGINES:
        pytest.skip("FORESTRY_TEST_POSTGRES names no server, so the tests here leave PostgreSQL out")
    assert on_postgres(pl.DataFrame({"x": [1]}), "x + 1") == [2]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("disease ~ .", {}),
        ("exercise_angina ~ .", {"terms": "leaves"}),
        ("chest_pain ~ .", {"force": "age"}),
        ("vessels ~ .", {"family": "poisson", "terms": "linear"}),
        ("Surv(age, disease == 'present') ~ .", {}),
    ],
)
def test_every_kind_of_model(heart, formula, options):
    model = forestry.rulefit(formula, heart, **options)
    assert len(model.rules) > 1
    check(model, heart)
    for label in model.classes[:2]:
        check(model, heart, probability_of=label)


def steps(column, missing=True):
    """A response that needs a rule at each of several of x's values, from -3 to 4."""
    x = pl.Series(([None] if missing else []) + list(range(-3, 5))).to_frame("x")
    frame = pl.concat([x] * 20).with_columns(y=(X.fill_null(9) * 7 % 5).cast(float))
    return frame.with_columns(pl.col("y") + np.random.default_rng(0).normal(size=len(frame)) / 20, x=column)


MOMENT = (X * 37 + 1_700_000_000_999_900).cast(pl.Datetime("us"))
DATABASES = ("duckdb", "sqlite", "postgres")
COLUMNS = {
    "zeros and NaN": ("x", X.cast(float).fill_null(np.nan), ()),
    "infinite": ("x", pl.when(X == -3).then(-np.inf).when(X == 4).then(np.inf).otherwise(X), ()),
    "Float32": ("x", (X / 10).cast(pl.Float32), ()),
    "Decimal": ("x", (X / 10).cast(pl.Decimal(4, 1)), ()),
    "huge": ("x", X + 2**62, ()),
    "Boolean": ("x", X % 3 == 0, ()),
    "text": ("x", pl.format("it's \\ {}%", X).fill_null(""), ()),
    "ordered": ("ordered(x)", pl.format("n{}", X).cast(pl.Enum([f"n{x}" for x in range(-3, 5)])), ()),
    "Date": ("x", (X + 19_000).cast(pl.Date), ["sqlite"]),
    "Datetime": ("x", MOMENT, ["sqlite"]),
    "nanoseconds": ("x", MOMENT.cast(pl.Datetime("ns")), ["sqlite"]),
    "time zone": ("x", MOMENT.dt.replace_time_zone("Asia/Tokyo"), DATABASES),
    "Time": ("x", MOMENT.dt.time(), DATABASES),
    "factor of floats": ("factor(x)", X / 10, ()),
    "factor of Float32": ("factor(x)", (X / 10).cast(pl.Float32), ()),
    "factor of Decimal": ("factor(x)", X.cast(pl.Decimal(4, 2)), ()),
    "factor of Date": ("factor(x)", X.cast(pl.Date), ()),
    "factor of Datetime": ("factor(x)", MOMENT, ["sqlite"]),
    "crossing": ("factor(x):factor(x > 0)", (X / 2).fill_null(np.nan), ()),
    "days": ("as.numeric(x)", (X + 19_000).cast(pl.Date), DATABASES),
    "Float32 in a formula": ("I(x > 0.1 | -0.2 >= x) + I(x == 0.3)", (X / 10).cast(pl.Float32), ()),
    "Boolean in a formula": ("I(2 * x + (x == 1))", X % 3 == 0, ()),
    **{
        term: (term, X, ())
        for term in (
            *(
                "log(x)",
                "log2(x + 3)",
                "log10(x)",
                "log1p(x)",
                "sqrt(x)",
                "I(2 / x)",
                "I(x / x)",
                "I(x^0.5)",
                "I(x^-1)",
            ),
            *("I(x %/% 2)", "I(x %% 3)", "I(x %in% c(-3, 2))", "I(!x)", "is.na(log(x))", "ceiling(exp(x / 2))"),
        )
    },
}


@pytest.mark.parametrize(("term", "column", "needs_dialect"), COLUMNS.values(), ids=COLUMNS)
def test_every_kind_of_variable(term, column, needs_dialect):
    frame = steps(column)
    model = forestry.rulefit(f"y ~ {term}", frame, terms="rules")
    assert model.predict(frame).n_unique() > 1
    check(model, frame, needs_dialect)


def test_the_time_between_two_dates():
    frame = steps((X * 2 + 19_000).cast(pl.Date)).with_columns(start=pl.datetime(2022, 1, 10, 12))
    formula = "y ~ I(x - start) + I(x > start)"
    check(forestry.rulefit(formula, frame, force=["I(x - start)", "I(x > start)"]), frame, DATABASES)


def test_a_duration_is_refused_for_sqlite():
    frame = steps((X * 86_400_000).cast(pl.Duration("ms")))
    check(forestry.rulefit("y ~ x", frame), frame, DATABASES, refused=["sqlite"])


def test_a_time_to_the_nanosecond_is_only_for_polars():
    frame = steps((X * 3 + 2**60).cast(pl.Datetime("ns")))
    check(forestry.rulefit("y ~ x", frame), frame, refused=DATABASES)


@pytest.mark.filterwarnings("ignore:New levels")
@pytest.mark.parametrize(
    ("term", "trained", "new"),
    [
        ("x", X.cast(float), X.cast(float).fill_null(np.nan)),
        ("x", pl.format("n{}", X), pl.format("n{}", X + 1).fill_null("")),
        ("x", (X / 10).cast(pl.Float32), X / 10),
        ("ordered(x)", COLUMNS["ordered"][1], pl.format("n{}", X + 1)),
    ],
)
@pytest.mark.parametrize("missing", [False, True])
def test_values_that_training_lacked(term, trained, new, missing):
    check(forestry.rulefit(f"y ~ {term}", steps(trained, missing), terms="rules"), steps(new))


def test_a_pandas_categorical_of_floats():
    frame = steps(X.cast(float))
    check(forestry.rulefit("y ~ x", pd.DataFrame({"x": pd.Categorical(frame["x"]), "y": frame["y"]})), frame)


def test_any_name(rng):
    names = ["BMI", "desc", "default", "user", "current_date", "OR", "REAL", "a b", 'say "x"', "it's", "β", "1", "a`b"]
    frame = pl.DataFrame(rng.normal(size=(200, len(names))), names)
    frame = frame.with_columns(y=pl.sum_horizontal(pl.all()))
    formula = "y ~ . + abs(desc) + I(default > 0 | OR > REAL) + I(user * BMI)"
    forced = [*names, "abs(desc)", "I(default > 0 | OR > REAL)", "I(user * BMI)"]
    check(forestry.rulefit(formula, frame, force=forced, max_terms=20), frame)


def test_names_that_differ_only_in_case(rng):
    frame = pl.DataFrame(rng.normal(size=(100, 2)), ["T", "t"]).with_columns(y=pl.col("t") * 2)
    check(forestry.rulefit("y ~ .", frame), frame, refused=["duckdb", "sqlite"])


def test_an_empty_model(rng):
    frame = pl.DataFrame({"x": [0, 1] * 20, "y": [0.0, 0.0, 1.0, 1.0, 3.0] * 8})
    model = forestry.rulefit("y ~ x", frame)
    assert model.rules.is_empty()
    check(model, frame)


def test_a_pathway_score(rng):
    frame = pl.DataFrame(rng.integers(-9, 10, (50, 1100), np.int16))
    formula = f"y ~ I({' + '.join(frame.columns)})"
    frame = frame.with_columns(y=pl.sum_horizontal(pl.all()) > 0)
    check(forestry.rulefit(formula, frame, max_terms=1), frame)


def many_classes(count):
    """A frame, and the SQL of a model whose rules are so sure of each row's class that EXP would overflow."""
    frame = pl.DataFrame({"x": [k + 0.5 for k in range(count)] * 2, "y": [f"class {k:03}" for k in range(count)] * 2})
    rules = [Rule((Range(0, k, k + 1, False),)) for k in range(count)]
    model = RuleModel(np.zeros(count), rules, np.arange(count), np.full(count, 1000.0))
    return frame, functools.partial(model_sql, encode(observe("y ~ x", frame), 1), model, "multinomial")


@pytest.mark.parametrize("dialect", ENGINES)
def test_many_classes(dialect):
    frame, sql_for = many_classes(17)
    frame = pl.concat([frame, pl.DataFrame({"x": -1.0, "y": "class 000"})])  # a tie, which the first class wins
    run = ENGINES[dialect]
    assert run(frame, sql_for(None, dialect)) == frame["y"].to_list()
    expected = [*(frame["y"][:-1] == "class 003").cast(float), 1 / 17]
    assert run(frame, sql_for(3, dialect)) == run(frame, sql_for(3, None)) == pytest.approx(expected)


@pytest.mark.parametrize("probability_of", [None, 3])
def test_the_text_grows_linearly_with_the_classes(probability_of):
    few, many = (len(many_classes(count)[1](probability_of, None)) for count in (16, 64))
    assert many / few < 4.6


def test_an_unknown_dialect_is_refused(heart):
    with pytest.raises(ForestryError, match="postgres"):
        forestry.rulefit("disease ~ age", heart).to_sql(dialect="oracle")
