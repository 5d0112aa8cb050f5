"""Tables of scores: by scene, by metric, and as paired differences."""

import math
from collections.abc import Sequence
from dataclasses import replace

from l3fbench.reporting.caveats import published_overlaps
from l3fbench.reporting.comparisons import SAME_METHOD, paired_metrics, pairs
from l3fbench.reporting.notation import format_range, heading
from l3fbench.reporting.report import AMPLIFICATION, ResultGroup
from l3fbench.reporting.statistics import DRAWS, EXACT_SCENES, FEWEST_SCENES, LEVEL
from l3fbench.reporting.tables import notes
from l3fbench.reporting.tables.building import mean_column, method_cell, method_column, table_for, with_ranks
from l3fbench.reporting.tables.model import Cell, Column, Table, number, text_column
from l3fbench.reporting.tables.published import published_scene_columns


def _sample_phrase(group: ResultGroup) -> str:
    """Say what a group's errors and intervals are computed over."""
    return notes.scene_count(group) + " and the seeds" * any(len(row.seeds) > 1 for row in group.rows)


def metrics_table(group: ResultGroup) -> Table | None:
    """Each method's mean and 95% interval for every metric."""
    metrics = [metric for metric in group.metrics if metric.name != AMPLIFICATION]
    if not metrics:
        return None
    columns = [method_column(group.rows)]
    for metric in metrics:
        found = [group.estimate(row, metric) for row in group.rows]
        means = [number(each.mean, metric.digits) for each in found]
        column = mean_column(means, [each.interval()[1] - each.mean for each in found], metric)
        title = Cell(heading(metric), citation=metric.citation)
        columns.append(replace(column, title=title, half_width_name="95% half-width"))
    interval = " ± 95% interval" if any(column.half_widths for column in columns) else ""
    foot = notes.on_test_scenes([group]) + notes.on_ranks(columns)
    foot += notes.on_seeds([group]) + notes.on_missing_values(columns)
    caption = f"Results on {group.label}: mean{interval} over {_sample_phrase(group)}."
    return table_for(group, "metrics", caption, columns, foot, notes.on_leads(group, metrics))


def scenes_table(group: ResultGroup) -> Table:
    """The headline scores of each test scene, and their means."""
    overlapping = published_overlaps(group.dataset)
    means = {"Mean": list(group.scenes)}
    if overlapping and (apart := [scene for scene in group.scenes if scene not in overlapping]):
        means["Mean without overlaps"] = apart
    cells = {}
    for metric in group.headline:
        by_row = (group.values(row, metric) for row in group.rows)
        values = [[*own, *(group.mean_over(scenes, own) for scenes in means.values())] for own in by_row]
        lines = ([number(value, metric.digits) for value in line] for line in zip(*values, strict=True))
        cells[metric.name] = [with_ranks(line, metric) for line in lines]
    columns = [text_column("Take" if group.has_takes else "Scene", [*group.scenes.values(), *means])]
    for index, row in enumerate(group.rows):
        for metric in group.headline:
            title = Cell(heading(metric.model_copy(update={"unit": ""})))
            own = [line[index] for line in cells[metric.name]]
            for line, scene in enumerate(group.scenes):
                own[line] = replace(own[line], opens=(*group.key, scene, row.name))
            columns.append(Column(title, own, group=method_cell(row)))
    foot = notes.on_test_scenes([group])
    foot += [f"{metric.label} is in {metric.unit}." for metric in group.headline if metric.unit]
    foot += notes.on_ranks(columns) + notes.on_seeds([group])
    foot += notes.on_missing_values(columns) + notes.on_takes([group])
    caption = f"Results for each {'take' if group.has_takes else 'test scene'} of {group.label}."
    quoted, quoted_notes = published_scene_columns(group, len(means))
    table = table_for(group, "scenes", caption, columns + quoted, foot + quoted_notes)
    return replace(table, totals=len(means))


def amplification_table(groups: Sequence[ResultGroup]) -> Table | None:
    """The range of predicted amplification, as in the L3Fnet paper's Table IV, for one protocol's groups."""
    lines = [
        (group.all_rows[name], group.label, Cell(format_range(values.min(), values.max(), metric.digits)))
        for name in groups[0].report.methods
        for group in groups
        for metric in group.metrics
        if metric.name == AMPLIFICATION and (values := group.scores.get((name, AMPLIFICATION))) is not None
    ]
    if not lines:
        return None
    rows, datasets, ranges = zip(*lines, strict=True)
    columns = [method_column(rows), text_column("Dataset", datasets), Column(Cell("Range"), ranges)]
    caption = "Range of the predicted amplification over the test scenes."
    return table_for(groups, "amplification", caption, columns)


def _p_cell(p: float) -> Cell:
    return Cell("<0.001", p) if p < 0.001 else number(p, 3)


def paired_table(group: ResultGroup) -> Table | None:
    """Each method's mean difference from the baseline, with its standard error and p-values."""
    if not (found := pairs(group)):
        return None
    rows = [row for row in group.rows if row is not group.against]
    testable = group.dataset.scene_count >= FEWEST_SCENES
    columns, rivals = [method_column(rows)], len(group.all_rows) - 1
    for metric in paired_metrics(group):
        each = [found.get((row.name, metric.name)) for row in rows]
        title = Cell(heading(metric))
        numbers = {
            "Gap": [number(pair.gap.mean if pair else None, metric.digits, signed=True) for pair in each],
            "s.e.": [number(pair.gap.error if pair else None, metric.digits) for pair in each],
        }
        if testable:
            numbers["p"] = [_p_cell(pair.p if pair else math.nan) for pair in each]
        if testable and rivals > 1:
            numbers["Corr. p"] = [_p_cell(pair.corrected_p if pair else math.nan) for pair in each]
        columns += [Column(Cell(name), cells, title) for name, cells in numbers.items()]
        if testable:
            columns.append(text_column("Verdict", [pair.verdict if pair else "" for pair in each], title))
    kind = "exact" if group.dataset.scene_count <= EXACT_SCENES else f"{DRAWS:,} draws"
    foot = [f"Two-sided sign-flip test over scenes ({kind}), at level {LEVEL}."]
    if rivals > 1:
        hidden = f" ({rivals - len(rows)} not shown)" * (rivals > len(rows))
        foot.append(
            f"Corr. p, which decides the verdict, is corrected within each metric for all {rivals} methods "
            f"that were evaluated{hidden}, by Westfall and Young's step-down method."
        )
    if any(len(row.seeds) > 1 for row in group.all_rows.values()):
        foot.append(
            "Each p is the larger of that and of a t test that counts both scene and seed variance "
            "(Banerjee's, with Holm's correction)."
        )
    if any(pair.verdict == SAME_METHOD for pair in found.values()):
        foot.append("Rows that differ only in their seed are not tested.")
    foot = foot * testable + notes.on_leads(group) + notes.on_seeds([group]) + notes.on_test_scenes([group])
    if len(found) < len(rows) * len(paired_metrics(group)):
        foot.append("A gap needs finite values of both methods on every scene.")
    against = group.against.label + "".join(f" ({mark.words})" for mark in group.against.marks)
    caption = f"Difference from {against} on {group.label}: mean and standard error over"
    table = table_for(group, "paired", f"{caption} {_sample_phrase(group)}.", columns, foot, against=against)
    return replace(table, note_level="full")
