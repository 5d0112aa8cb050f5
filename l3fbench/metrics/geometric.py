"""Metrics of how well a restored light field preserves the scene's geometry."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry import accuracy
from l3fbench.geometry.disparity import Disparity, estimate_disparity, search_range_of
from l3fbench.geometry.fixed_disparity import fixed_disparity
from l3fbench.geometry.search_range import SearchRange
from l3fbench.geometry.warping import Step, occlusion_mask, project_disparity, view_steps, warp_view
from l3fbench.lightfield import Image, LightField, centre_view, grey, grid_of
from l3fbench.metrics.comparison import Comparison, NoValueError, Score, Subject
from l3fbench.metrics.ssim import mean_epi_ssim
from l3fbench.threads import threaded

_WORST = 255.0
# An output with less than this share of the reference's contrast counts as nearly blank.
_FAINT_BELOW = 0.25
CONFIDENT_FROM = 0.2
# A smaller number or fraction of pixels is not representative of the scene.
_MIN_PIXELS = 64
_MIN_FRACTION = 0.01
_FLAT_REFERENCE = "the reference is flat, so it has no disparity"
# The names under which a subject keeps each estimator's `Disparity`.
FIXED_DISPARITY, ROBUST_DISPARITY = "fixed disparity", "robust disparity"


def _details(luma: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the finest frequency band, which blur removes first, and a coarser one."""
    finest = cv2.Laplacian(luma, -1)
    return finest, cv2.GaussianBlur(finest, (3, 3), 0)


def _view_errors(restored: LightField, reference: LightField, disparity: Image) -> NDArray[np.float64]:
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
    contrast, their_contrast = (float(cv2.blur(luma, (5, 5)).std(dtype=np.float64)) for luma in centrals)
    faint = _FAINT_BELOW * their_contrast
    return np.clip(errors, _WORST * (1 - contrast / faint) if contrast < faint else 0.0, _WORST)


@dataclass(frozen=True)
class DepthTarget:
    """What the depth metrics compare an output's disparity with, as (y, x) maps."""

    values: Image
    scored: NDArray[np.bool_]


def reference_range(reference: Subject) -> SearchRange:
    """Return the reference's range of disparities, which is cached with it."""
    search = reference.derive("search range", lambda: search_range_of(reference.views))
    if search is None:
        raise NoValueError(_FLAT_REFERENCE)
    return search


def disparity_of(subject: Subject, reference: Subject) -> Disparity:
    """The fixed estimator's disparity of the subject, searched over the reference's range."""
    return subject.derive(FIXED_DISPARITY, lambda: fixed_disparity(subject.views, reference_range(reference)))


def depth_target(reference: Subject, true_disparity: Image | None) -> DepthTarget:
    """The true disparity where it is known; without one, the reference's estimate where it is confident."""
    inside = accuracy.interior(reference.views.shape[2:4])
    if inside.sum() < _MIN_PIXELS:
        raise NoValueError("the image is too small to compare disparities")
    if true_disparity is not None:
        values, known = true_disparity, np.isfinite(true_disparity)
        reason = "the true disparity is known for too few pixels"
    else:
        estimate = disparity_of(reference, reference)
        values, known = estimate.values, estimate.confidence >= CONFIDENT_FROM
        reason = "too little of the reference has a confident disparity"
    if (known & inside).sum() < max(_MIN_PIXELS, _MIN_FRACTION * inside.sum()):
        raise NoValueError(reason)
    return DepthTarget(values, known & inside)


def _depth_errors(comparison: Comparison) -> accuracy.Errors:
    reference = comparison.require_reference()
    target = depth_target(reference, comparison.true_disparity)
    estimate = disparity_of(comparison.restored, reference).values
    errors = accuracy.absolute_errors(estimate, target.values, target.scored)
    # Where the output is blank, it gets the mean error of a blind guess, as pure noise would.
    blank, labels = np.isinf(errors), reference_range(reference).labels
    missed = target.values[target.scored][blank]
    errors[blank] = sum(np.abs(missed - label) for label in labels) / len(labels)
    return errors


def depth_mae(comparison: Comparison) -> Score:
    """The mean absolute error of the output's disparity on the scored pixels, in pixels per view step."""
    return Score(float(_depth_errors(comparison).mean()))


def depth_mae_detail(comparison: Comparison) -> Score:
    """`depth_mae` on the quarter of its pixels where the reference has most detail, so noise counts least."""
    reference = comparison.require_reference()
    errors = _depth_errors(comparison)
    luma = cv2.GaussianBlur(grey(centre_view(reference.views)), (0, 0), 1.0)
    # Over the window in which the fixed estimator pools its costs.
    energy = cv2.blur(np.square(np.gradient(luma)).sum(axis=0), (11, 11))
    detail = energy[depth_target(reference, comparison.true_disparity).scored]
    return Score(float(errors[detail >= np.quantile(detail, 0.75)].mean()))


def depth_badpix(comparison: Comparison) -> Score:
    """BadPix(0.07) of the errors that `depth_mae` averages."""
    return Score(accuracy.badpix(_depth_errors(comparison)))


def depth_mse(comparison: Comparison) -> Score:
    """100 times the mean square of the errors that `depth_mae` averages."""
    return Score(accuracy.mse(_depth_errors(comparison)))


def view_consistency(comparison: Comparison) -> Score:
    """The mean over the outer views of their error against the central one, in grey levels of 255."""
    reference = comparison.require_reference()
    # Warping needs sharp occlusion boundaries, which only the robust estimator gives.
    disparity = reference.derive(ROBUST_DISPARITY, lambda: estimate_disparity(reference.views)).values
    if np.isnan(disparity).any():
        raise NoValueError(_FLAT_REFERENCE)
    return Score(float(np.mean(_view_errors(comparison.restored.views, reference.views, disparity))))


def epi_ssim(comparison: Comparison) -> Score:
    """Mean luma SSIM of the horizontal and the vertical epipolar-plane images."""
    return Score(mean_epi_ssim(comparison.restored.views, comparison.require_reference().views))
