"""Recognising outputs that were scaled to their references' mean brightness, which no method can know.

A method that errs in an image's broad shading errs about as much in its mean. After such scaling only the
error of the mean is gone.
"""

import math
from collections.abc import Sequence
from itertools import product

import cv2
import numpy as np
import scipy
from numpy.typing import NDArray

from l3fbench.geometry.similarity import gaussian_blur
from l3fbench.lightfield import BT601_WEIGHTS, Image, StoredViews, to_float

# Scripts take the mean of the luma or of all values.
_WEIGHTS = (BT601_WEIGHTS, np.full(3, 1 / 3))
_FREQUENCIES = 5
_FALSE_ALARMS = 1e-3


def _low_frequencies(plane: Image) -> NDArray[np.float64]:
    """The lowest DCT coefficients of a (y, x) image, scaled so that the first is its mean."""
    spectrum = scipy.fft.dctn(plane.astype(np.float64), norm="ortho")
    return spectrum[:_FREQUENCIES, :_FREQUENCIES].ravel() / np.sqrt(plane.size)


def mean_error_chances(output: StoredViews, reference: StoredViews) -> list[float]:
    """For each way to scale and save, the chance that an unscaled output comes this near the true mean."""
    truth, error = np.zeros((2, *output.shape[2:]), np.float32)
    count, clipped = output.shape[0] * output.shape[1], np.zeros(3)
    for place in np.ndindex(output.shape[:2]):
        ours, theirs = to_float(output[place]), to_float(reference[place])
        cv2.accumulate(theirs, truth)
        cv2.accumulate(ours - theirs, error)
        # A clipped value lay beyond the range by about the usual error.
        white, black = (cv2.mean(side.view(np.uint8))[:3] for side in (ours >= 1, ours <= 0))
        clipped += np.subtract(white, black) * cv2.norm(ours, theirs, cv2.NORM_L1) / ours.size
    truth, error, clipped = truth / count, error / count, clipped / count
    # Rounding alone moves the mean about this much.
    rounding = 0.15 / 255 / np.sqrt(np.prod(output.shape[:4]))
    chances = []
    for weights in _WEIGHTS:
        lit, spectrum = truth @ weights, _low_frequencies(error @ weights)
        # Blur and shifts keep the mean, so the error that they explain is no evidence.
        changes = [gaussian_blur(lit, 2), *(np.roll(lit, step, axis) for step in (-1, 1) for axis in (0, 1))]
        harmless = np.column_stack([_low_frequencies(each - lit)[1:] for each in changes])
        explained = harmless @ np.linalg.pinv(harmless) @ spectrum[1:]
        spread = np.sqrt(np.mean((spectrum[1:] - explained) ** 2))
        floor = np.hypot(rounding, 0.03 * np.sqrt(np.mean(explained**2)))  # the fit is only approximate
        # Saving may have truncated the values to 8 bits, and clipped them.
        for lost in product((0, 0.5 / 255), (0, clipped @ weights)):
            chances.append(math.erf(np.hypot(spectrum[0] + sum(lost), floor) / (2**0.5 * spread + 1e-12)))
    return chances


def are_matched_to_means(chances: Sequence[Sequence[float]]) -> bool:
    """Judge the scenes' `mean_error_chances`: all of them, or two thirds, as clipping spoils some."""
    count = len(chances)
    ranks = np.array([[count], [count - count // 3]])
    together = scipy.special.betainc(ranks, count + 1 - ranks, np.sort(chances, axis=0)[ranks[:, 0] - 1])
    return bool(together.min() * 2 * len(_WEIGHTS) < _FALSE_ALARMS)
