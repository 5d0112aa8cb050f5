"""Spreading work over the cores that OpenCV has been given, which in a worker are only its share."""

import ast
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

import cv2

from l3fbench.progress import track

Item = TypeVar("Item")
Result = TypeVar("Result")

# Where each thread holds working copies of a view, more than this only wait for memory.
_MOST_THREADS = 8

if sys.version_info < (3, 11, 8):
    # Two threads that parse at once, as NumPy does with each file's header, can raise a SystemError there.
    _parse, _parsing = ast.parse, threading.RLock()

    def _parse_in_turn(*arguments: Any, **keywords: Any) -> Any:
        with _parsing:
            return _parse(*arguments, **keywords)

    ast.parse = _parse_in_turn


def thread_count(most: int) -> int:
    return max(1, min(cv2.getNumThreads(), most))


def threaded(
    function: Callable[[Item], Result], items: Iterable[Item], *, most: int = _MOST_THREADS
) -> Iterator[Result]:
    """Yield `function` of each item in order, so that neither a sum nor an error depends on the threads."""
    with ThreadPoolExecutor(count := thread_count(most)) as pool:
        yield from (pool.map if count > 1 else map)(function, items)


def run_each(
    work: Callable[[Item], Result], items: Sequence[Item], description: str, *, most: int
) -> list[Result]:
    """Return `work` of each item, under a progress bar."""
    with closing(track(items, description)) as steps:
        return [result for _, result in zip(steps, threaded(work, items, most=most), strict=True)]
