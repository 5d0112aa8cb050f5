"""The check that keeps every output away from the captures that a manifest lists."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import MANIFEST_NAME
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.storage.workspace import Workspace


def _identity(path: Path) -> tuple[int, int] | None:
    """Return the file's device and inode, which links and other spellings share; None if absent."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _nearby_datasets(folders: Iterable[Path], workspace: Workspace) -> Iterator[Dataset]:
    """The ingested datasets that are in these folders, or in their datasets/."""
    for folder in dict.fromkeys(folders):
        manifests = [folder / MANIFEST_NAME]
        with suppress(OSError):
            manifests += Workspace(folder).datasets.glob(f"*/{MANIFEST_NAME}")
        for manifest in manifests:
            with suppress(L3FBenchError):  # absent, or another program's
                yield Dataset.load(manifest.parent, workspace.cache)


def _capture_places(dataset: Dataset, *, with_views: bool, with_folders: bool) -> set[Path]:
    """The dataset's files, its folders of views, and the folders in which its scenes lie."""
    captures = {
        dataset.folder / each.path for scene in dataset.manifest.scenes for each in scene.files.values()
    }
    if (origin := dataset.manifest.origin) and not origin.pairs:
        stored = [path for part in origin.folders for path in (part.dark, part.reference) if path]
        folders = {dataset.folder / path for path in stored}
    else:
        folders = {capture.parent for capture in captures}
    # A view may be a link to a file that lies elsewhere.
    views = {view for capture in captures if with_views for view in capture.glob("*")}
    return captures | views | (folders if with_folders else set())


def require_outside_captures(
    path: Path, workspace: Workspace, datasets: Iterable[Dataset] = (), *, may_add_scene: bool = False
) -> None:
    """Raise if writing the file or folder `path` would replace a dataset's capture, or add to its folders.

    It knows `datasets`, those of `workspace`, and those of any workspace in which `path` lies.
    `may_add_scene` allows a new file beside the captures.
    """
    path = path.absolute()
    ways = (path.resolve(), path.parent.resolve() / path.name)
    enclosing = [place for way in ways for place in (way, *way.parents)]
    touched = set(map(_identity, enclosing)) - {None}
    own_folders = (workspace.datasets, workspace.baselines, workspace.reports)
    if any(ways[0].is_relative_to(folder) for folder in own_folders):
        # A workspace may itself lie in a folder of captures.
        touched -= set(map(_identity, (workspace.root, *workspace.root.parents)))
    for dataset in (*datasets, *_nearby_datasets([workspace.root, *path.parents, *enclosing], workspace)):
        places = _capture_places(dataset, with_views=path.is_file(), with_folders=not may_add_scene)
        if touched & set(map(_identity, places)):
            raise UsageError(
                f"{path} is among the captures of the dataset {dataset.name}, which must stay as they were "
                "ingested. Name another output."
            )
