"""`read`, `write`, `convert`, `ingest` and `load_dataset`: light-field and dataset input and output."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite
from pathlib import Path
from typing import Unpack

import numpy as np

from l3fbench.data.captures import require_outside_captures
from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import Tree, given_tree, scene_name
from l3fbench.data.index import DatasetIndex, Entry, find_entries, open_dataset
from l3fbench.data.ingest import ingest_tree, recorded_tree
from l3fbench.data.manifest import Origin, check_dataset_name
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import ReaderOptions, StoredField
from l3fbench.formats.reading import read_options, read_stored
from l3fbench.formats.samples import fits_8_bits
from l3fbench.formats.suffixes import IMAGE_BITS, is_array_file, is_image
from l3fbench.formats.writing import check_output, require_apart, write_field
from l3fbench.lightfield import LightField, StoredViews, grid_of, to_float
from l3fbench.progress import log
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.wording import grid_text, listed


def read(path: PathLike, *, index: int | None = None, **reading: Unpack[ReaderOptions]) -> LightField:
    """Read a light field as (row, column, y, x, RGB) float32 in [0, 1].

    `path` is a mosaic, a folder of views, an array file or a single image. Options are needed only if the
    data is ambiguous, and the error then lists the candidates: `layout` (tiled, interleaved, views, single),
    `grid` (rows, columns), `key` (an array's name), `axes` (such as "uvchw"), `white` (the stored value of
    white), `channels` ("bgr"), `index` (which scene of a file that holds several, from 0).
    """
    options = read_options(reading, index)
    return to_float(read_stored(Path(path).expanduser(), options).views)


def write(
    path: PathLike,
    field: StoredViews,
    *,
    layout: str | None = None,
    key: str | None = None,
    axes: str | None = None,
    bits: int | None = None,
    mat73: bool = False,
) -> None:
    """Write a (row, column, y, x, RGB) light field: floats with white at 1, uint8 or uint16.

    The suffix sets the format; a path without one becomes a folder of views. An image is tiled unless
    `layout` is "interleaved". An array is named `key` ("LF") and ordered `axes` ("uvhwc"). `bits` is 8, 16 or
    32 (float); by default arrays are float and images lose as little as their format allows, up to 16 bits.
    `mat73` writes a .mat as v7.3. Like `numpy.save`, it replaces any file at `path`.
    """
    path, views = Path(path).expanduser(), np.asarray(field)
    options = read_options({"layout": layout, "key": key, "axes": axes})
    if bits is None and not is_array_file(path) and views.dtype.kind == "f":
        deep = 16 in IMAGE_BITS.get(path.suffix.lower(), (16,))
        bits = 16 if deep and not fits_8_bits(views) else 8
    write_field(path, views, options, bits=bits, mat73=mat73)


def describe(stored: StoredField) -> str:
    """One line that gives the grid, the view size and the options that a file was read with."""
    height, width = stored.views.shape[2:4]
    details = ", ".join(f"{name} {text}" for name, text in stored.options.as_text().items() if name != "grid")
    return f"{grid_text(grid_of(stored.views))} views of {height}x{width} pixels ({details})"


def convert(
    source: PathLike,
    target: PathLike,
    *,
    index: int | None = None,
    to_layout: str | None = None,
    to_key: str | None = None,
    to_axes: str | None = None,
    bits: int | None = None,
    mat73: bool = False,
    root: PathLike = ".",
    **reading: Unpack[ReaderOptions],
) -> Path:
    """Convert the light field in `source` to the format of `target`, and return the target's path.

    `index` and `reading` describe the source, as for `read`; the others describe the target, as for
    `write`. A `layout`, `key` or `axes` that is valid only for the target's format applies to the target. A
    mosaic keeps its layout.
    """
    source, target = Path(source).expanduser(), Path(target).expanduser()
    require_apart(source, target)
    require_outside_captures(target, Workspace.at(root), may_add_scene=True)
    options = read_options(reading, index)
    if to_layout is None and options.layout and (options.layout == "views") != source.is_dir():
        to_layout, options = options.layout, replace(options, layout=None)
    if is_array_file(target) and not is_array_file(source):
        if to_key is None and not source.is_dir():
            to_key, options = options.key, replace(options, key=None)
        if to_axes is None and options.axes != "vuhwc":
            to_axes, options = options.axes, replace(options, axes=None)
    check_output(target, read_options({"layout": to_layout, "key": to_key, "axes": to_axes}), bits, mat73)
    stored = read_stored(source, options, ask=True)
    log.info(f"Read {source} as {describe(stored)}.")
    if bits is None and stored.views.dtype != np.uint8 and IMAGE_BITS.get(target.suffix.lower()) == (8,):
        log.info(f"{target} holds 8 bits a sample, so the values are rounded. PNG keeps 16.")
    if to_layout is None and is_image(target):
        to_layout = "interleaved" if "interleaved" in (stored.options.layout, options.layout) else None
    write(target, stored.views, layout=to_layout, key=to_key, axes=to_axes, bits=bits, mat73=mat73)
    return target


def _tree_of(entry: Entry) -> Tree:
    if isinstance(entry, L3FBenchError):
        raise entry
    return entry if isinstance(entry, Tree) else recorded_tree(entry)


def ingest(
    source: PathLike | None = None,
    *,
    name: str | None = None,
    dark: PathLike | None = None,
    reference: PathLike | None = None,
    pairs: PathLike | None = None,
    reference_key: str | None = None,
    dark_white: float | None = None,
    test: Sequence[str] | None = None,
    exposure: float | None = None,
    root: PathLike = ".",
    **reading: Unpack[ReaderOptions],
) -> list[Dataset]:
    """Pair, check and hash captures, and write `datasets/NAME/manifest.json`. The files are not moved.

    Give either `source` (a known folder structure such as L3F-dataset, which makes several datasets, or a
    dataset to update), or `name` with `dark` and an optional `reference`, or `name` with `pairs`: a CSV file
    with the columns dark, reference and split. `reading` takes the keywords of `read`. `reference_key` names
    the references' array if it differs from `key`, and `dark_white` the dark captures' own `white`. `test`
    names the test scenes and makes the others training scenes. `exposure` is the nominal ratio of the
    reference's exposure to the dark capture's. Returns the datasets.
    """
    workspace = Workspace.at(root)
    options = read_options(reading)
    if exposure is not None and not (isfinite(exposure) and exposure >= 1):
        raise UsageError(
            f"--exposure is how many times darker the dark captures are, such as 100, not {exposure:g}."
        )
    if name is not None:
        check_dataset_name(name)
    index = DatasetIndex.of(workspace)
    folders = {}
    if source is not None and dark is None and reference is None and pairs is None:
        entries = find_entries(source, index, workspace)
        folders = {entry.name: entry.folder for entry in entries if isinstance(entry, Dataset)}
        trees = [_tree_of(entry) for entry in entries]
        if name is not None:
            levels = [f"-{tree.name.rpartition('-')[2]}" if trees[1:] else "" for tree in trees]
            trees = [replace(tree, name=name + level) for tree, level in zip(trees, levels, strict=True)]
    elif name is not None and pairs is not None and (source, dark, reference) == (None, None, None):
        from l3fbench.data.pairs_file import listed_tree  # `read` need not load pandas

        trees = [listed_tree(name, Path(pairs).expanduser().absolute())]
    elif source is None and name is not None and dark is not None and pairs is None:
        references = None if reference is None else Path(reference).expanduser().absolute()
        trees = [given_tree(name, Path(dark).expanduser().absolute(), references)]
    else:
        raise UsageError(
            "Give either a folder such as L3F-dataset, or --name and --dark with an optional --reference, "
            "or --name and --pairs."
        )
    if exposure is not None and len(trees) > 1:
        raise UsageError(f"--exposure is for one dataset. Name one of {listed(tree.name for tree in trees)}.")
    given = Origin(
        options=options,
        reference_key=reference_key,
        dark_white=read_options({"white": dark_white}).white,
        test=tuple(map(scene_name, [test] if isinstance(test, str) else test or ())),
    )
    datasets = []
    for tree in trees:
        folder = folders.get(tree.name) or index.folder_for(tree.name, workspace)
        datasets.append(ingest_tree(tree, folder, workspace, given, exposure))
    from l3fbench.curation.campaign import warn_of_disagreements  # `read` need not load the checks

    warn_of_disagreements(datasets, workspace)
    return datasets


def load_dataset(dataset: PathLike, *, root: PathLike = ".") -> Dataset:
    """Open a dataset by name or path, with its corrections applied. See `Dataset.scenes` and `.field`."""
    return open_dataset(dataset, Workspace.at(root))
