"""Reading a folder for a report: its results, and the tables of `align` and `audit`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from l3fbench.alignment import table as alignment_table
from l3fbench.curation.audit import STATISTICS_NAME, STATISTICS_VALUES
from l3fbench.errors import L3FBenchError
from l3fbench.metrics.registry import METRICS
from l3fbench.reporting.hand_made import SCORE_KEY, recorded_names, with_typed_rows_cleaned
from l3fbench.reporting.notation import UNRECORDED
from l3fbench.results.folder import OK, SCORES, SEED, Results, TableFile, read_results, read_run
from l3fbench.results.previews import Preview, preview_path
from l3fbench.results.run_record import DatasetRecord, MethodRecord, MetricRecord, ProtocolRecord
from l3fbench.storage.atomic import folder_lock
from l3fbench.wording import listed

# Dataset, protocol, and a method's name, DARK or REFERENCE.
RowKey = tuple[str, str, str]

_MOTION = ("row", "column", *alignment_table.MOTION)
ALIGNMENT = TableFile(
    alignment_table.TABLE_NAME, ("dataset", "scene", "estimator", *_MOTION, "status"), _MOTION
)
STATISTICS = TableFile(STATISTICS_NAME, ("dataset", "scene", "split", *STATISTICS_VALUES), STATISTICS_VALUES)


def _metric_record(name: str) -> MetricRecord:
    """The registered metric's record. An unknown metric has no known direction, and is not ranked."""
    if not (entry := METRICS.get(name.lower())):
        return MetricRecord(name=name, label=name, higher_is_better=None)
    fields = {key: getattr(entry, key) for key in MetricRecord.model_fields}
    return MetricRecord.model_validate(fields | {"name": name})


def _clean_scores(results: Results) -> pd.DataFrame:
    path = results.folder / SCORES.name
    scores = with_typed_rows_cleaned(results.scores[list(SCORES.columns)].copy(), results.run, path)
    status = scores.status.astype(str).str.strip()
    scores["status"] = status.mask(status.str.lower().isin(["", OK]), OK)
    scores.loc[(scores.status == OK) & scores.value.isna(), "status"] = "no value"
    scores["value"] = scores.value.where(scores.status == OK)
    scores = scores.drop_duplicates()
    repeated = scores[scores.duplicated([*SCORE_KEY, SEED])]
    if len(repeated):
        key = repeated.iloc[0][[*SCORE_KEY, SEED]]
        row = ", ".join(f"{column} '{name}'" for column, name in key.items() if name or column != SEED)
        lines = listed(scores.index[(scores[key.index] == key).all(axis="columns")], separator=" and ")
        raise L3FBenchError(f"{path} has two different rows for {row}, in lines {lines}. Remove one.")
    return scores


def with_default_records(results: Results) -> Results:
    """Add a default record for each name that run.json lacks, and keep only the scores of test scenes."""
    run, scores = results.run, _clean_scores(results)
    datasets = {record.name: record for record in run.datasets}
    protocols = {record.name: record for record in run.protocols}
    metrics = {record.name: record for record in run.metrics}
    methods = run.rows
    for name, scenes in scores.groupby("dataset", sort=False).scene:
        datasets.setdefault(str(name), DatasetRecord(name=str(name), scenes=dict.fromkeys(scenes, "")))
    test_scenes = [(name, scene) for name, record in datasets.items() for scene in record.scenes]
    scores = scores[pd.MultiIndex.from_frame(scores[["dataset", "scene"]]).isin(test_scenes)]
    for name in scores.metric.unique():
        metrics.setdefault(name, _metric_record(name))
    rows = dict.fromkeys(zip(scores.dataset, scores.protocol, scores.method, strict=True))
    for dataset, protocol, name in rows:
        protocols.setdefault(protocol, ProtocolRecord(name=protocol))
        bare = MethodRecord(
            dataset=dataset, protocol=protocol, method=name, base=name, label=name, fidelity=UNRECORDED
        )
        methods.setdefault(bare.row_key, [bare])
    records = {
        "datasets": tuple(datasets.values()),
        "protocols": tuple(protocols.values()),
        "metrics": tuple(metrics.values()),
        "methods": tuple(record for key, own in methods.items() if key in rows for record in own),
    }
    return replace(results, run=run.model_copy(update=records), scores=scores.reset_index(drop=True))


@dataclass(frozen=True)
class ReportInput:
    """The contents of one results folder, or of several that `combine` has merged."""

    results: Results
    alignment: pd.DataFrame
    statistics: pd.DataFrame
    # From `combine`: the folders that may hold a row's previews, each with the names that the row has there.
    origins: Mapping[RowKey, Sequence[tuple[Path, RowKey]]] = field(default_factory=dict)

    def preview(self, dataset: str, protocol: str, scene: str, source: str) -> Preview | None:
        for folder, names in self.origins.get((dataset, protocol, source), ()):
            if (path := preview_path(folder, names[0], names[1], scene, names[2])).is_file():
                return Preview.read(path)
        return None

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The names of the methods, datasets, metrics and scenes that have results, in order."""
        run = self.results.run
        datasets = [
            each.name for each in run.datasets if any(row.dataset == each.name for row in run.methods)
        ]
        names = recorded_names(run) | {
            "dataset": [*datasets, *self.alignment.dataset, *self.statistics.dataset]
        }
        return {kind: list(dict.fromkeys(names[kind])) for kind in ("method", "dataset", "metric", "scene")}


def require_results(folder: Path) -> None:
    if not folder.is_dir():
        raise L3FBenchError(f"{folder} is not a folder. Give the folder that holds a run's scores.csv.")
    if not any((folder / name).exists() for name in ("scores.csv", ALIGNMENT.name, STATISTICS.name)):
        raise L3FBenchError(f"{folder} has no scores.csv, alignment.csv or statistics.csv to report on.")


def load_folder(folder: Path) -> ReportInput:
    # The lock stops a concurrent run from changing the tables while they are read.
    may_change = os.access(folder, os.W_OK) and not read_run(folder).is_release
    with folder_lock(folder) if may_change else nullcontext():
        results = with_default_records(read_results(folder))
        rows = tuple(
            each.model_copy(update={"label": f"{each.label} [{each.origin}]"}) if each.origin else each
            for each in results.run.methods
        )
        results = replace(results, run=results.run.model_copy(update={"methods": rows}))
        return ReportInput(results, ALIGNMENT.read(folder), STATISTICS.read(folder))
