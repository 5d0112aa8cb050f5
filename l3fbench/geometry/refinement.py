"""Disparity refinement: fill plain areas, then fit the views between the labels with smooth surfaces."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import cg

from l3fbench.geometry.cost_volume import Labels, Volume
from l3fbench.geometry.warping import ImageArray, Positions, Step, warp_view
from l3fbench.threads import threaded

# A pixel of less confidence is plain.
_PLAIN_BELOW = 0.2
# A plane spans an area if this share of the rim lies within `_ON_PLANE` of it, and it costs little more.
_RIM_SHARE, _ON_PLANE, _EXTRA_COST = 0.8, 0.125, 0.1
# Relative to the image's contrast: no view is taken to match more closely than this.
_LEAST_RESIDUAL = 0.003
# The weight of the views' fit where the texture is strong, in the units of the cost volume. Noise passes
# for texture there, so the weight halves at this level of it.
_FIT_WEIGHT, _HALVING_NOISE = 5, 0.1
# How strongly neighbours hold together against the cost, and how far off their plane they begin to part.
_TENSION, _TEAR = 400, 0.04
# A surface's slope is the mean over this many pixels of the differences that are not much above `_STEEP`.
_PLANE_SIDE, _STEEP = 21, 0.1
# Noise alone gives slopes up to about this, in disparity per pixel.
_CHANCE_SLOPE = 0.01
# The views are warped only in the first rounds, after which strong texture has settled.
_ROUNDS, _WARPS, _SOLVER_STEPS = 4, 2, 20

# A parabola for each pixel, as (curvature, curvature times the disparity of its minimum).
Parabolas = ImageArray


def fill_erratic(disparity: ImageArray, confidence: ImageArray) -> tuple[ImageArray, ImageArray]:
    """Fill erratic, low-confidence regions from their surroundings. Return (disparity, confidence)."""
    steep = cv2.morphologyEx(disparity, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0.5
    erratic = (cv2.blur(steep.astype(np.float32), (21, 21)) > 0.35) & (cv2.blur(confidence, (21, 21)) < 0.15)
    unsure = (cv2.dilate(erratic.view(np.uint8), np.ones((15, 15), np.uint8)) > 0) & (confidence < 0.4)
    if unsure.all() or not unsure.any():
        return disparity, confidence
    nearest = ndimage.distance_transform_edt(unsure, return_distances=False, return_indices=True)
    filled = cv2.blur(disparity[tuple(nearest)], (15, 15))
    return np.where(unsure, filled, disparity), np.where(unsure, np.float32(0), confidence)


def _costs_at(volume: Volume, labels: Labels, disparity: ImageArray, pixels: Positions) -> ImageArray:
    """The costs of `disparity` at the (y, x) `pixels`, interpolated between the labels."""
    index = (disparity - float(labels[0])) / float(labels[1] - labels[0])
    lower = np.floor(index).clip(0, len(labels) - 2)
    below, above = volume[np.array([lower, lower + 1], np.intp), *pixels]
    return below + (above - below) * (index - lower).clip(0, 1)


def span_planes(disparity: ImageArray, confidence: ImageArray, volume: Volume, labels: Labels) -> ImageArray:
    """Give each plain area the slanted plane of its rim, if there is one and `volume` allows it."""
    plain = ndimage.maximum_filter(cv2.blur(confidence, (5, 5)) < _PLAIN_BELOW, 5)
    areas, _ = ndimage.label(plain)
    rims = np.where(plain, 0, ndimage.maximum_filter(areas, 9))
    insides, spanned = ndimage.value_indices(areas, ignore_value=0), disparity.copy()
    for area, rim in ndimage.value_indices(rims, ignore_value=0).items():
        terms, inside = np.c_[*rim, np.ones(len(rim[0]))], insides[area]
        plane = np.linalg.lstsq(terms, disparity[rim], rcond=None)[0]
        if np.mean(np.abs(terms @ plane - disparity[rim]) < _ON_PLANE) > _RIM_SHARE:
            values = (np.transpose(inside) @ plane[:2] + plane[2]).clip(labels[0], labels[-1])
            new, old = (_costs_at(volume, labels, at, inside).mean() for at in (values, disparity[inside]))
            if new < old + _EXTRA_COST:
                spanned[inside] = values
    return spanned


def _view_parabolas(textures: Mapping[Step, ImageArray], disparity: ImageArray, spacing: float) -> Parabolas:
    """The views' mismatch around `disparity`, by Gauss-Newton. Its minimum is at most `spacing` away."""
    central = textures[0, 0]
    along_y, along_x = (cv2.Sobel(central, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1))

    def normal_equation(step: Step) -> ImageArray:
        residual = warp_view(textures[step], disparity, step) - central
        slope = cv2.addWeighted(along_y, step[0], along_x, step[1], 0)
        precision = 1 / (cv2.sqrBoxFilter(residual, cv2.CV_32F, (3, 3)) + _LEAST_RESIDUAL**2)
        # Squared, so that a view in which the point is hidden counts for next to nothing.
        weight = precision**2
        return np.stack([weight * slope * residual, weight * slope * slope, weight, precision])

    outer = [step for step in textures if step != (0, 0)]
    pull, stiffness, weight, precision = np.asarray(sum(threaded(normal_equation, outer)))
    # The square root stops one strong edge from dominating a whole slanted surface.
    curvature = np.sqrt(stiffness * precision / weight / len(outer) ** 0.5)
    best = disparity + np.clip(pull / (stiffness + 1e-6), -spacing, spacing)
    return np.stack([curvature, curvature * best])


def _volume_parabolas(volume: Volume, labels: Labels, disparity: ImageArray, weight: ImageArray) -> Parabolas:
    """`weight` times the cost in `volume` around `disparity`. Its minimum is at most a label away."""
    spacing, pixels = float(labels[1] - labels[0]), np.indices(disparity.shape, sparse=True)
    before, at, after = (_costs_at(volume, labels, disparity + each * spacing, pixels) for each in (-1, 0, 1))
    slope = weight * (after - before) / (2 * spacing)
    curvature = weight * np.maximum(cv2.blur(before + after - 2 * at, (5, 5)), 0) / spacing**2 + 0.1
    curvature = np.maximum(curvature, np.abs(slope) / spacing)
    return np.stack([curvature, curvature * disparity - slope])


def smoothing_matrix(across: ImageArray, down: ImageArray, own: ImageArray | float = 1.0) -> Any:
    """The sparse Laplacian of the edge weights `across`, (H, W - 1), and `down`, (H - 1, W), plus `own` I."""
    height, width = across.shape[0], down.shape[1]
    right, below = np.pad(across, ((0, 0), (0, 1))).ravel(), np.pad(down, ((0, 1), (0, 0))).ravel()
    left, above = np.roll(right, 1), np.roll(below, width)
    bands = {0: own + right + below + left + above}
    if width > 1:
        bands |= {-1: -right, 1: -left}
    if height > 1:
        bands |= {-width: -below, width: -above}
    offsets = sorted(bands)
    return sparse.dia_array((np.stack([bands[k] for k in offsets]), offsets), shape=(right.size,) * 2)


def _fit_surfaces(disparity: ImageArray, parabolas: Parabolas) -> ImageArray:
    """Minimise `parabolas` plus the departure from the local planes of `disparity`, except at its jumps."""
    curvature, force = parabolas
    links = []
    for axis in (1, 0):
        rise = np.diff(disparity, axis=axis)
        smooth = 1 / (1 + (rise / _STEEP) ** 2) ** 2
        total, count = (cv2.blur(each, (_PLANE_SIDE, _PLANE_SIDE)) for each in (smooth * rise, smooth))
        slope = total / (count + 1e-3)
        slope *= slope**2 / (slope**2 + _CHANCE_SLOPE**2)
        links.append(_TENSION / (1 + ((rise - slope) / _TEAR) ** 2) ** 2)
        force = force - np.diff(links[-1] * slope, axis=axis, prepend=np.float32(0), append=np.float32(0))
    matrix = smoothing_matrix(links[0], links[1], curvature.ravel())
    jacobi = sparse.diags(1 / matrix.diagonal())
    solution, _ = cg(matrix, force.ravel(), disparity.ravel(), rtol=1e-7, maxiter=_SOLVER_STEPS, M=jacobi)
    return solution.reshape(disparity.shape)


def refine(
    disparity: ImageArray,
    textures: Mapping[Step, ImageArray],
    volume: Volume,
    labels: Labels,
    weak: ImageArray,
    noise: float,
) -> ImageArray:
    """Move `disparity` off the labels, to slanted surfaces that fit the views, by a few Newton steps.

    Evidence spreads as far as it must: a few pixels in faint texture, dozens across a plain wall. `weak`,
    from 0 to 1, is each pixel's weight on `volume`; the rest is on the match of the views' `textures`.
    """
    strong = np.zeros((2, *disparity.shape), np.float32)
    weight = (1 - weak) * (_FIT_WEIGHT / (1 + noise / _HALVING_NOISE))
    for done in range(_ROUNDS):
        if done < _WARPS and weak.min() < 1:
            strong = weight * _view_parabolas(textures, disparity, float(labels[1] - labels[0]))
        disparity = _fit_surfaces(disparity, strong + _volume_parabolas(volume, labels, disparity, weak))
    return disparity
