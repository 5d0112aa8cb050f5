"""`release` writes datasets or results as a self-contained folder, and `verify` checks a copy of it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from l3fbench.alignment.manual_points import KEPT_NAME, write_points
from l3fbench.alignment.table import TABLE_NAME
from l3fbench.curation.audit import audit_dataset
from l3fbench.curation.campaign import campaign_findings
from l3fbench.curation.findings import FINDING_COLUMNS, FINDINGS_NAME, Finding
from l3fbench.data.captures import require_outside_captures
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import open_datasets
from l3fbench.data.manifest import MANIFEST_NAME
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.progress import log
from l3fbench.publishing.checksums import Verification, verify_checksums, write_checksums
from l3fbench.publishing.contents import (
    SCENES_NAME,
    Captures,
    Credits,
    ReleasedDataset,
    dataset_place,
    released_dataset,
)
from l3fbench.publishing.croissant import CROISSANT_NAME, croissant
from l3fbench.publishing.datasheet import DATASHEET_NAME, datasheet, summary
from l3fbench.publishing.privacy import Privacy
from l3fbench.storage.atomic import atomic_folder, write_text
from l3fbench.storage.records import write_record
from l3fbench.storage.tables import write_csv
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.wording import listed


def _text_or_file(option: str, given: PathLike | None) -> str | None:
    if given is None:
        return None
    text, path = str(given).strip(), os.path.expanduser(given)  # noqa: PTH111
    # Unlike Path, os.path takes text that is too long for a file's name.
    if os.path.isfile(path):  # noqa: PTH113
        return Path(path).read_text("utf-8-sig", "replace").strip()
    if isinstance(given, Path) or (
        text.endswith((".bib", ".txt", ".md", ".cff")) and " " not in text and "://" not in text
    ):
        raise UsageError(f"{option} names the file {given}, which does not exist.")
    return text


def _require_new_folder(folder: Path, datasets: Sequence[Dataset], workspace: Workspace) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir()) or folder == Path.cwd()):
        raise UsageError(f"{folder} is in use, and a release replaces nothing. Name a new folder.")
    if folder.is_relative_to(workspace.datasets.resolve()):
        raise UsageError(
            f"{folder} would be taken for a dataset. Name a folder outside {workspace.datasets}."
        )
    require_outside_captures(folder, workspace, datasets)


def _require_releasable(datasets: Sequence[Dataset]) -> None:
    places: dict[str, Dataset] = {}
    for place, dataset in enumerate(datasets):
        if not dataset.scenes():
            raise L3FBenchError(f"Every scene of {dataset.name} is excluded, so there is nothing to release.")
        if (other := places.setdefault(dataset_place(dataset.name).lower(), dataset)) is not dataset:
            raise UsageError(f"{other.folder} and {dataset.folder} have one name. Release them apart.")
        _refuse(dataset, "its splits disagree", campaign_findings(dataset, datasets[place + 1 :]))


def _refuse(dataset: Dataset, why: str, findings: Sequence[Finding]) -> None:
    if findings:
        lines = listed((f"{each.scene}: {each.message}" for each in findings), separator="\n  ")
        raise L3FBenchError(f"{dataset.name} cannot be released, because {why}:\n  {lines}")


def _write_documents(folder: Path, datasets: Sequence[ReleasedDataset], credits: Credits) -> None:
    for each in datasets:
        home = folder / dataset_place(each.manifest.name)
        write_record(home / MANIFEST_NAME, each.manifest)
        if len(each.points):
            write_points(home / KEPT_NAME, each.points)
    scenes = pd.concat([each.scenes for each in datasets]).dropna(axis="columns", how="all")
    write_csv(folder / SCENES_NAME, scenes)
    findings = [(each.manifest.name, *finding) for each in datasets for finding in each.findings]
    write_csv(folder / FINDINGS_NAME, pd.DataFrame(findings, columns=FINDING_COLUMNS))
    if aligned := [each.alignment for each in datasets if len(each.alignment)]:
        write_csv(folder / TABLE_NAME, pd.concat(aligned))
    write_text(folder / DATASHEET_NAME, datasheet(datasets, credits))
    metadata = croissant(folder, datasets, scenes, credits, summary(datasets))
    write_text(folder / CROISSANT_NAME, json.dumps(metadata, indent=2, ensure_ascii=False) + "\n")
    write_checksums(folder)


def release(
    datasets: PathLike | Sequence[PathLike],
    out: PathLike,
    *,
    licence: PathLike | None = None,
    citation: PathLike | None = None,
    description: PathLike | None = None,
    creator: str | None = None,
    url: str | None = None,
    keep_metadata: bool = False,
    models: bool = False,
    root: PathLike = ".",
) -> Path:
    """Write the included scenes of `datasets` into the new folder `out`, ready to publish, and return it.

    `out`/datasets works as a workspace's datasets/. Beside it are a datasheet, checksums and Croissant
    metadata. `licence`, `citation` and `description` are each a text or a file. Audit errors and splits that
    disagree are refused. Of each capture only the pixels are published, unless `keep_metadata` is set.

    In place of datasets, a results folder is released with its outputs, and with `models` also with its
    weights and code.
    """
    workspace, folder = Workspace.at(root), Path(out).expanduser().resolve()
    credits = Credits(
        description=_text_or_file("--description", description),
        creator=creator,
        url=url,
        licence=_text_or_file("--licence", licence),
        citation=_text_or_file("--citation", citation),
    )
    given = [datasets] if isinstance(datasets, str | Path) else datasets
    places = (start / Path(each).expanduser() for each in given for start in (Path.cwd(), workspace.root))
    if results := next((each.resolve() for each in places if (each / "run.json").is_file()), None):
        from l3fbench.publishing.results import write_release

        if len(given) > 1:
            raise UsageError("Release one results folder at a time, and apart from datasets.")
        _require_new_folder(folder, (), workspace)
        write_release(results, workspace, folder, credits, models=models, keep_paths=keep_metadata)
        return folder
    if models:
        raise UsageError("--models is for a results folder, which has a run.json.")
    opened = open_datasets(datasets, workspace)
    _require_new_folder(folder, opened, workspace)
    _require_releasable(opened)
    audits = []
    for dataset in opened:
        audits.append(audit_dataset(dataset))
        _refuse(dataset, "its audit has errors", [each for each in audits[-1][0] if each.severity == "error"])
    privacy = Privacy(workspace, opened)
    with atomic_folder(folder) as staging:
        captures = Captures(opened, staging, keep_metadata=keep_metadata)
        released = [released_dataset(*each, captures, privacy) for each in zip(opened, audits, strict=True)]
        _write_documents(staging, released, credits)
    for dataset, each in zip(opened, released, strict=True):
        keys = {scene.score_key for scene in each.manifest.scenes}
        if any(scene.score_key not in keys for scene in dataset.scenes()):
            log.info(f"The released {dataset.name} has the same pixels without metadata, and new hashes.")
    if not credits.licence:
        log.warning("The release states no licence, so others may not reuse it. Give one with --licence.")
    if not credits.is_complete:
        log.info(f"{CROISSANT_NAME} needs --licence, --creator and --url before Croissant's loaders take it.")
    return folder


def verify(folder: PathLike, *, root: PathLike = ".") -> Verification:
    """Compare a release with its checksums. Differences do not raise: check `Verification.passed`.

    A release of results is also scored again, on the datasets that the workspace has.
    """
    path = Path(folder).expanduser()
    if not any((path / name).exists() for name in ("run.json", "scores.csv")):
        return verify_checksums(path)
    from l3fbench.publishing.results import verify_results

    return verify_results(path.resolve(), Workspace.at(root))
