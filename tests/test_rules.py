import datetime as dt

import numpy as np
import polars as pl
import pytest
from glum import GeneralizedLinearRegressor
from helpers import RESPONSES, noise, value
from hypothesis import given
from hypothesis import strategies as st

import forestry
from forestry.statistics.performance import as_outputs
from forestry.statistics.rules import losses
from forestry.statistics.rules.candidates import build_candidates
from forestry.statistics.rules.grid import roundest
from forestry.statistics.rules.lasso import Lasso
from forestry.statistics.rules.terms import Range, Rule


def link_from_table(model, frame, label=None):
    """The model, rebuilt from its printed table alone."""
    link = np.full(frame.height, model.intercept[label] if label else model.intercept)
    for row in model.rules.iter_rows(named=True):
        if row["kind"] == "rule":
            term = pl.sql_expr(row["term"]).fill_null(False)
        else:
            term = (
                pl.col(row["term"]).cast(float).fill_nan(None).clip(row["lower"], row["upper"]).fill_null(row["fill"])
            )
        if label is None or row["class"] == label:
            link += row["coefficient"] * frame.select(term).to_series().to_numpy()
    return link


def lasso_problem(rng, loss):
    x = rng.normal(size=(6, 203))
    rules = [Rule((Range(j, -np.inf, cut, False),)) for j in range(6) for cut in (-0.5, 0.0, 0.7)]
    candidates = build_candidates(rules, [0, 1], x.__getitem__, 203)
    score = x[0] + 2 * (x[2] > 0) + rng.normal(size=203)
    y = {"gaussian": score, "binomial": 1.0 * (score > 1), "multinomial": np.digitize(score, [0, 2])}[loss]
    lasso = Lasso(
        candidates,
        as_outputs(y, 3 if loss == "multinomial" else 1).T,
        getattr(losses, loss.upper()),
        tolerance=1e-14,
    )
    return (
        lasso,
        candidates.columns(np.arange(20)).T,
        lasso.pulls(lasso.empty_fit()).max() * np.geomspace(0.9, 0.02, 6),
    )


@pytest.mark.parametrize("loss", ["gaussian", "binomial"])
def test_the_lasso_path_equals_glum(rng, loss):
    lasso, matrix, strengths = lasso_problem(rng, loss)
    for strength, fit in zip(strengths, lasso.path(strengths), strict=True):
        options = {
            "family": loss,
            "alpha": strength,
            "l1_ratio": 1,
            "P1": lasso.candidates.penalties,
            "gradient_tol": 1e-9,
        }
        oracle = GeneralizedLinearRegressor(**options).fit(matrix, lasso.y[0])
        assert fit.link(fit.coefficients)[0] == pytest.approx(oracle.linear_predictor(matrix), abs=1e-5)


def test_the_multinomial_path_meets_the_conditions_for_a_minimum(rng):
    lasso, matrix, strengths = lasso_problem(rng, "multinomial")
    for strength, fit in zip(strengths, lasso.path(strengths), strict=True):
        pulls = (lasso.y - lasso.loss.mean(fit.link(fit.coefficients))) @ matrix / 203 / lasso.candidates.penalties
        assert np.abs(pulls).max() < strength * 1.001
        assert pulls[fit.outputs[3:], fit.terms[3:]] == pytest.approx(
            strength * np.sign(fit.coefficients[3:]), rel=1e-3
        )


def test_a_planted_rule_is_recovered(rng):
    frame = noise(rng, 1500).with_columns(age=rng.integers(20, 80, 1500), site=rng.choice(list("abcd"), 1500))
    planted = frame.select((pl.col("age") > 50) & (pl.col("site") == "b")).to_series().to_numpy()
    top = forestry.rulefit("y ~ .", frame.with_columns(y=3 * planted + rng.normal(size=1500))).rules.row(0, named=True)
    assert (top["term"], top["stability"]) == ("age > 50 AND site IN ('b')", 1)
    assert top["support"] == pytest.approx(planted.mean())
    assert [top["coefficient"], top["inside"], top["outside"]] == pytest.approx([3, 3, 0], abs=0.3)


@pytest.mark.parametrize("response", RESPONSES)
def test_on_noise_the_model_is_empty_and_says_so(rng, response):
    models = [forestry.rulefit("y ~ .", noise(rng, 150, response)) for _ in range(10)]
    empty = [model for model in models if model.rules.is_empty()]
    assert len(empty) >= 9
    assert "better than chance" in str(empty[0].summary())


X = pl.col("x")
COLUMNS = {
    "Float32": (X / 10).cast(pl.Float32),
    "NaN": X.cast(float).fill_null(np.nan),
    "tiny": X * 1e-9,
    "huge": X + 2**62,
    "infinite": pl.when(X < 4).then(-np.inf).when(X > 6).then(np.inf).otherwise(X),
    "decimal": (X / 10).cast(pl.Decimal(5, 1)),
    "date": X.cast(pl.Date),
    "datetime": pl.lit(dt.datetime(2024, 1, 1)) + pl.duration(seconds=X),
    "zoned": X.cast(pl.Datetime("ns", "Europe/Paris")),
    "duration": X.cast(pl.Duration),
    "Boolean": X.is_between(4, 6),
    "text": pl.format("it's \"{}\\", X),
    "categorical": pl.format("v{}", X).cast(pl.Categorical),
    "enum": pl.format("v{}", X).cast(pl.Enum([f"v{i}" for i in range(10)])),
}


@pytest.mark.parametrize(
    ("kind", "name", "term"),
    [(kind, "x", "x") for kind in COLUMNS]
    + [("tiny", name, f"`{name}`") for name in ("HLA-DRB1", "select", "not", "null", 'a "b"', "Age", "a.b")]
    + [(kind, "x", "factor(x)") for kind in ("Float32", "NaN", "huge", "date", "Boolean", "decimal", "duration")]
    + [("enum", "x", "ordered(x)"), ("NaN", "x", "I(log(x - 2) > 0.5)"), ("text", "x", "x:Boolean")],
)
def test_the_printed_rules_are_the_fitted_rules(rng, kind, name, term):
    x = pl.Series([None] * 30 + rng.integers(0, 10, 270).tolist())
    frame = pl.DataFrame({"x": x, "y": 5 * x.is_between(4, 6).fill_null(True).to_numpy() + rng.normal(size=300)})
    frame = frame.select("y", COLUMNS[kind].alias(name), Boolean=X > 7)
    model = forestry.rulefit(f"y ~ {term}", frame)
    assert "rule" in model.rules["kind"]
    assert link_from_table(model, frame) == pytest.approx(model.predict(frame).to_numpy())


def test_the_table_gives_the_probabilities(heart):
    two, many = forestry.rulefit("disease ~ .", heart, max_terms=5), forestry.rulefit("chest_pain ~ .", heart)
    assert 0 < len(two.rules) <= 5 and value(two.performance(), "auc") > 0.84
    assert 1 / (1 + np.exp(-link_from_table(two, heart))) == pytest.approx(two.predict_proba(heart)["present"])
    odds = np.exp([link_from_table(many, heart, label) for label in many.classes])
    assert pytest.approx(many.predict_proba(heart).to_numpy()) == (odds / odds.sum(axis=0)).T
    assert two.importance()["importance"].sum() == pytest.approx(two.rules["importance"].sum())


@given(st.sampled_from([np.float32, np.float64]), st.data())
def test_a_round_cut_lies_in_its_range(kind, data):
    floats = st.floats(allow_nan=False, width=np.finfo(kind).bits)
    low, high = map(kind, sorted(data.draw(st.lists(floats, min_size=2, max_size=2, unique=True))))
    assert low <= roundest(low, high) < high
    assert roundest(kind(2.43), kind(2.61)) == 2.5
