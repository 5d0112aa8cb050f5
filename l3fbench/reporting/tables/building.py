"""What the tables of scores are built from: columns of methods and of means, and the frame around them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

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


def with_ranks(cells: Sequence[Cell], metric: MetricRecord) -> list[Cell]:
    places = ranks([math.nan if cell.value is None else cell.value for cell in cells], metric)
    return [replace(cell, rank=rank) for cell, rank in zip(cells, places, strict=True)]


def mean_column(means: Sequence[Cell], spreads: Sequence[float], metric: MetricRecord) -> Column:
    """Return a metric's column of ranked means, each followed by ± and its spread unless that is NaN."""
    cells = [Cell(value=each) if math.isnan(each) else number(each, metric.digits) for each in spreads]
    half_widths = cells if any(cell.text for cell in cells) else []
    return Column(Cell(heading(metric)), with_ranks(means, metric), half_widths=half_widths)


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
    cells, spreads = [], []
    for line in lines:
        mean, spread, digits, marks = math.nan, math.nan, metric.digits, tuple[Mark, ...]()
        if isinstance(row := line.rows[place], QuotedRow):
            mean = group.quoted_value(row, metric)
            digits = digits if math.isnan(mean) else min(digits, row.digits[metric.name])
        elif row:
            found = group.estimate(row, metric)
            mean, spread = found.mean, found.seed_spread
            marks = tuple(mark for mark in row.marks if mark not in line.label.marks)
        cells.append(replace(number(mean, digits), marks=marks, lacking_digits=metric.digits - digits))
        spreads.append(spread)
    return mean_column(cells, spreads, metric)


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
    protocol, caveats = groups[0].protocol, dict.fromkeys(note for each in groups for note in each.caveats)
    slug, context = file_name(protocol.name), {"protocol": protocol.name} | context
    if isinstance(scope, ResultGroup):
        slug, context = scope.slug, {"dataset": scope.label} | context
    if caveats:
        # As one note, so that a short table has all of them or none.
        foot = [*foot, " ".join(each for each in caveats if each not in foot)]
        context["caveats"] = " ".join(caveats)
    caption = f"{caption} {notes.protocol_sentence(protocol)}"
    return Table(f"{kind}_{slug}", caption, columns, [*filter(None, foot)], details, context=context)
