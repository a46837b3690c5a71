"""No result depends on a column's unit or origin, other than by scaling as it should."""

from typing import NamedTuple

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import forestry
from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.selection.methods import METHODS
from forestry.statistics.significance.methods import TESTS

ROWS = 120
RESPONSES = {"number": "y", "two": "two", "many": "many", "ordered": "ordered(grade)", "survival": "Surv(time, event)"}
EPOCH = 1.7e9


class Unit(NamedTuple):
    factor: float = 1
    origin: float = 0


class Units(NamedTuple):
    a: Unit = Unit()
    b: Unit = Unit()
    z: Unit = Unit()
    w: Unit = Unit()
    y: Unit = Unit()
    time: Unit = Unit()


ANY = [
    Units(Unit(1e-6), Unit(60, EPOCH), Unit(86_400_000), Unit(1e-6), Unit(86_400_000), Unit(1e-6)),
    Units(Unit(86_400_000), Unit(1e-6, 1), Unit(60, EPOCH), Unit(86_400_000), Unit(1e-6), Unit(86_400_000)),
    Units(Unit(1, EPOCH), Unit(1.8, 32), Unit(1e-6), Unit(3.7), Unit(60, EPOCH), Unit(365.25)),
]
# A rule model's cuts, knots and limits are round numbers.
DECIMAL = [
    Units(Unit(1e-6), Unit(1e8), Unit(60, EPOCH), Unit(1e-6), Unit(86_400_000), Unit(1e-6)),
    Units(Unit(1e8), Unit(1e-6), Unit(1e-6), Unit(86_400_000), Unit(1e-6, 1e-3), Unit(86_400_000)),
]


def study(units, seed=1):
    rng = np.random.default_rng(seed)
    z, b = rng.normal(size=(2, ROWS))
    a = 0.5 * z + rng.normal(size=ROWS)
    group = rng.choice(["p", "q", "r"], ROWS)
    risk = 1.2 * a + 1.5 * (b > 0.3) + 0.7 * z + (group == "p")
    latent = risk + rng.logistic(size=ROWS)
    grade = np.searchsorted(np.quantile(latent, [1 / 3, 2 / 3]), latent)
    numbers = {
        "a": a + 5,
        "b": np.where(rng.random(ROWS) < 0.1, np.nan, b),
        "z": z,
        "w": rng.uniform(0.5, 2, ROWS),
        "y": latent,
        "time": rng.exponential(np.exp(-risk / 2)),
    }
    return pl.DataFrame(
        {name: numbers[name] * unit.factor + unit.origin for name, unit in units._asdict().items()}
        | {"group": group, "two": latent > 1, "grade": grade, "many": np.array(list("uvw"))[grade]}
        | {"event": rng.random(ROWS) < 0.8}
    )


def restored(table, unit, *columns):
    return table.with_columns((cs.by_name(columns, require_all=False) & cs.float()).sub(unit.origin) / unit.factor)


def restored_metrics(table, y):
    factor = pl.when(pl.col("metric").is_in(["rmse", "mae", "calibration_intercept"])).then(y.factor).otherwise(1)
    return table.with_columns(cs.float().exclude("p_value", "time") / factor)


def model_results(model, units, y):
    """What forests and rule models share, in the first units."""
    new = study(units, seed=2)
    when = {"time": 0.5 * units.time.factor} if model.task == "survival" else {}
    times = {"times": [0.2 * units.time.factor, when["time"]]} if when else {}
    curve = restored(model.partial_dependence("a", points=5, **when), units.a, "a")
    yield "partial_dependence", restored(curve, y, "prediction")
    yield "interactions", restored(model.interactions(), Unit(y.factor), "strength")
    yield "pairs", restored(model.interactions(pairs=True), Unit(y.factor), "strength")
    yield "variables", model.variables
    for name, data in [("held out", None), ("new", new)]:
        yield f"predict, {name}", restored(model.predict(data).to_frame("value"), y, "value")
        performance = restored(model.performance(data, **times), units.time, "time")
        yield f"performance, {name}", restored_metrics(performance, y)
    if model.task != "regression":
        for curve in (model.calibration, model.roc, model.decision_curve):
            yield curve.__name__, restored(curve(new, **when), units.time, "time")
    if model.task == "classification":
        yield "predict_proba", model.predict_proba(new)
        yield "confusion", model.confusion(new)
    if when:
        yield "predict_survival", pl.DataFrame(model.predict_survival(new, **times).to_numpy())
        yield "predict_incidence", pl.DataFrame(model.predict_incidence(new, **times).to_numpy())


def restored_importance(table, y, measure="permutation"):
    power = {"splits": 0, "minimal_depth": 0, "depth": 0, "chi_square": 0, "shapley": 1}.get(measure, 2)
    return restored(table, Unit(y.factor**power), "importance", "null_95", "std_error", "conf_low", "conf_high")


def restored_explanation(table, y):
    origin = pl.when(pl.col("kind") == "intercept").then(y.origin).otherwise(0)
    return table.drop("term", "value").with_columns((pl.col("contribution") - origin) / y.factor)


def forest_results(formula, units, y, **options):
    data, new = study(units), study(units, seed=2)
    forest = forestry.fit(formula, data, trees=20, **options)
    yield from model_results(forest, units, y)
    yield "importance", restored_importance(forest.importance(), y)
    for method in ("auto", "conditional"):
        yield method, restored_importance(forest.significance(method), y)
    yield "explain", restored_explanation(forest.explain(new.head(5)), y)
    yield "performance_by_trees", restored_metrics(forest.performance_by_trees(), y)
    smaller = forestry.fit(formula.replace("a + ", ""), data, trees=20, **options)
    yield "compare", restored_metrics(forestry.compare(smaller, forest), y)
    if forest.task == "regression":
        for table in (forest.predict_quantiles(new), forest.predict_interval(new)):
            yield f"quantiles {table.columns}", restored(table, y, *table.columns)


def rule_results(formula, units, y, **options):
    model = forestry.rulefit(formula, study(units), candidates=60, **options)
    yield from model_results(model, units, y)
    yield "importance", restored(model.importance(), Unit(y.factor), "importance")
    new = study(units, seed=2).head(5)
    # A rule model's terms are not centred, so an origin moves between a slope and the intercept.
    links = model.explain(new).group_by(pl.col("^(row|class)$"), maintain_order=True).agg(pl.sum("contribution"))
    yield "explain", restored(links, y, "contribution")
    if len(model.classes or ()) < 3:
        for name, value in [("to_polars", model.to_polars()), ("to_sql", pl.sql_expr(model.to_sql()))]:
            yield name, restored(new.select(value=value), y, "value")
    # With no terms, the covariates' splines have no penalty. Where they separate a fold, its loss is arbitrary.
    yield "path", restored(model.path.filter(pl.col("terms") > 0), Unit(y.factor**2), "loss", "std_error")
    for name, table in [("rules", model.rules), ("significance", model.significance())]:
        yield name, restored_terms(table, units, y)


def restored_terms(table, units, y):
    """A slope's coefficient is per unit, and its ratio is per the step that its label names."""
    factors = {name: unit.factor for name, unit in units._asdict().items()}
    step = pl.col("label").str.extract(r"per ([-+.,e\d]+)").str.replace_all(",", "").cast(float)
    factor = pl.when(step.is_not_null()).then(pl.col("label").str.extract(r"^(\w+)").replace_strict(factors, default=1))
    for ratio in {"odds_ratio", "hazard_ratio"}.intersection(table.columns):
        per_step = table.select(pl.col("coefficient") * step.fill_null(1)).to_series()
        assert np.allclose(table[ratio].log(), per_step, equal_nan=True)
    table = table.with_columns(pl.col("^(coefficient|std_error|conf_.*)$") * factor.otherwise(1) / y.factor)
    in_own_units = ("term", "label", "lower", "upper", "fill", "inside", "outside", "^.*ratio.*$")
    return restored(table, Unit(y.factor), "importance").select(pl.exclude(in_own_units))


def other_results(formula, units, y):
    """Every measure, test and selection."""
    data = study(units)
    forest = forestry.fit(formula, data, trees=10)
    is_adjusted = "|" in formula
    for name, measure in MEASURES.items():
        if forest.task in measure.tasks and (measure.adjusts or not is_adjusted):
            yield name, restored_importance(forest.importance(name), y, name)
    yield "validate", restored_metrics(forest.validate(by="group"), y)
    yield "summary", restored_importance(forest.summary().importance, y)
    if not is_adjusted:
        yield "compare_importance", forest.compare_importance(["permutation", "splits"]).agreement
    for name, test in TESTS.items():
        if test.refits and name != "janitza" and (test.adjusts or not is_adjusted):  # that needs a hundred variables
            yield name, restored_importance(forest.significance(name, refits=10), y)
    for name, method in METHODS.items():
        if method.adjusts or not is_adjusted:
            selection = forestry.select(formula, data, method=name, trees=10)
            yield f"select {name}", selection.table.drop("importance", strict=False)
    selection = forestry.select(formula, data, trees=10)
    yield "validate a selection", restored_metrics(selection.validate(resamples=2), y)
    yield "frequency", selection.frequency(resamples=2)


def assert_same(results, formula, changes, **options):
    expected = dict(results(formula, Units(), Unit(), **options))
    for units in changes:
        for call, table in results(formula, units, units.y if formula.startswith("y ") else Unit(), **options):
            try:
                assert_frame_equal(table, expected[call], rel_tol=1e-4, abs_tol=1e-5)
            except AssertionError as error:
                pytest.fail(f"{call}, in {units}: {error}")


def in_turn(changes, response, bar):
    """A number meets every change, since it has a unit itself. The other responses share them out."""
    turn = list(RESPONSES).index(response) + bool(bar)
    return changes if response == "number" else [changes[turn % len(changes)]]


@pytest.mark.parametrize("response", RESPONSES)
@pytest.mark.parametrize(("bar", "weights"), [("", None), ("| z", "w")])
@pytest.mark.parametrize(("results", "changes"), [(forest_results, ANY), (rule_results, DECIMAL)], ids=["fit", "rules"])
def test_models(results, changes, response, bar, weights):
    formula = f"{RESPONSES[response]} ~ a + b + group {bar}"
    assert_same(results, formula, in_turn(changes, response, bar), weights=weights)


@pytest.mark.parametrize(("response", "bar"), [("number", ""), ("number", "| z"), ("two", ""), ("survival", "")])
def test_every_measure_test_and_selection(response, bar):
    assert_same(other_results, f"{RESPONSES[response]} ~ a + b + group {bar}", in_turn(ANY, response, bar)[-2:])


@pytest.mark.parametrize("response", RESPONSES.values())
def test_a_product_is_tested_alike_wherever_its_factors_have_their_zero(response):
    def results(formula, units, y):
        forest = forestry.fit(formula, study(units), trees=5)
        for method in ("auto", "conditional"):
            yield method, forest.significance(method).filter(term="a:b").select("p_value", "statistic", "direction")

    shifts = [Units(Unit(1, -5), Unit(1.8, 32)), Units(Unit(3600, EPOCH), Unit(1e-6))]
    assert_same(results, f"{response} ~ a * b + group", shifts)
