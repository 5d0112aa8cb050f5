"""Ablation tables: a method and its variants, with a column for each setting that they change."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from pydantic import JsonValue

from l3fbench.reporting.notation import MISSING, TIMES
from l3fbench.reporting.report import ReportRow, ResultGroup
from l3fbench.reporting.tables import notes
from l3fbench.reporting.tables.building import mean_column, table_for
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


def _setting_column(name: str, rows: Sequence[ReportRow]) -> Column:
    cells = [_setting_cell(each[name]) if name in each else Cell(MISSING) for each in map(_settings, rows)]
    return Column(Cell(name.replace("_", " ")), cells)


def _variant_column(rows: Sequence[ReportRow]) -> Column:
    """Return the rows' labels. A label that only lists its changes becomes V1, V2, ... instead."""
    numbers, cells = count(1), []
    for row in rows:
        changes = " ".join(f"{name}={value}" for name, value in sorted(row.record.changes.items()))
        label = f"V{next(numbers)}" if row.label.endswith(f" ({changes})") else row.label
        cells.append(Cell(label, marks=row.marks))
    return Column(Cell("Variant"), cells, words=True)


def ablation_tables(group: ResultGroup) -> Iterator[Table]:
    for base in dict.fromkeys(row.record.base for row in group.rows):
        rows = [row for row in group.rows if row.record.base == base]
        changed = dict.fromkeys(name for row in rows for name in row.record.changes)
        if len(rows) < 2 or not changed:
            continue
        columns = [_variant_column(rows), *(_setting_column(name, rows) for name in changed)]
        if len({row.record.parameter_count for row in rows}) > 1:
            columns.append(parameters_column(rows))
        for metric in group.headline:
            found = [group.estimate(row, metric) for row in rows]
            means, spreads = [each.mean for each in found], [each.seed_spread for each in found]
            columns.append(mean_column(means, spreads, metric))
        label = next((row.label for row in rows if row.name == base), base)
        caption = f"Ablation of {label} on {group.label}, averaged over {notes.scene_count(group)}."
        seeds = notes.on_seeds([replace(group, rows=tuple(rows))], columns)
        foot = notes.on_ranks(columns) + seeds + notes.on_missing_values(columns)
        yield table_for(group, f"ablation_{file_name(base)}", caption, columns, foot)
