"""Detecting flipped, transposed, serpentine or unequally spaced views, mostly from a field's parallax."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.curation.photometry import Problem
from l3fbench.curation.signatures import POOLED_VIEWS, Signature, signature_of
from l3fbench.data.manifest import Orientation, Serpentine
from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.geometry.similarity import Match, apply_shift, detail, gaussian_blur, shrink
from l3fbench.geometry.tracking import Tracker
from l3fbench.lightfield import Grid, Image, StoredViews, central_views, grid_of, to_float

# The stored order comes first, and simpler corrections before the others, so that they win ties.
ORIENTATIONS = tuple(
    Orientation(transpose=transpose, flip_columns=flip_columns, flip_rows=flip_rows)
    for transpose, flip_columns, flip_rows in product((False, True), repeat=3)
)
_SERPENTINES: tuple[Serpentine, ...] = get_args(Serpentine)
_BLOCK = 8
# Standard errors by which another order must lead. Neighbouring blocks are not independent, hence so many.
CERTAIN_LEAD = 6.0
_LEAST_BLOCKS = 8

# In pixels per view step. A Lytro's two axes differ by half of this at every depth, with equal steps.
_LEAST_PARALLAX = 0.15
_FEWEST_CORNERS = 10
# Three quarters of the corners must show a ratio beyond this.
_UNEQUAL = 1.2
# The upper quartile of the ratios over the lower one. Beyond it the corners do not agree on a ratio.
_SCATTER = 2.0


@dataclass(frozen=True)
class Verdict:
    """The order that fits best, and how well it and the stored order fit, from 0 to 1."""

    best: Orientation
    best_fit: float
    stored_fit: float
    # Standard errors by which the best leads the stored order.
    lead: float

    @property
    def correction(self) -> Orientation | None:
        wrong = self.lead > CERTAIN_LEAD and self.best_fit > 1.3 * self.stored_fit
        return self.best if wrong else None

    @property
    def explanation(self) -> str:
        return (
            f"The light field has {describe_fault(self.best)}: its parallax fits that order at "
            f"{self.best_fit:.2f} and the present one at {self.stored_fit:.2f}."
        )


def describe_fault(correction: Orientation, *, exact: bool = False) -> str:
    """Say in words what is wrong with a field that needs this correction. `exact` names the flipped axis."""
    one = f"its {'rows' if correction.flip_rows else 'columns'} of views" if exact else "one view axis"
    flips = ("", f"{one} flipped", "both view axes flipped")[correction.flip_rows + correction.flip_columns]
    line = "row" if str(correction.serpentine).endswith("rows") else "column"
    serpentine = f"serpentine view order (every second {line} runs backwards)" * bool(correction.serpentine)
    return " and ".join(filter(None, [serpentine, "transposed view axes" * correction.transpose, flips]))


def switches(orientation: Orientation) -> tuple[str, ...]:
    """Return the command-line options that set this orientation."""
    flags = (f"--{name.replace('_', '-')}" for name, chosen in orientation if chosen is True)
    return (*(("--serpentine", orientation.serpentine) if orientation.serpentine else ()), *flags)


def chosen_orientation(
    transpose: bool, flip_rows: bool, flip_columns: bool, serpentine: str | None
) -> Orientation:
    """The orientation that a user's switches set."""
    if serpentine is not None and serpentine not in _SERPENTINES:
        raise unknown_choice("value for --serpentine", serpentine, _SERPENTINES)
    return Orientation(
        transpose=transpose, flip_rows=flip_rows, flip_columns=flip_columns, serpentine=serpentine
    )


def compose_orientations(first: Orientation, then: Orientation, grid: Grid) -> Orientation:
    """The simplest orientation equal to applying `first`, then `then`, to views stored as `grid`.

    There is none if `first` reversed the wrong lines. The stored order is then the one to start again from.
    """
    places = np.arange(grid[0] * grid[1]).reshape(grid)
    wanted = then.apply(first.apply(places))
    choices = product((None, *_SERPENTINES), ORIENTATIONS)
    every = (each.model_copy(update={"serpentine": lines}) for lines, each in choices)
    equal = (each for each in every if np.array_equal(each.apply(places), wanted))
    return min(equal, key=lambda each: (bool(each.serpentine), len(switches(each))), default=Orientation())


def reorder_changes(changes: NDArray[np.float32], orientation: Orientation) -> NDArray[np.float32]:
    """Apply `orientation` to a (2, ...) array of changes per view step, ordered (down, right)."""
    signs = np.array([-1 if orientation.flip_rows else 1, -1 if orientation.flip_columns else 1], np.float32)
    return (changes[::-1] if orientation.transpose else changes) * signs.reshape(2, *[1] * (changes.ndim - 1))


def _block_sums(planes: NDArray[np.float32]) -> NDArray[np.float64]:
    count, height, width = planes.shape
    rows, columns = height // _BLOCK, width // _BLOCK
    blocks = planes[:, : rows * _BLOCK, : columns * _BLOCK].reshape(count, rows, _BLOCK, columns, _BLOCK)
    return blocks.sum(axis=(0, 2, 4), dtype=np.float64).ravel()


def _correlations(first: NDArray[np.float32], second: NDArray[np.float32]) -> NDArray[np.float64]:
    return _block_sums(first * second) / np.sqrt(_block_sums(first**2) * _block_sums(second**2) + 1e-30)


def judge_order(fits: Mapping[Orientation, NDArray[np.float64]], error: float | None = None) -> Verdict:
    """Choose among orders, given measurements of how well each fits. All order checks use this.

    `error` is the standard error of a difference between two orders; by default the measurements' scatter.
    """
    stored = fits[Orientation()]
    if error is None and len(stored) < _LEAST_BLOCKS:
        return Verdict(Orientation(), 0.0, 0.0, 0.0)
    best = max(fits, key=lambda orientation: round(fits[orientation].mean(), 6))
    gaps = fits[best] - stored
    error = error or (gaps.std(ddof=1) + 1e-3) / np.sqrt(len(gaps))
    return Verdict(best, float(fits[best].mean()), float(stored.mean()), float(gaps.mean() / error))


def _gradients(signature: Signature) -> NDArray[np.float32]:
    band = detail(signature.mean)
    return np.array([cv2.Sobel(band, cv2.CV_32F, dx, 1 - dx, ksize=1) / 2 for dx in (0, 1)], np.float32)


def _changes_along(signature: Signature, serpentine: Serpentine) -> NDArray[np.float32]:
    """The change per step along `serpentine`'s rows or columns: as stored, and with the odd reversed."""
    if serpentine.endswith("rows"):
        return np.array([detail(signature.right), detail(signature.serpentine_right)])
    return np.array([detail(signature.down), detail(signature.serpentine_down)])


def _undo_serpentine(changes: NDArray[np.float32], serpentine: Serpentine) -> NDArray[np.float32]:
    """Return what a field's `_changes_along` would be with these lines of views reversed."""
    return changes[::-1] if serpentine.startswith("odd") else -changes[::-1]


def _changes(signature: Signature, orientation: Orientation) -> NDArray[np.float32]:
    """The change per step down and per step right that the field would have in this orientation."""
    changes = np.array([detail(signature.down), detail(signature.right)])
    if lines := orientation.serpentine:
        changes[int(lines.endswith("rows"))] = _undo_serpentine(_changes_along(signature, lines), lines)[0]
    return reorder_changes(changes, orientation)


def _own_serpentine(signature: Signature, serpentine: Serpentine) -> Verdict:
    """Judge whether reversing these lines restores parallax, which lines in opposite directions cancel."""
    stored, unwound = (_block_sums(plane[None] ** 2) for plane in _changes_along(signature, serpentine))
    total = stored + unwound + 1e-30
    return judge_order({Orientation(): stored / total, Orientation(serpentine=serpentine): unwound / total})


def _parallax_fit(signature: Signature, orientation: Orientation) -> NDArray[np.float64]:
    return _correlations(_changes(signature, orientation), _gradients(signature)) ** 2


def own_order(signature: Signature) -> Verdict:
    """Judge one field: the changes down and right are one disparity times the gradients along y and x.

    Reversing both axes only negates that disparity, so parallax cannot tell which of two axes is reversed.
    """
    verdicts = {lines: _own_serpentine(signature, lines[0]) for lines in (_SERPENTINES[:2], _SERPENTINES[2:])}
    parities, verdict = max(verdicts.items(), key=lambda entry: entry[1].best_fit * bool(entry[1].correction))
    if not verdict.correction:
        return judge_order({each: _parallax_fit(signature, each) for each in ORIENTATIONS})
    # Reversing the other lines instead flips their axis, so no flip is needed.
    choices = [Orientation(transpose=swap, serpentine=lines) for lines in parities for swap in (False, True)]
    return replace(verdict, best=max(choices, key=lambda each: _parallax_fit(signature, each).mean()))


def relative_order(dark: Signature, reference: Signature, found: Match) -> Verdict:
    """Judge the dark field's order by its reference's: both must change in the same way from view to view."""
    dark = Signature(*(apply_shift(plane, found) for plane in dark))
    for lines in _SERPENTINES:
        changes, wanted = (_changes_along(each, lines) for each in (dark, reference))
        stored = _correlations(changes, wanted)
        unwound = {Orientation(serpentine=lines): _correlations(_undo_serpentine(changes, lines), wanted)}
        # A plain flip fits the other lines' reversal a little, so it competes too.
        in_rows = lines.endswith("rows")
        flipped = Orientation(flip_columns=in_rows, flip_rows=not in_rows)
        verdict = judge_order({Orientation(): stored, **unwound, flipped: -stored})
        if verdict.correction and verdict.best.serpentine:
            return verdict
    own = own_order(reference).correction
    shared = Orientation(serpentine=own.serpentine if own else None)
    changes, wanted = _changes(dark, shared), _changes(reference, shared)
    return judge_order({each: _correlations(reorder_changes(changes, each), wanted) for each in ORIENTATIONS})


def ordered_views(name: str, views: StoredViews, orientation: Orientation) -> StoredViews:
    """`views` with `orientation` applied. Raises if the parallax then shows a wrong order."""
    ordered = orientation.apply(views)
    if min(grid_of(views)) == 1:
        return ordered
    verdict = own_order(signature_of(ordered))
    if verdict.correction is None:
        return ordered
    right = compose_orientations(orientation, verdict.correction, grid_of(views))
    given, needed = (" ".join(switches(each)) for each in (orientation, right))
    advice = f"Replace {given} by {needed}" if needed else f"Remove {given}"
    advice = advice if given else f"Add {needed}"
    raise L3FBenchError(
        f"{name}: {verdict.explanation} {advice}; if near points then have the lower disparity in `depth`, "
        "change both --flip-rows and --flip-columns."
    )


def disparity_agreement(signature: Signature, disparity: Image, orientation: Orientation) -> float:
    """Correlation, from -1 to 1, of the reoriented field's changes with those that `disparity` predicts."""
    small = cv2.resize(np.nan_to_num(disparity), signature.mean.shape[::-1], interpolation=cv2.INTER_AREA)
    predicted = _gradients(signature) * gaussian_blur(np.asarray(small, np.float32), 1)
    fits = _correlations(_changes(signature, orientation), predicted)
    return float(fits.mean()) if len(fits) else 0.0


def choose_sign(disparity: Image, signature: Signature, correction: Orientation) -> Orientation:
    """Return `correction`, with both axes reversed if that agrees better with the true `disparity`."""
    if disparity_agreement(signature, disparity, correction) >= 0:
        return correction
    reversed_axes = {"flip_rows": not correction.flip_rows, "flip_columns": not correction.flip_columns}
    return correction.model_copy(update=reversed_axes)


def step_ratio(views: StoredViews) -> float | None:
    """A column step over a row step, if they clearly differ. The views must be in order.

    Whatever its depth, a point moves along x per column and along y per row in the ratio of the two steps.
    """
    if min(grid_of(views)) == 1:
        return None
    ratio = _tracked_ratio(central_views(views, POOLED_VIEWS))
    # A camera array's steps are too long to track at full size.
    for side in (256, 128):
        if ratio is None and max(views.shape[2:4]) > side:
            small = [[shrink(to_float(view), side) for view in row] for row in central_views(views, 3)]
            ratio = _tracked_ratio(np.array(small))
    return ratio


def _tracked_ratio(views: StoredViews) -> float | None:
    parallax = Tracker(views).parallax
    along, sideways = (np.hypot(parallax[:, 0, 1 - axis], parallax[:, 1, axis]) for axis in (0, 1))
    # A corner that also moves sideways is where two depths overlap, and no point of the scene.
    moving = (along > _LEAST_PARALLAX) & (sideways < 0.25 * along)
    across, down = parallax[moving, 0, 1], parallax[moving, 1, 0]
    if len(across) < _FEWEST_CORNERS or abs(np.median(np.abs(across) - np.abs(down))) < _LEAST_PARALLAX:
        return None
    low, ratio, high = np.percentile(across / (down + 1e-9), [25, 50, 75])
    agree = 0 < high < _SCATTER * low
    return float(ratio) if agree and (low > _UNEQUAL or high < 1 / _UNEQUAL) else None


def step_problems(views: StoredViews, signature: Signature) -> list[Problem]:
    """Warn if rows and columns of views are unequally spaced. Views in a wrong order are not measured."""
    ratio = None if own_order(signature).correction else step_ratio(views)
    if ratio is None:
        return []
    longer, shorter = ("column", "row") if ratio > 1 else ("row", "column")
    message = (
        f"A {longer} step moves the image {max(ratio, 1 / ratio):.1f} times as far as a {shorter} step. "
        "`depth`, `lfmerge` and the geometry metrics need equally spaced views."
    )
    return [("view-steps", "warning", message)]
