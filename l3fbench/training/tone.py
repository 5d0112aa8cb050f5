"""Decide whether tone and colour can be learnt from a training split; if not, relight the references.

The exposure and lighting of a pair's two captures vary from scene to scene. With few scenes, a network
memorises those differences and then colours new scenes worse than a plain gain does.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.lightfield import StoredViews, centre_view, to_float

_THUMBNAIL = (16, 16)
# In pixels. Coarser structure counts as tone, finer structure as detail.
_TONE_SIGMA = 8
# Added before taking a ratio, so that a black patch is not amplified without bound.
_PEDESTAL = 0.05


def coarse_colours(views: StoredViews) -> NDArray[np.float64]:
    """(256, RGB) block means of the central view, in which little noise is left."""
    thumbnail = cv2.resize(to_float(centre_view(views)), _THUMBNAIL, interpolation=cv2.INTER_AREA)
    return thumbnail.reshape(-1, 3).astype(np.float64)


def mean_gain(dark: NDArray[np.float64], reference: NDArray[np.float64]) -> float:
    return float(reference.mean() / dark.mean()) if dark.any() and reference.any() else 1.0


def tone_carries_over(dark: NDArray[np.float64], reference: NDArray[np.float64]) -> bool:
    """Whether an affine colour map beats a plain gain in leave-one-scene-out cross-validation.

    The arguments are the `coarse_colours` of each scene, (scene, 256, RGB). Errors are compared in decibels,
    with equal weight per scene.
    """
    if len(dark) < 2:
        return False
    affine = np.concatenate([dark, np.ones_like(dark[..., :1])], axis=-1)
    lead = 0.0
    for left_out in range(len(dark)):
        rest = np.arange(len(dark)) != left_out
        mapping = np.linalg.lstsq(affine[rest].reshape(-1, 4), reference[rest].reshape(-1, 3), rcond=None)[0]
        gain = mean_gain(dark[rest], reference[rest])
        guesses = np.stack([gain * dark[left_out], affine[left_out] @ mapping])
        by_gain, by_map = np.mean((guesses.clip(0, 1) - reference[left_out]) ** 2, axis=(1, 2)) + 1e-10
        lead += np.log(by_gain / by_map)
    return bool(lead > 0)


def with_tone_of_gain(
    reference: NDArray[np.float32], dark: NDArray[np.float32], gain: float
) -> NDArray[np.float32]:
    """Relight a (row, column, y, x, RGB) reference patch to the local colours of `gain * dark`.

    The correction is local because, with one factor per patch, a network would learn to look for patch
    borders.
    """
    wanted, present = (
        cv2.GaussianBlur(each.mean(axis=(0, 1)), (0, 0), _TONE_SIGMA, borderType=cv2.BORDER_REFLECT)
        for each in (dark, reference)
    )
    factors = (gain * wanted + _PEDESTAL) / (present + _PEDESTAL)
    return np.clip((reference + _PEDESTAL) * factors - _PEDESTAL, 0, 1)
