"""What a release holds of each dataset: where its captures go, its manifest, and what was measured on it."""

import posixpath
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from l3fbench.alignment.manual_points import COLUMNS as POINT_COLUMNS, INSIST, dataset_points, scene_points
from l3fbench.alignment.scenes import current_alignment
from l3fbench.curation.audit import SceneAudit, scene_statistics
from l3fbench.curation.findings import Finding, without_advice
from l3fbench.curation.leakage import reference_id
from l3fbench.curation.pairs import confirmation_action
from l3fbench.data.dataset import Dataset, source_hash
from l3fbench.data.manifest import FILE_FIELDS, Change, Manifest, Scene, Source
from l3fbench.errors import L3FBenchError
from l3fbench.formats.containers import reads_other_files
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.pfm import read_pfm, write_pfm
from l3fbench.formats.reading import read_recorded
from l3fbench.formats.view_names import member_files, view_files
from l3fbench.progress import track
from l3fbench.publishing.bare_copies import bare_copy
from l3fbench.publishing.privacy import Privacy
from l3fbench.storage.workspace import Workspace, file_name

SCENES_NAME = "scenes.csv"


def dataset_place(name: str) -> str:
    """The dataset's folder, relative to the release."""
    return Workspace(Path()).dataset_folder(name).as_posix()


class Captures:
    """Copies the included scenes' captures into a release's `folder`; one that several use, only once."""

    def __init__(self, datasets: Sequence[Dataset], folder: Path, *, keep_metadata: bool) -> None:
        self._folder, self._cache = folder, Workspace(folder.parent).cache
        self._copies: dict[Source, Source] = {}
        self._whole_copies: dict[str, Path] = {}
        self._taken: set[str] = set()
        scenes = [(dataset, scene) for dataset in datasets for scene in dataset.manifest.scenes]
        # Packed files that also hold an excluded scene.
        withheld = {
            dataset.path(source)
            for dataset, scene in scenes
            for source in scene.sources
            if scene.excluded is not None and source.options.index is not None
        }
        included = [(dataset, scene) for dataset, scene in scenes if scene.excluded is None]
        for dataset, scene in track(included, "Copying captures"):
            for role, source in scene.files.items():
                if _content(source) not in self._copies:
                    path = dataset.verified_path(source)
                    stem = self._free_stem(dataset, role, scene.name if role == "dark" else scene.take_group)
                    linked = path.is_file() and reads_other_files(path)
                    whole = keep_metadata and path not in withheld and not linked
                    copy = self._copy_whole if whole else self._copy_pixels
                    self._copies[_content(source)] = copy(path, source, stem)

    def _free_stem(self, dataset: Dataset, role: str, name: str) -> Path:
        first = f"{dataset_place(dataset.name)}/{role}/{file_name(name)}"
        stems = (f"{first}{f'-{number}' * (number > 1)}" for number in count(1))
        # The release may be unpacked where case does not tell files apart.
        stem = next(stem for stem in stems if stem.lower() not in self._taken)
        self._taken.add(stem.lower())
        return self._folder / stem

    def _copy_whole(self, path: Path, source: Source, stem: Path) -> Source:
        """Copy byte for byte, but without links, owners, or the notes and previews among a folder's views."""
        content = source.sha256 if source.options.index is None else self._cache.file_hash(path)
        place = stem if path.is_dir() else Path(f"{stem}{path.suffix.lower()}")
        files = {*member_files(path), *view_files(path, source.options.key)} if path.is_dir() else {path}
        if self._whole_copies.setdefault(content, place) == place:
            for file in files:
                (place / file.relative_to(path)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, place / file.relative_to(path))
        return self._checked(path, source, self._whole_copies[content], source.options)

    def _copy_pixels(self, path: Path, source: Source, stem: Path) -> Source:
        if path.suffix.lower() != ".pfm":
            return self._checked(path, source, *bare_copy(path, source.options, stem))
        write_pfm(copy := Path(f"{stem}.pfm"), read_pfm(path))
        return Source(path=copy.relative_to(self._folder).as_posix(), sha256=self._cache.file_hash(copy))

    def _checked(self, path: Path, source: Source, copy: Path, options: ReadOptions) -> Source:
        """The copy's manifest entry. Raises unless it has the bytes of the original, or else its pixels."""
        sha256 = source_hash(copy, self._cache, options.index)
        if sha256 == source.sha256:
            options = source.options
        elif not np.array_equal(read_recorded(path, source.options), read_recorded(copy, options)):
            raise L3FBenchError(f"The copy of {path} differs from what was ingested.")
        return Source(path=copy.relative_to(self._folder).as_posix(), sha256=sha256, options=options)

    def released_scene(self, dataset: Dataset, scene: Scene) -> Scene:
        """The scene with its copies, by their paths from its manifest. An excluded scene may have none."""
        copies, home = {}, f"/{dataset_place(dataset.name)}"
        for role, source in scene.files.items():
            copy = self._copies.get(_content(source))
            path = posixpath.relpath(f"/{copy.path}", home) if copy else "excluded"
            copies[role] = (copy or source).model_copy(update={"path": path})
        return scene.model_copy(update=copies)


def _content(source: Source) -> Source:
    return source.model_copy(update={"path": ""})


@dataclass(frozen=True)
class ReleasedDataset:
    """A dataset as it is published. Nothing in it names a path outside the release, or the user."""

    manifest: Manifest
    # Its rows of scenes.csv, audit.csv, alignment.csv and manual-points.csv.
    scenes: pd.DataFrame
    findings: list[Finding]
    alignment: pd.DataFrame
    points: pd.DataFrame


def _released_manifest(dataset: Dataset, copies: Mapping[str, Scene], privacy: Privacy) -> Manifest:
    manifest = dataset.manifest
    # A confirmation names the hashes of its files, which change where metadata is removed.
    hashes = {}
    for scene in manifest.scenes:
        hashes[confirmation_action(scene).split()[-1]] = confirmation_action(copies[scene.name]).split()[-1]
        hashes[reference_id(dataset, scene)] = reference_id(dataset, copies[scene.name])

    def release_change(change: Change) -> Change:
        action = " ".join(hashes.get(word, word) for word in change.action.split(" "))
        return change.model_copy(update={"action": action, "reason": privacy.redacted(change.reason)})

    def release_scene(scene: Scene) -> Scene:
        update = {"excluded": privacy.redacted(scene.excluded)}
        if scene.planted:
            darkening = privacy.redacted(scene.planted.darkening)
            update["planted"] = scene.planted.model_copy(update={"darkening": darkening})
        return scene.model_copy(update=update)

    scenes, changes = map(release_scene, copies.values()), map(release_change, manifest.changes)
    return manifest.model_copy(update={"scenes": tuple(scenes), "changes": tuple(changes), "origin": None})


def _scene_row(dataset: Dataset, audit: SceneAudit, scene: Scene) -> dict[str, object]:
    home = dataset_place(dataset.name)
    return {
        "dataset": dataset.name,
        "scene": scene.take_group,
        "take": scene.name,
        "split": scene.split,
        "exposure": scene.exposure or dataset.manifest.exposure,
        **dict.fromkeys(FILE_FIELDS),
        **{role: posixpath.normpath(f"{home}/{source.path}") for role, source in scene.files.items()},
        **dict(zip(("rows", "columns", "height", "width"), (*scene.oriented_grid, *scene.size), strict=True)),
        **scene_statistics(audit),
        "synthetic": dataset.manifest.synthetic,
    }


def released_dataset(
    dataset: Dataset, audit: tuple[list[Finding], list[SceneAudit]], captures: Captures, privacy: Privacy
) -> ReleasedDataset:
    """Return the dataset as it is published. `audit` is the result of `audit_dataset`.

    Pairs that `align` has not measured are measured now.
    """
    (findings, examined), workspace = audit, privacy.workspace
    copies = {scene.name: captures.released_scene(dataset, scene) for scene in dataset.manifest.scenes}
    paired = [scene for scene in dataset.scenes() if scene.reference]
    keys = {scene.pair_key: copies[scene.name].pair_key for scene in paired}
    points = dataset_points(dataset, workspace.output_folder("align", dataset.name))
    point_rows = [
        (dataset.name, scene.name, *match, copies[scene.name].pair_key, own.insist)
        for scene in paired
        for own in [scene_points(points, dataset, scene, scene.pair_key)]
        for match in own.matches
    ]
    return ReleasedDataset(
        _released_manifest(dataset, copies, privacy),
        pd.DataFrame([_scene_row(dataset, each, copies[each.scene.name]) for each in examined]),
        [each._replace(message=privacy.redacted(without_advice(each.message))) for each in findings],
        current_alignment(dataset, paired, workspace).replace({"content_key": keys}),
        pd.DataFrame(point_rows, columns=[*POINT_COLUMNS, INSIST]),
    )


@dataclass(frozen=True)
class Credits:
    """What the user says about the release. It is published as given."""

    description: str | None = None
    creator: str | None = None
    url: str | None = None
    licence: str | None = None
    citation: str | None = None

    @property
    def is_complete(self) -> bool:
        """Whether it has all that Croissant requires."""
        return bool(self.creator and self.url and self.licence)
