"""Estimate a light field's disparity search range and per-view gains from a coarse pass."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.aggregation import cheapest, margin, smooth_labels
from l3fbench.geometry.cost_volume import Labels, spread_volume, texture
from l3fbench.geometry.warping import ImageArray, Step, warp_view

MOST_LABELS = 80
# A change of relative brightness per view step that is smaller than this comes from shading.
_FALSE_TILT = 0.0015
_COARSE_SIDE = 160
# In pixels of the reduced views: 4 of 160 is 2.5% of the image for each view step.
_COARSE_LABELS = np.arange(-32, 33) / 8


@dataclass(frozen=True)
class SearchRange:
    # Candidate disparities, evenly spaced over the scene's range.
    labels: Labels
    # Factors that match each view's brightness to the central view's: lenslet cameras dim the outer views.
    gains: dict[Step, float]
    # A far and a near disparity at which the scene has detail.
    planes: tuple[float, float]


def _without_false_tilt(steps: NDArray[np.intp], gains: NDArray[np.float64]) -> NDArray[np.float64]:
    """Remove a slight trend across the grid. It comes from shading, and would read as disparity there."""
    offsets = steps - steps.mean(axis=0)
    tilt = np.linalg.lstsq(offsets, np.log(gains), rcond=None)[0]
    return gains / np.exp(steps @ np.where(np.abs(tilt) < _FALSE_TILT, tilt, 0))


def _view_gains(lumas: Mapping[Step, ImageArray], disparity: ImageArray) -> dict[Step, float]:
    warped = (warp_view(luma, disparity, step) for step, luma in lumas.items())
    aligned = np.stack([cv2.blur(view, (3, 3)).ravel() for view in warped])
    mean = aligned.mean(axis=0)
    if mean.max() <= 0:
        return dict.fromkeys(lumas, 1.0)
    bright = mean >= np.median(mean[mean > 0])
    ratios = aligned[:, bright] / mean[bright]
    # Occlusion corrupts the ratios, so use only the pixels closest to the median ratios.
    misfit = np.abs(ratios - np.median(ratios, axis=1, keepdims=True)).mean(axis=0)
    shares = np.median(ratios[:, misfit <= np.quantile(misfit, 0.25)], axis=1).tolist()
    central = shares[list(lumas).index((0, 0))]
    gains = [central / share if min(share, central) > 0 else 1.0 for share in shares]
    return dict(zip(lumas, _without_false_tilt(np.array(list(lumas)), np.array(gains)).tolist(), strict=True))


def find_search_range(lumas: Mapping[Step, ImageArray], most_labels: int = MOST_LABELS) -> SearchRange:
    """Estimate the search range from each view's (y, x) luma, divided by the central view's contrast."""
    height, width = lumas[0, 0].shape
    scale = -(-max(height, width) // _COARSE_SIDE)
    size = max(round(width / scale), 2), max(round(height / scale), 2)
    small = {step: cv2.resize(luma, size, interpolation=cv2.INTER_AREA) for step, luma in lumas.items()}
    inner = {step: texture(luma, 2, 0.05) for step, luma in small.items() if max(map(abs, step)) <= 2}
    volume = spread_volume(inner, _COARSE_LABELS, blur=0.8)
    for plane in volume:
        np.log(cv2.blur(plane, (3, 3)) + 1e-5, out=plane)
    index = cheapest(smooth_labels(volume, small[0, 0], slide=0.3, jump=3.0, edge=0.5))
    coarse = np.interp(index, np.arange(len(volume)), _COARSE_LABELS).astype(np.float32)
    evidence = margin(volume, index, apart=6)
    # At the image's edge, mirrored pixels match one another at any disparity.
    rim = min(3, min(size) // 4)
    inside = np.s_[rim : size[1] - rim, rim : size[0] - rim]
    trusted = coarse[inside][evidence[inside] >= min(0.3, float(np.quantile(evidence[inside], 0.9)))]
    lowest, far, near, highest = (np.percentile(trusted, [0.2, 10, 90, 99.8]) * scale).tolist()
    slack = 0.4 + 0.05 * scale
    lowest, highest = lowest - slack, highest + slack
    # Multiples of 1/8 px, or of a coarser power of two if the range needs too many.
    spacing = 2.0 ** max(-3, np.ceil(np.log2((highest - lowest) / most_labels)))
    labels = np.arange(np.floor(lowest / spacing), np.ceil(highest / spacing) + 1) * spacing
    return SearchRange(labels, _view_gains(small, coarse), (round(far, 2), round(near, 2)))
