"""Restoring one dark light field where the method is: timing the call, and checking what it returns."""

from __future__ import annotations

import ctypes
import platform
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from l3fbench.isolation.seeding import seeded

_SAMPLE_SECONDS = 0.01
# An output whose darkest hundredth, or whose median, lies below these is on the scale [-1, 1].
SIGNED_BOTTOM, SIGNED_MEDIAN = -0.15, -0.1


@dataclass
class Cost:
    seconds: float = 0.0
    # How far the process's resident memory, or on CUDA the device's, rose above its level at the start.
    # None in an environment without psutil.
    peak_mb: float | None = None
    # The GPU's kind and name, if the work used one.
    gpu: str | None = None


@contextmanager
def _resident_peak(cost: Cost) -> Iterator[None]:
    try:
        import psutil
    except ImportError:
        yield
        return
    if platform.libc_ver()[0] == "glibc":
        # Freed memory stays resident, and work that reused it would seem to need none.
        ctypes.CDLL(None).malloc_trim(0)
    process, finished = psutil.Process(), threading.Event()
    baseline = process.memory_info().rss

    def sample() -> None:
        cost.peak_mb = max(cost.peak_mb or 0.0, (process.memory_info().rss - baseline) / 1e6)

    def watch() -> None:
        while not finished.wait(_SAMPLE_SECONDS):
            sample()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()
    sample()


def _wait_for_gpu(device: str) -> Any:
    """Wait for the work that was queued on a GPU. Returns `torch.cuda` if this process uses CUDA."""
    torch = sys.modules.get("torch")
    if torch and device == "mps":
        torch.mps.synchronize()
    if torch and device != "cpu" and torch.cuda.is_initialized():
        torch.cuda.synchronize()
        return torch.cuda
    return None


@contextmanager
def measuring_cost(device: str = "cpu") -> Iterator[Cost]:
    """Measure the block's time and memory. The cost is filled in when the block ends."""
    cost, baseline = Cost(gpu="mps" if device == "mps" else None), 0
    cuda = _wait_for_gpu(device)
    if cuda:
        cuda.reset_peak_memory_stats()
        baseline = cuda.memory_allocated()
    with _resident_peak(cost):
        start = time.perf_counter()
        yield cost
        cuda = _wait_for_gpu(device)
        cost.seconds = time.perf_counter() - start
    if cuda and cuda.max_memory_allocated() > baseline:
        cost.peak_mb = (cuda.max_memory_allocated() - baseline) / 1e6
        cost.gpu = f"cuda, {cuda.get_device_name(cuda.current_device())}"


@dataclass(frozen=True)
class Request:
    """One light field to restore."""

    # The dark views, or the .npy file that holds them, and the rows and columns of views that are read.
    dark: Any
    read: tuple[slice, slice]
    # The (rows, columns) of views that the method returns, and those among them that are wanted.
    computed: tuple[int, int]
    kept: tuple[slice, slice]
    seed: int = 0
    # The .npy file to write. None returns the views instead.
    output: str | None = None
    truncate_to_8_bits: bool = False
    # The dark views are multiplied by this first.
    input_scale: float = 1.0


@dataclass
class Restoration:
    cost: Cost
    # What the method reports about the scene, such as its amplification.
    measurements: dict[str, float] = field(default_factory=dict)
    # Why the output cannot be scored.
    fault: str | None = None
    # In [0, 1], unless they were written to a file.
    views: Any = None


def _fault(output: Any, shape: tuple[int, ...], known_scale: bool) -> str | None:
    if not isinstance(output, np.ndarray):
        return f"returned a {type(output).__name__}, not a NumPy array."
    if output.shape != shape:
        return f"returned the shape {output.shape}, not {shape}."
    if output.dtype.kind != "f":
        return f"returned {output.dtype}, not floats in [0, 1]."
    if not all(np.isfinite(row).all() for row in output):
        return "returned NaN or infinity."
    if known_scale:
        return None
    # Clipping would hide another scale, and still give a score.
    bottom, median = np.percentile(output[shape[0] // 2, shape[1] // 2], (1, 50))
    if median > 4:
        return "returned values far above 1; white is 1, not 255."
    if bottom < SIGNED_BOTTOM or median < SIGNED_MEDIAN:
        return (
            "returned values far below 0; black is 0. If their range is [-1, 1], return (x + 1) / 2. If they "
            "are only noisy, clip them."
        )
    return None


def truncate_to_8_bits(views: Any) -> Any:
    """Values in [0, 1] as most scripts save them: times 255, and cut off without rounding."""
    return np.multiply(views, np.float32(255), out=np.empty(views.shape, np.uint8), casting="unsafe")


@dataclass(eq=False)
class Restorer:
    """Restores light fields with a function. `known_scale` says that it has black at 0 and white at 1."""

    function: Callable[..., Any]
    parameters: dict[str, Any]
    known_scale: bool
    device: str

    def compute(self, dark: Any) -> tuple[Any, dict[str, float]]:
        return self.function(dark, **self.parameters), {}

    def warm_up(self, dark: Any) -> None:
        """Pay what only a first call costs, before the clock starts. This never calls a user's code."""

    def restore(self, request: Request) -> Restoration:
        """Restore the request's views, clipped to [0, 1]."""
        stored = np.load(request.dark, mmap_mode="r") if isinstance(request.dark, str) else request.dark
        white = 1 if stored.dtype.kind == "f" else np.iinfo(stored.dtype).max
        # Always a copy, so that a method may write into its input.
        dark = np.divide(np.asarray(stored[request.read]), np.float32(white), dtype=np.float32, order="C")
        del stored
        if request.input_scale != 1:
            dark = np.minimum(dark * np.float32(request.input_scale), 1)
        self.warm_up(dark)
        with seeded(request.seed), measuring_cost(self.device) as cost:
            output, measurements = self.compute(dark)
        fault = _fault(output, (*request.computed, *dark.shape[2:]), self.known_scale)
        made = Restoration(cost, measurements, fault)
        if fault is None:
            del dark
            # Into a copy, since a function may keep the array that it returned.
            kept = output[request.kept]
            views = np.clip(kept, 0, 1, out=np.empty(kept.shape, np.float32))
            views = truncate_to_8_bits(views) if request.truncate_to_8_bits else views
            if request.output is None:
                made.views = views
            else:
                np.save(request.output, views)
        return made
