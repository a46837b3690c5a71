"""Outside predictions beside a model: in `compare`, the plots, summaries and reports."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers import value
from matplotlib.figure import Figure

import forestry
from forestry import ForestryError, ForestryWarning, plots
from forestry.analyses.lineup import Lineup
from forestry.statistics.performance import differences

R = json.loads((Path(__file__).parents[1] / "r" / "outside.json").read_text())
NEW = pl.DataFrame(R["data"])
RESPONSES = {"binary": "y", "survival": "Surv(time, status)", "competing": "Surv(time, factor(cause))"}


def simulated(rows=500):
    """Wider in x than the new rows are, so that a slope ranks those as x does."""
    rng = np.random.default_rng(1)
    x, z = rng.uniform(-2.5, 2.5, rows), rng.normal(size=rows)
    latent = rng.exponential(size=(3, rows)) / [np.full(rows, 0.4), 0.5 * np.exp(0.8 * x), np.full(rows, 0.2)]
    frame = pl.DataFrame({"x": x, "z": z, "y": (x > rng.logistic(size=rows)) * 1, "time": latent.min(axis=0)})
    return frame.with_columns(cause=latent.argmin(axis=0), status=np.sign(latent.argmin(axis=0)))


OLD = simulated()


@cache
def slope(kind):
    return forestry.rulefit(f"{RESPONSES[kind]} ~ x", OLD, terms="linear", force=["x"], max_terms=2)


@cache
def forest(kind):
    return forestry.fit(f"{RESPONSES[kind]} ~ x + z", OLD, trees=60)


def drawn(plot, *arguments, **options):
    return plot(*arguments, ax=Figure().subplots(), **options)


def std_error(lower, upper):
    return (upper - lower) / 2 / 1.96


@pytest.mark.parametrize(("kind", "metric", "key"), [("binary", "auc", "delong"), ("survival", "c_index", "harrell")])
def test_a_score_is_compared_as_in_r(kind, metric, key):
    ((name, difference, lower, upper, _),) = forestry.compare("points", slope(kind), NEW).rows()
    assert name == metric and difference == pytest.approx(R[key][0], abs=1e-7)
    assert std_error(lower, upper) == pytest.approx(R[key][1], rel=0.015)


@pytest.mark.parametrize("kind", RESPONSES)
def test_differences_between_risks_are_those_of_risk_regression(kind):
    """R's weights are Kaplan and Meier's, and ours nearly so where censoring follows nothing."""
    risks = {name: NEW.select(pl.col(name).alias("1")) for name in ("simple", "rich")}
    lineup = Lineup({"model": slope(kind)._model, **risks}, NEW, None if kind == "binary" else 1)
    first = (lineup.rounds() if kind == "binary" else lineup.rounds_by_time())[0].assessments
    metrics = {name: first["rich"].truth.metrics[name] for name in ("auc", "brier")}
    for found in differences(first["simple"], first["rich"], metrics, 0.95):
        expected, error = R[kind][found.metric]
        assert found.difference == pytest.approx(expected, abs=1e-7 if kind == "binary" else error / 10)
        assert std_error(found.lower, found.upper) == pytest.approx(error, rel=0.04)


@pytest.mark.parametrize(("kind", "key"), [("survival", "kaplan_meier"), ("competing", "aalen_johansen")])
def test_groups_of_risk_have_the_curves_of_r(kind, key):
    model = slope(kind)
    cause = 1 if kind == "competing" else None
    groups = model.summary(data=NEW, time=1).risk_groups.head(3)
    risks = model.predict_incidence(NEW, times=[1], cause=cause).to_series().sort().to_numpy()
    assert groups["observed"].to_list() == pytest.approx(R[key])
    assert groups["predicted"].to_list() == pytest.approx(risks.reshape(3, -1).mean(axis=1))
    assert groups["events"].sum() == len(NEW.filter(pl.col("time") <= 1, pl.col("cause" if cause else "status") == 1))
    curves = [line.get_xydata() for line in drawn(plots.risk_groups, model, NEW, time=1).lines]
    shown = [curve[curve[:, 0] <= 1][-1, 1] for curve in curves[:3]] + [np.interp(1, *each.T) for each in curves[3:6]]
    expected = np.append(groups["observed"], groups["predicted"])
    assert shown == pytest.approx(expected if cause else 1 - expected, abs=0.01)


def test_a_models_own_predictions_tie_with_it_in_any_container():
    model = forest("binary")
    both = model.predict_proba(NEW)
    own = both["1"]
    for given in ("own", own, own.to_numpy(), own.to_list(), own.to_pandas(), both, both["1", "0"]):
        table = forestry.compare(model, given, NEW.with_columns(own=own))
        assert table["metric"].to_list() == ["error_rate", "auc", "brier"] and not table["difference"].abs().sum()


def test_many_classes_numbers_and_causes_tie_with_their_own_predictions():
    old, new = (
        frame.with_columns(band=pl.format("band {}", pl.col("x").round().clip(-1, 1).cast(int))) for frame in (OLD, NEW)
    )
    classes, numbers = (forestry.fit(formula, old, trees=20) for formula in ("band ~ x + z", "time ~ x"))
    shares = classes.predict_proba(new)
    assert not forestry.compare(classes, shares[:, ::-1], new)["difference"].abs().sum()
    assert forestry.compare(numbers, numbers.predict(new), new)["difference"].to_list() == [0, 0, 0]
    for given, message in [("x", "named after each class"), (shares / 2, "add up to 1"), (shares.to_numpy(), "flat")]:
        with pytest.raises(ForestryError, match=message):
            forestry.compare(classes, given, new)

    causes = forest("competing")
    first = causes.predict_incidence(NEW, times=[1], cause=1).to_series()
    table = forestry.compare(causes, first.alias("1").to_frame(), NEW, time=1)
    assert table["metric", "difference", "cause"].rows() == [("auc", 0, "1"), ("brier", 0, "1")]
    assert forestry.compare(causes, first.alias("1").to_frame(), NEW)["metric", "cause"].rows() == [("c_index", "1")]
    with pytest.raises(ForestryError, match="which cause it predicts"):
        forestry.compare(causes, first, NEW, time=1)
    with pytest.raises(ForestryError, match="does not predict cause '2'"):
        drawn(plots.roc, {"forest": causes, "other": first.alias("1").to_frame()}, NEW, cause=2)


def test_predictions_stay_with_their_rows_where_responses_are_missing():
    holes = pl.when(pl.int_range(pl.len()) % 3 > 0).then("y")
    old = OLD.with_columns(holes, risk=1 / (1 + (-pl.col("x")).exp()))
    kept = old.drop_nulls()
    model = forestry.fit("y ~ z", old, trees=60)
    table = forestry.compare(model, old["risk"])
    brier = ((kept["y"] - kept["risk"]) ** 2).mean()
    assert value(table, "brier") == pytest.approx(brier - value(model.performance(), "brier"))
    with pytest.warns(ForestryWarning, match="scored as held out"):
        assert forestry.compare(model, "risk", old.reverse()).equals(table)
    with pytest.raises(ForestryError, match="has 333 predictions, but the frame that the model was fitted to has 500"):
        forestry.compare(model, kept["risk"])
    new = NEW.with_columns(holes)
    assert forestry.compare(model, new["rich"], new).equals(forestry.compare(model, "rich", new.drop_nulls()))


def test_predictions_are_repeated_with_a_tables_rows():
    table = OLD.group_by("y", x=pl.col("x").round(), maintain_order=True).len("n").with_columns(p=pl.col("x") / 6 + 0.5)
    model = forestry.fit("y ~ x", table, frequencies="n", trees=60)
    brier = np.average((table["y"] - table["p"]) ** 2, weights=table["n"])
    assert value(forestry.compare(model, table["p"]), "brier") == pytest.approx(
        brier - value(model.performance(), "brier")
    )


@pytest.mark.parametrize(("kind", "time"), [("binary", None), ("survival", 1)])
@pytest.mark.parametrize("column", ["rich", "points"])
def test_rows_without_a_prediction_are_left_out_for_both(kind, time, column):
    new = NEW.with_columns(pl.when(pl.col("z") < 1).then(column))
    with pytest.warns(ForestryWarning, match=f"{new[column].null_count()} of 600 rows lack a prediction"):
        table = forestry.compare(column, forest(kind), new, time=time)
        assert "rows that all predict" in drawn(plots.roc, {"a": forest(kind), "b": column}, new).get_xlabel()
    expected = forestry.compare(column, forest(kind), new.drop_nulls(), time=time)
    assert table[:, 1:].to_numpy() == pytest.approx(expected[:, 1:].to_numpy())


def test_a_score_only_ranks_whatever_its_unit():
    model = forest("survival")
    table = forestry.compare("points", model, NEW, time=1)
    assert table["metric"].to_list() == ["auc"]
    assert forestry.compare(NEW["points"] * 1e-15, model, NEW, time=1).equals(table)
    for plot in (plots.calibration, plots.decision_curve):
        for given, time, reason in [
            (NEW["rich"] * 100, 1, "it runs from"),
            (NEW["z"] > 0, 1, "only 0 and 1"),
            (NEW["rich"], None, "no time is given"),
        ]:
            with pytest.raises(ForestryError, match=f"'theirs' is only a score: .*{reason}"):
                drawn(plot, {"ours": model, "theirs": given}, NEW, time=time)


def test_a_chance_of_survival_is_questioned():
    model = forest("survival")
    with pytest.warns(ForestryWarning, match="worse than chance"):
        forestry.compare(model, model.predict_survival(NEW, times=[1]), NEW, time=1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("rihc", "Did you mean 'rich'"),
        (NEW["rich"][1:], "599 predictions"),
        (NEW["rich"].cast(pl.String), "must hold numbers"),
        (np.full(600, np.inf), "infinite"),
        (np.full(600, np.nan), "missing in every row"),
        (NEW.select(pl.col("rich").alias("0")), "named after each class"),
        (0.5, "It is a float"),
    ],
)
def test_what_is_no_prediction_is_refused(given, message):
    with pytest.raises(ForestryError, match=message):
        forestry.compare(forest("binary"), given, NEW)


def test_outside_predictions_need_a_model_and_a_column_needs_data():
    with pytest.raises(ForestryError, match="needs a fitted model"):
        forestry.compare("simple", "rich", NEW)
    with pytest.raises(ForestryError, match="no data is given"):
        forestry.compare(forest("binary"), "x")
    with pytest.raises(ForestryError, match="against must give names"):
        forest("binary").summary(data=NEW, against=["rich"])


def test_the_plots_draw_each_entry():
    named = {"_ours": forest("binary"), "$theirs$": "rich"}
    risks, outcomes = NEW.sort("rich")["rich", "y"].to_numpy().T
    ax = drawn(plots.roc, named, NEW)
    area = (risks[outcomes == 1, None] > risks[outcomes == 0]).mean()
    assert np.trapezoid(*ax.lines[-1].get_data()[::-1]) == pytest.approx(area, abs=1e-4)
    ours, theirs = (text.get_text() for text in ax.get_legend().texts)
    assert "_ours" in ours and r"\$theirs\$" in theirs and f"AUC {area:.3f}" in theirs
    tenths = drawn(plots.calibration, named, NEW).lines[-1].get_ydata()
    assert tenths == pytest.approx(outcomes.reshape(10, -1).mean(axis=1))
    benefit = drawn(plots.decision_curve, named, NEW).lines[-1].get_xydata()[19]
    assert benefit == pytest.approx([0.2, np.mean((risks > 0.2) * (outcomes - (1 - outcomes) / 4))])


@pytest.mark.parametrize("fitted", [forest, slope])
@pytest.mark.parametrize(("kind", "time"), [("binary", None), ("survival", 1)])
def test_a_summary_gives_what_performance_and_compare_do(fitted, kind, time):
    model = fitted(kind)
    summary = model.summary(data=NEW, time=time, against={"published": "rich", "forest": forest(kind), "p": "points"})
    assert summary.performance.equals(model.performance(NEW, times=time))
    expected = forestry.compare("rich", model, NEW, time=time)
    found = summary.comparisons.filter(rival="published").drop_nulls(expected.columns)[expected.columns]
    assert found[:, 1:].to_numpy() == pytest.approx(expected[:, 1:].to_numpy())
    assert set(summary.comparisons.filter(rival="p")["metric"]) <= {"auc", "c_index"}
    assert "External validation" in str(summary) and max(map(len, str(summary).splitlines())) <= 100


def test_a_summary_says_what_it_could_not_validate():
    model = forest("survival")
    with pytest.warns(ForestryWarning, match="held out"):
        text = str(model.summary(data=pl.concat([OLD, NEW[OLD.columns]], how="vertical_relaxed")))
    assert "External validation" not in text and "500 of the rows were used in training" in text
    brief = NEW.filter(pl.col("time") < 0.2).with_columns(status=pl.col("status") * (pl.col("time") < 0.1))
    assert "cannot judge the risks" in str(model.summary(data=brief))
    with pytest.raises(ForestryError, match="No row is followed at time 1"):
        model.summary(data=brief, time=1)
    assert model.summary(time=1).performance.equals(model.performance(times=1))
    assert "brier" not in model.summary(data=NEW, against={"published": "rich"}).comparisons["metric"]


@pytest.mark.parametrize("kind", RESPONSES)
def test_a_report_validates_beside_rivals_whose_names_stay_text(kind, tmp_path):
    rivals = {"<script>": NEW.select(pl.col("rich").alias("1")), "points": NEW.select(pl.col("points").alias("1"))}
    time = None if kind == "binary" else 1
    forestry.write_report(forest(kind), tmp_path / "report.html", data=NEW, time=time, against=rivals)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Against &lt;script&gt;" in page and "<script" not in page and "Decision curve, validation data" in page
    assert ("Observed and predicted curves" in page) == (kind != "binary")
