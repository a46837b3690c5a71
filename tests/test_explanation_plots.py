import datetime
import io

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import forestry
from forestry import ForestryError, plots

ODD = r"$\frac{ cost_$"


def drawn(plot, *arguments, **options):
    ax = plot(*arguments, **options, ax=Figure((4, 3)).subplots())
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return ax


def names(ax):
    return [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]


@pytest.mark.parametrize("fit", [forestry.fit, forestry.rulefit])
@pytest.mark.parametrize(
    ("formula", "label"),
    [("disease ~ .", None), ("disease ~ .", "absent"), ("chest_pain ~ .", "asymptomatic"), ("age ~ .", None)],
)
def test_a_waterfall_runs_from_the_average_prediction_to_the_rows(heart, fit, formula, label):
    model = fit(formula, heart)
    predicted = model.predict_proba(heart)[label or "present"] if model.classes else model.predict(heart)
    ax = drawn(plots.explanation, model, heart[2], probability_of=label, top=2)
    start, end = ax.lines[0].get_xdata()
    assert start == pytest.approx(predicted.mean(), rel=0.02) and end == pytest.approx(predicted[2])
    assert len(ax.patches) <= 3 and start + sum(bar.get_width() for bar in ax.patches) == pytest.approx(end)
    assert [names(ax)[0], names(ax)[-1]] == ["average prediction", "this row"]


@pytest.mark.parametrize("fit", [forestry.fit, forestry.rulefit])
def test_a_waterfall_of_a_risk_and_of_a_model_with_nothing_to_say(rng, fit):
    frame = forestry.datasets.load("gbsg2")
    model = fit("Surv(time, status) ~ .", frame[:300])
    assert drawn(plots.explanation, model, frame[0]).lines[0].get_xdata()[1] == pytest.approx(model.predict(frame)[0])
    empty = fit(
        "y ~ x", {"y": [1.0, 2, 3] * 10, "x": [0] * 27 + [1] * 3}, **{"min_leaf": 5} if fit is forestry.fit else {}
    )
    assert names(drawn(plots.explanation, empty, {"x": [0]})) == ["average prediction", "this row"]


def test_dots_are_the_shapley_values(heart):
    day = pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days="age")
    forest = forestry.fit(
        "disease ~ .", heart.rename({"thal": ODD}).with_columns(day=day), trees=50, regression_weight=0
    )
    table = forest.explain()
    ax = drawn(plots.beeswarm, forest, top=5)
    assert names(ax) == forest.importance("shapley")["term"].head(5).to_list() and ODD in names(ax)
    np.testing.assert_allclose(ax.collections[0].get_offsets()[:, 0], table.filter(term=names(ax)[0])["contribution"])
    dots = drawn(plots.shapley_dependence, forest, "vessels").collections[0].get_offsets()
    np.testing.assert_allclose(dots, table.filter(term="vessels")["value", "contribution"].drop_nulls())
    assert names(drawn(plots.shapley_dependence, forest, ODD))[-2:] == ["reversible defect", "missing"]
    assert len(drawn(plots.shapley_dependence, forest, "day").collections[0].get_offsets()) == 303


def test_refusals(heart, heart_forest):
    with pytest.raises(ForestryError, match="one row"):
        drawn(plots.explanation, heart_forest, heart)
    with pytest.raises(ForestryError, match="not one of the model's classes"):
        drawn(plots.beeswarm, heart_forest, probability_of="yes")
    with pytest.raises(ForestryError, match="Did you mean 'age'"):
        drawn(plots.shapley_dependence, heart_forest, "Age")
    with pytest.raises(ForestryError, match="no Shapley value"):
        drawn(plots.beeswarm, heart_forest, heart[:0])
