"""The automatic estimators, run on one scene's views and cached by content."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from l3fbench.alignment.dense import Planes, estimate_dense
from l3fbench.alignment.estimate import MotionEstimate, check_against_dense
from l3fbench.alignment.sift import PAPER_AMPLIFICATION, estimate_sift, matching_amplification
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import ROLES, Role, Scene
from l3fbench.geometry.warping import Step, view_steps
from l3fbench.lightfield import StoredViews, central_views, centre_view, grey, grid_of, to_float, to_uint8
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.threads import run_each, threaded

# The side of the central grid that the dense estimator pools.
POOLED_SIDE = 5
# `all_views` measures the views up to this many steps from the central one.
_ALL_VIEWS_REACH = 4

# One view's estimates by estimator, in the order in which tables show them.
Estimates = dict[str, MotionEstimate]
_STORED = TypeAdapter(list[tuple[Step, Estimates]])


def grey_planes(views: StoredViews) -> Planes:
    """Return RGB views as grey (view, y, x) in [0, 1], converted one at a time to save memory."""
    planes = np.empty(views.shape[:4], np.float32)
    for index in np.ndindex(views.shape[:2]):
        planes[index] = grey(to_float(views[index]))
    return planes.reshape(-1, *views.shape[2:4])


def estimate_view(dark: StoredViews, reference: StoredViews, step: Step, amplification: float) -> Estimates:
    """Return `sift`'s estimate for the view `step` from the centre, and `dense`'s for those around it."""
    row, column = view_steps(grid_of(dark))[step]
    reach = POOLED_SIDE // 2 if step == (0, 0) else 1
    around = np.s_[max(row - reach, 0) : row + reach + 1, max(column - reach, 0) : column + reach + 1]
    dense = estimate_dense(grey_planes(dark[around]), grey_planes(reference[around]))
    dark_view, reference_view = (grey(to_float(each[row, column])) for each in (dark, reference))
    sift = estimate_sift(dark_view, reference_view, amplification)
    return {"sift": check_against_dense(sift, dense, dark.shape[2:4]), "dense": dense}


class ScenePair:
    """A scene's two captures. They are decoded at most once, and not at all if the cache has the answer."""

    def __init__(self, dataset: Dataset, scene: Scene, *, all_views: bool = False) -> None:
        self.dataset, self.scene, self.key = dataset, scene, dataset.pair_key(scene)
        self._reach = _ALL_VIEWS_REACH if all_views else 0
        self._captures: list[StoredViews] = []
        level = l3f.LEVELS.get((dataset.manifest.published_as or dataset.name).upper())
        factor = PAPER_AMPLIFICATION[level] if level else None
        key = hash_values(code_version(), self.key, self._reach, factor)
        stored = dataset.cache.value("alignments", key, lambda: self._measure(factor))
        # By the view's step from the central one.
        self.estimates = dict(_STORED.validate_python(stored))
        self.sift = self.estimates[0, 0]["sift"]
        self.amplification = self.sift.evidence["amplification"]

    def images(self) -> NDArray[np.uint8]:
        """(4, y, x, RGB): the amplified dark view, the reference view, and the grey mean view of each."""

        def draw() -> NDArray[np.uint8]:
            pooled = [central_views(each, POOLED_SIDE) for each in self._decode()]
            dark, reference = (to_float(centre_view(each)) for each in pooled)
            dark_mean, reference_mean = (grey_planes(each).mean(axis=0) for each in pooled)
            means = dark_mean * matching_amplification(dark_mean, reference_mean), reference_mean
            in_colour = [np.repeat(mean[..., None], 3, axis=2) for mean in means]
            return to_uint8(np.stack([dark * self.amplification, reference, *in_colour]))

        key = hash_values(code_version(), self.key, self.amplification)
        images = self.dataset.cache.array("alignments", key, draw)
        # The captures of all scenes would not fit in memory.
        self._captures = []
        return images

    def _decode(self) -> list[StoredViews]:
        """Each capture's views that are measured, with the neighbours that `dense` pools."""
        side = max(POOLED_SIDE, 2 * (self._reach + 1) + 1)

        def decode(role: Role) -> StoredViews:
            return central_views(self.dataset.views(self.scene, role), side).copy()

        self._captures = self._captures or list(threaded(decode, ROLES))
        return self._captures

    def _measure(self, amplification: float | None) -> list[Any]:
        dark, reference = self._decode()
        centres = (grey(to_float(centre_view(each))) for each in (dark, reference))
        amplification = amplification or matching_amplification(*centres)

        def measure_view(step: Step) -> tuple[Step, dict[str, Any]]:
            found = estimate_view(dark, reference, step, amplification)
            if step != (0, 0):
                found["sift"] = replace(found["sift"], kept=[], rejected=[])
            return step, {name: asdict(estimate) for name, estimate in found.items()}

        steps = [step for step in view_steps(grid_of(dark)) if max(map(abs, step)) <= self._reach]
        return run_each(measure_view, steps, f"Views of {self.scene.name}", most=len(steps))
