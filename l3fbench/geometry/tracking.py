"""Locating views in a light field: by tracking corners, or by the noise that they keep."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.warping import view_steps
from l3fbench.lightfield import StoredViews, centre_view, grey, grid_of, to_float

# (..., corner, xy): how far each corner lies from its place in the guide's central view. NaN if lost.
Flow = NDArray[np.float64]

_MOST_CORNERS = 200
_FEWEST_CORNERS = 12
_WINDOW = (15, 15)
_CONTRAST_WINDOW = (25, 25)
# In pixels. No tracking is better than this, even where its residuals say so.
_LEAST_ERROR = 0.02

# The side of the central crop in which noise is compared.
_NOISE_CROP = 160


@dataclass(frozen=True)
class LinearFit:
    value: NDArray[np.float64]
    # The standard error of each value; infinite where the data does not decide it.
    error: NDArray[np.float64]


def _smooth_grey(view: NDArray[Any]) -> NDArray[Any]:
    return cv2.GaussianBlur(grey(to_float(view)), (0, 0), 1.2)


def _normalise_contrast(view: NDArray[Any]) -> NDArray[Any]:
    """The view as uint8 grey with uniform local mean and contrast, as Lucas-Kanade tracking assumes."""
    smooth = _smooth_grey(view)
    detail = smooth - cv2.blur(smooth, _CONTRAST_WINDOW)
    contrast = cv2.blur(np.abs(detail), _CONTRAST_WINDOW)
    return np.clip(128.5 + 30 * detail / (contrast + 0.1 * contrast.mean() + 1e-6), 0, 255).astype(np.uint8)


def step_array(grid: tuple[int, int]) -> NDArray[np.float64]:
    """Return each view's (row, column) step from the central view, as (view, 2), row by row."""
    return np.array(list(view_steps(grid)), float)


def robust_fit(design: NDArray[Any], flow: Flow) -> LinearFit:
    """Robust least squares of a (corner, xy) flow on a (corner, xy, term) design matrix."""
    terms = design.shape[-1]
    known = np.isfinite(flow).all(axis=1) & np.isfinite(design).all(axis=(1, 2))
    if known.sum() < _FEWEST_CORNERS:
        return LinearFit(np.zeros(terms), np.full(terms, np.inf))
    matrix, target = design[known].reshape(-1, terms), flow[known].ravel()
    weights = np.ones(len(target))
    for _ in range(8):
        inverse = np.linalg.inv((matrix.T * weights) @ matrix + 1e-9 * np.eye(terms))
        value = inverse @ (matrix.T @ (weights * target))
        residual = target - matrix @ value
        spread = max(1.48 * float(np.median(np.abs(residual))), _LEAST_ERROR)
        weights = 1 / (1 + (residual / (2 * spread)) ** 2)
    # Neighbouring corners share most of their window, so their errors are not independent.
    return LinearFit(value, 2 * spread * np.sqrt(np.abs(np.diag(inverse))))


class Tracker:
    """The corners of a guide's central view, and how they move from one of its views to the next."""

    def __init__(self, guide: StoredViews) -> None:
        self._template = _normalise_contrast(centre_view(guide))
        inner = np.zeros(self._template.shape, np.uint8)
        inner[_WINDOW[0] // 2 : -(_WINDOW[0] // 2), _WINDOW[1] // 2 : -(_WINDOW[1] // 2)] = 1
        smooth = _smooth_grey(centre_view(guide))
        corners = cv2.goodFeaturesToTrack(smooth, _MOST_CORNERS, 0.003, 6, mask=inner)
        self.corners = np.empty((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
        self.usable = len(self.corners) >= _FEWEST_CORNERS
        # (corner, xy, row or column): the movement for one view step.
        self.parallax = self._parallax(guide) if self.usable else np.empty((0, 2, 2))

    def follow(self, views: StoredViews) -> Flow:
        """Track the corners into each view. Returns the flow as (view, corner, xy), row by row."""
        flows = []
        for index in np.ndindex(grid_of(views)):
            images = self._template, _normalise_contrast(views[index])
            moved, found, _ = cv2.calcOpticalFlowPyrLK(
                *images, self.corners, self.corners.copy(), winSize=_WINDOW, maxLevel=2
            )
            flows.append(np.where(found.reshape(-1, 1) == 1, moved.reshape(-1, 2) - self.corners, np.nan))
        return np.array(flows, float)

    def _parallax(self, guide: StoredViews) -> NDArray[np.float64]:
        flows, steps = self.follow(guide), step_array(grid_of(guide))
        design = np.column_stack([steps, np.ones(len(steps))])
        fitted = np.einsum("tv,vcx->cxt", np.linalg.pinv(design), flows)
        residual = np.abs(np.einsum("cxt,vt->vcx", fitted, design) - flows).mean(axis=(0, 2))
        # Corners on an occlusion or in noise do not move in a straight line.
        residual = np.nan_to_num(residual, nan=np.inf)
        fitted[residual > max(2 * np.median(residual), 3 * _LEAST_ERROR)] = np.nan
        return fitted[..., :2]

    def rigid_terms(self) -> NDArray[np.float64]:
        """(corner, xy, 3): the flow of a shift along x, a shift along y and a small rotation."""
        x, y = (self.corners - self.corners.mean(axis=0)).T / 100
        one, zero = np.ones_like(x), np.zeros_like(x)
        return np.array([[one, zero, -y], [zero, one, x]], float).transpose(2, 0, 1)


def _noise_patterns(views: StoredViews) -> NDArray[np.float32]:
    """(view, pixel): the finest detail of each view's middle, scaled to length 1."""
    top, left = (max(length - _NOISE_CROP, 0) // 2 for length in views.shape[2:4])
    middles = views[:, :, top : top + _NOISE_CROP, left : left + _NOISE_CROP]
    detail = np.array([cv2.Laplacian(grey(to_float(view)), -1).ravel() for row in middles for view in row])
    return detail / (np.linalg.norm(detail, axis=1, keepdims=True) + 1e-9)


def positions_by_noise(output: StoredViews, dark: StoredViews) -> NDArray[np.float64] | None:
    """Locate each output view by the sensor noise that it keeps from the dark capture.

    Returns (view, 2) row and column steps from the capture's centre, or None unless every view has one clear
    match. This covers the outputs that are too noisy to track.
    """
    correlations = _noise_patterns(output) @ _noise_patterns(dark).T
    second, best = np.sort(correlations, axis=1)[:, -2:].T
    if not ((best > 0.2) & (second < 0.6 * best)).all():
        return None
    return step_array(grid_of(dark))[correlations.argmax(axis=1)]
