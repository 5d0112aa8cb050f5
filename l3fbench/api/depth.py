"""`depth` and `refocus`: the two things that one light field's parallax is captured for."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
from matplotlib import colormaps

from l3fbench.curation.view_order import chosen_orientation, ordered_views
from l3fbench.data.captures import require_outside_captures
from l3fbench.data.manifest import Orientation
from l3fbench.data.scan import HCI_DISPARITY
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.images import image_bits, read_header, write_image
from l3fbench.formats.options import ReaderOptions, ReadOptions
from l3fbench.formats.pfm import read_pfm, write_pfm
from l3fbench.formats.reading import read_options, read_stored
from l3fbench.formats.writing import check_output, require_apart
from l3fbench.geometry.accuracy import absolute_errors, hci_measures, interior
from l3fbench.geometry.disparity import REACH, estimate_disparity
from l3fbench.geometry.refocusing import refocus_views
from l3fbench.lightfield import Grid, Image, StoredViews, Window, central_views, grid_of, take_views, to_float
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.wording import grid_text

_IMAGE_MARK = "l3fbench disparity"
_MOST_VIEWS = 2 * REACH + 1


@dataclass(frozen=True)
class Depth:
    """The result of `depth`."""

    # (y, x) of the central view, in pixels per view step with HCI's sign.
    disparity: Image
    # (y, x), in [0, 1].
    confidence: Image
    # The disparities at the purple and the yellow end of the coloured image.
    colour_range: tuple[float, float]
    # The HCI benchmark's error measures. Empty without ground truth.
    measures: dict[str, float]
    files: tuple[Path, ...]


def _image_path(target: Path) -> Path:
    """The coloured PNG's path, beside the PFM. It may overwrite only an image that `depth` wrote."""
    for path in target.with_suffix(".png"), target.with_name(f"{target.stem}-disparity.png"):
        if not path.exists() or read_header(path).comment.startswith(_IMAGE_MARK):
            return path
    raise L3FBenchError(f"The coloured image would replace {path}. Name another output.")


def _check_outputs(maps: list[Path], inputs: list[Path]) -> None:
    for index, path in enumerate(maps):
        if path.suffix.lower() != ".pfm":
            raise UsageError(f"{path} must end in .pfm.")
        if path.is_dir():
            raise L3FBenchError(f"Cannot write {path}: it is a folder. Name a file.")
        if path.resolve() in [other.resolve() for other in (*inputs, *maps[:index])]:
            raise UsageError(f"{path} is already an input or an output. Name another output.")


def _read_truth(path: Path, size: tuple[int, int]) -> Image:
    truth = read_pfm(path, size)
    if not np.isfinite(truth[interior(size)]).any():
        raise L3FBenchError(f"{path} holds no finite disparity inside the border.")
    return truth


def _read_in_order(source: Path, options: ReadOptions, orientation: Orientation) -> StoredViews:
    """Read the views, and apply `orientation`. Raises if they have no parallax, or it shows a wrong order."""
    views = read_stored(source, options).views
    if grid_of(views) == (1, 1):
        raise L3FBenchError(f"{source} is a single image, and parallax needs at least two views.")
    return ordered_views(str(source), views, orientation)


def depth(
    source: PathLike,
    target: PathLike | None = None,
    *,
    truth: PathLike | None = None,
    confidence: PathLike | None = None,
    index: int | None = None,
    transpose: bool = False,
    flip_rows: bool = False,
    flip_columns: bool = False,
    serpentine: str | None = None,
    root: PathLike = ".",
    **reading: Unpack[ReaderOptions],
) -> Depth:
    """Estimate the central view's disparity, and write it to the PFM `target` with a coloured PNG beside it.

    `truth` is a PFM of ground-truth disparity; for a folder of views it defaults to HCI's gt_disp_lowres.pfm,
    if present. `confidence` names a PFM to write the confidence to. `index` and `reading` are as for `read`.
    `transpose`, `flip_rows`, `flip_columns` and `serpentine` correct the order of views, as for `orient`.
    """
    source = Path(source).expanduser()
    target, truth, confidence = (
        None if path is None else Path(path).expanduser() for path in (target, truth, confidence)
    )
    own_truth = source / HCI_DISPARITY
    _check_outputs([path for path in (target, confidence) if path], [source, own_truth, truth or own_truth])
    if target:
        image = _image_path(target)
        require_apart(source, image)
    for path in filter(None, (target, target and image, confidence)):
        require_outside_captures(path, Workspace.at(root))
    orientation = chosen_orientation(transpose, flip_rows, flip_columns, serpentine)
    views = _read_in_order(source, read_options(reading, index), orientation)
    field = to_float(central_views(views, _MOST_VIEWS))
    known = _read_truth(truth or own_truth, field.shape[2:4]) if truth or own_truth.is_file() else None

    estimate = estimate_disparity(field)
    if np.isnan(estimate.values).any():
        raise L3FBenchError(f"The central view of {source} is flat, so it has no disparity.")
    low, high = map(float, np.percentile(estimate.values, [1, 99]))
    high = max(high, low + 0.1)  # or a plane's estimation noise would fill the whole scale
    files = []
    if target:
        write_pfm(target, estimate.values)
        colours = colormaps["viridis"]((estimate.values - low) / (high - low), bytes=True)[..., :3]
        write_image(image, colours, comment=f"{_IMAGE_MARK}, viridis from {low:.3f} to {high:.3f}")
        files += [target, image]
    if confidence:
        write_pfm(confidence, estimate.confidence)
        files.append(confidence)
    measures = {} if known is None else hci_measures(absolute_errors(estimate.values, known))
    return Depth(estimate.values, estimate.confidence, (low, high), measures, tuple(files))


def refocus(
    source: PathLike,
    target: PathLike | None = None,
    *,
    disparity: float,
    views: Grid | None = None,
    index: int | None = None,
    transpose: bool = False,
    flip_rows: bool = False,
    flip_columns: bool = False,
    serpentine: str | None = None,
    root: PathLike = ".",
    **reading: Unpack[ReaderOptions],
) -> Image:
    """Return the (y, x, RGB) image in [0, 1] that is in focus at `disparity`, and write it to `target`.

    `disparity` is in pixels per view step, as `depth` gives it. `views` is the aperture: the central
    (rows, columns) that are averaged, by default at most 9x9. The other arguments are as for `depth`.
    """
    source = Path(source).expanduser()
    if not math.isfinite(disparity):
        raise UsageError(f"--disparity must be a finite number, not {disparity}.")
    if target is not None:
        target = Path(target).expanduser()
        require_apart(source, target)
        image_bits(target, np.dtype(np.uint8), None)
        check_output(target)
        require_outside_captures(target, Workspace.at(root))
    orientation = chosen_orientation(transpose, flip_rows, flip_columns, serpentine)
    field = _read_in_order(source, read_options(reading, index), orientation)
    window = Window.clamped(grid_of(field), views or (_MOST_VIEWS, _MOST_VIEWS))
    if views and (min(views) < 1 or window.shape != tuple(views)):
        raise UsageError(
            f"--views must be from 1x1 to {source}'s {grid_text(grid_of(field))}, not {grid_text(views)}."
        )
    image = refocus_views(take_views(field, window), disparity)
    if target is not None:
        write_image(target, image, bits=image_bits(target, field.dtype, None))
    return image
