import sys

import polars as pl
import pytest

import forestry
from forestry.report import digits
from forestry.runtime import tasks


def test_the_summary_has_its_three_parts(heart_forest):
    summary = heart_forest.summary()
    text = str(summary)
    assert summary.performance.equals(heart_forest.performance())
    assert summary.importance.drop("^.*_conditional.*$").equals(heart_forest.significance())
    assert 0 < len(summary.rules) <= 10
    for part in (
        "absent (164) vs present (139)",
        "303 rows, 13 predictors",
        "the null that",
        "odds of disease = present",
    ):
        assert part in text
    assert all(term in text for term in summary.importance["term"])


@pytest.mark.parametrize(("name", "formula"), [("ames", "Sale_Price ~ ."), ("heart", "chest_pain ~ .")])
def test_it_fits_the_page_and_counts_what_it_leaves_out(name, formula):
    text = str(forestry.fit(formula, forestry.datasets.load(name), trees=30).summary())
    assert max(map(len, text.split("\n"))) <= 100
    assert ("53 more variables" in text) == (name == "ames")


def test_names_stay_text_in_html(heart):
    frame = heart.rename({"thal": "<b>&"}).with_columns(disease=pl.format("<i>{}", "disease"))
    page = forestry.fit("disease ~ .", frame, trees=50).summary()._repr_html_()
    assert "&lt;b&gt;&amp;" in page and "<b>" not in page and "<i>" not in page


def test_rounding_never_says_more_than_is_true():
    assert digits.p_value(1.21e-5, at_limit=True) == "<= 1.3e-05"
    assert [digits.percent(share) for share in (0.0004, 0.5, 0.998, 1)] == ["0.04%", "50%", "99.8%", "100%"]


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_in_a_terminal_and_not_in_a_log(heart, capsys, monkeypatch, terminal):
    monkeypatch.setattr(tasks, "PROGRESS_DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    forestry.fit("disease ~ .", heart)
    out, err = capsys.readouterr()
    assert out == "" and ("Growing trees" in err if terminal else err == "")


@pytest.mark.parametrize(
    ("limits", "shown"),
    [
        ((42.03512, 42.06234), ["42.0351", "42.0623"]),
        ((1970, 2008), ["1970", "2008"]),
        ((-0.5, 123456), ["-0.5", "123,000"]),
    ],
)
def test_a_slopes_limits_can_be_told_apart(limits, shown):
    assert digits.limits(*limits) == shown
