"""The automatic estimators, run on one scene's views and cached by content."""

import re
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from l3fbench.alignment.dense import Planes, estimate_dense
from l3fbench.alignment.estimate import Matches, MotionEstimate
from l3fbench.alignment.sift import PAPER_AMPLIFICATION, estimate_sift, matching_amplification
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Role, Scene
from l3fbench.geometry.rigid import Rigid
from l3fbench.lightfield import (
    Image,
    StoredViews,
    Window,
    central_views,
    centre,
    centre_view,
    grey,
    take_views,
    to_float,
    to_uint8,
)
from l3fbench.progress import bar
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.threads import threaded

# Sides of the central grids that the dense estimator pools, and that `all_views` measures.
POOLED_SIDE = 5
ALL_VIEWS_SIDE = 9


@dataclass(frozen=True)
class ViewEstimate:
    estimator: str
    row: int
    column: int
    estimate: MotionEstimate


@dataclass(frozen=True)
class Measured:
    """The results of the automatic estimators for one scene."""

    estimates: list[ViewEstimate]
    # For the central view: SIFT's matches before RANSAC, and which of them it kept.
    matches: Matches
    inliers: NDArray[np.bool_]
    amplification: float


def grey_views(views: StoredViews) -> NDArray[np.float32]:
    """RGB views to grey (row, column, y, x) in [0, 1], converted one at a time to save memory."""
    planes = np.empty(views.shape[:4], np.float32)
    for index in np.ndindex(views.shape[:2]):
        planes[index] = grey(to_float(views[index]))
    return planes


def _flatten_grid(planes: NDArray[np.float32]) -> Planes:
    return planes.reshape(-1, *planes.shape[2:])


def _paper_amplification(dataset: Dataset) -> float | None:
    level = re.fullmatch(r"L3F-(20|50|100)", dataset.manifest.published_as or dataset.name, re.IGNORECASE)
    return PAPER_AMPLIFICATION[int(level[1])] if level else None


def _from_json(row: dict[str, Any]) -> ViewEstimate:
    motion = row["estimate"]["motion"]
    estimate = MotionEstimate(**row["estimate"] | {"motion": motion and Rigid(**motion)})
    return ViewEstimate(row["estimator"], row["row"], row["column"], estimate)


@dataclass(frozen=True)
class _Capture:
    # Grey views of the pair's window, and the central view in colour.
    planes: NDArray[np.float32]
    middle: Image


class ScenePair:
    """A scene's two captures. They are decoded at most once, and not at all if the cache has the answer."""

    def __init__(self, dataset: Dataset, scene: Scene, *, all_views: bool = False) -> None:
        self._dataset, self._scene, self._all_views = dataset, scene, all_views
        self.key = dataset.pair_key(scene)
        side = ALL_VIEWS_SIDE + 2 if all_views else POOLED_SIDE
        self._window = Window.clamped(scene.oriented_grid, (side, side))

    def estimate_motions(self) -> Measured:
        """The estimators' results, from the cache if possible."""
        key = hash_values(code_version(), self.key, self._all_views, _paper_amplification(self._dataset))
        stored = self._dataset.cache.value("alignments", key, self._measure)
        return Measured(
            [_from_json(row) for row in stored["estimates"]],
            np.array(stored["matches"]).reshape(-1, 4),
            np.array(stored["inliers"], bool),
            stored["amplification"],
        )

    def images(self) -> NDArray[np.uint8]:
        """(4, y, x, RGB): the amplified dark view, the reference view, and the grey mean view of each."""
        amplification = self.estimate_motions().amplification

        def draw() -> NDArray[np.uint8]:
            dark, reference = self._captures
            dark_mean, reference_mean = (self._pool(capture).mean(axis=0) for capture in self._captures)
            means = dark_mean * matching_amplification(dark_mean, reference_mean), reference_mean
            in_colour = [np.repeat(mean[..., None], 3, axis=2) for mean in means]
            return to_uint8(np.stack([dark.middle * amplification, reference.middle, *in_colour]))

        key = hash_values(code_version(), self.key, amplification)
        return self._dataset.cache.array("alignments", key, draw)

    @cached_property
    def _captures(self) -> list[_Capture]:
        def decode(role: Role) -> _Capture:
            views = take_views(self._dataset.views(self._scene, role), self._window)
            return _Capture(grey_views(views), np.array(to_float(centre_view(views))))

        return list(threaded(decode, get_args(Role)))

    def _pool(self, capture: _Capture) -> Planes:
        return _flatten_grid(central_views(capture.planes, POOLED_SIDE))

    def _measure(self) -> dict[str, Any]:
        dark, reference = self._captures
        middle = centre(self._window.rows), centre(self._window.columns)
        amplification = _paper_amplification(self._dataset) or matching_amplification(
            dark.planes[middle], reference.planes[middle]
        )
        sift = estimate_sift(dark.planes[middle], reference.planes[middle], amplification)

        def estimate_view(row: int, column: int) -> list[ViewEstimate]:
            if (row, column) == middle:
                by_sift, pools = sift, (self._pool(dark), self._pool(reference))
            else:
                by_sift = estimate_sift(
                    dark.planes[row, column], reference.planes[row, column], amplification
                )
                near = np.s_[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
                pools = _flatten_grid(dark.planes[near]), _flatten_grid(reference.planes[near])
            place = self._window.top + row, self._window.left + column
            return [
                ViewEstimate("sift", *place, by_sift.estimate),
                ViewEstimate("dense", *place, estimate_dense(*pools)),
            ]

        asked = Window.clamped(self._window.shape, (ALL_VIEWS_SIDE,) * 2 if self._all_views else (1, 1))
        places = [(asked.top + row, asked.left + column) for row, column in np.ndindex(asked.shape)]
        estimates: list[dict[str, Any]] = []
        with bar(f"Views of {self._scene.name}", len(places)) as advance:
            for found in threaded(lambda place: estimate_view(*place), places, most=len(places)):
                estimates += map(asdict, found)
                advance()
        return {
            "estimates": estimates,
            "matches": sift.matches.tolist(),
            "inliers": sift.inliers.tolist(),
            "amplification": amplification,
        }
