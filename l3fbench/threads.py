"""Spreading work over the cores that OpenCV has been given, which in a worker are only its share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2
from joblib import Parallel, delayed

from l3fbench.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Where each thread holds working copies of a view, more than this only wait for memory.
_MOST_THREADS = 8


def thread_count(most: int) -> int:
    return max(1, min(cv2.getNumThreads(), most))


def threaded(
    function: Callable[[Item], Result], items: Iterable[Item], *, most: int = _MOST_THREADS
) -> Iterator[Result]:
    """`function` of each item, in order, so that sums do not depend on the number of threads."""
    pool = Parallel(thread_count(most), backend="threading", return_as="generator")
    return pool(map(delayed(function), items))


def run_each(
    work: Callable[[Item], Result], items: Sequence[Item], description: str, *, most: int
) -> list[Result]:
    """Return `work` of each item, under a progress bar. Of several errors, the first item's is raised."""
    pool = ThreadPoolExecutor(thread_count(most))
    try:
        futures = [pool.submit(work, item) for item in items]
        return [future.result() for future in track(futures, description)]
    finally:
        pool.shutdown(cancel_futures=True)
