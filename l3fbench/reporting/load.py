"""Reading a folder for a report: its results, with typed rows cleaned, and the tables of its curation."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
from natsort import natsorted

from l3fbench.alignment.table import MOTION, TABLE_NAME
from l3fbench.curation.audit import STATISTICS_NAME, STATISTICS_VALUES
from l3fbench.errors import L3FBenchError
from l3fbench.metrics.registry import METRICS
from l3fbench.progress import log
from l3fbench.reporting.notation import UNRECORDED
from l3fbench.results.folder import OK, ROW_KEY, SCORES, SEED, Results, TableFile, read_results, read_run
from l3fbench.results.previews import Preview, preview_path
from l3fbench.results.run_record import DatasetRecord, MethodRecord, MetricRecord, ProtocolRecord, RunRecord
from l3fbench.storage.atomic import folder_lock
from l3fbench.storage.tables import fold_name, tidy_name, with_one_spelling
from l3fbench.wording import listed

SCORE_KEY = [*ROW_KEY, "metric"]

_TOTAL = r"((grand |sub-?)?totals?|sum|means?|averages?|avg|overall)"
_QUALIFIER = r"( (of|over|across) .*| ?[(\u00b1].*)?[.:]?"
_TOTAL_NAME = re.compile(_TOTAL + _QUALIFIER)
# These names mark a summary only as a dataset or scene, since a method may be a median filter.
_STATISTIC_NAME = re.compile(r"(median|std|std\.? ?dev|standard deviation|all scenes)" + _QUALIFIER)


def _recorded_names(run: RunRecord) -> dict[str, list[str]]:
    return {
        "dataset": [dataset.name for dataset in run.datasets],
        "scene": [scene for dataset in run.datasets for scene in dataset.scenes],
        "method": [method.method for method in run.methods],
        "protocol": [protocol.name for protocol in run.protocols],
        "metric": [metric.name for metric in run.metrics],
    }


def _is_summary(row: "pd.Series[str]", recorded: dict[str, list[str]]) -> bool:
    names = {column: fold_name(row[column]) for column in SCORE_KEY if row[column] not in recorded[column]}
    if any(_STATISTIC_NAME.fullmatch(names.get(column, "")) for column in ("dataset", "scene")):
        return True
    if any(name.fullmatch(fold_name(row[SEED])) for name in (_TOTAL_NAME, _STATISTIC_NAME)):
        return True
    if not (row["scene"] or row["metric"]):  # a spreadsheet's subtotal, such as "L3F-20 Total"
        return any(re.search(rf"\b{_TOTAL}\b", name) for name in names.values())
    return any(_TOTAL_NAME.fullmatch(names.get(column, "")) for column in ("dataset", "scene", "method"))


def _without_summaries(rows: pd.DataFrame, recorded: dict[str, list[str]], path: Path) -> pd.DataFrame:
    lines = [line for line, row in rows.iterrows() if _is_summary(row, recorded)]
    if lines:
        log.warning(
            f"{path}, line {listed(lines)}: left out as a total or mean, since the report computes its own. "
            "If a dataset, scene or method really has such a name, give it another."
        )
    return rows.drop(index=lines)


def _require_names(rows: pd.DataFrame, path: Path) -> None:
    """Refuse an empty name in a column that has others. It could mean "as above", or mark a total."""
    for column in SCORE_KEY:
        blank = rows.index[rows[column] == ""]
        if 0 < len(blank) < len(rows):
            raise L3FBenchError(f"{path}, line {blank[0]}: {column} is empty. Fill it in, or remove the row.")


def _with_typed_rows_cleaned(scores: pd.DataFrame, run: RunRecord, path: Path) -> pd.DataFrame:
    """Drop the totals and notes from `scores`, which is indexed by line, and spell each name one way."""
    # The rows that a person typed are those that run.json does not describe.
    described = [(method.dataset, method.protocol, method.method) for method in run.methods]
    is_described = pd.MultiIndex.from_frame(scores[["dataset", "protocol", "method"]]).isin(described)
    if is_described.all():
        return scores
    recorded, rows = _recorded_names(run), scores[~is_described].copy()
    for column in SCORE_KEY:
        rows[column] = rows[column].where(rows[column].isin(recorded[column]), rows[column].map(tidy_name))
    rows["status"] = [OK if fold_name(text).rstrip(".") == OK else tidy_name(text) for text in rows["status"]]
    is_note = rows["value"].isna() & ((rows[SCORE_KEY] != "").sum(axis="columns") <= 1)
    rows = _without_summaries(rows[~is_note], recorded, path)
    _require_names(rows, path)
    for column in ("dataset", "method", "protocol", "metric"):
        rows[column] = with_one_spelling(rows[column], recorded[column])
    scenes: dict[object, Collection[str]] = {dataset.name: dataset.scenes for dataset in run.datasets}
    for dataset, names in rows.groupby("dataset")["scene"]:
        rows.loc[names.index, "scene"] = with_one_spelling(names, scenes.get(dataset, ()))
    return pd.concat([scores[is_described], rows]).sort_index()


# Dataset, protocol, and a method's name, DARK or REFERENCE.
RowKey = tuple[str, str, str]

_MOTION = ("row", "column", *MOTION)
ALIGNMENT = TableFile(TABLE_NAME, ("dataset", "scene", "estimator", *_MOTION, "status"), _MOTION)
STATISTICS = TableFile(STATISTICS_NAME, ("dataset", "scene", "split", *STATISTICS_VALUES), STATISTICS_VALUES)


def _metric_record(name: str) -> MetricRecord:
    """The registered metric's record. An unknown metric has no known direction, and is not ranked."""
    if not (entry := METRICS.get(name.lower())):
        return MetricRecord(name=name, label=name, higher_is_better=None)
    return MetricRecord.model_validate(replace(entry, name=name), from_attributes=True)


def _clean_scores(results: Results) -> pd.DataFrame:
    path = results.folder / SCORES.name
    scores = _with_typed_rows_cleaned(results.scores[list(SCORES.columns)].copy(), results.run, path)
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


def seeds_of(lines: pd.DataFrame) -> tuple[str, ...]:
    """Return the seeds that occur in a row's lines of scores.csv."""
    return tuple(natsorted(set(lines[SEED])))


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
        scored = {row.dataset for row in run.methods}
        names = _recorded_names(run)
        names["dataset"] = [name for name in names["dataset"] if name in scored]
        names["dataset"] += [*self.alignment.dataset, *self.statistics.dataset]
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
