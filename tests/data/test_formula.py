import contextlib
import json
import re
from pathlib import Path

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
        ("y ~ a:.", "a a:b g h"),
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


@pytest.mark.parametrize(
    ("formula", "predictors", "covariates"),
    [
        ("y ~ .", "a b g h", ""),
        ("y ~ . | a + factor(b)", "g h", "a factor(b)"),
        ("y ~ . - g | log(a) + a:b", "h", "log(a) a:b"),
        ("y ~ I(a|b) | g", "I(a|b)", "g"),
        ("I(y - a) ~ . | a", "b g h", "a"),
    ],
)
def test_covariates_follow_a_bar(formula, predictors, covariates):
    resolved = resolve(formula, FRAME)
    assert resolved.predictors.names == predictors.split()
    assert resolved.covariates.names == covariates.split()


def test_survival_may_have_an_entry_and_competing_events():
    assert resolve("Surv(y, a, b) ~ .", FRAME).response.names == ["y", "a", "b"]
    assert resolve("Surv(y, y + a, b > 1) ~ .", FRAME).response.read(FRAME).row(0) == (1, 101, True)
    competing = resolve("Surv(y, factor(b)) ~ .", FRAME)
    assert [competing.response.declared(name) for name in competing.response.names] == [None, "factor"]
    assert competing.predictors.names == ["a", "g", "h"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ a + b | a", "'a' is on both sides of |"),
        ("y ~ log(a) | a:b", "'a' is on both sides of |"),
        ("y ~ a | .", "'.' cannot stand after |"),
        ("y ~ a | . - a", "'.' cannot stand after |"),
        ("y ~ a | b | g", "has one |"),
        ("y ~ a | 1", "no covariate"),
        ("y ~ . | log(y)", "'y' is the response"),
        ("Surv(y, a) ~ . | a", "'a' is the response"),
        ("I(y - a) ~ y | a", "both sides of ~"),
        ("Surv(y) ~ .", "Write a survival response"),
        ("Surv(y, y, a) ~ .", "Write a survival response"),
    ],
)
def test_misplaced_covariates_and_malformed_survival_are_refused(formula, message):
    with pytest.raises(ForestryError, match=re.escape(message)):
        resolve(formula, FRAME)


R_FRAME = pl.DataFrame(
    {
        "y": [1.0, 2, 3, 4, 5],
        "i": [7, -7, 2, 0, None],
        "j": [1, 2, 1, 0, 0],
        "x": [1000.0, 7.5, -0.25, 0, np.nan],
        "g": ["it's", 'a"b', "a\\b", "é)\t", None],
        "stage": pl.Series(["low", "high", "middle", "low", None], dtype=pl.Enum(["low", "middle", "high"])),
    }
)
R_VALUES = json.loads((Path(__file__).parents[1] / "r" / "formulas.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("term", R_VALUES)
def test_terms_have_the_values_that_r_gives(term):
    predictors = resolve(f"y ~ I({term})", R_FRAME).predictors
    for frame in (R_FRAME, R_FRAME.cast({"stage": pl.String})):
        assert predictors.read(frame).to_series().cast(float).fill_nan(None).to_list() == R_VALUES[term]


@pytest.mark.parametrize("genes", [600, 5000])
def test_a_pathway_score_stays_shallow(genes):
    """polars takes cubic time in the depth, so this is what keeps the time linear."""
    frame = pl.DataFrame(np.arange(genes + 1)[None], ["y", *(f"g{j}" for j in range(genes))])
    predictors = resolve(f"y ~ I({' + '.join(frame.columns[1:])})", frame).predictors
    expression, depth = pl.sql_expr(predictors.sql(predictors.names[0])), 0
    while inputs := expression.meta.pop():
        expression = inputs[-1]
        depth += 1
    assert 10 < depth < 60
    assert predictors.read(frame).item() == genes * (genes + 1) / 2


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
        ("y ~ a | b", "too few to adjust"),
        ("y ~ 1", "no predictor"),
        ("y + a ~ b", "left of ~"),
        ("y", "must be text like"),
        (None, "must be text like"),
        ("y ~ a b", "Cannot read"),
        ("y ~ (a", "Cannot read"),
        ("y ~ (a + b]", "Cannot read"),
        ("y ~ a + b)", "never opened"),
        ("y ~ a +", "missing at the end"),
        ("y ~ log()", "term is missing"),
        ("y ~ log(a)(b)", "operator is missing"),
        ("y ~ a ~ b", "one ~"),
        ("y ~ I(a && b)", "& or . once"),
        ("y ~ I(a %o% b)", "%o% has no meaning"),
        ("y ~ I(a %/% 0.1)", "whole number"),
        ("y ~ I(a %% b)", "whole number"),
        ("y ~ I(a %% 4 %% 3)", "result of another"),
        ("y ~ I(a %in% b)", "written out"),
        ("y ~ I(g %in% c(1, 2))", "text with a number"),
        ("y ~ I(g == 'u' | 'v')", "each comparison in full"),
        ("y ~ I(g < 'v')", "no order"),
        ("y ~ I(1 < a < 5)", "chained"),
        (r"y ~ I(g == 'a\d')", "backslash"),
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


PIECES = [
    *"yabgh.+-*:^()~,`'1 2!&|/<=%{}[]",
    "log(",
    "I(",
    "factor(",
    "ordered(",
    "is.na(",
    "==",
    "TRUE",
    "1e-3",
    "%%",
    "%in%",
    "c(",
    "\\",
]


@given(
    st.sampled_from(["y ~ ", "y ~ a + ", "y ~ I(", ""]),
    st.lists(st.sampled_from(PIECES), max_size=8),
    st.sampled_from(["", ")", " ~ b"]),
)
def test_no_formula_gives_another_error_than_a_refusal(start, pieces, end):
    with contextlib.suppress(ForestryError):
        resolve(start + "".join(pieces) + end, FRAME).predictors.read(FRAME)


def _combined(parts):
    """Pairs of a term's text, bracketed, and its values."""
    operators = {"+": np.add, "-": np.subtract, "*": np.multiply, "<": np.less, "&": np.logical_and, "|": np.logical_or}
    functions = {"abs": np.abs, "floor": np.floor, "-": np.negative, "!": np.logical_not}

    def operate(symbol, left, right):
        return f"(({left[0]} + 0) {symbol} {right[0]})", operators[symbol](left[1], right[1]).astype(float)

    def call(name, inner):
        return f"({name}({inner[0]}))", functions[name](inner[1]).astype(float)

    return st.builds(operate, st.sampled_from([*operators]), parts, parts) | st.builds(
        call, st.sampled_from([*functions]), parts
    )


LEAVES = [(name, FRAME[name].cast(float).to_numpy()) for name in "ab"] + [("0", np.zeros(4)), ("2.5", np.full(4, 2.5))]


@given(st.recursive(st.sampled_from(LEAVES), _combined, max_leaves=6))
def test_any_well_formed_term_has_its_value(term):
    text, expected = term
    values = resolve(f"y ~ I(0 * a + {text})", FRAME).predictors.read(FRAME)
    assert values.to_series().to_list() == expected.tolist()
