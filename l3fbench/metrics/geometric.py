"""Metrics of how well a restored light field preserves the scene's geometry."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry import accuracy
from l3fbench.geometry.disparity import Disparity, estimate_disparity, search_range_of
from l3fbench.geometry.fixed_disparity import fixed_disparity
from l3fbench.geometry.search_range import SearchRange
from l3fbench.lightfield import Image, centre_view, grey
from l3fbench.metrics.comparison import Comparison, NoValueError, Score, Subject
from l3fbench.metrics.ssim import mean_epi_ssim
from l3fbench.metrics.view_error import view_errors

CONFIDENT_FROM = 0.2
# A smaller number or fraction of pixels is not representative of the scene.
_MIN_PIXELS = 64
_MIN_FRACTION = 0.01
_FLAT_REFERENCE = "the reference is flat, so it has no disparity"
# The names under which a subject keeps each estimator's `Disparity`.
FIXED_DISPARITY, ROBUST_DISPARITY = "fixed disparity", "robust disparity"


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
    return Score(float(np.mean(view_errors(comparison.restored.views, reference.views, disparity))))


def epi_ssim(comparison: Comparison) -> Score:
    """Mean luma SSIM of the horizontal and the vertical epipolar-plane images."""
    return Score(mean_epi_ssim(comparison.restored.views, comparison.require_reference().views))
