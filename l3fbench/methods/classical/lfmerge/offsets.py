"""Where each view really lies. A lenslet camera's are unevenly spaced, and its lens shifts them further.

A view's offset is a (2, 4) array: for y and for x, the coefficients of (disparity, 1, y, x) in how far it
shows a point from where an even grid would. The first corrects the view's step, the rest is an affine map.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import map_coordinates

from l3fbench.geometry.warping import ImageArray, Step, pixel_grid, view_steps, warp_view
from l3fbench.lightfield import LightField, grey, grid_of
from l3fbench.threads import threaded

Offset = NDArray[np.float64]

_MOST_POINTS = 16_000
_LEAST_POINTS = 100
_ITERATIONS = 4
# The side of the squares, alternating as on a chessboard, that split the points into two independent halves.
_SQUARE = 12


def offset_terms(disparity: ImageArray, part: tuple[slice, ...] = ()) -> ImageArray:
    """The (disparity, 1, y, x) of each pixel of a view, or of a `part` of it, as four planes."""
    y, x = pixel_grid(*disparity.shape)
    return np.stack([disparity[part], np.ones_like(y[part]), y[part], x[part]])


def position_weights(step: Step, offset: Offset) -> NDArray[np.float32]:
    """Return the (2, 4) matrix from a pixel's `offset_terms` to its (y, x) in a view `step` away."""
    return (offset + np.array([[-step[0], 0, 1, 0], [-step[1], 0, 0, 1]])).astype(np.float32)


def offset_positions(terms: ImageArray, weights: NDArray[np.float32]) -> ImageArray:
    """Return each pixel's (y, x) in the other view, or in several if `weights` has a first axis."""
    return (weights @ terms.reshape(4, -1)).reshape(*weights.shape[:-1], *terms.shape[1:])


def _band_pass(view: ImageArray) -> ImageArray:
    """The luma without its finest detail, which is mostly noise, or its coarsest, which is vignetted."""
    smooth = cv2.GaussianBlur(grey(view), (0, 0), 1.0)
    return smooth - cv2.blur(smooth, (9, 9))


def _sample_smoothly(band: ImageArray, points: ImageArray) -> ImageArray:
    """Sample at (y, x) `points` by a B-spline. Linear sampling would overstate shifts well under a pixel."""
    return map_coordinates(band, points, order=3, mode="nearest", prefilter=False)


def _best_points(slopes: ImageArray, disparity: ImageArray, reach: int) -> tuple[NDArray[np.intp], ...]:
    """The (y, x) of every second pixel that has detail, and lies clear of occlusions and of the frame."""
    rim = 4 + int(reach * np.quantile(np.abs(disparity), 0.9))
    relief = reach * cv2.morphologyEx(disparity, cv2.MORPH_GRADIENT, np.ones((9, 9), np.uint8))
    merit = (np.hypot(*slopes) / (1 + relief**2))[rim:-rim:2, rim:-rim:2]
    best = np.argsort(-merit, axis=None, kind="stable")[: min(_MOST_POINTS, merit.size // 2)]
    # In the image's order, which is quicker to sample.
    return tuple(rim + 2 * index for index in np.divmod(np.sort(best), max(1, merit.shape[1])))


def _shrink_by_noise(halves: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """Average two independent (view, axis, term) estimates, and shrink each term by its share of noise."""
    first, second = (half - half.mean(axis=0) for half in halves)
    mean = (first + second) / 2
    signal, noise = ((each**2).mean(axis=(0, 1)) for each in (mean, (first - second) / 2))
    # Twice the noise, since few views give only a rough measure of it.
    return mean * np.clip(1 - 2 * noise / (signal + 1e-12), 0, 1)


def measure_offsets(field: LightField, disparity: ImageArray, brightness: NDArray[np.float32]) -> Offset:
    """Each view's offset, (row, column, 2, 4), by aligning it to the mean of all views.

    Only differences between views have a meaning. What noise leaves uncertain stays on the even grid.
    """
    indices = view_steps(grid_of(field))
    steps = np.array(list(indices))
    bands = list(threaded(lambda index: _band_pass(field[index]) / brightness[index], indices.values()))
    pairs = zip(bands, indices, strict=True)
    total = sum(warp_view(band, disparity, step, cv2.INTER_LINEAR) for band, step in pairs)
    mean = np.asarray(total) / len(bands)
    slopes = np.array([cv2.Sobel(mean, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (0, 1)])
    y, x = _best_points(slopes, disparity, int(np.abs(steps).max()))
    slopes, depths = slopes[:, y, x], disparity[y, x]
    strength = (slopes**2).sum(axis=0)
    white = (y // _SQUARE + x // _SQUARE) % 2 == 0
    if min(white.sum(), (~white).sum()) < _LEAST_POINTS or not strength.any():
        return np.zeros((*grid_of(field), 2, 4))

    # Uncorrelated terms of unit size, so that each can be shrunk by itself. The constant comes first, and the
    # disparity last: in a scene of one plane, the disparity's term is then only noise.
    terms = np.array([np.ones(len(y)), y, x, depths])
    moments = (terms * strength) @ terms.T / strength.sum() + np.diag([0, 1, 1, 0.05**2])
    whitening = np.linalg.inv(np.linalg.cholesky(moments))
    terms = whitening @ terms
    jacobian = (slopes[:, None] * terms).reshape(8, -1)
    even = np.array([y, x]) - depths * steps[:, :, None]

    def fit(points: NDArray[np.bool_]) -> NDArray[np.float64]:
        rows, own_terms, own_even, own_strength = (
            np.compress(points, each, -1).astype(np.float32) for each in (jacobian, terms, even, strength)
        )
        products = (rows[:, None] * rows).reshape(64, -1)
        damping, found = np.eye(8) * 0.01 * strength.sum(), np.zeros((len(steps), 2, 4))
        for _ in range(_ITERATIONS):
            at = own_even + found.astype(np.float32) @ own_terms
            residuals = np.array(list(map(_sample_smoothly, bands, at)))
            residuals -= residuals.mean(axis=0)
            squares, half = residuals**2, residuals.shape[1] // 2
            # Neither noise nor half a pixel of misalignment marks a point as occluded.
            tolerances = 20 * np.partition(squares, half)[:, half, None] + (own_strength / 4 + 1e-20)
            weights = tolerances / (tolerances + squares)
            normal = (weights @ products.T).reshape(-1, 8, 8) + damping
            found -= np.linalg.solve(normal, ((weights * residuals) @ rows.T)[..., None]).reshape(-1, 2, 4)
        return found

    offsets = _shrink_by_noise([fit(white), fit(~white)]) @ whitening
    return np.roll(offsets, 1, axis=-1).reshape(*grid_of(field), 2, 4)
