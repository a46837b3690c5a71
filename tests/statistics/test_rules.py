import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import noise, value
from hypothesis import given
from hypothesis import strategies as st

import forestry
from forestry import ForestryError
from forestry.terms.rounding import roundest


def link_from_table(model, frame, label=None):
    """The model, rebuilt from its printed table alone."""
    link = np.full(frame.height, model.intercept[label] if label else model.intercept)
    for row in model.rules.iter_rows(named=True):
        if row["kind"] != "linear":
            term = pl.sql_expr(row["term"]).cast(float).fill_null(0)
        else:
            term = (
                pl.col(row["term"]).cast(float).fill_nan(None).clip(row["lower"], row["upper"]).fill_null(row["fill"])
            )
        if label is None or row["class"] == label:
            link += row["coefficient"] * frame.select(term).to_series().to_numpy()
    return link


def test_a_planted_rule_is_recovered(rng):
    frame = noise(rng, 1500).with_columns(age=rng.integers(20, 80, 1500), site=rng.choice(list("abcd"), 1500))
    planted = frame.select((pl.col("age") > 50) & (pl.col("site") == "b")).to_series().to_numpy()
    top = forestry.rulefit("y ~ .", frame.with_columns(y=3 * planted + rng.normal(size=1500))).rules.row(0, named=True)
    assert (top["term"], top["stability"]) == ("age > 50 AND site IN ('b')", 1)
    assert top["support"] == pytest.approx(planted.mean())
    assert [top["coefficient"], top["inside"], top["outside"]] == pytest.approx([3, 3, 0], abs=0.3)


X = pl.col("x")
COLUMNS = {
    "Float32": (X / 10).cast(pl.Float32),
    "NaN": X.cast(float).fill_null(np.nan),
    "Float32 NaN": (X / 10).cast(pl.Float32).fill_null(np.nan),
    "nanoseconds": (X + 16 * 10**17).cast(pl.Datetime("ns")),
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
    "empty text": pl.format("v{}", X).fill_null(""),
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
    model = forestry.rulefit(f"y ~ {term}", frame, terms="rules")
    assert "rule" in model.rules["kind"]
    assert link_from_table(model, frame) == pytest.approx(model.predict(frame).to_numpy())
    assert frame.select(model.to_polars()).to_series().to_numpy() == pytest.approx(model.predict(frame).to_numpy())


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


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("disease ~ .", {}),
        ("exercise_angina ~ .", {"terms": "leaves"}),
        ("chest_pain ~ .", {"force": "age"}),
        ("max_heart_rate ~ .", {"family": "huber"}),
        ("vessels ~ .", {"family": "poisson", "terms": "linear"}),
        ("Surv(age, disease == 'present') ~ .", {}),
    ],
)
def test_exports_and_explanations_give_the_prediction(heart, formula, options):
    model = forestry.rulefit(formula, heart, **options)
    assert len(model.rules) > 1
    assert heart.select(model.to_polars()).to_series().to_list() == pytest.approx(model.predict(heart).to_list())

    label = model.classes[-1] if len(model.classes) > 2 else None
    explained = model.explain(heart).filter(pl.col("class") == label if label else True)
    totals = explained.group_by("row", maintain_order=True).agg(pl.sum("contribution"))["contribution"]
    assert totals.to_numpy() == pytest.approx(link_from_table(model, heart, label))
    if model.classes:
        exported = heart.select(model.to_polars(probability_of=model.classes[-1])).to_series()
        assert exported.to_numpy() == pytest.approx(model.predict_proba(heart)[:, -1].to_numpy())


def test_forced_terms_stay(heart):
    model = forestry.rulefit(
        "disease ~ .", heart, force=["cholesterol", "rest_ecg", "age > 60 AND sex = 'male'"], max_terms=7
    )
    terms = model.rules["term"].to_list()
    assert {"cholesterol", "rest_ecg IN ('ST-T abnormal')", "age > 60 AND sex IN ('male')"} < set(terms)
    assert len(set(terms)) == len(terms) <= 7
    for force, message in [
        ("agee", "Did you mean 'age'"),
        ("disease = 'absent'", "neither"),
        ("age + 1", "neither"),
        ("age > 60 OR sex = 'male'", "neither"),
    ]:
        with pytest.raises(ForestryError, match=message):
            forestry.rulefit("disease ~ .", heart, force=force)


def test_huber_shrugs_off_outliers(rng):
    x = rng.normal(size=400)
    frame = noise(rng, 400).with_columns(x=x, y=2 * x + rng.normal(size=400) + 300 * (np.arange(400) < 8))
    assert np.abs(forestry.rulefit("y ~ .", frame, family="huber").predict(frame) - 2 * x).median() < 0.3


@pytest.fixture
def interacting(rng):
    a, b, c = rng.integers(0, 2, (3, 1000))
    return pl.DataFrame({"a": a, "b": b, "c": c, "y": 4 * a * b + 2 * c + rng.normal(size=1000)})


def test_h_statistics_equal_brute_force(interacting):
    model = forestry.rulefit("y ~ .", interacting)

    def dependence(*names):
        table = interacting.join(model.partial_dependence(names), on=names, maintain_order="left")
        return table["prediction"] - table["prediction"].mean()

    excess = dependence("a", "b") - dependence("a") - dependence("b")
    expected = ((excess**2).sum() / (dependence("a", "b") ** 2).sum()) ** 0.5
    assert model.interactions(pairs=True).row(0)[:3] == ("a", "b", pytest.approx(expected))
    table = model.interactions()
    assert value(table, "c") < 0.05 < value(table, "a")


def test_local_importance(interacting):
    model = forestry.rulefit("y ~ .", interacting)
    by_row, rules = model.importance(of="terms", by="row"), model.rules
    assert np.sqrt((by_row[rules["term"]].to_numpy() ** 2).mean(axis=0)) == pytest.approx(
        rules["importance"].to_numpy()
    )
    assert model.importance(interacting[:9])["importance"].sum() == pytest.approx(by_row[:9].to_numpy().sum())


def test_rules_from_a_forest(heart_forest):
    model = heart_forest.rulefit(max_terms=6)
    assert 0 < len(model.rules) <= 6 and value(model.performance(), "auc") > 0.84
    assert model.path.filter("chosen")["terms"].item() == len(model.rules)


@pytest.mark.parametrize(
    ("force", "term"),
    [
        ("missing > 0.123", "NULLIF(missing, CAST('NaN' AS REAL)) > 0.123"),
        ("binary >= 1 AND continuous BETWEEN 0 AND 0.75", "continuous > 0 AND continuous <= 0.75 AND binary > 0"),
        ("levels = 'level 3' OR levels IS NULL", "levels IN ('level 3') OR levels IS NULL"),
    ],
)
def test_a_forced_rule_is_a_rule_on_the_real_variables(rng, force, term):
    frame = noise(rng, 300).fill_nan(None)
    frame = frame.with_columns(y=5 * pl.sql_expr(force).fill_null(False).cast(int) + rng.normal(size=300))
    model = forestry.rulefit("y ~ .", frame.with_columns(pl.col("missing").fill_null(np.nan)), force=force)
    assert model.rules["term"].to_list() == [term]
    assert np.ptp(model.partial_dependence(model.importance()["term"][0])["prediction"].to_numpy()) > 1


def test_an_empty_model_has_an_auc_of_a_half(rng):
    model = forestry.rulefit("y ~ a", {"a": rng.normal(size=60), "y": np.arange(60) < 7})
    assert model.rules.is_empty() and value(model.performance(), "auc") == 0.5


def test_a_narrower_float_falls_on_the_same_side_of_a_round_cut(rng):
    k = rng.random(500).round(1)
    frame = pl.DataFrame({"k": k, "y": (k > 0.3) + 2.0 * (k > 0.6) + rng.normal(0, 0.1, 500)})
    model = forestry.rulefit("y ~ k", frame, terms="rules")
    assert model.predict(frame.cast(pl.Float32)).equals(model.predict(frame)) and len(model.rules) > 1


def test_a_ratio_among_many_classes_is_against_those_without_the_term(rng):
    g = rng.random(3000) < 0.5
    y = np.array(list("ABCDE"))[(np.outer(g, [2, 2, 0, 0, -2]) + rng.gumbel(size=(3000, 5))).argmax(axis=1)]
    model = forestry.rulefit("y ~ g", {"y": y, "g": g})
    others = [label for label in model.labels if label not in model.rules["class"]]
    term, label, ratio = model.rules["term", "class", "odds_ratio"].row(0)
    shares = model.predict_proba(pl.DataFrame({"g": [False, True]}).sort(pl.sql_expr(term)))
    outside, inside = shares[label] / shares[others].sum_horizontal()
    assert inside / outside == pytest.approx(ratio) and "against those without the term" in str(model.summary())


def test_of_two_opposite_rules_the_one_that_names_its_level_is_printed():
    terms = forestry.rulefit("disease ~ .", forestry.datasets.load("heart")).rules["term"]
    assert "chest_pain IN ('asymptomatic')" in terms.to_list()
