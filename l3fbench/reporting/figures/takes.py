"""The contact sheet of `takes`: each reference beside its takes, best first."""

import math
from collections.abc import Sequence

from matplotlib.figure import Figure

from l3fbench.curation.take_ranking import Ranking
from l3fbench.reporting.figures.drawing import add_footer
from l3fbench.reporting.figures.sheet import Label, Sheet
from l3fbench.reporting.figures.style import PAGE_WIDTH, PALETTE, paper_style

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


@paper_style()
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
            boxes = [
                (x, y * share, across, down * share) for x, y, across, down in ranked.take.evidence.moved
            ]
            sheet.fill_tile(index, image, boxes=boxes)
    return add_footer(sheet.figure, heading)
