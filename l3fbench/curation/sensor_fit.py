"""Fitting a sensor model that maps a dataset's references to its dark captures."""

import math

import numpy as np
from numpy.typing import NDArray

from l3fbench.curation import photometry
from l3fbench.curation.pairs import pair_evidence
from l3fbench.curation.photometry import BLOCK, Blocks, blocks_of, crop_to_overlap
from l3fbench.curation.signatures import POOLED_VIEWS, stored_signature
from l3fbench.data.darkening import SensorModel, darken
from l3fbench.data.dataset import Dataset
from l3fbench.data.manifest import ROLES, Scene
from l3fbench.errors import L3FBenchError
from l3fbench.formats.images import jpeg_round_trip
from l3fbench.lightfield import BT601_WEIGHTS, central_views, grid_of, to_float
from l3fbench.progress import log, track

_BLOCKS, _LEAST_BLOCKS = 2400, 100
_LEVELS = 10
_ROUNDS, _AVERAGED_ROUNDS = 40, 15
# The lower and the upper bound of each entry of `_Regression.estimate`.
_BOUNDS = np.array([*[(-20, 0)] * 3, (0.2, 5), (0, 1), (0, 1), *[(-1, 1)] * 3, *[(-0.3, 0.98)] * 5]).T
_SHOT, _CORRELATIONS = 4, np.s_[-5:]
_NEGLIGIBLE = 0.05
# How far a simulated correlation may be from the real one.
_JPEG_TOLERANCE, _WARNED_GAP = 0.03, 0.1

# (view, block, y, x, RGB): the same blocks of two adjacent views, or of a single image.
Samples = NDArray[np.float32]


def _flat_blocks(reference: Blocks, count: int) -> NDArray[np.intp]:
    """Choose up to `count` flat blocks of all brightnesses. Misalignment matters least in flat ones."""
    usable = np.flatnonzero((reference.max(axis=(1, 2, 3)) < 0.99) & (reference.mean(axis=(1, 2, 3)) > 0.02))
    by_level = np.array_split(usable[reference[usable].mean(axis=(1, 2, 3)).argsort()], _LEVELS)
    chosen = []
    for level in by_level:
        roughness = (photometry.without_slopes(reference[level]) ** 2).sum(axis=(1, 2))
        flatter_half = level[roughness.argsort()[: len(level) // 2]]
        chosen.append(flatter_half[:: max(1, len(flatter_half) * _LEVELS // count)])
    return np.concatenate(chosen)


def _adjacent_views(rows: int, columns: int) -> list[list[tuple[int, int]]]:
    """Pair each view of the grid's diagonal with a neighbour, alternately in its row and in its column."""
    pairs = []
    for i in range(min(rows, columns)):
        beside, below = (i, i - 1 if i else 1), (i - 1 if i else 1, i)
        pairs.append([(i, i), beside if columns > 1 and (i % 2 or rows == 1) else below])
    return pairs


def _sample_blocks(dataset: Dataset, scene: Scene, count: int, side: int) -> tuple[Samples, Samples]:
    """Dark and reference samples from the central `side` x `side` views."""
    darks, references = (np.array(central_views(dataset.views(scene, role), side)) for role in ROLES)
    dark, reference = (stored_signature(dataset, scene, role) for role in ROLES)
    shift = pair_evidence(dark, reference, scene.size).found.in_view_pixels(dark.mean, scene.size)

    def blocks(view: tuple[int, int]) -> list[Blocks]:
        parts = crop_to_overlap(to_float(darks[view]), to_float(references[view]), shift)
        return [blocks_of(part) for part in parts]

    groups = [[(0, 0)]] if side == 1 else _adjacent_views(*grid_of(darks))
    samples = np.concatenate([[blocks(view) for view in group] for group in groups], axis=2)
    flat = samples[:, :, _flat_blocks(samples[0, 1], count)]
    return flat[:, 0], flat[:, 1]


def _inner(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    # BLAS would make the sum, and so the fitted model, depend on the number of threads.
    return float(np.sum(first * second))


def _correlation(*pairs: tuple[NDArray[np.float32], NDArray[np.float32]]) -> float:
    """The correlation of zero-mean arrays, pooled over `pairs`. It is 0 if they are empty."""
    products = sum(_inner(first, second) for first, second in pairs)
    energy = sum(math.sqrt(_inner(first, first) * _inner(second, second)) for first, second in pairs)
    return products / (energy + 1e-20)


def _correlations(residuals: NDArray[np.float32]) -> list[float]:
    """The model's five correlations in (view, block, RGB, y, x) noise: spatial, angular and colour."""
    red, green, blue = colours = np.moveaxis(residuals, 2, 0)
    luma = np.tensordot(BT601_WEIGHTS[None], colours, 1)
    # What the luma does not predict, as in the model.
    energy = _inner(luma, luma) + 1e-20
    chroma = np.array([each - luma[0] * (_inner(each, luma) / energy) for each in colours])
    parts = luma, chroma
    return [
        *(_correlation((p[..., 1:], p[..., :-1]), (p[..., 1:, :], p[..., :-1, :])) for p in parts),
        *(_correlation((p[:, 1:], p[:, :-1])) for p in parts),
        _correlation((red, green), (green, blue), (blue, red)),
    ]


class _Regression:
    """A naive estimate of the model, as if nothing were clipped, rounded or compressed."""

    def __init__(self, reference: Samples) -> None:
        self.reference, means = reference, reference.mean(axis=(0, 2, 3))
        # For each colour, the blocks of each brightness level.
        self.groups = [(c, part) for c in range(3) for part in np.array_split(means[:, c].argsort(), _LEVELS)]
        # Each group's mean reference value, and that of all.
        self.levels, self.middle = np.maximum(self._by_group(means), 1e-3), float(means.mean())

    def _by_group(self, per_block: NDArray[np.float32]) -> NDArray[np.float64]:
        return np.array([per_block[level, colour].mean() for colour, level in self.groups], np.float64)

    def estimate(self, dark: Samples) -> NDArray[np.float64]:
        """Log of the three signals at the `middle` reference value, gamma, shot, the variance at that
        value, log of the balance, and the correlations.

        Where the noise falls with brightness, shot stays at 0, and the variance is still right on average.
        """
        residuals = np.array(list(map(photometry.noise_residuals, dark, self.reference)))
        means = np.maximum(self._by_group(dark.mean(axis=(0, 2, 3))), 1e-6)
        variances = self._by_group(np.square(residuals).mean(axis=(0, 3))) + 1e-14
        colours = np.eye(3)[[colour for colour, _ in self.groups]]
        design = np.column_stack([colours, np.log(self.levels / self.middle)])
        tone = np.linalg.lstsq(design * self.levels[:, None], np.log(means) * self.levels, rcond=None)[0]
        # The line and the balance explain the variances together, so they are fitted by turns.
        shares = np.ones(3)
        for _ in range(5):
            line = np.polyfit(means, variances / (colours @ shares), 1)
            shares = (variances @ colours) / (np.maximum(np.polyval(line, means), 1e-14) @ colours)
            shares /= shares.mean()
        correlations = _correlations(residuals.reshape(*residuals.shape[:3], BLOCK, BLOCK))
        variance = np.polyval(line, np.exp(tone[:3]).mean())
        return np.concatenate([tone, (line[0], variance), np.log(shares) / 2, correlations])

    def model(self, estimate: NDArray[np.float64], *, lossless: bool) -> SensorModel:
        gamma, shot, variance = map(float, estimate[3:6])
        signal = float(np.exp(estimate[:3]).mean())
        shot = min(shot, variance / signal)
        gain, balance = np.exp(estimate[:3]) / self.middle**gamma, np.exp(estimate[6:9])
        correlations = tuple(estimate[_CORRELATIONS].tolist())
        return SensorModel(
            gain=tuple(gain.tolist()),
            gamma=gamma,
            # A Poisson count in the millions is no noise at 8 bits.
            shot=shot if shot > 1e-7 else 0.0,
            read=max(variance - shot * signal, 0) ** 0.5,
            spatial=correlations[:2],
            angular=correlations[2:4],
            colour=correlations[4],
            balance=tuple((balance / np.sqrt(np.mean(balance**2))).tolist()),
            lossless=lossless,
        )


def _simulate_dark(reference: Samples, model: SensorModel, rng: np.random.Generator) -> Samples:
    strip = darken(reference[None], model, rng).reshape(-1, BLOCK, 3)
    return to_float(strip if model.lossless else jpeg_round_trip(strip)).reshape(reference.shape)


def fit_blocks(
    dark: Samples, reference: Samples, *, lossless: bool, independent: bool = False
) -> tuple[SensorModel, float]:
    """Fit by indirect inference: simulated blocks must give the same naive estimate as the real ones.

    Near black, clipping and rounding bias the naive estimate badly; they bias the simulation's alike.
    Returns the model, and the widest gap between a simulated correlation and the real one.
    """
    regression, rng = _Regression(reference), np.random.default_rng(0)
    observed = regression.estimate(dark)
    bounds = _BOUNDS.copy()
    if independent:
        bounds[:, _CORRELATIONS] = 0
    guesses, gaps = [np.clip(observed, *bounds)], []
    # Clipping makes read noise look like shot noise, and from a start without any the rounds do not recover.
    guesses[0][_SHOT] /= 2
    for _ in range(_ROUNDS):
        model = regression.model(guesses[-1], lossless=lossless)
        gaps.append(observed - regression.estimate(_simulate_dark(reference, model, rng)))
        guesses.append(np.clip(guesses[-1] + gaps[-1], *bounds))
    guess, gap = (np.mean(rounds[-_AVERAGED_ROUNDS:], axis=0) for rounds in (guesses, gaps))
    widest = float(np.abs(gap[_CORRELATIONS]).max())
    if not independent and np.abs(guess[_CORRELATIONS]).max() < _NEGLIGIBLE:
        # Independent noise is Poisson, whose skew matters near black.
        return fit_blocks(dark, reference, lossless=lossless, independent=True)[0], widest
    return regression.model(guess, lossless=lossless), widest


def fit_sensor(dataset: Dataset, scenes: list[Scene]) -> SensorModel:
    """One model for all of `scenes`, which must have references."""
    fields = [scene for scene in scenes if scene.grid != (1, 1)]
    if not fields:
        log.info("%s holds single images, so the fitted noise is independent between views.", dataset.name)
    measured, side = (fields, POOLED_VIEWS) if fields else (scenes, 1)
    count = max(_LEVELS, _BLOCKS // len(measured))
    progress = track(measured, f"Measuring {dataset.name}")
    samples = [_sample_blocks(dataset, scene, count, side) for scene in progress]
    dark, reference = (np.concatenate(role, axis=1) for role in zip(*samples, strict=True))
    levels = reference[0].mean(axis=(1, 2, 3))
    if len(levels) < _LEAST_BLOCKS or np.std(np.log(levels)) < 0.05 or not dark.any():
        raise L3FBenchError(
            f"{dataset.name} is too small, too evenly lit or too dark to fit a sensor model. Use --exposure."
        )
    kept = np.random.default_rng(0).permutation(len(levels))[: 2 * _BLOCKS]
    dark, reference = dark[:, kept], reference[:, kept]
    # JPEG's own noise belongs in the twin of a JPEG dataset, unless it would drown the real correlations.
    if all(dataset.path(scene.dark).suffix.lower() in (".jpg", ".jpeg") for scene in measured):
        model, gap = fit_blocks(dark, reference, lossless=False)
        if gap <= _JPEG_TOLERANCE:
            return model
    model, gap = fit_blocks(dark, reference, lossless=True)
    if gap > _WARNED_GAP:
        log.warning("The model misses a correlation of %s's noise by %.2f.", dataset.name, gap)
    return model
