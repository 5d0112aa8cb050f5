"""A release of results: a tiled mosaic for each row and scene, and finding those scenes by their content."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from l3fbench.benchmark.protocols import Protocol
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.formats.images import read_image
from l3fbench.formats.mosaics import split_mosaic
from l3fbench.formats.samples import checked_samples
from l3fbench.formats.writing import write_field
from l3fbench.isolation.restoring import truncate_to_8_bits
from l3fbench.lightfield import LightField, StoredViews, Window, covers, grid_of, to_float
from l3fbench.results.run_record import DatasetRecord, MethodRecord
from l3fbench.storage.hashing import hash_file, hash_values
from l3fbench.storage.workspace import file_name


def outputs_folder(release: Path, row: MethodRecord) -> Path:
    """The folder of a row's outputs. `file_name` keeps it inside the release, whatever the names are."""
    return release / "outputs" / file_name(row.dataset) / file_name(row.outputs or "")


def write_output(folder: Path, scene: str, views: StoredViews, bits: int) -> None:
    """Save views in [0, 1] with 12, 16 or 32 bits, or with 8 if that loses nothing."""
    views = to_float(views)
    stored: StoredViews = truncate_to_8_bits(views)
    is_exact = np.array_equal(to_float(stored), views)
    if not is_exact and bits == 32:
        write_field(folder / f"{file_name(scene)}.tif", views, bits=32)
        return
    if not is_exact:
        step, lowest = 2 ** (16 - bits), stored * np.float32(257)
        # Each value stays within its 8-bit level, so that a protocol that truncates scores the same.
        rounded = np.clip(np.rint(views * np.float32(65535 / step)) * step, lowest, lowest + 256)
        stored = rounded.clip(max=65535).astype(np.uint16)
    write_field(folder / f"{file_name(scene)}.png", stored)


def can_be_cut(saved: Protocol, wanted: Protocol, size: tuple[int, int]) -> bool:
    """Whether the output that `saved` scores of views of this size holds all that `wanted` scores."""
    sides = zip(saved.area(size), wanted.area(size), strict=True)
    return (
        covers(saved.views, wanted.views)
        and all(outer.start <= inner.start and inner.stop <= outer.stop for outer, inner in sides)
        and (wanted.truncate_to_8_bits or not saved.truncate_to_8_bits)
    )


@dataclass(frozen=True)
class ReleasedOutputs:
    """A row's outputs, which were `saved` under one protocol and are `wanted` under another."""

    folder: Path
    # For each scene's name here, its name in the release.
    names: dict[str, str]
    saved: Protocol
    wanted: Protocol

    def file(self, scene: str) -> Path:
        floats = self.folder / f"{file_name(self.names[scene])}.tif"
        return floats if floats.exists() else floats.with_suffix(".png")

    @property
    def files(self) -> list[Path]:
        return list(map(self.file, self.names))

    def field(self, scene: Scene) -> LightField:
        """The wanted views and area as (row, column, y, x, RGB) in [0, 1]."""
        file, held = self.file(scene.name), self.saved.area(scene.size)
        views = split_mosaic(file, checked_samples(file, read_image(file)), "tiled", self.saved.views)
        if views.shape[2:4] != tuple(side.stop - side.start for side in held):
            raise L3FBenchError(f"{file} does not have the size of the scene {scene.name}.")
        sides = zip(held, self.wanted.area(scene.size), strict=True)
        area = (slice(inner.start - outer.start, inner.stop - outer.start) for outer, inner in sides)
        return to_float(views[*Window.central(grid_of(views), self.wanted.views).slices, *area]).clip(0, 1)

    def content_key(self, scene: Scene) -> str:
        return hash_values(hash_file(self.file(scene.name)), self.saved.views, self.saved.bounds)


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
