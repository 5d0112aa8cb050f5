"""Large tensors without page faults, which otherwise take a third of a network's time on a CPU."""

import ctypes
import platform
import weakref
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import prod

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_CACHE_LINE = 64
# From this size on, glibc maps each block afresh.
_LARGE_BYTES = 2**25
# Options of glibc's `mallopt`, as (number, value while a network runs, value afterwards). Those afterwards
# are the defaults, with the thresholds as high as glibc would have raised them by itself.
_MALLOC_OPTIONS = {
    "M_TRIM_THRESHOLD": (-1, 2**28, 2**26),
    "M_TOP_PAD": (-2, 2**26, 2**17),
    "M_MMAP_THRESHOLD": (-3, _LARGE_BYTES, _LARGE_BYTES),
}


# The large blocks that no tensor uses at present. Only while a network runs.
_spare: deque[NDArray[np.uint8]] | None = None


def _set_malloc_options(running: bool) -> None:
    if platform.libc_ver()[0] == "glibc":
        for option, during, afterwards in _MALLOC_OPTIONS.values():
            ctypes.CDLL(None).mallopt(option, during if running else afterwards)


@contextmanager
def reuse_memory() -> Iterator[None]:
    """Keep freed memory for the next layer. glibc keeps the small blocks, and `empty` the large ones."""
    global _spare
    _spare = deque()
    _set_malloc_options(running=True)
    try:
        yield
    finally:
        _spare = None
        _set_malloc_options(running=False)


def _block(size: int, spare: deque[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """Return a spare block of `size` bytes, or a new one. Spare blocks of other sizes are freed."""
    with suppress(IndexError):
        while True:
            if len(block := spare.pop()) == size:
                return block
    return np.empty(size, np.uint8)


def empty(shape: Sequence[int], like: Tensor, *, channels_last: bool = False) -> Tensor:
    """Return an uninitialised tensor with the type and device of `like`."""
    if channels_last:
        return empty((shape[0], *shape[2:], shape[1]), like).movedim(-1, 1)
    size, spare = prod(shape) * like.element_size(), _spare
    if size < _LARGE_BYTES or spare is None or not like.is_cpu:
        return like.new_empty(shape)
    block = _block(size + _CACHE_LINE, spare)
    start = -block.ctypes.data % _CACHE_LINE
    aligned = block[start : start + size]
    # The tensor's storage, and so every view of it, keeps `aligned` alive.
    weakref.finalize(aligned, spare.append, block)
    return torch.from_numpy(aligned).view(like.dtype).view(shape)
