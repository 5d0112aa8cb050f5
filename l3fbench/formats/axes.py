"""Orders of an array's axes, written with one letter each."""

import re
from itertools import permutations
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from l3fbench.errors import UsageError
from l3fbench.formats.limits import MAX_GRID_SIDE
from l3fbench.formats.options import UndecidedError

OUR_AXES = "uvhwc"
LEGEND = "u view row, v view column, h height, w width, c colour, n views row by row, s scene"
# The orders that published light-field code uses, chosen automatically if only one fits the shape.
_KNOWN = ("hw", "hwc", "chw", "uvhw", "nhwc", "nchw", "uvhwc", "uvchw", "uvhwcs", "suvhwc", "suvchw")
# What h5py sees of a plain HDF5 file that MATLAB wrote.
_KNOWN_IN_HDF5 = ("cwhvu", "scwhvu")
_SUGGESTED = ("nhw", "hwuv", "cuvhw", "hwcuv", "hwuvc", "uhvwc", "chwuv", *_KNOWN_IN_HDF5, "whvu")
# An image in plain HDF5 is transposed if MATLAB wrote it, and only a known name tells.
_TRANSPOSED_IMAGES = ("wh", "cwh")
# BasicLFSR's tiled mosaics, such as Hr_SAI_y, which are always stored transposed.
BASICLFSR_KEY = re.compile(r"[HLS]r_SAI_\w+")


def checked_axes(text: str) -> str:
    """Validate and normalise an axis order. Commas, spaces, brackets, and y and x for h and w are allowed."""
    axes = text.lower().translate(str.maketrans("yx", "hw", ", ()"))
    valid = len(set(axes)) == len(axes) and set("hw") <= set(axes) <= set("uvhwcns")
    if not valid or set(axes) & set("uvn") not in (set(), set("uv"), set("n")):
        raise UsageError(f"'{text}' is not an order of axes. Write one like {OUR_AXES}: {LEGEND}.")
    return axes


def _possible(axes: str, shape: tuple[int, ...]) -> bool:
    return len(axes) == len(shape) and dict(zip(axes, shape, strict=True)).get("c", 1) <= 4


def _plausible(axes: str, shape: tuple[int, ...]) -> bool:
    """Whether each view is larger than the grid, and any weight or alpha is on the last axis."""
    if not _possible(axes, shape):
        return False
    size = dict(zip(axes, shape, strict=True))
    grid_side = max(size.get("u", 1), size.get("v", 1))
    if size.get("c") in (2, 4) and "hwc" not in axes and "cwh" not in axes:
        return False
    return grid_side <= MAX_GRID_SIDE and min(size["h"], size["w"]) > max(grid_side, 4)


def other_orders(shape: tuple[int, ...]) -> list[str]:
    """Orders to suggest for `shape`: those in use, then any that has the two longest axes as the image."""
    sets = ("hwc", "nhw", "uvhw", "nhwc", "uvhwc", "uvhwcs")
    orders = ["".join(order) for each in sets if len(each) == len(shape) for order in permutations(each)]
    rare = [
        axes
        for axes in orders
        if axes.find("u") <= axes.find("v")
        and axes.index("h") < axes.index("w")
        and sorted(shape[axes.index(letter)] for letter in "hw") == sorted(shape)[-2:]
    ]
    return [axes for axes in dict.fromkeys((*_SUGGESTED, *rare)) if _plausible(axes, shape)]


def decide_axes(path: Path, key: str, shape: tuple[int, ...], given: str | None) -> str:
    """The axis order of the array named `key`: `given`, or else the only known order that fits `shape`."""
    if given is not None:
        if not _possible(given, shape):
            raise UsageError(
                f"--axes {given} does not fit the array of shape {shape} in {path}: "
                "it needs a letter for each axis, and at most 4 colour channels."
            )
        return given
    known: tuple[str, ...] = _KNOWN
    if path.suffix.lower() in (".h5", ".hdf5"):
        basiclfsr = BASICLFSR_KEY.fullmatch(key)
        known = _TRANSPOSED_IMAGES if basiclfsr else _KNOWN + _KNOWN_IN_HDF5 + _TRANSPOSED_IMAGES
    fitting = [axes for axes in known if _plausible(axes, shape)]
    # Two channels may be grey and the Light Field Toolbox's weight, but also two scenes, or a flow.
    if len(fitting) == 1 and dict(zip(fitting[0], shape, strict=True)).get("c") != 2:
        return fitting[0]
    fitting = fitting or other_orders(shape)
    if not fitting and _possible(OUR_AXES, shape) and max(shape[:2]) <= max(shape[2:4]):
        return OUR_AXES  # views of a few pixels
    raise undecided_axes(path, shape, fitting)


def undecided_axes(path: Path, shape: tuple[int, ...], candidates: list[str]) -> UndecidedError:
    return UndecidedError(
        f"Cannot tell the order of the axes {shape} in {path}. "
        f"Pass --axes{' ' + ' or --axes '.join(candidates) if candidates else ''} ({LEGEND})."
    )


def to_our_axes(array: NDArray[Any], axes: str) -> NDArray[Any]:
    """Transpose an array from the order `axes` to (u, v, h, w, c), (n, h, w, c) or (h, w, c). No copy."""
    if "c" not in axes:
        array, axes = array[..., None], axes + "c"
    return array.transpose([axes.index(letter) for letter in "uvnhwc" if letter in axes])


def from_our_axes(views: NDArray[Any], axes: str) -> NDArray[Any]:
    """Rearrange (u, v, h, w, c) views to the order `axes`, which must keep every view and channel."""
    ours = "".join(letter for letter in "suvnhwc" if letter in axes)
    if "c" not in axes or (views.shape[:2] != (1, 1) and not set(axes) & set("un")):
        raise UsageError(
            f"The axes {axes} have no place for all views and colours. Use an order like {OUR_AXES}."
        )
    size = dict(zip(OUR_AXES, views.shape, strict=True), s=1, n=views.shape[0] * views.shape[1])
    return views.reshape([size[letter] for letter in ours]).transpose([ours.index(letter) for letter in axes])
