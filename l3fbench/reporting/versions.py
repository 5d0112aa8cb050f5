"""Scores of a built-in metric's earlier version, which must never share a column with today's."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from l3fbench.metrics.measuring import conditions_hash
from l3fbench.metrics.registry import METRICS
from l3fbench.reporting.load import ReportInput
from l3fbench.results.run_record import Conditions, RunRecord

log = logging.getLogger(__name__)

# Dataset, protocol and metric.
Column = tuple[str, str, str | None]
_NAME_SUFFIX, _LABEL_SUFFIX = "-old", " (old version)"


def _column(conditions: Conditions) -> Column:
    return conditions.dataset, conditions.protocol, conditions.metric


def stale_metrics(run: RunRecord) -> set[Column]:
    """The columns that were scored by another version of a built-in metric than today's."""
    revised = {name: conditions_hash(metric) for name, metric in METRICS.items() if metric.version}
    return {
        _column(each) for each in run.conditions if revised.get(each.metric or "", each.sha256) != each.sha256
    }


def _renamed(source: ReportInput, columns: set[Column]) -> ReportInput:
    results, names = source.results, {name for *_, name in columns}

    def name_of(column: Column) -> str | None:
        return f"{column[2]}{_NAME_SUFFIX}" if column in columns else column[2]

    def renamed(table: pd.DataFrame) -> pd.DataFrame:
        own = zip(table.dataset, table.protocol, table.metric, strict=True)
        return table.assign(metric=[str(name_of(column)) for column in own])

    old = [
        each.model_copy(update={"name": each.name + _NAME_SUFFIX, "label": each.label + _LABEL_SUFFIX})
        for each in results.run.metrics
        if each.name in names
    ]
    for record in old:
        log.warning(
            f"{results.folder} has scores of a metric's earlier version. They are shown as '{record.name}'."
        )
    conditions = [
        each.model_copy(update={"metric": name_of(_column(each))}) for each in results.run.conditions
    ]
    run = results.run.model_copy(
        update={"metrics": (*results.run.metrics, *old), "conditions": tuple(conditions)}
    )
    return replace(
        source,
        results=replace(results, run=run, scores=renamed(results.scores), views=renamed(results.views)),
    )


def with_versions_apart(sources: Sequence[ReportInput]) -> list[ReportInput]:
    """Give a metric's earlier version a name of its own, if the sources also hold today's on any dataset."""
    stale = [stale_metrics(source.results.run) for source in sources]
    current = {
        each.metric
        for source, columns in zip(sources, stale, strict=True)
        for each in source.results.run.conditions
        if _column(each) not in columns
    }
    clashes = [{column for column in columns if column[2] in current} for columns in stale]
    return [
        _renamed(source, clash) if clash else source for source, clash in zip(sources, clashes, strict=True)
    ]
