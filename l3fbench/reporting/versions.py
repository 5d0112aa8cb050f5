"""Scores of a built-in metric's earlier version, which must never share a column with today's."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from l3fbench.metrics.measuring import conditions_hash
from l3fbench.metrics.registry import METRICS
from l3fbench.reporting.load import ReportInput
from l3fbench.results.folder import Results
from l3fbench.results.run_record import RunRecord

log = logging.getLogger(__name__)

# Dataset, protocol and metric.
ScoreSet = tuple[str, str, str | None]


def stale_metrics(run: RunRecord) -> set[ScoreSet]:
    """Return where a built-in metric was scored by another version than today's."""
    today = {name: conditions_hash(metric) for name, metric in METRICS.items() if metric.version}
    stale = [each for each in run.conditions if today.get(each.metric or "", each.sha256) != each.sha256]
    return {(each.dataset, each.protocol, each.metric) for each in stale}


def _rename_as_old(results: Results, stale: set[ScoreSet]) -> Results:
    def name_of(line: Any) -> Any:
        return f"{line.metric}-old" if (line.dataset, line.protocol, line.metric) in stale else line.metric

    metrics = [*results.run.metrics]
    for each in results.run.metrics:
        if any(each.name == name for *_, name in stale):
            name, label = f"{each.name}-old", f"{each.label} (old version)"
            metrics.append(each.model_copy(update={"name": name, "label": label}))
            log.warning(
                f"{results.folder} has scores of a metric's earlier version. They are shown as '{name}'."
            )
    conditions = tuple(each.model_copy(update={"metric": name_of(each)}) for each in results.run.conditions)
    run = results.run.model_copy(update={"metrics": tuple(metrics), "conditions": conditions})
    scores, views = (
        one.assign(metric=[*map(name_of, one.itertuples())]) for one in (results.scores, results.views)
    )
    return replace(results, run=run, scores=scores, views=views)


def with_versions_apart(sources: Sequence[ReportInput]) -> Iterator[ReportInput]:
    """Give a metric's earlier version a name of its own, if the sources also hold today's on any dataset."""
    today = {(name, conditions_hash(metric)) for name, metric in METRICS.items()}
    conditions = [each for source in sources for each in source.results.run.conditions]
    current = {each.metric for each in conditions if (each.metric, each.sha256) in today}
    for source in sources:
        clash = {each for each in stale_metrics(source.results.run) if each[2] in current}
        yield replace(source, results=_rename_as_old(source.results, clash)) if clash else source
