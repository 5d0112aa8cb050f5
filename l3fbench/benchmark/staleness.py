"""Why a row is stale, and the command that renews it.

`row_inputs` hashes each thing that a row is made from, and run.json stores those hashes. `current_results`
hashes the same things as they are now. A row is stale if one differs, and `first_change` names it, as in
"baselines/mine.py has changed". Python files are hashed by their code, so a new comment changes nothing.
"""

import os
import re
import shlex
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from l3fbench.alignment.manual_points import KEPT_NAME
from l3fbench.benchmark.records import dataset_record
from l3fbench.benchmark.released_outputs import find_by_content
from l3fbench.data.dataset import Dataset, source_hash
from l3fbench.data.index import DatasetIndex
from l3fbench.errors import L3FBenchError
from l3fbench.methods.usage import hashes_now
from l3fbench.results.folder import SEED_KEY, Results, row_keys, without_repeated_seeds
from l3fbench.results.inputs import (
    USED_KINDS,
    Inputs,
    Kind,
    first_change,
    input_name,
    of_kinds,
    shared_inputs,
)
from l3fbench.results.run_record import DatasetRecord, MethodRecord, RunRecord
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import read_card
from l3fbench.training.staleness import earlier_row_change
from l3fbench.wording import listed, option_words

if TYPE_CHECKING:  # a report needs neither, and they are slow to import
    from l3fbench.benchmark.rows import RowSpec
    from l3fbench.benchmark.setup import EvalSetup

_METRIC_KEY = ["dataset", "protocol", "metric"]


@dataclass(frozen=True)
class Stale:
    """A stale row, or a stale metric of every row."""

    dataset: str
    protocol: str
    reason: str
    row: MethodRecord | None = None
    metric: str | None = None


def _points_hash(folder: Path, workspace: Workspace) -> str:
    return workspace.cache.file_hash(folder / KEPT_NAME) if (folder / KEPT_NAME).is_file() else ""


def row_inputs(row: "RowSpec", setup: "EvalSetup") -> Inputs:
    """Hash all that a row is made from, apart from what a user's method turns out to use as it runs."""
    workspace, method, weights = setup.workspace, row.method, row.weights

    def named(kind: Kind, path: Path) -> str:
        return input_name(kind, workspace.portable(path))

    inputs = {input_name("scene", scene.name): scene.score_key for scene in setup.scenes}
    if setup.protocol.aligned:
        folder = workspace.output_folder("align", setup.dataset.name)
        inputs[named("points", folder)] = _points_hash(folder, workspace)
    if row.outputs:
        files = row.outputs.files
        return inputs | {named("file", file): source_hash(file, workspace.cache) for file in files}
    for dataset in (*row.train_sets, *row.gain_sets):
        inputs[named("training", dataset.folder)] = dataset.learning_key("train")
    if weights and weights.path and row.weights_record:
        inputs |= {named("validation", each.folder): each.learning_key("val") for each in row.train_sets}
        # The authors' weights are pinned by hash, wherever they are kept.
        if weights.source != "released":
            name = named("file" if row.given_weights else "weights", weights.path)
            inputs[name] = row.weights_record.sha256
        # An edit to what only the training used, such as a loss, would give other weights. These are today's
        # hashes, so that a row which is run again on long but outdated weights is marked, and not left out.
        if card := read_card(weights.path):
            inputs |= hashes_now(card.inputs, workspace)
    if method.user is None:
        return inputs | {input_name("version", method.name): str(method.version)}
    return inputs | of_kinds(method.user.inputs, *USED_KINDS)


def _inputs_now(names: Collection[str], workspace: Workspace) -> Inputs:
    """Hash these inputs as they are now. What is gone is left out, since no run could renew it.

    So is a built-in method's version, which is compared only among rows: an upgrade makes nothing stale.
    """
    now = hashes_now(names, workspace)
    for name in names:
        kind, _, subject = name.partition(":")
        path = workspace.root / subject
        with suppress(L3FBenchError, OSError):
            match kind:
                case "file" | "weights":
                    now[name] = source_hash(path, workspace.cache)
                case "training":
                    now[name] = Dataset.load(path, workspace.cache).learning_key("train")
                case "validation":
                    now[name] = Dataset.load(path, workspace.cache).learning_key("val")
                case "points":
                    now[name] = _points_hash(path, workspace)
    return now


def _workspace_of(results: Results, default: Workspace) -> Workspace | None:
    """The workspace around a results folder, or else `default`; None if the results come from another."""
    around = [Workspace(each) for each in results.folder.resolve().parents if (each / "datasets").is_dir()]
    candidates, recorded = [*around[:1], default], results.run.workspace_id
    for workspace in candidates if recorded else ():
        if workspace.identity() == recorded:
            return workspace
    return None if recorded and candidates[0].identity() else candidates[0]


def _present_datasets(run: RunRecord, workspace: Workspace) -> dict[str, Dataset]:
    """The recorded datasets as they are now. One that merely has the same name does not count."""
    found, ingested = {}, DatasetIndex.of(workspace).ingested
    is_ours = run.workspace_id is not None and run.workspace_id == workspace.identity()
    for record in run.datasets:
        dataset = next((each for each in ingested if each.name == record.name), None)
        with suppress(L3FBenchError):
            if record.folder:
                dataset = Dataset.load(workspace.root / record.folder, workspace.cache)
        scenes = dataset.manifest.scenes if dataset else ()
        shared = (record.scenes.get(each.name) or each.score_key in record.scenes.values() for each in scenes)
        if dataset and (is_ours or any(shared)):
            found[record.name] = dataset
    return found


def _with_present_inputs(results: Results, workspace: Workspace, present: dict[str, Dataset]) -> Results:
    """Give `results` the test scenes and the hashes of the inputs that the workspace has now."""
    run = results.run
    names = {name for row in run.methods for name in row.inputs or ()}
    names |= {name for each in run.conditions for name in each.inputs}

    def current(record: DatasetRecord) -> DatasetRecord:
        dataset = present[record.name]
        # Rows that learnt from a scene which has since left the training split are stale anyway.
        training = {scene.name for scene in dataset.seen_scenes()}
        overlaps = tuple(each for each in record.overlaps if each.train in training)
        now = dataset_record(dataset, workspace)
        return now.model_copy(update={"name": record.name, "overlaps": overlaps})

    datasets = tuple(current(each) if each.name in present else each for each in run.datasets)
    update = {"datasets": datasets, "inputs": run.inputs | _inputs_now(sorted(names), workspace)}
    return replace(results, run=run.model_copy(update=update))


def _why_stale(row: MethodRecord, dataset: DatasetRecord, run: RunRecord) -> str | None:
    if row.inputs is None:
        return None
    # Users save each variant's checkpoint or outputs to one path in turn, which makes no earlier one stale.
    reused = {
        name
        for other in run.methods
        if (other.method, other.seed) != (row.method, row.seed)
        for name, sha256 in of_kinds(other.inputs or {}, "file").items()
        if run.inputs.get(name) == sha256
    }
    own = {name: sha256 for name, sha256 in shared_inputs(row.inputs).items() if name not in reused}
    scenes = dataset.scenes
    unscored = [name for name in scenes if row.inputs.get(input_name("scene", name)) != scenes[name]]
    lacking = f"it has no scores of the present {listed(unscored, most=3)}" if unscored else None
    return first_change(own, run.inputs) or lacking


def _find_stale(results: Results, workspace: Workspace, present: dict[str, Dataset]) -> list[Stale]:
    run, datasets = results.run, {dataset.name: dataset for dataset in results.run.datasets}
    # One stale seed takes its whole row along, so that no mean quietly changes its seeds.
    rows = {}
    for row in (each for each in run.methods if each.dataset in datasets):
        reason, dataset = _why_stale(row, datasets[row.dataset], run), present.get(row.dataset)
        if reason := reason or (earlier_row_change(row, dataset, workspace) if dataset else None):
            rows[row.row_key] = Stale(row.dataset, row.protocol, reason, row=row)
    scored = set(row_keys(results.scores, _METRIC_KEY))
    return [*rows.values()] + [
        Stale(each.dataset, each.protocol, reason, metric=each.metric)
        for each in run.conditions
        if (each.dataset, each.protocol, each.metric) in scored
        and (reason := first_change(each.inputs, run.inputs))
    ]


def _commands(records: list[MethodRecord]) -> list[list[str]]:
    """The commands that make every seed of a row. Those that differ only in their seeds become one."""
    if len(records) == 1 or records[0].origin:
        return [list(records[0].command)]
    seeds: dict[tuple[str, ...], list[str]] = {}
    for record in records:
        words = list(record.command)
        for option in {"--seed", "--seeds"}.intersection(words):
            del words[words.index(option) : words.index(option) + 2]
        seeds.setdefault(tuple(words), []).append(str(record.seed))
    return [[*words, "--seeds", ",".join(own)] for words, own in seeds.items()]


def _renewal(command: list[str], folder: Path, workspace: Workspace) -> str:
    """A stored command that writes into `folder`, as it is to be typed in the current one."""
    is_below = workspace.root.is_relative_to(Path.cwd())
    root = os.path.relpath(workspace.root) if is_below else str(workspace.root)
    words = [re.sub(r"(^|(?<=[=,]))\./", lambda _: f"{root}/", word) for word in command]
    words += ["--out", str(Path(root) / workspace.portable(folder)), *(["--root", root] * (root != "."))]
    return f"`{shlex.join(['l3fbench', *words])}`"


def _notice(stale: Stale, results: Results, workspace: Workspace) -> str:
    scores = results.scores
    scores = scores[(scores.dataset == stale.dataset) & (scores.protocol == stale.protocol)]
    if stale.row is None:
        what, metrics = str(stale.metric), [str(stale.metric)]
        names = set(scores.method[scores.metric == stale.metric])
    else:
        what, names = f"'{stale.row.method}'", {stale.row.method}
        used = set(scores.metric[scores.method == stale.row.method])
        metrics = [m.name for m in results.run.metrics if m.name in used and m.higher_is_better is not None]
    options = option_words({"protocol": stale.protocol, "metrics": metrics or None})
    commands = [
        _renewal([*command, *options], results.folder, workspace)
        for (dataset, protocol, name), records in results.run.rows.items()
        if (dataset, protocol) == (stale.dataset, stale.protocol) and name in names
        for command in _commands(records)
    ]
    advice = f"To renew it, run {' and '.join(dict.fromkeys(commands))}."
    return f"Left out {what} on {stale.dataset}, because {stale.reason}. {advice}"


def _with_local_hashes(release: Results, workspace: Workspace) -> Results:
    """Give a release's test scenes the hashes that they have here, where their files may be rewritten."""
    records = []
    for record in release.run.datasets:
        found = find_by_content(record, DatasetIndex.of(workspace).ingested)[1]
        scenes = record.scenes | {name: scene.score_key for name, scene in found.items()}
        records.append(record.model_copy(update={"scenes": scenes}))
    return replace(release, run=release.run.model_copy(update={"datasets": tuple(records)}))


def datasets_of(results: Results, default: Workspace) -> tuple[Workspace, dict[str, Dataset]]:
    """The results' own workspace, or else `default`, and those of their datasets that it has."""
    workspace = _workspace_of(results, default)
    return workspace or default, _present_datasets(results.run, workspace) if workspace else {}


def current_results(results: Results, default: Workspace) -> tuple[Results, list[str]]:
    """Return the results without their stale rows and metrics, and a sentence about each of those.

    The folder is checked against its workspace if that can be found, and in any case against its latest run.
    A release is never stale.
    """
    if results.run.is_release:
        is_inside = default.root.is_relative_to(results.folder.resolve())
        return results if is_inside else _with_local_hashes(results, default), []
    workspace, present = datasets_of(results, default)
    checked = _with_present_inputs(results, workspace, present) if present else results
    stale = _find_stale(checked, workspace, present)
    kept = checked.without(SEED_KEY[:3], {each.row.row_key for each in stale if each.row})
    kept = kept.without(_METRIC_KEY, {(one.dataset, one.protocol, one.metric) for one in stale if one.metric})
    return without_repeated_seeds(kept), [_notice(each, checked, workspace) for each in stale]
