"""What a release holds of each dataset: where its captures go, its manifest, and what was measured on it."""

import posixpath
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pandas as pd

from l3fbench.alignment.manual_points import COLUMNS as POINT_COLUMNS
from l3fbench.alignment.manual_points import INSIST, dataset_points, scene_points
from l3fbench.alignment.scenes import current_alignment
from l3fbench.curation.audit import SceneAudit, scene_statistics
from l3fbench.curation.findings import Finding, without_advice
from l3fbench.data.dataset import Dataset, source_hash
from l3fbench.data.manifest import FILE_FIELDS, Manifest, Scene, Source
from l3fbench.errors import L3FBenchError
from l3fbench.formats.view_names import member_files, view_files
from l3fbench.progress import track
from l3fbench.publishing.privacy import Privacy
from l3fbench.storage.cache import Cache
from l3fbench.storage.workspace import Workspace, file_name

SCENES_NAME = "scenes.csv"


def dataset_place(name: str) -> str:
    """The dataset's folder, relative to the release."""
    return Workspace(Path()).dataset_folder(name).as_posix()


@dataclass(frozen=True)
class _Capture:
    path: Path
    source: Source

    @property
    def files(self) -> list[Path]:
        """The capture's files. Those of a folder are its views, without notes or previews."""
        if not self.path.is_dir():
            return [self.path]
        return sorted({*member_files(self.path), *view_files(self.path, self.source.options.key)})


class Captures:
    """Where each capture lies in the release. A capture that several scenes use is stored once."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        self._places: dict[str, str] = {}
        self._taken: set[str] = set()
        self._shipped: dict[str, _Capture] = {}
        for dataset in datasets:
            for scene in dataset.scenes():
                for role, source in scene.files.items():
                    place = self.place(dataset, scene, role)
                    self._shipped.setdefault(place, _Capture(dataset.path(source), source))

    def place(self, dataset: Dataset, scene: Scene, role: str) -> str:
        """The path relative to the release. An excluded scene's capture has one too, but is not copied."""
        source = scene.files[role]
        path, packed = dataset.path(source), source.options.index is not None
        content = dataset.cache.file_hash(path) if packed and path.is_file() else source.sha256
        if content not in self._places:
            name = scene.split if packed else scene.name if role == "dark" else scene.take_group
            stem = f"{dataset_place(dataset.name)}/{role}/{file_name(name)}"
            suffix = "" if source.options.layout == "views" or path.is_dir() else Path(source.path).suffix
            places = (f"{stem}{f'-{number}' * (number > 1)}{suffix.lower()}" for number in count(1))
            # The release may be unpacked where case does not tell files apart.
            self._places[content] = next(place for place in places if place.lower() not in self._taken)
            self._taken.add(self._places[content].lower())
        return self._places[content]

    @property
    def files(self) -> list[Path]:
        """The files that are copied, where they lie now."""
        return [file for capture in self._shipped.values() for file in capture.files]

    def copy_to(self, folder: Path, cache: Cache) -> None:
        """Copy the captures into the release's `folder`, without links, owners or extended attributes."""
        for place, capture in track(list(self._shipped.items()), "Copying captures"):
            for file in capture.files:
                copy = folder / place / file.relative_to(capture.path)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
            if source_hash(folder / place, cache, capture.source.options.index) != capture.source.sha256:
                raise L3FBenchError(f"The copy of {capture.path} differs from what was ingested. Try again.")


@dataclass(frozen=True)
class ReleasedDataset:
    """A dataset as it is published. Nothing in it names a path outside the release, or the user."""

    manifest: Manifest
    # Its rows of scenes.csv, audit.csv, alignment.csv and manual-points.csv.
    scenes: pd.DataFrame
    findings: list[Finding]
    alignment: pd.DataFrame
    points: pd.DataFrame


def _released_manifest(dataset: Dataset, captures: Captures, privacy: Privacy) -> Manifest:
    def release_scene(scene: Scene) -> Scene:
        home = f"/{dataset_place(dataset.name)}"
        update: dict[str, object] = {
            role: source.model_copy(
                update={"path": posixpath.relpath(f"/{captures.place(dataset, scene, role)}", home)}
            )
            for role, source in scene.files.items()
        }
        if scene.excluded:
            update["excluded"] = privacy.redacted(scene.excluded)
        if scene.planted:
            darkening = privacy.redacted_json(scene.planted.darkening)
            update["planted"] = scene.planted.model_copy(update={"darkening": darkening})
        return scene.model_copy(update=update)

    manifest = dataset.manifest
    changes = [each.model_copy(update={"reason": privacy.redacted(each.reason)}) for each in manifest.changes]
    return manifest.model_copy(
        update={
            "scenes": tuple(map(release_scene, manifest.scenes)),
            "changes": tuple(changes),
            "origin": None,
        }
    )


def _scene_row(dataset: Dataset, audit: SceneAudit, captures: Captures) -> dict[str, object]:
    scene = audit.scene
    return {
        "dataset": dataset.name,
        "scene": scene.take_group,
        "take": scene.name,
        "split": scene.split,
        "exposure": scene.exposure or dataset.manifest.exposure,
        **dict.fromkeys(FILE_FIELDS),
        **{role: captures.place(dataset, scene, role) for role in scene.files},
        **dict(zip(("rows", "columns", "height", "width"), (*scene.oriented_grid, *scene.size), strict=True)),
        **scene_statistics(audit),
        "synthetic": dataset.manifest.synthetic,
    }


def released_dataset(
    dataset: Dataset,
    audit: tuple[list[Finding], list[SceneAudit]],
    captures: Captures,
    privacy: Privacy,
    workspace: Workspace,
) -> ReleasedDataset:
    """Return the dataset as it is published. `audit` is the result of `audit_dataset`.

    Pairs that `align` has not measured are measured now.
    """
    findings, examined = audit
    paired = [scene for scene in dataset.scenes() if scene.reference]
    points = dataset_points(dataset, workspace.alignment_folder(dataset.name))
    point_rows = [
        (dataset.name, scene.name, *match, scene.pair_key, own.insist)
        for scene in paired
        for own in [scene_points(points, dataset, scene, scene.pair_key)]
        for match in own.matches
    ]
    return ReleasedDataset(
        _released_manifest(dataset, captures, privacy),
        pd.DataFrame([_scene_row(dataset, each, captures) for each in examined]),
        [each._replace(message=privacy.redacted(without_advice(each.message))) for each in findings],
        current_alignment(dataset, paired, workspace),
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
