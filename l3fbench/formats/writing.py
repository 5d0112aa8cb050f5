"""Writing a light field to a file or folder."""

import re
from pathlib import Path

import numpy as np

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.axes import OUR_AXES, from_our_axes
from l3fbench.formats.containers import save_array
from l3fbench.formats.folders import write_folder
from l3fbench.formats.images import image_bits, write_image
from l3fbench.formats.mosaics import join_mosaic, layout_comment
from l3fbench.formats.options import DETECTED, Layout, ReadOptions
from l3fbench.formats.samples import TYPE_OF_BITS, with_bits
from l3fbench.formats.suffixes import ARRAY_SUFFIXES, IMAGE_BITS, is_array_file, is_image
from l3fbench.lightfield import StoredViews, grid_of
from l3fbench.wording import grid_text

DEFAULT_KEY = "LF"


def require_apart(source: Path, target: Path) -> None:
    """Raise if `target` would overwrite `source`, or be written into its folder of views."""
    same = source.exists() and target.exists() and source.samefile(target)
    among = target.resolve().parent == source.resolve() and is_image(target)
    if same or among or source.resolve().is_relative_to(target.resolve()):
        raise UsageError(f"Writing {target} would change the input, {source}. Name another output.")


def check_output(
    path: Path, options: ReadOptions = DETECTED, bits: int | None = None, mat73: bool = False
) -> None:
    """Refuse a path that `write_field` cannot write, or an option that it would ignore, before long work."""
    if bits not in (None, *TYPE_OF_BITS):
        raise UsageError(f"--bits is 8, 16 or 32 (float), not {bits}.")
    if mat73 and path.suffix.lower() != ".mat":
        raise UsageError(f"--mat73 is for a .mat file, not {path}.")
    if (is_array_file(path) or is_image(path)) and path.is_dir():
        raise L3FBenchError(f"Cannot write {path}: it is a folder.")
    layouts: tuple[str, ...] = ()
    if is_array_file(path):
        if options.key is not None and not re.fullmatch(r"[A-Za-z]\w{0,62}", options.key, re.ASCII):
            raise UsageError(f"As in MATLAB, an array's name has letters, digits and _, not '{options.key}'.")
    elif options.key is not None or options.axes is not None:
        raise UsageError(f"{path} is not an array file, so it has no key or axes to set.")
    elif is_image(path):
        image_bits(path, np.dtype(np.uint8), bits)
        layouts = ("tiled", "interleaved", "single")
    elif not path.suffix or options.layout == "views" or path.is_dir():
        layouts = ("views",)
    else:
        raise UsageError(
            f"Cannot write {path}: give a folder for the views, "
            f"or a file ending in {', '.join([*IMAGE_BITS, *ARRAY_SUFFIXES])}."
        )
    if options.layout not in (None, *layouts):
        raise UsageError(
            f"{path} cannot have the layout {options.layout}: an image is tiled, interleaved or single, "
            "and a folder holds views."
        )


def write_field(
    path: Path,
    views: StoredViews,
    options: ReadOptions = DETECTED,
    *,
    bits: int | None = None,
    mat73: bool = False,
) -> None:
    """Write (row, column, y, x, RGB) views, uint8, uint16 or float in [0, 1], atomically.

    The suffix sets the format; without one it is a folder of views. An image is tiled unless
    `options.layout` is interleaved, and has 8 bits unless the views have 16. An array file is float32, named
    `options.key` and ordered `options.axes`. `bits` overrides both depths.
    """
    check_output(path, options, bits, mat73)
    if views.ndim != 5 or views.shape[-1] != 3 or views.size == 0:
        raise UsageError(f"A light field has the axes (row, column, y, x, RGB), not the shape {views.shape}.")
    if views.dtype.kind != "f" and views.dtype not in (np.uint8, np.uint16):
        raise UsageError(f"A light field holds uint8, uint16 or floats with white at 1, not {views.dtype}.")
    if views.dtype.kind == "f" and not np.isfinite([views.min(), views.max()]).all():
        raise L3FBenchError(f"Cannot write {path}: the light field holds NaN or infinite values.")
    if is_array_file(path):
        array = from_our_axes(with_bits(views, bits or 32), options.axes or OUR_AXES)
        save_array(path, options.key or DEFAULT_KEY, array, mat73=mat73)
    elif is_image(path):
        single = grid_of(views) == (1, 1)
        if options.layout == "single" and not single:
            raise UsageError(f"Cannot write {grid_text(grid_of(views))} views to {path} as a single image.")
        layout: Layout = "single" if single else "interleaved" if options.layout == "interleaved" else "tiled"
        bits = image_bits(path, views.dtype, bits)
        mosaic = join_mosaic(with_bits(views, bits), layout)
        write_image(path, mosaic, bits=bits, comment=layout_comment(views, layout))
    else:
        write_folder(path, views, bits)
