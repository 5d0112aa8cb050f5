"""Writing synthetic pairs: a well-lit capture, its darkened copy and their ground truth."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import JsonValue

from l3fbench.data.darkening import SensorModel, darken, random_motion, retinex_model
from l3fbench.data.dataset import Dataset
from l3fbench.data.discover import Capture
from l3fbench.data.manifest import Planted, Scene, Source, Split
from l3fbench.data.scan import HCI_DISPARITY
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.pfm import read_pfm, write_pfm
from l3fbench.formats.reading import read_stored
from l3fbench.formats.writing import write_field
from l3fbench.geometry.rigid import Rigid
from l3fbench.lightfield import Grid, Image, StoredViews, Window, grid_of, take_views
from l3fbench.storage.hashing import hash_file, hash_values
from l3fbench.storage.workspace import file_name
from l3fbench.wording import grid_text


def relative_path(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path, folder)).as_posix()


def _manifest_source(path: Path, manifest_folder: Path, options: ReadOptions) -> Source:
    return Source(path=relative_path(path, manifest_folder), sha256=hash_file(path), options=options)


def store_views(path: Path, views: StoredViews, manifest_folder: Path) -> Source:
    """Write a tiled mosaic, or a plain image for a single view, and return its manifest entry."""
    grid = grid_of(views)
    options = ReadOptions(layout="single" if grid == (1, 1) else "tiled", grid=grid)
    write_field(path, views)
    return _manifest_source(path, manifest_folder, options)


def store_disparity(path: Path, disparity: Image, manifest_folder: Path) -> Source:
    write_pfm(path, disparity)
    return _manifest_source(path, manifest_folder, ReadOptions())


def planted_truth(motion: Rigid, model: SensorModel, /, **origin: JsonValue) -> Planted:
    """The manifest's record of the motion and the darkening applied to a scene."""
    return Planted(**asdict(motion), darkening={**origin, **json.loads(json.dumps(asdict(model)))})


def is_intact(dataset: Dataset) -> bool:
    """Whether every file of the dataset exists and matches its hash."""
    try:
        for scene in dataset.manifest.scenes:
            for source in scene.files.values():
                dataset.verified_path(source)
    except L3FBenchError:
        return False
    return True


@dataclass(frozen=True)
class SynthRecipe:
    """The settings of one `synth` run."""

    # None for Retinex darkening, which draws a scale for each scene.
    sensor: SensorModel | None
    exposure: float | None
    # The dataset and scenes to which `sensor` was fitted.
    like: list[str] | None
    views: Grid | None
    shift: float
    rotation: float
    seed: int
    options: ReadOptions


def write_darkened_scene(capture: Capture, split: Split, recipe: SynthRecipe, folder: Path) -> Scene:
    """Darken a well-lit capture, write the pair under `folder` and return its manifest entry."""
    views = read_stored(capture.path, replace(recipe.options, index=capture.index), well_lit=True).views
    if recipe.views:
        if any(wanted > held for wanted, held in zip(recipe.views, grid_of(views), strict=True)):
            has, asked = grid_text(grid_of(views)), grid_text(recipe.views)
            raise UsageError(f"{capture.path} has {has} views, fewer than --views {asked}.")
        views = take_views(views, Window.central(grid_of(views), recipe.views))
    if 2 * recipe.shift > min(views.shape[2:4]):
        raise UsageError(f"--shift {recipe.shift:g} would move most of {capture.path} out of its views.")
    # Seeded by name, so a scene comes out the same whatever other sources are given.
    rng = np.random.default_rng([recipe.seed, int(hash_values(capture.name)[:16], 16)])
    model, motion = recipe.sensor or retinex_model(rng), random_motion(rng, recipe.shift, recipe.rotation)
    stem, size = file_name(capture.name), (views.shape[2], views.shape[3])
    pfm = capture.path / HCI_DISPARITY
    dark_path = folder / "dark" / f"{stem}.{'png' if model.lossless else 'jpg'}"
    origin: dict[str, JsonValue] = {"model": "sensor" if recipe.sensor else "retinex", "seed": recipe.seed}
    origin |= {"source": capture.path.name} | ({"like": recipe.like[0]} if recipe.like else {})
    disparity = None
    if pfm.is_file():
        disparity = store_disparity(folder / "disparity" / f"{stem}.pfm", read_pfm(pfm, size), folder)
    return Scene(
        name=capture.name,
        split=split,
        grid=grid_of(views),
        size=size,
        disparity=disparity,
        dark=store_views(dark_path, darken(views, model, rng, motion), folder),
        reference=store_views(folder / "reference" / f"{stem}.png", views, folder),
        planted=planted_truth(motion, model, **origin),
    )
