"""What each method costs: parameters, operations, time and memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from l3fbench.reporting.notation import MISSING
from l3fbench.reporting.report import ReportRow, ResultGroup
from l3fbench.reporting.tables.building import method_column, table_for
from l3fbench.reporting.tables.model import Cell, Column, Table, number, text_column

_TIMING_NOTE = "Time is the mean over the test scenes. Memory is the peak increase during restoration."


def _three_figures(value: float | None, unit: float = 1) -> Cell:
    """Print `value / unit` with three significant figures, or with two if it is below 0.01."""
    if value is None or not 0 < value < math.inf:
        return number(value, 0)
    exponent = math.floor(math.log10(value / unit))
    return number(value / unit, max(0, 2 - exponent) if exponent >= -2 else 1 - exponent)


def parameters_column(rows: Sequence[ReportRow | None]) -> Column:
    counts = [row.record.parameter_count if row else None for row in rows]
    return Column(Cell("Params (M)"), [_three_figures(count, 1e6) for count in counts])


def operations_column(rows: Sequence[ReportRow | None]) -> Column:
    return Column(Cell("GMAC"), [_three_figures(row.record.operations if row else None, 1e9) for row in rows])


def with_values(*columns: Column) -> list[Column]:
    """Return the columns that hold more than dashes."""
    return [column for column in columns if any(cell.text != MISSING for cell in column.cells)]


def networks_timed_apart(rows: Sequence[ReportRow]) -> list[ReportRow]:
    """Return the built-in networks among `rows` if a user's network is there too, and otherwise none.

    Built-in networks run on folded and faster layers, and a user's runs its plain `forward`. So the time and
    memory of the two kinds must not be shown side by side.
    """
    networks = [row for row in rows if row.record.weights]
    built_in = [row for row in networks if row.record.fidelity != "user"]
    return built_in if len(built_in) < len(networks) else []


def _time_columns(group: ResultGroup, rows: Sequence[ReportRow | None]) -> tuple[list[Column], list[str]]:
    """Return the columns of time, memory and device, and a note if one device ran all the rows."""
    seconds = [_three_figures(group.mean_seconds(row) if row else None) for row in rows]
    sizes = (group.per_scene(group.results.costs, "peak_mb", row.name).max() if row else None for row in rows)
    peaks = [number(each, 0) for each in sizes]
    columns = with_values(Column(Cell("Time (s)"), seconds), Column(Cell("Memory (MB)"), peaks))
    devices = [(row.record.device if row else None) or MISSING for row in rows]
    if len(named := set(devices) - {MISSING}) > 1:
        return columns + [text_column("Device", devices)] * bool(columns), []
    return columns, [f"Device: {device}." for device in named]


def cost_tables(group: ResultGroup) -> Iterator[Table]:
    """Yield the group's cost tables. Nothing is ranked, as rows may be timed on other days and machines."""
    # What the methods were trained on has no bearing on their cost.
    group, rows = replace(group, caveats=()), group.rows
    apart, notes = networks_timed_apart(rows), [_TIMING_NOTE]
    counts = with_values(parameters_column(rows), operations_column(rows))
    timing, device = _time_columns(group, [None if row in apart else row for row in rows])
    if any(row.record.operations for row in rows):
        notes.append("GMAC: billions of multiply-accumulates.")
    own_timing, own_device = _time_columns(group, apart)
    if own_timing:
        notes.append("Built-in networks run on faster layers, so their time and memory have their own table.")
    if counts or timing:
        caption = f"Cost of restoring one scene of {group.label}."
        yield table_for(group, "cost", caption, [method_column(rows), *counts, *timing], notes + device)
    if own_timing:
        caption = (
            f"Time and memory of the built-in networks for one scene of {group.label}. They run on folded "
            "and faster layers, so these figures cannot be compared with those of a plain forward pass."
        )
        columns = [method_column(apart), *own_timing]
        yield table_for(group, "builtin_cost", caption, columns, [_TIMING_NOTE, *own_device])
