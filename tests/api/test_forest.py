"""`fit` and the forest, as users call them."""

import numpy as np
import polars as pl
import pytest
from helpers import RESPONSES, noise, value
from polars.testing import assert_frame_equal
from sklearn import metrics

import forestry
from forestry import ForestryError


def test_heart(heart_forest):
    assert value(heart_forest.performance(), "auc") > 0.88
    assert set(heart_forest.importance()["term"][:3]) == {"thal", "vessels", "chest_pain"}


def test_the_abl1_probes_lead_among_twelve_thousand_genes():
    top = forestry.fit("mol_biol ~ .", forestry.datasets.load("leukemia_bcrabl")).significance().head(3)
    assert set(top["term"]) == {"1636_g_at", "39730_at", "1635_at"}
    assert top["p_adjusted"].max() < 0.01


@pytest.mark.parametrize("response", RESPONSES)
def test_the_same_seed_gives_the_same_bits_at_any_thread_count(rng, response):
    frame = noise(rng, 1500, response)
    frame = frame.with_columns(x=frame["y"].rank("dense") + rng.normal(size=1500))
    one, three, other = (
        forestry.fit("y ~ .", frame, trees=300, threads=threads, seed=seed)
        for threads, seed in [(1, 0), (3, 0), (3, 1)]
    )
    for part in ("performance", "importance", "rules"):
        assert_frame_equal(getattr(one.summary(), part), getattr(three.summary(), part), check_exact=True)
    new = frame.with_columns(pl.col("x") + 0.1)
    assert one.performance(new).equals(three.performance(new))
    assert not one.importance().equals(other.importance())


@pytest.mark.parametrize(("response", "metric"), [("two", "auc"), ("many", "auc"), ("two", "error_rate")])
def test_out_of_bag_performance_is_at_chance_on_noise(rng, response, metric):
    found = [value(forestry.fit("y ~ .", noise(rng, 60, response), trees=100).performance(), metric) for _ in range(80)]
    assert np.mean(found) == pytest.approx(0.5, abs=0.03)


def test_metrics_equal_scikit_learn(heart):
    train, test = heart[::2], heart[1::2]
    for response in ("disease", "chest_pain"):
        forest = forestry.fit(f"{response} ~ .", train, trees=50)
        table, y, shares = forest.performance(test), test[response], forest.predict_proba(test).to_numpy()
        scores = shares[:, 1] if response == "disease" else shares
        assert value(table, "auc") == pytest.approx(metrics.roc_auc_score(y, scores.round(12), multi_class="ovr"))
        assert value(table, "brier") == pytest.approx(metrics.brier_score_loss(y, shares))
        assert value(table, "error_rate") == pytest.approx((forest.predict(test) != y).mean())
        assert value(table, "error_rate", "baseline") == pytest.approx((y != train[response].mode()[0]).mean())
        assert (forest.confusion(test)[:, 1:].to_numpy() == metrics.confusion_matrix(y, forest.predict(test))).all()
    forest = forestry.fit("age ~ .", train, trees=50)
    table, predicted = forest.performance(test), forest.predict(test)
    assert value(table, "r_squared") == pytest.approx(metrics.r2_score(test["age"], predicted))
    assert value(table, "rmse") == pytest.approx(metrics.root_mean_squared_error(test["age"], predicted))
    assert value(table, "mae", "baseline") == pytest.approx((test["age"] - train["age"].mean()).abs().mean())


def test_variables_say_how_each_column_was_read(heart, heart_forest):
    rows = {term: rest for term, *rest in heart_forest.variables.iter_rows()}
    assert rows["thal"] == ["category", 3, heart["thal"].null_count()]
    assert rows["age"] == ["ordered", heart["age"].n_unique(), 0] and len(rows) == 13


def test_the_roc_and_calibration_tables_agree_with_the_metrics(heart_forest):
    roc, calibration = heart_forest.roc(), heart_forest.calibration()
    area = np.trapezoid(roc["sensitivity"], 1 - roc["specificity"])
    assert area == pytest.approx(value(heart_forest.performance(), "auc"), abs=0.01) and set(roc["class"]) == {
        "present"
    }
    assert calibration["predicted"].is_sorted() and calibration["observed"].mean() == pytest.approx(139 / 303, abs=0.01)


def test_columns_are_named_by_plain_numbers(heart):
    forest = forestry.fit("age ~ .", heart, trees=20)
    assert forest.predict_quantiles(quantiles=[1 / 3, 0.5, 1]).columns == ["0.3333333333333333", "0.5", "1"]


def test_the_positive_class_can_be_chosen(heart, heart_forest):
    flipped = forestry.fit("disease ~ .", heart, positive="absent")
    recall = (flipped.predict().filter(heart["disease"] == "absent") == "absent").mean()
    assert value(flipped.performance(), "sensitivity") == pytest.approx(recall)
    assert (heart_forest.classes, flipped.classes) == (["absent", "present"], ["present", "absent"])


@pytest.mark.parametrize(
    "dtype", [pl.Boolean, pl.Int8, pl.Float64, pl.String, pl.Categorical, pl.Enum(["1", "9", "0"])]
)
@pytest.mark.filterwarnings("ignore:No row of")
def test_labels_come_back_in_the_type_of_the_response(dtype):
    y = pl.Series([0] * 10 + [1] * 10)
    frame = pl.DataFrame({"x": range(20), "y": (y if dtype in (pl.Boolean, pl.Int8) else y.cast(str)).cast(dtype)})
    predicted = forestry.fit("y ~ x", frame).predict(frame)
    assert (predicted.dtype, predicted.to_list()) == (frame["y"].dtype, frame["y"].to_list())


def test_rows_without_a_response_or_a_tree_are_null_and_counted(heart):
    frame = heart.with_columns(disease=pl.when(pl.int_range(303) >= 3).then("disease"))
    forest = forestry.fit("disease ~ .", frame, trees=2)
    nulls = forest.predict().is_null()
    assert len(nulls) == 303 and nulls[:3].all() and 80 < nulls.sum() < 170
    assert forest.predict_proba()["present"].is_null().equals(nulls)
    assert forest.confusion()[:, 1:].to_numpy().sum() == 303 - nulls.sum()
    assert "no disease: 3." in str(forest.summary())
    assert f"performance: {nulls.sum() - 3}." in str(forest.summary())


def test_a_prediction_depends_on_its_own_row_alone(heart, heart_forest):
    expected = heart_forest.predict_proba(heart)
    changed = heart.select(reversed(heart.columns)).drop("disease").with_columns(pl.col("age").cast(float), extra=1)
    assert heart_forest.predict_proba(changed).equals(expected)
    assert pl.concat(heart_forest.predict_proba(heart[row]) for row in range(80, 90)).equals(expected[80:90])
    assert heart_forest.predict_proba(heart[:0]).shape == (0, 2)
    assert heart_forest.predict(heart[:0]).dtype == pl.String


def test_copies_of_a_column_share_its_splits(rng):
    x = rng.normal(size=200)
    frame = pl.DataFrame({"y": x + rng.normal(size=200), "a": x, "b": x, "c": x})
    splits = forestry.fit("y ~ .", frame, mtry=3, min_leaf=1).importance("splits")["importance"]
    assert splits.min() > 0.93 * splits.max()


def test_a_class_of_one_row_works(heart):
    frame = heart.with_columns(disease=pl.when(pl.int_range(303) == 0).then(pl.lit("odd")).otherwise("disease"))
    assert value(forestry.fit("disease ~ .", frame, trees=100).summary().performance, "error_rate") < 0.22


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ntree": 5}, "Did you mean 'trees'"),
        ({"trees": 0}, "trees must be a whole number"),
        ({"trees": 2.5}, "trees must be"),
        ({"trees": True}, "trees must be"),
        ({"mtry": 14}, "mtry must be a whole number from 1 to 13"),
        ({"min_leaf": 200}, "allows no split"),
        ({"max_depth": -1}, "max_depth"),
        ({"sample_share": 1.5}, "sample_share"),
        ({"seed": None}, "seed"),
        ({"threads": 0}, "threads"),
        ({"split": "best"}, "split must be one of"),
        ({"task": "regresion"}, "Did you mean 'regression'"),
        ({"task": "regression"}, "needs numbers"),
        ({"positive": "yes"}, "must be one of two classes"),
    ],
)
def test_bad_options_are_refused_before_any_kernel_runs(heart, monkeypatch, options, message):
    monkeypatch.delattr("forestry.data.encoding.bins._learn_cuts")
    with pytest.raises(ForestryError, match=message):
        forestry.fit("disease ~ .", heart, **options)


def test_bad_calls_are_refused(heart, heart_forest):
    for call, message in [
        (lambda: heart_forest.importance("permutaton"), "Did you mean 'permutation'"),
        (lambda: heart_forest.significance(adjustment="holm"), "Did you mean 'adjust'"),
        (lambda: heart_forest.predict(heart.drop("age")), "no column 'age'"),
        (lambda: heart_forest.predict(heart.cast({"age": pl.String})), "'age' is String here"),
        (lambda: heart_forest.performance(heart.with_columns(disease=pl.lit("yes"))), "classes are"),
        (lambda: forestry.fit("age ~ .", heart, trees=1).predict_proba(), "is for classification"),
        (lambda: forestry.datasets.load("hart"), "Did you mean 'heart'"),
    ]:
        with pytest.raises(ForestryError, match=message):
            call()
