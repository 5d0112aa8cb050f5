"""The main table: methods by datasets, with quoted rows, row groups and each network's cost."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from l3fbench.reporting.bibliography import dataset_citation
from l3fbench.reporting.notation import Mark, count_text
from l3fbench.reporting.quoted import QuotedRow
from l3fbench.reporting.report import Report, ReportRow, ResultGroup
from l3fbench.reporting.tables import notes
from l3fbench.reporting.tables.building import mean_column, method_cell, table_for
from l3fbench.reporting.tables.cost import operations_column, parameters_column, with_values
from l3fbench.reporting.tables.model import Cell, Column, Table, number
from l3fbench.results.run_record import MetricRecord

_KINDS = {False: "Single-image methods", True: "Light-field methods", None: "Other methods"}
_QUOTED_GROUP = "Quoted results"


@dataclass(frozen=True)
class _Line:
    """A line of the table: a measured method, as on the first dataset that has it, or a quoted one."""

    row: ReportRow | QuotedRow
    label: Cell
    group: str


def quoted_value(row: QuotedRow, group: ResultGroup, metric: MetricRecord) -> float:
    return row.values.get((group.dataset.name, group.protocol.name, metric.name), math.nan)


def quoted_cell(report: Report, row: QuotedRow) -> Cell:
    """The row's label. A source that cannot be cited is spelt out, so that no number is left without one."""
    label, key = report.choices.rename.get(row.name, row.name), report.bibliography.key_for(row.source)
    return Cell(label if key else f"{label} ({row.source})", marks=(Mark.QUOTED,), citation=key)


def _lines(report: Report, groups: Sequence[ResultGroup]) -> list[_Line]:
    chosen = report.choices.groups
    lines = [
        _Line(row, quoted_cell(report, row), chosen.get(row.name, _QUOTED_GROUP))
        for row in report.quoted
        if any(math.isfinite(quoted_value(row, group, each)) for group in groups for each in group.headline)
    ]
    for name in report.methods:
        if rows := [group.all_rows[name] for group in groups if name in group.all_rows]:
            # A mark that a method has on every dataset goes on its name, and any other on its numbers.
            shared = tuple(mark for mark in rows[0].marks if all(mark in row.marks for row in rows))
            label = replace(method_cell(rows[0]), marks=shared)
            lines.append(_Line(rows[0], label, chosen.get(name, _KINDS[rows[0].record.joins_views])))
    return lines


def _has_groups(report: Report, lines: Sequence[_Line]) -> bool:
    choices, sizes = report.choices, Counter(line.group for line in lines)
    if choices.row_groups is not None:
        return choices.row_groups
    if any(line.row.name in choices.groups for line in lines):
        return True
    keeps_order = not choices.methods.shown or len([*groupby(line.group for line in lines)]) == len(sizes)
    return keeps_order and min(sizes[_KINDS[False]], sizes[_KINDS[True]]) > 1


def _score_column(group: ResultGroup, metric: MetricRecord, lines: Sequence[_Line]) -> Column:
    cells, means, spreads = [], [], []
    for line in lines:
        mean, spread, digits, marks = math.nan, math.nan, metric.digits, tuple[Mark, ...]()
        if isinstance(line.row, QuotedRow):
            mean = quoted_value(line.row, group, metric)
            digits = digits if math.isnan(mean) else min(digits, line.row.digits[metric.name])
        elif row := group.all_rows.get(line.row.name):
            found = group.estimate(row, metric)
            mean, spread = found.mean, found.seed_spread
            marks = tuple(mark for mark in row.marks if mark not in line.label.marks)
        cells.append(replace(number(mean, digits), marks=marks, lacking_digits=metric.digits - digits))
        means.append(mean)
        spreads.append(spread)
    column = mean_column(means, spreads, metric)
    cells = [replace(cell, rank=ranked.rank) for cell, ranked in zip(cells, column.cells, strict=True)]
    citation = group.report.bibliography.key_for(dataset_citation(group.dataset.published_as))
    return replace(
        column, title=Cell(column.title.text), cells=cells, group=Cell(group.label, citation=citation)
    )


def _cost_columns(report: Report, first: ResultGroup, lines: Sequence[_Line]) -> list[Column]:
    """Return the columns of parameters and of operations, which are for the `first` dataset's scenes."""
    rows = [line.row if isinstance(line.row, ReportRow) else None for line in lines]
    networks = sum(bool(row and row.record.parameter_count) for row in rows)
    if not (networks > 1 if report.choices.cost is None else report.choices.cost):
        return []
    on_first = [row and first.all_rows.get(row.name) for row in rows]
    return with_values(parameters_column(rows), operations_column(on_first))


def _caption(groups: Sequence[ResultGroup]) -> str:
    *others, last = (group.label for group in groups)
    datasets = f"{', '.join(others)} and {last}" if others else last
    counts = [group.dataset.scene_count for group in groups]
    scenes = (
        count_text(counts[0], "test scene") + " each" * bool(others)
        if len(set(counts)) == 1
        else f"{', '.join(map(str, counts))} test scenes"
    )
    return f"Quantitative comparison on {datasets}, averaged over {scenes}."


def results_table(groups: Sequence[ResultGroup]) -> Table:
    """The headline means of one protocol's groups, side by side."""
    report = groups[0].report
    lines = _lines(report, groups)
    if has_groups := _has_groups(report, lines):
        order = [line.group for line in lines]
        lines.sort(key=lambda line: order.index(line.group))
    scores = [_score_column(group, metric, lines) for group in groups for metric in group.headline]
    costs = _cost_columns(report, groups[0], lines)
    foot = notes.on_ranks(scores) + notes.on_seeds(groups, scores)
    if any(column.title.text == "GMAC" for column in costs):
        foot.append(f"GMAC: billions of multiply-accumulates for one scene of {groups[0].label}.")
    foot += notes.on_leads(groups) + notes.on_missing_values(scores)
    foot += notes.on_takes(groups) + notes.on_exclusions(groups)
    columns = [Column(Cell("Method"), [line.label for line in lines], words=True), *costs, *scores]
    table = table_for(groups, "results", _caption(groups), columns, foot)
    one_cell = report.choices.one_cell if len({group.headline for group in groups}) == 1 else False
    return replace(table, row_groups=[line.group for line in lines] * has_groups, one_cell=one_cell)
