import inspect
import multiprocessing
import pickle
import sys
from functools import partial

import pytest

import forestry
from forestry import ForestryError, estimators, plots

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="forks"), pytest.mark.filterwarnings("ignore:.*fork")]


def public_calls(heart, forest, path):
    """A guarded call refuses before it looks at its arguments, so any will do."""
    calls = {"datasets.load": forestry.datasets.load}
    for module in (forestry, plots):
        for name, function in inspect.getmembers(module, inspect.isfunction):
            if not name.startswith("_") and (module is forestry or function.__module__.startswith(plots.__name__)):
                parameters = inspect.signature(function).parameters.values()
                required = [None for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
                calls[f"{module.__name__}.{name}"] = partial(function, *required)
    rules = forestry.rulefit("disease ~ age + sex", heart)
    rules.save(path, training_rows=False)
    for model in (forest, rules, forestry.load(path), forestry.select("disease ~ age + sex", heart, trees=20)):
        for name, member in inspect.getmembers(type(model)):
            label = f"{type(model).__name__}.{name}"
            if not name.startswith("_") and inspect.isfunction(member):
                calls[label] = getattr(model, name)
            elif not name.startswith("_") and hasattr(member, "__get__"):
                calls[label] = partial(getattr, model, name)
    for estimator in (estimators.ForestClassifier(), estimators.RuleFitRegressor(), estimators.ForestSelector()):
        calls[f"{estimator}.fit"] = estimator.fit
    pickled = pickle.dumps(forest)
    return calls | {"pickle": partial(pickle.dumps, forest), "unpickled": lambda: pickle.loads(pickled).predict()}


def report_outcomes(calls, pipe):
    for call in calls.values():
        try:
            call()
            pipe.send("ran")
        except Exception as error:
            pipe.send("refused" if isinstance(error, ForestryError) and "'spawn'" in str(error) else repr(error))


def test_every_public_call_and_property_is_refused_in_a_forked_child(heart, heart_forest, tmp_path):
    calls = public_calls(heart, heart_forest, tmp_path / "model")
    assert {"RuleFit.rules", "Selection.selected", "forestry.select", "forestry.plots.roc"} < set(calls)
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=report_outcomes, args=(calls, sender))
    child.start()
    try:
        for name in calls:
            assert receiver.poll(30), f"{name} hangs"
            assert receiver.recv() == "refused", name
    finally:
        child.kill()
        child.join()
