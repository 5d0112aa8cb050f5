"""Several dark captures of one reference: finding them in folders, and keeping them together."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path

from l3fbench.data import pairing
from l3fbench.data.discover import Capture, holds_scenes, list_captures, scene_name, subfolders
from l3fbench.data.manifest import Scene
from l3fbench.formats.images import read_header
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.suffixes import is_array_file
from l3fbench.formats.view_names import numbered_series


def _main_series(folder: Path) -> list[Path]:
    return max([[], *numbered_series(folder).values()], key=len)


def _is_whole_capture(image: Path, reference: Path) -> bool:
    """Whether `image` has as many pixels as all views of `reference` together."""
    pixels = read_header(image).pixels
    if reference.is_dir():
        views = _main_series(reference)
        return pixels == len(views) * read_header(views[0]).pixels
    if is_array_file(reference):
        from l3fbench.formats.containers import array_shapes  # SciPy and h5py take long to import

        return any(prod(shape) == 3 * pixels for shape in array_shapes(reference).values())
    return pixels == read_header(reference).pixels


def _takes_in(folder: Path, reference: Capture, options: ReadOptions) -> list[Capture]:
    """The takes in a scene's folder, named after it. A folder of views has none."""
    images = _main_series(folder)
    if not holds_scenes(folder) or (
        images and (options.layout == "views" or not _is_whole_capture(images[0], reference.path))
    ):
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
    return {} if all(count == 1 and _main_series(folder) for folder, count in counts.items()) else found


def list_dark_captures(
    place: Path, references: Sequence[Capture], options: ReadOptions
) -> tuple[list[Capture], dict[Capture, Capture]]:
    """The captures in `place` and in its folders of takes, and each one's reference if they are takes."""
    placed = _in_folders(place, references, options)
    folders = {take.path.parent for take in placed}
    loose = list_captures(place, options) if not placed or holds_scenes(place) else []
    captures = [*(capture for capture in loose if capture.path not in folders), *placed]
    return captures, pairing.shared_references(captures, references, placed)


def with_unique_groups(scenes: Sequence[Scene]) -> list[Scene]:
    """Make the names of references unique across splits, by prefixing the split to a repeated one."""
    taken = {scene.name for scene in scenes if scene.take_of is None}
    names = {}
    for scene in sorted(scenes, key=lambda scene: scene.split != "test"):
        if scene.take_of is not None and scene.reference not in names:
            name = scene.take_of
            while name in taken:
                name = f"{scene.split}-{name}"
            taken.add(name)
            names[scene.reference] = name
    return [
        scene.model_copy(update={"take_of": names[scene.reference]}) if scene.take_of else scene
        for scene in scenes
    ]


def unify_take_splits(scenes: Sequence[Scene], added: Collection[str]) -> list[Scene]:
    """Put all takes of a reference in one split. Newly `added` takes follow the earlier ones."""
    splits = {
        scene.take_group: scene.split for scene in sorted(scenes, key=lambda scene: scene.name not in added)
    }
    return [scene.model_copy(update={"split": splits[scene.take_group]}) for scene in scenes]
