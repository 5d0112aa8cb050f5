"""Measuring one take against its reference: motion, blur, moved objects and brightness."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from l3fbench.alignment.dense import Planes, estimate_dense, match_tone
from l3fbench.alignment.estimate import OK
from l3fbench.alignment.views import grey_planes
from l3fbench.curation.lost_detail import lost_regions
from l3fbench.curation.pairs import Region, changed_regions, nearest_reference, pair_evidence
from l3fbench.curation.signatures import POOLED_VIEWS, signature_of
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import ROLES, Role, Scene
from l3fbench.geometry.rigid import Rigid, Size, warp_rigid
from l3fbench.geometry.similarity import Match, detail, gaussian_blur, shrink
from l3fbench.lightfield import Image, StoredViews, central_views, grey, to_float, to_uint8
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.storage.records import Record

NO_MATCH = "cannot be matched to the reference"
# Gaussians, in pixels, whose differences are the fine and the coarse band.
_BAND_SIGMAS = (0.6, 1.5, 4.0)
_TRIED_BLURS = np.array([0, 0.3, 0.45, 0.6, 0.8, 1, 1.25, 1.5, 2, 2.5, 3, 4, 6])
_LEAST_STILL_SHARE = 0.2
_PREVIEW_SIDE, _DETAIL_WIDTH = 240, 72


class TakeEvidence(Record):
    """The measurements of one take. Those that could not be made are NaN."""

    # `OK`, or why the motion is coarse or missing.
    status: str
    # The reference's mean over the take's.
    brightness_ratio: float
    tx: float = math.nan
    ty: float = math.nan
    theta_deg: float = math.nan
    # The root mean square of the motion over a view's pixels.
    shift_px: float = math.nan
    # The contrast of fine detail over that of coarse detail, each as a share of the reference's.
    sharpness: float = math.nan
    # The standard deviation of the Gaussian blur that gives the reference that sharpness.
    blur_px: float = math.nan
    moved: tuple[Region, ...] = ()

    @property
    def moved_share(self) -> float:
        return math.nan if math.isnan(self.shift_px) else sum(box.width * box.height for box in self.moved)


def _motion(dark: StoredViews, reference: StoredViews, size: Size) -> tuple[Rigid | None, str]:
    """Return the dense motion and its status. If blur or a moved object defeats it, use the audit's shift."""
    dense = estimate_dense(grey_planes(dark), grey_planes(reference))
    if dense.motion is not None:
        return dense.motion, OK
    signature = signature_of(dark)
    pair = pair_evidence(signature, signature_of(reference), size)
    if not (pair.holds and pair.found.score > 0):
        return None, NO_MATCH
    shift = pair.found.in_view_pixels(signature.mean, size)
    return Rigid(shift.dx, shift.dy), f"coarse shift only: {dense.status}"


def _weights(size: Size, ignored: Sequence[Region]) -> Image:
    """Return (y, x) weights that fall smoothly from 1 to 0 at the view's edges and around `ignored`."""
    from scipy.signal.windows import tukey  # slow to import, and `audit` does not need it

    height, width = size
    covered = np.zeros(size, np.float32)
    for box in ignored:
        rows = slice(round(box.top * height), round((box.top + box.height) * height))
        covered[rows, round(box.left * width) : round((box.left + box.width) * width)] = 1
    # A moved object reaches beyond the part of it that was noticed.
    clear = 1 - np.minimum(5 * gaussian_blur(covered, 0.04 * max(size)), 1)
    return (np.outer(tukey(height, 0.25), tukey(width, 0.25)) * clear).astype(np.float32)


def measure_sharpness(darks: Planes, references: Planes, weights: Image) -> tuple[float, float]:
    """The `sharpness` and `blur_px` of grey (view, y, x) dark views against aligned references.

    A band's contrast is the regression of the take on the reference. Noise is uncorrelated with the
    reference, so it adds none, and a take gains nothing by being smooth. `weights` is (y, x).
    """
    used = weights > 0
    references = match_tone(references, darks.mean(axis=0)[used], references.mean(axis=0)[used])
    shared, own = np.zeros((2, darks.shape[1], darks.shape[2] // 2 + 1))
    for pair in zip(darks, references, strict=True):
        bands = (each - gaussian_blur(each, _BAND_SIGMAS[-1]) for each in pair)
        dark, reference = (fft.rfft2(band * weights) for band in bands)
        shared += (dark * reference.conj()).real
        own += np.abs(reference) ** 2
    squared = fft.fftfreq(darks.shape[1])[:, None] ** 2 + fft.rfftfreq(darks.shape[2]) ** 2

    def gaussian(sigma: float) -> NDArray[np.float64]:
        return np.asarray(np.exp(-2 * (math.pi * sigma) ** 2 * squared))

    fine, coarse = ((gaussian(low) - gaussian(high)) ** 2 for low, high in pairwise(_BAND_SIGMAS))

    def sharpness(cross: NDArray[np.float64]) -> float:
        contrasts = [np.vdot(band, cross) / (np.vdot(band, own) + 1e-30) for band in (fine, coarse)]
        return float(contrasts[0] / contrasts[1]) if contrasts[1] > 0 else 0.0

    measured = sharpness(shared)
    curve = [sharpness(own * gaussian(sigma)) for sigma in _TRIED_BLURS]
    return measured, math.sqrt(np.interp(-measured, np.negative(curve), _TRIED_BLURS**2))


def _overlap(first: Region, second: Region) -> bool:
    across = -second.width < second.left - first.left < first.width
    return across and -second.height < second.top - first.top < first.height


def _moved_regions(dark: StoredViews, aligned: StoredViews, blur: float) -> list[Region]:
    """The regions that the audit would report, and the fainter ones that only lack the reference's detail."""
    seen, expected = signature_of(dark), signature_of(aligned)
    if blur:
        # Detail that the take lost to blur has not moved.
        sigma = blur * seen.mean.shape[1] / dark.shape[3]
        expected = expected._replace(mean=gaussian_blur(expected.mean, sigma))
    changed = changed_regions(seen, expected, Match(1.0))
    darks, references = grey_planes(dark), grey_planes(aligned)
    faint = lost_regions(darks, match_tone(references, darks.mean(axis=0), references.mean(axis=0)), blur)
    regions: list[Region] = []
    for region in sorted(changed + faint, key=lambda each: -each.width * each.height):
        if not any(_overlap(region, larger) for larger in regions):
            regions.append(region)
    return regions


def measure_take(dark: StoredViews, reference: StoredViews) -> TakeEvidence:
    """Compare two captures, (row, column, y, x, RGB), over all the views given."""
    size = dark.shape[2], dark.shape[3]
    dark_mean, reference_mean = (float(grey_planes(views).mean()) for views in (dark, reference))
    ratio = reference_mean / dark_mean if dark_mean and reference_mean else math.nan
    reference = nearest_reference(dark, reference)
    motion, status = _motion(dark, reference, size)
    if motion is None:
        return TakeEvidence(status=status, brightness_ratio=ratio)
    border = motion.border(size)
    inner = np.s_[:, :, border : size[0] - border, border : size[1] - border]
    # Resampling the take would smooth it, so the reference moves.
    dark, aligned = dark[inner], warp_rigid(reference, motion.inverse())[inner]
    planes = grey_planes(dark), grey_planes(aligned)
    sharpness, blur = measure_sharpness(*planes, _weights(dark.shape[2:4], []))
    regions = _moved_regions(dark, aligned, blur)
    # What has moved would pass for blur, so the rest of the view decides.
    if regions and (still := _weights(dark.shape[2:4], regions)).mean() > _LEAST_STILL_SHARE:
        sharpness, blur = measure_sharpness(*planes, still)
    # The regions were found in views that lack the border.
    whole = np.tile(size[::-1], 2)
    boxes = (np.reshape(regions, (-1, 4)) * (whole - 2 * border) + (border, border, 0, 0)) / whole
    return TakeEvidence(
        status=status,
        brightness_ratio=ratio,
        tx=motion.tx,
        ty=motion.ty,
        theta_deg=motion.theta_deg if status == OK else math.nan,
        shift_px=motion.distance(Rigid(), size),
        sharpness=sharpness,
        blur_px=blur,
        moved=tuple(Region(*box) for box in boxes.tolist()),
    )


@dataclass(frozen=True)
class ExaminedTake:
    scene: Scene
    evidence: TakeEvidence
    # Gives the means of the central views, as (2, y, x, RGB): the amplified take's, and its reference's.
    images: Callable[[], NDArray[np.uint8]]


def _preview(mean: Image, guide: Image) -> NDArray[np.uint8]:
    """A thumbnail of an RGB image, above an enlarged strip from where `guide` has the most detail."""
    small = shrink(mean, _PREVIEW_SIDE)
    width = max(1, min(_DETAIL_WIDTH, mean.shape[1] // 2))
    height = max(1, min(width // 3, mean.shape[0]))
    energy = cv2.boxFilter(np.abs(detail(grey(guide))), -1, (width, height), anchor=(0, 0))
    fitting = energy[: mean.shape[0] - height + 1, : mean.shape[1] - width + 1]
    top, left = np.unravel_index(fitting.argmax(), fitting.shape)
    enlarged = small.shape[1], max(1, small.shape[1] * height // width)
    strip = cv2.resize(mean[top : top + height, left : left + width], enlarged, interpolation=cv2.INTER_CUBIC)
    return to_uint8(np.vstack([small, np.ones_like(small[:2]), strip]))


def examine_take(dataset: Dataset, scene: Scene) -> ExaminedTake:
    """Measure a take on its central views. Its files are decoded only if the cache lacks the answer."""

    @cache
    def views(role: Role) -> StoredViews:
        return central_views(dataset.views(scene, role), POOLED_VIEWS).copy()

    def draw() -> NDArray[np.uint8]:
        dark, reference = (to_float(views(role)).mean(axis=(0, 1)) for role in ROLES)
        gain = reference.mean() / max(dark.mean(), 1e-6)
        return np.stack([_preview(dark * gain, reference), _preview(reference, reference)])

    key = hash_values(code_version(), dataset.pair_key(scene))
    stored = dataset.cache.value("takes", key, lambda: measure_take(*map(views, ROLES)).model_dump_json())

    def images() -> NDArray[np.uint8]:
        drawn = np.array(dataset.cache.array("takes", key, draw))
        views.cache_clear()
        return drawn

    images()  # cached while the captures are decoded
    return ExaminedTake(scene, TakeEvidence.model_validate_json(stored), images)
