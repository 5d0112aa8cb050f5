"""Which tables a report gets, in the order in which a paper would give them."""

from collections.abc import Iterator
from itertools import chain

from l3fbench.reporting.report import Report
from l3fbench.reporting.tables import ablation, cost, curation, published, results, scores
from l3fbench.reporting.tables.model import Table


def all_tables(report: Report) -> dict[str, list[Table]]:
    """Return the report's tables by section title. Empty sections are left out."""
    groups, protocols = report.groups, report.by_protocol()
    sections: dict[str, Iterator[Table | None]] = {
        "Results": map(results.results_table, protocols),
        "Paired differences": map(scores.paired_table, groups),
        "Ablations": chain(*map(ablation.ablation_tables, groups)),
        "All metrics": map(scores.metrics_table, groups),
        "Scenes": map(scores.scenes_table, groups),
        "Amplification": map(scores.amplification_table, protocols),
        "Cost": chain(*map(cost.cost_tables, groups)),
        "Datasets": curation.dataset_tables(report),
        "Published elsewhere": chain(
            [published.reproduction_table(report)], published.published_tables(report)
        ),
    }
    return {title: found for title, tables in sections.items() if (found := [*filter(None, tables)])}
