"""Tests of each variable, by name."""

from collections.abc import Callable
from typing import NamedTuple

from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.significance import altmann, auto, breiman, column, conditional, janitza, shadow, subsample
from forestry.statistics.significance.request import Request, Verdict


class Test(NamedTuple):
    run: Callable[[Request], Verdict]
    null: str
    measures: tuple[str, ...] = tuple(MEASURES)  # those that it suits; the first is its default
    permutes_rows: bool = True  # then weights are not respected
    refits: bool = True
    adjusts: bool = False  # does it honour covariates?
    takes_groups: bool = False


_UNRELATED = "the variable is unrelated to {response} and to the other predictors"
_CENTRED = tuple(name for name, measure in MEASURES.items() if measure.centred)

TESTS = {
    "auto": Test(
        auto.auto_test, _UNRELATED, ("permutation",), permutes_rows=False, refits=False, adjusts=True, takes_groups=True
    ),
    "conditional": Test(
        conditional.conditional_test,
        "the variable adds nothing to what the other predictors tell of {response}",
        ("permutation",),
        permutes_rows=False,
        refits=False,
        adjusts=True,
        takes_groups=True,
    ),
    "shadow": Test(shadow.shadow_test, _UNRELATED),
    "altmann": Test(altmann.altmann_test, "{response} is unrelated to every predictor"),
    "column": Test(column.column_test, _UNRELATED),
    "janitza": Test(
        janitza.janitza_test,
        "the variable's importance comes from one law, symmetric about 0",
        ("holdout", "corrected_impurity"),
        permutes_rows=False,
    ),
    "subsample": Test(
        subsample.subsample_test,
        "the variable's expected importance is 0 or less",
        _CENTRED,
        permutes_rows=False,
        adjusts=True,
    ),
    "z": Test(
        breiman.z_test,
        "with endless trees on these very rows, the importance is 0 or less. This is not a valid test",
        ("permutation",),
        permutes_rows=False,
        refits=False,
    ),
}
