"""One conditional inference tree."""

import pickle

import duckdb
import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from helpers import RESPONSES, noise, value

import forestry
from forestry import ForestryError, ForestryWarning, plots


def steps(rng, rows=600):
    frame = pl.DataFrame(
        {"age": rng.integers(20, 81, rows), "site": rng.choice(list("abcd"), rows), "x": rng.normal(size=rows)}
    )
    mean = (
        pl.when(pl.col("age") <= 50).then(0).otherwise(pl.when(pl.col("site").is_in(["a", "c"])).then(3).otherwise(6))
    )
    return frame.with_columns(y=mean + pl.Series(rng.normal(size=rows)))


def test_the_tree_is_the_truth_and_predicts_its_leaves_means(rng):
    frame = steps(rng)
    tree = forestry.tree("y ~ .", frame, alpha=0.001)
    assert sorted(tree.rules["label"]) == ["age <= 50", "age > 50 and (site = a or c)", "age > 50 and (site = b or d)"]
    for term, rows, mean in tree.rules["term", "rows", "mean"].rows():
        members = frame.filter(pl.sql_expr(term))
        assert (members.height, members["y"].mean()) == (rows, pytest.approx(mean))
        assert tree.predict(members).to_numpy() == pytest.approx(mean)
    assert "|  |  site = a or c" in repr(tree)
    assert 0.8 < value(tree.performance(), "r_squared") < 0.9


def test_a_splits_p_value_is_the_permutation_tests_after_bonferroni(rng):
    from scipy import stats

    frame = pl.DataFrame({"a": rng.random(300) < 0.5, "b": rng.random(300) < 0.5})
    frame = frame.with_columns(y=pl.col("a") + pl.Series(rng.normal(size=300)))
    statistic = 299 * np.corrcoef(frame["a"], frame["y"])[0, 1] ** 2
    assert 1 <= forestry.tree("y ~ .", frame).nodes["p_value"][0] / (1.999 * stats.chi2.sf(statistic, 1)) < 5


def test_one_outlier_in_a_small_group_is_no_evidence(rng):
    frame = pl.DataFrame({"rare": np.arange(300) < 7, "y": np.append(500, rng.lognormal(0, 1.5, 299))})
    assert forestry.tree("y ~ .", frame, alpha=0.001).rules["label"].to_list() == ["all"]


def test_a_row_that_no_split_can_place_stops_at_that_split(rng):
    frame = steps(rng)
    tree = forestry.tree("y ~ .", frame, alpha=0.001)
    new = pl.DataFrame({"age": [70, None], "site": ["z", "a"], "x": [0.0, 0.0]})
    with pytest.warns(ForestryWarning):
        predicted = tree.predict(new).to_list()
    assert predicted == pytest.approx([frame.filter(pl.col("age") > 50)["y"].mean(), frame["y"].mean()])


@pytest.mark.parametrize("response", RESPONSES)
def test_noise_is_seldom_split(rng, response):
    assert sum(len(forestry.tree("y ~ .", noise(rng, 150, response)).rules) > 1 for _ in range(100)) <= 8


def test_no_kind_of_variable_is_favoured(rng):
    chosen = []
    for _ in range(200):
        columns = {
            "number": rng.normal(size=200),
            "flag": rng.random(200) < 0.5,
            "many": rng.choice(list("abcdefghijkl"), 200),
        }
        nodes = forestry.tree("y ~ .", columns | {"y": rng.normal(size=200)}, alpha=1, max_depth=1).nodes
        chosen.append(nodes["split"][0])
    shares = pl.Series(chosen).drop_nulls().value_counts(normalize=True)["proportion"]
    assert (shares.min() > 0.2, len(shares)) == (True, 3)


def test_clusters_are_not_taken_for_evidence(rng):
    subjects = np.repeat(np.arange(30), 10)
    split = 0
    for _ in range(20):
        frame = pl.DataFrame(rng.normal(size=(30, 4))[subjects], ["a", "b", "c", "y"]).with_columns(id=subjects)
        split += (
            len(forestry.tree("y ~ .", frame.with_columns(pl.col("y") + rng.normal(size=300) / 2), clusters="id").rules)
            > 1
        )
    assert split <= 2


@pytest.mark.parametrize(
    "left", ["y", "high", "grade", "ordered(grade)", "Surv(t, high)", "Surv(t, factor(cause))", "count"]
)
def test_every_response_is_saved_drawn_and_summarised(rng, tmp_path, left):
    frame = steps(rng, 300).with_columns(
        high=pl.col("y") + pl.Series(rng.normal(size=300)) > 1.5,
        grade=(pl.col("y") / 3).round().clip(0, 2).cast(pl.UInt8).cast(pl.String).cast(pl.Enum(["0", "1", "2"])),
        t=pl.Series(rng.exponential(size=300)) / (1 + pl.col("y").abs()),
        cause=rng.integers(0, 3, 300),
        count=(pl.col("y").abs() * 2).round(),
        years=rng.uniform(1, 2, 300),
        x=pl.when(pl.col("x") < 1).then("x"),
    )
    tree = forestry.tree(
        f"{left} ~ age + site + x" + " + offset(log(years))" * (left == "count"), frame, weights="years"
    )
    assert len(tree.rules) > 1
    assert tree.rules["rows"].sum() == 300
    loaded = pickle.loads(pickle.dumps(tree))
    assert repr(loaded) == repr(tree)
    assert loaded.performance().equals(tree.performance())
    tree.save(tmp_path / "bare", training_rows=False)
    assert forestry.load(tmp_path / "bare").predict(frame).equals(tree.predict(frame))
    assert tree.validate()["value"][0] == pytest.approx(tree.performance()["value"][0], abs=0.3)
    assert "Tree of" in str(tree.summary())
    ax = plots.tree(tree)
    assert set(tree.nodes["condition"][1:]) <= {text.get_text().replace("\n", " ") for text in ax.texts}
    plt.close(ax.figure)


def test_sql_gives_the_predictions(heart):
    tree = forestry.tree("disease ~ .", heart)
    found = duckdb.sql(f"SELECT {tree.to_sql(probability_of='present', dialect='duckdb')} FROM heart").fetchall()
    assert np.ravel(found) == pytest.approx(tree.predict_proba(heart)["present"].to_numpy())


def test_survival_curves_are_the_leaves_own(rng):
    early = rng.random(400) < 0.5
    frame = pl.DataFrame({"early": early, "t": rng.exponential(np.where(early, 1, 5)), "event": True})
    tree = forestry.tree("Surv(t, event) ~ early", frame)
    predicted = tree.predict_survival({"early": [True]}, times=1).item()
    assert predicted == pytest.approx((frame.filter("early")["t"] > 1).mean())


def test_covariates_are_refused(heart):
    with pytest.raises(ForestryError, match="cannot adjust"):
        forestry.tree("disease ~ . | age", heart)
