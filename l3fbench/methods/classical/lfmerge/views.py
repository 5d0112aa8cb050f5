"""The order in which each view is averaged with all the others that see the same points.

Rows are merged first and then columns, which covers every view with rows + columns warps instead of their
product. Only a few anchor columns are merged so. A view between them needs just two warps, of the anchors on
either side: they already hold the whole field, and one of them sees what is hidden from the other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from l3fbench.geometry.warping import ImageArray, project_disparity, view_steps, warp_view
from l3fbench.lightfield import LightField, centre, grey, grid_of
from l3fbench.methods.classical.lfmerge.averaging import Line, View, sharpen
from l3fbench.methods.classical.lfmerge.offsets import measure_offsets
from l3fbench.threads import threaded

# The most steps from one anchor to the next.
_ANCHOR_SPACING = 3
# In multiples of the noise. An anchor outweighs a dark view dozens of times, so it must match more closely.
_TOLERANCE, _ANCHOR_TOLERANCE = 3.6, 2.5


class DarkField:
    """A dark field with its central view's disparity, and each view's brightness and offset."""

    def __init__(self, views: LightField, disparity: ImageArray) -> None:
        self.views, self.disparity = views, disparity
        steps = view_steps(grid_of(views))
        warped = (warp_view(grey(views[at]), disparity, step, cv2.INTER_LINEAR) for step, at in steps.items())
        means = np.array([view.mean() for view in warped])
        central = means[list(steps).index((0, 0))]
        ratios = means / central if central > 0 else np.ones_like(means)
        # Over the central view's, as (row, column). Lenslet cameras dim the outer views.
        self.brightness = np.maximum(ratios, 1e-3).reshape(grid_of(views))
        self.offsets = measure_offsets(views, disparity, self.brightness)

    def view(self, row: int, column: int) -> View:
        step = row - centre(self.views.shape[0]), column - centre(self.views.shape[1])
        level = float(self.brightness[row, column])
        image = self.views[row, column] / level
        return View(image, project_disparity(self.disparity, step), self.offsets[row, column], level**2)


def anchor_columns(columns: range, middle: int) -> list[int]:
    """The first and last of `columns`, the field's `middle` one, and as few between them as are needed."""
    ends = sorted({columns[0], middle, columns[-1]})
    between = (
        np.linspace(left, right, -((left - right) // _ANCHOR_SPACING) + 1) for left, right in pairwise(ends)
    )
    return sorted({*ends, *(round(place) for places in between for place in places)})


def _merge_line(views: Sequence[View], axis: int, wanted: Sequence[int]) -> dict[int, View]:
    """The `wanted` views of a column (`axis` 0) or row (`axis` 1), each averaged with all the others."""
    if len(views) == 1:
        return {0: views[0]}
    middle, places = centre(len(views)), range(len(views))
    line = Line(dict(enumerate(views)), axis, probe=(middle, min(middle + 2, places[-1])))
    others = {target: [place for place in places if place != target] for target in wanted}
    return line.average(others, _TOLERANCE)


def merge_anchors(
    field: DarkField, rows: Sequence[int], anchors: Sequence[int]
) -> dict[int, dict[int, View]]:
    """The views of `rows` in the columns `anchors`, by row and column, each merged with the whole field."""
    height, width = grid_of(field.views)

    def merge_row(row: int) -> dict[int, View]:
        return _merge_line([field.view(row, column) for column in range(width)], 1, anchors)

    def merge_column(column: int) -> dict[int, View]:
        merged = _merge_line([row.pop(column) for row in by_row], 0, rows)
        return {row: sharpen(view) for row, view in merged.items()}

    by_row = list(threaded(merge_row, range(height)))
    by_column = dict(zip(anchors, threaded(merge_column, anchors), strict=True))
    return {row: {column: views[row] for column, views in by_column.items()} for row in rows}


def complete_row(field: DarkField, row: int, anchors: Mapping[int, View]) -> dict[int, View]:
    """A row's merged views by column: its `anchors`, and the views between them."""
    sources = {column: pair for pair in pairwise(anchors) for column in range(pair[0] + 1, pair[1])}
    if not sources:
        return dict(anchors)
    first = min(sources)
    line = Line({**anchors, **{column: field.view(row, column) for column in sources}}, 1, (first, first - 1))
    views = dict(anchors)
    for column, view in line.average(sources, _ANCHOR_TOLERANCE).items():
        # Both anchors are averages of the same views, so together they are worth no more than one.
        most = max(line.worths[source] for source in sources[column])
        views[column] = sharpen(replace(view, worth=np.minimum(view.worth, most)))
    return views
