"""Split inference into batches and tiles that fit in memory, and run them on a device or thread pool."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor

from l3fbench import progress
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import LightField
from l3fbench.methods.inference.devices import UntintedConvolutions, is_out_of_memory
from l3fbench.methods.inference.memory import reusing_memory
from l3fbench.methods.inference.thread_pool import ThreadPool

log = logging.getLogger(__name__)

# Working memory in bytes: for each thread of a CPU, for all of them together, and for a GPU.
CPU_MEMORY = 350_000_000
ALL_THREADS_MEMORY = 2_000_000_000
ACCELERATOR_MEMORY = 4_000_000_000
# A CPU gains nothing from batches that no longer fit its cache.
CPU_BATCH_MEMORY = 32_000_000


@dataclass(frozen=True)
class TileSpec:
    """The properties of a network that determine its batch and tile sizes; see `spec.Network`."""

    multiple: int = 1
    receptive_radius: int | None = None
    floats_per_pixel: int | None = None

    def padded(self, length: int) -> int:
        return length + -length % self.multiple


@dataclass(frozen=True)
class Span:
    """A tile's extent along one axis: the pixels that it reads, and those where its output is exact."""

    read: slice
    kept: slice

    @property
    def inner(self) -> slice:
        """`kept`, relative to the start of `read`."""
        return slice(self.kept.start - self.read.start, self.kept.stop - self.read.start)


@dataclass(frozen=True)
class Tile:
    """A tile of a batch of images. Where it reads past the bottom or the right, the edge is repeated."""

    items: slice
    y: Span
    x: Span

    @property
    def size(self) -> tuple[int, int]:
        return self.y.read.stop - self.y.read.start, self.x.read.stop - self.x.read.start


def _spans(length: int, count: int, tile_spec: TileSpec) -> list[Span]:
    """Split an axis. Tiles start at multiples of `multiple`, so strided layers sample as if untiled."""
    margin, step = tile_spec.padded(tile_spec.receptive_radius or 0), tile_spec.padded(ceil(length / count))
    return [
        Span(
            slice(max(0, start - margin), min(tile_spec.padded(length), start + step + margin)),
            slice(start, min(length, start + step)),
        )
        for start in range(0, length, step)
    ]


def plan_tiles(size: tuple[int, int], tile_spec: TileSpec, pixels: int) -> list[tuple[Span, Span]]:
    """Return the (y, x) spans of the cheapest tiling with at most `pixels` pixels per tile.

    If no tiling fits, return the one with the smallest tiles.
    """

    def choices(length: int) -> Iterator[tuple[int, int, list[Span]]]:
        # Tiles narrower than the receptive radius would be nearly all margin.
        most = (
            1
            if tile_spec.receptive_radius is None
            else ceil(length / max(tile_spec.receptive_radius, tile_spec.multiple, 16))
        )
        for count in range(1, most + 1):
            spans = _spans(length, count, tile_spec)
            lengths = [span.read.stop - span.read.start for span in spans]
            yield max(lengths), sum(lengths), spans

    across = list(choices(size[1]))
    _, down, along = min(
        (
            ((max(pixels, tallest * widest), heights * widths), ys, xs)
            for tallest, heights, ys in choices(size[0])
            for widest, widths, xs in across
        ),
        key=lambda choice: choice[0],
    )
    return [(y, x) for y in down for x in along]


@dataclass
class Runner:
    """Runs a function over a light field on one device, in batches and tiles that fit in `memory`."""

    device: torch.device
    dtype: torch.dtype = torch.float32
    # In bytes. Halved after each out-of-memory error.
    memory: int = CPU_MEMORY
    workers: ThreadPool = field(default_factory=ThreadPool)
    # The mode for convolutions under bf16. A user's network runs on PyTorch's own layers, and has none.
    untinted: UntintedConvolutions | None = field(default_factory=UntintedConvolutions)

    @classmethod
    @contextmanager
    def on(
        cls, device: torch.device, dtype: torch.dtype, *, built_in: bool = True, thread_safe: bool = True
    ) -> Iterator["Runner"]:
        """Yield a runner with the default memory limit for `device`.

        On a CPU, the threads share out the work if the network is `thread_safe`, and a `built_in` one gets
        the faster layers.
        """
        on_cpu, workers = device.type == "cpu", ThreadPool()
        with ExitStack() as stack:
            if thread_safe:
                threads = torch.get_num_threads() if on_cpu else 1
                workers = stack.enter_context(ThreadPool(threads, fast_layers=built_in and on_cpu))
            if on_cpu:
                stack.enter_context(reusing_memory())
            memory = CPU_MEMORY if on_cpu else ACCELERATOR_MEMORY
            yield cls(device, dtype, memory, workers, UntintedConvolutions() if built_in else None)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        in_bf16 = self.dtype == torch.bfloat16
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=in_bf16),
            self.untinted if in_bf16 and self.untinted else nullcontext(),
        ):
            yield

    def send(self, images: Sequence[LightField], tile: Tile) -> Tensor:
        """Crop `tile` from each (..., y, x, channel) image and stack the crops on the device as float32."""
        tiles = [image[..., tile.y.read, tile.x.read, :] for image in images]
        *outer, height, width, channels = tiles[0].shape
        pinned = self.device.type == "cuda"
        shape = (len(tiles), *outer, *tile.size, channels)
        staged = torch.empty(shape, dtype=torch.float32, pin_memory=pinned)
        values = staged.numpy()
        np.stack(tiles, out=values[..., :height, :width, :])
        values[..., height:, :width, :] = values[..., height - 1 : height, :width, :]
        values[..., width:, :] = values[..., width - 1 : width, :]
        return staged.to(self.device, non_blocking=pinned)

    def fill(
        self,
        out: LightField,
        tile_spec: TileSpec,
        compute: Callable[..., Tensor],
        prepare: Callable[[Tile], tuple[Tensor, ...]] | None = None,
    ) -> None:
        """Fill `out`, (item, ..., y, x, channel), with `compute(tile)`, which has the same axes.

        What `prepare` makes of a tile of all items is passed to `compute` after each of its batches.
        """
        failed = None
        while self.memory:
            plan = batch, tiles = self._plan(len(out), (out.shape[-3], out.shape[-2]), tile_spec)
            batches = [slice(start, min(start + batch, len(out))) for start in range(0, len(out), batch)]
            try:
                if plan != failed:
                    with progress.bar("Restoring", len(tiles) * len(batches)) as advance:
                        for places in [[each] for each in tiles] if prepare else [tiles]:
                            shared = prepare(Tile(slice(len(out)), *places[0])) if prepare else ()
                            pieces = [Tile(items, *place) for place, items in product(places, batches)]
                            store = partial(self._store, out, compute, shared)
                            for _ in self.workers.map(store, pieces, self._together(pieces, tile_spec)):
                                advance()
                    return
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                log.info("Device %s ran out of memory; trying smaller batches.", self.device)
            failed = plan
            self.memory //= 2
        raise L3FBenchError(
            f"Device {self.device} is out of memory even for the least that this network can take at once. "
            "Free its memory, or use --device cpu."
        )

    def map_views(
        self, function: Callable[[Tensor], Tensor], dark: LightField, tile_spec: TileSpec
    ) -> LightField:
        """Apply `function`, which takes channels-last (N, 3, H, W) images, to every view of `dark`."""
        restored = np.empty(dark.shape, np.float32)
        views = [view for row in dark for view in row]

        def compute(tile: Tile) -> Tensor:
            return function(self.send(views[tile.items], tile).movedim(-1, -3)).movedim(-3, -1)

        self.fill(restored.reshape(-1, *dark.shape[2:]), tile_spec, compute)
        return restored

    def _store(
        self, out: LightField, compute: Callable[..., Tensor], shared: tuple[Tensor, ...], tile: Tile
    ) -> None:
        exact = compute(tile, *shared)[..., tile.y.inner, tile.x.inner, :]
        out[tile.items, ..., tile.y.kept, tile.x.kept, :] = self._fetch(exact)

    def _together(self, pieces: list[Tile], tile_spec: TileSpec) -> int:
        """How many of these may be computed at once."""
        if tile_spec.floats_per_pixel is None:
            return ALL_THREADS_MEMORY // self.memory
        pixels = max((each.items.stop - each.items.start) * prod(each.size) for each in pieces)
        return ALL_THREADS_MEMORY // (4 * tile_spec.floats_per_pixel * pixels)

    def _plan(
        self, count: int, size: tuple[int, int], tile_spec: TileSpec
    ) -> tuple[int, list[tuple[Span, Span]]]:
        if tile_spec.floats_per_pixel is None:
            return 1, plan_tiles(size, TileSpec(tile_spec.multiple), 0)
        pixel_bytes = 4 * tile_spec.floats_per_pixel
        for_batches = min(self.memory, CPU_BATCH_MEMORY) if self.device.type == "cpu" else self.memory
        batch = for_batches // (pixel_bytes * tile_spec.padded(size[0]) * tile_spec.padded(size[1]))
        return min(count, max(1, batch)), plan_tiles(size, tile_spec, self.memory // pixel_bytes)

    def _fetch(self, tile: Tensor) -> np.ndarray:
        if self.device.type == "cuda":
            return torch.empty(tile.shape, dtype=torch.float32, pin_memory=True).copy_(tile).numpy()
        return tile.float().cpu().numpy()
