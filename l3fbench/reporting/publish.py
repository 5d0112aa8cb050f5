"""Writes a report's tables, figures, HTML page and paper into a folder."""

import atexit
import gc
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

from l3fbench.progress import log, track
from l3fbench.reporting.figures.drawing import Drawing
from l3fbench.reporting.figures.images import Animation
from l3fbench.reporting.figures.plan import all_drawings
from l3fbench.reporting.html.pages import page, shareable_path
from l3fbench.reporting.html.viewer import Viewer, build_viewer
from l3fbench.reporting.paper import compile_paper, macros, paper
from l3fbench.reporting.report import Report
from l3fbench.reporting.summary import summarise
from l3fbench.reporting.tables.latex import to_latex
from l3fbench.reporting.tables.plain import notes_file, to_frame, to_markdown
from l3fbench.reporting.tables.plan import all_tables
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.owned_files import OwnedFiles
from l3fbench.storage.tables import write_csv
from l3fbench.storage.workspace import Workspace
from l3fbench.threads import thread_count

_PDF = "paper.pdf"
# A process takes about as long to start as these take to draw.
_FIGURES_FOR_A_START = 3


def _summary(report: Report) -> pd.DataFrame:
    table = summarise(report.combined.results)
    metrics = report.choices.metrics.select(list(table.metric.unique()))
    shown = {"dataset": [*report.datasets], "method": [*report.methods], "metric": metrics}
    table = table[table[[*shown]].isin(shown).all(axis="columns")]
    return table.assign(label=table.method.map(report.methods))


def _draw_each(drawings: Iterable[Drawing], folder: Path) -> None:
    for drawing in drawings:
        drawing.draw(folder)


def _draw(drawings: list[Drawing], folder: Path) -> None:
    """Draw the figures. This process draws the first few while others start, and all share the rest."""
    first, rest = drawings[:_FIGURES_FOR_A_START], drawings[_FIGURES_FOR_A_START:]
    count = thread_count(len(drawings) // _FIGURES_FOR_A_START)
    *shares, own = (rest[turn::count] for turn in range(count))
    # The command waits for the others' exit, which is quicker without a last collection of their objects.
    pool = Parallel(count, return_as="generator", initializer=atexit.register, initargs=(gc.freeze,))
    others = pool(delayed(_draw_each)(each, folder) for each in shares)
    _draw_each(track(first + own, "Drawing figures"), folder)
    list(others)


def publish(report: Report, folder: Path, workspace: Workspace, *, figures: bool, pdf: bool) -> None:
    """Write the report into `folder`. `figures=False` keeps only up-to-date figures."""
    outputs = OwnedFiles(folder)
    run, labels = report.combined.results.run, report.latex_labels
    # A quoted source of several words is text, and was not meant as a key.
    quoted = [row.source for row in report.quoted if " " not in row.source]
    methods = [each.citation for each in run.methods if each.method in report.methods]
    report.bibliography.warn_of_unknown([*quoted, *methods, *(each.citation for each in run.metrics)])
    sections = all_tables(report)
    tables = [table for section in sections.values() for table in section]
    drawings = all_drawings(report)
    undrawn = [one for one in drawings if not all(outputs.is_current(name, one.key) for name in one.files)]
    if not figures:
        drawings, undrawn = [each for each in drawings if each.name not in {one.name for one in undrawn}], []

    frames = {f"tables/{table.name}.csv": to_frame(table) for table in tables}
    if report.groups:
        frames["tables/summary.csv"] = _summary(report)
    cited = {key for table in tables for key in table.citation_keys}
    texts = {f"tables/{table.name}.tex": to_latex(table, labels) for table in tables}
    stills = [each for each in drawings if not isinstance(each, Animation)]
    floats = {f"figures/{each.name}.tex": each.to_latex(labels) for each in stills}
    bib_files = report.bibliography.files(cited)
    texts |= floats | bib_files | {"macros.tex": macros(report)}
    included = {title: [f"tables/{table.name}.tex" for table in own] for title, own in sections.items()}
    if floats:
        included["Figures"] = [*floats]
    texts["paper.tex"] = paper(included, run.environment, [*bib_files] if cited else [])
    sources = [*texts, *(name for each in drawings for name in each.files if name.endswith(".pdf"))]
    paper_key = hash_values(texts, [each.key for each in drawings])
    texts |= {f"tables/{table.name}.md": to_markdown(table) for table in tables}
    texts["notes.md"] = notes_file(tables)
    viewer = build_viewer(report, shareable_path(folder, workspace)) if figures else Viewer()
    texts["index.html"] = page(report, sections, drawings, viewer)

    names = [*texts, *frames, *viewer.side_files, *(name for each in drawings for name in each.files)]
    names += [_PDF] * (pdf or outputs.is_current(_PDF, paper_key))
    outputs.require_free(names)
    if _PDF in outputs.keep_only(names):
        log.info(f"{_PDF} was stale, and is removed. `l3fbench report --pdf` makes it again.")
    images = [name for name in viewer.side_files if not outputs.is_current(name)]

    def write(staging: Path) -> None:
        for name, text in texts.items():
            (staging / name).write_bytes(text.encode())
        for name, frame in frames.items():
            write_csv(staging / name, frame)
        for name in images:
            (staging / name).write_bytes(viewer.side_files[name]())

    outputs.make([*texts, *frames, *images], write)
    keys = {name: each.key for each in undrawn for name in each.files}
    outputs.make([*keys], partial(_draw, undrawn), keys)
    if pdf and not outputs.is_current(_PDF, paper_key):
        outputs.make([_PDF], partial(compile_paper, folder, sources), {_PDF: paper_key})
