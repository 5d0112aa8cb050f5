"""Several dark captures of one reference: finding them in folders."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path

from l3fbench.data import pairing
from l3fbench.data.discover import Capture, is_scene, list_captures, scene_name, subfolders
from l3fbench.formats.images import read_header
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.suffixes import is_array_file
from l3fbench.formats.view_names import longest_series


def _is_whole_capture(image: Path, reference: Path) -> bool:
    """Whether `image` has as many pixels as all views of `reference` together."""
    pixels = read_header(image).pixels
    if reference.is_dir():
        views = longest_series(reference)
        return pixels == len(views) * read_header(views[0]).pixels
    if is_array_file(reference):
        from l3fbench.formats.containers import array_shapes  # SciPy and h5py take long to import

        return any(prod(shape) == 3 * pixels for shape in array_shapes(reference).values())
    return pixels == read_header(reference).pixels


def _takes_in(folder: Path, reference: Capture, options: ReadOptions) -> list[Capture]:
    """The takes in a scene's folder, named after it. A folder of views has none."""
    images = longest_series(folder)
    are_views = images and (options.layout == "views" or not _is_whole_capture(images[0], reference.path))
    if are_views or not any(map(is_scene, folder.iterdir())):
        return []
    scene = scene_name(folder.name)
    return [
        take if pairing.starts_with(take.name, scene) else replace(take, name=f"{scene}_{take.name}")
        for take in list_captures(folder, options)
        if take.path != folder
    ]


def _in_folders(place: Path, references: Sequence[Capture], options: ReadOptions) -> dict[Capture, Capture]:
    """The reference of each take that lies in a folder named after that reference."""
    folders = [Capture(each, scene_name(each.name)) for each in subfolders(place)] if place.is_dir() else []
    found = {
        take: fitting[0]
        for folder, fitting in pairing.references_by_name(folders, references).items()
        if len(fitting) == 1
        for take in _takes_in(folder.path, fitting[0], options)
    }
    # Folders that each hold one image are light fields of one view.
    counts = Counter(take.path.parent for take in found)
    return {} if all(count == 1 and longest_series(folder) for folder, count in counts.items()) else found


def list_dark_captures(
    place: Path, references: Sequence[Capture], options: ReadOptions
) -> tuple[list[Capture], dict[Capture, Capture]]:
    """The captures in `place` and in its folders of takes, and each one's reference if they are takes."""
    placed = _in_folders(place, references, options)
    folders = {take.path.parent for take in placed}
    loose = list_captures(place, options) if not placed or any(map(is_scene, place.iterdir())) else []
    captures = [*(capture for capture in loose if capture.path not in folders), *placed]
    return captures, pairing.shared_references(captures, references, placed)
