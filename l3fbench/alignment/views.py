"""The automatic estimators, run on one scene's views and cached by content."""

from dataclasses import asdict, replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from l3fbench.alignment.dense import Planes, estimate_dense
from l3fbench.alignment.estimate import MotionEstimate, check_against_dense
from l3fbench.alignment.sift import PAPER_AMPLIFICATION, estimate_sift, matching_amplification
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Role, Scene
from l3fbench.lightfield import Grid, Image, StoredViews, Window, centre, grey, to_float, to_uint8
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.threads import run_each, threaded

# Sides of the central grids that the dense estimator pools, and that `all_views` measures.
POOLED_SIDE = 5
ALL_VIEWS_SIDE = 9

# One view's estimates by estimator, in the order in which tables show them.
Estimates = dict[str, MotionEstimate]
_STORED = TypeAdapter(list[tuple[Grid, Estimates]])


def grey_planes(views: StoredViews) -> Planes:
    """Return RGB views as grey (view, y, x) in [0, 1], converted one at a time to save memory."""
    planes = np.empty(views.shape[:4], np.float32)
    for index in np.ndindex(views.shape[:2]):
        planes[index] = grey(to_float(views[index]))
    return planes.reshape(-1, *views.shape[2:4])


def estimate_view(darks: Planes, references: Planes, own: int, amplification: float) -> Estimates:
    """Return `sift`'s estimate for the view at index `own`, checked against `dense`'s for all views."""
    sift, dense = estimate_sift(darks[own], references[own], amplification), estimate_dense(darks, references)
    return {"sift": check_against_dense(sift, dense, (darks.shape[1], darks.shape[2])), "dense": dense}


class ScenePair:
    """A scene's two captures. They are decoded at most once, and not at all if the cache has the answer."""

    def __init__(self, dataset: Dataset, scene: Scene, *, all_views: bool = False) -> None:
        self.dataset, self.scene, self.key = dataset, scene, dataset.pair_key(scene)
        side, decoded = (ALL_VIEWS_SIDE, ALL_VIEWS_SIDE + 2) if all_views else (1, POOLED_SIDE)
        self._window = Window.clamped(scene.oriented_grid, (decoded, decoded))
        self.middle = centre(scene.oriented_grid[0]), centre(scene.oriented_grid[1])
        self._captures: list[tuple[Planes, Image]] = []
        level = l3f.LEVELS.get((dataset.manifest.published_as or dataset.name).upper())
        factor = PAPER_AMPLIFICATION[level] if level else None
        key = hash_values(code_version(), self.key, side, factor)
        stored = dataset.cache.value("alignments", key, lambda: self._measure(side, factor))
        # By the view's row and column.
        self.estimates = dict(_STORED.validate_python(stored))
        self.sift = self.estimates[self.middle]["sift"]
        self.amplification = self.sift.evidence["amplification"]

    def images(self) -> NDArray[np.uint8]:
        """(4, y, x, RGB): the amplified dark view, the reference view, and the grey mean view of each."""

        def draw() -> NDArray[np.uint8]:
            (darks, dark), (references, reference) = self._decode()
            pooled = self._pool(self.middle, POOLED_SIDE)
            dark_mean, reference_mean = darks[pooled].mean(axis=0), references[pooled].mean(axis=0)
            means = dark_mean * matching_amplification(dark_mean, reference_mean), reference_mean
            in_colour = [np.repeat(mean[..., None], 3, axis=2) for mean in means]
            return to_uint8(np.stack([dark * self.amplification, reference, *in_colour]))

        key = hash_values(code_version(), self.key, self.amplification)
        images = self.dataset.cache.array("alignments", key, draw)
        # The captures of all scenes would not fit in memory.
        self._captures = []
        return images

    def _decode(self) -> list[tuple[Planes, Image]]:
        """Each capture's grey views of the window, and its central view in colour."""

        def decode(role: Role) -> tuple[Planes, Image]:
            views = self.dataset.views(self.scene, role)
            return grey_planes(views[self._window.slices]), np.array(to_float(views[self.middle]))

        self._captures = self._captures or list(threaded(decode, get_args(Role)))
        return self._captures

    def _pool(self, place: Grid, side: int) -> list[int]:
        """The indices in the window of the `side` x `side` views around this one, as far as they exist."""
        gaps = np.abs(np.subtract(_places(self._window), place)).max(axis=1)
        return np.flatnonzero(gaps <= side // 2).tolist()

    def _measure(self, side: int, amplification: float | None) -> list[Any]:
        (darks, _), (references, _) = self._decode()
        decoded = _places(self._window)
        middle = decoded.index(self.middle)
        amplification = amplification or matching_amplification(darks[middle], references[middle])

        def measure_view(place: Grid) -> tuple[Grid, dict[str, Any]]:
            pooled = self._pool(place, POOLED_SIDE if place == self.middle else 3)
            own = pooled.index(decoded.index(place))
            found = estimate_view(darks[pooled], references[pooled], own, amplification)
            if place != self.middle:
                found["sift"] = replace(found["sift"], kept=[], rejected=[])
            return place, {name: asdict(estimate) for name, estimate in found.items()}

        places = _places(Window.clamped(self.scene.oriented_grid, (side, side)))
        return run_each(measure_view, places, f"Views of {self.scene.name}", most=len(places))


def _places(window: Window) -> list[Grid]:
    return [(window.top + row, window.left + column) for row, column in np.ndindex(window.shape)]
