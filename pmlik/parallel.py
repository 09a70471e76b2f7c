"""Spreading NumPy work, which releases the interpreter lock, over the machine's cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

CHUNK = 49_152  # array entries at a time, so that a kernel's temporaries stay in the L2 cache
THREAD_CHUNK = 2 * CHUNK  # for many short operations, between which threads queue for the interpreter lock
_LARGE_MATRIX = 300  # the order from which BLAS keeps its threads
_state = threading.local()
_controller = cache(ThreadpoolController)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(count: int, width: int, entries: int = CHUNK) -> list[slice]:
    """Slices of ``count`` items, each of ``width`` array entries, that hold about ``entries``."""
    step = max(entries // max(width, 1), 1)
    return [slice(start, start + step) for start in range(0, count, step)]


def serial_blas(size: int = 0) -> AbstractContextManager[Any]:
    """BLAS's own threads only slow down small matrices, and they compete with ours."""
    return _controller().limit(limits=1, user_api="blas") if size < _LARGE_MATRIX else nullcontext()


def _enter_worker() -> None:
    _state.is_worker = True
    np.seterr(all="ignore")  # densities are probed where they overflow, and callers check the results


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Keyed by process, as threads do not survive a fork."""
    return ThreadPoolExecutor(cores(), "pmlik", _enter_worker)


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T], worthwhile: bool = True) -> list[R]:
    """``function`` of each item, in order, with floating-point warnings off."""
    items = list(items)
    if len(items) < 2 or not worthwhile or getattr(_state, "is_worker", False):
        with np.errstate(all="ignore"):
            return [function(item) for item in items]
    with serial_blas():
        return list(_pool(os.getpid()).map(function, items))


def run_all[R](function: Callable[..., R], tasks: Iterable[tuple[Any, ...]], executor: Any = None) -> Iterator[R]:
    """Results in order, from here or from any executor with ``submit``, such as a Dask client."""
    if executor is None:
        yield from (function(*task) for task in tasks)
        return
    futures = [executor.submit(function, *task) for task in tasks]
    try:
        yield from (future.result() for future in futures)
    finally:
        for future in futures:
            future.cancel()
