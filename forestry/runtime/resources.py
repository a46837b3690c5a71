"""What this process may use, which in a container or a batch job is less than the machine has."""

import functools
import importlib
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import psutil
from threadpoolctl import ThreadpoolController

_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0


def usable_cores() -> int:
    import joblib

    return int(joblib.cpu_count())


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. More would change the order of sums, and fight our own threads for the cores.

    The limit is the whole process's, so of calls that overlap, the first sets it and the last lifts it.
    """
    global _blas_users
    with _blas_lock:
        if _blas_users == 0:
            _blas_limit.enter_context(_thread_pools().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if _blas_users == 0:
                _blas_limit.close()


def one_openmp_thread(library: str) -> AbstractContextManager:
    """Limit a library's OpenMP loops to one thread, as for BLAS. This limit is the calling thread's own."""
    return _thread_pools(library).limit(limits=1, user_api="openmp")


@functools.cache
def _thread_pools(library: str = "scipy.linalg") -> ThreadpoolController:
    """The thread pools that are there once the library is loaded. Finding them takes milliseconds."""
    importlib.import_module(library)
    return ThreadpoolController()


@functools.cache
def usable_memory() -> int:
    """The memory that this process may use, in bytes."""
    import proclimits

    budget = proclimits.get_memory_budget()
    return int(budget.limit if budget else psutil.virtual_memory().total)
