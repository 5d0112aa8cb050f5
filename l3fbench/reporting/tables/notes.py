"""The sentences of captions and footnotes that several tables share."""

import math
import re
from collections.abc import Iterable, Sequence

from l3fbench.reporting.caveats import published_overlap_note, published_overlaps
from l3fbench.reporting.comparisons import doubtful_lead
from l3fbench.reporting.notation import TIMES, colour_space, count_text
from l3fbench.reporting.report import ReportRow, ResultGroup
from l3fbench.reporting.statistics import FEWEST_SCENES, LEVEL
from l3fbench.reporting.tables.model import Column
from l3fbench.results.run_record import MetricRecord, ProtocolRecord

# A paper mentions a crop or a rounding, and not the lack of one.
_CAPTION_WORDING = {
    ", (whole and )?unrounded": "",
    ", at most ": ", within ",
    ", outputs ": ", with outputs ",
    r"(?<=\d)x(?=\d)": TIMES,
}


def protocol_sentence(protocol: ProtocolRecord) -> str:
    """Reword a protocol's description for a caption. The stored text identifies it, so that cannot change."""
    text = protocol.description.strip().removesuffix(".")
    if not text.startswith("The central "):
        return f"Protocol {protocol.name}: {text}." if text else f"Protocol {protocol.name}."
    text = f"Evaluated{colour_space(protocol)} on the{text.removeprefix('The')}"
    for stored, shown in _CAPTION_WORDING.items():
        text = re.sub(stored, shown, text)
    first, stop, rest = text.partition(". ")
    name = "" if re.fullmatch(r"\d+x\d+|single", protocol.name) else f" (protocol {protocol.name})"
    return f"{first}{name}{stop}{rest}."


def scene_count(group: ResultGroup) -> str:
    takes = f" ({len(group.scenes)} takes, averaged within each scene first)" * group.has_takes
    return count_text(group.dataset.scene_count, "test scene") + takes


def on_spreads(rows: Iterable[ReportRow]) -> list[str]:
    counts = " or ".join(map(str, sorted({len(row.seeds) for row in rows} - {1})))
    return [f"±: standard deviation over {counts} seeds."] if counts else []


def on_seeds(groups: Sequence[ResultGroup]) -> list[str]:
    """Say which rows are means over how many seeds."""
    rows = [(group, row) for group in groups for row in group.rows]
    by_count: dict[int, dict[str, None]] = {}
    for group, row in rows:
        if len(row.seeds) > 1:
            varies = any(len(other.seeds) != len(row.seeds) for _, other in rows if other.name == row.name)
            by_count.setdefault(len(row.seeds), {})[row.label + f" on {group.label}" * varies] = None
    notes = [f"Means over {count} seeds: {', '.join(labels)}." for count, labels in sorted(by_count.items())]
    if len(notes) == 1 and all(len(row.seeds) > 1 for _, row in rows):
        return [f"Means over {min(by_count)} seeds."]
    return notes


def on_leads(group: ResultGroup, metrics: Sequence[MetricRecord] = ()) -> list[str]:
    """Say where the best method's lead is not significant or cannot be tested. Default: headline metrics."""
    if len(group.rows) < 2:
        return []
    if group.dataset.scene_count < FEWEST_SCENES:
        return [f"Too few scenes on {group.label} to tell any gap from noise: a test needs {FEWEST_SCENES}."]
    close: dict[str, list[str]] = {}
    for metric in metrics or group.headline:
        if lead := doubtful_lead(group, metric):
            close.setdefault(lead, []).append(metric.label)
    leads = "; ".join(f"{pair} in {', '.join(labels)}" for pair, labels in close.items())
    single = ", ".join(row.label for row in group.rows if row.record.weights and len(row.seeds) == 1)
    notes = {
        f"Leads that are not significant (paired test, p > {LEVEL}): {leads} on {group.label}.": leads,
        f"One seed of {single}: a verdict is about these weights only, not about the method.": single,
    }
    return [note for note, applies in notes.items() if applies]


def on_steps(group: ResultGroup) -> list[str]:
    """Give each row's training steps, which its name does not tell."""
    weights = {row.label: row.record.weights for row in group.rows}
    steps = ", ".join(f"{label} {each.steps}" for label, each in weights.items() if each and each.steps)
    return [f"Training steps on {group.label}: {steps}."] if steps else []


def on_takes(groups: Sequence[ResultGroup]) -> list[str]:
    return [f"Means on {group.label} are over {scene_count(group)}." for group in groups if group.has_takes]


def on_ranks(columns: Sequence[Column]) -> list[str]:
    lowest = max(cell.rank for column in columns for cell in column.cells)
    return ["Best in bold, second underlined."] if lowest > 1 else ["Best in bold."] if lowest else []


def on_missing_values(columns: Sequence[Column]) -> list[str]:
    """Explain missing and infinite values, if the columns have any."""
    values = [cell.value for column in columns for cell in column.cells if cell.value is not None]
    notes = {
        "A dash marks a missing value.": math.isnan,
        "One infinite value makes a mean infinite.": math.isinf,
    }
    return [note for note, applies in notes.items() if any(map(applies, values))]


def on_test_scenes(groups: Sequence[ResultGroup]) -> list[str]:
    """Name the test scenes that are known to overlap the training split, and count the excluded ones."""
    known = {group.scenes[scene]: None for group in groups for scene in published_overlaps(group.dataset)}
    notes = published_overlap_note(known)
    for group in groups:
        excluded = [group.dataset.take_group(take) for take in group.dataset.excluded]
        scored = group.dataset.take_groups
        counts = {"scene": len(set(excluded) - set(scored)), "take": sum(each in scored for each in excluded)}
        if what := " and ".join(count_text(count, noun) for noun, count in counts.items() if count):
            notes.append(f"{what} of {group.label} excluded.")
    return notes
