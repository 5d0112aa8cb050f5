"""Reading a light field from an array file: choosing the array and the order of its axes."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.formats.axes import BASICLFSR_KEY, decide_axes, other_orders, to_our_axes, undecided_axes
from l3fbench.formats.containers import Shape, array_shapes, load_array, reads_in_parts
from l3fbench.formats.limits import check_size
from l3fbench.formats.options import ReadOptions, UndecidedError
from l3fbench.formats.samples import as_rgb, checked_samples
from l3fbench.formats.view_names import undecided_grid
from l3fbench.wording import grid_text, listed


def _list_arrays(shapes: dict[str, Shape]) -> str:
    return listed((f"{name} {shape}".strip() for name, shape in shapes.items()), most=12)


def _decide_key(path: Path, shapes: dict[str, Shape], given: str | None) -> str:
    if not shapes:
        raise L3FBenchError(f"{path} holds no array of numbers. Pickles, structs and cells are not loaded.")
    if "" in shapes:
        return ""
    if given is not None:
        if given.lstrip("/") not in shapes:
            raise unknown_choice(f"array in {path}", given, shapes)
        return given.lstrip("/")
    fields = {name: shape for name, shape in shapes.items() if len(shape) >= 4}
    # A 2D array is more often a depth map than a grey image.
    fields = fields or {name: shape for name, shape in shapes.items() if len(shape) == 3 and 3 in shape}
    if not fields:
        raise L3FBenchError(
            f"{path} holds no light field, only {_list_arrays(shapes)}. "
            "If one is a grey image, name it with --key."
        )
    if len(fields) > 1:
        raise UndecidedError(
            f"{path} holds more than one light field: {_list_arrays(fields)}. Choose with --key."
        )
    return next(iter(fields))


def _describe(path: Path, options: ReadOptions) -> tuple[str, str, dict[str, int], int]:
    """Read the array's name, axes, their lengths and its number of views. Raises past the size limits."""
    shapes = array_shapes(path)
    key = _decide_key(path, shapes, options.key)
    if len(shapes[key]) < 2 or 0 in shapes[key]:
        raise L3FBenchError(f"{path} holds no light field, only an array of shape {shapes[key]}.")
    axes = decide_axes(path, key, shapes[key], options.axes)
    size = dict(zip(axes, shapes[key], strict=True))
    scenes, views = size.get("s", 1), prod(size.get(letter, 1) for letter in "uvn")
    loaded = 1 if reads_in_parts(path) else scenes
    check_size(path, scenes=scenes, views=views, pixels=loaded * views * size["h"] * size["w"])
    return key, axes, size, views


def scene_count(path: Path, options: ReadOptions) -> int:
    """The number of scenes in an array file, read from its header."""
    return _describe(path, options)[2].get("s", 1)


def _colour_comes_first(array: NDArray[Any]) -> bool:
    """Whether axis 0 of a (3, 3, 3, h, w) array is colour: channel means differ far more than view means."""
    means = array[..., ::4, ::4].mean(axis=(3, 4), dtype=np.float64)
    return bool(means.std(axis=0).mean() > 3 * means.std(axis=2).mean())


def read_array(path: Path, options: ReadOptions) -> tuple[NDArray[Any], ReadOptions]:
    """The unscaled samples and the options that were used to read them.

    The samples are (row, column, y, x, RGB), or (y, x, RGB) if the array has no view axes.
    """
    key, axes, size, views = _describe(path, options)
    scenes = size.get("s", 1)
    if options.index is None and scenes > 1:
        raise UndecidedError(
            f"{path} holds {scenes} scenes. `l3fbench ingest` takes them all, and "
            "`l3fbench convert --index N` takes one, counted from 0."
        )
    if not 0 <= (options.index or 0) < scenes:
        raise UsageError(f"{path} has no scene {options.index}: it holds {scenes}, counted from 0.")
    grid = (size["u"], size["v"]) if "u" in size else options.grid
    if "n" in size and grid is None:
        others = [] if options.axes else [each for each in other_orders(tuple(size.values())) if each != axes]
        doubt = f" If its axes are not {axes}, pass --axes {' or --axes '.join(others)}." * bool(others)
        raise UndecidedError(f"{undecided_grid(path, views)}{doubt}")
    if grid and set(size) & set("un") and (prod(grid) != views or options.grid not in (None, grid)):
        held = grid_text(grid) if "u" in size else views
        raise L3FBenchError(f"{path} has {held} views, not {grid_text(options.grid or grid)}.")

    part = tuple((options.index or 0) if letter == "s" else slice(None) for letter in axes)
    array = load_array(path, key, part)
    guessed = options.axes is None and axes == "uvchw"
    if guessed and array.shape[:3] == (3, 3, 3) and _colour_comes_first(array):
        raise undecided_axes(path, array.shape, ["cuvhw", "uvchw"])
    samples = checked_samples(path, as_rgb(to_our_axes(array, axes.replace("s", ""))))
    if grid and "n" in size:
        samples = samples.reshape(*grid, *samples.shape[1:])
    layout = options.layout or ("tiled" if BASICLFSR_KEY.fullmatch(key) else None)
    return samples, replace(options, layout=layout, grid=grid, key=key or None, axes=axes)
