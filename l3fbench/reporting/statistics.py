"""Intervals and paired tests. The unit is always the scene: its views and takes are not independent."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray

LEVEL = 0.05
# With five scenes the smallest two-sided p is 2/32, which is above the level.
FEWEST_SCENES = 6
# Up to this many scenes every sign pattern is enumerated; with more, DRAWS are sampled with a fixed seed.
EXACT_SCENES = 16
DRAWS = 20_000
_DRAWS_AT_ONCE = 500


def mean_of_takes(per_take: ArrayLike, groups: Sequence[str]) -> NDArray[np.float64]:
    """Average (take,) values into (scene,) values by their `groups`. A take's NaN makes its scene NaN."""
    places = {group: place for place, group in enumerate(dict.fromkeys(groups))}
    scenes = np.array([places[group] for group in groups], int)
    return np.asarray(np.bincount(scenes, np.asarray(per_take, float)) / np.bincount(scenes), float)


@dataclass(frozen=True)
class MeanEstimate:
    """The mean of a method's scores, or of its gap to another's, with its variation over scenes and seeds."""

    mean: float
    # The value on each scene, averaged over seeds.
    per_scene: tuple[float, ...]
    # The standard error of the mean over scenes and of each over seeds, with its degrees of freedom.
    # The default is for one scene or an infinite mean, which have no interval.
    errors: Sequence[tuple[float, int]] = ((math.nan, 1),)
    # The standard deviation of the seeds' means. NaN with one seed.
    seed_spread: float = math.nan

    @property
    def error(self) -> float:
        return math.hypot(*(error for error, _ in self.errors))

    def interval(self) -> tuple[float, float]:
        """Return the ends of the 95% interval. This loads SciPy's special functions, which is slow."""
        half_width = self._half_width(LEVEL)
        return self.mean - half_width, self.mean + half_width

    def _half_width(self, level: float) -> float:
        """Banerjee's (1961) interval for a sum of independent means; for one mean it is Student's.

        Each mean's own t interval is added in quadrature, which holds the level whatever the variances.
        Welch's approximation does not with two or three seeds: if they agree by chance, it is too narrow.
        """
        errors, freedoms = np.transpose(self.errors)
        return math.hypot(*scipy.special.stdtrit(freedoms, 1 - level / 2) * errors)

    def p_value(self) -> float:
        """The least level at which the interval over scenes and seeds leaves out 0; at least 1e-12."""
        low, high = 1e-12, 1.0
        for _ in range(24):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self._half_width(middle) < abs(self.mean) else (middle, high)
        return high


def estimate(scores: ArrayLike, minus: ArrayLike = 0.0) -> MeanEstimate:
    """Estimate the mean of `scores`, or of their gap to another method's. Only scenes are paired, not seeds.

    Each is (seed, scene), or (scene,) for one seed.
    """
    ours, theirs = (np.atleast_2d(np.asarray(each, float)) for each in (scores, minus))
    with np.errstate(invalid="ignore"):
        per_scene = ours.mean(axis=0) - theirs.mean(axis=0)
        mean = float(per_scene.mean()) if per_scene.size else math.nan
    if not math.isfinite(mean):
        return MeanEstimate(mean, tuple(per_scene.tolist()))
    per_seed = [each.mean(axis=1) for each in (ours, theirs) if len(each) > 1]
    spread = math.hypot(*(each.std(ddof=1) for each in per_seed)) if per_seed else math.nan
    if per_scene.size < 2:
        return MeanEstimate(mean, (mean,), seed_spread=spread)
    errors = [(float(one.std(ddof=1)) / math.sqrt(one.size), one.size - 1) for one in (per_scene, *per_seed)]
    return MeanEstimate(mean, tuple(per_scene.tolist()), errors, spread)


def _sign_patterns(scenes: int) -> Iterator[NDArray[np.float64]]:
    """Yield (pattern, scene) blocks of +1 and -1. The first pattern is all +1: the observed signs."""
    if scenes <= EXACT_SCENES:
        yield 1.0 - 2.0 * ((np.arange(2**scenes)[:, None] >> np.arange(scenes)) & 1)
        return
    rng = np.random.default_rng(0)
    for start in range(0, DRAWS, _DRAWS_AT_ONCE):
        flips = rng.integers(2, size=(_DRAWS_AT_ONCE, scenes))
        if start == 0:
            flips[0] = 0
        yield 1.0 - 2.0 * flips


def sign_flip_test(differences: ArrayLike) -> list[float]:
    """Two-sided p-values of finite paired differences, (comparison, scene), corrected for multiple tests.

    One row gives Fisher's permutation test. Several give Westfall and Young's step-down max-t procedure,
    which controls the family-wise error rate. Holm's correction is too conservative here: with L3F's nine
    scenes no p is below 2/512, so nothing in a table of 13 comparisons could be significant.
    """
    values = np.asarray(differences, float)
    # Flips keep the sum of squares, so sums scaled by its root are ordered as t statistics are.
    lengths = np.linalg.norm(values, axis=1, keepdims=True)
    scaled = (values / np.where(lengths > 0, lengths, 1)).T
    statistics = np.abs(np.vstack([signs @ scaled for signs in _sign_patterns(values.shape[1])]))
    weakest_first = np.argsort(statistics[0], kind="stable")
    ordered = statistics[:, weakest_first]
    # Patterns that tie with the observed one must count, whatever the rounding.
    shares = (np.maximum.accumulate(ordered, axis=1) >= ordered[0] - 1e-9).mean(axis=0)
    return np.maximum.accumulate(shares[::-1])[::-1][np.argsort(weakest_first)].tolist()


def paired_test(gaps: Sequence[MeanEstimate]) -> list[float]:
    """Two-sided p-values of finite gaps, corrected together.

    A seed moves all of a method's scenes alike, which flipping signs takes for a real gap. So if any method
    has several seeds, a gap must also pass its `p_value`, under Holm's correction.
    """
    flipped = sign_flip_test([gap.per_scene for gap in gaps]) if gaps else []
    if all(len(gap.errors) == 1 for gap in gaps):
        return flipped
    alone = np.array([gap.p_value() for gap in gaps])
    order = np.argsort(alone, kind="stable")
    holm = np.maximum.accumulate(alone[order] * np.arange(len(gaps), 0, -1))[np.argsort(order)]
    return np.maximum(flipped, holm.clip(max=1)).tolist()
