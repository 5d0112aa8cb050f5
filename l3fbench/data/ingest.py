"""Writing a dataset's manifest from its folders, keeping the curation recorded in an earlier manifest."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import astuple, replace
from datetime import date
from functools import partial
from pathlib import Path

from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import Part, Tree, find_trees
from l3fbench.data.manifest import (
    MANIFEST_NAME,
    RECIPE_NAME,
    Change,
    Folders,
    Manifest,
    Orientation,
    Origin,
    Scene,
    Source,
    check_dataset_name,
)
from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.formats.options import DETECTED
from l3fbench.progress import log
from l3fbench.storage.atomic import folder_lock
from l3fbench.storage.records import read_record, write_record
from l3fbench.storage.workspace import Workspace
from l3fbench.wording import listed


def _manifest_path(path: Path, folder: Path, workspace: Workspace) -> str:
    """`path` as a manifest stores it: relative within the workspace, so that it can move; links kept."""
    absolute = Path(os.path.normpath(path.absolute()))
    if absolute.is_relative_to(workspace.root) or absolute.is_relative_to(folder):
        relative = Path(os.path.relpath(absolute, folder))
        if (folder.resolve() / relative).resolve() == path.resolve():
            return relative.as_posix()
    return (absolute if absolute.resolve() == path.resolve() else path.resolve()).as_posix()


def recorded_tree(dataset: Dataset) -> Tree:
    """The folders or the list from which a dataset was ingested, as they are now."""
    origin = dataset.manifest.origin
    if origin is None:
        raise L3FBenchError(
            f"{dataset.name} was not made by ingest. Make it again as it was made, "
            "or ingest its files with --name, --dark and --reference."
        )

    def place(stored: str) -> Path:
        return Path(os.path.normpath(dataset.folder / stored))

    parts = [
        Part(place(each.dark), place(each.reference) if each.reference else None, each.split)
        for each in origin.folders
    ]
    root, pairs = (None if stored is None else place(stored) for stored in (origin.root, origin.pairs))
    if pairs and pairs.is_file():
        from l3fbench.data.pairs_file import listed_tree  # listing datasets must not load pandas

        return listed_tree(dataset.name, pairs)
    with suppress(L3FBenchError):  # a tree that has lost a folder shows as missing files
        found = find_trees(root) if root and root.is_dir() else []
        for tree in found:
            if set(tree.parts) & set(parts) or not (tree.l3f_tree or tree.parts[0].dark.is_file()):
                return replace(tree, name=dataset.name)
    return Tree(dataset.name, tuple(parts), l3f_tree=origin.l3f_tree, root=root, pairs=pairs)


def _split_by_names(scenes: list[Scene], names: Sequence[str]) -> tuple[list[Scene], tuple[str, ...]]:
    """Make the named scenes the test split, with all their takes. Also returns the names of those."""
    groups = {name: scene.take_group for scene in scenes for name in (scene.take_group, scene.name)}
    takes: dict[str | None, list[str]] = defaultdict(list)
    for scene in scenes:
        takes[scene.take_group].append(scene.name)
    test = tuple(dict.fromkeys(take for name in names for take in takes[groups.get(name)] or [name]))
    splits = ["test" if each.name in test else "val" if each.split == "val" else "train" for each in scenes]
    return [each.model_copy(update={"split": to}) for each, to in zip(scenes, splits, strict=True)], test


def _hashes(scene: Scene) -> tuple[str, str | None]:
    return scene.dark.sha256, scene.reference.sha256 if scene.reference else None


def _keep_manual_pairing(scenes: list[Scene], previous: Manifest) -> list[Scene]:
    """Reapply the user's swaps of dark files, if the same references still share the same dark files."""

    swapped = {name for change in previous.changes if change.action == "pair" for name in change.scenes}
    counts = Counter(source.sha256 for scene in previous.scenes for source in scene.sources)
    # Files that `pair` moved keep their partners under any name. Renaming others may be a repair by hand.
    followed = {
        source.sha256
        for scene in previous.scenes
        for source in scene.sources
        if scene.name in swapped and counts[source.sha256] == 1
    }

    def file(source: Source | None) -> tuple[str, str] | None:
        return ("" if source.sha256 in followed else source.path, source.sha256) if source else None

    def slot(scene: Scene) -> object:
        return file(scene.reference), scene.take_of and scene.name

    before = {slot(scene): file(scene.dark) for scene in previous.scenes if scene.reference}
    known = [scene for scene in scenes if slot(scene) in before]
    darks = {file(scene.dark): {"dark": scene.dark, "exposure": scene.exposure} for scene in known}
    if darks.keys() != {before[slot(scene)] for scene in known}:
        return scenes
    return [each.model_copy(update=darks[before[slot(each)]]) if each in known else each for each in scenes]


def _earlier_scenes(scenes: Sequence[Scene], previous: Sequence[Scene]) -> dict[str, Scene]:
    """By its present name, the earlier record of each scene that has one. No record is given twice.

    Content comes first: files may have been renamed, or renumbered into each other's names.
    """
    # Each likeness, and whether it counts only if no other scene shares it.
    likenesses: tuple[tuple[Callable[[Scene], Hashable], bool], ...] = (
        (lambda scene: (scene.name, _hashes(scene)), False),
        (_hashes, False),
        (lambda scene: scene.reference and scene.reference.sha256, True),
        (lambda scene: scene.dark.sha256, True),
        (lambda scene: scene.name, False),
    )
    found: dict[str, Scene] = {}
    for likeness, only_if_unique in likenesses:
        taken = {old.name for old in found.values()}
        free: dict[Hashable, list[Scene]] = defaultdict(list)
        for old in previous:
            if old.name not in taken:
                free[likeness(old)].append(old)
        waiting = [scene for scene in scenes if scene.name not in found]
        counts = Counter(map(likeness, waiting))
        for scene in waiting:
            key = likeness(scene)
            if key and free[key] and (not only_if_unique or counts[key] == len(free[key]) == 1):
                found[scene.name] = free[key].pop(0)
    return found


def _followed_test(
    scenes: list[Scene], previous: Manifest | None, earlier: dict[str, Scene], *, same_folders: bool
) -> list[str] | None:
    """Return the present names of the scenes that an earlier --test named."""
    test = previous.origin.test if previous and previous.origin else None
    if previous is None or test is None or not (earlier or same_folders):
        return None
    now = {old.name: name for name, old in earlier.items()}
    lost = [old.name for old in previous.scenes if old.name in test and old.name not in now]
    if lost and (added := [scene.name for scene in scenes if scene.name not in earlier]):
        raise L3FBenchError(
            f"The test scenes {listed(lost)} of {previous.name} are gone, and {listed(added)} are new. "
            "They may be the same scenes, so name all the test scenes again with --test."
        )
    # An absent scene stays listed, so that it is a test scene again when its files return.
    return [now.get(name, name) for name in test if name in now or name not in earlier]


def _keep_curation(
    scenes: list[Scene], previous: Manifest, earlier: dict[str, Scene]
) -> tuple[list[Scene], list[Change]]:
    """The scenes with their earlier exclusions, splits and corrections, and log entries for what changed."""
    merged = []
    differences: dict[str, list[str]] = {"added": [], "changed": []}
    for scene in scenes:
        old = earlier.get(scene.name)
        if old is None:
            differences["added"].append(scene.name)
            merged.append(scene)
            continue
        update: dict[str, object] = {"excluded": old.excluded, "orientation": old.orientation}
        if (old.dark.options.axes, scene.dark.options.axes) == (None, "vuhwc"):
            # The reader now swaps the view axes, so a correction must not swap them again.
            update["orientation"] = old.orientation.model_copy(update={"transpose": False})
        if previous.origin is None or previous.origin.assigned_split(old.name) == scene.split:
            update["split"] = old.split
        if _hashes(old) == _hashes(scene):
            update |= {"planted": old.planted, "disparity": scene.disparity or old.disparity}
        else:
            differences["changed"].append(scene.name)
        if old.orientation != Orientation() and old.disparity is None:
            update["disparity"] = None  # it does not hold for the corrected axes
        merged.append(scene.model_copy(update=update))
    present = {old.name for old in earlier.values()}
    differences["removed"] = [old.name for old in previous.scenes if old.name not in present]
    differences |= {f"renamed from {old.name}": [name] for name, old in earlier.items() if old.name != name}
    if len(differences["added"]) == len(scenes) and (previous.changes or previous.origin is None):
        raise L3FBenchError(
            f"A dataset named {previous.name} exists, with other scenes and a record that would be lost. "
            f"Choose another --name, or delete its {MANIFEST_NAME}."
        )
    # All takes of a reference have one split, and newly added takes follow the earlier ones.
    splits = {each.take_group: each.split for each in sorted(merged, key=lambda each: each.name in earlier)}
    today = date.today().isoformat()
    return [scene.model_copy(update={"split": splits[scene.take_group]}) for scene in merged], [
        Change(date=today, action="ingest", scenes=tuple(names), reason=f"files {what}")
        for what, names in differences.items()
        if names
    ]


def _renamed_log(previous: Manifest, earlier: dict[str, Scene]) -> list[Change]:
    """Return the log of changes with each scene's present name, so that confirmations follow their scenes."""
    now = {old.name: name for name, old in earlier.items()}
    # A scene that is gone must not pass its entries on to the one that took its name.
    now = {name: f"{name} (removed)" for name in earlier} | now
    return [
        change.model_copy(update={"scenes": tuple(now.get(name, name) for name in change.scenes)})
        for change in previous.changes
    ]


def _existing_manifest(folder: Path) -> Manifest | None:
    return read_record(folder / MANIFEST_NAME, Manifest) if (folder / MANIFEST_NAME).exists() else None


def ingest_tree(
    tree: Tree, folder: Path, workspace: Workspace, given: Origin, exposure: float | None = None
) -> Dataset:
    """Read every file of `tree`, and only then write `folder`'s manifest.

    The options that `given` leaves unset keep their values from the previous ingest.
    """
    from l3fbench.data.scan import TreeScan  # listing datasets must not load OpenCV

    stored_path = partial(_manifest_path, folder=folder, workspace=workspace)
    previous = _existing_manifest(folder)
    if previous is None or previous.name != tree.name:
        check_dataset_name(tree.name)
    earlier = (previous and previous.origin) or Origin()
    folders = tuple(
        Folders(dark=stored_path(dark), reference=stored_path(reference) if reference else None, split=split)
        for dark, reference, split in map(astuple, tree.parts)
    )
    # Earlier read options apply only to the same folders.
    known = earlier if set(earlier.folders) & set(folders) else Origin()
    origin = Origin(
        folders=folders,
        root=stored_path(tree.root) if tree.root else None,
        l3f_tree=tree.l3f_tree,
        options=known.options if given.options == DETECTED else given.options,
        reference_key=given.reference_key or known.reference_key,
        dark_white=given.dark_white or known.dark_white,
        pairs=stored_path(tree.pairs) if tree.pairs else None,
        automatic=given.automatic or known.automatic,
    )
    scenes = TreeScan(tree, origin, workspace.cache, stored_path).scenes()
    names = dict.fromkeys(name for scene in scenes for name in (scene.take_group, scene.name))
    own_names = {scene.paper_name: scene.name for scene in scenes if scene.paper_name not in names}
    asked = [own_names.get(name, name) for name in given.test or ()]
    if unknown := [name for name in asked if name not in names]:
        raise unknown_choice("scene in --test", unknown[0], names)
    with folder_lock(folder):
        previous = _existing_manifest(folder)  # another command may have curated it meanwhile
        scenes = _keep_manual_pairing(scenes, previous) if previous else scenes
        before = previous.scenes if previous else ()
        if given.automatic and not set(map(_hashes, before)) <= set(map(_hashes, scenes)):
            raise L3FBenchError(
                f"This would change existing pairs of {tree.name}. Run `l3fbench ingest` to accept that."
            )
        records = _earlier_scenes(scenes, before)
        named = asked or _followed_test(scenes, previous, records, same_folders=bool(known.folders))
        scenes, test = (scenes, None) if named is None else _split_by_names(scenes, named)
        origin = origin.with_splits(scenes, test)
        scenes, differences = _keep_curation(scenes, previous, records) if previous else (scenes, [])
        # `synth` and the demo leave a recipe in the folders that they write.
        above = {each for part in tree.parts for each in part.dark.parents}
        generated = any(each.parent == workspace.datasets and (each / RECIPE_NAME).exists() for each in above)
        exposure = exposure or (previous and previous.exposure) or tree.exposure
        manifest = Manifest(
            name=tree.name,
            synthetic=bool(previous and previous.synthetic) or generated,
            demo=bool(previous and previous.demo),
            exposure=exposure or l3f.LEVELS.get(tree.name.upper()),
            scenes=tuple(scenes),
            changes=(*(_renamed_log(previous, records) if previous else ()), *differences),
            origin=origin,
        )
        manifest = manifest.model_copy(update={"published_as": l3f.published_as(manifest)})
        write_record(folder / MANIFEST_NAME, manifest)
    if advice := l3f.unpublished_advice(manifest):
        log.info(advice)
    for change in differences:
        log.info(f"{tree.name}: {change.reason} for {', '.join(change.scenes)}.")
    return Dataset(folder.resolve(), manifest, workspace.cache)
