import numpy as np
import polars as pl
import pytest
from helpers import value
from scipy import special

import forestry
from forestry import ForestryError
from forestry.regression.null_model import fit_null_model
from forestry.regression.offers import Offers
from forestry.regression.search import LeastSquaresSearch, both_residuals
from forestry.statistics.null_models import searched_rows

CAUSES = {
    "square": lambda x: x[0] ** 2,
    "product": lambda x: x[0] * x[1],
    "corner": lambda x: 2.0 * ((x[0] > 0) & (x[1] > -0.3)),
    "wave": lambda x: 1.5 * np.sin(3 * x[0]),
    "slope in a subgroup": lambda x: 1.5 * x[0] * (x[1] > 0),
}


def with_proxy(rng, cause="square", rows=300):
    """`y` follows a cause that `proxy` only mirrors, and also `extra`."""
    x = rng.normal(size=(3, rows))
    g = CAUSES[cause](x)
    noise = rng.normal(size=(2, rows))
    return pl.DataFrame({"a": x[0], "b": x[1], "extra": x[2], "proxy": g + noise[0], "y": g + x[2] + noise[1]})


def conditional(formula, frame, groups=None, **options):
    forest = forestry.fit(formula, frame, trees=10, min_leaf=10, stretch=1, **options)
    return forest.significance("conditional", groups=groups)


@pytest.mark.parametrize("cause", CAUSES)
def test_a_proxy_of_a_bent_cause_adds_nothing(rng, cause):
    tables = [conditional("y ~ .", with_proxy(rng, cause), {"proxy": ["proxy"]}) for _ in range(12)]
    p_values = pl.concat(tables)["p_value"]
    assert p_values.median() > 0.2 and p_values.min() > 1e-4


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b + extra + proxy", {"weights": "weight"}),
        ("y ~ a + b + extra + proxy", {"clusters": "subject"}),
        ("y ~ b + extra + proxy | a", {}),
        ("y ~ a + b + extra + proxy | factor(subject)", {}),
        ("two ~ a + b + extra + proxy", {}),
        ("factor(grade) ~ a + b + extra + proxy", {}),
        ("ordered(grade) ~ a + b + extra + proxy", {}),
        ("Surv(time, event) ~ a + b + extra + proxy", {}),
        ("Surv(time, factor(cause)) ~ a + b + extra + proxy", {}),
        ("y ~ a + b + band + proxy", {}),
        ("y ~ a + b + patchy + proxy", {}),
    ],
)
def test_every_kind_of_study_tells_what_adds_from_what_mirrors(rng, formula, options):
    frame = with_proxy(rng, rows=500)
    y, extra = frame["y"].to_numpy(), frame["extra"].to_numpy()
    event = rng.random(500) < 0.8
    frame = frame.with_columns(
        weight=rng.uniform(1, 3, 500),
        subject=np.arange(500) // 4,
        two=y > 1,
        grade=np.digitize(y, [0, 2]),
        time=rng.exponential(np.exp(-0.6 * y)),
        event=event,
        cause=event * rng.integers(1, 3, 500),
        band=np.array(list("cadb"))[np.digitize(extra, [-1, 0, 1])],
        patchy=np.where(rng.random(500) < 0.2, np.nan, extra),
    )
    table = conditional(formula, frame, **options)
    assert table.filter(pl.col("term").is_in(["extra", "band", "patchy"]))["p_value"].item() < 1e-4
    assert value(table, "proxy", "p_value") > 0.005


def test_it_gives_the_direction_given_the_others(rng):
    a, noise, bent, error = rng.normal(size=(4, 400))
    frame = pl.DataFrame(
        {"a": a, "b": a + 0.5 * noise, "bent": bent, "same": 1, "y": a - 0.5 * noise + bent**2 + error}
    )
    table = conditional("y ~ .", frame)
    assert [value(table, term, "direction") for term in ("a", "b", "bent")] == ["+", "-", "U"]
    assert value(table, "same", "p_value") == 1
    assert value(conditional("y ~ .", frame, {"none": ["same"]}), "none", "p_value") == 1


def test_neither_threads_nor_the_seed_change_it(rng):
    frame = with_proxy(rng)
    first = conditional("y ~ .", frame, threads=1).sort("term")
    second = conditional("y ~ .", frame, threads=2, seed=1).sort("term")
    assert first["p_value"].equals(second["p_value"])


def test_a_lone_variable_is_tested_as_it_is_alone(rng):
    forest = forestry.fit("y ~ proxy", with_proxy(rng, rows=60), trees=20)
    assert forest.significance("conditional")["p_value"][0] == pytest.approx(0.95 * forest.significance()["p_value"][0])
    assert "only one variable" in str(forest.summary())


def test_the_search_matches_least_squares(rng):
    study = forestry.fit("y ~ .", with_proxy(rng), trees=2)._training.study
    columns, terms, tested = rng.normal(size=(3, 4, 300))
    null = fit_null_model(study.response.tested_family_type(study.outcome), study.design, columns)
    search = LeastSquaresSearch(both_residuals(null, tested[:1]), Offers(terms, np.arange(4), np.ones(4), None), 2)
    assert search.admit(terms[:1], 1) and not search.admit(terms[:1], 1)
    known = np.vstack([np.ones(300), columns, terms[0]]).T

    def left(values):
        return values - known @ np.linalg.lstsq(known, values)[0]

    def chi_square(column, x):
        return (column @ x) ** 2 / max((column @ column) * (x @ x) / 294, column**2 @ x**2)

    sides = left(null.outputs[0].residuals), left(tested[0])
    expected = [sum(chi_square(left(term), side) for side in sides) for term in terms[1:]]
    assert search.evidence(np.arange(4)) == pytest.approx([0, *expected])


def test_near_copies_are_found_together(rng):
    a, noise, other, idle = rng.normal(size=(4, 300))
    y = rng.random(300) < special.expit(2 * a + other)
    frame = pl.DataFrame({"a": a, "twin": a + 0.02 * noise, "other": other, "idle": idle, "idle twin": -idle, "y": y})
    forest = forestry.fit("y ~ .", frame, trees=50)
    summary = forest.summary()
    assert summary.importance.filter(pl.col("p_conditional_adjusted") <= 0.05)["term"].to_list() == ["other"]
    (note,) = [note for section in summary.sections for note in section.notes if "Collinear" in note]
    assert "'a', 'twin' add" in note
    groups = forest.significance("conditional", groups={"twins": ["a", "twin"], "idle": ["idle", "idle twin"]})
    assert value(groups, "twins", "p_value") < 1e-10 and value(groups, "idle", "p_value") > 0.01


def test_the_summary_prints_it_beside_the_marginal_test(heart_forest):
    summary = heart_forest.summary(adjust="holm")
    table = heart_forest.significance("conditional", adjust="holm")
    assert summary.importance["p_conditional"].to_list() == table["p_value"].to_list()
    assert summary.importance["p_conditional_adjusted"].to_list() == table["p_adjusted"].to_list()
    assert value(summary.importance, "age", "p_adjusted") < 0.01 < 0.2 < value(table, "age", "p_value")
    assert "FWER with the others" in summary.sections[2].flat_headers
    assert heart_forest.summary("conditional", adjust="holm").importance.equals(table)


@pytest.mark.parametrize(("shape", "reason"), [((40, 10), "40 rows are too few for 10"), ((320, 61), "over 60")])
def test_the_summary_says_why_it_has_none(rng, shape, reason):
    frame = pl.DataFrame(rng.normal(size=shape)).with_columns(y=rng.normal(size=shape[0]))
    summary = forestry.fit("y ~ .", frame, trees=20).summary()
    assert "p_conditional" not in summary.importance.columns
    assert any(reason in note for note in summary.sections[2].notes)


def test_too_many_variables_are_refused(rng):
    frame = pl.DataFrame(rng.normal(size=(330, 101))).with_columns(y=rng.normal(size=330))
    with pytest.raises(ForestryError, match=r"101 variables; the limit is 100.*groups.*\|"):
        conditional("y ~ .", frame)
    assert len(conditional("y ~ .", frame, {"first": ["column_0", "column_1"]})) == 1
    with pytest.raises(ForestryError, match="the limit for 90 rows is 30"):
        forestry.select("y ~ .", frame.head(90), method="conditional")


def test_selection_leaves_the_proxy_out(rng):
    frame = with_proxy(rng)
    selection = forestry.select("y ~ .", frame, method="conditional", alpha=0.01, trees=30)
    assert set(selection.selected) == {"a", "extra"}
    assert selection.table.sort("term")["p_value"].equals(conditional("y ~ .", frame).sort("term")["p_value"])
    assert "By conditional" in str(selection.summary())


def test_a_null_model_with_a_separated_class_does_not_depend_on_its_start(rng):
    columns = rng.normal(size=(4, 200))
    classes = np.where(columns[0] > 1, "rare", rng.choice(["a", "b", "c"], 200))
    study = forestry.fit("y ~ x", pl.DataFrame({"x": columns[0], "y": classes}), trees=2)._training.study
    on_all = fit_null_model(study.response.tested_family_type(study.outcome), study.design, columns)
    cold = fit_null_model(study.response.tested_family_type(study.outcome), study.design, columns[:3])
    warm = on_all.on(columns[:3])
    np.testing.assert_allclose(special.softmax(warm.link, axis=0), special.softmax(cold.link, axis=0), atol=1e-4)


def test_a_search_on_a_sample_of_the_rows_adjusts_all_of_them(rng):
    a, b, c, own, error = rng.normal(size=(5, 30_000))
    shared = a * b + (c > 0.5) + np.maximum(a + c, 0)
    frame = pl.DataFrame({"a": a, "b": b, "c": c, "proxy": shared + own, "y": shared + error})
    forest = forestry.fit("y ~ .", frame, trees=1, regression_weight=0)
    assert len(searched_rows(forest._training.study)) == 10_000
    assert forest.significance("conditional").filter(term="proxy")["p_value"].item() > 0.01
    assert abs(forest.effects().filter(term="proxy")["estimate"].item()) < 0.04


def test_effects_are_the_same_after_the_test_that_shares_their_search(heart):
    first, second = (forestry.fit("disease ~ .", heart, trees=5) for _ in range(2))
    first.significance("conditional")
    assert first.effects().equals(second.effects())
