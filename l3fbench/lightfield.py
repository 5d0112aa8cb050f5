"""The light-field array, (row, column, y, x, RGB) as float32 in [0, 1], and windows of its views."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3fbench.errors import UsageError

LightField = NDArray[np.float32]
# The same axes in the file's own type (uint8, uint16 or float32), often a strided view of a mosaic.
StoredViews = NDArray[Any]
# One view, (y, x, RGB), or one plane, (y, x).
Image = NDArray[np.float32]
Grid = tuple[int, int]

BT601_WEIGHTS = np.array([0.299, 0.587, 0.114], np.float32)
# Brightness, red against blue, and green against both. Orthonormal, so independent noise stays so.
OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)


def checked_field(views: StoredViews) -> StoredViews:
    """A user's array, once it is known to be a light field."""
    if views.ndim != 5 or views.shape[-1] != 3 or not views.size:
        raise UsageError(
            f"A light field has the axes (row, column, y, x, RGB), but this array is {views.shape}."
        )
    if views.dtype not in (np.uint8, np.uint16) and not (
        views.dtype.kind == "f" and 0 <= views.min() <= views.max() <= 1
    ):
        raise UsageError("A light field is uint8, uint16, or floats from 0 to 1.")
    return views


def centre(count: int) -> int:
    """Index of the central view; rounding down makes windows of 15, 10 and 8 views share one."""
    return (count - 1) // 2


def grid_of(field: StoredViews) -> Grid:
    return field.shape[0], field.shape[1]


def centre_view(field: StoredViews) -> StoredViews:
    return field[centre(field.shape[0]), centre(field.shape[1])]


@dataclass(frozen=True)
class Window:
    """A block of views. It may reach past the capture, where `take_views` mirrors."""

    top: int
    left: int
    rows: int
    columns: int

    @classmethod
    def central(cls, grid: Grid, shape: Grid) -> "Window":
        """The `shape` views around the central view of `grid`."""
        return cls(centre(grid[0]) - centre(shape[0]), centre(grid[1]) - centre(shape[1]), *shape)

    @classmethod
    def clamped(cls, grid: Grid, shape: Grid) -> "Window":
        """As `central`, but no larger than `grid`."""
        return cls.central(grid, (min(shape[0], grid[0]), min(shape[1], grid[1])))

    @property
    def shape(self) -> Grid:
        return self.rows, self.columns

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.rows), slice(self.left, self.left + self.columns)

    def grown(self, rings: int) -> "Window":
        return Window(self.top - rings, self.left - rings, self.rows + 2 * rings, self.columns + 2 * rings)


def covers(window: Grid, other: Grid) -> bool:
    return window[0] >= other[0] and window[1] >= other[1]


def default_window(grid: Grid) -> Grid:
    """The views that are scored unless a protocol is named: the L3Fnet paper's 8x8, else 5x5, else all."""
    return next(((side, side) for side in (8, 5) if min(grid) >= side), grid)


def _mirrored_range(start: int, length: int, count: int) -> NDArray[np.intp]:
    margin = max(0, -start, start + length - count)
    return np.pad(np.arange(count), margin, mode="reflect")[start + margin : start + margin + length]


def take_views(views: StoredViews, window: Window) -> StoredViews:
    """The window's views in their stored type, mirrored about the outermost view where the capture ends."""
    rows, columns = grid_of(views)
    bottom, right = window.top + window.rows, window.left + window.columns
    if window.top >= 0 and window.left >= 0 and bottom <= rows and right <= columns:
        return views[window.top : bottom, window.left : right]
    row_indices = _mirrored_range(window.top, window.rows, rows)
    return views[np.ix_(row_indices, _mirrored_range(window.left, window.columns, columns))]


def central_views(views: StoredViews, side: int) -> StoredViews:
    """The central `side` x `side` views, or as many of them as there are."""
    return take_views(views, Window.clamped(grid_of(views), (side, side)))


def to_float(stored: NDArray[Any]) -> NDArray[np.float32]:
    """Contiguous float32 with white at 1. Float input that is already so is returned as it is."""
    if stored.dtype.kind == "f":
        return np.ascontiguousarray(stored, dtype=np.float32)
    return np.divide(stored, np.float32(np.iinfo(stored.dtype).max), dtype=np.float32, order="C")


def to_uint8(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Values in [0, 1], clipped and rounded to 8 bits."""
    return np.rint(np.clip(values, 0, 1) * 255).astype(np.uint8)


def grey(rgb: NDArray[np.float32]) -> NDArray[np.float32]:
    """Full-range BT.601 luma of the last axis."""
    return rgb @ BT601_WEIGHTS


def horizontal_epi(field: StoredViews, y: int) -> StoredViews:
    """Line `y` of each view of the central row: (column, x, RGB)."""
    return field[centre(field.shape[0]), :, y]


def vertical_epi(field: StoredViews, x: int) -> StoredViews:
    """Line `x` of each view of the central column: (row, y, RGB)."""
    return field[:, centre(field.shape[1]), :, x]
