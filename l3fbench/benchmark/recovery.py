"""Getting back the outputs of a stored row: from the cache, from another program's files, or by restoring."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from l3fbench.benchmark.evaluate import dark_grid
from l3fbench.benchmark.external.outputs import open_outputs
from l3fbench.benchmark.planning import row_facts
from l3fbench.benchmark.predictions import (
    Scratch,
    as_scored,
    empty_result,
    lend_prediction,
    restore_scenes,
    scratch_folder,
)
from l3fbench.benchmark.rows import RowSpec
from l3fbench.benchmark.setup import EvalSetup
from l3fbench.errors import L3FBenchError
from l3fbench.formats.reading import read_options
from l3fbench.lightfield import StoredViews
from l3fbench.methods.registry import find_method
from l3fbench.methods.released import release_path, releases_of
from l3fbench.results.inputs import of_kinds
from l3fbench.results.run_record import MethodRecord
from l3fbench.results.scene_result import SceneResult
from l3fbench.storage.workspace import Workspace
from l3fbench.training.weights import Weights


def stored_weights(row: MethodRecord, workspace: Workspace) -> Path | None:
    """The file of weights that a row was made with, if it had one. Raises if that is gone."""
    if not (row.weights and row.weights.sha256):
        return None
    named = of_kinds(row.inputs or {}, "file", "weights")
    files = [workspace.root / name.partition(":")[2] for name in named]
    if not files and row.weights.budget == "authors":
        released = releases_of(row.base).values()
        files = [release_path(each) for each in released if each.trained_on == row.weights.authors_trained_on]
    for file in (*files, *workspace.baselines.glob("*/*/*.safetensors")):
        if file.is_file() and workspace.cache.file_hash(file) == row.weights.sha256:
            return file
    raise L3FBenchError(f"The weights that made '{row.method}' are gone. Put them back, or run it again.")


def stored_outputs(row: MethodRecord, setup: EvalSetup) -> Iterator[tuple[str, StoredViews]]:
    """Yield the name of each test scene, and the views that the row was scored on."""
    if row.fidelity == "outside":
        yield from _outside_outputs(row, setup)
        return
    with scratch_folder(setup.workspace.cache) as folder:
        missing, place = [], row.model_dump(include={"dataset", "method", "protocol", "seed"})
        for scene in setup.scenes:
            saved = SceneResult(**place, scene=scene.name, key="").load_saved(setup.folder, any_key=True)
            if lend_prediction(setup.workspace.cache, saved.key, saved.used, file := folder / "lent.npy"):
                yield scene.name, as_scored(np.load(file), setup.protocol)
                file.unlink()
            else:
                missing.append(scene)
        if not missing:
            return
        spec = _spec(row, setup)
        scratch = Scratch(folder, setup, dark_grid(setup, [spec]))
        results = [empty_result(spec, setup, scene) for scene in missing]
        device = None if (row.device or "").startswith("cpu") else "auto"
        for scene, made in zip(missing, restore_scenes(spec, results, scratch, device, None), strict=True):
            if not isinstance(made.views, Path):
                raise L3FBenchError(f"'{row.method}' cannot make its outputs again: {made.result.failure}")
            yield scene.name, as_scored(np.load(made.views), setup.protocol)
            made.views.unlink()
            shutil.rmtree(scratch.scene_folder(scene))


def _spec(row: MethodRecord, setup: EvalSetup) -> RowSpec:
    """The spec that restores as the row did. Nothing is fitted or trained again."""
    method, file = find_method(row.base, setup.workspace), stored_weights(row, setup.workspace)
    parameters: dict[str, Any] = dict(row.parameters)
    spec = RowSpec(
        row.method,
        row.label,
        method,
        seed=row.seed,
        precision=row.precision,
        weights=Weights("given", file) if file else None,
        input_scale=parameters.pop("input_scale", 1.0),
        parameters=parameters,
        weights_record=row.weights,
    )
    return replace(spec, facts=row_facts(setup, spec)) if method.network else spec


def _outside_outputs(row: MethodRecord, setup: EvalSetup) -> Iterator[tuple[str, StoredViews]]:
    """Read another program's outputs with the options in the row's stored command."""
    _, path, *words = row.command
    typed = {flag[2:].replace("-", "_"): text for flag, text in zip(words[::2], words[1::2], strict=True)}
    del typed["method"], typed["dataset"]
    saved_by = typed.pop("saved_by", None)
    parsers = {"white": float, "grid": lambda text: tuple(map(int, text.split("x")))}
    options: Any = {name: parsers.get(name, str)(text) for name, text in typed.items()}
    source = setup.workspace.root / path
    outputs = open_outputs(source, setup.dataset, setup.protocol, read_options(options), saved_by)
    for scene in setup.scenes:
        yield scene.name, as_scored(outputs.field(scene), setup.protocol)
