"""The results as a report shows them: selected, ordered, labelled, and grouped by dataset and protocol."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from l3fbench.reporting.bibliography import Bibliography
from l3fbench.reporting.caveats import caveats
from l3fbench.reporting.choices import Choices
from l3fbench.reporting.latex import LatexLabels
from l3fbench.reporting.load import ReportInput, seeds_of
from l3fbench.reporting.notation import SYNTHETIC, Mark, in_order, method_marks, own_training_sets
from l3fbench.reporting.quoted import QuotedRow
from l3fbench.reporting.statistics import MeanEstimate, estimate, mean_of_takes
from l3fbench.results.folder import SEED, Results
from l3fbench.results.previews import Preview
from l3fbench.results.run_record import DatasetRecord, MethodRecord, MetricRecord, ProtocolRecord
from l3fbench.storage.workspace import file_name

AMPLIFICATION = "amplification"
GAIN = "gain"
_HEADLINE_METRICS = 2
# Papers print it beside PSNR and SSIM.
_PERCEPTUAL = "lpips"
# The columns that say what a line of costs.csv or views.csv is about, apart from its seed.
_PLACE = ("scene", "method", "metric", "row", "column")


@dataclass(frozen=True)
class ReportRow:
    """One method in a result group."""

    name: str
    label: str
    marks: tuple[Mark, ...]
    # The method's index among all methods, hidden ones included. It fixes its colour in every figure.
    position: int
    # The record of its lowest seed, with the key that the report cites and the devices of all seeds.
    record: MethodRecord
    # Spelt as in scores.csv, where a method without a seed has an empty cell.
    seeds: tuple[str, ...]
    # The stored record of each seed.
    records: Sequence[MethodRecord]
    # Whether the tested dataset is among those that it learnt from.
    is_at_home: bool

    @property
    def family(self) -> str:
        return self.record.without_training(self.name)

    @property
    def model(self) -> tuple[object, ...]:
        """Equal for rows that are one method with the same weights or fit, on any dataset."""
        weights = [(each.seed, each.weights and each.weights.sha256, each.precision) for each in self.records]
        return self.family, self.record.trained_on, *weights

    def is_variant_of(self, rows: Iterable["ReportRow"]) -> bool:
        return any(self.record.is_variant_of(row.record) for row in rows)


@dataclass(frozen=True)
class ResultGroup:
    """The results on one dataset under one protocol. Methods are ranked and compared only within a group."""

    dataset: DatasetRecord
    protocol: ProtocolRecord
    label: str
    # Names and labels of the test scenes.
    scenes: Mapping[str, str]
    rows: tuple[ReportRow, ...]
    # Every row by name, including variants and those that the user hides.
    all_rows: Mapping[str, ReportRow]
    metrics: tuple[MetricRecord, ...]
    # The metrics of the main table, the paired tests and the figures.
    headline: tuple[MetricRecord, ...]
    # The baseline of the paired comparisons.
    against: ReportRow
    # By method and metric, (seed, scene) in the order of `seeds` and `scenes`; NaN where there is none.
    scores: Mapping[tuple[str, str], NDArray[np.float64]]
    # Notes on what the methods that are shown have seen, and on views that are left out.
    caveats: Sequence[str]
    report: "Report"

    @property
    def results(self) -> Results:
        return self.report.combined.results

    @property
    def key(self) -> tuple[str, str]:
        return self.dataset.name, self.protocol.name

    @property
    def has_takes(self) -> bool:
        return len(self.scenes) > self.dataset.scene_count

    @property
    def slug(self) -> str:
        return "_".join(map(file_name, self.key))

    @property
    def setting(self) -> str:
        return f"{self.label}, protocol {self.protocol.name}"

    def row_with_model_of(self, other: ReportRow) -> ReportRow | None:
        """Return the row that has the weights or the fit of `other`, under whatever name it was scored."""
        learnt = (row for row in self.all_rows.values() if row.record.trained_on)
        return next((row for row in learnt if row.model == other.model), None)

    def quoted_value(self, row: QuotedRow, metric: MetricRecord) -> float:
        return row.values.get((*self.key, metric.name), np.nan)

    def by_seed(self, row: ReportRow, metric: MetricRecord) -> NDArray[np.float64]:
        """The method's scores, (seed, scene); NaN where there is none."""
        return self.scores.get((row.name, metric.name), np.full((len(row.seeds), len(self.scenes)), np.nan))

    def values(self, row: ReportRow, metric: MetricRecord) -> NDArray[np.float64]:
        """The mean over seeds on each of `scenes`, take by take; NaN unless every seed has a score."""
        return np.asarray(self.by_seed(row, metric).mean(axis=0))

    def samples(self, row: ReportRow, metric: MetricRecord) -> NDArray[np.float64]:
        """Return (seed, scene) scores with each scene's takes averaged, for means, intervals and tests."""
        return np.array([mean_of_takes(each, self.dataset.take_groups) for each in self.by_seed(row, metric)])

    def estimate(self, row: ReportRow, metric: MetricRecord) -> MeanEstimate:
        return estimate(self.samples(row, metric))

    def mean_over(self, scenes: Collection[str], values: Iterable[float]) -> float:
        """Average the `values` of all test scenes over some of them, with each scene's takes first."""
        by_take = dict(zip(self.scenes, values, strict=True))
        groups = [self.dataset.take_group(scene) for scene in scenes]
        return float(mean_of_takes([by_take[scene] for scene in scenes], groups).mean())

    def part_of(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of a results table that belong to this group, with each method's seeds averaged."""
        here = (table.dataset == self.dataset.name) & (table.protocol == self.protocol.name)
        lines = table[here & table.scene.isin(list(self.scenes))]
        counts = {row.name: len(row.seeds) for row in self.rows}
        if SEED not in lines or max(counts.values()) == 1:
            return lines
        by_seed = lines.groupby([name for name in _PLACE if name in lines], sort=False)
        means = by_seed.mean(numeric_only=True).assign(count=by_seed.size()).reset_index()
        return means[means["count"] == means.method.map(counts)]

    def per_scene(self, table: pd.DataFrame, column: str, method: str = "") -> NDArray[np.float64]:
        """A column of costs or darkness in the order of `scenes`; NaN where there is none."""
        lines = self.part_of(table[table.method == method] if method else table)
        by_scene = dict(zip(lines.scene, lines[column], strict=True))
        return np.array([by_scene.get(scene, np.nan) for scene in self.scenes], float)

    def mean_seconds(self, row: ReportRow) -> float:
        return self.mean_over(self.scenes, self.per_scene(self.results.costs, "seconds", row.name))

    def preview(self, scene: str, source: str) -> Preview | None:
        return self.report.combined.preview(*self.key, scene, source)


@dataclass(frozen=True)
class Report:
    """Everything that tables and figures are built from: the results, the user's options and the groups."""

    combined: ReportInput
    choices: Choices
    # A sentence about each stale row, which is left out.
    left_out: tuple[str, ...] = ()
    quoted: tuple[QuotedRow, ...] = ()
    bibliography: Bibliography = field(default_factory=Bibliography)

    @cached_property
    def datasets(self) -> dict[str, str]:
        """The label of each dataset that is shown, by name and in order."""
        synthetic = {record.name for record in self.combined.results.run.datasets if record.synthetic}
        for table in (self.combined.alignment, self.combined.statistics):
            if SYNTHETIC in table:
                synthetic.update(table.dataset[table[SYNTHETIC].astype(str).str.lower() == "true"])
        labels = {}
        for name in self.choices.datasets.select(self.combined.names["dataset"]):
            label = self.choices.rename.get(name, name)
            labels[name] = label + f" ({SYNTHETIC})" * (name in synthetic and SYNTHETIC not in label.lower())
        return _distinct_labels(labels)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The label of every method by name: those that are shown, in order, and then the hidden ones."""
        rename, labels = self.choices.rename, {}
        for row in self.combined.results.run.methods:
            # A variant that has no name of its own follows its method's label.
            follows = row.base in rename and row.method.startswith(f"{row.base} (")
            label = rename[row.base] + row.method.removeprefix(row.base) if follows else row.label
            labels[row.method] = rename.get(row.method, label or row.method)
        shown = _distinct_labels({name: labels[name] for name in self.choices.methods.select(labels)})
        return shown | {name: label for name, label in labels.items() if name not in shown}

    @cached_property
    def methods(self) -> dict[str, str]:
        """The label of each method that the user has not hidden, by name and in order."""
        return {name: self.labels[name] for name in self.choices.methods.select(self.labels)}

    @cached_property
    def groups(self) -> list[ResultGroup]:
        run = self.combined.results.run
        datasets = [each for name in self.datasets for each in run.datasets if each.name == name]
        return [group for each in product(datasets, run.protocols) if (group := _build_group(self, *each))]

    @cached_property
    def names_and_labels(self) -> list[tuple[str, str]]:
        """The name of each dataset, scene, quoted row, metric and method, with its label."""
        run, rename = self.combined.results.run, self.choices.rename
        defaults = [(name, name) for name in (*self.datasets, *(row.name for row in self.quoted))]
        defaults += [(each.name, each.label) for each in run.metrics]
        scenes = [pair for each in run.datasets for pair in each.scene_labels(rename).items()]
        return [*((name, rename.get(name, label)) for name, label in defaults), *scenes, *self.labels.items()]

    @cached_property
    def latex_labels(self) -> LatexLabels:
        labels, chosen = self.names_and_labels, self.choices.latex_labels
        own = {label: chosen[name] for name, label in labels if name in chosen}
        return LatexLabels({label: own.get(label) for _, label in labels if label} if own else {})

    def by_protocol(self) -> list[list[ResultGroup]]:
        names = dict.fromkeys(group.protocol.name for group in self.groups)
        return [[group for group in self.groups if group.protocol.name == name] for name in names]

    def select_lines(self, table: pd.DataFrame) -> pd.DataFrame:
        """The alignment or statistics rows of the selected datasets, in order, with labels for names."""
        lines = [int(index) for name in self.datasets for index in np.flatnonzero(table.dataset == name)]
        chosen = table.iloc[lines].drop(columns=SYNTHETIC, errors="ignore").reset_index(drop=True)
        return chosen.assign(dataset=chosen.dataset.map(self.datasets))


def shown_rows(groups: Sequence[ResultGroup]) -> list[ReportRow]:
    """Return each method that any of the groups shows, in order, as it is in the first that does."""
    rows = {row.name: row for group in reversed(groups) for row in group.rows}
    return [rows[name] for name in groups[0].report.methods if name in rows]


def _distinct_labels(labels: Mapping[str, str]) -> dict[str, str]:
    uses = Counter(labels.values())
    return {name: label if uses[label] == 1 else f"{label} ({name})" for name, label in labels.items()}


def _report_row(
    report: Report, dataset: DatasetRecord, records: Sequence[MethodRecord], lines: pd.DataFrame
) -> ReportRow:
    record = next((each for each in records if each.fingerprint), records[0])
    devices = {device for each in records if each.device for device in each.device.split(" and ")}
    name, citation = record.method, report.bibliography.key_for(record.citation)
    record = record.model_copy(update={"device": " and ".join(sorted(devices)) or None, "citation": citation})
    position, seeds = report.combined.names["method"].index(name), seeds_of(lines[lines.method == name])
    own = own_training_sets(record, dataset)
    seen = [*record.overlaps, *(dataset.overlaps if own else ())]
    marks = method_marks(records, dataset)
    marks += [Mark.LEAK for each in seen if each.same_content and each.test in dataset.scenes]
    about = position, record, seeds, records, bool(own)
    return ReportRow(name, report.labels[name], tuple(in_order(marks)), *about)


def _build_group(report: Report, dataset: DatasetRecord, protocol: ProtocolRecord) -> ResultGroup | None:
    run, choices, here = report.combined.results.run, report.choices, (dataset.name, protocol.name)
    lines = report.combined.results.scores
    lines = lines[(lines.dataset == dataset.name) & (lines.protocol == protocol.name)]
    records = {key[2]: own for key, own in run.rows.items() if key[:2] == here}
    all_rows = {
        name: _report_row(report, dataset, records[name], lines) for name in report.labels if name in records
    }
    visible = [row for name, row in all_rows.items() if name in report.methods]
    # A variant has the ablation table or the cross-dataset one, and is elsewhere only if the user names it.
    named = {*choices.methods.shown, choices.against}
    rows = {row.name: row for row in visible if row.name in named or not row.is_variant_of(visible)}
    places = {scene: index for index, scene in enumerate(dataset.scenes)}
    scores: dict[tuple[str, str], NDArray[np.float64]] = {}
    valid = lines[["method", "metric", "scene", SEED, "value"]].dropna()
    for method, metric, scene, seed, value in valid.to_numpy():
        if row := all_rows.get(method):
            own = scores.setdefault((method, metric), np.full((len(row.seeds), len(places)), np.nan))
            own[row.seeds.index(seed), places[scene]] = value
    known = {}
    for each in run.metrics:
        label, key = choices.rename.get(each.name, each.label), report.bibliography.key_for(each.citation)
        known[each.name] = each.model_copy(update={"label": label, "citation": key})
    # A metric that nothing has a value for, such as PSNR without references, gets no column of dashes.
    with_values = {metric for method, metric in scores if method in report.methods} or set(lines.metric)
    metrics = tuple(known[name] for name in choices.metrics.select(known) if name in with_values)
    if not (rows and metrics):
        return None
    ranked = [metric for metric in metrics if metric.higher_is_better is not None]
    chosen = [each for each in metrics if each.name in choices.metrics.shown and each.name != AMPLIFICATION]
    usual = [*(ranked or metrics)[:_HEADLINE_METRICS]]
    if not any(metric.name.startswith(_PERCEPTUAL) for metric in usual):
        usual += [metric for metric in ranked if metric.name.startswith(_PERCEPTUAL)][:1]
    # The protocol's description gains a note where it departs from a shown metric's definition.
    shown = {(protocol.name, metric.name) for metric in metrics}
    notes = dict.fromkeys(each.note for each in run.conditions if (each.protocol, each.metric) in shown)
    description = " ".join(filter(None, [protocol.description, *notes]))
    return ResultGroup(
        dataset=dataset,
        protocol=protocol.model_copy(update={"description": description}),
        label=report.datasets[dataset.name],
        scenes=_distinct_labels(dataset.scene_labels(choices.rename)),
        rows=tuple(rows.values()),
        all_rows=all_rows,
        metrics=metrics,
        headline=tuple(chosen or usual),
        against=rows.get(choices.against or GAIN, next(iter(rows.values()))),
        scores=scores,
        caveats=caveats(run, *here, choices.rename, hidden=all_rows.keys() - report.methods.keys()),
        report=report,
    )
