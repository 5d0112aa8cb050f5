"""Split inference into batches and tiles that fit in memory, and run them on a device or thread pool."""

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
from l3fbench.lightfield import Image, LightField
from l3fbench.methods.inference.devices import UntintedConvolutions, is_out_of_memory
from l3fbench.methods.inference.memory import reuse_memory
from l3fbench.methods.inference.thread_pool import ThreadPool
from l3fbench.progress import log

# Working memory in bytes: for each thread of a CPU, for all of them together, and for a GPU.
CPU_MEMORY = 350_000_000
ALL_THREADS_MEMORY = 2_000_000_000
ACCELERATOR_MEMORY = 4_000_000_000
# A CPU gains nothing from batches that no longer fit its cache.
CPU_BATCH_MEMORY = 32_000_000

# The restored window, and the network's measurements.
Restored = tuple[LightField, dict[str, float]]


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

    def own_part(self, stride: int, multiple: int) -> tuple[slice, slice]:
        """Return where the kept pixels lie in a feature map with this stride, including any padding."""
        y, x = (
            slice(span.inner.start // stride, ceil(span.inner.stop / multiple) * multiple // stride)
            for span in (self.y, self.x)
        )
        return y, x


@dataclass(frozen=True)
class TileSpec:
    """The properties of a network that determine its batch and tile sizes; see `spec.Network`."""

    multiple: int = 1
    receptive_radius: int | None = None
    floats_per_pixel: int | None = None
    # The (y, x) spans of a network whose output depends on its tiling. They are kept whatever the memory.
    fixed_tiles: Sequence[tuple[Span, Span]] = ()

    def round_up(self, length: int) -> int:
        return length + -length % self.multiple


def split_axis(length: int, step: int, tile_spec: TileSpec) -> list[Span]:
    """Split an axis every `step` pixels, rounded up so that strided layers sample as if untiled."""
    margin, step = tile_spec.round_up(tile_spec.receptive_radius or 0), tile_spec.round_up(step)
    return [
        Span(
            slice(max(0, start - margin), min(tile_spec.round_up(length), start + step + margin)),
            slice(start, min(length, start + step)),
        )
        for start in range(0, length, step)
    ]


def plan_tiles(size: Sequence[int], tile_spec: TileSpec, pixels: int) -> list[tuple[Span, Span]]:
    """Return the (y, x) spans of the cheapest tiling with at most `pixels` pixels per tile.

    If no tiling fits, return the one with the smallest tiles.
    """

    def choices(length: int) -> Iterator[tuple[int, int, list[Span]]]:
        # Tiles narrower than the receptive radius would be nearly all margin.
        radius = tile_spec.receptive_radius
        most = 1 if radius is None else ceil(length / max(radius, tile_spec.multiple, 16))
        for count in range(1, most + 1):
            spans = split_axis(length, ceil(length / count), tile_spec)
            lengths = [span.read.stop - span.read.start for span in spans]
            yield max(lengths), sum(lengths), spans

    across = list(choices(size[1]))
    tilings = (
        ((max(pixels, tallest * widest), heights * widths), ys, xs)
        for tallest, heights, ys in choices(size[0])
        for widest, widths, xs in across
    )
    _, down, along = min(tilings, key=lambda tiling: tiling[0])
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
                stack.enter_context(reuse_memory())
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

        `prepare(tile)` runs once for all items at each position, and its results are further arguments of
        `compute`. If the device runs out of memory, the work starts again with half the allowance.
        """
        failed = None
        while self.memory:
            plan = batch, tiles = self._plan(len(out), out.shape[-3:-1], tile_spec)
            batches = [slice(start, min(start + batch, len(out))) for start in range(0, len(out), batch)]
            try:
                if plan != failed:
                    with progress.bar("Restoring", len(tiles) * len(batches)) as advance:
                        for places in [[each] for each in tiles] if prepare else [tiles]:
                            shared = prepare(Tile(slice(len(out)), *places[0])) if prepare else ()
                            pieces = [Tile(items, *place) for place, items in product(places, batches)]
                            store = partial(self._store, out, compute, shared)
                            for _ in self.workers.map(store, pieces, self._most_at_once(pieces, tile_spec)):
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
        self, function: Callable[[Tensor, Tile], Tensor], dark: LightField, tile_spec: TileSpec
    ) -> LightField:
        """Apply `function(images, tile)` to the views of `dark`, as channels-last (N, 3, H, W) tiles."""
        restored = np.empty(dark.shape, np.float32)
        views = [view for row in dark for view in row]

        def compute(tile: Tile) -> Tensor:
            with self.autocast():
                return function(self.send(views[tile.items], tile).movedim(-1, -3), tile).movedim(-3, -1)

        self.fill(restored.reshape(-1, *dark.shape[2:]), tile_spec, compute)
        return restored

    def map_fields(
        self,
        function: Callable[..., Tensor],
        fields: Sequence[LightField],
        tile_spec: TileSpec,
        rings: int = 0,
    ) -> LightField:
        """Apply `function` to (1, rows, columns, 3, H, W) tiles of each of `fields`. It drops `rings`."""
        rows, columns, *rest = fields[0].shape
        restored = np.empty((rows - 2 * rings, columns - 2 * rings, *rest), np.float32)

        def compute(tile: Tile) -> Tensor:
            with self.autocast():
                return function(*self.send(fields, tile).movedim(-1, -3).split(1)).movedim(-3, -1)

        self.fill(restored[None], tile_spec, compute)
        return restored

    def tiles_of(self, view: Image, tile_spec: TileSpec) -> list[Tile]:
        """Return the tiles of one view that fit in the present allowance."""
        return [Tile(slice(1), y, x) for y, x in self._plan(1, view.shape[:2], tile_spec)[1]]

    def _store(
        self, out: LightField, compute: Callable[..., Tensor], shared: tuple[Tensor, ...], tile: Tile
    ) -> None:
        exact = compute(tile, *shared)[..., tile.y.inner, tile.x.inner, :]
        if self.device.type == "cuda":
            exact = torch.empty(exact.shape, dtype=torch.float32, pin_memory=True).copy_(exact)
        out[tile.items, ..., tile.y.kept, tile.x.kept, :] = exact.float().cpu().numpy()

    def _most_at_once(self, pieces: list[Tile], tile_spec: TileSpec) -> int:
        """Return how many of these pieces fit in memory at the same time."""
        if tile_spec.fixed_tiles:
            return 1
        if tile_spec.floats_per_pixel is None:
            return ALL_THREADS_MEMORY // self.memory
        pixels = max((each.items.stop - each.items.start) * prod(each.size) for each in pieces)
        return ALL_THREADS_MEMORY // (4 * tile_spec.floats_per_pixel * pixels)

    def _plan(
        self, count: int, size: Sequence[int], tile_spec: TileSpec
    ) -> tuple[int, list[tuple[Span, Span]]]:
        if tile_spec.floats_per_pixel is None:
            return 1, list(tile_spec.fixed_tiles) or plan_tiles(size, TileSpec(tile_spec.multiple), 0)
        pixel_bytes = 4 * tile_spec.floats_per_pixel
        for_batches = min(self.memory, CPU_BATCH_MEMORY) if self.device.type == "cpu" else self.memory
        batch = for_batches // (pixel_bytes * tile_spec.round_up(size[0]) * tile_spec.round_up(size[1]))
        return min(count, max(1, batch)), plan_tiles(size, tile_spec, self.memory // pixel_bytes)
