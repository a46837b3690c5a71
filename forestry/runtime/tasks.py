"""Short tasks on a thread pool, with results in a fixed order."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
Result = TypeVar("Result")

PROGRESS_DELAY = 1.0  # seconds; shorter work shows no bar
_WORKER = "forestry"


def blocks(count: int, size: float) -> list[slice]:
    """Cut `range(count)` into slices. The size must not depend on the threads, or sums would."""
    step = max(1, int(size))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def run_tasks(task: Callable[[Item], Result], items: Sequence[Item], threads: int, label: str) -> Iterator[Result]:
    """Yield `task(item)` in the order of `items`, with a progress bar if someone is watching."""
    results = map(task, items) if threads == 1 or len(items) == 1 else _pooled(task, items, threads)
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if watched and not threading.current_thread().name.startswith(_WORKER):  # a task's own tasks stay quiet
        return iter(tqdm(results, label, len(items), leave=False, delay=PROGRESS_DELAY, unit="step"))
    return results


def _pooled(task: Callable[[Item], Result], items: Sequence[Item], threads: int) -> Iterator[Result]:
    # Only a few tasks are queued at once: that bounds both memory and the wait after Ctrl-C.
    pool = ThreadPoolExecutor(threads, _WORKER)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(task, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
