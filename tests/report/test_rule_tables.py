"""A rule table cannot be misread."""

import numpy as np
import polars as pl
import pytest

import forestry
from forestry import plots


@pytest.fixture(scope="module")
def heart_rules(heart):
    return forestry.rulefit("disease ~ .", heart)


def test_each_stretch_has_its_whole_slope(rng):
    x = rng.uniform(0, 20, 2000)
    model = forestry.rulefit("y ~ x", {"x": x, "y": x + 3 * np.minimum(x, 5) + rng.normal(size=2000)}, terms="linear")
    assert len(model.rules) > 1
    for lower, upper, slope in model.rules["lower", "upper", "coefficient"].iter_rows():
        start, end = model.predict({"x": [lower, upper]})
        assert (end - start) / (upper - lower) == pytest.approx(slope)


def test_two_valued_variables_and_references_are_named(rng):
    frame = pl.DataFrame({"arm": rng.integers(1, 3, 900), "site": rng.choice(list("abcd"), 900)})
    frame = frame.with_columns(stage=pl.Series(rng.choice(["I", "II", "III"], 900), dtype=pl.Enum(["I", "II", "III"])))
    effects = pl.col("arm") + pl.col("site").replace_strict({"a": 2, "b": 5}, default=0) + (pl.col("stage") == "III")
    model = forestry.rulefit(
        "y ~ arm + site + ordered(stage)", frame.with_columns(y=effects + rng.normal(size=900) / 4), max_terms=4
    )
    expected = {"arm = 2": 1, "site = a (vs c, d)": 2, "site = b (vs c, d)": 5, "stage = III": 1}
    assert dict(model.rules["label", "coefficient"].iter_rows()) == pytest.approx(expected, abs=0.1)


def test_markdown_and_latex_are_the_printed_table(heart_rules):
    table = forestry.to_markdown(heart_rules.rules).split("\n\n")[0]
    assert table in forestry.to_markdown(heart_rules.summary()) and "shrunken odds ratio" in table
    for text in (forestry.to_markdown(heart_rules.rules), forestry.to_latex(heart_rules.rules.head(3))):
        assert "lower" not in text and "Ratios are for present." in text
    headers = forestry.to_markdown(heart_rules.rules["term", "odds_ratio", "lower", "upper"]).split("\n")[0]
    assert "slope from" in headers and "lower" not in headers


def test_the_table_of_tests_gives_ratios_with_intervals(heart_rules):
    table = heart_rules.significance(level=0.9).filter(kind="rule")
    low, high = table["ratio_low", "ratio_high"].row(0)
    assert "90% interval" in (text := forestry.to_markdown(table))
    assert [float(end) for end in text.split("\n")[2].split("|")[3].split(" to ")] == pytest.approx(
        [low, high], rel=0.01
    )


def test_a_term_that_no_fold_found_is_marked(heart_rules):
    table = heart_rules.rules.head(2).with_columns(stability=pl.Series([0.2, 0.0]))
    found, lost = forestry.to_markdown(table).split("\n")[2:4]
    assert "?" in lost and "?" not in found


def test_the_plot_shows_the_terms_of_the_table(heart_rules):
    names = [" ".join(label.get_text().split()) for label in plots.rule_effects(heart_rules).get_yticklabels()]
    assert sorted(names) == sorted(heart_rules.rules["label"])
