"""SSIM of epipolar-plane images (EPIs): the slices of a field in which each point draws a line."""

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from l3fbench.lightfield import BT601_WEIGHTS, Image, LightField
from l3fbench.metrics.comparison import NoValueError
from l3fbench.metrics.ssim import C2, RADIUS, SIGMA, WINDOW, similarity_map
from l3fbench.threads import threaded

# EPIs taken at a time, so that their moments stay in the processor's cache.
_BATCH = 24


def _lumas(views: LightField, vertical: bool) -> Image:
    """Return the (view, EPI, position) lumas of a row of views, or of a column if `vertical`."""
    lumas = (cv2.transform(view, BT601_WEIGHTS[None]) for view in views)
    return np.array(list(map(cv2.transpose, lumas) if vertical else lumas))


def _line_ssim(a: Image, b: Image) -> float:
    """Mean SSIM of two (view, EPI, position) stacks. The window is mirrored at the outermost views."""
    views, count, length = a.shape
    across_views = gaussian_filter1d(np.eye(views, dtype=np.float32), SIGMA, axis=0, radius=RADIUS)

    def blur(stack: Image, out: Image) -> None:
        mixed = across_views @ stack.reshape(views, -1)
        cv2.filter2D(mixed.reshape(-1, length), -1, WINDOW.T, out.reshape(-1, length))

    total = 0.0
    for start in range(0, count, _BATCH):
        x, y = (stack[:, start : start + _BATCH] for stack in (a, b))
        similarity = similarity_map(x, y, blur, C2, True, np.empty((5, *x.shape), np.float32))
        total += cv2.sumElems(similarity.reshape(-1, length)[:, RADIUS:-RADIUS])[0]
    return total / (views * count * (length - 2 * RADIUS))


def _direction_ssim(a: LightField, b: LightField, vertical: bool) -> float:
    if a.shape[2 if vertical else 3] <= 2 * RADIUS:
        raise NoValueError(f"the image is smaller than SSIM's window of {2 * RADIUS + 1} px")
    lines = zip(a.swapaxes(0, int(vertical)), b.swapaxes(0, int(vertical)), strict=True)
    return float(
        np.mean(list(threaded(lambda pair: _line_ssim(*(_lumas(v, vertical) for v in pair)), lines)))
    )


def mean_epi_ssim(restored: LightField, reference: LightField) -> float:
    """Luma SSIM, averaged over each direction's EPIs and then the directions."""
    directions = [vertical for vertical in (False, True) if restored.shape[1 - vertical] > 1]
    return float(np.mean([_direction_ssim(restored, reference, vertical) for vertical in directions]))
