"""Threads that each take whole pieces of a network's work: views, tiles, or chunks of a layer's input."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from contextvars import ContextVar
from functools import cache
from threading import Semaphore
from typing import Self, TypeVar

import torch
from threadpoolctl import ThreadpoolController

from l3fbench.methods.inference.fast_layers import FastLayers

Item = TypeVar("Item")
Result = TypeVar("Result")

# Beyond this, threads mostly wait for Python's interpreter lock.
MOST_THREADS = 8

_current: ContextVar["ThreadPool | None"] = ContextVar("pool", default=None)
_libraries = cache(ThreadpoolController)


def _init_worker() -> None:
    # All three settings are thread-local.
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    _current.set(ThreadPool())


class ThreadPool:
    """Shares independent pieces among `threads`, each of which runs PyTorch on one core.

    PyTorch's own threads synchronise after every operation and then spin, so they do not mix with NumPy's
    work. They are used only where there are too few pieces. Within `with`, the pool is the `current` one.
    """

    def __init__(self, threads: int = 1, *, fast_layers: bool = True) -> None:
        self.threads, self._layers = threads, FastLayers if fast_layers else nullcontext
        self._executor: ThreadPoolExecutor | None = None
        self._closing = ExitStack()

    @staticmethod
    def current() -> "ThreadPool | None":
        return _current.get()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], most: int = MOST_THREADS
    ) -> Iterator[Result]:
        """Apply `function` to at most `most` items at a time, and return the results in order."""
        items = list(items)
        together = min(self.threads, most, MOST_THREADS, len(items))
        # A worker that waited for other workers could wait for ever, and autocast would not reach them.
        may_share = self.current() is self and not torch.is_autocast_enabled("cpu")
        # `FastLayers` makes a thread worth about two.
        if self._executor is None or not may_share or 2 * together <= self.threads:
            return map(function, items)
        places = Semaphore(together)

        def on_worker(item: Item) -> Result:
            with places, self._layers():
                return function(item)

        return self._executor.map(on_worker, items)

    def __enter__(self) -> Self:
        self._closing.callback(_current.reset, _current.set(self))
        if self.threads == 1:
            self._closing.enter_context(self._layers())
        else:
            # Undo the workers' setting, which also becomes the default for new threads.
            self._closing.callback(torch.set_num_threads, torch.get_num_threads())
            self._closing.enter_context(_libraries().limit(limits=1, user_api="blas"))
            self._executor = ThreadPoolExecutor(min(self.threads, MOST_THREADS), initializer=_init_worker)
            self._closing.callback(self._executor.shutdown, cancel_futures=True)
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.close()
