import doctest
import inspect
import re
from typing import get_args

import matplotlib.pyplot as plt
import polars as pl
import pytest

import forestry
from forestry import plots
from forestry.api import choices
from forestry.export.model_sql import DIALECTS
from forestry.regression.names import FAMILIES
from forestry.statistics.adjustment import ADJUSTMENTS
from forestry.statistics.importance.measures import MEASURES
from forestry.statistics.selection.methods import METHODS
from forestry.statistics.significance.methods import TESTS

MODELS = forestry.Forest, forestry.RuleFit, forestry.Tree, forestry.Selection, forestry.TreatmentEffect


def public_calls():
    found = [(name, getattr(forestry, name)) for name in forestry.__all__]
    found += [member for model in MODELS for member in inspect.getmembers(model)]
    for module in (plots, forestry.datasets):
        found += [item for item in vars(module).items() if inspect.getmodule(item[1]) is module]
    calls = (call for name, call in found if inspect.isfunction(call) and not name.startswith("_"))
    return {f"{call.__module__}.{call.__qualname__}": call for call in calls}


CALLS = public_calls()


@pytest.mark.parametrize("name", CALLS)
def test_help_names_every_argument_and_what_is_returned(name):
    text = inspect.getdoc(CALLS[name])
    if "not listed are as for `fit`" in text:
        text += inspect.getdoc(forestry.fit)
    arguments = set(inspect.signature(CALLS[name]).parameters) - {"self", "forest_options"}
    assert arguments <= set(re.findall(r"^    (\w+): ", text, re.MULTILINE))
    assert "Returns:" in text


@pytest.mark.docs
@pytest.mark.parametrize("name", [*CALLS, "forestry"])
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"forestry": forestry, "plots": plots, "pl": pl}
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(CALLS.get(name, forestry)), names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    plt.close("all")
    assert attempted
    assert not failed


@pytest.mark.parametrize(
    ("typed", "known", "call"),
    [
        (choices.Measure, MEASURES, forestry.Forest.importance),
        (choices.Test, TESTS, forestry.Forest.significance),
        (choices.Adjustment, [*ADJUSTMENTS, "maxt"], forestry.Forest.significance),
        (choices.SelectionMethod, METHODS, forestry.select),
        (choices.Family, FAMILIES, forestry.rulefit),
        (choices.Dialect, DIALECTS, forestry.RuleFit.to_sql),
    ],
)
def test_every_choice_is_typed_and_named(typed, known, call):
    assert set(get_args(typed)) == set(known)
    assert [name for name in known if f'"{name}"' not in call.__doc__] == []
