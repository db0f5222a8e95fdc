"""How many of the processor's cores may be used, and work that is spread over them."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from itertools import groupby
from typing import TypeVar

Item = TypeVar("Item")
Done = TypeVar("Done")


def allowed_cores() -> int:
    """As OMP_NUM_THREADS asks, or else those that the system gives this process."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(
    work: Callable[[Item], Done], items: Iterable[Item], threads: int = 1
) -> Generator[Done, None, None]:
    """`map` in other threads, which stay two items ahead each and share the caller's notices."""
    pool = ThreadPoolExecutor(max_workers=threads)
    pending: deque[Future[Done]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def map_small_ahead(
    work: Callable[[Item], Done],
    items: Iterable[Item],
    is_small: Callable[[Item], bool],
    threads: int,
) -> Generator[Done, None, None]:
    """`map_ahead` for small items. A large one fills the cores by itself, so it goes alone."""
    for are_small, alike in groupby(items, is_small):
        if are_small:
            yield from map_ahead(work, alike, threads)
        else:
            yield from map(work, alike)
