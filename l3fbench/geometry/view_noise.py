"""A light field's noise: its level, how far the views share it, and how that biases matching."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.cost_volume import Labels, least_mismatch
from l3fbench.geometry.warping import ImageArray, Step
from l3fbench.threads import threaded

_FLAT_SHARE = 0.25
# Views that lie this many steps apart count as having independent noise.
_INDEPENDENT_FROM = 4
# More than this is the parallax of a clean image, not noise.
_MOST_CORRELATION = 0.8
# The variance, in square pixels, of the blur that demosaicing gives the noise.
_GRAIN = 0.15


def noise_level(lumas: Mapping[Step, ImageArray], labels: Labels) -> float:
    """Estimate noise from each patch's best match in any nearby view, to exclude parallax and occlusion."""
    # Adjacent views of a lenslet camera share much of their noise.
    apart = min(2, max(max(map(abs, step)) for step in lumas))
    steps = [step for step in lumas if sorted(map(abs, step)) == [0, apart]]
    matches = threaded(lambda step: least_mismatch(lumas[0, 0], lumas[step], step, labels), steps)
    power = np.min(list(matches), axis=0)
    # Black or saturated areas have no noise, so leave them out.
    live = power[power > 1e-10]
    return float(np.sqrt(np.quantile(live, 0.25))) if live.size else 0.0


def view_correlations(lumas: Mapping[Step, ImageArray], blur: float) -> NDArray[np.float64]:
    """The noise's correlation between the same pixel of views 0, 1, 2, ... apart in a row or a column.

    It is measured where the image is flattest, against the views furthest apart, which count as independent.
    """
    bands = {}
    for step, luma in lumas.items():
        if 0 in step:
            smooth = cv2.GaussianBlur(luma, (0, 0), blur)
            bands[step] = smooth - cv2.blur(smooth, (7, 7))
    # Chosen on a wide neighbourhood, since a pixel's own value would select for low noise.
    activity = cv2.blur(np.mean([band**2 for band in bands.values()], axis=0), (15, 15))
    live = activity > 1e-10
    if not live.any():
        return np.ones(1)
    flat = live & (activity <= np.quantile(activity[live], _FLAT_SHARE))
    lines = [np.array([band[flat] for step, band in bands.items() if step[axis] == 0]) for axis in (0, 1)]
    longest = max(map(len, lines))
    lines, distances = [line for line in lines if len(line) == longest], range(1, longest)[:_INDEPENDENT_FROM]
    differences = np.mean([[np.mean((line[by:] - line[:-by]) ** 2) for by in distances] for line in lines], 0)
    return np.r_[1, np.clip(1 - differences / (differences.max() + 1e-20), 0, _MOST_CORRELATION)]


def noise_spread(steps: list[Step], labels: Labels, correlations: NDArray[np.float64], blur: float) -> Labels:
    """For each label, the share of the noise's variance that `spread_volume` finds in a plain area.

    Views share noise pixel for pixel, so without shifts they agree better: it looks like zero disparity.
    """
    shared = np.ones(len(labels))
    for places in map(np.unique, np.transpose(steps)):
        apart = np.abs(places[:, None] - places).ravel()
        overlap = np.exp(-(np.outer(labels, apart) ** 2) / (4 * (blur**2 + _GRAIN)))
        shared *= (overlap * np.interp(apart, range(len(correlations)), correlations, right=0)).mean(axis=1)
    return 1 - shared
