"""What this process may use, which in a container or a batch job is less than the machine has."""

import functools

import psutil


def usable_cores() -> int:
    import joblib

    return int(joblib.cpu_count())


@functools.cache
def usable_memory() -> int:
    """In bytes."""
    import proclimits

    budget = proclimits.get_memory_budget()
    return int(budget.limit if budget else psutil.virtual_memory().total)
