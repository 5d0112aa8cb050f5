"""Reading a light field from any supported file or folder.

What reads images is imported on use, so that listing datasets does not load OpenCV.
"""

from dataclasses import replace
from math import isfinite, prod
from pathlib import Path
from typing import Any, cast, get_args

from numpy.typing import NDArray

from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.formats.arrays import read_array
from l3fbench.formats.axes import OUR_AXES, checked_axes
from l3fbench.formats.limits import MAX_VIEWS, within_memory
from l3fbench.formats.mosaics import commented_layout, split_mosaic
from l3fbench.formats.options import DETECTED, Layout, ReaderOptions, ReadOptions, StoredField
from l3fbench.formats.samples import checked_samples, scale_to_white
from l3fbench.formats.suffixes import ARRAY_SUFFIXES, IMAGE_SUFFIXES, is_array_file, is_image, is_lytro_raw
from l3fbench.formats.white import ValueRange, decide_whites, measure, recorded_white
from l3fbench.lightfield import StoredViews
from l3fbench.wording import grid_text


def read_options(reading: ReaderOptions, index: int | None = None) -> ReadOptions:
    """Validate a user's reader options and return them as `ReadOptions`. An unknown one is a TypeError."""
    given = ReadOptions(**cast(dict[str, Any], reading), index=index)
    layout, grid, white = reading.get("layout"), given.grid, given.white
    if layout is not None:
        layout = layout.strip().lower()
        if layout not in get_args(Layout):
            raise unknown_choice("layout", layout, get_args(Layout))
    if grid is not None:
        if isinstance(grid, str) or len(grid) != 2 or min(grid) < 1:
            raise UsageError(f"A grid is (rows, columns), such as (7, 7), not {grid!r}.")
        grid = int(grid[0]), int(grid[1])
        if prod(grid) > MAX_VIEWS:
            raise UsageError(f"A grid of {grid_text(grid)} is past the limit of {MAX_VIEWS:,} views.")
        if layout == "single" and grid != (1, 1):
            raise UsageError(f"--layout single is one view, which contradicts --grid {grid_text(grid)}.")
    if white is not None and not (isfinite(white) and white > 0):
        raise UsageError(f"--white must be a positive number, not {white}.")
    axes = None if given.axes is None else checked_axes(given.axes)
    channels = given.channels and given.channels.strip().lower()
    if channels not in (None, "rgb", "bgr"):
        raise unknown_choice("order for --channels", str(channels), ("rgb", "bgr"))
    return replace(given, layout=cast(Layout | None, layout), grid=grid, axes=axes, channels=channels)


def lytro_raw_error(path: Path) -> L3FBenchError:
    return L3FBenchError(
        f"{path} is a raw Lytro capture. Decode it first, with the MATLAB Light Field Toolbox "
        "(LFUtilDecodeLytroFolder), PlenoptiCam or Lytro Power Tools, and give the .mat, ESLF or views."
    )


def _from_image(path: Path, image: NDArray[Any], options: ReadOptions, comment: str = "") -> StoredField:
    from l3fbench.formats.detection import detect_layout

    layout, grid = options.layout, options.grid
    if layout == "views":
        raise UsageError(f"{path} is one image, but --layout views is for a folder of them.")
    if layout == "single" or grid == (1, 1):
        layout, grid = "single", (1, 1)
    if layout is None or grid is None:
        stated = commented_layout(comment, image)
        if stated and layout in (None, stated[0]) and grid in (None, stated[1]):
            layout, grid = stated
        else:
            if grid is not None:
                split_mosaic(path, image, "tiled", grid)  # a wrong size gives the clearer error
            layout, grid = detect_layout(path, image, layout, grid)
    return StoredField(split_mosaic(path, image, layout, grid), replace(options, layout=layout, grid=grid))


def _decode(path: Path, options: ReadOptions) -> StoredField:
    from l3fbench.formats.folders import read_folder
    from l3fbench.formats.images import read_header, read_image

    if not path.exists():
        raise L3FBenchError(f"{path} does not exist.")
    if path.is_file() and is_array_file(path):
        samples, found = read_array(path, options)
        if samples.ndim == 3:
            return _from_image(path, samples, found)
        return StoredField(samples, replace(found, layout=None))
    if options.axes not in (None, OUR_AXES, "vuhwc") or options.index:
        raise UsageError(f"{path} is not an array file. Only --axes vuhwc applies, to swap its view axes.")
    if path.is_dir():
        if options.layout not in (None, "views"):
            raise UsageError(f"{path} is a folder, but --layout {options.layout} is for one image.")
        stored = read_folder(path, options)
    elif is_image(path):
        image, header = checked_samples(path, read_image(path)), read_header(path)
        options = replace(options, key=None, profile=header.profile_name)
        stored = replace(_from_image(path, image, options, header.comment), stated_white=header.white)
    elif is_lytro_raw(path):
        raise lytro_raw_error(path)
    else:
        raise L3FBenchError(
            f"{path} is not a light field that l3fbench reads: give a folder of views, "
            f"or a file ending in {', '.join([*IMAGE_SUFFIXES, *ARRAY_SUFFIXES])}."
        )
    return replace(stored, views=stored.views.swapaxes(0, 1)) if stored.options.axes == "vuhwc" else stored


def read_unscaled(path: Path, options: ReadOptions) -> StoredField:
    """The views as (row, column, y, x, RGB), with the file's own type and values."""
    with within_memory(path):
        stored = _decode(path, options)
        return replace(stored, views=stored.views[..., ::-1].copy()) if options.channels == "bgr" else stored


def _with_white(path: Path, stored: StoredField, white: float) -> StoredField:
    recorded = recorded_white(stored.views.dtype.name, white)
    with within_memory(path):
        views = stored.views if recorded is None else scale_to_white(stored.views, white)
    return StoredField(views, replace(stored.options, white=recorded))


def read_stored(
    path: Path, options: ReadOptions = DETECTED, *, well_lit: bool = False, ask: bool = False
) -> StoredField:
    """The views as (row, column, y, x, RGB): uint8, uint16, or float32 in [0, 1].

    A `well_lit` file is no dark capture, so values far under white raise a question. With `ask`, so does a
    dark 16-bit file that may have fewer bits. A mosaic's views are a strided view of the decoded image, so
    selecting a window costs nothing.
    """
    stored = read_unscaled(path, options)
    levels = measure(path, stored.views, stored.stated_white)
    doubtful = ask and not options.white and levels.is_16_bit and levels.high <= 4095
    levels = replace(levels, well_lit=well_lit or doubtful)
    return _with_white(path, stored, decide_whites([levels], options.white)[levels])


def read_recorded(path: Path, options: ReadOptions) -> StoredViews:
    """Read a file with the options in its manifest. Unset ones take their defaults, and raise no question."""
    stored = read_unscaled(path, replace(options, axes=options.axes or (OUR_AXES if path.is_dir() else None)))
    if stored.options.profile != options.profile:
        raise L3FBenchError(
            f"{path} has the ICC profile '{stored.options.profile}', which its manifest ignores. "
            "Run `l3fbench ingest` on its dataset, to have it converted to sRGB."
        )
    white = options.white or ValueRange(path, stored.views.dtype.name, stored.stated_white).declared_white
    return _with_white(path, stored, white).views if white else read_stored(path, options).views
