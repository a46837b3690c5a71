"""Checks of the options that users pass."""

import functools
import inspect
import numbers
import os
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

from forestry.errors import ForestryError, suggestion

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

TASKS = ("classification", "regression")
_R_SPELLINGS = {"ntree": "trees", "num_trees": "trees", "n_estimators": "trees", "nodesize": "min_leaf"}


def known_options(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Turn an unknown keyword into a ForestryError that offers the nearest known one."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        for name in options:
            if name not in known:
                hint = suggestion(_R_SPELLINGS.get(name, name), known)
                raise ForestryError(
                    f"{function.__name__}() has no option {name!r}.{hint} It takes {', '.join(known)}."
                )
        return function(*arguments, **options)

    return checked


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and lowest <= value <= highest and value == int(value)):
        raise ForestryError(f"{name} must be a whole number from {lowest} to {highest:,}, not {value!r}.")
    return int(value)


def optional_number(name: str, value: Any, highest: int) -> int | None:
    return None if value is None else whole_number(name, value, 1, highest)


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value.lower() in choices):
        known = ", ".join(map(repr, choices))
        raise ForestryError(f"{name} must be one of {known}, not {value!r}.{suggestion(str(value), choices)}")
    return value.lower()


def task_option(task: Any) -> str | None:
    return None if task is None else one_of("task", task, TASKS)


def seed_option(seed: Any) -> int:
    return whole_number("seed", seed, 0, 2**64 - 1)


def threads_option(threads: Any) -> int:
    """By default, the cores that this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return optional_number("threads", threads, 1024) or cores or 1
