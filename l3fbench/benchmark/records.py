"""Turning a run's results into the lines of scores.csv and its companions, and into run.json."""

from __future__ import annotations

import math
import platform
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from l3fbench import __version__
from l3fbench.benchmark.workers import usable_cores
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Orientation
from l3fbench.lightfield import Window
from l3fbench.methods.recipe import deciding_fields
from l3fbench.results.folder import COSTS, DARKNESS, OK, SCORES, VIEWS, Results
from l3fbench.results.inputs import USED_KINDS, input_name, merged_inputs, of_kinds, shared_inputs
from l3fbench.results.run_record import (
    Conditions,
    DatasetRecord,
    MethodRecord,
    MetricRecord,
    ProtocolRecord,
    RunRecord,
    WeightsRecord,
    seed_text,
)
from l3fbench.results.scene_result import SceneResult
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import read_card
from l3fbench.training.config import authors_trained_on
from l3fbench.training.staleness import weights_change

if TYPE_CHECKING:  # a report needs neither, and they are slow to import
    from l3fbench.benchmark.rows import RowSpec
    from l3fbench.benchmark.setup import EvalSetup

FAILED = "failed"
_LIBRARIES = ("numpy", "scipy", "torch", "scikit-image", "opencv-python-headless")
Lines = list[tuple[object, ...]]


def weights_record(row: RowSpec, workspace: Workspace) -> WeightsRecord | None:
    """Describe the weights of a row, if it has any, for run.json."""
    if (file := row.weights_file) is None:
        origin = row.method.pretrained
        return WeightsRecord(sha256="", budget="pretrained", authors_trained_on=origin) if origin else None
    origin, sha256 = authors_trained_on(file), workspace.cache.file_hash(file)
    if (card := read_card(file)) is None:
        budget = "authors" if origin else "external"
        return WeightsRecord(sha256=sha256, budget=budget, authors_trained_on=origin)
    recipe, settings = sorted(deciding_fields(card.recipe).items()), sorted(card.settings.items())
    scenes = sorted((scene.content, scene.held_out) for scene in (*card.scenes, *card.val_scenes))
    return WeightsRecord(
        sha256=sha256,
        budget="external" if card.unrecorded_start else card.budget,
        authors_trained_on=origin,
        steps=card.steps,
        short=card.short,
        seed=card.seed,
        precision=card.precision,
        trained_on=card.datasets,
        training_sha256=hash_values(recipe, settings, card.views, scenes, card.init_sha256),
        tone_from_gain=card.tone_from_gain,
        recipe=card.recipe,
        outdated=weights_change(card, row.method, row.train_sets, workspace) is not None,
    )


def dataset_record(dataset: Dataset, workspace: Workspace) -> DatasetRecord:
    manifest, tests = dataset.manifest, dataset.scenes("test")
    all_tests = [scene for scene in manifest.scenes if scene.split == "test"]
    assumed = [s for s in tests if (not s.l3f.recognised if s.l3f else manifest.published_as in l3f.LEVELS)]
    return DatasetRecord(
        name=manifest.name,
        synthetic=manifest.synthetic,
        published_as=manifest.published_as,
        exposure=manifest.exposure,
        scenes={scene.name: scene.score_key for scene in tests},
        paper_names={scene.name: scene.l3f.name for scene in tests if scene.l3f},
        unrecognised=tuple(scene.name for scene in assumed),
        grid=dataset.grid if tests else None,
        reordered=any(scene.orientation != Orientation() for scene in tests),
        excluded={scene.name: scene.excluded for scene in all_tests if scene.excluded is not None},
        take_of={scene.name: scene.take_of for scene in all_tests if scene.take_of},
        folder=workspace.portable(dataset.folder),
    )


def _method_record(row: RowSpec, setup: EvalSetup, results: list[SceneResult]) -> MethodRecord:
    """The stored record of a row, with all that it used to make these `results`."""
    method, outputs = row.method, row.outputs
    used = (of_kinds(result.used, *USED_KINDS) for result in results)
    folder, workspace = setup.dataset.folder, setup.workspace
    dataset = setup.dataset.name if folder.parent == workspace.datasets else workspace.portable(folder)
    here: dict[str, Any] = {
        "dataset": setup.dataset.name,
        "protocol": setup.protocol.name,
        "overlaps": tuple(each for each in row.overlaps if each not in setup.overlaps),
        "inputs": merged_inputs(row.inputs, *used),
        "command": (*row.command, "--dataset" if outputs else "--datasets", dataset),
    }
    if row.released:
        return row.released.model_copy(update=here | {"outputs": None})
    fingerprint = hash_values(list(map(outputs.content_key, setup.scenes))) if outputs else row.fingerprint
    return MethodRecord(
        **here,
        method=row.name,
        base=method.name,
        label=row.label,
        citation=method.citation,
        fidelity="outside" if outputs else method.fidelity,
        joins_views=None if outputs else method.joins_views,
        parameters=row.facts.get("parameters", row.parameters) | row.scaling,
        changes=row.changes,
        weights=row.weights_record,
        precision=row.precision,
        device=" and ".join(sorted({result.device for result in results if result.device})) or None,
        parameter_count=row.facts.get("parameter_count"),
        operations=row.facts.get("operations"),
        version=method.version,
        fingerprint="" if row.failure else fingerprint,
        seed=row.seed,
    )


def _run_record(setup: EvalSetup, rows: list[RowSpec], results: list[SceneResult]) -> RunRecord:
    protocol, workspace = setup.protocol, setup.workspace
    dataset = dataset_record(setup.dataset, workspace).model_copy(update={"overlaps": setup.overlaps})
    training = {input_name("training", str(dataset.folder)): setup.dataset.learning_key("train")}
    blank_views = {result.scene: result.blank_views for result in results if result.failure is None}
    metrics = [MetricRecord.model_validate(metric, from_attributes=True) for metric in setup.metrics]
    for name in sorted({name for result in results for name in result.measurements}):
        metrics.append(MetricRecord(name=name, label=name.capitalize(), higher_is_better=None, digits=2))
    by_row: dict[tuple[str, int | None], list[SceneResult]] = {}
    for result in results:
        by_row.setdefault((result.method, result.seed), []).append(result)
    # A row that an interruption kept from starting leaves its earlier scores as they are.
    methods = [_method_record(row, setup, own) for row in rows if (own := by_row.get((row.name, row.seed)))]
    conditions, table = [], partial(Conditions, dataset=dataset.name, protocol=protocol.name)
    for metric in setup.metrics:
        used = (result.metrics[metric.name].used for result in results if metric.name in result.metrics)
        inputs = merged_inputs(training if metric.name == "niqe-fit" else metric.inputs, *used)
        sha256, note = setup.metric_conditions(metric), protocol.metric_note(metric.name)
        conditions.append(table(metric=metric.name, sha256=sha256, note=note, inputs=inputs))
    for scene in setup.scenes:
        sha256 = setup.scene_conditions(scene)
        conditions.append(table(scene=scene.name, sha256=sha256, blank_views=blank_views.get(scene.name)))
    latest = training.copy()
    for each in conditions + methods:
        latest |= shared_inputs(each.inputs or {})
    environment = {"l3fbench": __version__, "python": platform.python_version()}
    environment |= {library: version(library) for library in _LIBRARIES}
    environment |= {"system": f"{platform.system()} {platform.machine()}", "cores": str(usable_cores())}
    return RunRecord(
        environment=environment,
        datasets=(dataset,),
        protocols=(ProtocolRecord.model_validate(protocol, from_attributes=True),),
        metrics=tuple(metrics),
        methods=tuple(methods),
        inputs=latest,
        workspace_id=workspace.identity(create=True),
        conditions=tuple(conditions),
    )


def as_tables(setup: EvalSetup, rows: list[RowSpec], results: list[SceneResult]) -> Results:
    """One dataset's results as the rows of scores.csv and its companions, with their run.json."""
    scores: Lines = []
    views: Lines = []
    costs: Lines = []
    darkness: dict[str, tuple[object, ...]] = {}
    for result in results:
        key = result.dataset, result.scene, result.method, result.protocol
        seed = seed_text(result.seed)
        if result.failure is not None:
            status = f"{FAILED}: {result.failure}"
            scores += [(*key, metric.name, math.nan, status, seed) for metric in setup.metrics]
            continue
        window = Window.central(setup.dataset.scene(result.scene).oriented_grid, setup.protocol.views)
        for metric in setup.metrics:
            measured = result.metrics[metric.name]
            scores.append((*key, metric.name, measured.value, measured.status, seed))
            for (row, column), value in np.ndenumerate(np.array(measured.per_view or np.empty((0, 0)))):
                if not math.isnan(value):
                    views.append((*key, metric.name, window.top + row, window.left + column, value, seed))
        scores += [(*key, name, value, OK, seed) for name, value in result.measurements.items()]
        if result.seconds is not None:
            costs.append((*key, result.seconds, result.peak_mb, seed))
        darkness[result.scene] = result.dataset, result.scene, result.protocol, result.dark_mean
    tables = SCORES.of(scores), VIEWS.of(views), COSTS.of(costs), DARKNESS.of(list(darkness.values()))
    return Results(setup.folder, _run_record(setup, rows, results), *tables)
