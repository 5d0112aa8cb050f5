"""The figures of `audit` (thumbnails), `takes` (a ranked contact sheet) and `align` (shifts and matches)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from l3fbench.alignment.estimate import OK
from l3fbench.alignment.scenes import SceneAlignment
from l3fbench.alignment.table import central_rows, column_or_scene, has_take_rows
from l3fbench.curation.take_ranking import Ranking
from l3fbench.reporting.figures.drawing import add_footer
from l3fbench.reporting.figures.sheet import Label, Sheet
from l3fbench.reporting.figures.style import COLUMN_WIDTH, PAGE_WIDTH, PALETTE, paper_style, plain_label

_TAKES_IN_A_ROW, _ROWS_ON_A_PAGE = 4, 6

# A ranking, and the place in it of the row's first take.
SheetRow = tuple[Ranking, int]


def sheet_pages(rankings: Sequence[Ranking]) -> list[list[SheetRow]]:
    rows = [(ranking, first) for ranking in rankings for first in range(0, len(ranking), _TAKES_IN_A_ROW)]
    return [rows[first : first + _ROWS_ON_A_PAGE] for first in range(0, len(rows), _ROWS_ON_A_PAGE)]


def _take_label(ranking: Ranking, place: int) -> Label:
    ranked, seen = ranking[place], ranking[place].take.evidence
    verdict = ranked.main_flaw(ranking[0]) if place else "best"
    detail = f"shift {seen.shift_px:.1f} px, blur {seen.blur_px:.1f} px\n{verdict}"
    detail = seen.status if math.isinf(ranked.penalty) else detail
    return Label(f"{place + 1}. {ranked.take.scene.name}", (), detail, "0.25" if place else PALETTE[0])


def takes_figure(heading: str, rows: Sequence[SheetRow]) -> Figure:
    """Draw one page of the sheet. Boxes mark what moved."""
    labels, columns = [], _TAKES_IN_A_ROW + 1
    for ranking, first in rows:
        best, places = ranking[0], range(first, first + _TAKES_IN_A_ROW)
        about = "reference" + f"\ntakes at {best.exposure}" * bool(best.exposure)
        labels.append(Label(best.take.scene.take_group, detail=about))
        labels += [_take_label(ranking, place) if place < len(ranking) else Label("") for place in places]
    references = [ranking[0].take.images()[1] for ranking, _ in rows]
    aspect = min(1.4, max(image.shape[0] / image.shape[1] for image in references))
    sheet = Sheet(PAGE_WIDTH, labels, aspect, columns=columns, tallest=math.inf)
    for row, (ranking, first) in enumerate(rows):
        sheet.fill_tile(row * columns, references[row])
        for index, ranked in enumerate(ranking[first : first + _TAKES_IN_A_ROW], row * columns + 1):
            image, (height, width) = ranked.take.images()[0], ranked.take.scene.size
            # The view takes this share of the image's height. Beneath it is an enlarged detail.
            share = height / width * image.shape[1] / image.shape[0]
            boxes = [(x, y * share, wide, high * share) for x, y, wide, high in ranked.take.evidence.moved]
            sheet.fill_tile(index, image, boxes=boxes)
    return add_footer(sheet.figure, heading)


_COLUMNS, _ROWS = 3, 8
PANELS_PER_PAGE = _COLUMNS * _ROWS
_COLOURS = {"error": PALETTE[1], "warning": PALETTE[0]}

# Each alignment estimator's label, colour and marker.
_STYLES = {
    "sift": ("SIFT", PALETTE[1], "s"),
    "dense": ("Dense", PALETTE[0], "o"),
    "manual": ("Manual", PALETTE[2], "^"),
}
_MOST_NAMED_SCENES = 30
_MOST_LINES = 50


@dataclass(frozen=True)
class AuditPanel:
    """One scene on a page of audit thumbnails."""

    title: str
    images: Sequence[NDArray[np.uint8]]
    # (severity, check), the worst first.
    findings: Sequence[tuple[str, str]] = ()
    # (left, top, width, height) as fractions of the image's size.
    boxes: Sequence[tuple[float, float, float, float]] = ()


def _audit_label(panel: AuditPanel) -> Label:
    by_severity = groupby(dict.fromkeys(panel.findings), key=lambda finding: finding[0])
    lines = [f"{severity}: {', '.join(check for _, check in found)}" for severity, found in by_severity]
    worst = panel.findings[0][0] if panel.findings else ""
    return Label(panel.title, detail="\n".join(lines), colour=_COLOURS.get(worst, "black"))


def audit_figure(heading: str, panels: Sequence[AuditPanel]) -> Figure:
    """Draw one page of up to `PANELS_PER_PAGE` panels."""
    labels = [_audit_label(panel) for panel in panels]
    shapes = [(len(each.images), *each.images[0].shape[:2]) for each in panels]
    aspect = max(min(1, high / wide) / count for count, high, wide in shapes)
    width = min(PAGE_WIDTH, COLUMN_WIDTH * len(panels))
    sheet = Sheet(width, labels, aspect, columns=_COLUMNS, tallest=math.inf)
    for index, panel in enumerate(panels):
        sheet.fill_tile(index, *panel.images, boxes=panel.boxes)
    return add_footer(sheet.figure, heading)


def _draw_estimates(axes: Axes, rows: pd.DataFrame, scenes: pd.DataFrame, shift: str) -> None:
    places = pd.Series(np.arange(1, len(scenes) + 1), scenes["scene"])
    present = [name for name in _STYLES if (rows["estimator"] == name).any()]
    for order, estimator in enumerate(present):
        label, colour, marker = _STYLES[estimator]
        own = rows[rows["estimator"] == estimator]
        xs = places[own["scene"]].to_numpy() + 0.16 * (order - (len(present) - 1) / 2)
        ok = (own["status"] == OK).to_numpy()
        axes.vlines(xs[ok], 0, own[shift].abs()[ok], color=colour, linewidth=0.5)
        (points,) = axes.plot(xs[ok], own[shift].abs()[ok], marker, color=colour, label=label, markersize=3)
        # An unclipped line without points would count as lying in the page's corner, and wreck the layout.
        points.set(clip_on=False, in_layout=False)
        if not ok.all():
            # At the top, so that a failure is not mistaken for a zero shift.
            top, edge = np.full((~ok).sum(), 0.97), axes.get_xaxis_transform()
            axes.plot(xs[~ok], top, "x", color=colour, transform=edge, label=f"{label}: no valid result")
    truth = pd.to_numeric(scenes[f"planted_{shift}"], errors="coerce").abs().to_numpy()
    if np.isfinite(truth).any():
        axes.hlines(truth, places - 0.35, places + 0.35, color="black", linewidth=0.7, label="Planted")


def _label_scenes(axes: Axes, scenes: pd.DataFrame) -> None:
    axes.set_xlim(0.5, len(scenes) + 0.5)
    if len(scenes) <= _MOST_NAMED_SCENES:
        # Names often differ at their ends, so long ones lose their middle.
        labels = column_or_scene(scenes, "paper_name")
        cut = [name if len(name) <= 16 else f"{name[:7]}…{name[-8:]}" for name in labels]
        names = [*map(plain_label, cut)]
        upright = len(names) * max(map(len, names)) <= 48
        axes.set_xticks(range(1, len(names) + 1), names, rotation=0 if upright else 90, fontsize=7)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set_xlabel("Take" if has_take_rows(scenes) else "Scene")
    tests = int((scenes["split"] == "test").sum())
    if 0 < tests < len(scenes):
        axes.axvspan(0.5, tests + 0.5, color="0.94", linewidth=0, zorder=0, label="Test scenes")


def alignment_figure(width: float, table: pd.DataFrame) -> Figure:
    """Plot |tx| and |ty| of the central view by scene, from alignment.csv; one row of panels per dataset."""
    absent = [name for name in ("split", "synthetic", "planted_tx", "planted_ty") if name not in table]
    table = central_rows(table.reset_index(drop=True)).assign(**dict.fromkeys(absent, ""))
    datasets = table.groupby("dataset", sort=False)
    figure = Figure(figsize=(width, 0.3 + 1.8 * len(datasets)), layout="constrained")
    panels = figure.subplots(len(datasets), 2, sharey="row", squeeze=False)
    for pair, (name, rows) in zip(panels, datasets, strict=True):
        scenes = rows.drop_duplicates("scene")
        scenes = scenes.sort_values("split", key=lambda splits: splits != "test", kind="stable")
        synthetic = " (synthetic)" if (rows["synthetic"].astype(str) == "True").any() else ""
        for axes, shift, direction in zip(pair, ("tx", "ty"), ("horizontal", "vertical"), strict=True):
            _draw_estimates(axes, rows, scenes, shift)
            _label_scenes(axes, scenes)
            axes.set_title(f"{plain_label(str(name))}{synthetic}, {direction}")
            axes.set_ylabel(f"$|t_{shift[1]}|$ (px)")
            axes.grid(axis="y")
        pair[0].set_ylim(0, 1.1 * max(pair[0].get_ylim()[1], 0.1))
    keys = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in panels.flat)
    entries = {label: handle for of_axes in keys for handle, label in of_axes}
    figure.legend(entries.values(), entries, loc="outside upper center", ncols=len(entries), columnspacing=1)
    return figure


@paper_style()
def save_matches(alignment: SceneAlignment, path: Path) -> None:
    """Save a PNG of the central reference (left) and dark view (right), with lines between their matches."""
    dark, reference = alignment.images()[:2]
    sift, first_row = alignment.sift, alignment.table.iloc[0]
    height, width = dark.shape[:2]
    figure = Figure(figsize=(PAGE_WIDTH, min(PAGE_WIDTH * height / (2 * width), PAGE_WIDTH)))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(np.hstack([reference, dark]), interpolation="nearest")
    axes.set_axis_off()
    axes.set_autoscale_on(False)
    for listed, colour in ((sift.rejected, PALETTE[1]), (sift.kept, PALETTE[2])):
        matches = np.reshape(listed, (-1, 4))
        matches = matches[np.linspace(0, len(matches) - 1, min(len(matches), _MOST_LINES), dtype=int)]
        ends = matches.reshape(-1, 2, 2) + np.array([[width, 0], [0, 0]])
        axes.add_collection(LineCollection(list(ends), colors=colour, linewidths=0.5))
        axes.plot(*ends.reshape(-1, 2).T, "o", color=colour, markersize=2.5, markerfacecolor="none")
    counts = len(sift.kept), len(sift.rejected)
    caption = (
        f"{first_row['dataset']}{' (synthetic)' if first_row['synthetic'] else ''}, {alignment.scene.name}: "
        f"reference, and dark view amplified {alignment.amplification:.3g}\u00d7. "
        f"RANSAC kept {counts[0]} matches (green) and rejected {counts[1]} (orange)"
    )
    if max(counts) > _MOST_LINES:
        caption += f"; at most {_MOST_LINES} of each are drawn"
    add_footer(figure, caption).savefig(path, dpi=180, pil_kwargs={"compress_level": 1})
