"""Simulated columns, and slow, obvious versions of what the kernels do."""

import numpy as np
import polars as pl

import forestry
from forestry.data.formulas.formula import Variables
from forestry.engine.splits import LEVEL_BITS, LEVEL_LIST, MISSING_LEFT
from forestry.metrics.accuracy import mean_concordance
from forestry.metrics.estimate import Scored
from forestry.responses.classes import Classes, TwoClasses
from forestry.responses.numbers import Numbers
from forestry.responses.survival import Survival

KINDS = {
    "continuous": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "levels": lambda rng, n: [f"level {i}" for i in rng.integers(0, 20, n)],
    "missing": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
}
RESPONSES = {
    "two": lambda rng, n: rng.permutation(n) % 2,
    "many": lambda rng, n: [f"class {i}" for i in rng.permutation(n) % 4],
    "number": lambda rng, n: rng.normal(size=n),
}
FORMULAS = {"two": "y ~ .", "many": "y ~ .", "number": "y ~ .", "survival": "Surv(time, y) ~ ."}


def noise(rng, n, response="two"):
    return pl.DataFrame({"y": RESPONSES[response](rng, n)} | {name: kind(rng, n) for name, kind in KINDS.items()})


def value(table, key, column=None):
    """One cell, found by the table's first column."""
    return table.filter(pl.nth(0) == key)[column or table.columns[1]].item()


def response_of(values, classes=0, events=None):
    """A response on bare arrays."""
    variable, values = Variables(["y"], {}), np.array(values, float)
    if events is not None:
        return Survival(variable, values, np.array(events, float), None, "y", 1)
    kind = TwoClasses if classes == 2 else Classes
    return kind(variable, values, pl.Series(range(classes))) if classes else Numbers(variable, values)


def concordance(truth, predictions, weights):
    return mean_concordance(Scored(truth, predictions, weights)).value


def fingerprint(formula, data, **options):
    """Equal only for the same forest."""
    forest = forestry.fit(formula, data, trees=20, **options)
    return forest._model.ensemble.predict(forest._training.predictors.codes).tolist()


def slow_goes_right(trees, tree, test, code):
    kind, payload = test & 3, test >> 2
    listed = trees.level_lists[trees.list_starts[tree] + payload :]
    if kind == LEVEL_BITS:
        return bool(int(listed[code // 32]) >> int(code % 32) & 1)
    if kind == LEVEL_LIST:
        return code in listed[1 : 1 + listed[0]]
    return kind != MISSING_LEFT if code == 0 else code > payload + kind


def slow_leaf(trees, tree, row_codes):
    """The index in `trees.leaves` that a row reaches."""
    start = trees.split_starts[tree]
    node = 0 if trees.split_starts[tree + 1] > start else -1
    while node >= 0:
        variable, test, left, right = trees.splits[start + node].tolist()
        node = right if slow_goes_right(trees, tree, test, row_codes[variable]) else left
    return start + tree + ~node


def with_signal(rng, response, n=200):
    frame = noise(rng, n, "two" if response == "survival" else response)
    if response == "survival":
        frame = frame.with_columns(time=rng.integers(1, 30, n))
    ranks = frame["time" if response == "survival" else "y"].rank()
    return frame.with_columns(signal=ranks / n + rng.normal(0, 0.2, n), constant=1)


def lasso_path(lasso, shares):
    """The penalty and the fit at each of these shares of the least penalty that lets no term in."""
    fit = lasso.first_fit
    scores = lasso.scores(fit, lasso.columns(fit.terms))
    for penalty in shares * scores.max():
        fit, scores = lasso.advance(fit, scores, penalty)
        yield penalty, fit
