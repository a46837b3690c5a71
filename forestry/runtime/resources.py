"""What this process may use, which in a container or a batch job is less than the machine has."""

import functools
from contextlib import AbstractContextManager

import psutil
from threadpoolctl import ThreadpoolController


def usable_cores() -> int:
    import joblib

    return int(joblib.cpu_count())


def one_blas_thread() -> AbstractContextManager:
    """More would change the order of sums, and fight our own threads for the cores."""
    return _thread_pools().limit(limits=1, user_api="blas")


_thread_pools = functools.cache(ThreadpoolController)  # finding them takes milliseconds


@functools.cache
def usable_memory() -> int:
    """In bytes."""
    import proclimits

    budget = proclimits.get_memory_budget()
    return int(budget.limit if budget else psutil.virtual_memory().total)
