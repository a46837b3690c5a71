"""What a test says of an effect's direction, and how it treats a formula's products."""

import numpy as np
import polars as pl
import pytest
from helpers import value
from scipy import special, stats

import forestry


def table_of(formula, frame, method="auto"):
    return forestry.fit(formula, frame, trees=20).significance(method)


@pytest.mark.parametrize("method", ["auto", "conditional"])
@pytest.mark.parametrize(
    ("curve", "expected"),
    [
        (lambda x: 3 * (x > 1.6), "+"),
        (lambda x: 2 * (x > 1), "+"),
        (lambda x: 5 * np.maximum(x - 1.3, 0), "+"),
        (lambda x: 3 * (x < -1.6), "-"),
        (lambda x: 0.6 * x**2, "U"),
        (lambda x: -0.6 * x**2, "^"),
    ],
)
def test_a_u_needs_a_fall_and_a_rise(rng, curve, expected, method):
    found = []
    for x, z, noise in rng.normal(size=(10, 3, 500)):
        found.append(value(table_of("y ~ .", {"x": x, "z": z, "y": curve(x) + z + noise}, method), "x", "direction"))
    assert found.count(expected) >= 9


def test_each_test_in_the_summary_has_its_own_direction(rng):
    age = rng.normal(size=2000)
    smokes = rng.random(2000) < special.expit(-1.5 * age)
    frame = {"age": age, "smoker": 1 * smokes, "dead": rng.random(2000) < special.expit(2.5 * age + smokes)}
    summary = forestry.fit("dead ~ .", frame, trees=20).summary()
    assert summary.importance.filter(term="smoker")["direction", "direction_conditional"].row(0) == ("-", "+")
    (line,) = [line.split() for line in str(summary).split("\n") if line.startswith("  smoker") and "***" in line]
    crude, adjusted = (float(line[line.index("***") + step]) for step in (-2, 1))
    assert crude < 1 < adjusted


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(("shift", "raising"), [(1, "drug"), (-1, "placebo")])
def test_two_labels_name_the_one_that_raises_the_response_and_are_signed_against_placebo(rng, shift, raising, missing):
    arm = rng.choice(["drug", "placebo"], 200)
    frame = pl.DataFrame({"arm": np.where(rng.random(200) < missing, "", arm), "y": shift * (arm == "drug")})
    table = table_of("y ~ arm", frame.with_columns(pl.col("y") + rng.normal(size=200)))
    assert table["direction"].item() == f"+ if {raising}"
    assert table["statistic"].item() * shift > 4 and table["correlation"].item() * shift > 0.3


@pytest.mark.parametrize("method", ["auto", "conditional"])
def test_a_product_is_tested_given_its_factors_as_least_squares_does(rng, method):
    trt = rng.integers(2, size=300)
    age, weight = rng.normal([[50], [75]], 10, (2, 300))
    y = trt + 0.05 * age + 0.045 * trt * (age - 50) + rng.normal(size=300)
    frame = {"trt": trt, "age": age, "weight": weight, "y": y}

    terms = np.column_stack([trt * age, trt, age, np.ones(300)])
    slopes, (squares,), *_ = np.linalg.lstsq(terms, y)
    by_lm = 2 * stats.t.sf(abs(slopes[0]) / np.sqrt(squares / 296 * np.linalg.inv(terms.T @ terms)[0, 0]), 296)
    real = table_of("y ~ trt * age", frame, method)
    assert by_lm < 0.01 and by_lm**1.3 < value(real, "trt:age", "p_value") < by_lm**0.7
    assert value(real, "trt:age", "direction") == "+"

    written_out = table_of("y ~ trt + age + I(trt * age)", frame, method)
    assert value(written_out, "I(trt * age)", "p_value") == pytest.approx(value(real, "trt:age", "p_value"))

    idle = table_of("y ~ trt * weight", frame, method)
    assert value(idle, "trt:weight", "p_value") > 0.05 and value(idle, "trt", "p_value") < 1e-5


def test_a_crossing_of_categories_is_tested_given_both(rng):
    a, b = rng.integers(3, size=(2, 400))
    frame = pl.DataFrame({"a": a, "b": b, "y": a - b + rng.normal(size=400)})
    formula = "y ~ factor(a) * factor(b)"
    assert value(table_of(formula, frame), "factor(a):factor(b)", "p_value") > 0.01
    crossed = frame.with_columns(pl.col("y") + 2 * ((a == 1) & (b == 1)))
    assert value(table_of(formula, crossed), "factor(a):factor(b)", "p_value") < 1e-4
