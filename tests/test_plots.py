import io
import re

import numpy as np
import polars as pl
import pytest
from helpers import value
from matplotlib.figure import Figure

import forestry
from forestry import ForestryError, plots

ODD = r"$\frac{ <script> a|b_c & β 100%"


@pytest.fixture(scope="module")
def odd(heart):
    return heart.rename({"thal": ODD}).with_columns(disease=pl.format("_{}" + "<b>$", "disease"))


def drawn(plot, *arguments, **options):
    ax = Figure(layout="constrained").subplots()
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.savefig(io.BytesIO())
    return ax


def names(ax):
    return [label.get_text().replace("\n", " ").replace(r"\$", "$") for label in ax.get_yticklabels()]


def test_forest_plots_show_the_tables_figures(odd):
    forest = forestry.fit("disease ~ .", odd, trees=100)
    assert names(drawn(plots.importance, forest)) == forest.importance()["term"].to_list()
    assert ODD in names(drawn(plots.measures, forest))
    x, y = drawn(plots.roc, forest).lines[-1].get_data()
    assert np.trapezoid(y, x) == pytest.approx(value(forest.performance(), "auc"), abs=0.01)
    assert np.mean(drawn(plots.calibration, forest).lines[-1].get_ydata()) == pytest.approx(139 / 303, abs=0.01)
    assert drawn(plots.error_by_trees, forest).lines[0].get_ydata()[-1] == value(forest.performance(), "error_rate")
    assert names(drawn(plots.partial_dependence, forest, ODD))[-1] == "missing"
    assert len(drawn(plots.partial_dependence, forest, ["age", ODD]).lines) == 4
    with pytest.raises(ForestryError, match="for a Selection"):
        plots.boruta(forest)


def test_volcano_and_qq_show_the_tests_p_values(odd):
    forest = forestry.fit("disease ~ . | sex", odd.with_columns(constant=1), trees=50)
    table = forest.significance().filter(pl.col("term") != "constant").sort("p_value")
    heights = -np.log10(table["p_value"].to_numpy())
    ax = drawn(plots.volcano, forest, top=3)
    found = forest.differences().filter(pl.col("p_adjusted") <= 0.05)
    assert ax.lines[-1].get_ydata() == pytest.approx(-np.log10(found["p_value"].to_numpy()))
    assert len(ax.texts) == 3
    assert drawn(plots.qq, forest).lines[-1].get_ydata() == pytest.approx(heights)


def test_the_marks_and_the_band_of_importance_come_from_one_null(heart_forest):
    assert not drawn(plots.importance, heart_forest).patches
    ax = drawn(plots.importance, heart_forest, refits=20)
    band_ends = {round(bar.get_center()[1], 6): bar.get_width() for bar in ax.patches}
    marked = ax.lines[0].get_xydata()
    assert len(marked) >= 3 and all(importance > band_ends[round(place, 6)] for importance, place in marked)


def test_dollars_in_a_name_are_not_mathematics(rng, tmp_path):
    x = rng.normal(size=80)
    forestry.write_report(
        forestry.fit("y ~ .", {"y": x + rng.normal(size=80), "cost_$_per_$": x}, trees=20), tmp_path / "r"
    )
    assert "Effect of cost_$_per_$" in (tmp_path / "r").read_text("utf-8")


def test_selection_and_rule_plots(odd):
    backward, boruta = (
        forestry.select("disease ~ .", odd, method=method, trees=30) for method in ("backward", "boruta")
    )
    assert drawn(plots.selection_path, backward).lines[1].get_xdata()[0] == len(backward.selected)
    assert names(drawn(plots.boruta, boruta))[-1] == "best shadow"
    ages = forestry.rulefit("max_heart_rate ~ age", odd, terms="linear")
    ax = drawn(plots.rule_effects, ages)
    assert names(ax) == ["age, per 10"]
    assert ax.lines[0].get_xdata() == pytest.approx(10 * ages.significance()["coefficient"].to_numpy())


@pytest.mark.parametrize("fitter", [forestry.fit, forestry.rulefit, forestry.select])
def test_a_report_is_one_file_in_which_names_stay_text(tmp_path, odd, fitter):
    forestry.write_report(fitter("disease ~ .", odd), tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page and "<b>" not in page
    assert "References" in page and not re.search(r'(src|href)="(?!data:)', page)
    assert 'alt="ROC curve"' in page


def test_the_methods_paragraph_says_how_the_study_was_run(tmp_path, heart):
    frame = heart.with_columns(pair=pl.int_range(303) // 2, w=pl.int_range(303) % 2 + 1)
    forest = forestry.fit("disease ~ . | age", frame, clusters="pair", weights="w", trees=30, min_leaf=4)
    forestry.write_report(forest, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    for fact in (
        "adjusted for age",
        "152 clusters, which",
        "were weighted",
        "missing in 2 of",
        "30 trees",
        "4 or more",
    ):
        assert fact in page
    assert ".importance" not in page


def test_names_stay_text_in_markdown_and_latex(odd):
    summary = forestry.fit("disease ~ .", odd, trees=50).summary()
    for result in (summary, summary.importance):
        assert r"\$\\frac{ \<script\> a\|b\_c \& β 100%" in forestry.to_markdown(result)
        assert (
            r"\$\textbackslash{}frac\{ \textless{}script\textgreater{} a\textbar{}b\_c \& $\beta$ 100\%"
            in forestry.to_latex(result)
        )
