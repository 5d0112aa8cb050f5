"""The central view's disparity, after Jeon et al., "Accurate depth map estimation from a lenslet light
field camera", CVPR 2015. docs/validation.md says where it departs from the paper.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from l3fbench.errors import L3FBenchError
from l3fbench.geometry.aggregation import cheapest, filter_slices, margin, smooth_labels
from l3fbench.geometry.cost_volume import Labels, Volume, arm_volume, spread_volume, texture, view_arms
from l3fbench.geometry.refinement import fill_erratic, refine, span_planes
from l3fbench.geometry.search_range import MOST_LABELS, SearchRange, find_search_range
from l3fbench.geometry.view_noise import noise_level, noise_spread, view_correlations
from l3fbench.geometry.warping import ImageArray, Step, view_steps
from l3fbench.lightfield import Image, LightField, grey, grid_of

# Radius in views around the centre. Views beyond it are left out: a lenslet camera's are dim or black.
REACH = 4
_FLAT_BELOW = 1e-6
_SPREAD_BLUR, _SPREAD_FLOOR = 0.9, 1e-6
# The cost fades from `arm_volume` to `spread_volume` over these ranges of the noise: relative to the whole
# image's contrast, and relative to the detail around a pixel.
_NOISY_IMAGE, _WEAK_DETAIL = (0.15, 0.4), (0.2, 0.5)
# It fades back over this range of the best log spread above the typical one, which shows an occlusion.
_OCCLUDED = (0.5, 1.0)
# Over this range of the noise, fine detail drowns, and matching falls back from texture to the whole luma.
_DROWNED = (0.03, 0.2)
# In contrasts, for a clean image: the amplitude to which texture is compressed, and its weight beside colour.
_TEXTURE_CEILING, _TEXTURE_WEIGHT = 0.02, 4


@dataclass(frozen=True)
class Disparity:
    """Two (y, x) float32 maps of the central view."""

    # Pixels per view step, with HCI's sign. NaN where there is no estimate, as in a flat view.
    values: Image
    # In [0, 1]; 0 where a clearly different disparity fits equally well.
    confidence: Image


def _log_cost(volume: Volume, floor: float, guide: Image, noise: float) -> Volume:
    """Take the log in place, so that only cost ratios matter, not local contrast or noise, and filter it."""
    volume += np.float32(floor)
    np.log(volume, out=volume)
    filter_slices(volume, guide, radius=2, flatness=0.01 + 0.1 * noise**2)
    return volume


def _matched_texture(luma: Image, noise: float) -> ImageArray:
    """What views are matched on: the finest detail that stands above `noise`, or shading if none does."""
    if (drowned := float(np.interp(noise, _DROWNED, (0, 1)))) == 1:
        return luma
    detail = texture(luma, sigma=0.7 + min(2.0, 20 * noise), ceiling=_TEXTURE_CEILING + noise)
    return cv2.addWeighted(luma, drowned, detail, 1 - drowned, 0)


def _spread_costs(lumas: Mapping[Step, Image], labels: Labels, guide: Image, noise: float) -> Volume:
    """The log of the variance over all views, less what noise alone would favour."""
    variances = spread_volume(lumas, labels, _SPREAD_BLUR)
    volume = _log_cost(np.maximum(variances, 0, out=variances), _SPREAD_FLOOR, guide, noise)
    expected = noise_spread(list(lumas), labels, view_correlations(lumas, _SPREAD_BLUR), _SPREAD_BLUR)
    volume -= np.log(expected).astype(np.float32)[:, None, None]
    return volume


def _weakness(central: Image, spread: Volume, noise: float) -> Image:
    """From 0 to 1, how far each pixel needs all views against noise, not the best few against occlusion."""
    smooth = cv2.GaussianBlur(central, (0, 0), 1.0)
    detail = np.sqrt(np.maximum(cv2.blur(smooth**2, (7, 7)) - cv2.blur(smooth, (7, 7)) ** 2, 1e-12))
    least = spread.min(axis=0)
    # Black or saturated areas have no noise, so they are not typical.
    live = least[least > np.log(2 * _SPREAD_FLOOR)]
    misfit = cv2.dilate(least, np.ones((7, 7), np.uint8)) - np.median(live if live.size else least)
    local = np.interp(noise / detail, _WEAK_DETAIL, (0, 1)) * np.interp(misfit, _OCCLUDED, (1, 0))
    return np.maximum(local, np.interp(noise, _NOISY_IMAGE, (0, 1))).astype(np.float32)


def views_in_reach(field: LightField) -> dict[Step, Image]:
    """The views that the estimators read, by their step from the central view."""
    if grid_of(field) == (1, 1):
        raise L3FBenchError("Disparity needs at least two views, and this is a single image.")
    steps = view_steps(grid_of(field))
    return {step: field[index] for step, index in steps.items() if max(map(abs, step)) <= REACH}


def _unit_lumas(views: Mapping[Step, Image]) -> tuple[dict[Step, Image], float] | None:
    """Each view's luma divided by the central view's contrast, and that contrast. None if it is flat."""
    lumas = {step: grey(view) for step, view in views.items()}
    if not all(np.isfinite(luma).all() for luma in lumas.values()):
        raise L3FBenchError("Disparity cannot be estimated from views that hold NaN or infinity.")
    contrast = float(cv2.blur(lumas[0, 0], (3, 3)).std(dtype=np.float64))
    if contrast < _FLAT_BELOW or min(lumas[0, 0].shape) < 2:
        return None
    for luma in lumas.values():
        luma /= contrast
    return lumas, contrast


def search_range_of(field: LightField) -> SearchRange | None:
    """The disparities that `field` spans, and its views' gains. None if its central view is flat."""
    scaled = _unit_lumas(views_in_reach(field))
    return None if scaled is None else find_search_range(scaled[0])


def estimate_disparity(field: LightField, *, most_labels: int = MOST_LABELS) -> Disparity:
    """Disparity and confidence of the central view of a (row, column, y, x, RGB) field.

    The range, the brightness and the noise are all taken from `field`. Where the range needs more
    than about `most_labels`, they lie further apart.
    """
    views, size = views_in_reach(field), field.shape[2:4]
    if (scaled := _unit_lumas(views)) is None:
        return Disparity(np.full(size, np.nan, np.float32), np.zeros(size, np.float32))
    lumas, contrast = scaled
    found = find_search_range(lumas, most_labels)
    labels = found.labels
    for step, luma in lumas.items():
        luma *= found.gains[step]
    central, noise = lumas[0, 0], noise_level(lumas, labels)
    textures = {step: _matched_texture(lumas.pop(step), noise) for step in views}
    spacing = float(labels[1] - labels[0])
    guide: ImageArray = cv2.GaussianBlur(central, (0, 0), 0.1 + min(2.0, 5 * noise))
    spread = _spread_costs(textures, labels, guide, noise)
    weak = _weakness(central, spread, noise)
    # The remaining stages gain nothing from the views off the arms.
    textures = {step: textures[step] for arm in [[(0, 0)], *view_arms(views)] for step in arm}
    # A variance of more views varies less by chance, so it deserves more weight against smoothness.
    spread *= np.float32(0.3 * len(views) ** 0.5)
    volume = spread
    if weak.min() < 1:
        weight = _TEXTURE_WEIGHT * _TEXTURE_CEILING / (_TEXTURE_CEILING + noise)
        planes = {
            step: [*cv2.split(views[step] * (found.gains[step] / contrast / 3)), weight * detail]
            for step, detail in textures.items()
        }
        # A lenslet camera's views share noise pixel for pixel, which unblurred would match at zero disparity.
        arms = arm_volume(planes, labels, blur=min(1.0, 10 * noise))
        planes.clear()
        volume = _log_cost(arms, 0.003 + noise / 2, guide, noise)
        for plane, spread_plane in zip(volume, spread, strict=True):
            plane += weak * (spread_plane - plane)
    index = cheapest(smooth_labels(volume, guide, slide=0.75, jump=6.0, edge=0.2))
    # Another label is clearly different if it moves the outermost view by a pixel, or is 0.4 px away.
    max_step = max(max(map(abs, step)) for step in views)
    confidence = 1 - np.exp(-margin(volume, index, apart=max(1.5, min(1 / max_step, 0.4) / spacing)))
    values: ImageArray = cv2.medianBlur(np.float32(labels[0]) + index * np.float32(spacing), 3)
    values, confidence = fill_erratic(span_planes(values, confidence, volume, labels), confidence)
    return Disparity(refine(values, textures, spread, labels, weak, noise), confidence)
