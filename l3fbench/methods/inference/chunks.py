"""Run a part of a network on chunks of its input that fit in the cache, with a thread on each."""

from collections.abc import Callable
from math import ceil
from threading import Lock

from torch import Tensor

from l3fbench.methods.inference.memory import empty
from l3fbench.methods.inference.thread_pool import ThreadPool

# Values of the largest input in one chunk.
CPU_CHUNK_VALUES = 2**20
ACCELERATOR_CHUNK_VALUES = 2**26
# Margins are computed twice, so a chunk that has them is at least this long.
_LEAST_WITH_MARGINS = 32


def in_chunks(function: Callable[..., Tensor], *inputs: Tensor, dim: int = 0, margin: int = 0) -> Tensor:
    """Compute `function(*inputs)` in chunks along `dim`. No output may depend on inputs beyond `margin`.

    Outside a `Runner` the input is taken whole: in training, autograd would keep every chunk's layers anyway.
    """
    pool, length = ThreadPool.current(), inputs[0].shape[dim]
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
