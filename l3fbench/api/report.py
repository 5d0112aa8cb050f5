"""`report` and `summarise`: turn results folders into tables, figures, an HTML page and a paper."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from l3fbench.benchmark.staleness import current_results
from l3fbench.data.captures import require_outside_captures
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.progress import log
from l3fbench.reporting import summary
from l3fbench.reporting.bibliography import OWN_NAME, USERS_NAME, Bibliography
from l3fbench.reporting.choices import CHOICES_NAME, Choices, Insets, apply_options, read_choices
from l3fbench.reporting.combine import combine
from l3fbench.reporting.figures.panels import figure_scenes, insets_of
from l3fbench.reporting.load import load_folder, require_results, with_default_records
from l3fbench.reporting.paper import require_latex
from l3fbench.reporting.publish import publish
from l3fbench.reporting.quoted import read_quoted
from l3fbench.reporting.report import Report
from l3fbench.results.folder import SCORES, Results, read_results, read_run
from l3fbench.storage.atomic import folder_lock
from l3fbench.storage.owned_files import OwnedFiles
from l3fbench.storage.records import write_record
from l3fbench.storage.workspace import PathLike, Workspace


def _sources_of(folder: Path) -> list[Path]:
    """Return the results folders that the report in `folder` was made from, or else `folder` itself."""
    saved = () if (folder / "scores.csv").exists() else read_choices(folder).sources
    return [(folder / each).resolve() for each in saved] or [folder]


def _with_files(choices: Choices, origin: Path, target: Path, **given: PathLike | None) -> Choices:
    """Set the `given` files, and make those saved in `origin` relative to `target`. "" drops a file."""
    paths: dict[str, str | None] = {}
    for option, path in given.items():
        if path is None and (saved := getattr(choices, option)):
            path = (origin / saved).resolve()
        if not path:
            paths[option] = None
            continue
        file = Path(path).expanduser().resolve()
        if not file.is_file():
            raise UsageError(f'{file} is not a file. Give --{option} another, or "" for none.')
        if file in (target / OWN_NAME, target / USERS_NAME):
            raise UsageError(f"The report writes {file}. Keep your own file under another name or folder.")
        paths[option] = os.path.relpath(file, target)
    return choices.model_copy(update=paths)


def _without_stale_rows(results: Results, workspace: Workspace) -> tuple[Results, list[str]]:
    """Return the rows that are not stale, and a notice about each that is. The notices are also logged."""
    kept, notices = current_results(results, workspace)
    for notice in notices:
        log.warning(notice)
    return with_default_records(kept), notices


def report(
    *folders: PathLike,
    out: PathLike | None = None,
    pdf: bool = False,
    figures: bool = True,
    methods: Sequence[str] | None = None,
    datasets: Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
    rename: Mapping[str, str] | None = None,
    against: str | None = None,
    inset: Insets | None = None,
    scenes: Sequence[str] | None = None,
    quoted: PathLike | None = None,
    bib: PathLike | None = None,
    latex_label: Mapping[str, str] | None = None,
    one_cell: bool | None = None,
    cost: bool | None = None,
    row_groups: bool | None = None,
    group: Mapping[str, str] | None = None,
    notes: str | None = None,
    cost_axis: str | None = None,
    reset: bool = False,
    root: PathLike = ".",
) -> Path:
    """Write the tables, figures, index.html and paper.tex of results folders, and return the output folder.

    No method is run and no metric is computed. `folders` defaults to reports/results. Unless `out` is given,
    the report goes into the results folder itself, or into reports/merged for a release or several folders.
    A report's own folder stands for those that it was made from.
    `figures=False` skips the figures. A row is stale if something that it was made from has changed. It is
    left out, and a warning gives the command that renews it.

    The other options are saved in report.json, and apply until they are given again or `reset` is set.
    `methods`, `datasets` and `metrics` select and order by name or label. `rename` maps those names, and
    scene names, to labels. `against` is the baseline of the paired comparisons. Figures show the `scenes`.
    `inset` is one or two squares (x, y, size) in pixels of a view, or a mapping to squares from "SCENE",
    "DATASET/SCENE" or "DATASET/". It replaces all earlier insets, and `scenes` drops those of other scenes.
    `quoted` is a CSV file of other papers' numbers for the main table, and `bib` your own .bib file; "" drops
    either. `latex_label` maps names to LaTeX. `one_cell`, `cost` and `row_groups` turn those layouts of the
    main table on or off. `group` maps method names to the headings of their row groups.
    `notes` is "short", "full" or "none". `cost_axis` is "seconds", "gmac" or "params".
    """
    options = dict(locals())
    workspace = Workspace.at(root)
    named = list(dict.fromkeys(Path(folder).expanduser().resolve() for folder in folders))
    named = named or [workspace.default_results]
    given = list(dict.fromkeys(source for folder in named for source in _sources_of(folder)))
    is_own = not read_run(named[0]).is_release
    in_place = named[0] if len(named) == 1 and is_own else workspace.reports / "merged"
    target = in_place if out is None else Path(out).expanduser().resolve()
    require_outside_captures(target, workspace)
    for folder in given:
        require_results(folder)
    if (given != [target] or not is_own) and (target / "scores.csv").exists():
        raise UsageError(f"{target} has results and a report of its own. Choose another folder with --out.")
    if pdf:
        require_latex()
    # Read under the lock, so that the last of two concurrent reports has the newer results.
    # Reports have a lock of their own, so that a run can save scores meanwhile.
    with folder_lock(target, ".report.lock"):
        loaded = [load_folder(folder) for folder in given]
        current = [_without_stale_rows(each.results, workspace) for each in loaded]
        left_out = [notice for _, notices in current for notice in notices]
        combined = combine(
            [replace(each, results=kept) for each, (kept, _) in zip(loaded, current, strict=True)]
        )
        # A new output folder starts from the first folder's options. A release's could name any file.
        origin = target if (target / CHOICES_NAME).exists() or not is_own else named[0]
        saved = read_choices(origin)
        choices = _with_files(Choices() if reset else saved, origin, target, quoted=quoted, bib=bib)
        run, labels = combined.results.run, choices.rename | dict(rename or {})
        quoted_rows = read_quoted((target / choices.quoted).resolve(), run, labels) if choices.quoted else ()
        bibliography = Bibliography.read((target / choices.bib).resolve()) if choices.bib else Bibliography()
        recorded = [record for each in loaded for record in each.results.run.methods]
        quoted_names, shown_as = [row.name for row in quoted_rows], Report(combined, choices).names_and_labels
        choices = apply_options(choices, options, combined, recorded, quoted_names, shown_as)
        report = Report(combined, choices, tuple(left_out), quoted_rows, bibliography)
        curation = map(report.select_lines, (combined.alignment, combined.statistics))
        if not (report.groups or any(map(len, curation))):
            if left_out:
                OwnedFiles(target).keep_only([])  # the earlier tables would pass for current ones
                cause = "Every row is stale: its code, weights or data changed."
                raise L3FBenchError(" ".join([cause, *left_out]))
            is_chosen = any(each.hidden for each in (choices.methods, choices.datasets, choices.metrics))
            which = " for the chosen methods, datasets and metrics" * is_chosen
            raise L3FBenchError(f"The tables of {', '.join(map(str, given))} have no rows{which}.")
        drawn = [(each, scene) for each in report.groups if choices.insets for scene in figure_scenes(each)]
        for problem in (problem for place in drawn for problem in insets_of(*place)[1]):
            if inset is not None:
                raise UsageError(problem)
            log.warning(f"{problem} An automatic inset is used instead.")
        sources = tuple(os.path.relpath(each, target) for each in given if given != [target])
        complete = choices.model_copy(update={"sources": sources})
        if choices != saved:
            write_record(target / CHOICES_NAME, complete)
        publish(report, target, workspace, figures=figures, pdf=pdf)
        if complete != read_choices(target):
            write_record(target / CHOICES_NAME, complete)
    return target


def summarise(folder: PathLike | None = None, *, root: PathLike = ".") -> pd.DataFrame:
    """A results folder's means over scenes, with 95% intervals. A mean is NaN if any scene lacks a value."""
    path = Workspace.at(root).default_results if folder is None else Path(folder).expanduser()
    if not (path / SCORES.name).exists():
        raise L3FBenchError(f"{path} has no {SCORES.name}. Give a folder written by `run` or `score`.")
    return summary.summarise(_without_stale_rows(read_results(path), Workspace.at(root))[0])
