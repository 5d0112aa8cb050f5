"""Refocusing by shift and add (Ng et al., "Light field photography with a hand-held plenoptic camera")."""

from collections.abc import Iterable

import cv2
import numpy as np

from l3fbench.geometry.cost_volume import sinc_taps
from l3fbench.lightfield import Image, StoredViews, centre, grid_of, to_float


def _mean_of_line(images: Iterable[Image], count: int, disparity: float, axis: int) -> Image:
    """The mean of a column (`axis` 0) or row (`axis` 1) of `count` views, each moved onto the central one."""
    for index, image in enumerate(images):
        length = image.shape[axis]
        if index == 0:
            total, seen = np.zeros_like(image), np.zeros(length, np.float32)
        shift = -disparity * (index - centre(count))
        if abs(shift) >= length:
            continue
        whole = round(shift)
        taps = np.expand_dims(sinc_taps(shift - whole), 1 - axis)
        moved = image if shift == whole else cv2.filter2D(image, -1, taps, borderType=cv2.BORDER_REPLICATE)
        # Only the pixels that this view sees, so that the frame's edge is neither darkened nor mirrored.
        start, stop = max(0, -whole), min(length, length - whole)
        before = (slice(None),) * axis
        cv2.accumulate(moved[*before, start + whole : stop + whole], total[*before, start:stop])
        seen[start:stop] += 1
    total /= seen[:, None].repeat(3, axis=1) if axis else seen[:, None, None]
    return total


def refocus_views(views: StoredViews, disparity: float) -> Image:
    """Return the central view's (y, x, RGB) image in [0, 1], in which points of `disparity` are sharp."""
    rows, columns = grid_of(views)
    by_row = (_mean_of_line(map(to_float, row), columns, disparity, axis=1) for row in views)
    return _mean_of_line(by_row, rows, disparity, axis=0).clip(0, 1)
