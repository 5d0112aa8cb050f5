"""Detecting a grid whose views lie further apart along one axis than along the other."""

import numpy as np

from l3fbench.curation.photometry import Problem
from l3fbench.curation.signatures import POOLED_VIEWS, Signature
from l3fbench.curation.view_order import own_order
from l3fbench.geometry.tracking import Tracker
from l3fbench.lightfield import StoredViews, central_views, grid_of

# In pixels per view step. A Lytro's two axes differ by half of this at every depth, with equal steps.
_LEAST_PARALLAX = 0.15
_FEWEST_CORNERS = 10
# Three quarters of the corners must show a ratio beyond this.
_UNEQUAL = 1.2
# The upper quartile of the ratios over the lower one. Beyond it the corners do not agree on a ratio.
_SCATTER = 2.0


def step_ratio(views: StoredViews) -> float | None:
    """A column step over a row step, if they clearly differ. The views must be in order.

    Whatever its depth, a point moves along x per column and along y per row in the ratio of the two steps.
    """
    if min(grid_of(views)) == 1:
        return None
    parallax = Tracker(central_views(views, POOLED_VIEWS)).parallax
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
