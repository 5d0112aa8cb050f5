"""Hashing what a row is made from, when it is made and again whenever it is shown.

`results.inputs` has the rule that compares the two.
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from l3fbench.alignment.manual_points import KEPT_NAME
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset, source_hash
from l3fbench.data.manifest import Orientation, Scene
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import to_float
from l3fbench.methods.recipe import deciding_fields
from l3fbench.methods.usage import hashes_now
from l3fbench.results.inputs import USED_KINDS, Inputs, Kind, input_name, of_kinds
from l3fbench.results.run_record import DatasetRecord, WeightsRecord
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import read_card
from l3fbench.training.config import authors_trained_on
from l3fbench.training.staleness import weights_change

if TYPE_CHECKING:  # a report needs neither, and they are slow to import
    from l3fbench.benchmark.rows import RowSpec
    from l3fbench.benchmark.setup import EvalSetup


def _training_hash(dataset: Dataset) -> str:
    keys = sorted(scene.pair_key for scene in dataset.scenes("train") if scene.reference)
    # Without training pairs, the gain is the exposure.
    return hash_values(keys or dataset.manifest.exposure)


def _validation_hash(dataset: Dataset) -> str:
    return hash_values(sorted(scene.pair_key for scene in dataset.scenes("val") if scene.reference))


def _points_hash(folder: Path, workspace: Workspace) -> str:
    return workspace.cache.file_hash(folder / KEPT_NAME) if (folder / KEPT_NAME).is_file() else ""


def training_inputs(datasets: Iterable[Dataset], workspace: Workspace) -> Inputs:
    return {input_name("training", workspace.portable(one.folder)): _training_hash(one) for one in datasets}


def row_inputs(row: "RowSpec", setup: "EvalSetup") -> Inputs:
    """Hash all that a row is made from, apart from what a user's method turns out to use as it runs."""
    workspace, method, weights = setup.workspace, row.method, row.weights

    def named(kind: Kind, path: Path) -> str:
        return input_name(kind, workspace.portable(path))

    inputs = {input_name("scene", scene.name): scene.score_key for scene in setup.scenes}
    if setup.protocol.aligned:
        folder = workspace.alignment_folder(setup.dataset.name)
        inputs[named("points", folder)] = _points_hash(folder, workspace)
    if row.outputs:
        files = row.outputs.files
        return inputs | {named("file", file): source_hash(file, workspace.cache) for file in files}
    inputs |= training_inputs([*row.train_sets, *row.gain_sets], workspace)
    if weights and weights.path and row.weights_record:
        inputs |= {named("validation", each.folder): _validation_hash(each) for each in row.train_sets}
        # The authors' weights are pinned by hash, wherever they are kept.
        if weights.source != "released":
            name = named("file" if row.given_weights else "weights", weights.path)
            inputs[name] = row.weights_record.sha256
        # An edit to what only the training used, such as a loss, would give other weights.
        if card := read_card(weights.path):
            inputs |= hashes_now(card.inputs, workspace)
    if method.user is None:
        return inputs | {input_name("version", method.name): str(method.version)}
    return inputs | of_kinds(method.user.inputs, *USED_KINDS)


def weights_record(row: "RowSpec", workspace: Workspace) -> WeightsRecord | None:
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


def pixels_hash(dataset: Dataset, scene: Scene) -> str:
    """A hash of a scene's decoded views and true disparity, whatever its files' format and metadata."""

    def decode_and_hash() -> str:
        roles: Any = ("dark", "reference")[: len(scene.sources)]
        digest = hashlib.sha256()
        for view in (view for role in roles for row in dataset.views(scene, role) for view in row):
            digest.update(to_float(view).data)
        truth = scene.disparity and scene.disparity.sha256
        return hash_values(digest.hexdigest(), scene.oriented_grid, truth)

    return str(dataset.cache.value("pixels", scene.score_key, decode_and_hash))


def find_by_content(
    record: DatasetRecord, datasets: Sequence[Dataset]
) -> tuple[Dataset | None, dict[str, Scene]]:
    """Return the dataset with most of a release's test scenes, and those scenes by the release's names."""
    best: tuple[Dataset | None, dict[str, Scene]] = None, {}
    ordered = sorted(datasets, key=lambda each: each.name != record.name)
    # Decoding takes time, so it comes only after the files' hashes have been tried.
    for by_pixels, dataset in product((False, True), ordered):
        known = {scene.score_key: scene for scene in dataset.scenes()}
        for scene in dataset.scenes("test") if by_pixels else ():
            with suppress(L3FBenchError):
                known[pixels_hash(dataset, scene)] = scene
        found = {
            name: known.get(key) or known.get(record.pixels.get(name, ""))
            for name, key in record.scenes.items()
        }
        if len(present := {name: scene for name, scene in found.items() if scene}) > len(best[1]):
            best = dataset, present
        if len(present) == len(record.scenes):
            break
    return best


def inputs_now(names: Collection[str], workspace: Workspace) -> Inputs:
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
                    now[name] = _training_hash(Dataset.load(path, workspace.cache))
                case "validation":
                    now[name] = _validation_hash(Dataset.load(path, workspace.cache))
                case "points":
                    now[name] = _points_hash(path, workspace)
    return now
