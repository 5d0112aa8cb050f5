"""Alignment from every pixel of many views at once, which works where noise hides all features.

A correlation search on the mean of the views is refined from coarse to fine. The last steps compare view with
view, since the mean blurs whatever is out of focus. Only the reference is ever resampled: interpolating the
dark views would smooth their noise most at half-pixel shifts, and bias the estimate towards them.
"""

import math
from dataclasses import replace

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from l3fbench.alignment.blocks import BlockSums, deformation, measure_blocks, rigid_step
from l3fbench.alignment.estimate import OK, MotionEstimate
from l3fbench.geometry.rigid import Rigid, spline_mover
from l3fbench.geometry.similarity import Band, cross_correlation, structure
from l3fbench.lightfield import Image

_ANGLES_DEG = (0.0, -1.5, 1.5, -3.0, 3.0)
# As a fraction of the shorter side.
_SEARCH_RADIUS = 0.25
# Finer than the band that recognises scenes, so that correlation peaks are narrow.
_SEARCH_BAND = Band(fine=0.7, coarse=2.0, contrast=3.0, floor=0.2)

# Grey views, (view, y, x).
Planes = NDArray[np.float32]

SMALLEST_SIDE = 32
LEAST_SIGNIFICANCE = 6.0
LARGEST_RIVAL = 0.85
# An error of half a pixel is then four times the uncertainty.
LARGEST_UNCERTAINTY = 0.125
LARGEST_DEFORMATION = 0.5

# Interpolation errs alike in all blocks, so the jackknife misses it. This is the RMS error without noise.
_INTERPOLATION_ERROR = 0.0025
_SEARCH_PIXELS = 160 * 160
_MARGIN = 4
_TONE_KNOTS = 32
_TONE_LEVELS = 4096
# A cubic spline's value at its own knots: the blur that `spline_mover` gives the reference.
_SPLINE = np.array([1, 4, 1], np.float32) / 6


def warp_bilinear(reference: Image, motion: Rigid) -> Image:
    """Warp a grey (y, x) reference onto the dark frame, bilinearly and accurate to 1/32 px."""
    height, width = reference.shape
    matrix = np.column_stack([motion.rotation, motion.apply((0, 0), (height, width))])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    moved = cv2.warpAffine(reference, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(moved, np.float32)


def find_peak(dark: Image, reference: Image) -> tuple[Rigid, float, float]:
    """The motion under which two grey (y, x) images correlate best, its significance, and its rival.

    The significance is in standard deviations of the correlation between unrelated images with these spectra.
    The rival is the height of the next best peak, as a fraction of this one's.
    """
    radius = int(_SEARCH_RADIUS * min(dark.shape))
    # A camera's dark rim is in the same place in every image, and would match at zero shift.
    seen, pattern = (np.pad(structure(plane, _SEARCH_BAND)[2:-2, 2:-2], 2) for plane in (dark, reference))
    rotated = [warp_bilinear(pattern, Rigid(theta_deg=angle)) for angle in _ANGLES_DEG]
    surfaces = [cross_correlation(seen, each, (radius, radius)) for each in rotated]
    best = int(np.argmax([surface.max() for surface in surfaces]))
    surface = surfaces[best]
    y, x = np.unravel_index(surface.argmax(), surface.shape)
    height = max(float(surface[y, x]), 1e-20)
    # Bartlett's formula: by Parseval, the whole surface's energy depends on the two spectra alone.
    chance = np.sqrt(np.sum(cross_correlation(seen, rotated[best], dark.shape[:2]) ** 2) / dark.size)
    local_maxima = surface == scipy.ndimage.maximum_filter(surface, 3)
    local_maxima[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = False
    motion = Rigid(float(x - radius), float(y - radius)).then(Rigid(theta_deg=_ANGLES_DEG[best]))
    return motion, float(height / max(chance, 1e-10)), float(surface[local_maxima].max(initial=0) / height)


def _high_pass(plane: Image) -> Image:
    """Remove the slow changes of brightness that lighting and vignetting cause."""
    return plane - cv2.blur(plane, (9, 9))


def match_tone(references: Planes, dark_mean: Image, aligned_mean: Image) -> Planes:
    """Apply to `references` the smooth tone curve that best maps `aligned_mean` to `dark_mean`."""
    low, span = references.min(), np.ptp(references)
    knots = np.rint((aligned_mean.ravel() - low) * ((_TONE_KNOTS - 1) / span)).astype(np.intp)
    counts = np.bincount(knots, minlength=_TONE_KNOTS)
    totals = np.bincount(knots, dark_mean.ravel(), _TONE_KNOTS)
    bends = np.diff(np.eye(_TONE_KNOTS), 2, axis=0)
    curve = np.linalg.lstsq(np.diag(counts) + 0.02 * knots.size * bends.T @ bends, totals, rcond=None)[0]
    table = np.interp(np.linspace(0, 1, _TONE_LEVELS), np.linspace(0, 1, _TONE_KNOTS), curve)
    levels = ((references - low) * ((_TONE_LEVELS - 1) / span) + 0.5).astype(np.uint16)
    return table.astype(np.float32)[levels]


def _downsample(plane: Image) -> Image:
    """Halve the size, keeping the centre to within half a pixel of the original."""
    height, width = plane.shape[0] // 2, plane.shape[1] // 2
    smooth = cv2.GaussianBlur(plane, (0, 0), 0.7)[: 2 * height, : 2 * width]
    return np.asarray(cv2.resize(smooth, (width, height), interpolation=cv2.INTER_AREA), np.float32)


def _refine_on_means(dark: Image, reference: Image, motion: Rigid) -> Rigid:
    size = dark.shape[0], dark.shape[1]
    reference = match_tone(reference, dark, warp_bilinear(reference, motion))
    dark, reference = (
        _high_pass(np.asarray(cv2.GaussianBlur(plane, (0, 0), 1))) for plane in (dark, reference)
    )
    for _ in range(8):
        pair = dark, warp_bilinear(reference, motion)
        step, _ = rigid_step(measure_blocks([pair], size, motion.border(size) + _MARGIN))
        motion = step.then(motion)
        if step.distance(Rigid(), size) < 0.15:
            break
    return motion


def _measure_view_pairs(darks: Planes, references: Planes, motion: Rigid) -> BlockSums:
    size = darks.shape[1], darks.shape[2]
    move = spline_mover(motion.inverse(), size, len(darks))
    pairs = (
        (_high_pass(np.asarray(cv2.sepFilter2D(dark, -1, _SPLINE, _SPLINE))), move(_high_pass(reference)))
        for dark, reference in zip(darks, references, strict=True)
    )
    return measure_blocks(pairs, size, motion.border(size) + _MARGIN)


def _refine_on_views(darks: Planes, references: Planes, motion: Rigid) -> MotionEstimate:
    size = darks.shape[1], darks.shape[2]
    aligned_mean = warp_bilinear(references.mean(axis=0), motion)
    references = match_tone(references, darks.mean(axis=0), aligned_mean)
    for _ in range(4):
        blocks = _measure_view_pairs(darks, references, motion)
        step, uncertainty = rigid_step(blocks)
        motion = step.then(motion)
        # The linear model errs by a few percent of the step.
        converged = step.distance(Rigid(), size) < min(0.03 + 5 * uncertainty, 0.2)
        if converged:
            break
    deformed, deformed_uncertainty = deformation(blocks)
    evidence = {"deformation_px": deformed}
    if deformed > max(LARGEST_DEFORMATION, 3 * deformed_uncertainty):
        return MotionEstimate("motion is not rigid", evidence=evidence)
    if uncertainty > LARGEST_UNCERTAINTY or not converged:
        return MotionEstimate("too uncertain", evidence=evidence)
    return MotionEstimate(OK, motion, math.hypot(uncertainty, _INTERPOLATION_ERROR), evidence)


def estimate_dense(darks: Planes, references: Planes) -> MotionEstimate:
    """Estimate the rigid motion shared by all views. Both inputs are grey (view, y, x), at any brightness."""
    evidence: dict[str, float] = {"pooled_views": len(darks)}
    if min(darks.shape[1:]) < SMALLEST_SIDE:
        return MotionEstimate("views too small", evidence=evidence)
    pyramid = [(darks.mean(axis=0), references.mean(axis=0))]
    if not all(np.ptp(mean) > 1e-5 * np.abs(mean).max() for mean in pyramid[0]):
        return MotionEstimate("blank image", evidence=evidence)
    while pyramid[-1][0].size > _SEARCH_PIXELS and min(pyramid[-1][0].shape) >= 3 * SMALLEST_SIDE:
        pyramid.append((_downsample(pyramid[-1][0]), _downsample(pyramid[-1][1])))
    motion, evidence["significance"], rival = find_peak(*pyramid[-1])
    if evidence["significance"] < LEAST_SIGNIFICANCE:
        return MotionEstimate("no clear match", evidence=evidence)
    if rival > LARGEST_RIVAL:
        return MotionEstimate("several shifts fit", evidence=evidence)
    try:
        motion = _refine_on_means(*pyramid.pop(), motion)
        for dark, reference in reversed(pyramid):
            motion = _refine_on_means(dark, reference, Rigid(2 * motion.tx, 2 * motion.ty, motion.theta_deg))
        estimate = _refine_on_views(darks, references, motion)
    except np.linalg.LinAlgError:
        estimate = MotionEstimate("too uncertain")
    return replace(estimate, evidence=evidence | estimate.evidence)
