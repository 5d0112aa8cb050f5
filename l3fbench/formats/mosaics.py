"""All views in one image: side by side (tiled), or pixel by pixel (interleaved, as in ESLF)."""

import re
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from l3fbench.errors import L3FBenchError
from l3fbench.formats.options import Layout
from l3fbench.lightfield import Grid, StoredViews
from l3fbench.wording import grid_text

LAYOUT_COMMENT = r"light field: (tiled|interleaved|single), (\d+)x(\d+) views of (\d+)x(\d+)"


def split_mosaic(path: Path, image: NDArray[Any], layout: Layout, grid: Grid) -> StoredViews:
    """Split a (y, x, RGB) mosaic into (row, column, y, x, RGB) views, without copying."""
    (height, width), (rows, columns) = image.shape[:2], grid
    if height % rows or width % columns:
        raise L3FBenchError(
            f"{path} is {height}x{width} pixels (height x width), "
            f"which does not divide into {grid_text(grid)} views."
        )
    if layout == "interleaved":
        return image.reshape(height // rows, rows, width // columns, columns, 3).transpose(1, 3, 0, 2, 4)
    return image.reshape(rows, height // rows, columns, width // columns, 3).transpose(0, 2, 1, 3, 4)


def join_mosaic(views: StoredViews, layout: Layout) -> NDArray[Any]:
    """Join (row, column, y, x, RGB) views into one (y, x, RGB) mosaic."""
    rows, columns, height, width, channels = views.shape
    order = (2, 0, 3, 1, 4) if layout == "interleaved" else (0, 2, 1, 3, 4)
    return views.transpose(order).reshape(rows * height, columns * width, channels)


def layout_comment(views: StoredViews, layout: Layout) -> str:
    """The comment stored in a written mosaic, so that it reads back without detection."""
    rows, columns, height, width, _ = views.shape
    return f"light field: {layout}, {rows}x{columns} views of {height}x{width}"


def commented_layout(comment: str, image: NDArray[Any]) -> tuple[Layout, Grid] | None:
    """Parse a `layout_comment`. None if it is not one, or the image has been cropped or resized since."""
    match = re.fullmatch(LAYOUT_COMMENT, comment)
    if match is None:
        return None
    layout: Any = match[1]
    rows, columns, height, width = map(int, match.groups()[1:])
    return (layout, (rows, columns)) if image.shape[:2] == (rows * height, columns * width) else None
