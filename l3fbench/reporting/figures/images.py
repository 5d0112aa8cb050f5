"""Figures made of images: comparisons with insets and EPIs, maps, contact sheets and animations."""

from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from l3fbench.reporting.choices import Inset
from l3fbench.reporting.figures.drawing import Drawing
from l3fbench.reporting.figures.panels import Panel, choose_insets, focus_insets, guide_panel
from l3fbench.reporting.figures.sheet import GAP, Label, PlacedImage, Sheet, at_print_size
from l3fbench.reporting.figures.style import as_image, paper_style
from l3fbench.results.previews import DARK, REFERENCE, Image8, Preview

_COLOURS = ("#E69F00", "#56B4E9")
_EPI_HEIGHT = 0.15
_INNER_GAP = GAP / 2
_PALENESS = 0.75

# A sixth of the page's width then has about 200 px.
_ANIMATION_DPI = 170
_MOST_FRAMES = 12


def _epi_span(start: int, side: int, length: int) -> slice:
    """The pixels that an EPI shows: twice the inset's side, centred on it. Short enough to show slopes."""
    extent = min(length, 2 * side)
    first = min(max(0, start + side // 2 - extent // 2), length - extent)
    return slice(first, first + extent)


def _place_with_insets(
    sheet: Sheet, image: Image8, boxes: Sequence[Inset], left: float, top: float, *, boxed: bool
) -> None:
    """Draw `image` as wide as a tile, and beneath it the two enlarged `boxes`, outlined on it if `boxed`."""
    scale, zoomed = sheet.tile / image.shape[1], (sheet.tile - _INNER_GAP) / 2
    sheet.place(image, left, top, sheet.tile, len(image) * scale)
    for index, ((x, y, side), colour) in enumerate(zip(boxes, _COLOURS, strict=True)):
        inset = left + index * (zoomed + _INNER_GAP), top + len(image) * scale + _INNER_GAP, zoomed, zoomed
        sheet.place(image[y : y + side, x : x + side], *inset, outline=colour)
        if boxed:
            sheet.frame(left + x * scale, top + y * scale, side * scale, side * scale, colour)


def tile_shape(previews: Sequence[Preview]) -> tuple[float, float]:
    """Return the `aspect` and `extra` of a `Sheet` whose tiles fit these views with insets and EPIs."""
    strips = max(sum(count > 1 for count in each.grid) for each in previews)
    aspect = max(each.aspect for each in previews) + 0.5
    return aspect, strips * (_EPI_HEIGHT + _INNER_GAP) + _INNER_GAP / 2


def _place_comparison(
    sheet: Sheet, panels: Sequence[Panel], corners: Sequence[tuple[float, float]], given: Sequence[Inset]
) -> None:
    """Draw one scene's panels. Boxes and lines are drawn on one panel only, as they hide pixels."""
    guide = guide_panel(panels)
    boxes = choose_insets(guide.preview.centre(), given)
    (rows, columns), (height, length) = guide.preview.grid, guide.preview.size
    scale, zoomed = sheet.tile / length, (sheet.tile - _INNER_GAP) / 2
    for panel, (left, top) in zip(panels, corners, strict=True):
        _place_with_insets(sheet, panel.preview.centre(), boxes, left, top, boxed=panel is guide)
        below = top + height * scale + zoomed + 2 * _INNER_GAP
        for vertical in [each for each, views in ((False, columns), (True, rows)) if views > 1]:
            # The first inset has the horizontal EPI through its middle, and the second the vertical one.
            (x, y, side), colour = boxes[vertical], _COLOURS[vertical]
            line, epi = panel.preview.epi((x if vertical else y) + side // 2, vertical=vertical)
            span = _epi_span(y if vertical else x, side, epi.shape[1])
            sheet.place(epi[:, span], left, below, sheet.tile, _EPI_HEIGHT, outline=colour)
            below += _EPI_HEIGHT + _INNER_GAP
            if panel is guide:
                along, across = scale * np.array([span.start, span.stop]), np.full(2, scale * (line + 0.5))
                xs, ys = (across, along) if vertical else (along, across)
                sheet.axes.plot(left + xs, top + ys, color=colour, linewidth=0.5, solid_capstyle="butt")


def comparison_figure(width: float, panels: Sequence[Panel], given: Sequence[Inset]) -> Figure:
    """Each panel's central view, with two enlarged insets and their EPIs. `given` are the user's insets."""
    aspect, extra = tile_shape([panels[0].preview])
    sheet = Sheet(width, [panel.label for panel in panels], aspect, extra=extra)
    _place_comparison(sheet, panels, sheet.corners, given)
    return sheet.figure


# A scene's label, its panel or None under each heading, and the user's insets.
SceneRow = tuple[str, Sequence[Panel | None], Sequence[Inset]]


def scenes_figure(width: float, headings: Sequence[Label], scenes: Sequence[SceneRow]) -> Figure:
    """A comparison with a row for each scene."""
    labels = []
    for name, row, _ in scenes:
        # Each scene has an amplification of its own, which goes beneath its image as scores do.
        texts = [(one.label.text if one.source == DARK else one.label.detail) if one else "" for one in row]
        labels += [Label(name, detail=texts[0]), *map(Label, texts[1:])]
    aspect, extra = tile_shape([panel.preview for _, row, _ in scenes for panel in row if panel])
    sheet = Sheet(width, labels, aspect, extra=extra, headings=headings)
    for index, (_, row, given) in enumerate(scenes):
        panels = [panel for panel in row if panel]
        # A scene that is less high than the tile is moved down, next to its labels.
        drop = sheet.tile * (aspect - tile_shape([panels[0].preview])[0])
        corners = sheet.corners[index * len(row) :]
        placed = [(left, top + drop) for (left, top), panel in zip(corners, row, strict=False) if panel]
        _place_comparison(sheet, panels, placed, given)
    return sheet.figure


def refocus_figure(width: float, panels: Sequence[Panel]) -> Figure:
    """Each panel focused far, and beneath that focused near, both with a far and a near inset."""
    guide = guide_panel(panels)
    boxes, aspect = focus_insets(*guide.preview.refocused_images()), guide.preview.aspect
    sheet = Sheet(width, [panel.label for panel in panels], 2 * aspect + 1, extra=2 * _INNER_GAP)
    for panel, (left, top) in zip(panels, sheet.corners, strict=True):
        for index, image in enumerate(panel.preview.refocused_images()):
            drop = index * (sheet.tile * (aspect + 0.5) + GAP)
            _place_with_insets(sheet, image, boxes, left, top + drop, boxed=panel is guide)
    return sheet.figure


def _draw_maps(
    sheet: Sheet,
    planes: Iterable[NDArray[Any]],
    colour_map: str,
    limits: Sequence[float],
    title: str,
    shown: NDArray[np.bool_] | None = None,
) -> Figure:
    """Draw one plane on each tile, and the colour bar. Pixels outside the mask `shown` are pale."""
    low, high = limits
    # A flat map still needs a scale.
    scale = Normalize(low, high) if high - low > 1e-9 else Normalize(low - 0.5, high + 0.5)
    colours = ScalarMappable(scale, colormaps[colour_map].with_extremes(bad="0.6"))
    for plane, (left, top) in zip(planes, sheet.corners, strict=True):
        size = sheet.tile, sheet.tile * plane.shape[0] / plane.shape[1]
        # Values are averaged before they are coloured, since a mean of colours is not on the scale.
        painted = colours.to_rgba(at_print_size(plane, *size), bytes=True)[..., :3]
        if shown is not None:
            pale = _PALENESS * at_print_size((~shown).astype(np.float32), *size)[..., None]
            painted = np.rint(painted + pale * (255 - painted))
        sheet.place(np.ascontiguousarray(painted, np.uint8), left, top, *size)
    sheet.colour_bar(colours, title)
    return sheet.figure


def depth_figure(width: float, panels: Sequence[Panel]) -> Figure:
    """Each panel's disparity map, on one colour scale, which the reference sets if there is one."""
    scored = panels[0].preview.scored_mask()
    guides = [panel for panel in panels if panel.source == REFERENCE] or panels
    known = np.concatenate([panel.preview.disparity()[scored] for panel in guides])
    known = known[np.isfinite(known)]
    limits = np.percentile(known, [1, 99]).tolist() if known.size else [0, 0]
    sheet = Sheet(width, [panel.label for panel in panels], panels[0].preview.aspect, has_bar=True)
    planes = (panel.preview.disparity() for panel in panels)
    return _draw_maps(sheet, planes, "viridis", limits, "Disparity (px per view)", scored)


def errors_figure(width: float, panels: Sequence[Panel], reference: Preview) -> Figure:
    """Each panel's absolute error in the central view, averaged over RGB, in 8-bit levels."""
    truth = reference.centre().astype(np.int16)
    planes = [np.abs(panel.preview.centre() - truth).mean(axis=2, dtype=np.float32) for panel in panels]
    # The median over methods sets the scale, so that one failure does not turn the others black.
    top = max(1.0, float(np.median([np.percentile(plane, 99) for plane in planes])))
    sheet = Sheet(width, [panel.label for panel in panels], reference.aspect, has_bar=True)
    return _draw_maps(sheet, planes, "inferno", (0, top), "Absolute error (of 255)")


def views_figure(
    width: float, labels: Sequence[Label], grids: Sequence[Sequence[Sequence[float]]], title: str
) -> Figure:
    """Heat maps of each view's score minus the method's mean. `grids` is (method, row, column)."""
    planes = [np.array(grid) - np.nanmean(grid) for grid in grids]
    limit = max(float(np.nanmax(np.abs(plane))) for plane in planes)
    aspect = planes[0].shape[0] / planes[0].shape[1]
    sheet = Sheet(width, labels, aspect, columns=round(width / 0.72), has_bar=True)
    for left, top in sheet.corners:
        sheet.frame(left, top, sheet.tile, sheet.tile * aspect, "0.3")
    return _draw_maps(sheet, planes, "RdBu", (-limit, limit), title)


def contact_figure(width: float, scenes: Sequence[tuple[Label, Preview, Preview | None]]) -> Figure:
    """Each scene's amplified input, with its reference, if it has one, as the right half."""
    aspect = max(dark.aspect for _, dark, _ in scenes)
    sheet = Sheet(width, [label for label, *_ in scenes], aspect)
    for index, (_, dark, reference) in enumerate(scenes):
        image, half = dark.centre(), dark.size[1] // 2
        if reference:
            image[:, half:] = reference.centre()[:, half:]
        sheet.fill_tile(index, image)
    return sheet.figure


def _circuit(rows: int, columns: int) -> list[tuple[int, int]]:
    """The animation's (row, column) path: once round the outermost views, or back and forth along a line."""
    top = [(0, column) for column in range(columns - 1)]
    right = [(row, columns - 1) for row in range(rows - 1)]
    ring = top + right + [(rows - 1 - row, columns - 1 - column) for row, column in top + right]
    return ring[:: ceil(len(ring) / _MOST_FRAMES)]


def animation_figure(width: float, panels: Sequence[Panel]) -> Figure:
    """The labelled tiles that `Animation` pastes the panels' views into."""
    sheet = Sheet(width, [panel.label for panel in panels], panels[0].preview.aspect)
    for index in range(len(panels)):
        sheet.fill_tile(index, np.zeros((*panels[0].preview.size, 3), np.uint8))
    return sheet.figure


class Animation(Drawing):
    """An `animation_figure` saved as a GIF, in which all panels circle through their outermost views."""

    @property
    def files(self) -> list[str]:
        return [f"figures/{self.name}.gif"]

    @paper_style()
    def draw(self, folder: Path) -> None:
        (panels,) = self.arguments
        circuit = _circuit(len(panels[0].preview.rows), len(panels[0].preview.columns))
        figure = self.figure()
        blank = as_image(figure, _ANIMATION_DPI)
        frames = [blank.copy() for _ in circuit]
        tiles = [tile.box.extents for tile in figure.findobj(PlacedImage)]
        for panel, tile in zip(panels, tiles, strict=True):
            views, (left, bottom, right, top) = panel.preview.views(), np.rint(tile).astype(int).tolist()
            size = max(1, right - left), max(1, top - bottom)
            for frame, at in zip(frames, circuit, strict=True):
                view = Image.fromarray(views[at]).resize(size, Image.Resampling.HAMMING)
                frame.paste(view, (left, frame.height - top))
        # One palette and no dithering, or the GIF would add a flicker of its own.
        palette = Image.fromarray(np.asarray(frames[0])[::3, ::3]).quantize()
        first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
        path = folder / self.files[0]
        first.save(path, save_all=True, append_images=rest, duration=120, loop=0, optimize=False)
