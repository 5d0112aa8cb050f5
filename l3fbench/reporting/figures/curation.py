"""The pages of thumbnails of `audit`, and the ranked contact sheet of `takes`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from l3fbench.curation.take_ranking import Ranking
from l3fbench.reporting.figures.drawing import add_footer
from l3fbench.reporting.figures.sheet import Label, Sheet
from l3fbench.reporting.figures.style import COLUMN_WIDTH, PAGE_WIDTH, PALETTE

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
