"""`synth`: a paired dataset made by darkening well-lit light fields."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from l3fbench.curation.sensor_fit import fit_sensor
from l3fbench.curation.validation import validate
from l3fbench.data.captures import require_outside_captures
from l3fbench.data.darkening import RETINEX_SCALES, SensorModel, sensor_preset
from l3fbench.data.dataset import Dataset, source_hash
from l3fbench.data.discover import Capture, list_captures
from l3fbench.data.index import dataset_names, open_dataset
from l3fbench.data.inspection import holds_views
from l3fbench.data.manifest import MANIFEST_NAME, RECIPE_NAME, Manifest, Split, check_dataset_name
from l3fbench.data.synth import SynthRecipe, is_intact, write_darkened_scene
from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.formats.options import ReaderOptions, ReadOptions
from l3fbench.formats.reading import read_options
from l3fbench.lightfield import Grid
from l3fbench.progress import log, track
from l3fbench.storage.atomic import atomic_folder, folder_lock, write_text
from l3fbench.storage.records import write_record
from l3fbench.storage.workspace import PathLike, Workspace

_MODELS = ("sensor", "retinex")
_DEFAULT_EXPOSURE = 100.0


def _find_captures(sources: Sequence[PathLike], options: ReadOptions) -> list[Capture]:
    captures = []
    for path in (Path(source).expanduser().absolute() for source in sources):
        one_field = path.is_dir() and holds_views(path, options)
        captures += list_captures(path, replace(options, layout="views") if one_field else options)
    if not captures:
        raise UsageError("Give at least one well-lit light field.")
    # Some file systems ignore case.
    name, count = Counter(capture.name.lower() for capture in captures).most_common(1)[0]
    if count > 1:
        paths = " and ".join(str(capture.path) for capture in captures if capture.name.lower() == name)
        raise UsageError(f"{paths} would make scenes of the same name. Rename one.")
    return captures


def _fit_sensor_to(like: PathLike, workspace: Workspace) -> tuple[SensorModel, float | None, list[str]]:
    """The sensor model fitted to dataset `like`, its exposure, and the dataset and scene names used."""
    dataset = open_dataset(like, workspace)
    split: Split = "train" if dataset.scenes("train") else "test"
    scenes = [scene for scene in dataset.scenes(split) if scene.reference]
    if not scenes:
        raise UsageError(f"--like needs pairs, and {dataset.name} has no references.")
    validate(dataset, split)
    if split == "test":
        log.warning("%s has no training scenes, so the model is fitted to its test scenes.", dataset.name)
    names = [dataset.name, *(each.name for each in scenes)]
    return fit_sensor(dataset, scenes), dataset.manifest.exposure, names


def _existing_dataset(folder: Path, description: str, workspace: Workspace) -> Dataset:
    """Return the dataset in `folder` if it was made from the same sources and options, or else raise."""
    with suppress(OSError, ValueError):  # no recipe, or another program's
        if json.loads((folder / RECIPE_NAME).read_bytes()) == json.loads(description):
            dataset = Dataset.load(folder, workspace.cache)
            if is_intact(dataset):
                log.info("%s is already made, from the same sources and options.", dataset.name)
                return dataset
    raise L3FBenchError(
        f"The workspace already has {folder.name}. Choose another --name, or remove that one."
    )


def synth(
    *sources: PathLike,
    name: str,
    model: str = "sensor",
    exposure: float | None = None,
    like: PathLike | None = None,
    test: Sequence[str] | None = None,
    views: Grid | None = None,
    shift: float = 0.0,
    rotation: float = 0.0,
    seed: int = 0,
    root: PathLike = ".",
    **reading: Unpack[ReaderOptions],
) -> Dataset:
    """Write the synthetic dataset datasets/`name` by darkening well-lit light fields, and return it.

    Each source becomes a reference and a dark capture, and the ground truth is saved with them. A source is a
    light field in any readable format, or a folder of them. `model` is "retinex" or "sensor"; the sensor
    model uses 1/`exposure` of the light (100 by default), or is fitted to the pairs of the dataset `like`.
    `test` names the test scenes and makes the others training scenes. `views` keeps only that many central
    views. Each dark capture is moved by up to `shift` pixels along each axis and `rotation` degrees.
    """
    check_dataset_name(name)
    if model not in _MODELS:
        raise unknown_choice("model", model, _MODELS)
    if model == "retinex" and (exposure is not None or like is not None):
        raise UsageError("--exposure and --like are for --model sensor; retinex draws its own scale.")
    if exposure is not None and like is not None:
        raise UsageError("--like fits the exposure too, so leave out --exposure.")
    for option, value in {"shift": shift, "rotation": rotation, "seed": seed}.items():
        if not 0 <= value < math.inf:
            raise UsageError(f"--{option} must be 0 or more, not {value:g}.")
    workspace, options = Workspace.at(root), read_options(reading)
    captures = _find_captures(sources, options)
    names = [capture.name for capture in captures]
    tested = [test] if isinstance(test, str) else list(test or names)
    for scene in tested:
        if scene not in names:
            raise unknown_choice("scene in --test", scene, names)
    sensor, fitted_to = None, None
    if like is not None:
        sensor, exposure, fitted_to = _fit_sensor_to(like, workspace)
    elif model == "sensor":
        exposure = _DEFAULT_EXPOSURE if exposure is None else float(exposure)
        sensor = sensor_preset(exposure)
    else:
        exposure = 1 / float(np.mean(RETINEX_SCALES))
    recipe = SynthRecipe(sensor, exposure, fitted_to, views, float(shift), float(rotation), seed, options)
    hashes = {each.name: source_hash(each.path, workspace.cache, each.index) for each in captures}
    description = json.dumps({**asdict(recipe), "test": sorted(tested), "sources": hashes}, indent=2)
    folder = workspace.dataset_folder(name)
    with folder_lock(workspace.datasets):
        if folder.exists() or name.lower() in map(str.lower, dataset_names(workspace)):
            return _existing_dataset(folder, description, workspace)
        require_outside_captures(folder, workspace)
        with atomic_folder(folder) as scratch:
            scenes = [
                write_darkened_scene(capture, "test" if capture.name in tested else "train", recipe, scratch)
                for capture in track(captures, "Darkening scenes")
            ]
            write_text(scratch / RECIPE_NAME, description)
            manifest = Manifest(name=name, synthetic=True, exposure=recipe.exposure, scenes=tuple(scenes))
            write_record(scratch / MANIFEST_NAME, manifest)
    return Dataset.load(folder, workspace.cache)
