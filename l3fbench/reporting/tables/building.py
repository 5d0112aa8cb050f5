"""What the tables of scores are built from: columns of methods and of means, and the frame around them."""

import math
from collections.abc import Sequence

from l3fbench.reporting.notation import heading, ranks
from l3fbench.reporting.report import ReportRow, ResultGroup
from l3fbench.reporting.tables.model import Cell, Column, Table, number
from l3fbench.reporting.tables.notes import protocol_sentence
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


def table_for(
    scope: ResultGroup | Sequence[ResultGroup],
    kind: str,
    caption: str,
    columns: Sequence[Column],
    notes: Sequence[str] = (),
    **context: str,
) -> Table:
    """Return the table KIND_DATASET_PROTOCOL of one group, or KIND_PROTOCOL of a protocol's groups.

    The protocol is added to the caption, and the groups' caveats to the notes. `context` leads the CSV.
    """
    groups = [scope] if isinstance(scope, ResultGroup) else scope
    protocol, caveats = groups[0].protocol, [note for group in groups for note in group.caveats]
    slug, context = file_name(protocol.name), {"protocol": protocol.name} | context
    if isinstance(scope, ResultGroup):
        slug, context = scope.slug, {"dataset": scope.label} | context
    if caveats:
        context["caveats"] = " ".join(caveats)
    caption = f"{caption} {protocol_sentence(protocol)}"
    return Table(f"{kind}_{slug}", caption, columns, [*notes, *caveats], context=context)
