"""Scores with and without matched brightness and alignment, which show what a method's lead is made of."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations

import pandas as pd

from l3fbench.reporting.notation import heading
from l3fbench.reporting.report import ReportRow, ResultGroup, shown_rows
from l3fbench.reporting.tables import notes
from l3fbench.reporting.tables.building import Line, label_column, score_column, table_for
from l3fbench.reporting.tables.model import Cell, Column, Table, number
from l3fbench.results.run_record import MethodRecord, MetricRecord, ProtocolRecord

_CORRECTION = re.compile(r"\+(?:matched|aligned)")
_MEANINGS = {
    "+matched": "+matched: outputs scaled to the reference's brightness.",
    "+aligned": "+aligned: misalignment of the reference removed.",
}


def plain_protocol(group: ResultGroup) -> str:
    return _CORRECTION.sub("", group.protocol.name)


def _line(first: ReportRow, groups: Sequence[ResultGroup]) -> Line:
    """A method's line. A row of the same name with other weights or seeds is not set beside `first`."""

    def has_same_outputs(row: ReportRow) -> bool:
        return row.seeds == first.seeds and all(map(MethodRecord.can_share_row, row.records, first.records))

    rows = [group.all_rows.get(first.name) for group in groups]
    return Line.of(first.label, [row if row and has_same_outputs(row) else None for row in rows])


def _merits(column: Column, metric: MetricRecord) -> list[float]:
    """The column's numbers as they are printed, with the sign that makes higher better."""
    sign = 1 if metric.higher_is_better else -1
    return [sign * round(cell.value or 0.0, metric.digits) for cell in column.cells]


def _table(groups: Sequence[ResultGroup]) -> Table | None:
    first, lines = groups[0], [_line(row, groups) for row in shown_rows(groups)]
    if not (metrics := [each for each in first.headline if each.higher_is_better is not None][:2]):
        return None
    titles = ["".join(_CORRECTION.findall(group.protocol.name)) or "plain" for group in groups]
    scores, merits, details, changed = [], [], [], dict[str, list[str]]()
    for metric in metrics:
        for place, (group, title) in enumerate(zip(groups, titles, strict=True)):
            column = score_column(group, metric, lines, place)
            scores.append(replace(column, title=Cell(title), group=Cell(heading(metric)), half_widths=()))
            merits.append(_merits(column, metric))
            before, after = merits[-1 - place], merits[-1]
            swaps = [
                f"{lines[one].label.text} passes {lines[other].label.text}"
                for one, other in permutations(range(len(lines)), 2)
                if before[one] < before[other] and after[one] > after[other]
            ]
            if swaps:
                changed.setdefault(title, []).append(metric.label)
                details.append(f"In {metric.label} under {title}, {', '.join(swaps)}.")
    # Only the methods that have every score get a place, so that a missing one moves no other.
    by_protocol = pd.DataFrame(merits[: len(groups)]).T
    ranks = by_protocol.dropna().rank(method="min", ascending=False).reindex(by_protocol.index)
    places = [
        Column(Cell(title), [number(rank, 0) for rank in ranks[place]], Cell(f"Rank by {metrics[0].label}"))
        for place, title in enumerate(titles)
    ]
    where = " and ".join(f"under {title} ({', '.join(labels)})" for title, labels in changed.items())
    caption = (
        f"Effect of brightness and alignment on {first.label}, averaged over {notes.scene_count(first)}. "
        + (f"The ranking changes {where}." if where else "The ranking does not change.")
    )
    foot = [meaning for name, meaning in _MEANINGS.items() if name in "".join(titles)]
    foot += notes.on_test_scenes([first]) + notes.on_ranks(scores) + notes.on_missing_values(scores)
    # The caption gives only what all the protocols' descriptions share.
    sentences = re.split(r"(?<=\.) ", first.protocol.description)
    shared = " ".join(text for text in sentences if all(text in each.protocol.description for each in groups))
    plain = replace(first, protocol=ProtocolRecord(name=plain_protocol(first), description=shared))
    columns = [label_column(lines), *scores, *places]
    return table_for(plain, "breakdown", caption, columns, foot, details + notes.on_seeds([first]))


def breakdown_tables(groups: Sequence[ResultGroup]) -> Iterator[Table | None]:
    """Yield a table for each dataset whose protocols differ only in +matched and +aligned."""
    families: dict[tuple[str, str], list[ResultGroup]] = {}
    for group in groups:
        families.setdefault((group.dataset.name, plain_protocol(group)), []).append(group)
    for family in families.values():
        if len(family) > 1:
            family.sort(key=lambda each: (len(each.protocol.name), "+matched" not in each.protocol.name))
            yield _table(family)
