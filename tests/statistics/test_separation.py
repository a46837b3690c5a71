"""Forced terms that separate the outcomes have no ratio, and the table says so."""

import numpy as np
import polars as pl
import pytest

import forestry

HIGH = pl.col("a") > 1
CASE = pl.col("u") < 0.4
CLASS = pl.col("class")


@pytest.fixture
def frame(rng):
    numbers = {"a": rng.normal(size=300), "b": rng.normal(size=300), "u": rng.random(300), "t": rng.random(300)}
    labels = {"g": np.repeat(list("pqr"), [80, 80, 140]), "class": rng.choice(list("ABC"), 300)}
    return pl.DataFrame(numbers | labels)


def forced_rules(frame, response, y, force, **options):
    formula = f"{response} ~ a + b + g"
    return forestry.rulefit(formula, frame.with_columns(y=y), force=force, candidates=1, **options)


@pytest.mark.parametrize(
    ("response", "y", "force", "lost", "options"),
    [
        pytest.param("y", CASE | HIGH, "a > 1", 1, {}, id="only cases inside"),
        pytest.param("y", HIGH, "a > 1", 2, {}, id="complete, which leaves nothing for b"),
        pytest.param("y", HIGH, "a", 2, {}, id="by a slope"),
        pytest.param("y", CASE & (pl.col("g") != "r"), "g", 2, {}, id="no case at the reference level"),
        pytest.param("y", pl.when(HIGH).then(CLASS.replace("A", "B")).otherwise(CLASS), "a > 1", 2, {}, id="classes"),
        pytest.param("y", 3 * (CASE & ~HIGH), "a > 1", 1, {"family": "poisson"}, id="no counts inside"),
        pytest.param("Surv(t, y)", ~HIGH, "a > 1", 1, {}, id="no events inside"),
        pytest.param("y", (CASE | HIGH) & (pl.col("a") < pl.col("a").max()), "a > 1", 0, {}, id="one control inside"),
        pytest.param("y", pl.col("a") + 0.4 * pl.col("u") > 0, "a", 0, {}, id="a steep slope"),
    ],
)
def test_a_ratio_is_printed_only_if_it_is_an_estimate(frame, response, y, force, lost, options):
    rules = forced_rules(frame, response, y, [force, "b"], **options).rules
    ratios = rules.select(pl.selectors.ends_with("_ratio")).to_series()
    assert ratios.null_count() == lost
    assert rules["coefficient"].is_finite().all()
    text = forestry.to_markdown(rules)
    assert text.count("no estimate") == lost
    assert ("separate the outcomes" in text) == (lost > 0)


def test_the_summary_and_a_file_without_rows_say_so_too(frame, tmp_path):
    model = forced_rules(frame, "y", CASE | HIGH, ["a > 1", "b"])
    assert model.rules.filter(pl.col("odds_ratio").is_null())["label"].to_list() == ["a > 1"]
    assert "no estimate" in str(model.summary())
    model.save(tmp_path / "model", training_rows=False, smallest_leaf=1)
    assert "no estimate" in forestry.to_markdown(forestry.load(tmp_path / "model").rules)
