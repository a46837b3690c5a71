import datetime

import numpy as np
import polars as pl
import pytest
from helpers import noise, value

import forestry
from forestry import ForestryError
from forestry.analyses import shapley_values
from forestry.statistics import shapley


def totals(table, *keys):
    return table.group_by("row", *keys, maintain_order=True).agg(pl.col("contribution").sum())


@pytest.mark.parametrize("response", ["two", "many", "number", "survival"])
@pytest.mark.parametrize("out_of_bag", [False, True])
def test_contributions_add_up_to_the_prediction(rng, response, out_of_bag):
    frame = noise(rng, 150, "two" if response == "survival" else response)
    frame = frame.with_columns(
        time=rng.exponential(size=150), day=pl.lit(datetime.date(2020, 1, 1)) + pl.duration(days="binary")
    )
    forest = forestry.fit("Surv(time, y) ~ ." if response == "survival" else "y ~ .", frame, trees=30)
    data = None if out_of_bag else frame
    predicted = (forest.predict_proba(data) if forest.classes else forest.predict(data).to_frame()).to_numpy()
    found = totals(forest.explain(data), *["class"] * (response == "many"))["contribution"]
    np.testing.assert_allclose(found, predicted.ravel() if response == "many" else predicted[:, -1], atol=1e-12)


@pytest.mark.parametrize("formula", ["disease ~ .", "chest_pain ~ ."])
def test_the_table_has_the_shape_of_a_rule_models(heart, formula):
    table = forestry.fit(formula, heart, trees=30).explain(heart[5:7])
    assert table.schema == forestry.rulefit(formula, heart, max_terms=4).explain(heart[5:7]).schema
    assert table["row"].is_sorted() and table["kind"][0] == "intercept"
    assert table.filter(term="age")["value"].unique(maintain_order=True).to_list() == heart["age"][5:7].to_list()
    assert table.filter(term="thal")["value"].is_null().all()


def test_out_of_bag_rows_are_numbered_as_in_the_frame(heart):
    frame = heart.with_columns(pl.when(pl.int_range(303) % 3 > 0).then("age"))
    forest = forestry.fit("age ~ .", frame, trees=3)
    found = totals(forest.explain())
    assert found["row"].to_list() == forest.predict().is_not_null().arg_true().to_list()
    np.testing.assert_allclose(found["contribution"], forest.predict().drop_nulls())


def test_an_additive_truth_is_given_back_and_an_unseen_level_is_explained(rng):
    frame = pl.DataFrame({"a": rng.integers(0, 2, 600), "g": rng.choice(["p", "q", "r"], 600), "constant": 1})
    frame = frame.with_columns(y=3 * pl.col("a") + 1.0 * (pl.col("g") == "q"))
    forest = forestry.fit("y ~ .", frame, trees=30, mtry=2)
    table = forest.explain({"a": [1], "g": ["q"], "constant": [1]})
    assert table["term"].to_list() == ["(intercept)", "a", "g"]
    assert table["contribution"].to_list() == pytest.approx([11 / 6, 3 / 2, 2 / 3], abs=0.12)
    assert [value(forest.importance("shapley"), name) for name in ("a", "g", "constant")] == pytest.approx(
        [3 / 2, 4 / 9, 0], abs=0.03
    )
    new = {"a": [1], "g": ["new"], "constant": [1]}
    with pytest.warns(forestry.ForestryWarning):
        assert forest.explain(new)["contribution"].sum() == pytest.approx(forest.predict(new).item())


def test_importance_is_the_weighted_mean_size(rng, heart):
    weights = rng.uniform(1, 9, 303)
    forest = forestry.fit("disease ~ .", heart, weights=weights, trees=50, regression_weight=0)
    sizes = forest.explain().filter(term="thal")["contribution"].abs()
    assert value(forest.importance("shapley"), "thal") == pytest.approx(np.average(sizes, weights=weights))


def test_no_row_and_no_split(heart, heart_forest):
    assert heart_forest.explain(heart[:0]).shape == (0, 6)
    forest = forestry.fit("disease ~ high_blood_sugar", heart[:40], min_leaf=8, trees=20, regression_weight=0)
    assert forest.explain(heart[:2])["contribution"].to_list() == pytest.approx(
        forest.predict_proba(heart[:2])[:, 1].to_list()
    )
    assert forest.explain()["kind"].unique().to_list() == ["intercept"]
    assert forest.importance("shapley")["importance"].max() == 0


def test_too_large_a_table_is_refused_with_the_rows_that_fit(heart, heart_forest, monkeypatch):
    monkeypatch.setattr(shapley_values, "MAX_CELLS", 1400)
    monkeypatch.setattr(shapley, "_BLOCK_CELLS", 200)
    with pytest.raises(ForestryError, match="at most 100 rows"):
        heart_forest.explain()
    found = totals(heart_forest.explain(heart[:100]))["contribution"]
    np.testing.assert_allclose(found, heart_forest.predict_proba(heart[:100])["present"], atol=1e-12)


def test_a_selections_forest_explains_only_new_data(heart):
    forest = forestry.select("disease ~ age + sex", heart, trees=30).forest
    assert forest.explain(heart[:1]).height > 1
    with pytest.raises(ForestryError, match="optimistic"):
        forest.explain()


def test_explaining_every_training_row_is_refused_where_it_would_take_long(heart, heart_forest, monkeypatch):
    monkeypatch.setattr("forestry.analyses.shapley_values.MAX_VISITS", 1_000_000)
    with pytest.raises(forestry.ForestryError, match=r"explain\(data.sample\(\d+\)\)"):
        heart_forest.explain()
    assert heart_forest.explain(heart)["row"].n_unique() == heart.height


def test_a_lack_of_memory_is_named(heart_forest, monkeypatch):
    monkeypatch.setattr(heart_forest._shapley, "table", lambda data: np.empty(2**60, np.uint8))
    with pytest.raises(forestry.ForestryError, match=r"explain\(\) ran out of memory"):
        heart_forest.explain()
