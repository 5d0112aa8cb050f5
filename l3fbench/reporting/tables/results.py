"""Tables of methods by datasets: the main one, with quoted rows and costs, and the cross-dataset one."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from l3fbench.reporting.notation import Mark, count_text
from l3fbench.reporting.quoted import QuotedRow
from l3fbench.reporting.report import Report, ReportRow, ResultGroup, shown_rows
from l3fbench.reporting.tables import notes
from l3fbench.reporting.tables.building import Line, label_column, score_column, score_notes, table_for
from l3fbench.reporting.tables.cost import operations_column, parameters_column, with_values
from l3fbench.reporting.tables.model import Cell, Column, Table, text_column
from l3fbench.results.run_record import TRAIN_ON

_KINDS = {False: "Single-image methods", True: "Light-field methods", None: "Other methods"}
_QUOTED_GROUP = "Quoted results"


def quoted_cell(report: Report, row: QuotedRow) -> Cell:
    """The row's label. A source that cannot be cited is spelt out, so that no number is left without one."""
    label, key = report.choices.rename.get(row.name, row.name), report.bibliography.key_for(row.source)
    return Cell(label if key else f"{label} ({row.source})", marks=(Mark.QUOTED,), citation=key)


def _lines(report: Report, groups: Sequence[ResultGroup]) -> list[tuple[Line, str]]:
    """Return each line of the main table, with the heading of its row group."""
    chosen = report.choices.groups
    lines = [
        (Line(quoted_cell(report, row), [row] * len(groups)), chosen.get(row.name, _QUOTED_GROUP))
        for row in report.quoted
        if any(math.isfinite(group.quoted_value(row, each)) for group in groups for each in group.headline)
    ]
    for row in shown_rows(groups):
        rows = [group.all_rows.get(row.name) or group.row_with_model_of(row) for group in groups]
        lines.append((Line.of(row.label, rows), chosen.get(row.name, _KINDS[row.record.joins_views])))
    return lines


def _has_groups(report: Report, headings: Sequence[str]) -> bool:
    choices, sizes = report.choices, Counter(headings)
    if choices.row_groups is not None:
        return choices.row_groups
    if sizes.keys() & choices.groups.values():
        return True
    keeps_order = not choices.methods.shown or len([*groupby(headings)]) == len(sizes)
    return keeps_order and min(sizes[_KINDS[False]], sizes[_KINDS[True]]) > 1


def _cost_columns(report: Report, lines: Sequence[Line]) -> list[Column]:
    """Return the columns of parameters and of operations, which are for the first dataset's scenes."""
    measured = [[row if isinstance(row, ReportRow) else None for row in line.rows] for line in lines]
    rows = [next(filter(None, own), None) for own in measured]
    networks = sum(bool(row and row.record.parameter_count) for row in rows)
    if not (networks > 1 if report.choices.cost is None else report.choices.cost):
        return []
    return with_values(parameters_column(rows), operations_column([own[0] for own in measured]))


def _by_datasets(
    groups: Sequence[ResultGroup], kind: str, subject: str, lines: Sequence[Line], about: Sequence[Column]
) -> Table:
    """Return a table of the lines' labels, the columns `about` them, and their scores on each dataset."""
    *others, last = (group.label for group in groups)
    datasets = f"{', '.join(others)} and {last}" if others else last
    counts = [group.dataset.scene_count for group in groups]
    scenes = f"{', '.join(map(str, counts))} test scenes"
    if len(set(counts)) == 1:
        scenes = count_text(counts[0], "test scene") + " each" * bool(others)
    scores = []
    for place, group in enumerate(groups):
        title = Cell(group.label, citation=group.report.bibliography.dataset_key(group.dataset.published_as))
        scores += [replace(score_column(group, each, lines, place), group=title) for each in group.headline]
    foot = score_notes(groups, lines, scores)
    if any(column.title.text == "GMAC" for column in about):
        foot.append(f"GMAC are per scene of {groups[0].label}.")
    caption = f"{subject} on {datasets}, averaged over {scenes}."
    columns = [label_column(lines), *about, *scores]
    table = table_for(groups, kind, caption, columns, foot, notes.on_takes(groups))
    return replace(table, one_cell=groups[0].report.choices.one_cell)


def results_table(groups: Sequence[ResultGroup]) -> Table:
    """The headline means of one protocol's groups, side by side."""
    report = groups[0].report
    headed = _lines(report, groups)
    order = [heading for _, heading in headed]
    if has_groups := _has_groups(report, order):
        headed.sort(key=lambda each: order.index(each[1]))
    lines, headings = zip(*headed, strict=True)
    table = _by_datasets(groups, "results", "Quantitative comparison", lines, _cost_columns(report, lines))
    remarks = dict.fromkeys(
        note for group in groups for note in notes.on_leads(group) + notes.on_steps(group)
    )
    details = [*notes.on_seeds(groups), *remarks, *table.details]
    return replace(table, details=details, row_groups=headings * has_groups)


def cross_table(groups: Sequence[ResultGroup]) -> Table | None:
    """For the methods that were tested away from their training data: a line for each set of weights."""
    report, renamed = groups[0].report, groups[0].report.choices.rename
    bases = {row.record.base for group in groups for row in group.rows}
    learnt = [row for group in groups for row in group.all_rows.values() if row.record.trained_on]
    moved = {row.record.design for row in learnt if not row.is_at_home or TRAIN_ON in row.record.changes}
    # Of the rows that share a model, the one with the plainest name stands for it.
    by_name = sorted(learnt, key=lambda row: -len(row.record.changes))
    models = {row.model: row for row in by_name if row.record.design in moved and row.record.base in bases}
    rows, shown = [*models.values()], {row.model for group in groups for row in group.rows}
    # A single line would only repeat the main table.
    if len(rows) < 2 and shown.issuperset(models):
        return None
    names = enumerate([*report.labels, *report.datasets])
    places = defaultdict(lambda: math.inf, {name: float(place) for place, name in names})
    rows.sort(key=lambda row: (places[row.record.base], row.family, places[row.record.trained_on[0]]))
    alike, lines = Counter((row.family, row.record.trained_on) for row in rows), []
    for row in rows:
        label = report.labels.get(row.family, row.record.without_training(row.label))
        label = row.label if alike[row.family, row.record.trained_on] > 1 else label
        # A column of its own names the training data, which needs no mark then.
        lines.append(Line.of(label, [group.row_with_model_of(row) for group in groups], Mark.OTHER_DATA))
    trained = ["+".join(renamed.get(name, name) for name in row.record.trained_on) for row in rows]
    return _by_datasets(groups, "cross", "Cross-dataset test", lines, [text_column("Trained on", trained)])
