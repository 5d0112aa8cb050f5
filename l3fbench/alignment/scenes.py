"""Aligning a dataset scene by scene, and choosing the motion that other stages use."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from l3fbench.alignment.estimate import (
    OK,
    REFUTED,
    Matches,
    MotionEstimate,
    check_against_dense,
    estimate_manual,
)
from l3fbench.alignment.manual_points import ManualPoints, dataset_points, scene_points
from l3fbench.alignment.sift import LEAST_INLIERS
from l3fbench.alignment.table import (
    MOTION,
    TABLE_NAME,
    central_rows,
    make_table,
    read_alignment,
    scene_rows,
)
from l3fbench.alignment.views import Measured, ScenePair, ViewEstimate
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.rigid import Rigid, Size
from l3fbench.lightfield import centre
from l3fbench.progress import track
from l3fbench.storage.workspace import Workspace

log = logging.getLogger(__name__)

# Clicks are far coarser than `dense`. A user who insists on them takes away its `ok`.
_MOST_TRUSTED_FIRST = ("dense", "manual")
OVERRULED = "overruled by manual"
# The page saves coordinates with three decimals.
SAME_POINT_PIXELS = 1e-3


@dataclass(frozen=True)
class SceneAlignment:
    scene: Scene
    key: str
    # The scene's rows of alignment.csv.
    table: pd.DataFrame
    measured: Measured
    manual_points: ManualPoints
    # Gives `ScenePair.images`, which all scenes together could not keep in memory.
    images: Callable[[], NDArray[np.uint8]]


def paired_scenes(dataset: Dataset) -> list[Scene]:
    """The included scenes that have a reference, test scenes first as in the paper."""
    if not dataset.scenes():
        raise L3FBenchError(f"Every scene of {dataset.name} is excluded.")
    scenes = [scene for scene in dataset.scenes() if scene.reference]
    if not scenes:
        raise L3FBenchError(
            f"{dataset.name} has only dark captures and no references, so there is nothing to align against."
        )
    return sorted(scenes, key=lambda scene: scene.split != "test")


def _fit_manual(points: Matches, sift_matches: Matches, size: Size) -> MotionEstimate:
    """Fit a motion to the points. If all are SIFT's own matches, SIFT's least number of inliers applies."""
    if len(points) < LEAST_INLIERS:
        gaps = np.abs(points[:, None] - sift_matches).max(axis=2)
        if (gaps <= SAME_POINT_PIXELS).any(axis=1).all():
            return MotionEstimate("too few matches", evidence={"matches": len(points)})
    return estimate_manual(points, size)


def _with_manual(measured: Measured, points: ManualPoints, scene: Scene) -> list[ViewEstimate]:
    """Add the manual estimate to the automatic ones. If it conflicts with `dense`, one loses its `ok`."""
    row, column = map(centre, scene.oriented_grid)
    manual, found = _fit_manual(points.matches, measured.matches, scene.size), []
    for each in measured.estimates:
        if (each.estimator, each.row, each.column, each.estimate.status) == ("dense", row, column, OK):
            if points.insist and manual.status == OK:
                each = replace(each, estimate=replace(each.estimate, status=OVERRULED))
            else:
                manual = check_against_dense(manual, each.estimate, scene.size)
        found.append(each)
    if manual.status != OK:
        remedy = "tick Insist if they are right" if manual.status == REFUTED else "add or correct points"
        log.warning(
            f"The manual points of '{scene.name}' are not used: {manual.status}. On the page, {remedy}."
        )
    return [*found, ViewEstimate("manual", row, column, manual)]


def _scene_table(dataset: Dataset, scene: Scene, measured: Measured, points: ManualPoints) -> pd.DataFrame:
    found = _with_manual(measured, points, scene) if len(points.matches) else measured.estimates
    return make_table(scene_rows(dataset, scene, found))


def align_scene(dataset: Dataset, scene: Scene, points: pd.DataFrame, *, all_views: bool) -> SceneAlignment:
    """Run the automatic estimators on a scene, and the manual one if `points` has any for it."""
    pair = ScenePair(dataset, scene, all_views=all_views)
    measured, manual_points = pair.estimate_motions(), scene_points(points, dataset, scene, pair.key)
    table = _scene_table(dataset, scene, measured, manual_points)
    pair.images()  # cached while the captures are decoded

    def images() -> NDArray[np.uint8]:
        return ScenePair(dataset, scene, all_views=all_views).images()

    return SceneAlignment(scene, pair.key, table, measured, manual_points, images)


def _current_rows(table: pd.DataFrame, dataset: Dataset, scenes: Iterable[Scene]) -> pd.DataFrame:
    """Return the table's rows of these scenes, without the stale ones: those whose files or axes changed."""
    table = table[table["dataset"] == dataset.name]
    keys = {scene.name: dataset.pair_key(scene) for scene in scenes}
    return table[table["content_key"] == table["scene"].map(keys)]


def best_estimator(scene_table: pd.DataFrame) -> str | None:
    """Return the estimator to use for one scene's rows: dense if it is ok, else manual if ok, else None."""
    rows = central_rows(scene_table)
    usable = set(rows.loc[rows["status"] == OK, "estimator"])
    return next((name for name in _MOST_TRUSTED_FIRST if name in usable), None)


def best_motion(scene_table: pd.DataFrame) -> Rigid | None:
    """The central view's motion according to the `best_estimator`."""
    rows = central_rows(scene_table)
    motions = rows.loc[rows["estimator"] == best_estimator(scene_table), MOTION].to_numpy()
    return Rigid(*map(float, motions[0])) if len(motions) else None


def current_alignment(dataset: Dataset, scenes: Sequence[Scene], workspace: Workspace) -> pd.DataFrame:
    """Return the rows of alignment.csv for these scenes. Missing and stale ones are measured now."""
    folder = workspace.alignment_folder(dataset.name)
    path, points = folder / TABLE_NAME, dataset_points(dataset, folder)
    saved = _current_rows(read_alignment(path) if path.exists() else make_table([]), dataset, scenes)
    tables = []
    for scene in track(scenes, f"Aligning {dataset.name}"):
        rows = saved[saved["scene"] == scene.name]
        if rows.empty:
            manual_points = scene_points(points, dataset, scene, scene.pair_key)
            rows = _scene_table(dataset, scene, ScenePair(dataset, scene).estimate_motions(), manual_points)
        tables.append(rows.assign(split=scene.split, take_of=scene.take_of or ""))
    return pd.concat(tables or [saved], ignore_index=True)


def scene_motions(dataset: Dataset, workspace: Workspace) -> dict[str, Rigid | None]:
    """The `best_motion` of each test scene, by its `current_alignment`."""
    scenes = [scene for scene in paired_scenes(dataset) if scene.split == "test"]
    table = current_alignment(dataset, scenes, workspace)
    return {scene.name: best_motion(table[table["scene"] == scene.name]) for scene in scenes}
