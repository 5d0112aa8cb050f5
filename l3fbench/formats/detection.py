"""Detecting a mosaic's layout and grid from its content, one axis at a time.

Along a tiled axis the image repeats after one view. Along an interleaved axis the difference between adjacent
pixels is periodic, because only the last step of a macro-pixel moves to another scene point.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.formats.limits import MAX_GRID_SIDE
from l3fbench.formats.options import Layout, UndecidedError
from l3fbench.lightfield import Grid
from l3fbench.wording import grid_text

_SMALLEST_VIEW = 12
_LINES = 192
# Photographs, dark ones too, stay well below this `_noise_share`. Above it, noise could hide a layout.
_NOISY = 0.35
# Bayer patterns and JPEG blocks give ordinary photographs these periods.
_CODEC_PERIODS = (2, 4, 8, 16, 32)


@dataclass(frozen=True)
class _Evidence:
    """The detected number of views along one axis (1 if no more were found), and whether it is certain."""

    count: int = 1
    clear: bool = False


def _counts_with_room(length: int) -> range:
    return range(2, min(MAX_GRID_SIDE, length // _SMALLEST_VIEW) + 1)


def _possible_counts(length: int) -> list[int]:
    return [count for count in _counts_with_room(length) if length % count == 0]


def _lines(image: NDArray[Any], axis: int) -> NDArray[np.float32]:
    """Grey 1D profiles along `axis`, summed over bands to reduce noise. Skips the black outer views."""
    across = image.swapaxes(0, 1) if axis == 0 else image
    margin = len(across) // 6
    middle = across[margin : len(across) - margin]
    thickness = int(np.clip(len(middle) // 48, 1, 8))
    starts = np.unique(np.linspace(0, len(middle) - thickness, _LINES).astype(int) // thickness) * thickness
    bands = [middle[start : start + thickness].sum(axis=0, dtype=np.float32) for start in starts]
    return np.stack(bands) @ np.ones(3, np.float32)


def _tile_contrast(lines: NDArray[np.float32], count: int) -> float:
    """How much better the image's gradients correlate one tile apart than a fraction of a tile apart."""
    cells = 12  # per tile; coarse enough to average noise away and to hide parallax
    coarse = cv2.resize(lines, (count * cells, min(len(lines), 64)), interpolation=cv2.INTER_AREA)
    slopes = np.diff(coarse, axis=1)
    slopes -= slopes.mean(axis=1, keepdims=True)
    # A few strong edges, such as a shelf's two sides, must not be mistaken for a repetition.
    slopes = np.sign(slopes) * np.sqrt(np.abs(slopes))

    def agreement(lag: int) -> float:
        first, second = slopes[:, :-lag], slopes[:, lag:]
        return float((first * second).sum() / (np.sqrt((first**2).sum() * (second**2).sum()) + 1e-12))

    return agreement(cells) - max(0.0, float(np.median([agreement(lag) for lag in range(2, cells - 1)])))


def _tiled_evidence(lines: NDArray[np.float32], macro_pixel: int) -> _Evidence:
    length = lines.shape[1]
    # Macro-pixels with dark rims repeat too. Averaging over one removes them and leaves larger tiles.
    smooth = np.asarray(cv2.blur(lines, (macro_pixel, 1)), np.float32)
    contrasts = {}
    for count in _possible_counts(length):
        tiles_are_macro_pixels = length == count * macro_pixel and count < macro_pixel
        contrasts[count] = _tile_contrast(lines if tiles_are_macro_pixels else smooth, count)
    best = max(contrasts, key=contrasts.__getitem__, default=1)
    if best == 1 or contrasts[best] < (0.45 if best == 2 else 0.3):  # two halves often agree by chance
        return _Evidence()
    # What repeats after one view also repeats after three: 15 views also look like 5 and like 3.
    floor = max(0.15, 0.35 * contrasts[best])
    count = max(count for count in contrasts if count % best == 0 and contrasts[count] > floor)
    clear = contrasts[count] > max(0.45, 0.6 * contrasts[best])
    # Parallax can make 15 views repeat like 16. The seams between views do not move.
    steps = np.abs(np.diff(lines, axis=1)).mean(axis=0)
    near = [other for other in contrasts if 0.75 <= other / count <= 1.33]
    seams = {other: float(np.median(steps[length // other - 1 :: length // other])) for other in near}
    first, *rest = sorted(near, key=seams.__getitem__, reverse=True)
    if all(seams[first] > 1.5 * seams[other] for other in rest):
        return _Evidence(first, clear)
    return _Evidence(count, clear and first == count)


def _step_periodicity(
    lines: NDArray[np.float32], lag: int, periods: Sequence[int]
) -> dict[int, tuple[float, float]]:
    """For each period, the amplitude in the log of the steps between neighbours, and its ratio to chance.

    Only harmonics that no shorter period has are counted, so that 7 views and JPEG's 8 do not add up to 14.
    """
    steps = np.square(lines[:, lag:] - lines[:, :-lag]).mean(axis=0, dtype=np.float64)
    profile = np.log(steps + 0.01 * steps.mean() + 1e-20)
    periodicity = {}
    for period in periods:
        length = lines.shape[1] // period * period
        power = np.abs(np.fft.fft(profile - profile.mean(), length) / length) ** 2
        own = np.array([k * length // period for k in range(1, period // 2 + 1) if gcd(k, period) == 1])
        offsets = np.arange(1, min(24, length // period // 2 + 1))
        chance = np.median(power[(own[:, None] + np.r_[-offsets, offsets]) % length], axis=1) + 1e-12
        periodicity[period] = float(np.sqrt(power[own].mean())), float(np.sqrt((power[own] / chance).mean()))
    return periodicity


def _interleaved_evidence(lines: NDArray[np.float32], periods: Sequence[int], lag: int = 1) -> _Evidence:
    periodicity = _step_periodicity(lines, lag, periods)
    real = {period: amplitude for period, (amplitude, odds) in periodicity.items() if odds > 4.5}
    own = {period: amplitude for period, amplitude in real.items() if period not in _CODEC_PERIODS}
    if not own:
        # At one parallax the step back across a macro-pixel equals the steps within it. Double steps differ.
        doubled = _interleaved_evidence(lines, periods, 2) if lag == 1 else _Evidence()
        if doubled.count not in (1, *_CODEC_PERIODS):
            return doubled
        strong = [period for period, amplitude in real.items() if period * amplitude > 0.7]
        return _Evidence(max(strong, default=1))
    # 15 views also peak at periods 5 and 3, about as strongly. JPEG on 7 views peaks at 14, but weakly.
    strongest = max(own.values())
    period = max(period for period in own if own[period] > 0.5 * strongest)
    alone = all(period % other == 0 for other in own if own[other] > 0.3 * strongest)
    unmixed = period % 2 == 1 or own[period] > 0.7 * strongest
    strong_enough = periodicity[period][1] > 6 and period * own[period] > 0.15
    # With hardly more pixels than views, this could as well be the period of small tiles.
    return _Evidence(period, alone and unmixed and strong_enough and lines.shape[1] >= 2 * period**2)


def _noise_share(lines: NDArray[np.float32]) -> float:
    """Variance of adjacent-pixel differences over that of distant ones: near 1 for a flat or noisy image."""
    lag = min(32, lines.shape[1] // 2)
    return float((np.diff(lines, axis=1).var() + 1e-12) / ((lines[:, lag:] - lines[:, :-lag]).var() + 1e-12))


def _undecided_layout(
    path: Path, image: NDArray[Any], hinted: dict[Layout, Grid], layout: Layout | None, grid: Grid | None
) -> UndecidedError:
    height, width = image.shape[:2]
    likely = " or ".join(f"--layout {name} --grid {grid_text(counts)}" for name, counts in hinted.items())
    sides = [count for count in _possible_counts(height) if count in _possible_counts(width)]
    squares = ", ".join(f"{side}x{side}" for side in sides)
    if grid:
        wanted = "--layout tiled or --layout interleaved"
    elif layout:
        wanted = "--grid RxC"
    else:
        wanted = "--layout single for one image, or --layout tiled or interleaved with --grid RxC"
    return UndecidedError(
        f"Cannot tell how the views lie in {path} ({height}x{width} pixels). Pass {wanted}."
        + (f" There are signs of {likely}." if likely else "")
        + (f" Square grids that fit: {squares}." if squares and not grid else "")
    )


def _require_whole_macro_pixels(path: Path, lines: list[NDArray[np.float32]]) -> None:
    """Raise for an interleaved image that was cut, which would pass for fewer views or for a photograph."""
    down, along = (_interleaved_evidence(each, _counts_with_room(each.shape[1])) for each in lines)
    side = down.count
    if side == along.count and (down.clear or along.clear) and any(each.shape[1] % side for each in lines):
        raise UndecidedError(
            f"{path} seems to interleave {side}x{side} views, but is cut within a macro-pixel. Crop it to "
            f"whole blocks of {side}x{side} pixels. If it is something else, pass --layout and --grid."
        )


def detect_layout(
    path: Path, image: NDArray[Any], layout: Layout | None = None, grid: Grid | None = None
) -> tuple[Layout, Grid]:
    """The layout and grid of a (y, x, RGB) image, detecting whichever is not given.

    Raises `UndecidedError` if the image does not show them clearly.
    """
    lines = [_lines(image, axis) for axis in (0, 1)]
    if grid is None and layout != "tiled" and all(map(_counts_with_room, image.shape[:2])):
        _require_whole_macro_pixels(path, lines)
    if not _possible_counts(image.shape[0]) and not _possible_counts(image.shape[1]):
        if layout is None and grid is None:
            return "single", (1, 1)
        raise _undecided_layout(path, image, {}, layout, grid)
    interleaving = [_interleaved_evidence(each, _possible_counts(each.shape[1])) for each in lines]
    tiles = [_tiled_evidence(each, found.count) for each, found in zip(lines, interleaving, strict=True)]
    evidence: dict[Layout, list[_Evidence]] = {"tiled": tiles, "interleaved": interleaving}
    hinted: dict[Layout, Grid] = {}
    clear: dict[Layout, Grid] = {}
    for candidate in [layout] if layout else evidence:
        down, along = evidence[candidate]
        counts = down.count, along.count
        if counts != (1, 1):
            hinted[candidate] = counts
        # Two axes that find the same number confirm one another.
        sure = (any if down.count == along.count else all)((down.clear, along.clear))
        if counts == grid or (grid is None and sure):
            clear[candidate] = counts
    if clear:
        # Small tiles are periodic too. Tiles take precedence: they were found with that period averaged out.
        return next(iter(clear.items()))
    if not hinted and layout is None and grid is None and max(map(_noise_share, lines)) < _NOISY:
        return "single", (1, 1)
    raise _undecided_layout(path, image, hinted, layout, grid)
