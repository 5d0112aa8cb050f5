"""Reading a saved output, and finding from its shape where its views and pixels lie in the capture."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from l3fbench.benchmark.external.files import PFINET, PLAIN, Saved, output_key
from l3fbench.benchmark.external.identity import pattern, resemblance, thumbnail
from l3fbench.benchmark.protocols import PROTOCOLS, Area, Protocol
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.formats.detection import detect_layout
from l3fbench.formats.mosaics import split_mosaic
from l3fbench.formats.options import Layout, ReadOptions, UndecidedError
from l3fbench.formats.reading import read_stored
from l3fbench.formats.suffixes import is_array_file
from l3fbench.geometry.rigid import Size
from l3fbench.lightfield import Grid, StoredViews, Window, centre, grid_of, take_views
from l3fbench.wording import grid_text


@dataclass(frozen=True)
class Placed:
    """An output in the dataset's view order, cropped to the scored area."""

    views: StoredViews
    # The index in `views` of the capture's central view.
    centre: Grid
    # The top left corner and the size of the saved views, in the capture's pixels.
    origin: tuple[int, int]
    size: Size

    def window(self, shape: Grid) -> Window:
        return Window(self.centre[0] - centre(shape[0]), self.centre[1] - centre(shape[1]), *shape)

    def holds(self, shape: Grid) -> bool:
        """Whether the output contains the capture's central `shape` views."""
        window, (rows, columns) = self.window(shape), grid_of(self.views)
        return 0 <= window.top <= rows - window.rows and 0 <= window.left <= columns - window.columns

    def central(self, shape: Grid) -> StoredViews:
        return take_views(self.views, self.window(shape))


def _origins(saved: Saved, scene: Scene, area: Area) -> dict[Size, tuple[int, int]]:
    """Map each acceptable size of a saved view to its top left corner in the capture. Later entries win."""
    lines, columns = area
    return {
        **dict.fromkeys(PLAIN.view_sizes(scene.size), (0, 0)),
        (lines.stop - lines.start, columns.stop - columns.start): (lines.start, columns.start),
        **dict.fromkeys(saved.convention.view_sizes(scene.size), (0, saved.convention.margin)),
    }


def _view_similarity(views: StoredViews) -> float:
    """The similarity of the views on either side of the grid's centre."""
    top, left = (max(count // 2 - 2, 0) for count in grid_of(views))
    middle = views[top : top + 4, left : left + 4]
    rows, columns = grid_of(middle)
    before, after = (
        pattern(np.mean([thumbnail(view) for row in part for view in row], axis=0))
        for part in (middle[: (rows + 1) // 2, : (columns + 1) // 2], middle[rows // 2 :, columns // 2 :])
    )
    return resemblance(before, after)


def _layout(saved: Saved, scene: Scene, image: StoredViews, grid: Grid) -> Layout:
    """A mosaic's layout. Outputs can be too noisy for the usual detection, so thumbnails are used too."""
    if grid == (1, 1) or saved.is_numbered or saved.convention == PFINET:
        return "tiled"
    # A flat image reads the same either way.
    if _view_similarity(split_mosaic(saved.path, image, "tiled", grid)) > 0.4 or (image == image[0, 0]).all():
        return "tiled"
    like_its_input = scene.dark.options.layout == "interleaved"
    if like_its_input and _view_similarity(split_mosaic(saved.path, image, "interleaved", grid)) > 0.6:
        return "interleaved"
    return detect_layout(saved.path, image, None, grid)[0]


def _read_views(saved: Saved, options: ReadOptions, views: Grid) -> StoredViews:
    try:
        return read_stored(saved.path, options, well_lit=True).views
    except UndecidedError as undecided:
        # A bare sequence of views, whose order the check confirms.
        try:
            return read_stored(saved.path, replace(options, grid=options.grid or views), well_lit=True).views
        except L3FBenchError:
            raise undecided from None


def _read(saved: Saved, scene: Scene, sizes: set[Size], options: ReadOptions, views: Grid) -> StoredViews:
    """The saved views. A mosaic's grid is the one that leaves views of one of the `sizes`."""
    axes = options.axes or (saved.convention.axes if is_array_file(saved.path) else None)
    options = replace(options, key=options.key or output_key(saved.path), axes=axes, index=saved.index)
    if saved.path.is_dir() or options.layout in ("single", "views") or (options.layout and options.grid):
        return _read_views(saved, options, views)
    whole = _read_views(saved, replace(options, layout="single", grid=None), options.grid or views)
    if grid_of(whole) != (1, 1) or (scene.grid == (1, 1) and options.grid is None):
        return whole
    image, (height, width) = whole[0, 0], whole.shape[2:4]
    grids = product(range(1, max(scene.grid) + 1), repeat=2)
    fitting = [(rows, columns) for rows, columns in grids if (height / rows, width / columns) in sizes]
    grid = options.grid or (fitting[0] if len(fitting) == 1 else None)
    if grid is None:
        raise L3FBenchError(
            f"{saved.path} has {height}x{width} px, which is no grid of views of "
            f"{' or '.join(map(grid_text, sorted(sizes, reverse=True)))} px, as '{scene.name}' needs."
        )
    layout = options.layout or _layout(saved, scene, image, grid)
    mosaic = split_mosaic(saved.path, image, layout, grid)
    return mosaic.swapaxes(0, 1) if options.axes == "vuhwc" else mosaic


def _covers(placed: Placed, scene: Scene, protocol: Protocol) -> bool:
    return placed.holds(protocol.views) and all(
        start <= wanted.start and wanted.stop <= start + length
        for wanted, start, length in zip(protocol.area(scene.size), placed.origin, placed.size, strict=True)
    )


def _coverage_error(saved: Saved, scene: Scene, placed: Placed, protocol: Protocol) -> L3FBenchError:
    lines, columns = protocol.area(scene.size)
    fitting = [name for name, other in PROTOCOLS.items() if _covers(placed, scene, other)]
    return L3FBenchError(
        f"{saved.path} has {grid_text(grid_of(placed.views))} views of {grid_text(placed.size)} px, which do "
        f"not cover the protocol's central {grid_text(protocol.views)} views, rows {lines.start} to "
        f"{lines.stop - 1} and columns {columns.start} to {columns.stop - 1}."
        + (f" They cover --protocol {' or '.join(fitting)}." if fitting else "")
    )


def _in_dataset_order(saved: Saved, scene: Scene, stored: StoredViews) -> tuple[StoredViews, Grid]:
    """The views after the scene's correction, and the index of the capture's central view among them."""
    # A correction can move the window, so each view's place is followed through it.
    grid, places = grid_of(stored), np.full(scene.grid, -1)
    take_views(places, Window.central(scene.grid, grid))[:] = np.arange(grid[0] * grid[1]).reshape(grid)
    places = scene.orientation.apply(places)
    occupied = np.argwhere(places >= 0)
    (top, left), (bottom, right) = occupied.min(axis=0).tolist(), occupied.max(axis=0).tolist()
    middle = centre(scene.oriented_grid[0]) - top, centre(scene.oriented_grid[1]) - left
    if scene.orientation.serpentine is None:
        return scene.orientation.apply(stored), middle
    block = places[top : bottom + 1, left : right + 1]
    if (block < 0).any():
        raise L3FBenchError(
            f"'{scene.name}' is stored in serpentine order, so the {grid_text(grid)} views of "
            f"{saved.path} are no block of neighbouring views. Save all {grid_text(scene.grid)}."
        )
    return stored[np.divmod(block, grid[1])], middle


def place(saved: Saved, scene: Scene, protocol: Protocol, options: ReadOptions) -> Placed:
    """Read an output and crop it to the scored area. Its views are assumed central in the stored grid."""
    lines, columns = protocol.area(scene.size)
    origins = _origins(saved, scene, (lines, columns))
    stored = _read(saved, scene, {*origins, *PFINET.view_sizes(scene.size)}, options, protocol.views)
    stored = stored.swapaxes(0, 1) if saved.convention.transposed else stored
    grid, size = grid_of(stored), (stored.shape[2], stored.shape[3])
    if size not in origins:
        hint = " If PFInet's code cut them, pass --saved-by pfinet." * (size in PFINET.view_sizes(scene.size))
        raise L3FBenchError(
            f"{saved.path} has views of {grid_text(size)} px, but '{scene.name}' needs "
            f"{' or '.join(map(grid_text, sorted(origins, reverse=True)))}.{hint}"
        )
    if grid[0] > scene.grid[0] or grid[1] > scene.grid[1]:
        hint = " Its view axes seem transposed: pass --axes vuhwc." * (grid[::-1] == scene.grid)
        raise L3FBenchError(
            f"{saved.path} has {grid_text(grid)} views, but '{scene.name}' has {grid_text(scene.grid)}.{hint}"
        )

    if saved.is_numbered and sorted(grid) == [1, 2] and sorted(scene.grid) != [1, 2]:
        raise L3FBenchError(
            f"{saved.path} has two views. As released, the L3Fnet authors' script restores only "
            "views 12 and 35 of 64, which no protocol scores. Remove its variable `choice`, and run it again."
        )
    placed = Placed(*_in_dataset_order(saved, scene, stored), origins[size], size)
    if not _covers(placed, scene, protocol):
        raise _coverage_error(saved, scene, placed, protocol)
    top, left = placed.origin
    scored = np.s_[:, :, lines.start - top : lines.stop - top, columns.start - left : columns.stop - left]
    return replace(placed, views=placed.views[scored])
