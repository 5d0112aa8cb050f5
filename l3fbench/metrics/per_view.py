"""Scores that are means over views, and the channels of each view that a protocol scores."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.lightfield import BT601_WEIGHTS, Image, LightField, grid_of
from l3fbench.metrics.comparison import Colour, Comparison, NoValueError, Score
from l3fbench.threads import threaded

_STUDIO_LUMA = np.append(BT601_WEIGHTS.astype(np.float64) * 219, 16)[None] / 255
# rgb2gray inverts NTSC's YIQ matrix, so its weights differ from BT.601's in the fifth decimal.
_MATLAB_GREY = np.linalg.inv([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.106, 1.703]])[0]


def grey_levels(view: Image) -> NDArray[np.float64]:
    """MATLAB's `rgb2gray` of a (y, x, RGB) view in [0, 1], rounded to 8 bits: (y, x) in 0 to 255."""
    levels = cv2.convertScaleAbs(view, alpha=255).astype(np.float64)
    return np.rint(levels @ _MATLAB_GREY)


def scored_channels(view: Image, colour: Colour) -> Image:
    """Return a (y, x, RGB) view in [0, 1] unchanged, or its (y, x) luma or grey on the same scale."""
    if colour == "luma":
        return np.asarray(cv2.transform(view, _STUDIO_LUMA), np.float32)
    if colour == "grey":
        return (grey_levels(view) / 255).astype(np.float32)
    return view


def require_side(image: Image, side: int) -> None:
    """Raise `NoValueError` if a (y, x, ...) image is narrower or lower than `side` px."""
    height, width = image.shape[:2]
    if min(height, width) < side:
        raise NoValueError(f"needs at least {side}x{side} px, and the image has {height}x{width}")


def map_views(of_view: Callable[..., Any], *fields: LightField) -> list[Any]:
    """Call `of_view` with the matching view of each field, row by row, on as many threads as OpenCV has."""
    views = [[field[position] for field in fields] for position in np.ndindex(grid_of(fields[0]))]
    return list(threaded(lambda matching: of_view(*matching), views, most=len(views)))


def mean_score(values: list[float], field: LightField) -> Score:
    per_view = np.reshape(np.array(values, np.float64), grid_of(field))
    return Score(float(per_view.mean()), per_view)


def mean_over_views(score_view: Callable[..., float], *fields: LightField) -> Score:
    return mean_score(map_views(score_view, *fields), fields[0])


def compare_views(score_pair: Callable[[Image, Image], float], comparison: Comparison) -> Score:
    """Call `score_pair` with the protocol's channels of each restored view and of its reference."""
    return mean_over_views(
        lambda *views: score_pair(*(scored_channels(view, comparison.colour) for view in views)),
        comparison.restored.views,
        comparison.require_reference().views,
    )
