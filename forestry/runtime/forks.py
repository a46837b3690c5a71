"""A forked child inherits polars' thread pool without its threads, and would wait on it for ever."""

import os
from contextlib import suppress
from pathlib import Path

_state = {"polars_started": False, "orphaned": False}


def polars_is_orphaned() -> bool:
    return _state["orphaned"]


def _before_fork() -> None:
    for name in Path("/proc/self/task").glob("*/comm"):  # only Linux forks by default
        with suppress(OSError):  # that thread has ended
            _state["polars_started"] |= name.read_bytes() == b"polars-0\n"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=lambda: _state.update(orphaned=_state["polars_started"]))
