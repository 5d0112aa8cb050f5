"""Which tables a report gets, in the order in which a paper would give them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

from l3fbench.reporting.report import Report
from l3fbench.reporting.tables import ablation, breakdown, cost, curation, published, results, scores
from l3fbench.reporting.tables.model import Table


def all_tables(report: Report) -> dict[str, list[Table]]:
    """Return the report's tables by section title. Empty sections are left out."""
    groups, protocols = report.groups, report.by_protocol()
    audit, shifts = map(report.select_lines, (report.combined.statistics, report.combined.alignment))
    sift = report.bibliography.key_for(curation.SIFT_KEY)
    sections: dict[str, Iterable[Table | None]] = {
        "Results": map(results.results_table, protocols),
        "Paired differences": map(scores.paired_table, groups),
        "Ablations": chain(*map(ablation.ablation_tables, groups)),
        "Across datasets": map(results.cross_table, protocols),
        "Breakdown": breakdown.breakdown_tables(groups),
        "All metrics": map(scores.metrics_table, groups),
        "Scenes": map(scores.scenes_table, groups),
        "Amplification": map(scores.amplification_table, protocols),
        "Cost": chain(*map(cost.cost_tables, groups)),
        "Datasets": [curation.statistics_summary(audit), curation.alignment_summary(shifts, sift)],
        "Published elsewhere": [published.reproduction_table(report), *published.published_tables(report)],
    }
    # Paired tables are at the full level unless the user asks for no notes.
    level: dict[str, Any] = {} if report.choices.notes == "short" else {"note_level": report.choices.notes}
    found = {title: [replace(each, **level) for each in tables if each] for title, tables in sections.items()}
    return {title: tables for title, tables in found.items() if tables}
