"""`audit`, and the functions that correct a dataset. The manifest records each correction and its reason."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack, get_args

import pandas as pd

from l3fbench.alignment.table import TAKE_COLUMN, scene_labels
from l3fbench.api.output_folders import OutputFolder, figure_files
from l3fbench.curation import audit as auditing, corrections
from l3fbench.curation.audit import STATISTICS_COLUMNS, STATISTICS_NAME, audit_dataset, audit_field
from l3fbench.curation.campaign import campaign_findings, other_datasets
from l3fbench.curation.corrections import Edit
from l3fbench.curation.findings import FINDING_COLUMNS, FINDINGS_NAME, Finding, Severity
from l3fbench.curation.leakage import copy_confirmation, split_overlaps
from l3fbench.curation.pairs import confirmation, confirmation_action
from l3fbench.curation.photometry import measure_brightness
from l3fbench.curation.view_order import chosen_orientation, switches
from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import find_trees
from l3fbench.data.index import dataset_names, open_dataset
from l3fbench.data.inspection import holds_views
from l3fbench.data.manifest import MANIFEST_NAME, Scene
from l3fbench.errors import UsageError
from l3fbench.formats.options import ReaderOptions, ReadOptions
from l3fbench.formats.reading import read_options, read_stored
from l3fbench.lightfield import centre_view, default_window, grid_of, to_float
from l3fbench.reporting.figures.curation import PANELS_PER_PAGE, AuditPanel, audit_figure
from l3fbench.reporting.figures.style import save_figure
from l3fbench.storage.tables import read_csv, write_csv
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.wording import grid_text, listed

Names = str | Sequence[str]


@dataclass(frozen=True)
class Audit:
    """The result of `audit`: its findings, per-scene statistics and output folder."""

    name: str
    # The rows of audit.csv: errors first, then warnings, then notes.
    findings: pd.DataFrame
    # The rows of statistics.csv. Empty for a single light field.
    statistics: pd.DataFrame
    folder: Path

    @property
    def passed(self) -> bool:
        """Whether no finding is an error."""
        return not (self.findings["severity"] == "error").any()


def _page_of(place: int) -> str:
    return f"figures/thumbnails-{place // PANELS_PER_PAGE + 1:02}"


def _output_names(scenes: int) -> list[str]:
    return [FINDINGS_NAME, STATISTICS_NAME, *figure_files(map(_page_of, range(0, scenes, PANELS_PER_PAGE)))]


def _write_audit(
    name: str,
    findings: list[Finding],
    rows: list[dict[str, object]],
    panels: dict[str, AuditPanel],
    heading: str,
    folder: OutputFolder,
) -> Audit:
    """Write the two tables, and the scenes' `panels` with each one's findings beneath it."""
    findings = sorted(findings, key=lambda finding: get_args(Severity).index(finding.severity))
    table = pd.DataFrame([(name, *each) for each in findings], columns=FINDING_COLUMNS)
    statistics = pd.DataFrame(rows, columns=[*STATISTICS_COLUMNS, TAKE_COLUMN])
    labels, pages = defaultdict(list), defaultdict(list)
    for finding in findings:
        labels[finding.scene].append((finding.severity, finding.check))
    for place, (scene, panel) in enumerate(panels.items()):
        pages[_page_of(place)].append(replace(panel, findings=labels[scene]))

    def write(staging: Path) -> None:
        write_csv(staging / FINDINGS_NAME, table)
        saved = statistics
        # A results folder keeps the rows that it has for its other datasets.
        if (folder.path / "run.json").exists() and (folder.path / STATISTICS_NAME).exists():
            earlier = read_csv(folder.path / STATISTICS_NAME, text=STATISTICS_COLUMNS, numbers=[])
            saved = pd.concat([earlier[earlier["dataset"] != name], saved.astype(object)])[STATISTICS_COLUMNS]
        write_csv(staging / STATISTICS_NAME, saved)
        for page, shown in pages.items():
            save_figure(staging / page, audit_figure, f"{name}: {heading}", shown)

    folder.write(_output_names(len(panels)), write)
    return Audit(name, table, statistics, folder.path)


def _run_dataset_audit(dataset: Dataset, folder: OutputFolder, workspace: Workspace) -> Audit:
    folder.require_free(_output_names(len(dataset.scenes())))
    findings, examined = audit_dataset(dataset)
    findings += campaign_findings(dataset, other_datasets([dataset], workspace))
    panels = {}
    for seen in examined:
        title = f"{seen.scene.label} ({seen.scene.split}, \u00d7{seen.amplification:.0f})"
        panels[seen.scene.name] = AuditPanel(title, seen.thumbnails, boxes=seen.changed)
    beside = ", and of the reference" if dataset.is_paired() else ""
    heading = f"mean of the central views of the dark capture, amplified by the factor given{beside}"
    heading += " (synthetic)" if dataset.manifest.synthetic else ""
    rows = [scene_labels(dataset, seen.scene) | auditing.scene_statistics(seen) for seen in examined]
    return _write_audit(dataset.name, findings, rows, panels, heading, folder)


def _run_field_audit(name: str, path: Path, options: ReadOptions, folder: OutputFolder) -> Audit:
    folder.require_free(_output_names(1))
    views = read_stored(path, options).views
    brightness = measure_brightness(views, default_window(grid_of(views)))
    amplification = round(auditing.thumbnail_amplification(brightness))
    title = f"{grid_text(grid_of(views))} views, \u00d7{amplification}"
    panel = AuditPanel(title, [auditing.thumbnail(to_float(centre_view(views)), amplification)])
    return _write_audit(name, audit_field(name, views, brightness), [], {name: panel}, "central view", folder)


def _is_single_field(target: PathLike, options: ReadOptions, workspace: Workspace) -> bool:
    path = Path(target).expanduser()
    if not path.exists() or str(target) in dataset_names(workspace):
        return False
    if path.is_file():
        return path.name != MANIFEST_NAME
    return not (path / MANIFEST_NAME).exists() and not find_trees(path) and holds_views(path, options)


def audit(
    target: PathLike, *, out: PathLike | None = None, root: PathLike = ".", **reading: Unpack[ReaderOptions]
) -> Audit:
    """Check a dataset (by name or folder), or a single light field (a file or a folder of views).

    Writes audit.csv, statistics.csv and pages of thumbnails into `out`, by default reports/NAME-audit.
    Findings do not raise an exception: check `Audit.passed`. `reading` takes the keywords of `read`, which
    apply only to a single light field.
    """
    workspace, options = Workspace.at(root), read_options(reading)
    if _is_single_field(target, options, workspace):
        path = Path(target).expanduser()
        name = path.resolve().name if path.is_dir() else path.stem
        # The suffix avoids overwriting the audit of a dataset with the same name.
        folder = OutputFolder("audit", out, workspace.output_folder("audit", f"{name}-field"), workspace)
        return _run_field_audit(name, path, options, folder)
    if options != ReadOptions():
        raise UsageError(
            f"{target} is not a light-field file or folder of views, and a dataset is read as its manifest "
            f"says. Give {listed(f'--{name}' for name in options.as_text())} to `l3fbench ingest` instead."
        )
    dataset = open_dataset(target, workspace)
    folder = OutputFolder("audit", out, workspace.output_folder("audit", dataset.name), workspace, dataset)
    return _run_dataset_audit(dataset, folder, workspace)


def _correct(dataset: PathLike, edit: Edit, reason: str, root: PathLike) -> Dataset:
    reason = corrections.checked_reason(reason)
    return corrections.correct_dataset(open_dataset(dataset, Workspace.at(root)), edit, reason)


def _select_scenes(dataset: Dataset, names: Names) -> list[Scene]:
    if not names:
        raise UsageError("Name at least one scene.")
    own = {scene.name: [scene] for scene in dataset.manifest.scenes}
    # A shared reference's name selects all its takes, unless one of them has that name.
    named = [names] if isinstance(names, str) else names
    found = (own.get(name) or dataset.takes(name) or [dataset.scene(name)] for name in named)
    return list({scene.name: scene for scenes in found for scene in scenes}.values())


def _set_exclusion(action: str, names: Names, excluded: str | None) -> Edit:
    def edit(dataset: Dataset) -> dict[str, list[Scene]]:
        differing = [scene for scene in _select_scenes(dataset, names) if scene.excluded != excluded]
        return {action: [scene.model_copy(update={"excluded": excluded}) for scene in differing]}

    return edit


def exclude(dataset: PathLike, scenes: Names, *, reason: str, root: PathLike = ".") -> Dataset:
    """Exclude scenes from training, scoring and alignment. Their files are not deleted."""
    return _correct(dataset, _set_exclusion("exclude", scenes, reason.strip()), reason, root)


def include(dataset: PathLike, scenes: Names, *, reason: str, root: PathLike = ".") -> Dataset:
    """Include scenes that were excluded."""
    return _correct(dataset, _set_exclusion("include", scenes, None), reason, root)


def orient(
    dataset: PathLike,
    scenes: Names | None = None,
    *,
    transpose: bool = False,
    flip_rows: bool = False,
    flip_columns: bool = False,
    serpentine: str | None = None,
    reason: str,
    root: PathLike = ".",
) -> Dataset:
    """Set how the stored views of `scenes` (all by default) are reordered: transposed first, then flipped.

    Before both, `serpentine` reverses the "odd-rows", "even-rows", "odd-columns" or "even-columns", from 0.
    This replaces any earlier correction, so setting no flag restores the stored order. A ground-truth
    disparity that is not valid in the new order is dropped.
    """
    orientation = chosen_orientation(transpose, flip_rows, flip_columns, serpentine)

    def edit(current: Dataset) -> dict[str, list[Scene]]:
        chosen = current.manifest.scenes if scenes is None else _select_scenes(current, scenes)
        differing = [scene for scene in chosen if scene.orientation != orientation]
        changed = [corrections.reorient_scene(current, scene, orientation) for scene in differing]
        return {" ".join(["orient", *switches(orientation)]): changed}

    return _correct(dataset, edit, reason, root)


def pair(dataset: PathLike, scene: str, *, dark: PathLike, reason: str, root: PathLike = ".") -> Dataset:
    """Swap the dark captures of `scene` and of the scene that now has the file `dark`."""

    def edit(now: Dataset) -> dict[str, list[Scene]]:
        return {"pair": corrections.swap_dark_captures(now, now.scene(scene), Path(dark).expanduser())}

    return _correct(dataset, edit, reason, root)


def confirm(
    dataset: PathLike,
    scenes: Names = (),
    *,
    copy_of: str | None = None,
    published_as: str | None = None,
    reason: str,
    root: PathLike = ".",
) -> Dataset:
    """Accept scenes that a check refuses, for as long as their files stay the same.

    That is a pair that the audit cannot verify, or a copy across the splits, which tables then mention.
    `copy_of` is the id that a refusal gives for a scene of another dataset, or of a weights file.
    Instead of scenes, `published_as` names the level of L3F that the dataset is, if that was not recognised.
    """
    if published_as is not None:
        if scenes or copy_of:
            raise UsageError("--published-as is for a whole dataset. Name no scene, and no --copy-of.")
        return _correct(dataset, lambda now: corrections.confirm_level(now, published_as), reason, root)

    def edit(current: Dataset) -> dict[str, list[Scene]]:
        actions: dict[str, list[Scene]] = defaultdict(list)
        leaks = [] if copy_of else [each for each in split_overlaps(current) if each.same_content]
        for scene in _select_scenes(current, scenes):
            copies = [(each.test, each.content_id) for each in leaks if scene.name in (each.test, each.train)]
            copies += [(scene.name, copy_of)] if copy_of else []
            done = {change.action for change in current.manifest.changes}
            for action in {copy_confirmation(current, *each) for each in copies} - done:
                actions[action].append(scene)
            if not copies:
                current.source(scene, "reference")
            if scene.reference and not copy_of and not confirmation(current.manifest, scene):
                actions[confirmation_action(scene)].append(scene)
        return actions

    return _correct(dataset, edit, reason, root)
