"""Exporting a copy of a dataset with its references warped onto the dark frames."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import date
from pathlib import Path

import numpy as np

from l3fbench.alignment.table import planted_motion
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import MANIFEST_NAME, Change, Orientation, Scene, Source, check_dataset_name
from l3fbench.data.synth import relative_path, store_disparity, store_views
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.rigid import Rigid, warp_rigid
from l3fbench.lightfield import StoredViews
from l3fbench.progress import log, track
from l3fbench.storage.atomic import atomic_folder
from l3fbench.storage.records import write_record
from l3fbench.storage.workspace import Workspace, file_name

_UNMEASURED = "its misalignment could not be measured, so it is not aligned"


def check_export_name(name: str, taken: list[str], workspace: Workspace) -> None:
    check_dataset_name(name, "--export")
    if name.casefold() in map(str.casefold, taken) or workspace.dataset_folder(name).exists():
        raise L3FBenchError(f"{workspace.datasets} already has '{name}'. Give --export another name.")


def _warp_views(views: StoredViews, motion: Rigid) -> StoredViews:
    """Warp the views in their stored type, one row at a time to bound the memory."""
    moved = np.empty(views.shape, views.dtype)
    for index, row in enumerate(views):
        values = warp_rigid(row, motion)
        moved[index] = values if views.dtype.kind == "f" else np.rint(values * np.iinfo(views.dtype).max)
    return moved


def _export_scene(dataset: Dataset, scene: Scene, motion: Rigid, border: int, folder: Path) -> Scene:
    height, width = scene.size
    inner = slice(border, height - border), slice(border, width - border)
    stem, back = file_name(scene.name), motion.inverse()

    def store(role: str, views: StoredViews) -> Source:
        suffix = ".npy" if views.dtype.kind == "f" else ".png"
        return store_views(folder / role / f"{stem}{suffix}", views[:, :, *inner], folder)

    changes = {
        "grid": scene.oriented_grid,
        "orientation": Orientation(),
        "size": (height - 2 * border, width - 2 * border),
        "dark": store("dark", dataset.views(scene, "dark")),
        "reference": store("reference", _warp_views(dataset.views(scene, "reference"), back)),
    }
    if (disparity := dataset.disparity(scene)) is not None:
        # The nearest sample, since a blend of two depths lies on neither surface.
        pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)[inner]
        xs, ys = np.moveaxis(np.rint(motion.apply(pixels, scene.size)).astype(int), -1, 0)
        changes["disparity"] = store_disparity(
            folder / "disparity" / f"{stem}.pfm", disparity[ys, xs], folder
        )
    if scene.planted and (truth := planted_motion(scene)):
        changes["planted"] = scene.planted.model_copy(update=asdict(truth.then(back)))
    return scene.model_copy(update=changes)


def _excluded_scene(dataset: Dataset, scene: Scene, home: Path) -> Scene:
    """Return the scene marked as excluded, with paths that lead from `home` to its original files."""
    moved = {
        role: source.model_copy(update={"path": relative_path(dataset.folder / source.path, home)})
        for role, source in scene.files.items()
        if not Path(source.path).is_absolute()
    }
    return scene.model_copy(update={**moved, "excluded": scene.excluded or _UNMEASURED})


def export_aligned(dataset: Dataset, motions: Mapping[str, Rigid], name: str, workspace: Workspace) -> None:
    """Write the scenes of `motions` losslessly, cropped by one border, and list the others as excluded."""
    if not motions:
        raise L3FBenchError(f"No scene of {dataset.name} could be aligned, so there is nothing to export.")
    border = max(motion.inverse().border(dataset.scene(scene).size) for scene, motion in motions.items())
    for scene in map(dataset.scene, motions):
        if min(scene.size) <= 2 * border:
            raise L3FBenchError(f"Cutting the border of {border} px would leave nothing of '{scene.name}'.")
    home = workspace.dataset_folder(name)
    with atomic_folder(home) as folder:
        scenes = tuple(
            _export_scene(dataset, scene, motions[scene.name], border, folder)
            if scene.name in motions
            else _excluded_scene(dataset, scene, home.resolve())
            for scene in track(dataset.manifest.scenes, f"Writing {name}")
        )
        reason = f"references of {dataset.name} moved onto the dark frames; {border} px cut from each side"
        change = Change(date=date.today().isoformat(), action="align", scenes=tuple(motions), reason=reason)
        changes = (*dataset.manifest.changes, change)
        update = {"name": name, "published_as": None, "origin": None, "scenes": scenes, "changes": changes}
        write_record(folder / MANIFEST_NAME, dataset.manifest.model_copy(update=update))
    log.info("Wrote %s: %s.", home, reason)
    if lost := [scene.name for scene in dataset.scenes() if scene.name not in motions]:
        log.warning("Excluded from %s because no motion was measured: %s.", name, ", ".join(lost))
