"""Moving images between views.

A step is a view's (row, column) minus another's. A point of disparity d that the other view shows at
(y, x) lies in this one at (y, x) - d * step: HCI's sign, in which nearer points have larger disparity.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.lightfield import Grid, centre

Step = tuple[int, int]
# A float32 view or plane. Its dtype is left open because OpenCV's annotations do not keep it.
ImageArray = NDArray[Any]
# A plane of y and one of x.
Positions = Sequence[ImageArray] | ImageArray

# The disparity of an image's frame, which hides all that lies beyond it.
_NEAREST = 1e9


def view_steps(grid: Grid) -> dict[Step, tuple[int, int]]:
    """Each view's index, by its step from the central view."""
    middle_row, middle_column = map(centre, grid)
    return {(row - middle_row, column - middle_column): (row, column) for row, column in np.ndindex(grid)}


@lru_cache(maxsize=2)
def pixel_grid(height: int, width: int) -> tuple[ImageArray, ImageArray]:
    y, x = np.indices((height, width), dtype=np.float32)
    return y, x


def source_positions(disparity: ImageArray, step: Step) -> tuple[ImageArray, ImageArray]:
    """The y and x, in the view `step` away, of each pixel of the view that `disparity` belongs to."""
    y, x = pixel_grid(*disparity.shape)
    return (
        cv2.scaleAdd(disparity, -step[0], y) if step[0] else y,
        cv2.scaleAdd(disparity, -step[1], x) if step[1] else x,
    )


def sample_view(view: ImageArray, positions: Positions, interpolation: int = cv2.INTER_CUBIC) -> ImageArray:
    """Sample `view` at the float32 (y, x) `positions`. Beyond its frame, its outermost pixels repeat."""
    return cv2.remap(view, positions[1], positions[0], interpolation, borderMode=cv2.BORDER_REPLICATE)


def warp_view(
    view: ImageArray, disparity: ImageArray, step: Step, interpolation: int = cv2.INTER_CUBIC
) -> ImageArray:
    """Warp `view`, which is `step` away, to the viewpoint that `disparity` belongs to.

    OpenCV may round positions to 1/32 px, which is far below the error of any estimated disparity.
    """
    return sample_view(view, source_positions(disparity, step), interpolation)


def project_disparity(disparity: ImageArray, step: Step) -> ImageArray:
    """Forward-warp `disparity` to the view `step` away. Nearer points win, and background fills holes."""
    if step == (0, 0):
        return disparity
    height, width = disparity.shape
    y, x = source_positions(disparity, step)
    # Points that leave the image land on a border that is then cropped.
    rows, columns = (np.rint(at).clip(-1, end).astype(np.int32) for at, end in ((y, height), (x, width)))
    landed = np.full((height + 2, width + 2), -np.inf, np.float32)
    np.maximum.at(landed.ravel(), (rows * (width + 2) + columns + (width + 3)).ravel(), disparity.ravel())
    projected = landed[1:-1, 1:-1]
    radius = min(int(np.ptp(disparity) * max(map(abs, step))) + 1, max(height, width))
    background = cv2.erode(disparity, np.ones((2 * radius + 1, 2 * radius + 1), np.uint8))
    # A narrow crack in a stretched surface takes its neighbours' value; a wider gap is background that
    # the central view does not see.
    empty = np.isinf(projected).view(np.uint8)
    beside = cv2.erode(np.where(empty, np.float32(np.inf), projected), np.ones((5, 5), np.uint8))
    wide = cv2.morphologyEx(empty, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    return cv2.copyTo(cv2.copyTo(background, wide, beside), empty, projected.copy())


def occlusion_mask(
    disparity: ImageArray, other_disparity: ImageArray, step: Step, positions: Positions | None = None
) -> NDArray[np.bool_]:
    """The pixels that are occluded or out of frame in the view `step` away, which has `other_disparity`.

    `positions` says where they lie in that view, if not at their `source_positions`.
    """
    y, x = source_positions(disparity, step) if positions is None else positions
    in_front = cv2.remap(other_disparity, x, y, cv2.INTER_NEAREST, borderValue=(_NEAREST,))
    in_front -= disparity
    # A surface hides a point only if it is nearer by enough to have moved a pixel across it.
    return in_front >= 1 / max(map(abs, step))
