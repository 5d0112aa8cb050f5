"""Decoding each capture once, to find its layout and check that it is readable.

Also tells a folder of one scene's views from a folder of many scenes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from itertools import pairwise
from math import prod
from pathlib import Path
from statistics import median, mode

import numpy as np
from natsort import natsorted

from l3fbench.data import l3f
from l3fbench.data.dataset import source_hash
from l3fbench.data.discover import Capture
from l3fbench.data.l3f_recognition import likeness
from l3fbench.errors import L3FBenchError
from l3fbench.formats.images import read_header, read_image
from l3fbench.formats.options import ReadOptions, StoredField, UndecidedError
from l3fbench.formats.reading import read_unscaled
from l3fbench.formats.suffixes import is_array_file, is_image
from l3fbench.formats.view_names import arrange, longest_series
from l3fbench.formats.white import ValueRange, measure
from l3fbench.geometry.similarity import similarity, sketch
from l3fbench.lightfield import Grid, Image, centre_view, grid_of
from l3fbench.storage.cache import Cache
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.storage.records import Record
from l3fbench.threads import run_each
from l3fbench.wording import grid_text

# Each worker holds one decoded capture, about 250 MB for a Lytro Illum's.
_MOST_WORKERS = 4
# The sketches of neighbouring views are more similar than this.
NEIGHBOUR_SCORE = 0.6


class Form(Record):
    """The result of decoding a capture: its hash, read options, geometry and a sketch of its central view."""

    capture: Capture
    sha256: str
    options: ReadOptions
    grid: Grid
    size: tuple[int, int]
    # White is decided from the levels of all captures together, so `options` does not have it yet.
    levels: ValueRange
    # The central view's `sketch`, row by row.
    sketch_values: tuple[float, ...]
    # The central view's mean as it is stored, and its likeness to each of L3F's scenes.
    mean: float
    l3f_likeness: dict[str, float]

    def as_reference(self) -> "Form":
        """Return a copy whose values count as well lit when white is decided."""
        return self.model_copy(update={"levels": replace(self.levels, well_lit=True)})

    @property
    def sketch(self) -> Image:
        return np.array(self.sketch_values, np.float32)

    @property
    def is_image(self) -> bool:
        return self.options.layout not in (None, "views")

    @property
    def geometry(self) -> str:
        return f"{grid_text(self.grid)} views of {grid_text(self.size)} pixels"


def _read(capture: Capture, options: ReadOptions, like_l3f: bool) -> StoredField:
    if not (like_l3f and is_image(capture.path) and options.layout is None and options.grid is None):
        return read_unscaled(capture.path, options)
    pixels = read_header(capture.path).pixels
    if pixels not in [prod(l3f.GRID + size) for size in l3f.VIEW_SIZES]:
        # Other data under L3F's name may have another geometry, if that is clearly detected.
        with suppress(UndecidedError):
            stored = read_unscaled(capture.path, options)
            height, width = stored.views.shape[2:4]
            if stored.options.layout != "single" or height % l3f.GRID[0] or width % l3f.GRID[1]:
                return stored
    return read_unscaled(capture.path, replace(options, layout="tiled", grid=l3f.GRID))


def _inspect(capture: Capture, options: ReadOptions, cache: Cache, like_l3f: bool = False) -> Form:
    if not capture.path.exists():
        raise L3FBenchError(f"{capture.path} does not exist, or is a link to something that does not.")
    # RGB is the default, and recording it would change the scene's hash.
    channels = "bgr" if options.channels == "bgr" else None
    options = replace(options, index=capture.index, white=None, channels=channels)
    sha256 = source_hash(capture.path, cache, capture.index)

    def decode() -> object:
        stored = _read(capture, options, like_l3f)
        view = centre_view(stored.views)
        return Form(
            capture=capture,
            sha256=sha256,
            options=stored.options,
            grid=grid_of(stored.views),
            size=view.shape[:2],
            levels=measure(capture.path, stored.views, stored.stated_white),
            sketch_values=tuple(sketch(view).ravel().tolist()),
            mean=float(view.mean(dtype=float)),
            l3f_likeness=likeness(view),
        ).model_dump(mode="json")

    # Cached, so that an interrupted ingest continues and L3F's levels share their references.
    key = hash_values(code_version(), sha256, capture.path.suffix, asdict(options), like_l3f)
    form = Form.model_validate(cache.value("forms", key, decode))
    # The cached form may be that of a copy.
    return form.model_copy(update={"capture": capture, "levels": replace(form.levels, path=capture.path)})


def inspect_leading(
    captures: Sequence[Capture], options: ReadOptions, cache: Cache, *, like_l3f: bool
) -> list[Form]:
    """Inspect the captures that set the layout: the references, or dark captures that have none.

    An image whose layout cannot be detected takes that of the other images, if it has their size.
    """

    def attempt(capture: Capture) -> Form | UndecidedError:
        try:
            return _inspect(capture, options, cache, like_l3f)
        except UndecidedError as error:
            return error.with_traceback(None)  # a traceback would keep the decoded image alive

    found = run_each(attempt, captures, "Reading scenes", most=_MOST_WORKERS)
    detected = [form for form in found if isinstance(form, Form) and form.is_image]
    forms = []
    for capture, form in zip(captures, found, strict=True):
        if isinstance(form, UndecidedError):
            if not detected or not is_image(capture.path):
                raise form
            shared = replace(options, layout=detected[0].options.layout, grid=detected[0].options.grid)
            borrowed = _inspect(capture, shared, cache)
            if borrowed.grid != (1, 1) and borrowed.size not in [other.size for other in detected]:
                raise form
            form = borrowed
        forms.append(form)
    images = [form for form in forms if form.is_image]
    layout, grid = mode([(form.options.layout, form.grid) for form in images or forms])
    for form in images:
        if (form.options.layout, form.grid) != (layout, grid):
            raise UndecidedError(
                f"{form.capture.path} looks {form.options.layout}, with {form.geometry}, but the other "
                f"images look {layout}, with {grid_text(grid)} views. Remove it, or pass --layout and --grid."
            )
    return forms


def inspect_dark(
    captures: Sequence[Capture], references: Sequence[Form], options: ReadOptions, cache: Cache
) -> list[Form]:
    """Inspect dark captures with their references' layout, as they are too noisy for detection."""
    jobs = []
    for capture, reference in zip(captures, references, strict=True):
        layout = reference.options.layout if reference.is_image and capture.path.is_file() else options.layout
        # With --axes vuhwc, the grid of a mosaic or folder is that before its axes are swapped.
        swapped = options.axes == "vuhwc" and not is_array_file(capture.path)
        grid = (reference.grid[1], reference.grid[0]) if swapped else reference.grid
        jobs.append((capture, replace(options, layout=layout, grid=grid)))
    return run_each(lambda job: _inspect(*job, cache), jobs, "Reading dark captures", most=_MOST_WORKERS)


def neighbour_similarity(sketches: Sequence[Image]) -> float:
    """The median similarity of each sketch to the next. Flat ones, such as black views, do not count."""
    textured = [each for each in sketches if each.any()]
    return median(similarity(*pair).score for pair in pairwise(textured)) if textured[1:] else 1.0


def holds_views(folder: Path, options: ReadOptions) -> bool:
    """Whether a folder of numbered images is one scene's views, and not many scenes.

    `options.layout` decides, else names that give rows and columns, else the images themselves.
    """
    files = natsorted(longest_series(folder))
    if len(files) < 2 or options.layout is not None:
        return len(files) > 1 and options.layout == "views"
    with suppress(L3FBenchError):
        if arrange(folder, files, None)[1]:
            return True
    # A capture's first and last views may be black.
    middle = files[max(0, len(files) // 2 - 2) :][:4]
    with suppress(UndecidedError):
        if grid_of(read_unscaled(middle[0], ReadOptions()).views) != (1, 1):
            return False
    return neighbour_similarity([sketch(read_image(file)) for file in middle]) > NEIGHBOUR_SCORE
