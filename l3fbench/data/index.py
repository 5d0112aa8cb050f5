"""Listing and opening a workspace's datasets, and keeping their manifests in sync with their folders.

A recognised folder is ingested when it is first opened.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from natsort import natsorted

from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import PAIRS_ADVICE, Tree, find_trees, scene_paths, subfolders
from l3fbench.data.ingest import ingest_tree, recorded_tree
from l3fbench.data.manifest import MANIFEST_NAME, RECIPE_NAME, Origin
from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.formats.options import UndecidedError
from l3fbench.progress import log
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.wording import listed

# A broken folder is stored as its error, which is raised only when that dataset is opened.
Entry = Dataset | Tree | L3FBenchError

_HOW_TO_ADD = (
    "Put L3F-dataset, NAME/{train,test}/{low,gt} or NAME/{train,test}.mat under datasets/, "
    "or run `l3fbench ingest --name NAME --dark DIR --reference DIR`. " + PAIRS_ADVICE
)


def sync_manifest(dataset: Dataset, workspace: Workspace) -> Dataset:
    """The dataset with new scenes ingested, if it was found automatically and no existing pair changes.

    Any other difference logs a warning and leaves the manifest unchanged, so that `audit` can still run.
    """
    origin = dataset.manifest.origin
    if origin is None:
        return dataset
    tree = recorded_tree(dataset) if origin.pairs is None else Tree(dataset.name, ())
    # The folders that each hold the takes of one scene.
    parents = {Path(os.path.normpath(dataset.folder / s.dark.path)).parent for s in dataset.manifest.scenes}
    darks = {part.dark for part in tree.parts}
    take_folders = sorted(folder for folder in parents if folder.parent in darks)
    present = []
    for place in [place for part in tree.parts for place in part.places] + take_folders:
        with suppress(L3FBenchError):  # a folder that is gone shows as missing files
            present += scene_paths(place, origin.options)
    sources = [(scene, source) for scene in dataset.manifest.scenes for source in scene.sources]
    known = {dataset.path(source) for _, source in sources} | {each.resolve() for each in take_folders}
    added = [path for path in dict.fromkeys(present) if path.resolve() not in known]
    needed = (dataset.path(source) for scene, source in sources if not scene.excluded)
    missing = [path for path in needed if not path.exists()]
    advice = f"`{dataset.ingest_command}` brings the manifest up to date."
    if missing:
        log.warning(f"Files of {dataset.name} are missing: {listed(missing, most=5)}. {advice}")
    elif added and origin.automatic:
        try:
            return ingest_tree(tree, dataset.folder, workspace, Origin(automatic=True))
        except L3FBenchError as error:
            advice = str(error)
    if added:
        log.warning(
            f"{dataset.name} leaves out files added since it was ingested: {listed(added, most=5)}. {advice}"
        )
    return dataset


def _is_made_from(dataset: Dataset, tree: Tree) -> bool:
    """Whether `dataset` was ingested from `tree`. Under another name, it must cover every split."""
    darks = [dataset.folder / scene.dark.path for scene in dataset.manifest.scenes]
    places = {place.resolve() for dark in darks for place in (dark, dark.parent, dark.parent.parent)}
    return (any if dataset.name == tree.name else all)(part.dark.resolve() in places for part in tree.parts)


@dataclass
class DatasetIndex:
    """The contents of datasets/ by name, found without decoding anything."""

    entries: dict[str, Entry] = field(default_factory=dict)
    ingested: list[Dataset] = field(default_factory=list)

    @classmethod
    def of(cls, workspace: Workspace) -> "DatasetIndex":
        index = cls()
        folders = subfolders(workspace.datasets) if workspace.datasets.is_dir() else []
        trees: list[tuple[Path, Tree]] = []
        broken: dict[str, Entry] = {}
        for folder in folders:
            try:
                if (folder / MANIFEST_NAME).exists():
                    index._add(Dataset.load(folder, workspace.cache))
                elif not (folder / RECIPE_NAME).exists():  # an interrupted demo is not real data
                    trees += [(folder, tree) for tree in find_trees(folder)]
            except PermissionError:  # such as lost+found
                continue
            except L3FBenchError as error:
                broken[folder.name] = error
        # A folder with the dataset's own name takes precedence over a level of L3F-dataset.
        for _, tree in sorted(trees, key=lambda found: found[0].name != found[1].name):
            if index.dataset_of_tree(tree) is None:
                index.entries.setdefault(tree.name, tree)
        for name, fault in broken.items():
            if not index._is_ingested_elsewhere(workspace.datasets / name):
                index.entries[name] = fault
        return index

    def _add(self, dataset: Dataset) -> None:
        duplicate = next((other for other in self.ingested if other.name == dataset.name), None)
        self.ingested.append(dataset)
        self.entries[dataset.name] = dataset
        if duplicate is not None and duplicate.folder != dataset.folder:
            self.entries[dataset.name] = L3FBenchError(
                f"{duplicate.folder} and {dataset.folder} are both named {dataset.name}; results would mix. "
                f'Change "name" in one {MANIFEST_NAME}.'
            )

    def _is_ingested_elsewhere(self, folder: Path) -> bool:
        """Whether a manifest in another folder already describes this folder's files."""
        darks = (each.path(scene.dark) for each in self.ingested for scene in each.manifest.scenes[:1])
        described = any(dark.is_relative_to(folder.resolve()) for dark in darks)
        return described and not (folder / MANIFEST_NAME).exists()

    def dataset_of_tree(self, tree: Tree) -> Dataset | None:
        """The dataset that was ingested from `tree`, if any."""
        made = [dataset for dataset in self.ingested if _is_made_from(dataset, tree)]
        return next((dataset for dataset in made if dataset.name == tree.name), made[0] if made else None)

    def find_entry(self, name: str) -> Entry | None:
        """The entry of that name, ignoring case if that is unambiguous."""
        alike = [entry for known, entry in self.entries.items() if known.lower() == name.lower()]
        return self.entries.get(name, alike[0] if len(alike) == 1 else None)

    def folder_for(self, name: str, workspace: Workspace) -> Path:
        """Where the manifest of that name is, or will be."""
        existing = next((dataset.folder for dataset in self.ingested if dataset.name == name), None)
        folder = existing or workspace.dataset_folder(name)
        # The user's link or read-only folder stays untouched.
        if not existing and (folder.is_symlink() or (folder.exists() and not os.access(folder, os.W_OK))):
            folder = folder.with_name(f"{folder.name}.manifest")
        for other in self.ingested:
            if other.folder == folder.resolve() and other.name != name:
                raise L3FBenchError(f"{folder} holds the dataset {other.name}. Choose another --name.")
        return folder


def _absolute_path(text: PathLike, workspace: Workspace) -> Path:
    """An absolute path that keeps symlinks. `datasets/...` means the workspace's, from any directory."""
    path = Path(text).expanduser()
    is_ours = path.parts[:1] == (workspace.datasets.name,) or not path.exists()
    chosen = workspace.root / path if is_ours and (workspace.root / path).parent.exists() else path.absolute()
    absolute = Path(os.path.normpath(chosen))
    return absolute if absolute.resolve() == chosen.resolve() else chosen.resolve()


def find_entries(name_or_path: PathLike, index: DatasetIndex, workspace: Workspace) -> list[Entry]:
    """The entries that a name or path refers to; several for a tree such as L3F-dataset."""
    text = str(name_or_path)
    if (entry := index.find_entry(text)) is not None:
        return [entry]
    path = _absolute_path(text, workspace)
    if not path.exists() and text and (workspace.datasets / text).is_dir():
        path = workspace.datasets / text
    path = path.parent if path.name == MANIFEST_NAME else path
    inside = path.is_relative_to(workspace.datasets)
    if (path / MANIFEST_NAME).exists():
        dataset = Dataset.load(path, workspace.cache)
        return [index.entries.get(dataset.name, dataset) if path.parent == workspace.datasets else dataset]
    if path.parent == workspace.datasets and (entry := index.find_entry(path.name)) is not None:
        return [entry]
    if path.is_dir():
        if trees := find_trees(path):
            return list(trees)
    elif not path.exists():
        # No folder is called L3F-100, but users write the level as if one were.
        around = find_trees(path.parent) if path.parent.is_dir() and path.parent != workspace.root else []
        levels: list[Entry] = [tree for tree in around if tree.name.lower() == path.name.lower()]
        if levels:
            return levels[:1]
        if not index.entries:
            raise UsageError(f"There is no dataset '{text}', nor any in {workspace.datasets}. {_HOW_TO_ADD}")
        raise unknown_choice("dataset", path.name if inside else text, index.entries)
    raise L3FBenchError(f"{path} is not a dataset that l3fbench recognises. {_HOW_TO_ADD}")


def _open_entry(entry: Entry, index: DatasetIndex, workspace: Workspace) -> Dataset:
    if isinstance(entry, L3FBenchError):
        raise entry
    if isinstance(entry, Dataset):
        return sync_manifest(entry, workspace)
    if (dataset := index.dataset_of_tree(entry)) is not None:
        return sync_manifest(dataset, workspace)
    other, dark = index.entries.get(entry.name), entry.parts[0].dark
    if other is not None and not (isinstance(other, Tree) and other.parts[0].dark.samefile(dark)):
        raise L3FBenchError(
            f"The workspace has another dataset named {entry.name}. "
            "Ingest this one first, with `l3fbench ingest FOLDER --name NAME`."
        )
    folder = index.folder_for(entry.name, workspace)
    try:
        dataset = ingest_tree(entry, folder, workspace, Origin(automatic=True))
    except UndecidedError as error:
        raise UndecidedError(f"{error}\n(`l3fbench ingest` takes these options for {entry.name}.)") from None
    log.info(f"Ingested {dataset.name}: {dataset.split_sizes}.")
    return dataset


def open_dataset(name_or_path: PathLike, workspace: Workspace) -> Dataset:
    """The dataset of that name or in that folder, ingested now if it is a recognised tree."""
    index = DatasetIndex.of(workspace)
    entries = find_entries(name_or_path, index, workspace)
    if len(entries) > 1:
        names = ", ".join(entry.name for entry in entries if isinstance(entry, Tree))
        raise UsageError(f"{name_or_path} holds several datasets. Name one: {names}.")
    return _open_entry(entries[0], index, workspace)


def open_datasets(names: PathLike | Sequence[PathLike], workspace: Workspace) -> list[Dataset]:
    """One dataset or several, in order, each once."""
    if not names:
        raise UsageError("Name at least one dataset.")
    opened = (open_dataset(name, workspace) for name in ([names] if isinstance(names, str | Path) else names))
    return list({dataset.folder: dataset for dataset in opened}.values())


def workspace_datasets(workspace: Workspace) -> list[Dataset]:
    """Every dataset under datasets/, ingesting those that are new."""
    index = DatasetIndex.of(workspace)
    return [_open_entry(index.entries[name], index, workspace) for name in natsorted(index.entries)]


def dataset_names(workspace: Workspace) -> list[str]:
    """The names of `workspace_datasets`, without reading an image."""
    return natsorted(DatasetIndex.of(workspace).entries)


def datasets_to_score(names: Sequence[str], workspace: Workspace) -> list[Dataset]:
    """The named datasets, or else all that have test scenes. The demo's count only if there is no other."""
    if names:
        found = open_datasets(names, workspace)
    else:
        present = [dataset for dataset in workspace_datasets(workspace) if dataset.scenes("test")]
        found = [dataset for dataset in present if not dataset.manifest.demo] or present
    if not found:
        raise L3FBenchError(
            f"{workspace.datasets} holds no dataset with test scenes. Place L3F-dataset there, add your own "
            "with `l3fbench ingest`, or try `l3fbench demo`."
        )
    for dataset in found:
        if duplicates := [other for other in found if other.name == dataset.name and other is not dataset]:
            raise UsageError(f"{dataset.folder} and {duplicates[0].folder} are both named {dataset.name}.")
    return found
