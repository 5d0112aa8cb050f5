"""The result type of all estimators, and rigid fits to point matches by least squares and RANSAC."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.rigid import Rigid, Size, rms_radius, view_centre

OK = "ok"
REFUTED = "disagrees with dense"
DISAGREEMENT_PIXELS = 0.5

# (n, 4): dark x, dark y, reference x, reference y, in pixels.
Matches = NDArray[np.float64]

RANSAC_CONFIDENCE = 0.99
# The paper gives no threshold. This is OpenCV's default for its own RANSAC fits.
INLIER_PIXELS = 3.0
_MAX_ITERATIONS = 2000
LARGEST_UNCERTAINTY = 2.0
# The standard deviation of rounding to whole pixels.
CLICK_PIXELS = 12**-0.5


@dataclass(frozen=True)
class MotionEstimate:
    """An estimated motion. `status` is `OK`, or says why the motion is missing or unreliable.

    `uncertainty` is the expected `Rigid.distance` from the truth, in pixels. The keys of `evidence`
    are columns of alignment.csv.
    """

    status: str
    motion: Rigid | None = None
    uncertainty: float | None = None
    evidence: dict[str, float] = field(default_factory=dict)
    # SIFT's `Matches` as lists: those that RANSAC kept, and those that it rejected.
    kept: list[list[float]] = field(default_factory=list)
    rejected: list[list[float]] = field(default_factory=list)

    def columns(self, estimator: str, truth: Rigid | None, size: Size) -> dict[str, Any]:
        """The cells of a table that describe this estimate, and its error if the `truth` is known."""
        error = self.motion.distance(truth, size) if self.motion and truth else None
        cells = {f"planted_{name}": value for name, value in asdict(truth).items()} if truth else {}
        cells |= {"estimator": estimator, **asdict(self.motion or Rigid(np.nan, np.nan, np.nan))}
        return cells | {"status": self.status, "uncertainty_px": self.uncertainty, "error_px": error}


def check_against_dense(fit: MotionEstimate, dense: MotionEstimate, size: Size) -> MotionEstimate:
    """Return a fit to points, marked `REFUTED` if it may be over half a pixel from the dense estimate."""
    if fit.motion is None or dense.motion is None:
        return fit
    worst = fit.motion.distance(dense.motion, size) + 2 * (dense.uncertainty or 0)
    return replace(fit, status=REFUTED) if worst > DISAGREEMENT_PIXELS else fit


def fit_rigid(matches: Matches, size: Size) -> Rigid:
    """The least-squares rotation and translation, without scale."""
    middle = complex(*view_centre(size))
    dark, reference = (matches[:, 0::2] + 1j * matches[:, 1::2] - middle).T
    angle = np.angle(np.vdot(dark - dark.mean(), reference - reference.mean()))
    shift = reference.mean() - np.exp(1j * angle) * dark.mean()
    return Rigid(float(shift.real), float(shift.imag), math.degrees(angle))


def residuals(matches: Matches, motion: Rigid, size: Size) -> NDArray[np.float64]:
    """Each match's reprojection error under `motion`, in pixels."""
    return np.linalg.norm(motion.apply(matches[:, :2], size) - matches[:, 2:], axis=1)


def ransac_inliers(matches: Matches, size: Size) -> NDArray[np.bool_]:
    """A mask of the largest set of matches that fit one rigid motion. Seeded, so it is reproducible."""
    best = np.zeros(len(matches), bool)
    if len(matches) < 2:
        return best
    rng = np.random.default_rng(0)
    for draw in range(1, _MAX_ITERATIONS + 1):
        inliers = _inliers_of_fit(matches, rng.choice(len(matches), 2, replace=False), size)
        if inliers.sum() > best.sum():
            # Two points give a poor angle, which the whole set corrects.
            best = max(_inliers_of_fit(matches, np.flatnonzero(inliers), size), inliers, key=np.count_nonzero)
        if (1 - best.mean() ** 2) ** draw <= 1 - RANSAC_CONFIDENCE:
            break
    return best


def _inliers_of_fit(matches: Matches, chosen: NDArray[np.intp], size: Size) -> NDArray[np.bool_]:
    return residuals(matches, fit_rigid(matches[chosen], size), size) <= INLIER_PIXELS


def estimate_from_matches(matches: Matches, size: Size, least_scatter: float = 0.0) -> MotionEstimate:
    """The fit to two or more matches, with the uncertainty that their scatter and spread imply."""
    motion = fit_rigid(matches, size)
    errors, count = residuals(matches, motion, size), len(matches)
    evidence = {"inliers": count, "residual_px": math.sqrt(np.mean(errors**2))}
    scatter = max(math.sqrt(np.sum(errors**2) / (2 * count - 3)), least_scatter)
    centroid = matches[:, :2].mean(axis=0)
    spread = max(np.sum((matches[:, :2] - centroid) ** 2), 1e-12)
    lever = rms_radius(size) ** 2 + np.sum((centroid - view_centre(size)) ** 2)
    uncertainty = scatter * math.sqrt(2 / count + lever / spread)
    if uncertainty > LARGEST_UNCERTAINTY:
        return MotionEstimate("points too few or too close together", evidence=evidence)
    return MotionEstimate(OK, motion, uncertainty, evidence)


def estimate_manual(matches: Matches, size: Size) -> MotionEstimate:
    """The fit to all hand-picked points, without outlier rejection (Lamba et al. 2021, section VIII-G)."""
    evidence: dict[str, float] = {"matches": len(matches)}
    if len(matches) < 2:
        return MotionEstimate("too few points", evidence=evidence)
    errors = residuals(matches, fit_rigid(matches, size), size)
    if errors.max() > INLIER_PIXELS:
        x, y = matches[errors.argmax(), :2]
        return MotionEstimate(f"points disagree, most at dark x {x:.0f} y {y:.0f}", evidence=evidence)
    fit = estimate_from_matches(matches, size, CLICK_PIXELS)
    return replace(fit, evidence=evidence | fit.evidence)
