"""Checks of the options that users pass."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from numbers import Real
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from forestry.errors import SLIP, ForestryError, suggestion
from forestry.runtime.forks import refused_after_fork
from forestry.runtime.kernels import Array
from forestry.runtime.resources import usable_cores

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Choice = TypeVar("Choice")

# What R and scikit-learn call forestry's options and their values.
_OTHER_SPELLINGS = {
    "trees": "ntree ntrees num_trees n_estimators n_trees",
    "candidates": "ntrees n_estimators",
    "mtry": "max_features",
    "min_leaf": "nodesize min_node_size min_bucket minbucket min_samples_leaf",
    "max_depth": "maxdepth",
    "max_conditions": "maxdepth max_depth",
    "max_terms": "max_rules",
    "learning_rate": "learnrate",
    "force": "confirmatory",
    "terms": "type",
    "measure": "type",
    "split": "criterion splitrule",
    "sample_share": "max_samples sample_fraction sampfrac sampsize subsample",
    "replace": "bootstrap",
    "balance": "class_weight class_weights classwt",
    "weights": "sample_weight case_weights",
    "clusters": "groups id",
    "seed": "random_state",
    "threads": "n_jobs num_threads nthread cores",
    "data": "newdata new_data x",
    "level": "conf_level",
    "scaled": "scale",
    "impurity": "gini mdi gain meandecreasegini incnodepurity",
    "corrected_impurity": "impurity_corrected air",
    "permutation": "mda accuracy meandecreaseaccuracy %incmse permute",
    "shapley": "shap",
    "variance": "squared_error mse",
    "entropy": "log_loss",
    "bh": "fdr fdr_bh",
    "binomial": "logistic",
}
_ADVICE = {
    "type": "There is a method for each: predict, predict_proba, predict_quantiles and predict_survival.",
    "probability": "Call predict_proba() on the model.",
    "importance": "Call importance() on the model.",
    "conditional": "Call importance('conditional') or significance('conditional').",
    "oob_score": "performance() is out of bag.",
    "oob": "Without data, predict() is out of bag.",
    "na_action": "No row is dropped for a missing predictor.",
    "subset": "Filter the data first.",
    **dict.fromkeys("xy", "Write fit('y ~ .', data), or use forestry.estimators for fit(X, y)."),
}


def known_options(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Turn an unknown keyword into a ForestryError that offers the nearest known one; and refuse a forked child."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        check_call(function.__name__, options, known)
        return function(*arguments, **options)

    return refused_after_fork(checked)


def check_call(function: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            hint = _hint(name, known)
            raise ForestryError(f"{function}() has no option {name!r}.{hint} It takes {', '.join(known)}.")


def _hint(word: str, known: Collection[str]) -> str:
    folded = word.lower().replace(".", "_")
    for own, others in _OTHER_SPELLINGS.items():
        if own in known and folded in others.split():
            return f" Did you mean {own!r}?"
    return f" {_ADVICE[folded]}" if folded in _ADVICE else suggestion(word, known, SLIP)


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    if not (is_number(value) and lowest <= value <= highest and value == int(value)):
        raise ForestryError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}.")
    return int(value)


def optional_number(name: str, value: Any, highest: int) -> int | None:
    return None if value is None else whole_number(name, value, 1, highest)


def share(name: str, value: Any, whole_allowed: bool = False) -> float:
    if not (is_number(value) and (0 < value < 1 or (whole_allowed and value == 1))):
        raise ForestryError(f"{name} must be above 0 and {'at most' if whole_allowed else 'below'} 1, not {value!r}.")
    return float(value)


def optional_share(name: str, value: Any, whole_allowed: bool = False) -> float | None:
    return None if value is None else share(name, value, whole_allowed)


def numbers(name: str, values: Any, lowest: float, highest: float) -> Array:
    """One number or several, without repeats."""
    listed = several(name, [values] if is_number(values) else values, of=Real)
    if not (listed and all(is_number(value) and lowest <= value <= highest for value in listed)):
        raise ForestryError(f"{name} must lie from {lowest} to {highest}, unlike {values!r:.80}.")
    return np.array(list(dict.fromkeys(listed)), float)


def several(name: str, values: Any, of: type = str) -> list:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not all(isinstance(value, of) for value in listed):
        raise ForestryError(f"{name} must be {'text' if of is str else 'numeric'}, unlike {values!r:.80}.")
    return listed


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ForestryError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def one_of(name: str, value: Choice, choices: Collection[str]) -> Choice:
    if not (isinstance(value, str) and value.lower() in choices):
        known = ", ".join(map(repr, choices))
        raise ForestryError(f"{name} must be one of {known}, not {value!r}.{_hint(str(value), choices)}")
    return cast(Choice, value.lower())


def seed_option(seed: Any) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def threads_option(threads: Any) -> int:
    """By default, the cores that this process may use."""
    return optional_number("threads", threads, 1024) or usable_cores()


def client_option(client: Any) -> Any:
    if not (client is None or hasattr(client, "scheduler_info")):
        raise ForestryError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
    return client
