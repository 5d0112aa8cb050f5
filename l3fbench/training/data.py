"""Training data: scenes memory-mapped from the cache, and random patches of them.

A batch depends only on the seed and the step, so training can resume at any step.
"""

from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from l3fbench import progress
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import Grid, StoredViews, grid_of, to_float
from l3fbench.methods.hooks import Darkening
from l3fbench.methods.recipe import Recipe
from l3fbench.training.config import TrainingPlan
from l3fbench.training.tone import coarse_colours, mean_gain, tone_carries_over, with_tone_of_gain

_BATCHES_AHEAD = 4
# Range of the log dimming factor: down to 1/5. Values above 0 leave a quarter of the patches undimmed.
_LOG_DIMMING = (-1.6, 0.53)

# A dark light field and its reference.
Pair = tuple[StoredViews, StoredViews]


@dataclass(frozen=True)
class TrainingScene:
    """A dark light field and its reference, cropped to the training window."""

    # (row, column, y, x, RGB) in the stored type. Only `dark` has the rings that the network reads.
    dark: StoredViews
    reference: StoredViews
    held_out: bool
    # Shared by the scene's dataset: the ratio of mean reference to mean dark brightness, and whether the
    # network learns the references' tone.
    gain: float
    teaches_tone: bool
    # How `synth` darkened the reference, apart from the noise. None for real pairs, and for relit ones.
    darkening: Darkening | None = None


def mapped_pair(dataset: Dataset, scene: Scene, views: Grid, rings: int) -> Pair:
    """The central `views` of the dark capture, with `rings`, and of the reference, mapped from the cache."""
    dark = dataset.cached_views(scene, "dark", (views[0] + 2 * rings, views[1] + 2 * rings))
    reference = dataset.cached_views(scene, "reference", views)
    if dark.shape[2:] != reference.shape[2:]:
        raise L3FBenchError(f"The dark and reference views of '{scene.name}' differ in size.")
    return dark, reference


def load_scenes(plan: TrainingPlan) -> list[TrainingScene]:
    """Load one `TrainingScene` for each of `plan.pairs`."""
    rings = plan.method.rings if plan.network.takes == "field" else 0
    windows = [
        mapped_pair(dataset, scene, plan.views, rings)
        for dataset, scene in progress.track(plan.pairs, "Decoding training scenes")
    ]
    colours = np.array([[coarse_colours(views) for views in pair] for pair in windows])
    tone, of_dataset = plan.recipe.tone, {}
    for dataset in plan.datasets:
        darks, references = colours[[seen.dataset == dataset.name for seen in plan.scenes]].swapaxes(0, 1)
        learn_tone = tone_carries_over(darks, references) if tone == "auto" else tone == "reference"
        of_dataset[dataset.name] = mean_gain(darks, references), learn_tone
    scenes = []
    for pair, seen, (_, scene) in zip(windows, plan.scenes, plan.pairs, strict=True):
        gain, learn_tone = of_dataset[seen.dataset]
        darkening = _planted_darkening(scene) if learn_tone else None
        scenes.append(TrainingScene(*pair, seen.held_out, gain, learn_tone, darkening))
    return scenes


def _planted_darkening(scene: Scene) -> Darkening | None:
    match scene.planted and scene.planted.darkening:
        case {"gain": [float(red), float(green), float(blue)], "gamma": float(gamma)}:
            return (red, green, blue), gamma
    return None


@dataclass(frozen=True)
class Batch:
    """The dark and reference patches of one training step."""

    # (N, rows + 2 rings, columns + 2 rings, y, x, RGB) and (N, rows, columns, y, x, RGB), on the CPU.
    dark: Tensor
    reference: Tensor
    # Each patch's scene, (N,), and the order of its colours, (N, 3).
    scenes: NDArray[np.intp]
    colours: NDArray[np.intp]
    # None if the patches are augmented floats already. Otherwise they are the stored integers, and this holds
    # each one's `Patch.line_order`, which `on` applies on the device.
    line_orders: Tensor | None = None

    def on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return the augmented (dark, reference) patches on `device`, as float32 in [0, 1]."""
        on_cuda = device.type == "cuda"
        dark, reference = (each.to(device, non_blocking=on_cuda) for each in (self.dark, self.reference))
        if self.line_orders is None:
            return dark, reference
        orders = self.line_orders.to(device, non_blocking=on_cuda)[:, None]

        def to_unit_range(stored: Tensor) -> Tensor:
            # Given a number, CUDA multiplies by its reciprocal, which rounds otherwise than `to_float`.
            white = torch.full((), torch.iinfo(stored.dtype).max, dtype=torch.float32, device=device)
            lines = stored.float().div_(white).view(len(stored), -1, orders.shape[-1])
            return lines.gather(2, orders.expand_as(lines)).view(stored.shape)

        return to_unit_range(dark), to_unit_range(reference)


def fitted_side(scenes: Sequence[TrainingScene], patch: int, multiple: int) -> int:
    """Return the largest patch size up to `patch` that fits every scene and is divisible by `multiple`.

    The result is at least `multiple`.
    """
    smallest = min(min(scene.dark.shape[2:4]) for scene in scenes)
    if smallest < multiple:
        raise L3FBenchError(
            f"This network trains on at least {multiple} pixels a side; a scene has {smallest}."
        )
    return max(multiple, min(patch, smallest) // multiple * multiple)


@dataclass(frozen=True)
class Patch:
    """The same place in a dark capture and in its reference. No pixel is copied until `as_floats`."""

    # (row, column, y, x, RGB) in the stored type, flipped on every axis but x. The dark one keeps its rings.
    dark: StoredViews
    reference: StoredViews
    # The indices that flip a line of (x, RGB) values and order its colours. One gather along each line is
    # several times faster than strides over an axis of three.
    line_order: NDArray[np.intp]
    # The gain whose tone the reference takes, and the factor that then dims both. None keeps its own tone.
    relighting: tuple[float, np.float32] | None = None

    def as_floats(self) -> list[NDArray[np.float32]]:
        """Return the augmented dark and reference patches, in [0, 1]."""
        dark, reference = (
            to_float(each.reshape(*each.shape[:3], -1).take(self.line_order, axis=-1)).reshape(each.shape)
            for each in (self.dark, self.reference)
        )
        if self.relighting is None:
            return [dark, reference]
        gain, dimming = self.relighting
        return [dimming * dark, dimming * with_tone_of_gain(reference, dark, gain)]


def draw_patch(
    pair: Pair, shape: Sequence[int], colours: NDArray[np.intp], rng: np.random.Generator, *, flips: bool
) -> Patch:
    """Choose a random patch of `shape`, (rows, columns, y, x), with its channels in the order `colours`."""
    dark, reference = pair
    starts = rng.integers(np.subtract(reference.shape[:4], shape) + 1)
    # -1 flips a view axis together with its image axis; flipping only one would reverse the parallax.
    down, across = rng.choice((1, -1), 2) if flips else (1, 1)

    def window(views: StoredViews) -> StoredViews:
        rings = grid_of(views)[0] - grid_of(reference)[0]
        ends = starts + shape + (rings, rings, 0, 0)
        return views[tuple(map(slice, starts, ends))][::down, ::across, ::down]

    line_order = (3 * np.arange(shape[3])[::across, None] + colours).ravel()
    return Patch(window(dark), window(reference), line_order)


@dataclass(frozen=True)
class PatchSource:
    """Samples augmented patches from the training scenes that are not held out."""

    scenes: Sequence[TrainingScene]
    recipe: Recipe
    # The views and the side in pixels of one patch.
    block: Grid
    side: int
    seed: int
    # The patches of each batch that this process trains on.
    share: slice = field(default_factory=lambda: slice(None))
    # Where the batches will be trained on.
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))

    def batch(self, step: int) -> Batch:
        rng = np.random.default_rng([self.seed, step])
        pool = [index for index, scene in enumerate(self.scenes) if not scene.held_out]
        scenes = rng.choice(pool, self.recipe.batch)
        colours = np.tile(np.arange(3), (len(scenes), 1))
        if self.recipe.colour_permutation:
            colours = rng.permuted(colours, axis=1)
        # Every process draws for the whole batch, so that together they get the patches that one would.
        drawn = [self._draw(self.scenes[at], order, rng) for at, order in zip(scenes, colours, strict=True)]
        patches = drawn[self.share]
        if self._device_can_finish(patches):
            pairs = [[each.dark, each.reference] for each in patches]
            orders = self._stack([each.line_order for each in patches])
        else:
            pairs, orders = [each.as_floats() for each in patches], None
        dark, reference = map(self._stack, zip(*pairs, strict=True))
        return Batch(dark, reference, scenes[self.share], colours[self.share], orders)

    def batches(self, steps: range) -> Generator[Batch, None, None]:
        """Yield the batches of `steps`, prefetched by background threads."""
        with ThreadPoolExecutor(min(_BATCHES_AHEAD, cv2.getNumThreads())) as cutter:
            coming = deque(cutter.submit(self.batch, step) for step in steps[:_BATCHES_AHEAD])
            for step in steps:
                if step + _BATCHES_AHEAD in steps:
                    coming.append(cutter.submit(self.batch, step + _BATCHES_AHEAD))
                yield coming.popleft().result()

    def _draw(self, scene: TrainingScene, colours: NDArray[np.intp], rng: np.random.Generator) -> Patch:
        shape = (*self.block, self.side, self.side)
        patch = draw_patch((scene.dark, scene.reference), shape, colours, rng, flips=self.recipe.flips)
        if scene.teaches_tone:
            return patch
        # Dim at random: a gain applies at any brightness, but a network trained at one level crushes darker
        # shadows.
        dimming = np.float32(min(1, np.exp(rng.uniform(*_LOG_DIMMING))))
        return replace(patch, relighting=(scene.gain, dimming))

    def _device_can_finish(self, patches: Sequence[Patch]) -> bool:
        """Return whether a GPU can be sent the stored integers, which are quicker to cut and to upload."""
        types, *others = {(each.dark.dtype, each.reference.dtype) for each in patches}
        is_integer = not others and all(each in (np.uint8, np.uint16) for each in types)
        return self.device.type != "cpu" and is_integer and not any(each.relighting for each in patches)

    def _stack(self, arrays: Sequence[NDArray[Any]]) -> Tensor:
        """Stack the arrays. For CUDA they go into pinned memory, which uploads asynchronously."""
        if self.device.type == "cpu":
            # A single patch is large, so avoid the copy, which would take as long as the crop.
            return torch.from_numpy(np.stack(arrays) if arrays[1:] else arrays[0][None])
        dtype, shape = getattr(torch, arrays[0].dtype.name), (len(arrays), *arrays[0].shape)
        stack = torch.empty(shape, dtype=dtype, pin_memory=self.device.type == "cuda")
        np.stack(arrays, out=stack.numpy())
        return stack
