"""A forked child inherits polars' thread pool without its threads, and would wait on it for ever. So it is refused."""

import functools
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from forestry.errors import ForestryError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_polars_started = False
_polars_is_orphaned = False


def is_forked() -> bool:
    return _polars_is_orphaned


def refused_after_fork(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function refuse to run in a forked child, and name a lack of memory. Every public function has it."""

    @functools.wraps(function)
    def guarded(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        if _polars_is_orphaned:
            raise ForestryError("polars cannot work in a forked process. Use multiprocessing.get_context('spawn').")
        try:
            return function(*arguments, **options)
        except MemoryError as error:
            advice = "Use fewer rows, variables or trees, or threads=1."
            raise ForestryError(f"{function.__name__}() ran out of memory: {error}. {advice}") from None

    return guarded


class RefusedAfterFork:
    """For every public class: each public method and property that a subclass defines is guarded, as is its repr."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, member in list(vars(cls).items()):
            if name.startswith("_") and name != "__repr__":
                continue
            if isinstance(member, property) and member.fget:
                setattr(cls, name, member.getter(refused_after_fork(member.fget)))
            elif isinstance(member, functools.cached_property):
                member.func = refused_after_fork(member.func)
            elif inspect.isfunction(member):
                setattr(cls, name, refused_after_fork(member))


def _before_fork() -> None:
    global _polars_started
    for thread_name in Path("/proc/self/task").glob("*/comm"):  # only Linux forks by default
        with suppress(OSError):  # that thread has ended
            _polars_started |= thread_name.read_bytes() == b"polars-0\n"


def _in_child() -> None:
    global _polars_is_orphaned
    _polars_is_orphaned = _polars_started


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
