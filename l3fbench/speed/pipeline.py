"""Times the work around the methods: loading pairs, scoring, the cost volume and cutting training batches."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from scipy import ndimage
from skimage.data import astronaut
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from l3fbench.benchmark.setup import DEFAULT_METRICS
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.generate import generate_scene
from l3fbench.geometry.cost_volume import Volume, spread_volume
from l3fbench.geometry.warping import view_steps
from l3fbench.lightfield import LightField, StoredViews, Window, grey, grid_of, take_views, to_float, to_uint8
from l3fbench.methods.networks.l3fnet_spec import L3FNET_PAPER
from l3fbench.metrics.comparison import Comparison, Subject
from l3fbench.metrics.geometric import disparity_of, reference_range
from l3fbench.metrics.measuring import measure
from l3fbench.metrics.registry import METRICS
from l3fbench.results.previews import save_preview
from l3fbench.speed.scenes import generated_pairs
from l3fbench.speed.timing import VIEW_SIZE, SpeedCase, largest_difference
from l3fbench.training.data import Batch, PatchSource, TrainingScene, draw_patch

# The views that L3Fnet restores and is scored on.
_WINDOW = (8, 8)
_DECODING = "two bare JPEG decodes"


def _decode_files(dataset: Dataset) -> list[Any]:
    return [cv2.imread(str(dataset.path(source))) for source in dataset.scenes()[0].sources]


def plain_scores(reference: StoredViews, restored: StoredViews, white: float) -> list[list[float]]:
    """The PSNR and the SSIM of each of a sequence of views, by scikit-image."""
    ssim = partial(structural_similarity, gaussian_weights=True, use_sample_covariance=False, channel_axis=-1)
    pairs = list(zip(reference, restored, strict=True))
    return [[metric(*pair, data_range=white) for pair in pairs] for metric in (peak_signal_noise_ratio, ssim)]


def loading_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time loading a pair for L3Fnet against the two JPEG decodes that any loader needs."""
    size = (48, 64) if quick else l3f.VIEW_SIZES[0]

    def difference(mosaics: list[Any], fields: list[LightField]) -> float:
        differences: list[float] = []
        for mosaic, field in zip(mosaics, fields, strict=True):
            views = mosaic[..., ::-1].reshape(l3f.GRID[0], size[0], l3f.GRID[1], size[1], 3).swapaxes(1, 2)
            window = take_views(views, Window.central(l3f.GRID, grid_of(field)))
            differences += map(largest_difference, map(to_float, window), field)
        return max(differences)

    with generated_pairs(1, l3f.GRID, size) as (_, dataset):
        decode, (scene,) = partial(_decode_files, dataset), dataset.scenes()

        def in_turn() -> list[LightField]:
            dark = dataset.field(scene, "dark", _WINDOW, rings=1)
            return [dark, dataset.field(scene, "reference", _WINDOW)]

        at_once = partial(dataset.pair, scene, _WINDOW, rings=1)
        yield SpeedCase("Load a pair as floats, one after the other", _DECODING, decode, in_turn, difference)
        yield SpeedCase("Load a pair as floats, both at once", _DECODING, decode, at_once, difference)


def _psnr_and_ssim_case(grid: tuple[int, int], size: tuple[int, int]) -> SpeedCase:
    photograph = to_float(cv2.resize(astronaut(), size[::-1]))
    reference = np.array([np.roll(photograph, at, (0, 1)) for at in np.ndindex(grid)])
    noise = np.random.default_rng(0).standard_normal(reference.shape, np.float32)
    restored = np.clip(reference + 0.05 * noise, 0, 1)
    plain = partial(plain_scores, reference, restored, 1)

    def ours() -> list[Any]:
        fields = (Subject(views.reshape(*grid, *size, 3)) for views in (restored, reference))
        comparison = Comparison(next(fields), next(fields))
        return [np.asarray(measure(METRICS[name], comparison).per_view).ravel() for name in ("psnr", "ssim")]

    return SpeedCase("PSNR and SSIM", "scikit-image, view by view", plain, ours)


def metric_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time PSNR and SSIM against scikit-image's, and what each further method costs against decoding."""
    grid, size = ((3, 3), (48, 64)) if quick else (_WINDOW, VIEW_SIZE)
    yield _psnr_and_ssim_case(grid, size)
    reference = Subject(generate_scene(0, grid, size).views)
    output = to_uint8(reference.views + 0.1 * np.random.default_rng(0).random((*grid, *size, 3), np.float32))

    def score() -> list[float]:
        restored = Subject(to_float(output))
        values = [measure(METRICS[name], Comparison(restored, reference)).value for name in DEFAULT_METRICS]
        disparity, focus = disparity_of(restored, reference).values, reference_range(reference).planes
        names = "pair", "l3f", "scene", "method"
        save_preview(workspace.datasets, *names, restored.views, disparity=disparity, focus=focus)
        return values

    with generated_pairs(1, l3f.GRID, size if quick else l3f.VIEW_SIZES[0]) as (workspace, dataset):
        decode = partial(_decode_files, dataset)
        # The first method also estimates the reference's disparity. Decoding gives no scores, so those of
        # the further method are compared with the first's.
        first, stage = score(), "A further method's default metrics and preview"
        yield SpeedCase(stage, _DECODING, decode, score, lambda _, values: largest_difference(first, values))


def depth_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time the cost volume against the same variances from SciPy's shifts, one view and label at a time."""
    views = generate_scene(0, *(((3, 3), (48, 48)) if quick else (_WINDOW, VIEW_SIZE))).views
    lumas = {step: grey(views[index]) for step, index in view_steps(grid_of(views)).items()}
    labels, blur = np.arange(-8, 8) / 8, 0.9

    def plain() -> Volume:
        smooth = [(np.array(step), ndimage.gaussian_filter(luma, blur)) for step, luma in lumas.items()]
        shift = partial(ndimage.shift, mode="reflect")
        return np.array([np.var([shift(luma, label * step) for step, luma in smooth], 0) for label in labels])

    def difference(expected: Volume, found: Volume) -> float:
        # The two treat the image's edge differently.
        return largest_difference(expected[:, 12:-12, 12:-12], found[:, 12:-12, 12:-12])

    ours = partial(spread_volume, lumas, labels, blur)
    yield SpeedCase("Disparity cost volume, 16 labels", "SciPy's shift", plain, ours, difference)


def batch_cases(quick: bool) -> Iterator[SpeedCase]:
    """Time cutting the batches of L3Fnet's paper recipe for a GPU, against finishing them in NumPy."""
    recipe, rng = L3FNET_PAPER, np.random.default_rng(0)
    size, side, steps = ((24, 32), 16, 2) if quick else (l3f.VIEW_SIZES[0], recipe.patch, 40)
    dark, reference = (
        rng.integers(256, size=(*np.add(_WINDOW, more), *size, 3), dtype=np.uint8) for more in (2, 0)
    )
    scene = TrainingScene(dark, reference, held_out=False, gain=1, teaches_tone=True)
    # Any device but the CPU is given the same, except that CUDA's memory is pinned.
    source = PatchSource([scene], recipe, _WINDOW, side, seed=0, device=torch.device("meta"))

    def numpy_batch(step: int) -> list[Any]:
        """Cut the dark and reference patches that `source` draws at this step."""
        rng = np.random.default_rng([source.seed, step])
        (colours,) = rng.permuted(np.arange(3)[None], axis=1)
        patch = draw_patch((dark, reference), (*_WINDOW, side, side), colours, rng, flips=True)
        return [each[None] for each in patch.as_floats()]

    def last_batch(cut: Callable[[int], object]) -> object:
        return deque(map(cut, range(steps)), maxlen=1).pop()

    def difference(expected: list[Any], found: Batch) -> float:
        return max(map(largest_difference, expected, found.on(torch.device("cpu"))))

    plain, ours = partial(last_batch, numpy_batch), partial(last_batch, source.batch)
    stage = f"Cut {steps} of L3Fnet's paper batches for a GPU"
    yield SpeedCase(stage, "NumPy, to floats", plain, ours, difference)
