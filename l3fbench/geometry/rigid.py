"""The rigid motion between a dark capture and its reference, and resampling by it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

from l3fbench.lightfield import Image, to_float

# Height and width of a view.
Size = tuple[int, int]
# (..., 2) as x, y. The centre of the top-left pixel is (0, 0).
Points = NDArray[np.float64]

# The resampling matrix takes about 200 bytes a pixel to build.
_MATRIX_PIXEL_LIMIT = 2_000_000


def view_centre(size: Size) -> Points:
    return np.array([(size[1] - 1) / 2, (size[0] - 1) / 2])


@dataclass(frozen=True)
class Rigid:
    """Takes a dark point p to the reference point R(theta) (p - c) + c + (tx, ty); c is the view's centre.

    x runs right and y down, so a positive angle turns clockwise on screen.
    """

    tx: float = 0.0
    ty: float = 0.0
    theta_deg: float = 0.0

    @property
    def rotation(self) -> NDArray[np.float64]:
        cosine, sine = math.cos(math.radians(self.theta_deg)), math.sin(math.radians(self.theta_deg))
        return np.array([[cosine, -sine], [sine, cosine]])

    def inverse(self) -> "Rigid":
        tx, ty = -self.rotation.T @ (self.tx, self.ty)
        return Rigid(float(tx), float(ty), -self.theta_deg)

    def then(self, second: "Rigid") -> "Rigid":
        """This motion followed by `second`."""
        tx, ty = second.rotation @ (self.tx, self.ty) + (second.tx, second.ty)
        return Rigid(float(tx), float(ty), self.theta_deg + second.theta_deg)

    def apply(self, points: ArrayLike, size: Size) -> Points:
        """Transform (..., 2) points of a view of `size`."""
        middle = view_centre(size)
        return (np.asarray(points) - middle) @ self.rotation.T + middle + (self.tx, self.ty)

    def distance(self, other: "Rigid", size: Size) -> float:
        """Root mean square, over a view's pixels, of the gap between the two motions, in pixels."""
        chord = 2 * math.sin(math.radians(self.theta_deg - other.theta_deg) / 2)
        return math.hypot(self.tx - other.tx, self.ty - other.ty, chord * rms_radius(size))

    def border(self, size: Size) -> int:
        """Pixels on every side that may come from outside the view, after a warp in either direction."""
        corners = view_centre(size) * np.array([[0, 0], [2, 0], [0, 2], [2, 2]])
        moved = np.stack([self.apply(corners, size), self.inverse().apply(corners, size)])
        return math.ceil(np.abs(moved - corners).max() - 1e-9)


def rms_radius(size: Size) -> float:
    """Root mean square distance of a view's pixels from its centre."""
    return math.sqrt((size[0] ** 2 + size[1] ** 2 - 2) / 12)


def _spline_taps(positions: NDArray[np.float64], length: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Indices, mirrored at the ends, and cubic B-spline weights of the four samples around each position."""
    before = np.floor(positions)
    t = (positions - before).astype(np.float32)
    s = 1 - t
    weights = np.stack([s * s * s, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t * t * t], axis=1) / 6
    period = max(2 * length - 2, 1)
    indices = (before.astype(np.int32)[:, None] + np.arange(-1, 3, dtype=np.int32)) % period
    return np.minimum(indices, period - indices), weights


def _resampler(motion: Rigid, size: Size) -> "scipy.sparse.csr_array":
    """The matrix from a plane's spline coefficients to the moved plane, which all views share."""
    height, width = size
    pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1).reshape(-1, 2)
    sources = motion.inverse().apply(pixels, size)
    xs, x_weights = _spline_taps(sources[:, 0], width)
    ys, y_weights = _spline_taps(sources[:, 1], height)
    weights = y_weights[:, :, None] * x_weights[:, None, :]
    indices = ys[:, :, None] * width + xs[:, None, :]
    starts = np.arange(0, weights.size + 1, 16, dtype=np.int32)
    return scipy.sparse.csr_array((weights.ravel(), indices.ravel(), starts), shape=(len(pixels),) * 2)


def spline_mover(motion: Rigid, size: Size, planes: int) -> Callable[[Image], Image]:
    """Return a function that warps a plane, given as cubic-spline coefficients, by `motion`.

    `planes` is the expected number of calls, which decides whether to precompute a sparse matrix.
    """
    if planes > 3 and size[0] * size[1] <= _MATRIX_PIXEL_LIMIT:
        matrix = _resampler(motion, size)
        return lambda coefficients: (matrix @ coefficients.ravel()).reshape(size)
    back = motion.inverse()
    turn, offset = back.rotation[::-1, ::-1], back.apply((0, 0), size)[::-1]
    return lambda coefficients: scipy.ndimage.affine_transform(
        coefficients, turn, offset, order=3, mode="mirror", prefilter=False
    )


def warp_rigid(views: NDArray[Any], motion: Rigid) -> NDArray[np.float32]:
    """Move dark content into the reference's frame; `motion.inverse()` does the opposite.

    Takes images (..., y, x, channel) of any stored type and returns float32 of that shape.
    Cubic splines interpolate, as they blur little and OpenCV 4 rounds positions to 1/32 px. Each
    image stays within its own range of values, and is mirrored where it ends (see `Rigid.border`).
    """
    if motion == Rigid():
        return np.array(to_float(views))
    height, width, channels = views.shape[-3:]
    move = spline_mover(motion, (height, width), views.size // (height * width))
    moved = np.empty(views.shape, np.float32)
    for index in np.ndindex(views.shape[:-3]):
        image, target = to_float(views[index]), moved[index]
        for channel in range(channels):
            coefficients = scipy.ndimage.spline_filter(image[..., channel], 3, np.float32, "mirror")
            target[..., channel] = move(coefficients)
        np.clip(target, image.min(), image.max(), out=target)
    return moved
