"""What the tables of scores are built from: columns of methods and of means, and the frame around them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from l3fbench.reporting.bibliography import dataset_citation
from l3fbench.reporting.notation import Mark, heading, ranks
from l3fbench.reporting.quoted import QuotedRow
from l3fbench.reporting.report import ReportRow, ResultGroup
from l3fbench.reporting.tables import notes
from l3fbench.reporting.tables.model import Cell, Column, Table, number
from l3fbench.results.run_record import MetricRecord
from l3fbench.storage.workspace import file_name


def method_cell(row: ReportRow) -> Cell:
    return Cell(row.label, marks=row.marks, citation=row.record.citation)


def method_column(rows: Sequence[ReportRow]) -> Column:
    return Column(Cell("Method"), [method_cell(row) for row in rows], words=True)


def ranked_cells(values: Sequence[float], metric: MetricRecord) -> list[Cell]:
    places = zip(values, ranks(values, metric), strict=True)
    return [number(value, metric.digits, rank=rank) for value, rank in places]


def mean_column(
    means: Sequence[float],
    spreads: Sequence[float],
    metric: MetricRecord,
    spread_name: str = "std over seeds",
) -> Column:
    """Return a metric's column of ranked means, each followed by ± and its spread unless that is NaN."""
    cells = [Cell(value=each) if math.isnan(each) else number(each, metric.digits) for each in spreads]
    half_widths = cells if any(cell.text for cell in cells) else []
    title = Cell(heading(metric), citation=metric.citation)
    return Column(title, ranked_cells(means, metric), half_widths=half_widths, half_width_name=spread_name)


def quoted_value(row: QuotedRow, group: ResultGroup, metric: MetricRecord) -> float:
    return row.values.get((group.dataset.name, group.protocol.name, metric.name), math.nan)


@dataclass(frozen=True)
class Line:
    """A line of a table that sets several groups side by side, with its row in each, if it has one."""

    label: Cell
    rows: Sequence[ReportRow | QuotedRow | None]

    @classmethod
    def of(cls, label: str, rows: Sequence[ReportRow | None], needless: Mark | None = None) -> "Line":
        """A mark that all of the rows have goes on the label, and any other on the numbers."""
        rows = [row and replace(row, marks=tuple(m for m in row.marks if m is not needless)) for row in rows]
        first, *others = filter(None, rows)
        shared = tuple(mark for mark in first.marks if all(mark in row.marks for row in others))
        return cls(Cell(label, marks=shared, citation=first.record.citation), rows)


def label_column(lines: Sequence[Line], title: str = "Method") -> Column:
    return Column(Cell(title), [line.label for line in lines], words=True)


def score_column(group: ResultGroup, metric: MetricRecord, lines: Sequence[Line], place: int = 0) -> Column:
    """Return the ranked means, and spreads over seeds, of the row at `place` in each line."""
    cells, means, spreads = [], [], []
    for line in lines:
        mean, spread, digits, marks = math.nan, math.nan, metric.digits, tuple[Mark, ...]()
        if isinstance(row := line.rows[place], QuotedRow):
            mean = quoted_value(row, group, metric)
            digits = digits if math.isnan(mean) else min(digits, row.digits[metric.name])
        elif row:
            found = group.estimate(row, metric)
            mean, spread = found.mean, found.seed_spread
            marks = tuple(mark for mark in row.marks if mark not in line.label.marks)
        cells.append(replace(number(mean, digits), marks=marks, lacking_digits=metric.digits - digits))
        means.append(mean)
        spreads.append(spread)
    column = mean_column(means, spreads, metric)
    cells = [replace(cell, rank=ranked.rank) for cell, ranked in zip(cells, column.cells, strict=True)]
    return replace(column, title=Cell(column.title.text), cells=cells)


def dataset_columns(groups: Sequence[ResultGroup], lines: Sequence[Line]) -> list[Column]:
    """Return the columns of each group's headline metrics, under the label of its dataset."""
    columns = []
    for place, group in enumerate(groups):
        citation = group.report.bibliography.key_for(dataset_citation(group.dataset.published_as))
        for metric in group.headline:
            column = score_column(group, metric, lines, place)
            columns.append(replace(column, group=Cell(group.label, citation=citation)))
    return columns


def score_notes(groups: Sequence[ResultGroup], lines: Sequence[Line], columns: Sequence[Column]) -> list[str]:
    """The notes that explain the `score_column`s of these lines."""
    spreads = notes.on_spreads(row for line in lines for row in line.rows if isinstance(row, ReportRow))
    return spreads + notes.on_test_scenes(groups) + notes.on_ranks(columns) + notes.on_missing_values(columns)


def table_for(
    scope: ResultGroup | Sequence[ResultGroup],
    kind: str,
    caption: str,
    columns: Sequence[Column],
    foot: Sequence[str] = (),
    details: Sequence[str] = (),
    **context: str,
) -> Table:
    """Return the table KIND_DATASET_PROTOCOL of one group, or KIND_PROTOCOL of a protocol's groups.

    The protocol is added to the caption, and the groups' caveats to the notes. `context` leads the CSV.
    """
    groups = [scope] if isinstance(scope, ResultGroup) else scope
    protocol, caveats = (
        groups[0].protocol,
        dict.fromkeys(note for group in groups for note in group.caveats),
    )
    slug, context = file_name(protocol.name), {"protocol": protocol.name} | context
    if isinstance(scope, ResultGroup):
        slug, context = scope.slug, {"dataset": scope.label} | context
    if caveats:
        # As one note, so that a short table has all of them or none.
        context["caveats"], foot = (
            " ".join(caveats),
            [*foot, " ".join(each for each in caveats if each not in foot)],
        )
    caption = f"{caption} {notes.protocol_sentence(protocol)}"
    return Table(f"{kind}_{slug}", caption, columns, [*filter(None, foot)], details, context=context)
