"""What gives a row its outputs: a method with its parameters and weights, or another program's files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from l3fbench.benchmark.experiment import ResolvedRow
from l3fbench.benchmark.external.outputs import ExternalOutputs
from l3fbench.benchmark.provenance import (
    dataset_argument,
    file_inputs,
    method_inputs,
    scoring_inputs,
    training_inputs,
    validation_inputs,
)
from l3fbench.benchmark.restorer import MethodFailedError, Restoration, Restorer
from l3fbench.benchmark.row_plans import RowPlan, failing_alone, network_facts
from l3fbench.benchmark.setup import EvalSetup
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.lightfield import Grid, StoredViews
from l3fbench.methods.recipe import deciding_fields
from l3fbench.methods.registry import find_method
from l3fbench.methods.spec import Precision
from l3fbench.results.migration import format1_fingerprint
from l3fbench.results.run_record import MethodRecord, WeightsRecord
from l3fbench.results.scene_result import SceneResult
from l3fbench.storage.cache import Cache
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import Card, load_card, read_card
from l3fbench.training.config import authors_trained_on
from l3fbench.training.weights import same_code, training_scenes_differ

# Decodes the dark capture on its first call. It is all that a predictor is given of a scene.
DarkCapture = Callable[[], StoredViews]


@dataclass(frozen=True)
class MethodPredictor:
    """A method that l3fbench runs. It holds no model, so it can be sent to a worker."""

    record: MethodRecord
    workspace: Workspace
    parameters: dict[str, Any]
    source_hash: str | None = None
    weights: Path | None = None

    def output_key(self, dataset: Dataset, scene: Scene) -> str:
        # The source keys the cache only, so that editing l3fbench never gives an old output.
        code = code_version()
        return hash_values(self.record.fingerprint, code, dataset.content_key(scene, "dark"))

    def predict(self, scene: Scene, dark: DarkCapture, views: Grid, device: str) -> Restoration:
        method = find_method(self.record.base, self.workspace)
        if method.source_hash != self.source_hash:
            raise MethodFailedError(f"The code of {method.name} changed during the run.")
        restorer = Restorer.load(method, self.parameters, self.weights, device, self.record.precision, views)
        recorded = self.record.weights
        if self.weights and recorded and self.workspace.cache.file_hash(self.weights) != recorded.sha256:
            raise MethodFailedError(f"{self.weights} changed during the run.")
        restorer.warm_up(dark(), views)
        # A network's seed is its training's, and plays no further part.
        return restorer.restore(dark(), views, seed=0 if self.weights else self.record.seed or 0)


@dataclass(frozen=True)
class ExternalPredictor:
    """The outputs that another program saved."""

    record: MethodRecord
    outputs: ExternalOutputs

    def output_key(self, dataset: Dataset, scene: Scene) -> str:
        return hash_values(self.record.fingerprint, self.outputs.content_key(scene))

    def predict(self, scene: Scene, dark: DarkCapture, views: Grid, device: str) -> Restoration:
        return Restoration(self.outputs.field(scene).clip(0, 1))


@dataclass(frozen=True)
class FailedPredictor:
    """A method that could not be set up. Its row gives the reason, and the other methods go on."""

    record: MethodRecord
    reason: str

    def output_key(self, dataset: Dataset, scene: Scene) -> str:
        return hash_values(self.reason)

    def predict(self, scene: Scene, dark: DarkCapture, views: Grid, device: str) -> Restoration:
        raise MethodFailedError(self.reason)


Predictor = MethodPredictor | ExternalPredictor | FailedPredictor


def is_network(predictor: Predictor) -> bool:
    return isinstance(predictor, MethodPredictor) and bool(predictor.weights)


def _training_hash(card: Card) -> str:
    recipe = sorted(deciding_fields(card.recipe).items())
    scenes = sorted((scene.content, scene.held_out) for scene in (*card.scenes, *card.val_scenes))
    return hash_values(recipe, sorted(card.settings.items()), card.views, scenes, card.init_sha256)


def _weights_record(plan: RowPlan, weights: Path, cache: Cache) -> WeightsRecord:
    origin = authors_trained_on(weights)
    if read_card(weights) is None:
        budget = "authors" if origin else "external"
        return WeightsRecord(sha256=cache.file_hash(weights), budget=budget, authors_trained_on=origin)
    card = load_card(weights)
    return WeightsRecord(
        sha256=cache.file_hash(weights),
        budget="external" if card.unrecorded_start else card.budget,
        authors_trained_on=origin,
        steps=card.steps,
        short=card.short,
        seed=card.seed,
        trained_on=card.datasets,
        training_sha256=_training_hash(card),
        tone_from_gain=card.tone_from_gain,
        recipe=card.recipe,
        outdated=not same_code(card, plan.row.method) or training_scenes_differ(card, plan.train_sets),
    )


def _parameter_files(row: ResolvedRow) -> list[Path]:
    """A parameter of a user's method may name a checkpoint."""
    values = {**row.method.parameters, **row.set_parameters}.values() if row.method.source_hash else ()
    return [Path(text) for text in values if isinstance(text, str) and Path(text).is_file()]


def _with_user_code(record: MethodRecord, plan: RowPlan, cache: Cache) -> MethodRecord:
    method = plan.row.method
    files = [cache.file_hash(file) for file in _parameter_files(plan.row)]
    state = (
        (record.weights.sha256, plan.parameters, record.precision) if record.weights else (plan.parameters,)
    )
    update = {
        "code_sha256": hash_values(method.source_hash, files),
        "format1_fingerprint": format1_fingerprint(method.name, method.format1_source_hash, files, *state),
    }
    return record.model_copy(update=update)


def build_predictor(
    plan: RowPlan, precision: Precision, command: Sequence[str], workspace: Workspace
) -> Predictor:
    """The predictor of a row that has learnt what it needs, with its record for run.json.

    `command` has the arguments that run this row alone.
    """
    row, method = plan.row, plan.row.method
    described: dict[str, Any] = {"parameters": plan.parameters}
    if plan.failure is None and plan.weights is not None:
        with failing_alone(plan):
            weights = _weights_record(plan, plan.weights, workspace.cache)
            facts = network_facts(replace(row, settings=plan.parameters), plan.weights, plan.setup)
            described = {**facts, "weights": weights, "precision": precision, "seed": weights.seed}
    record = MethodRecord(
        dataset=plan.setup.dataset.name,
        protocol=plan.setup.protocol.name,
        method=row.name,
        base=method.name,
        label=row.label,
        citation=method.citation,
        fidelity=method.fidelity,
        joins_views=method.joins_views,
        version=method.version,
        changes=row.changes,
        seed=plan.seed,
        overlaps=tuple(each for each in plan.overlaps if each not in plan.setup.overlaps),
        inputs=scoring_inputs(plan.setup, workspace)
        | method_inputs(method, workspace)
        | training_inputs(plan.train_sets, workspace)
        | validation_inputs(plan.train_sets if method.network else (), workspace)
        | file_inputs(_parameter_files(row), workspace)
        | file_inputs(
            filter(None, [plan.changeable_weights]), workspace, "file" if row.weights else "weights"
        ),
        command=(*command, "--datasets", dataset_argument(plan.setup.dataset, workspace)),
    )
    if plan.failure is not None:
        return FailedPredictor(record, plan.failure)
    record = record.model_copy(update=described)
    if method.source_hash is not None:
        record = _with_user_code(record, plan, workspace.cache)
    return MethodPredictor(
        record.with_fingerprint(), workspace, plan.parameters, method.source_hash, plan.weights
    )


def external_predictor(
    name: str, outputs: ExternalOutputs, setup: EvalSetup, command: Sequence[str], workspace: Workspace
) -> ExternalPredictor:
    record = MethodRecord(
        dataset=setup.dataset.name,
        protocol=setup.protocol.name,
        method=name,
        base=name,
        label=name,
        fidelity="outside",
        fingerprint=hash_values([outputs.content_key(scene) for scene in setup.scenes]),
        inputs=scoring_inputs(setup, workspace)
        | file_inputs([each.path for each in outputs.saved.values()], workspace),
        command=(*command, "--dataset", dataset_argument(setup.dataset, workspace)),
    )
    return ExternalPredictor(record, outputs)


def saved_result(predictor: Predictor, setup: EvalSetup, scene: Scene) -> SceneResult:
    return setup.saved_result(scene, predictor.record, predictor.output_key(setup.dataset, scene))
