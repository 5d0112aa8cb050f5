"""Aligning a dataset scene by scene, and choosing the motion that other stages use."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from l3fbench.alignment.estimate import OK, REFUTED, MotionEstimate, check_against_dense, estimate_manual
from l3fbench.alignment.manual_points import dataset_points, scene_points
from l3fbench.alignment.sift import LEAST_INLIERS
from l3fbench.alignment.table import MOTION, TABLE_NAME, central_rows, read_alignment, scene_table
from l3fbench.alignment.views import ScenePair
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Scene
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.rigid import Rigid
from l3fbench.progress import log, track
from l3fbench.storage.workspace import Workspace

# Clicks are far coarser than `dense`. A user who insists on them takes away its `ok`.
_MOST_TRUSTED_FIRST = ("dense", "manual")
OVERRULED = "overruled by manual"
# The page saves coordinates with three decimals.
SAME_POINT_PIXELS = 1e-3


class SceneAlignment(ScenePair):
    """A scene's automatic estimates, the manual one if `points` has any for it, and the `table` of all."""

    def __init__(self, dataset: Dataset, scene: Scene, points: pd.DataFrame, *, all_views: bool = False):
        super().__init__(dataset, scene, all_views=all_views)
        self.manual_points = scene_points(points, dataset, scene, self.key)
        if len(self.manual_points.matches):
            self._add_manual()
        self.table = scene_table(dataset, scene, self.estimates)

    def _add_manual(self) -> None:
        """Fit the manual points. If the fit conflicts with `dense`, one of the two loses its `ok`."""
        points, central = self.manual_points.matches, self.estimates[0, 0]
        manual, dense = estimate_manual(points, self.scene.size), central["dense"]
        # Points that are all SIFT's own matches need SIFT's least number of inliers.
        if len(points) < LEAST_INLIERS:
            gaps = np.abs(points[:, None] - np.reshape(self.sift.kept + self.sift.rejected, (-1, 4)))
            if (gaps.max(axis=2) <= SAME_POINT_PIXELS).any(axis=1).all():
                manual = MotionEstimate("too few matches", evidence={"matches": len(points)})
        if self.manual_points.insist and manual.status == dense.status == OK:
            central["dense"] = replace(dense, status=OVERRULED)
        else:
            manual = check_against_dense(manual, dense, self.scene.size)
        central["manual"] = manual
        if manual.status != OK:
            remedy = "tick Insist if they are right" if manual.status == REFUTED else "add or correct points"
            problem = f"The manual points of '{self.scene.name}' are not used: {manual.status}."
            log.warning(f"{problem} On the page, {remedy}.")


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


def best_estimator(table: pd.DataFrame) -> str | None:
    """Return the estimator to use for one scene's rows: dense if it is ok, else manual if ok, else None."""
    rows = central_rows(table)
    usable = set(rows.loc[rows["status"] == OK, "estimator"])
    return next((name for name in _MOST_TRUSTED_FIRST if name in usable), None)


def best_motion(table: pd.DataFrame) -> Rigid | None:
    """The central view's motion according to the `best_estimator`."""
    rows = central_rows(table)
    motions = rows.loc[rows["estimator"] == best_estimator(table), MOTION].to_numpy()
    return Rigid(*map(float, motions[0])) if len(motions) else None


def current_alignment(dataset: Dataset, scenes: Sequence[Scene], workspace: Workspace) -> pd.DataFrame:
    """Return the rows of alignment.csv for these scenes. Those missing or of other files are measured now."""
    folder = workspace.output_folder("align", dataset.name)
    saved, points = read_alignment(folder / TABLE_NAME), dataset_points(dataset, folder)
    saved, tables = saved[saved["dataset"] == dataset.name], []
    for scene in track(scenes, f"Aligning {dataset.name}"):
        rows = saved[(saved["scene"] == scene.name) & (saved["content_key"] == dataset.pair_key(scene))]
        if rows.empty:
            rows = SceneAlignment(dataset, scene, points).table
        tables.append(rows.assign(split=scene.split, take_of=scene.take_of or ""))
    return pd.concat(tables or [saved[:0]], ignore_index=True)


def scene_motions(dataset: Dataset, workspace: Workspace) -> dict[str, Rigid | None]:
    """The `best_motion` of each test scene, by its `current_alignment`."""
    scenes = [scene for scene in paired_scenes(dataset) if scene.split == "test"]
    table = current_alignment(dataset, scenes, workspace)
    return {scene.name: best_motion(table[table["scene"] == scene.name]) for scene in scenes}
