"""Paired comparisons of methods over scenes and seeds."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from l3fbench.reporting.report import ReportRow, ResultGroup
from l3fbench.reporting.statistics import FEWEST_SCENES, LEVEL, MeanEstimate, estimate, paired_test
from l3fbench.results.run_record import MetricRecord

SAME_METHOD = "same method"


@dataclass(frozen=True)
class PairedResult:
    """A method's per-scene scores minus those of the group's baseline, `against`, and the test's result."""

    gap: MeanEstimate
    # The p-value of this comparison alone, and the one corrected for all comparisons on its metric.
    p: float
    corrected_p: float
    verdict: str


def paired_metrics(group: ResultGroup) -> list[MetricRecord]:
    """The group's headline metrics for which higher or lower is known to be better."""
    return [metric for metric in group.headline if metric.higher_is_better is not None]


def _differ_only_in_seed(one: ReportRow, other: ReportRow) -> bool:
    """Whether two rows are one method under different seeds, so that any gap between them is luck."""
    return one.seeds != other.seeds and one.record.same_but_for_seed(other.record)


def _gap(group: ResultGroup, row: ReportRow, other: ReportRow, metric: MetricRecord) -> MeanEstimate | None:
    ours, theirs = group.samples(row, metric), group.samples(other, metric)
    return estimate(ours, theirs) if np.isfinite(ours).all() and np.isfinite(theirs).all() else None


def _pairs_on(group: ResultGroup, metric: MetricRecord) -> Iterator[tuple[str, PairedResult]]:
    gaps = {
        name: gap
        for name, row in group.all_rows.items()
        if row is not group.against and (gap := _gap(group, row, group.against, metric))
    }
    for (name, gap), corrected in zip(gaps.items(), paired_test([*gaps.values()]), strict=True):
        p = paired_test([gap])[0]
        if len(gap.per_scene) < FEWEST_SCENES:
            p, corrected, verdict = math.nan, math.nan, "too few scenes"
        elif _differ_only_in_seed(group.all_rows[name], group.against):
            p, corrected, verdict = math.nan, math.nan, SAME_METHOD
        elif corrected > LEVEL:
            verdict = "not significant" if p > LEVEL else "not significant after correction"
        else:
            verdict = "better" if (gap.mean > 0) == metric.higher_is_better else "worse"
        yield name, PairedResult(gap, p, corrected, verdict)


def pairs(group: ResultGroup) -> dict[tuple[str, str], PairedResult]:
    """Compare each shown method with the baseline, keyed by (method, metric), where all scores are finite.

    Each metric's p-values are corrected for every method that was scored, shown or not. So no choice of rows
    or metrics changes a verdict, and hiding the failures cannot make a lucky row significant.
    """
    shown = {row.name for row in group.rows}
    return {
        (name, metric.name): pair
        for metric in paired_metrics(group)
        for name, pair in _pairs_on(group, metric)
        if name in shown
    }


def doubtful_lead(group: ResultGroup, metric: MetricRecord) -> str | None:
    """Name the best method and the first that it does not beat significantly, by the uncorrected p-value."""
    if metric.higher_is_better is None:
        return None
    means = {row.name: group.estimate(row, metric).mean for row in group.rows}
    rows = [row for row in group.rows if not math.isnan(means[row.name])]
    rows.sort(key=lambda row: means[row.name], reverse=metric.higher_is_better)
    for rival in rows[1:]:
        gap = _gap(group, rows[0], rival, metric)
        if gap and (_differ_only_in_seed(rows[0], rival) or paired_test([gap])[0] > LEVEL):
            return f"{rows[0].label} over {rival.label}"
    return None
