"""Pairs that interact, and their p-values."""

import itertools

import numpy as np
import polars as pl
import pytest

import forestry

ROWS = 700


def normals(rng, correlation=0.0, count=8, rows=ROWS):
    x = rng.normal(size=(count, rows))
    for j in range(1, count):
        x[j] = correlation * x[j - 1] + np.sqrt(1 - correlation**2) * x[j]
    return x


def frame_of(x, **columns):
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(x)} | columns, nan_to_null=True)


def pairs_of(frame, formula="y ~ .", **options):
    return forestry.fit(formula, frame, trees=20, seed=1, **options).interactions(pairs=True)


def found(table, level=0.01):
    return table.filter(pl.col("p_adjusted") <= level)["term", "other"].rows()


def test_forests_and_rule_models_give_one_test(rng):
    x = normals(rng)
    frame = frame_of(x, y=1.2 * (x[2] > 0) * x[3] + rng.normal(size=ROWS))
    by_forest = pairs_of(frame)
    by_rules = forestry.rulefit("y ~ .", frame, seed=1).interactions(pairs=True)
    for table in (by_forest, by_rules):
        assert table.columns == ["term", "other", "h", "strength", "p_value", "p_adjusted", "masked_by"]
        assert found(table) == [("x2", "x3")]
        assert table["strength"].arg_max() == 0
        assert (table["p_value"] <= table["p_adjusted"]).all()
    assert np.log(by_forest["p_adjusted"][0]) == pytest.approx(np.log(by_rules["p_adjusted"][0]))


@pytest.mark.parametrize("kind", ["two classes", "three classes", "ordinal", "survival"])
def test_each_kind_of_response_is_additive_on_its_link(rng, kind):
    x = normals(rng, count=4, rows=2000)
    link = 1.5 * x[0] + 1.5 * x[1] + 0.7 * x[2] * x[3]
    latent = link + rng.logistic(size=2000)
    formula, y = {
        "two classes": ("y ~ .", latent > 2),
        "three classes": ("factor(y) ~ .", (np.outer([0, 1, -1], link) + rng.gumbel(size=(3, 2000))).argmax(axis=0)),
        "ordinal": ("ordered(y) ~ .", np.digitize(latent, [1, 2, 3])),
        "survival": ("Surv(y, y < 2) ~ .", np.minimum(rng.exponential(np.exp(-link)), 2)),
    }[kind]
    assert found(pairs_of(frame_of(x, y=y), formula)) == [("x2", "x3")]


def test_curves_of_correlated_variables_are_no_interaction(rng):
    false_sets = 0
    for _ in range(15):
        x = normals(rng, 0.8, rows=300)
        y = x[0] ** 2 + np.sin(2 * x[1]) + 2 * (x[3] > 0) + np.exp(x[4] / 2) * rng.normal(size=300)
        false_sets += bool(found(pairs_of(frame_of(x, y=y)), 0.05))
    assert false_sets <= 2


def test_a_true_pair_does_not_leak_into_its_neighbours(rng):
    x = normals(rng, 0.8, rows=2000)
    assert found(pairs_of(frame_of(x, y=1.5 * (x[2] > 0) * x[6] + rng.normal(size=2000)))) == [("x2", "x6")]


def test_near_copies_mask_one_another_and_say_so(rng):
    x = normals(rng, count=4)
    x[2] = x[1] + 0.01 * x[2]
    table = pairs_of(frame_of(x, y=x[0] * x[1] + rng.normal(size=ROWS)))
    assert not found(table)
    assert {f"x0:{table['other'][0]}", table["masked_by"][0]} == {"x0:x1", "x0:x2"}
    assert table["masked_by"].count() == 1


def test_a_pair_without_effects_alone_is_found_among_many(rng):
    x = rng.binomial(2, 0.5, (300, ROWS))
    table = pairs_of(frame_of(x, y=0.8 * (x[7] - 1) * (x[99] - 1) + rng.normal(size=ROWS)))
    assert found(table) == [("x7", "x99")]
    assert table["p_value"][1:].min() > 0.01  # the others were the pick of 44,850


def test_categories_and_missing_values(rng):
    x = normals(rng, 0.8, count=4)
    group = rng.choice(list("abcd"), ROWS)
    y = 3 * x[0] + 1.5 * (group == "b") * x[3] + rng.normal(size=ROWS)
    x[rng.random(x.shape) < 0.15] = np.nan
    assert found(pairs_of(frame_of(x, group=group, y=y))) == [("x3", "group")]


def test_clusters_count_once(rng):
    members = np.arange(2000) % 100
    x = normals(rng, count=6, rows=100)[:, members] + 0.1 * normals(rng, count=6, rows=2000)
    frame = frame_of(x, y=rng.normal(size=100)[members] + 0.2 * rng.normal(size=2000), id=members)
    assert found(pairs_of(frame, "y ~ . - id")) and not found(pairs_of(frame, clusters="id"))


def test_weights_say_which_rows_count(rng):
    x = normals(rng, count=4)
    counts = np.arange(ROWS) % 2 == 0
    y = np.where(counts, x[0] * x[1], x[2] * x[3]) + rng.normal(size=ROWS)
    assert found(pairs_of(frame_of(x, y=y, w=np.where(counts, 1, 1e-3)), weights="w")) == [("x0", "x1")]


def test_an_interaction_with_a_covariate_is_not_put_down_to_its_proxy(rng):
    x = normals(rng, count=4)
    age = x[0] + 0.4 * rng.normal(size=ROWS)
    frame = frame_of(x, age=age, y=age * x[1] + x[2] * x[3] + rng.normal(size=ROWS))
    assert found(pairs_of(frame, "y ~ . | age")) == [("x2", "x3")]


def test_a_poisson_model_is_additive_in_the_log_rate(rng):
    x = normals(rng, count=3)
    frame = frame_of(x, y=rng.poisson(np.exp(1 + 0.5 * x[0] + 0.5 * x[1]) * rng.gamma(10, 1 / 10, ROWS)))
    assert not found(forestry.rulefit("y ~ .", frame, family="poisson", seed=1).interactions(pairs=True))
    assert found(pairs_of(frame), 0.05) == [("x0", "x1")]


def test_pairs_are_tested_within_matched_sets(rng):
    x = normals(rng, count=3, rows=800)
    for product, expected in [(0, []), (1.5, [("x0", "x1")])]:
        risks = (x[0] + x[1] + product * x[0] * x[1] + rng.gumbel(size=800)).reshape(-1, 4)
        frame = frame_of(x, y=(risks == risks.max(axis=1, keepdims=True)).ravel(), set=np.arange(800) // 4)
        assert found(pairs_of(frame, "y ~ . | strata(set)"), 0.05) == expected


def test_one_variable_has_no_pairs(rng):
    x = normals(rng, count=1, rows=50)
    table = pairs_of(frame_of(x, y=x[0] + rng.normal(size=50)))
    assert table.is_empty() and table.schema["term"] == pl.String


def test_a_forests_h_equals_brute_force(rng):
    x = rng.integers(0, 3, (3, 150))
    frame = frame_of(x, y=x[0] * x[1] + x[2] + rng.normal(size=150))
    forest = forestry.fit("y ~ .", frame, trees=20, seed=1)

    def dependence(*names):
        table = frame.join(forest.partial_dependence(names), on=names, maintain_order="left")
        return table["prediction"] - table["prediction"].mean()

    h = {(term, other): h for term, other, h in forest.interactions(pairs=True)["term", "other", "h"].rows()}
    for pair in itertools.combinations(["x0", "x1", "x2"], 2):
        excess = dependence(*pair) - dependence(pair[0]) - dependence(pair[1])
        assert h[pair] == pytest.approx(((excess**2).sum() / (dependence(*pair) ** 2).sum()) ** 0.5)
    assert forest.interactions()["term"][-1] == "x2"
