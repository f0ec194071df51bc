"""Runs compiled loops on several cores. The loops release the GIL, so threads run in parallel."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Part = TypeVar("Part")
Result = TypeVar("Result")

# The fewest items that are worth a separate thread. Waking a thread takes as long as a simple loop over this many.
SMALLEST_PART = 20_000
# Work is split into this many parts per thread. Parts differ in size, and a thread that finishes early can take another
# part instead of waiting.
_PARTS_PER_THREAD = 4


def thread_count() -> int:
    """Return the environment variable PLAINFEAT_THREADS if it is an integer above 0, or else the core count."""
    asked = os.environ.get("PLAINFEAT_THREADS", "").strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_parts(function: Callable[[Part], Result], parts: Iterable[Part]) -> list[Result]:
    """Return `[function(part) for part in parts]`, computed on up to `thread_count()` threads. Calls may nest.

    >>> run_in_parts(sum, [range(3), range(3, 6)])
    [3, 12]
    """
    if len(parts := list(parts)) < 2 or (threads := thread_count()) == 1:
        return list(map(function, parts))
    return _run_on_threads(function, parts, threads)


def _run_on_threads(function: Callable[[Part], Result], parts: list[Part], threads: int) -> list[Result]:
    waiting = deque(enumerate(parts))
    results: dict[int, Result] = {}

    def work() -> None:
        try:
            while True:
                try:
                    place, part = waiting.popleft()
                except IndexError:
                    return
                results[place] = function(part)
        finally:
            waiting.clear()

    others = [_pool(os.getpid(), threads - 1).submit(work) for _ in range(min(threads, len(waiting)) - 1)]
    try:
        work()
    finally:
        # Cancel tasks that have not started: no work is left for them, and waiting could deadlock if the pool is busy.
        for other in others:
            if not other.cancel():
                other.result()
    return [results[place] for place in range(len(results))]


def even_ranges(size: int, cost: int | None = None) -> list[tuple[int, int]]:
    """Split `range(size)` into equal (start, stop) ranges, one for each thread, or fewer if there is little work.

    `cost` is the total work, in iterations of a simple loop.
    """
    worthwhile = (size if cost is None else cost) // SMALLEST_PART
    if worthwhile < 2:
        return [(0, size)]
    count = max(1, min(thread_count(), worthwhile, size))
    return list(pairwise(size * part // count for part in range(count + 1)))


def balanced_ranges(starts: NDArray[np.int64], size: int) -> list[tuple[int, int]]:
    """Split groups of items between threads. Return (start, stop) ranges of groups with similar item counts.

    `starts` has the index of each group's first item, and `size` is the total number of items.
    """
    if (threads := len(even_ranges(size))) == 1:
        return [(0, len(starts))]
    shares = np.arange(1, threads * _PARTS_PER_THREAD) * size // (threads * _PARTS_PER_THREAD)
    return list(pairwise(sorted({0, *np.searchsorted(starts, shares).tolist(), len(starts)})))


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Return one thread pool per process id, because a forked process does not inherit its parent's threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="plainfeat")
