"""Ablation tables: a method and its variants, with a column for each setting that they change."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from pydantic import JsonValue

from l3fbench.reporting.notation import MISSING, TIMES
from l3fbench.reporting.report import ReportRow, ResultGroup
from l3fbench.reporting.tables import notes
from l3fbench.reporting.tables.building import Line, label_column, score_column, score_notes, table_for
from l3fbench.reporting.tables.cost import parameters_column
from l3fbench.reporting.tables.model import Cell, Column, Table
from l3fbench.storage.workspace import file_name


def _setting_cell(value: JsonValue) -> Cell:
    if isinstance(value, bool):
        return Cell("✓" if value else TIMES, int(value))
    if isinstance(value, float):
        return Cell(f"{value:g}")
    if isinstance(value, str):
        return Cell(value)
    return Cell(json.dumps(value, ensure_ascii=False).replace("null", "none"))


def _settings(row: ReportRow) -> dict[str, JsonValue]:
    """Return every setting that the row is known to have been run with, changed by a variant or not."""
    record, training = row.record, dict[str, JsonValue]()
    if (weights := record.weights) and weights.steps:
        seeds, datasets = ", ".join(row.seeds), "+".join(weights.trained_on)
        training = {"steps": weights.steps, "seed": seeds, "train_on": datasets, **weights.recipe}
    return training | record.parameters | record.changes


def _lines(rows: Sequence[ReportRow]) -> list[Line]:
    """Return a line for each row. A variant that the user has not named is V1, V2, ..."""
    numbers, lines = count(1), []
    for row in rows:
        suffix = row.name.removeprefix(row.record.base)
        is_unnamed = suffix.startswith(" (") and row.label.endswith(suffix) and row.is_variant_of(rows)
        lines.append(Line(Cell(f"V{next(numbers)}" if is_unnamed else row.label, marks=row.marks), [row]))
    return lines


def ablation_tables(group: ResultGroup) -> Iterator[Table]:
    """Yield a table for each method with variants, hidden or not. `cross_table` has other training data."""
    every = group.all_rows.values()
    for base in dict.fromkeys(row.record.base for row in every):
        rows = [row for row in every if row.record.base == base]
        plainest = min(rows, key=lambda row: len(row.record.changes))
        rows = [row for row in rows if row.record.data_changes == plainest.record.data_changes]
        used, settings = [*map(_settings, rows)], []
        for name in dict.fromkeys(name for row in rows for name in row.record.changes):
            cells = [_setting_cell(each[name]) if name in each else Cell(MISSING) for each in used]
            if len(set(cells)) > 1:
                settings.append(Column(Cell(name.replace("_", " ")), cells))
        # A variant may set the very value that was fitted for its method, and has no other table.
        if not settings and not any(row.is_variant_of(rows) for row in rows):
            continue
        lines = _lines(rows)
        columns = [label_column(lines, "Variant"), *settings]
        if len({row.record.parameter_count for row in rows}) > 1:
            columns.append(parameters_column(rows))
        columns += [score_column(group, metric, lines) for metric in group.headline]
        label = group.report.labels.get(base, base)
        caption = f"Ablation of {label} on {group.label}, averaged over {notes.scene_count(group)}."
        foot, seeds = score_notes([group], lines, columns), notes.on_seeds([replace(group, rows=tuple(rows))])
        yield table_for(group, f"ablation_{file_name(base)}", caption, columns, foot, seeds)
