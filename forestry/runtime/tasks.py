"""Short tasks on a thread pool or a Dask cluster, with results in a fixed order."""

import math
import operator
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_CELLS = 2**20  # rows x columns worked on at once, to bound memory. Permutations of clusters are drawn by it.
PROGRESS_DELAY = 1.0  # seconds; shorter work shows no bar

_client: ContextVar[Any] = ContextVar("client", default=None)
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)  # set only in a pool's threads


def blocks(count: int, size: float) -> list[slice]:
    """Cut `range(count)` into slices. The size must not depend on the threads, or sums would."""
    step = max(1, int(size))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def even_size(count: int, most: float, threads: int) -> int:
    """A size of block that gives each thread the same work. Only for results that do not depend on the blocks."""
    blocks_per_thread = max(1, math.ceil(count / most / threads))
    return math.ceil(count / (threads * blocks_per_thread))


def run_tasks(task: Callable[[Item], Result], items: Sequence[Item], threads: int, label: str) -> Iterator[Result]:
    """Yield `task(item)` in the order of `items`."""
    results = _in_turn(task, items) if threads == 1 or len(items) == 1 else _pooled(task, items, threads)
    return _with_progress(results, len(items), label)


def run_refits(task: Callable[[Item], Result], items: Sequence[Item], threads: int, label: str) -> Iterator[Result]:
    """As `run_tasks`, for tasks long enough to send to a cluster if there is one."""
    if _client.get() is None:
        return run_tasks(task, items, threads, label)
    return _with_progress(_remote(task, items, _client.get()), len(items), label)


@contextmanager
def on_cluster(client: Any) -> Iterator[None]:
    token = _client.set(client)
    try:
        yield
    finally:
        _client.reset(token)


def stop_if_abandoned() -> None:
    """Long tasks call this now and then, so that they end soon after Ctrl-C."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise CancelledError


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _with_progress(results: Iterator[Result], count: int, label: str) -> Iterator[Result]:
    if _is_watched() and _stop.get() is None:  # a task's own tasks stay quiet
        return iter(tqdm(results, label, count, leave=False, delay=PROGRESS_DELAY, unit="step", ascii=True))
    return results


def _in_turn(task: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    for item in items:
        stop_if_abandoned()
        yield task(item)


def _pooled(task: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    stop = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=_stop.set, initargs=(stop,))
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > 2 * threads:  # so that results do not pile up in memory
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stop.set()
        pool.shutdown(wait=False, cancel_futures=True)


def _remote(task: Callable[[Item], Result], items: Sequence[Item], client: Any) -> Iterator[Result]:
    import cloudpickle

    # The task holds the data. As the result of a job of its own, it reaches each worker once, and outlives any.
    shared = client.submit(cloudpickle.loads, cloudpickle.dumps(task), pure=False)
    futures = client.map(operator.call, [shared] * len(items), list(items), pure=False)
    try:
        yield from (future.result() for future in futures)
    finally:
        client.cancel([shared, *futures])
