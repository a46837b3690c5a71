import importlib.metadata
import re

import numpy as np
import polars as pl
import pytest

import forestry
from forestry import plots


@pytest.fixture(scope="module")
def heart():
    return forestry.datasets.load("heart")


@pytest.fixture(scope="module")
def forest(heart):
    return forestry.fit("disease ~ .", heart, trees=100)


def flat(summary):
    return " ".join(str(summary).split())


def test_a_rare_outcome_prints_no_figures_at_one_half_but_its_frame_keeps_them(forest):
    rare = forestry.fit("outcome ~ rx + risk", forestry.datasets.load("indomethacin"), trees=100).summary()
    assert not re.search(r"^ +sensitivity", str(rare), re.MULTILINE)
    assert "sensitivity" in rare.performance["metric"]
    assert re.search(r"^ +sensitivity", str(forest.summary()), re.MULTILINE)


def test_alone_is_called_unadjusted_only_without_covariates(forest, heart):
    assert "Alone: unadjusted" in flat(forest.summary())
    adjusted = forestry.fit("disease ~ vessels + thal | age", heart, trees=50)
    assert "Alone: adjusted for the covariates only" in flat(adjusted.summary())


def test_a_star_beside_an_interval_that_holds_no_effect_is_explained():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 400))
    frame = pl.DataFrame({"y": (x - np.median(x)) ** 2 + z + rng.normal(size=400), "x": x, "z": z})
    assert "'x' can be significant with 0 in its interval" in flat(forestry.fit("y ~ .", frame, trees=50).summary())


def test_a_bare_label_is_named_with_its_response(heart):
    coded = heart.with_columns(disease=(pl.col("disease") == "present").cast(int))
    assert "probability of disease = 1" in flat(forestry.fit("disease ~ age + sex", coded, trees=50).summary())


def test_tables_print_within_the_page_and_stay_frames(forest, heart):
    tests = forest.significance()
    lines = str(tests).splitlines()
    assert max(map(len, lines)) <= 100
    assert float(lines[1].split()[2]) == pytest.approx(tests["p_value"][0], rel=0.01)
    assert tests.equals(pl.DataFrame(tests.to_dict()))
    rules = forestry.rulefit("disease ~ .", heart).rules
    assert "odds ratio" in repr(rules)
    assert rules["label"][0][:15] in repr(rules)


def test_columns_and_rows_that_are_not_printed_are_named():
    table = forestry.fit("diagnosis ~ .", forestry.datasets.load("breast_cancer"), trees=20).differences()
    printed = flat(table.extend(table.clone()))
    assert all(column in printed for column in table.columns)
    assert "30 more rows" in printed


def test_a_model_shows_its_held_out_figure(forest):
    auc = f"AUC {forest.performance().filter(metric='auc')['value'].item():.3f}"
    assert auc in repr(forest)
    assert auc in forest._repr_html_()


def test_a_forest_on_selected_variables_shows_none(heart):
    selection = forestry.select("disease ~ .", heart.rename({"thal": "<i>thal"}), trees=50)
    assert "AUC" not in repr(selection.forest)
    assert "&lt;i&gt;thal" in selection._repr_html_()


def test_the_version_is_the_package_s():
    assert forestry.__version__ == importlib.metadata.version("forestry")


def test_a_report_has_its_variables_and_a_caption_for_each_figure(forest, tmp_path):
    forestry.write_report(forest, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert re.search(r"vessels\s*</td>.*?>\s*4</td>", page)
    assert page.count("<img") == page.count("<figcaption>") >= 5
    assert "Decision curve" in page


def test_the_band_of_a_curve_without_censoring_is_that_of_a_share():
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    frame = pl.DataFrame({"time": rng.exponential(np.exp(-x)), "status": 1, "x": x})
    ax = plots.survival(forestry.fit("Surv(time, status) ~ x", frame, trees=50))
    for band in ax.collections:
        outline = pl.DataFrame(band.get_paths()[0].vertices, ["time", "share"])
        widest = outline.group_by("time").agg(pl.col("share").max() - pl.col("share").min())["share"].max()
        assert widest == pytest.approx(2 * 1.96 * np.sqrt(0.25 / 300), rel=0.1)
    assert len(ax.collections) == 3


def test_a_variable_that_matters_only_in_combination_is_marked():
    rng = np.random.default_rng(0)
    x, sex = rng.normal(size=400), np.arange(400) % 2
    frame = pl.DataFrame({"y": 2 * x + 3 * x * (sex - 0.5) + rng.normal(size=400), "x": x, "sex": sex})
    forest = forestry.fit("y ~ .", frame, trees=100)
    assert forest.significance().filter(term="sex")["direction"].item() == "interaction"
    assert "sex, 1 vs 0 [a]" in flat(forest.summary())


def test_a_variable_that_tells_only_by_being_missing_is_marked():
    rng = np.random.default_rng(0)
    x, z, y = rng.normal(size=(3, 300))
    frame = pl.DataFrame({"y": y + z, "x": np.where(y > 1, np.nan, x), "z": z})
    printed = flat(forestry.fit("y ~ .", frame, trees=100).summary())
    assert printed.count("[b]") == 2
    assert re.search(r" x, \S+ vs \S+ \[b\]", printed)


def test_filtered_and_sorted_tables_print_alike(forest):
    tests = forest.significance()
    assert str(tests.sort("p_value").filter(pl.col("p_value") < 1)).splitlines()[0] == str(tests).splitlines()[0]


def test_large_numbers_stay_within_the_page():
    summary = forestry.fit(
        "Sale_Price ~ Gr_Liv_Area + Central_Air + Heating_QC", forestry.datasets.load("ames")[:400]
    ).summary()
    assert max(map(len, str(summary).splitlines())) <= 100


def test_a_significant_variable_that_no_tree_uses_is_explained():
    rng = np.random.default_rng(0)
    x, is_rare = rng.normal(size=200), np.arange(200) < 10
    frame = pl.DataFrame({"y": x + 4 * is_rare + rng.normal(size=200), "x": x, "rare": is_rare})
    assert "The trees make no use of 'rare'" in flat(forestry.fit("y ~ .", frame, trees=50, min_leaf=20).summary())


def test_an_offset_is_not_called_a_covariate():
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=200), rng.uniform(1, 9, 200)
    frame = pl.DataFrame({"n": rng.poisson(years * np.exp(x / 2)), "x": x, "years": years})
    assert "offset alone" in flat(forestry.fit("n ~ x + offset(log(years))", frame, trees=50).summary())
