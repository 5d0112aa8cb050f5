"""Merges results folders. Entries that share a name but differ in definition are renamed, never mixed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, count, repeat
from pathlib import Path
from typing import Any

import pandas as pd

from l3fbench.metrics.measuring import conditions_hash
from l3fbench.metrics.registry import METRICS
from l3fbench.progress import log
from l3fbench.reporting.load import SCORE_KEY, ReportInput, RowKey
from l3fbench.results.folder import ROW_KEY, SEED, Results, agree
from l3fbench.results.previews import DARK, REFERENCE, source_name
from l3fbench.results.run_record import DatasetRecord, ProtocolRecord, RunRecord

# Dataset, protocol and metric.
ScoreSet = tuple[str, str, str | None]


def stale_metrics(run: RunRecord) -> set[ScoreSet]:
    """Return where a built-in metric was scored by another version than today's."""
    today = {name: conditions_hash(metric) for name, metric in METRICS.items() if metric.version}
    stale = [each for each in run.conditions if today.get(each.metric or "", each.sha256) != each.sha256]
    return {each.key[:3] for each in stale}


def _rename_as_old(results: Results, stale: set[ScoreSet]) -> Results:
    def name_of(line: Any) -> Any:
        return f"{line.metric}-old" if (line.dataset, line.protocol, line.metric) in stale else line.metric

    metrics = [*results.run.metrics]
    for each in results.run.metrics:
        if any(each.name == name for *_, name in stale):
            name, label = f"{each.name}-old", f"{each.label} (old version)"
            metrics.append(each.model_copy(update={"name": name, "label": label}))
            log.warning(f"{results.folder} has scores of a metric's earlier version, shown as '{name}'.")
    conditions = tuple(each.model_copy(update={"metric": name_of(each)}) for each in results.run.conditions)
    run = results.run.model_copy(update={"metrics": tuple(metrics), "conditions": conditions})
    scores, views = (one.assign(metric=[*map(name_of, one.itertuples())]) for one in results.tables[:2])
    return replace(results, run=run, scores=scores, views=views)


def _with_versions_apart(sources: Sequence[ReportInput]) -> Iterator[ReportInput]:
    """Give a metric's earlier version a name of its own, if the sources also hold today's on any dataset."""
    today = {(name, conditions_hash(metric)) for name, metric in METRICS.items()}
    conditions = [each for source in sources for each in source.results.run.conditions]
    current = {each.metric for each in conditions if (each.metric, each.sha256) in today}
    for source in sources:
        clash = {each for each in stale_metrics(source.results.run) if each[2] in current}
        yield replace(source, results=_rename_as_old(source.results, clash)) if clash else source


# For "dataset", "protocol" and "method": the new name of each old one.
Names = Mapping[str, Mapping[str, str]]


def _distinct_name(kind: str, name: str, folder: Path, fits: Callable[[str], bool]) -> str:
    """The first of `name`, `name (folder)`, `name (folder 2)`, ... for which `fits` is true."""
    numbered = (f"{name} ({folder.name} {number})" for number in count(2))
    chosen = next(filter(fits, chain([name, f"{name} ({folder.name})"], numbered)))
    if chosen != name:
        log.warning(
            f"The {kind} '{name}' of {folder} differs from an earlier one. It is shown as '{chosen}'."
        )
    return chosen


def _same_content(known: DatasetRecord, new: DatasetRecord) -> bool:
    """Whether one of them is a release's, and their scenes have the same files or the same pixels."""
    return bool(known.pixels or new.pixels) and (known.scenes == new.scenes or known.pixels == new.pixels)


def _same_dataset(known: DatasetRecord, new: DatasetRecord) -> bool:
    if known.scenes.keys() != new.scenes.keys():
        return False
    # A bare scores.csv has no hashes, and its rows are marked for that.
    return known.scenes == new.scenes or not (any(known.scenes.values()) and any(new.scenes.values()))


def _same_protocol(known: ProtocolRecord, new: ProtocolRecord) -> bool:
    if not (known.description and new.description):
        return known.version == new.version or ProtocolRecord(name=new.name) in (known, new)
    return (known.version, known.description) == (new.version, new.description)


def _same_method(new: Results, name: str, known: Results, known_name: str) -> bool:
    ours = [record for record in known.run.methods if record.method == known_name]
    theirs = [record for record in new.run.methods if record.method == name]
    scored = known.scores[known.scores.method == known_name].assign(method=name)
    both = scored.merge(new.scores[new.scores.method == name], on=[*SCORE_KEY, SEED]).dropna()
    # Machines differ in the last digits.
    digits = both.metric.map({each.name: each.digits for each in new.run.metrics})
    if not agree(both.value_x, both.value_y, digits).all():
        return False
    # A row names one origin. It joins one from elsewhere only if shared scores show them to be the same.
    places = [{(each.dataset, each.protocol, each.seed) for each in own} for own in (ours, theirs)]
    if ours and ours[0].origin != theirs[0].origin and (both.empty or places[0] != places[1]):
        return False
    for one in ours:
        for other in theirs:
            if (one.base, one.changes) != (other.base, other.changes):
                return False
            if one.row_key[:2] != other.row_key[:2]:
                continue
            # Without fingerprints, only shared scores can show that two rows are the same method.
            overlap = ((both.dataset == one.dataset) & (both.protocol == one.protocol)).any()
            if not one.can_share_row(other) or not (one.fingerprint or other.fingerprint or overlap):
                return False
    return True


def _rename_results(results: Results, names: Names) -> Results:
    def rename(record: Any, kind: str = "") -> Any:
        """Rename a record of this `kind`, or else the dataset, protocol and method that it is about."""
        fields = {"name": kind} if kind else {each: each for each in names if hasattr(record, each)}
        old = {field: getattr(record, field) for field in fields}
        update = {field: names[fields[field]].get(name, name) for field, name in old.items()}
        if "method" in update and not record.origin:
            update["label"] = record.label + update["method"].removeprefix(record.method)
        return record.model_copy(update=update)

    kinds = {"datasets": "dataset", "protocols": "protocol", "methods": "", "conditions": ""}
    records = {
        key: tuple(rename(each, kind) for each in getattr(results.run, key)) for key, kind in kinds.items()
    }
    tables = (each.replace(names) for each in results.tables)
    return Results(results.folder, results.run.model_copy(update=records), *tables)


def _concat(*tables: pd.DataFrame) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _merge_results(known: Results, new: Results) -> Results:
    def most_complete(kind: str, is_complete: Callable[..., bool]) -> tuple[object, ...]:
        records = {record.name: record for record in getattr(known.run, kind)}
        for record in getattr(new.run, kind):
            if record.name not in records or not is_complete(records[record.name]):
                records[record.name] = record
        return tuple(records.values())

    rows = {record.seed_key for record in known.run.methods}
    environment = dict(known.run.environment)
    for name, value in new.run.environment.items():
        values = [*environment.get(name, value).split(" | "), value]
        environment[name] = " | ".join(dict.fromkeys(values))
    records = {
        "environment": environment,
        "datasets": most_complete("datasets", lambda record: any(record.scenes.values())),
        "protocols": most_complete("protocols", lambda record: record.description),
        "metrics": most_complete("metrics", lambda record: record.higher_is_better is not None),
        "methods": (*known.run.methods, *(each for each in new.run.methods if each.seed_key not in rows)),
        "conditions": (*known.run.conditions, *new.run.conditions),
    }
    # A scene that failed in one folder may have been scored in another.
    scores = _concat(known.scores, new.scores).sort_values("value", key=pd.Series.isna, kind="stable")
    return Results(
        known.folder,
        known.run.model_copy(update=records),
        scores.drop_duplicates([*SCORE_KEY, SEED]).sort_index(),
        _concat(known.views, new.views).drop_duplicates([*SCORE_KEY, SEED, "row", "column"]),
        _concat(known.costs, new.costs).drop_duplicates([*ROW_KEY, SEED]),
        _concat(known.darkness, new.darkness).drop_duplicates(["dataset", "scene", "protocol"]),
    )


def _merge_dataset_rows(known: pd.DataFrame, new: pd.DataFrame, kind: str, folder: Path) -> pd.DataFrame:
    """Append each dataset's alignment or statistics rows from `new`, unless `known` has the same rows."""
    for name, rows in new.groupby("dataset", sort=False):

        def fits(candidate: str, rows: pd.DataFrame = rows, known: pd.DataFrame = known) -> bool:
            there = known[known.dataset == candidate].reindex(columns=rows.columns).assign(dataset="")
            return there.empty or there.to_csv(index=False) == rows.assign(dataset="").to_csv(index=False)

        chosen = _distinct_name(f"{kind} of", str(name), folder, fits)
        if not (known.dataset == chosen).any():
            known = _concat(known, rows.assign(dataset=chosen))
    return known


def _names_for(known: Results, new: Results) -> dict[str, dict[str, str]]:
    """Names for the datasets, protocols and methods of `new` that do not conflict with those of `known`."""
    datasets = {record.name: record for record in known.run.datasets}
    protocols = {record.name: record for record in known.run.protocols}
    hashes = {one.key: one.sha256 for one in known.run.conditions}

    def dataset_fits(record: DatasetRecord, name: str) -> bool:
        return name not in datasets or _same_dataset(datasets[name], record)

    def protocol_fits(record: ProtocolRecord, name: str) -> bool:
        # Conditions differ if, for example, the misalignment that was compensated does.
        own = [each for each in new.run.conditions if each.protocol == record.name]
        keys = {(names["dataset"].get(one.dataset, ""), name, *one.key[2:]): one.sha256 for one in own}
        same_conditions = all(hashes.get(key, sha256) == sha256 for key, sha256 in keys.items())
        return same_conditions and _same_protocol(protocols.get(name, record), record)

    names: dict[str, dict[str, str]] = defaultdict(dict)

    def choose(kind: str, name: str, fits: Callable[[str], bool]) -> None:
        names[kind][name] = _distinct_name(kind, name, new.folder, fits)

    for dataset in new.run.datasets:
        # A release's dataset is known by its content, whatever each workspace calls it.
        twins = [name for name, each in datasets.items() if _same_content(each, dataset)]
        if twins:
            names["dataset"][dataset.name] = dataset.name if dataset.name in twins else twins[0]
        else:
            choose("dataset", dataset.name, partial(dataset_fits, dataset))
    for protocol in new.run.protocols:
        choose("protocol", protocol.name, partial(protocol_fits, protocol))
    placed = _rename_results(new, names)
    for method in dict.fromkeys(each.method for each in new.run.methods):
        choose("method", method, partial(_same_method, placed, method, known))
    return names


def combine(sources: Sequence[ReportInput]) -> ReportInput:
    """Merge the sources in order. A later entry that conflicts gets its folder's name added in brackets."""
    sources = [*_with_versions_apart(sources)]
    results, alignment, statistics = sources[0].results, sources[0].alignment, sources[0].statistics
    # Each record's folder, the record as it is stored there, and as it is shown.
    stored = [(results.folder, each, each) for each in results.run.methods]
    for source in sources[1:]:
        folder, names = source.results.folder, _names_for(results, source.results)
        placed = _rename_results(source.results, names)
        results = _merge_results(results, placed)
        shifts, audit = (each.replace(names) for each in (source.alignment, source.statistics))
        alignment = _merge_dataset_rows(alignment, shifts, "alignment", folder)
        statistics = _merge_dataset_rows(statistics, audit, "audit", folder)
        stored += zip(repeat(folder), source.results.run.methods, placed.run.methods, strict=False)
    origins: dict[RowKey, list[tuple[Path, RowKey]]] = defaultdict(list)
    # A row shows the images of its lowest seed. Release 0.1.0 kept them under the method's bare name.
    for folder, own, shown in sorted(stored, key=lambda each: each[1].seed or 0):
        images = [(name, shown.method) for name in (source_name(own.method, own.seed), own.method)]
        for own_name, name in (*images, (DARK, DARK), (REFERENCE, REFERENCE)):
            origin = folder, (own.dataset, own.protocol, own_name)
            if origin not in (places := origins[shown.dataset, shown.protocol, name]):
                places.append(origin)
    return ReportInput(results, alignment, statistics, dict(origins))
