"""Checking an output's view order, window of views and crop position.

Each finding needs clear evidence for one particular mistake. An output that is merely poor gives none.
"""

from collections.abc import Callable
from functools import cache, cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from l3fbench.benchmark.external.placement import Placed
from l3fbench.curation import view_order
from l3fbench.curation.view_order import CERTAIN_LEAD, ORIENTATIONS, describe_fault
from l3fbench.data.manifest import Orientation, Scene
from l3fbench.geometry import tracking
from l3fbench.geometry.tracking import Flow, LinearFit, Tracker, robust_fit, step_array
from l3fbench.lightfield import Grid, StoredViews, Window, grid_of, take_views

# Rows and columns of views, or of pixels.
Offset = NDArray[np.float64]

# The standard error, in view steps or in pixels, below which an offset counts as measured.
_MAX_OFFSET_ERROR = 0.15
# (view, 2): rows and columns, in view steps.
ViewPositions = NDArray[np.float64]
TRANSPOSED = f"has {describe_fault(Orientation(transpose=True))}"
# How often views at random positions may be mistaken for one of the orders.
_CHANCE = 1e-6


class Viewpoints:
    """Locates an output's views and pixels in its scene.

    The guide is the reference, or else the dark capture. A reference may be misaligned, and a correct output
    may match either capture, so the dark one is decoded as well if the output does not match the guide.
    """

    def __init__(
        self, scene: Scene, placed: Placed, scored: Grid, guide: StoredViews, dark: Callable[[], StoredViews]
    ) -> None:
        self.scene, self.placed, self.guide = scene, placed, guide
        self._tracker, self._load_dark = Tracker(guide), cache(dark)
        # A few `scored` views would say little about their order, so their neighbours are examined too.
        wider = [(max(scored[0], side), max(scored[1], side)) for side in (5, 3, 1)]
        self.shape = next(shape for shape in wider if placed.holds(shape))
        # Only an axis with more than one view can be wrong.
        self._multi_view_axes = np.array(grid_of(guide)) > 1

    def _middle_flow(self, views: StoredViews) -> Flow:
        """The flow of the central view, averaged with its neighbours on both sides."""
        rows, columns = grid_of(views)
        window = Window.central((rows, columns), (3 if rows > 2 else 1, 3 if columns > 2 else 1))
        return self._tracker.follow(take_views(views, window)).mean(axis=0)

    @cached_property
    def _from_guide(self) -> Flow:
        return self._middle_flow(self.placed.central(self.shape)) - self._middle_flow(self.guide)

    @cached_property
    def _from_dark(self) -> Flow:
        return self._middle_flow(self.placed.central(self.shape)) - self._middle_flow(self._load_dark())

    def view_fault(self) -> str | None:
        """What is wrong with the order or the choice of the views, as a phrase about the file."""
        if not self._multi_view_axes.any():
            return None
        offset = None
        if self._tracker.usable:
            fault, spacing = (None, 1.0) if self.shape == (1, 1) else self._tracked_order()
            if fault:
                return fault
            # Where parallax is lost, the views are blends or repeats and have no one place.
            offset = self._window_offset() if spacing > 0.6 else None
        if offset is None:
            found = tracking.positions_by_noise(self.placed.central(self.shape), self._load_dark())
            assumed = step_array(self.shape)
            if found is None:
                return None
            if len(found) > 1 and (fault := order_fault(found, assumed, 0)[0]):
                return fault
            offsets = np.unique(found - assumed, axis=0)
            offset = offsets[0] if len(offsets) == 1 else np.zeros(2)
        if not offset.any():
            return None
        rows, columns = offset.astype(int)
        return f"has a window of views that is off centre by {rows:+} in rows and {columns:+} in columns"

    def _tracked_order(self) -> tuple[str | None, float]:
        flows = self._tracker.follow(self.placed.central(self.shape))
        typical = np.ma.median(np.ma.masked_invalid(flows), axis=0).filled(np.nan)
        fits = [robust_fit(self._tracker.parallax, flow - typical) for flow in flows]
        error = float(np.median([fit.error[self._multi_view_axes] for fit in fits]))
        return order_fault(np.array([fit.value for fit in fits]), step_array(self.shape), error)

    def _offset(self, flow: Flow, *, aligned: bool) -> Offset | None:
        """Return the (row, column) view steps that explain the flow, or None if that is unclear."""
        parallax, spanned = self._tracker.parallax, self._multi_view_axes
        # Flow that varies with depth cannot come from camera shake.
        fit = robust_fit(np.concatenate([parallax, self._tracker.rigid_terms()], axis=2), flow)
        if fit.error[:2][spanned].max() < _MAX_OFFSET_ERROR:
            return np.trunc(fit.value[:2] + 0.35 * np.sign(fit.value[:2])) * spanned
        # At one depth, another view is a mere shift. That counts only against the method's own input.
        fit = robust_fit(parallax, flow)
        whole = np.rint(fit.value) * spanned
        if fit.error[spanned].max() > _MAX_OFFSET_ERROR or np.abs(fit.value - whole)[spanned].max() > 0.25:
            return None
        visible = np.nanmedian(np.linalg.norm(parallax @ whole, axis=1)) > 0.4
        return whole if not whole.any() or (aligned and visible) else None

    def _window_offset(self) -> Offset | None:
        spare = np.subtract(self.scene.oriented_grid, grid_of(self.placed.views))
        if not spare.any():
            return np.zeros(2)
        offset = self._offset(self._from_guide, aligned=False)
        if offset is None or offset.any():
            by_dark = self._offset(self._from_dark, aligned=True)
            offset = offset if by_dark is None else by_dark
        return None if offset is None or (2 * np.abs(offset) > spare + 1).any() else offset

    def other_origin(self) -> tuple[int, int] | None:
        """The top left corner at which a smaller output was cut from the view, if not the assumed one."""
        spare = np.subtract(self.scene.size, self.placed.size)
        if not spare.any() or not self._tracker.usable:
            return None
        by_guide = robust_fit(self._tracker.rigid_terms(), self._from_guide)
        if not _is_shifted(by_guide):
            return None
        by_dark = robust_fit(self._tracker.rigid_terms(), self._from_dark)
        for fit in (by_dark, by_guide) if _is_shifted(by_dark) else ():
            shift = fit.value[1::-1]
            whole = fit.error[:2].max() < 2 * _MAX_OFFSET_ERROR and np.abs(shift - np.rint(shift)).max() < 0.3
            origin = np.rint(self.placed.origin - shift)
            if whole and ((origin >= 0) & (origin <= spare)).all():
                return int(origin[0]), int(origin[1])
        return None


def _is_shifted(motion: LinearFit) -> bool:
    return bool((np.abs(motion.value) > np.maximum(0.6, 4 * motion.error))[:2].any())


def _are_shuffled(positions: ViewPositions) -> bool:
    """Return whether the views fill a grid, each in its own place, which jittered or repeated ones do not."""
    relative = positions - positions[0]
    places = np.rint(relative)
    on_grid = np.median(np.abs(relative - places).max(axis=1)) < 0.25
    full = np.prod(np.ptp(places, axis=0) + 1) == len(places)
    return bool(on_grid and full and len(np.unique(places, axis=0)) >= 0.9 * len(places) >= 8)


def order_fault(found: ViewPositions, assumed: ViewPositions, error: float) -> tuple[str | None, float]:
    """What is wrong with views found at these positions, and their spacing: 1 if right, 0 without parallax.

    `error` is the standard error of one position.
    """
    found, assumed = found - found.mean(axis=0), assumed - assumed.mean(axis=0)
    length, freedom = float(np.linalg.norm(assumed)), found.size - 3
    steps = np.eye(2, dtype=np.float32)
    expected = {each: assumed @ view_order.reorder_changes(steps, each).T for each in ORIENTATIONS}
    fits = {each: np.array([np.vdot(found, expected[each]) / length**2]) for each in ORIENTATIONS}
    best = max(fits, key=lambda each: fits[each][0])
    spacing = float(fits[best][0])
    scatter = float(np.linalg.norm(found - spacing * expected[best])) / np.sqrt(freedom)
    if scatter > 0.5 and error < 0.3 and _are_shuffled(found):
        return "has its views in another order than row by row", spacing
    # Random positions reach this spacing with a probability of `_CHANCE`.
    chance = max(-scipy.special.stdtrit(freedom, _CHANCE) * scatter, 4 * error, 1e-9) / length
    if spacing < max(chance, 0.3):
        return None, 0
    if correction := view_order.judge_order(fits, chance / CERTAIN_LEAD).correction:
        return f"has {describe_fault(correction, exact=True)}", spacing
    if best == Orientation() and spacing > max(1 + chance, 1.7):
        return f"has views that lie {spacing:.0f} steps apart, not neighbouring ones", spacing
    return None, spacing
