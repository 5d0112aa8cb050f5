"""Threads that each take whole pieces of a network's work: views, tiles, or chunks of a layer's input."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from contextvars import ContextVar
from functools import cache
from math import ceil
from threading import Lock, Semaphore
from typing import Self, TypeVar

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from l3fbench.methods.inference.fast_layers import FastLayers
from l3fbench.methods.inference.memory import empty

# Values of the largest input in one chunk.
CPU_CHUNK_VALUES = 2**20
ACCELERATOR_CHUNK_VALUES = 2**26
# Margins are computed twice, so a chunk that has them is at least this long.
_LEAST_WITH_MARGINS = 32


def in_chunks(function: Callable[..., Tensor], *inputs: Tensor, dim: int = 0, margin: int = 0) -> Tensor:
    """Compute `function(*inputs)` in chunks along `dim`. No output may depend on inputs beyond `margin`.

    Outside a `Runner` the input is taken whole: in training, autograd would keep every chunk's layers anyway.
    """
    pool, length = _current.get(), inputs[0].shape[dim]
    values = CPU_CHUNK_VALUES if inputs[0].is_cpu else ACCELERATOR_CHUNK_VALUES
    count = ceil(max(each.numel() for each in inputs) / values)
    size = max(ceil(length / count), _LEAST_WITH_MARGINS - 2 * margin if margin else 1)
    if pool is None or size >= length:
        return function(*inputs)
    results: list[Tensor] = []
    allocating = Lock()

    def compute(start: int) -> None:
        first, stop = max(0, start - margin), min(length, start + size)
        part = function(*(each.narrow(dim, first, min(length, stop + margin) - first) for each in inputs))
        with allocating:
            if not results:
                shape = (*part.shape[:dim], length, *part.shape[dim + 1 :])
                results.append(empty(shape, part, channels_last=part.ndim == 4 and part.stride(1) == 1))
        results[0].narrow(dim, start, stop - start).copy_(part.narrow(dim, start - first, stop - start))

    list(pool.map(compute, range(0, length, size)))
    return results[0]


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
    work. They are used only where there are too few pieces. Within `with`, `in_chunks` uses this pool.
    """

    def __init__(self, threads: int = 1, *, fast_layers: bool = True) -> None:
        self.threads, self._layers = threads, FastLayers if fast_layers else nullcontext
        self._executor: ThreadPoolExecutor | None = None
        self._closing = ExitStack()

    def map(
        self, function: Callable[[Item], Result], items: Iterable[Item], most: int = MOST_THREADS
    ) -> Iterator[Result]:
        """Apply `function` to at most `most` items at a time, and return the results in order."""
        items = list(items)
        together = min(self.threads, most, MOST_THREADS, len(items))
        # A worker that waited for other workers could wait for ever, and autocast would not reach them.
        may_share = _current.get() is self and not torch.is_autocast_enabled("cpu")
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
