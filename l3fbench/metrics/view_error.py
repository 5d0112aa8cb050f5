"""The error between a restored field's views, once they are warped onto the central one."""

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.warping import (
    ImageArray,
    Step,
    occlusion_mask,
    project_disparity,
    view_steps,
    warp_view,
)
from l3fbench.lightfield import LightField, centre_view, grey, grid_of
from l3fbench.metrics.comparison import NoValueError
from l3fbench.threads import threaded

_WORST = 255.0
_MIN_PIXELS = 64
# An output with less than this share of the reference's contrast counts as nearly blank.
_FAINT_BELOW = 0.25


def _details(luma: ImageArray) -> tuple[ImageArray, ImageArray]:
    """Return the finest frequency band, which blur removes first, and a coarser one."""
    finest = cv2.Laplacian(luma, -1)
    return finest, cv2.GaussianBlur(finest, (3, 3), 0)


def _least_error(restored: ImageArray, reference: ImageArray) -> float:
    """Return the least error that a faint output gets, from the central lumas. A blank one gets the worst."""
    ours, theirs = (float(cv2.blur(luma, (5, 5)).std(dtype=np.float64)) for luma in (restored, reference))
    return _WORST * (1 - ours / (_FAINT_BELOW * theirs)) if ours < _FAINT_BELOW * theirs else 0.0


def view_errors(restored: LightField, reference: LightField, disparity: ImageArray) -> NDArray[np.float64]:
    """For each outer view, the RMS of `change(restored) / kept - change(reference)` in grey levels of 255.

    A change is the view's luma, warped by `disparity`, minus the central view's, where both see the point.
    Subtracting the reference's change cancels gloss, vignetting and errors in `disparity`. `kept`, at most
    1, is the amplitude of the fine detail that the restored views share, over that of the reference's:
    without it, blurring or dimming would lower the error, and a flat output would have none. That makes
    the error blind to contrast, so a nearly blank output gets a floor.
    """
    indices = view_steps(grid_of(reference))
    fields = restored, reference
    centrals = [grey(centre_view(field)) for field in fields]
    central_details = [_details(central) for central in centrals]

    def moments(step: Step) -> list[float]:
        shown = ~occlusion_mask(disparity, project_disparity(disparity, step), step)
        seen = cv2.erode(shown.view(np.uint8), np.ones((3, 3), np.uint8))
        if cv2.countNonZero(seen) < _MIN_PIXELS:
            raise NoValueError("the views have too few pixels in common")
        warped = [warp_view(grey(field[indices[step]]), disparity, step) for field in fields]
        ours, theirs = (view - central for view, central in zip(warped, centrals, strict=True))
        shared = [
            band * central_band
            for view, details in zip(warped, central_details, strict=True)
            for band, central_band in zip(_details(view), details, strict=True)
        ]
        return [cv2.mean(plane, seen)[0] for plane in (ours * ours, ours * theirs, theirs * theirs, *shared)]

    outer = [step for step in indices if step != (0, 0)]
    measured = np.array(list(threaded(moments, outer)))
    ours, both, theirs = measured[:, :3].T
    our_power, their_power = measured[:, 3:].mean(axis=0).clip(0).reshape(2, 2)
    if not their_power[1]:
        raise NoValueError("the reference's views share no detail")
    finest, coarser = np.divide(our_power, their_power, out=np.zeros(2), where=their_power > 0)
    # Half a pixel of jitter cancels the finest band, so the coarser one's ratio of powers is a floor.
    kept = min(1.0, max(np.sqrt(finest), coarser))
    if not kept:
        return np.full(len(outer), _WORST)
    errors = 255 * np.sqrt(np.maximum(ours / kept**2 - 2 * both / kept + theirs, 0))
    return np.clip(errors, _least_error(*centrals), _WORST)
