import numpy as np
import polars as pl
import pytest
from helpers import fingerprint
from hypothesis import given
from hypothesis import strategies as st

import forestry
from forestry import ForestryError
from forestry.data.formulas.formula import resolve

FRAME = pl.DataFrame(
    {
        "y": [1.0, 2, 3, 4],
        "a": pl.Series([100, 120, 3, 4], dtype=pl.Int8),
        "b": [2, 1, 4, 3],
        "g": list("uuvv"),
        "h": list("pqpq"),
    }
)
ODD_NAMES = [
    "1007_s_at",
    "HLA-DRB1",
    "β-Alanine",
    "a b",
    "it's",
    "class",
    "term",
    "Solar.R",
    "select",
    'say "x"',
    "1",
    "TRUE",
]


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ .", "a b g h"),
        ("y ~ . - a - 1", "b g h"),
        ("y~-1+a+a+0", "a"),
        ("log(y) ~ . - (g + h)", "a b"),
        ("y ~ a*b", "a b a:b"),
        ("y ~ a*b - b:a", "a b"),
        ("y ~ (g + h)^2", "g h g:h"),
        ("y ~ a:g", "a g"),
        ("y ~ . - a + log(a)", "b g h log(a)"),
        ("I(y / a) ~ .", "b g h"),
        ("I(y - a) ~ a + b", "a b"),
    ],
)
def test_algebra(formula, names):
    assert resolve(formula, FRAME).predictors.names == names.split()


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("log(a)", np.log([100, 120, 3, 4])),
        ("I(a^2)", [10000, 14400, 9, 16]),
        ("I(a * a)", [10000, 14400, 9, 16]),
        ("I(b * (1 / 3))", [2 / 3, 1 / 3, 4 / 3, 1]),
        ("I(b / 2)", [1, 0.5, 2, 1.5]),
        ("I(1 / 2 * b)", [1, 0.5, 2, 1.5]),
        ("I(-b^2 + 1e-1 - -1)", [-2.9, 0.1, -14.9, -7.9]),
        ("I(2^-b * 4)", [1, 2, 0.25, 0.5]),
        ("I(b - (a - b))", [-96, -118, 5, 2]),
        ("I(g == 'u' & !(b >= 2))", [False, True, False, False]),
        ("is.na(sqrt(b - 2))", [False, True, False, False]),
        ("a:b", [200, 120, 12, 12]),
    ],
)
def test_transforms(term, expected):
    assert resolve(f"y ~ {term}", FRAME).predictors.read(FRAME).to_series().to_list() == pytest.approx(list(expected))


def test_factor_makes_categories_in_fit_and_predict(heart):
    as_text = heart.with_columns(pl.format("n{}", "vessels").alias("vessels"))
    for spelling in ("factor", "as.factor", "C"):
        assert fingerprint(f"age ~ {spelling}(vessels)", heart) == fingerprint("age ~ vessels", as_text)
    forest = forestry.fit("as.factor(vessels) ~ log(age) + factor(rest_bp) + sex:thal", heart, trees=20)
    assert forest.classes == [0, 1, 2, 3]
    assert forest.predict_proba(heart.cast({"rest_bp": pl.Float64})).equals(forest.predict_proba(heart))


def test_any_name_works_and_comes_back_unchanged(rng):
    frame = pl.DataFrame(rng.normal(size=(40, len(ODD_NAMES) + 3)), ["y", "*", "^a$", *ODD_NAMES])
    assert set(forestry.fit("y ~ .", frame, trees=5).significance()["term"]) == set(frame.columns[1:])
    assert resolve("y ~ " + " + ".join(f"`{name}`" for name in ODD_NAMES), frame).predictors.names == ODD_NAMES
    assert resolve("y ~ Solar.R + 1007_s_at + abs(class)", frame).predictors.read(frame).width == 3


def test_twenty_thousand_terms_written_out():
    names = [f"x{j}" for j in range(20_000)]
    frame = pl.DataFrame(np.zeros((1, 20_001)), ["y", *names])
    assert resolve("y ~ " + " + ".join(names), frame).predictors.names == names
    with pytest.raises(ForestryError, match="the limit is 20,000"):
        resolve("y ~ .^3", frame)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ . - gg", "no column 'gg'. Did you mean 'g'"),
        ("Y ~ .", "Did you mean 'y'"),
        ("y ~ a-b", "ambiguous"),
        ("y ~ y + a", "both sides"),
        ("y ~ log(y)", "both sides"),
        ("y ~ 1", "no predictor"),
        ("y + a ~ b", "left of ~"),
        ("y", "must be text like"),
        (None, "must be text like"),
        ("y ~ a b", "Cannot read"),
        ("y ~ (a", "Cannot read"),
        ("y ~ 'a'", "backticks"),
        ("y ~ a / b", "wrap arithmetic"),
        ("y ~ lg(a)", "Did you mean 'log'"),
        ("y ~ log(a, 2)", "one argument"),
        ("y ~ log(g)", "not a number"),
        ("y ~ print(a)", "not one of"),
        ("y ~ {a + 1}", "Cannot read"),
        ("y ~ " + "abs(" * 60 + "a" + ")" * 60, "nested"),
        ("log(y - 2) ~ a", "undefined in 1 rows"),
        ("log(y - 1) ~ a", "infinite"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(ForestryError, match=message):
        forestry.fit(formula, FRAME.with_columns(**{"a-b": pl.col("a")}))


PIECES = [*"yabgh.+-*:^()~,`'1 2!&|/<=%{}[]", "log(", "I(", "factor(", "ordered(", "is.na(", "==", "TRUE", "1e-3"]


@given(
    st.sampled_from(["y ~ ", "y ~ a + ", "y ~ I(", ""]),
    st.lists(st.sampled_from(PIECES), max_size=8),
    st.sampled_from(["", ")", " ~ b"]),
)
def test_any_formula_gives_a_forest_or_a_refusal(start, pieces, end):
    try:
        forest = forestry.fit(start + "".join(pieces) + end, FRAME, trees=2)
    except ForestryError:
        return
    assert len(forest.predict(FRAME)) == 4
