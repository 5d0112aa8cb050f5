"""Measuring a capture's brightness and noise, and checking for dark views, clipping and wrong exposure."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from einops import rearrange
from numpy.typing import NDArray

from l3fbench.curation.findings import Severity
from l3fbench.geometry.similarity import Match
from l3fbench.lightfield import Grid, Image, StoredViews, Window, grid_of, take_views, to_float
from l3fbench.wording import grid_text, listed

_BLACK_VIEW, _VIGNETTED_VIEW = 0.1, 0.8
_MOST_SATURATED, _MOST_ZEROS = 0.05, 0.8
_EXPOSURE_FACTOR = 3.0

# The check, its severity, and the cause.
Problem = tuple[str, Severity, str]

BLOCK = 8
# (block, y, x, RGB)
Blocks = NDArray[np.float32]


@dataclass(frozen=True)
class Brightness:
    window: Window
    # (row, column) of the window.
    view_means: NDArray[np.float64]
    maximum: float
    # Fractions of the colour values that are white, and that are 0.
    saturated: float
    zeros: float

    @property
    def mean(self) -> float:
        return float(self.view_means.mean())


def measure_brightness(views: StoredViews, shape: Grid) -> Brightness:
    """Brightness statistics of the central `shape` views, with white at 1."""
    window = Window.central(grid_of(views), shape)
    scored, measures = take_views(views, window), np.empty((4, *shape))
    for row, column in np.ndindex(shape):
        view = to_float(scored[row, column])
        shares = [np.count_nonzero(ends) / view.size for ends in (view > 254.5 / 255, view <= 0)]
        measures[:, row, column] = view.mean(), view.max(), *shares
    means, maxima, saturated, zeros = measures
    return Brightness(window, means, float(maxima.max()), float(saturated.mean()), float(zeros.mean()))


def _positions_text(brightness: Brightness, chosen: NDArray[np.bool_]) -> str:
    places = np.argwhere(chosen) + np.array([brightness.window.top, brightness.window.left])
    return f"{listed(map(tuple, places.tolist()), most=6)} as (row, column) from 0"


def view_problems(brightness: Brightness, capture: str) -> Iterator[Problem]:
    """Black and vignetted views, judged against the brighter views of the window."""
    means = brightness.view_means
    if brightness.maximum == 0:
        yield "black-views", "error", f"The {capture} is entirely black."
        return
    relative = means / max(float(np.quantile(means, 0.75)), 0.5 * float(means.max()))
    black, dim = relative < _BLACK_VIEW, (relative >= _BLACK_VIEW) & (relative < _VIGNETTED_VIEW)
    scored = f"of the {grid_text(means.shape)} scored views"
    if black.any():
        cause = f"In the {capture}, {black.sum()} {scored} are black: {_positions_text(brightness, black)}."
        yield "black-views", "error", cause
    if dim.any():
        cause = (
            f"In the {capture}, {dim.sum()} {scored} have as little as {relative[dim].min():.0%} of the "
            f"others' brightness: {_positions_text(brightness, dim)}."
        )
        yield "vignetting", "warning", cause


def clipping_problems(brightness: Brightness, capture: str) -> Iterator[Problem]:
    values = f"of the {capture}'s values"
    if brightness.saturated > _MOST_SATURATED:
        yield "clipping", "warning", f"{brightness.saturated:.0%} {values} are clipped at white."
    if brightness.zeros > _MOST_ZEROS and brightness.maximum > 0:
        yield "clipping", "warning", f"{brightness.zeros:.0%} {values} are 0, so little is left to restore."


def exposure_problems(ratio: float, nominal: float | None, usual: float) -> Iterator[Problem]:
    """Judge a brightness ratio by the nominal exposure ratio or, without one, by the dataset's median."""
    expected, called = (nominal, "nominal exposure ratio") if nominal else (usual, "dataset's median")
    norm = f"the {called} is {expected:.3g}"
    if ratio < 1.25:
        yield "exposure", "warning", f"The reference is only {ratio:.2g} times as bright as the dark capture."
    elif not expected / _EXPOSURE_FACTOR <= ratio <= expected * _EXPOSURE_FACTOR:
        cause = f"The reference is {ratio:.3g} times as bright as the dark capture; {norm}."
        yield "exposure", "warning", cause


def blocks_of(image: Image) -> Blocks:
    """Split a (y, x, RGB) image into (block, y, x, RGB), dropping partial blocks at the edges."""
    height, width = (side - side % BLOCK for side in image.shape[:2])
    return rearrange(image[:height, :width], "(r y) (c x) rgb -> (r c) y x rgb", y=BLOCK, x=BLOCK)


def crop_to_overlap(dark: Image, reference: Image, shift: Match) -> tuple[Image, Image]:
    """Crop two views to the part that both show under `shift`, to the nearest pixel."""
    dy, dx = round(shift.dy), round(shift.dx)
    height, width = dark.shape[0] - abs(dy), dark.shape[1] - abs(dx)
    dark, reference = dark[max(-dy, 0) :, max(-dx, 0) :], reference[max(dy, 0) :, max(dx, 0) :]
    return dark[:height, :width], reference[:height, :width]


def without_slopes(blocks: Blocks) -> NDArray[np.float32]:
    """Subtract the best-fitting plane from each block and colour. Returns (block, RGB, pixel)."""
    y, x = np.indices((BLOCK, BLOCK)).reshape(2, -1)
    basis = np.linalg.qr(np.stack([np.ones_like(x), x, y], axis=1))[0].astype(np.float32)
    values = blocks.reshape(len(blocks), BLOCK * BLOCK, 3).transpose(0, 2, 1)
    return values - values @ basis @ basis.T


def noise_residuals(dark: Blocks, guide: Blocks | None) -> NDArray[np.float32]:
    """Noise as (block, RGB, pixel): what is left after removing a plane and the texture of `guide`.

    Each block is fitted on its own, so the guide's tone curve does not matter. The result is scaled to make
    up for the noise that the fit removes.
    """
    left, freedom = without_slopes(dark), BLOCK * BLOCK - 3
    if guide is not None:
        texture, freedom = without_slopes(guide), freedom - 1
        share = (left * texture).sum(axis=-1) / ((texture * texture).sum(axis=-1) + 1e-12)
        left -= share[..., None] * texture
    return left * np.float32(BLOCK / freedom**0.5)


def noise_sigma(dark: Image, guide: Image | None) -> float:
    """The noise's standard deviation in the median block of a view; NaN if the view is too small."""
    noise = noise_residuals(blocks_of(dark), None if guide is None else blocks_of(guide))
    return float(np.sqrt(np.median(np.square(noise).mean(axis=(1, 2))))) if len(noise) else float("nan")
