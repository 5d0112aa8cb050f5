"""Grids of images, laid out in inches, which is both tighter and quicker than one Axes for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, isfinite
from typing import Any

import cv2
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D, Bbox, TransformedBbox
from numpy.typing import NDArray

from l3fbench.reporting.figures.style import COLUMN_WIDTH, LINE, PAGE_WIDTH, PALETTE, PRINT_DPI, wrap_text
from l3fbench.reporting.notation import Mark, symbols
from l3fbench.results.previews import Image8

MOST_TILES = 24
GAP = 0.03
_MOST_COLUMNS = 6
# Leaves room on a page for the caption.
_TALLEST = 7.7
_BAR_HEIGHT = 0.44


@dataclass(frozen=True)
class Label:
    """The text under a tile or in a legend."""

    text: str
    marks: tuple[Mark, ...] = ()
    # Lines beneath, such as scores.
    detail: str = ""
    colour: str = "black"

    @property
    def tail(self) -> str:
        return symbols(self.marks)

    def lines(self, width: float) -> list[str]:
        name = wrap_text(self.text, width, lines=3, tail=self.tail)
        return name + [line for part in self.detail.splitlines() for line in wrap_text(part, width)]


def most_rows(width: float, columns: int, aspect: float, extra: float) -> int:
    """Return how many rows of tiles fit a page, with two lines of headings and two of labels per row."""
    return max(1, int((_TALLEST - 2 * LINE) / (width / columns * aspect + extra + 2 * LINE + 3 * GAP)))


def sheet_width(tiles: int) -> float:
    return COLUMN_WIDTH if tiles <= 3 else PAGE_WIDTH


def at_print_size(image: NDArray[Any], width: float, height: float) -> NDArray[Any]:
    """Resize to `width` x `height` inches by averaging or repeating pixels, so the noise stays visible."""
    size = max(1, round(width * PRINT_DPI)), max(1, round(height * PRINT_DPI))
    shrinks = size[0] < image.shape[1]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_NEAREST_EXACT)


class PlacedImage(Artist):
    """A (y, x, RGB) image at print size, in `box` of the canvas. `imshow` would resample it again, slowly."""

    def __init__(self, pixels: Image8, box: TransformedBbox) -> None:
        super().__init__()
        self.pixels, self.box = pixels, box

    def draw(self, renderer: RendererBase) -> None:
        # Renderers take the bottom row first.
        pixels, box = cv2.cvtColor(self.pixels[::-1], cv2.COLOR_RGB2RGBA), self.box.frozen()
        if renderer.option_scale_image():
            renderer.draw_image(renderer.new_gc(), box.x0, box.y0, pixels, Affine2D().scale(*box.size))
        else:
            corner, opposite = np.rint(box.get_points()).astype(int)
            size = np.maximum(1, opposite - corner).tolist()
            fitted = cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST_EXACT)
            renderer.draw_image(renderer.new_gc(), corner[0], corner[1], fitted)


def _layout(
    labels: Sequence[Label], most_columns: int, width: float, room: float, aspect: float, extra: float
) -> tuple[float, int, int, list[list[str]], list[float]]:
    """The tile width, the numbers of rows and columns, each label's lines, and each row's label height."""
    rows = ceil(len(labels) / most_columns)
    columns = ceil(len(labels) / rows)
    cell = (width + GAP) / columns
    texts = [label.lines(cell - 2 * GAP) for label in labels]
    lettering = [LINE * max(map(len, texts[row * columns :][:columns])) + 3 * GAP for row in range(rows)]
    return min(cell - GAP, ((room - sum(lettering)) / rows - extra) / aspect), rows, columns, texts, lettering


class Sheet:
    """A grid of labelled tiles. `corners` holds each tile's top left, in inches from that of the figure."""

    def __init__(
        self,
        width: float,
        labels: Sequence[Label],
        aspect: float,
        *,
        extra: float = 0.0,
        columns: int = _MOST_COLUMNS,
        has_bar: bool = False,
        headings: Sequence[Label] = (),
        tallest: float = _TALLEST,
    ) -> None:
        """A tile is `aspect` times as high as it is wide, and `extra` inches more.

        With `headings`, the grid has one column under each.
        """
        titles = [label.lines((width + GAP) / len(headings) - 2 * GAP) for label in headings]
        head = LINE * max(map(len, titles)) + GAP if titles else 0.0
        margins = _BAR_HEIGHT * has_bar + head
        # Tall images are larger in more columns, where the page's height does not limit them.
        tried = [len(headings)] if headings else range(columns, columns + (3 if isfinite(tallest) else 1))
        layouts = [_layout(labels, most, width, tallest - margins, aspect, extra) for most in tried]
        self.tile, rows, columns, texts, lettering = max(layouts, key=lambda layout: layout[0])
        cell, tile_height = (width + GAP) / columns, self.tile * aspect + extra
        self.tile_height, self.width = tile_height, width
        self.height = margins + sum(lettering) + rows * tile_height
        self.figure = Figure(figsize=(width, self.height))
        self.axes = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(self.height, 0))
        self.axes.set_axis_off()
        middles = [column * cell + (cell - GAP) / 2 for column in range(columns)]
        for column, lines in enumerate(titles):
            for number, line in enumerate(reversed(lines)):
                self.axes.text(middles[column], head - 1.5 * GAP - number * LINE, line, ha="center")
        self.corners = []
        for index, lines in enumerate(texts):
            row, column = divmod(index, columns)
            middle, top = middles[column], head + row * tile_height + sum(lettering[:row])
            self.corners.append((middle - self.tile / 2, top))
            for number, line in enumerate(lines, 1):
                baseline = top + tile_height + number * LINE - GAP / 2
                self.axes.text(middle, baseline, line, ha="center", color=labels[index].colour)

    def place(
        self, image: Image8, left: float, top: float, width: float, height: float, outline: str = ""
    ) -> None:
        box = TransformedBbox(Bbox.from_bounds(left, top, width, height), self.axes.transData)
        self.axes.add_artist(PlacedImage(at_print_size(image, width, height), box))
        if outline:
            self.frame(left, top, width, height, outline)

    def fill_tile(self, index: int, *images: Image8, boxes: Sequence[Sequence[float]] = ()) -> None:
        """Draw images side by side in a tile, just above its label, and outline `boxes` on each.

        A box is (left, top, width, height), in fractions of the image's size.
        """
        for place, image in enumerate(images):
            scale = min(self.tile / len(images) / image.shape[1], self.tile_height / image.shape[0])
            width, height = scale * image.shape[1], scale * image.shape[0]
            left = self.corners[index][0] + (self.tile - len(images) * width) / 2 + place * width
            top = self.corners[index][1] + self.tile_height - height
            self.place(image, left, top, width, height)
            for x, y, across, down in boxes:
                self.frame(left + x * width, top + y * height, across * width, down * height, PALETTE[4])

    def frame(self, left: float, top: float, width: float, height: float, colour: str) -> None:
        inset = 0.4 / 72
        corner, size = (left + inset, top + inset), (width - 2 * inset, height - 2 * inset)
        self.axes.add_artist(Rectangle(corner, *size, fill=False, edgecolor=colour, linewidth=0.8))

    def colour_bar(self, colours: ScalarMappable, title: str) -> None:
        length, bottom = 2.4 / self.width, (_BAR_HEIGHT - 0.08) / self.height
        axes = self.figure.add_axes((0.5 - length / 2, bottom, length, 0.07 / self.height))
        bar = self.figure.colorbar(colours, axes, location="bottom", ticks=MaxNLocator(5), format="{x:g}")
        bar.set_label(wrap_text(title, self.width - 2 * GAP, lines=1)[0], labelpad=2)
