"""The automatic estimators, run on one scene's views and cached by content."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from l3fbench.alignment.dense import Planes, estimate_dense
from l3fbench.alignment.estimate import Matches, MotionEstimate
from l3fbench.alignment.sift import PAPER_AMPLIFICATION, estimate_sift, matching_amplification
from l3fbench.data import l3f
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import Role, Scene
from l3fbench.lightfield import (
    Grid,
    Image,
    StoredViews,
    Window,
    centre,
    centre_view,
    grey,
    take_views,
    to_float,
    to_uint8,
)
from l3fbench.storage.hashing import code_version, hash_values
from l3fbench.threads import run_each, threaded

# Sides of the central grids that the dense estimator pools, and that `all_views` measures.
POOLED_SIDE = 5
ALL_VIEWS_SIDE = 9


@dataclass(frozen=True)
class ViewEstimate:
    estimator: str
    row: int
    column: int
    estimate: MotionEstimate


_ESTIMATES = TypeAdapter(list[ViewEstimate])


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


def grey_planes(views: StoredViews) -> Planes:
    """Return `grey_views` in one sequence, as (view, y, x)."""
    return grey_views(views).reshape(-1, *views.shape[2:4])


def _paper_amplification(dataset: Dataset) -> float | None:
    level = l3f.LEVELS.get((dataset.manifest.published_as or dataset.name).upper())
    return PAPER_AMPLIFICATION[level] if level else None


@dataclass(frozen=True)
class _DecodedCapture:
    # Grey views of the pair's window, and the central view in colour.
    planes: NDArray[np.float32]
    middle: Image

    def pool(self, place: Grid, side: int) -> Planes:
        """Return the `side` x `side` grey views around this one, or those of them that exist."""
        rows, columns = (slice(max(index - side // 2, 0), index + side // 2 + 1) for index in place)
        return self.planes[rows, columns].reshape(-1, *self.planes.shape[2:])


class ScenePair:
    """A scene's two captures. They are decoded at most once, and not at all if the cache has the answer."""

    def __init__(self, dataset: Dataset, scene: Scene, *, all_views: bool = False) -> None:
        self._dataset, self._scene, self._all_views = dataset, scene, all_views
        self.key = dataset.pair_key(scene)
        side = ALL_VIEWS_SIDE + 2 if all_views else POOLED_SIDE
        self._window = Window.clamped(scene.oriented_grid, (side, side))
        self._middle = centre(self._window.rows), centre(self._window.columns)

    def estimate_motions(self) -> Measured:
        """The estimators' results, from the cache if possible."""
        key = hash_values(code_version(), self.key, self._all_views, _paper_amplification(self._dataset))
        stored = self._dataset.cache.value("alignments", key, self._measure)
        return Measured(
            _ESTIMATES.validate_python(stored["estimates"]),
            np.array(stored["matches"]).reshape(-1, 4),
            np.array(stored["inliers"], bool),
            stored["amplification"],
        )

    def images(self) -> NDArray[np.uint8]:
        """(4, y, x, RGB): the amplified dark view, the reference view, and the grey mean view of each."""
        amplification = self.estimate_motions().amplification

        def draw() -> NDArray[np.uint8]:
            dark, reference = self._captures
            dark_mean, reference_mean = (
                each.pool(self._middle, POOLED_SIDE).mean(axis=0) for each in self._captures
            )
            means = dark_mean * matching_amplification(dark_mean, reference_mean), reference_mean
            in_colour = [np.repeat(mean[..., None], 3, axis=2) for mean in means]
            return to_uint8(np.stack([dark.middle * amplification, reference.middle, *in_colour]))

        key = hash_values(code_version(), self.key, amplification)
        return self._dataset.cache.array("alignments", key, draw)

    @cached_property
    def _captures(self) -> list[_DecodedCapture]:
        def decode(role: Role) -> _DecodedCapture:
            views = take_views(self._dataset.views(self._scene, role), self._window)
            return _DecodedCapture(grey_views(views), np.array(to_float(centre_view(views))))

        return list(threaded(decode, get_args(Role)))

    def _measure(self) -> dict[str, Any]:
        dark, reference = self._captures
        middles = dark.planes[self._middle], reference.planes[self._middle]
        amplification = _paper_amplification(self._dataset) or matching_amplification(*middles)
        central = estimate_sift(*middles, amplification)

        def estimate_view(place: Grid) -> list[ViewEstimate]:
            views, is_central = (dark.planes[place], reference.planes[place]), place == self._middle
            sift = central if is_central else estimate_sift(*views, amplification)
            dense = estimate_dense(
                *(each.pool(place, POOLED_SIDE if is_central else 3) for each in self._captures)
            )
            row, column = self._window.top + place[0], self._window.left + place[1]
            return [
                ViewEstimate("sift", row, column, sift.estimate),
                ViewEstimate("dense", row, column, dense),
            ]

        asked = Window.clamped(self._window.shape, (ALL_VIEWS_SIDE,) * 2 if self._all_views else (1, 1))
        places = [(asked.top + row, asked.left + column) for row, column in np.ndindex(asked.shape)]
        by_view = run_each(estimate_view, places, f"Views of {self._scene.name}", most=len(places))
        return {
            "estimates": [asdict(each) for estimates in by_view for each in estimates],
            "matches": central.matches.tolist(),
            "inliers": central.inliers.tolist(),
            "amplification": amplification,
        }
