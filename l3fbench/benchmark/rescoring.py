"""Scoring the outputs of a release again: under further metrics and protocols, or to check its numbers."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from l3fbench.benchmark.evaluate import evaluate
from l3fbench.benchmark.planning import Plan
from l3fbench.benchmark.protocols import choose_protocol, protocol_names
from l3fbench.benchmark.released_outputs import ReleasedOutputs, can_be_cut, find_by_content, outputs_folder
from l3fbench.benchmark.rows import RowSpec
from l3fbench.benchmark.setup import EvalSetup, build_setup
from l3fbench.benchmark.staleness import row_inputs
from l3fbench.benchmark.user_metrics import open_metric
from l3fbench.benchmark.workers import Workers
from l3fbench.data.dataset import Dataset
from l3fbench.data.index import dataset_names, open_dataset
from l3fbench.errors import L3FBenchError
from l3fbench.methods.spec import Method
from l3fbench.metrics.registry import Metric
from l3fbench.progress import log
from l3fbench.results.folder import ROW_KEY, SEED, Results, agree, read_results
from l3fbench.results.run_record import DatasetRecord, MethodRecord
from l3fbench.storage.tables import fold_name
from l3fbench.storage.workspace import PathLike, Workspace
from l3fbench.wording import listed


def usable_datasets(release: Path, workspace: Workspace, named: PathLike | None = None) -> list[Dataset]:
    """The `named` dataset, or all that can be opened. Raises if the workspace is the release's own."""
    if workspace.root.is_relative_to(release):
        # Its metrics would be run, and its manifests and cache believed.
        raise L3FBenchError("The workspace lies inside the release. Name your own with --root.")
    if named is not None:
        return [open_dataset(named, workspace)]
    datasets = []
    for name in dataset_names(workspace):
        with suppress(L3FBenchError):
            datasets.append(open_dataset(name, workspace))
    return datasets


def _released_row(release: Results, record: MethodRecord, setup: EvalSetup, names: dict[str, str]) -> RowSpec:
    """The spec that scores a record's outputs. `names` has the release's name for each scene of `setup`."""
    saved = choose_protocol(record.protocol, setup.dataset.grid, record.dataset)
    ours = {theirs: name for name, theirs in names.items()}
    shared = (each for one in release.run.datasets if one.name == record.dataset for each in one.overlaps)
    overlaps = [each for each in (*shared, *record.overlaps) if each.test in ours]
    return RowSpec(
        record.method,
        record.label,
        Method(record.base),
        seed=record.seed,
        command=("score", setup.workspace.portable(release.folder)),
        outputs=ReleasedOutputs(outputs_folder(release.folder, record), names, saved, setup.protocol),
        released=record,
        overlaps=tuple(each.model_copy(update={"test": ours[each.test]}) for each in overlaps),
    )


def _rows_for(release: Results, dataset: str, setup: EvalSetup, names: dict[str, str]) -> list[RowSpec]:
    """Every row of the release's `dataset` whose outputs hold what the protocol scores."""
    own = {key: records for key, records in release.run.rows.items() if key[0] == dataset}
    chosen: dict[str, list[MethodRecord]] = {}
    # Outputs of this very protocol come first.
    for key in sorted(own, key=lambda key: key[1] != setup.protocol.name):
        saved = choose_protocol(key[1], setup.dataset.grid, dataset)
        if all(can_be_cut(saved, setup.protocol, scene.size) for scene in setup.scenes):
            chosen.setdefault(key[2], own[key])
    if lacking := [f"{method} (protocol {protocol})" for _, protocol, method in own if method not in chosen]:
        log.warning(
            f"Left out {listed(lacking)} on {dataset}: protocol {setup.protocol.name} needs more views or "
            "pixels than the outputs have, or they are truncated and need +8bit."
        )
    rows = [_released_row(release, each, setup, names) for records in chosen.values() for each in records]
    return [replace(row, inputs=row_inputs(row, setup)) for row in rows]


def plan_scoring(
    release: Results,
    datasets: Sequence[Dataset],
    workspace: Workspace,
    protocol: str | Sequence[str] | None,
    metrics: Sequence[Metric],
    folder: Path,
) -> Plan:
    """Plan to score the release's rows on those `datasets` that have its scenes, into `folder`."""
    plan = []
    for record in release.run.datasets:
        dataset, found = find_by_content(record, datasets)
        if dataset is None:
            log.warning(f"Left out {record.name}: no dataset here has its test scenes.")
            continue
        names = {scene.name: name for name, scene in found.items() if scene.split == "test"}
        if others := [scene.name for scene in dataset.scenes("test") if scene.name not in names]:
            raise L3FBenchError(
                f"The release has no outputs of the test scenes {listed(others)} of {dataset.name}. To score "
                "it on the rest, leave those out with `l3fbench exclude`."
            )
        released = dict.fromkeys(row.protocol for row in release.run.methods if row.dataset == record.name)
        # A protocol without a base, such as +luma, varies each of the release's.
        for name in dict.fromkeys(
            each + asked if (asked or "+").startswith("+") else asked
            for each in released
            for asked in protocol_names(protocol)
        ):
            setup = build_setup(dataset, workspace, name, metrics, folder)
            if rows := _rows_for(release, record.name, setup, names):
                plan.append((setup, rows))
    if not plan:
        raise L3FBenchError(f"No row of {release.folder} can be scored here.")
    return plan


@dataclass
class Rescoring:
    """How the numbers of a release compare with those that its outputs give."""

    rescored: int = 0
    # A sentence for each row whose numbers differ, by its dataset, protocol and name.
    differing: dict[tuple[str, str, str], str] = field(default_factory=dict)
    # Why some scores cannot be computed again, although the workspace has their dataset.
    unconfirmed: list[str] = field(default_factory=list)
    # Anything else that was not checked, and why.
    unchecked: list[str] = field(default_factory=list)


def _as_released(record: DatasetRecord, datasets: Sequence[Dataset], outcome: Rescoring) -> Dataset | None:
    """The dataset that has the record's scenes, under the record's names and with just those as its tests."""
    dataset, found = find_by_content(record, datasets)
    # Edited hashes must not make a dataset that is here look like one that is not.
    claimed = {fold_name(name) for name in (record.name, record.published_as) if name}
    here = {fold_name(name) for each in datasets for name in (each.name, each.manifest.published_as) if name}
    if dataset is None and not claimed & here:
        outcome.unchecked.append(f"{record.name}: no dataset of this workspace has {listed(record.scenes)}")
    elif absent := listed(name for name in record.scenes if name not in found):
        outcome.unconfirmed.append(
            f"{record.name}: your copy of it lacks {absent}, or has other pixels there"
        )
    if dataset is None:
        return None
    if len({each.take_group for each in found.values()}) != len(set(map(record.take_group, found))):
        outcome.unconfirmed.append(f"the means on {record.name}: the release groups its takes otherwise")
    matched = {scene.name for scene in found.values()}
    if others := [scene.name for scene in dataset.scenes("test") if scene.name not in matched]:
        outcome.unchecked.append(f"{record.name}: the release leaves out the test scenes {listed(others)}")
    scenes = [scene for scene in dataset.seen_scenes() if scene.name not in matched]
    scenes += [each.model_copy(update={"name": name, "split": "test"}) for name, each in found.items()]
    manifest = dataset.manifest.model_copy(update={"name": record.name, "scenes": tuple(scenes)})
    return replace(dataset, manifest=manifest)


def _checkable(release: Results, setup: EvalSetup, protocol: str, outcome: Rescoring) -> EvalSetup:
    """The setup with the release's metrics under `protocol`, except those that are defined otherwise here."""
    place, scores = (setup.dataset.name, protocol), release.scores
    own = (each for each in release.run.conditions if (each.dataset, each.protocol) == place)
    hashes = {(each.metric, each.scene): each.sha256 for each in own}
    for scene in setup.scenes if setup.protocol.aligned else ():
        if hashes.get((None, scene.name)) not in (None, setup.scene_conditions(scene)):
            raise L3FBenchError(f"the alignment of {scene.name} is another here")
    names = scores.metric[(scores.dataset == place[0]) & (scores.protocol == protocol)].unique()
    metrics = []
    for name in names:
        with suppress(L3FBenchError):
            metrics.append(open_metric(name, setup.workspace))
    setup = build_setup(setup.dataset, setup.workspace, protocol, metrics, setup.folder)
    # Only these rest on the workspace. The others are compared, whatever version the release claims.
    local = [each for each in setup.metrics if each.inputs or each.name == "niqe-fit"]
    unlike = [m for m in local if hashes.get((m.name, None)) not in (None, setup.metric_conditions(m))]
    shown = {(each.name, each.label, each.higher_is_better) for each in release.run.metrics}
    same = tuple(
        m for m in setup.metrics if m not in unlike and (m.name, m.label, m.higher_is_better) in shown
    )
    if others := listed(name for name in names if name not in {metric.name for metric in same}):
        outcome.unconfirmed.append(f"{others} on {', '.join(place)}: not defined here, or defined otherwise")
    # Under the release's spelling of the protocol, or none of its lines would be compared.
    return replace(setup, metrics=same, protocol=replace(setup.protocol, name=protocol))


def _paired_lines(stated: pd.DataFrame, measured: pd.DataFrame, setup: EvalSetup) -> pd.DataFrame:
    """Join two tables on what the setup scores. A value that the other table lacks is paired with NaN."""
    metrics, scenes = [each.name for each in setup.metrics], [each.name for each in setup.scenes]
    here = (stated.dataset == setup.dataset.name) & (stated.protocol == setup.protocol.name)
    stated = stated[here & stated.metric.isin(metrics) & stated.scene.isin(scenes)]
    measured = measured.merge(stated[["dataset", "protocol", "method", "metric"]].drop_duplicates())
    keys = [name for name in (*ROW_KEY, SEED, "metric", "row", "column") if name in stated]
    return stated.merge(measured, "outer", keys, suffixes=("", "_here"))


def _compare(release: Results, setup: EvalSetup, outcome: Rescoring, share: float) -> None:
    """Compare one dataset and protocol of the release with the scores in the setup's folder."""
    place, found = (setup.dataset.name, setup.protocol.name), read_results(setup.folder)
    scores = _paired_lines(release.scores, found.scores, setup)
    # A metric may have no value here, as when its model cannot be downloaded.
    undefined = scores.value_here.isna() & scores.status_here.notna()
    for metric, status in scores[undefined][["metric", "status_here"]].drop_duplicates().to_numpy():
        outcome.unconfirmed.append(f"{metric} on {', '.join(place)}: {status}")
    outcome.rescored += int((~undefined).sum())
    views = _paired_lines(release.views, found.views, setup).dropna(subset=["value", "value_here"])
    for lines, part in ((scores[~undefined], ""), (views, "a view of ")):
        digits = lines.metric.map({each.name: each.digits for each in setup.metrics})
        for line in lines[~agree(lines.value, lines.value_here, digits, share)].itertuples():
            outcome.differing.setdefault(
                (*place, str(line.method)),
                f"'{line.method}' on {', '.join(place)} states {line.metric} {line.value:.6g} for "
                f"{part}{line.scene}, but its output gives {line.value_here:.6g}",
            )


def rescore(
    release: Results, datasets: Sequence[Dataset], workspace: Workspace, folder: Path, share: float = 1.0
) -> Rescoring:
    """Score the release's outputs into `folder`, and compare. `share` scales the tolerance of `agree`."""
    outcome = Rescoring()
    for record in release.run.datasets:
        own = [each for each in release.run.methods if each.dataset == record.name]
        if not own or (dataset := _as_released(record, datasets, outcome)) is None:
            continue
        for protocol in dict.fromkeys(each.protocol for each in own):
            try:
                setup = build_setup(dataset, workspace, protocol, (), folder)
                setup = _checkable(release, setup, protocol, outcome)
            except L3FBenchError as error:
                outcome.unconfirmed.append(f"{record.name}, {protocol}: {error}")
                continue
            names = {scene.name: scene.name for scene in setup.scenes}
            here = (each for each in own if each.protocol == protocol and each.outputs)
            rows = [_released_row(release, each, setup, names) for each in here]
            if rows and setup.metrics:
                evaluate([(setup, rows)], Workers())
            _compare(release, setup, outcome, share)
    return outcome
