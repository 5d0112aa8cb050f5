"""Measuring the estimators' accuracy: warp well-lit scenes by known motions, darken them, and compare."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft

from l3fbench.alignment.estimate import DISAGREEMENT_PIXELS, OK
from l3fbench.alignment.sift import PAPER_AMPLIFICATION
from l3fbench.alignment.views import estimate_view, grey_planes
from l3fbench.data.darkening import darken, random_motion, sensor_preset
from l3fbench.geometry.rigid import Rigid
from l3fbench.lightfield import LightField, centre_view

_PADDING = 32

LEVELS = tuple(PAPER_AMPLIFICATION)
# The largest planted motions, in pixels along each axis and in degrees: as in L3F, and far worse.
_MOTIONS = ((1.0, 0.05), (10.0, 0.5))
_TONE_EXPONENTS = (1.0, 0.7, 1.5)
# The margin of a trial: pixels for the shift, and a fraction of the longer side for the rotation.
_SHIFT_MARGIN, _ROTATION_MARGIN = 12, 0.005


def _phase_ramps(offsets: NDArray[np.float64], length: int) -> NDArray[np.complex64]:
    return np.exp(2j * np.pi * np.outer(offsets, fft.rfftfreq(length))).astype(np.complex64)


def _shear(planes: NDArray[np.float32], ramps: NDArray[np.complex64]) -> NDArray[np.float32]:
    return fft.irfft(fft.rfft(planes) * ramps, planes.shape[-1])


def fourier_warp(views: LightField, motion: Rigid) -> LightField:
    """Warp (row, column, y, x, RGB) views in [0, 1] so that output(p) = input(motion(p)).

    A rotation is three shears, and each shear shifts lines by Fourier phase, which adds no blur or bias.
    Content from outside the view is mirrored, for displacements up to 16 px.
    """
    from scipy.signal.windows import tukey  # slow to import, and `align` does not need it

    height, width = views.shape[2:4]
    tall, wide = (fft.next_fast_len(side + 2 * _PADDING, real=True) for side in (height, width))
    ys = np.arange(tall) - _PADDING - (height - 1) / 2
    xs = np.arange(wide) - _PADDING - (width - 1) / 2
    angle = math.radians(motion.theta_deg)
    lean = -math.tan(angle / 2)
    first = _phase_ramps(lean * ys + motion.tx - lean * motion.ty, wide)
    second = _phase_ramps(math.sin(angle) * xs + motion.ty, tall)
    third = _phase_ramps(lean * ys, wide)
    padding = (0, 0), (_PADDING, tall - height - _PADDING), (_PADDING, wide - width - _PADDING)
    # It falls to zero over the outer half of the padding, or the FFT's wrap-around would ring.
    fade = np.outer(*(tukey(side, _PADDING / (side - 1)).astype(np.float32) for side in (tall, wide)))
    moved = np.empty(views.shape, np.float32)
    for index in np.ndindex(views.shape[:2]):
        planes = _shear(np.pad(views[index].transpose(2, 0, 1), padding, mode="reflect") * fade, first)
        planes = _shear(_shear(planes.swapaxes(1, 2), second).swapaxes(1, 2), third)
        moved[index] = planes[:, _PADDING : _PADDING + height, _PADDING : _PADDING + width].transpose(1, 2, 0)
    return np.clip(moved, 0, 1, out=moved)


def trial_margin(size: tuple[int, int]) -> int:
    """Pixels cut from each side of both captures, so that neither shows anything mirrored."""
    return _SHIFT_MARGIN + round(_ROTATION_MARGIN * max(size))


def run_trial(views: LightField, number: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Run one trial and return a row per estimator. `number` cycles through levels, motions and gammas."""
    round_number, level_index = divmod(number, len(LEVELS))
    level, exponent = LEVELS[level_index], _TONE_EXPONENTS[round_number % len(_TONE_EXPONENTS)]
    truth = random_motion(rng, *_MOTIONS[round_number % len(_MOTIONS)])
    margin = trial_margin((views.shape[2], views.shape[3]))
    inner = np.s_[:, :, margin:-margin, margin:-margin]
    # Another tone curve must not make the capture brighter, and so easier.
    middle, preset = centre_view(views).clip(0, 1), sensor_preset(level)
    gain = preset.gain[0] * float(middle.mean() / max((middle**exponent).mean(), 1e-9))
    model = replace(preset, gain=(gain, gain, gain), gamma=exponent)
    dark = darken(fourier_warp(views, truth)[inner], model, rng)
    estimates = estimate_view(dark, views[inner], (0, 0), PAPER_AMPLIFICATION[level])
    trial = {"exposure": level, "tone_exponent": exponent, "dark_mean": float(grey_planes(dark).mean())}
    return [trial | each.columns(name, truth, dark.shape[2:4]) for name, each in estimates.items()]


def summarise_accuracy(trials: pd.DataFrame) -> pd.DataFrame:
    """Errors by estimator and level, then over all levels. Includes motions whose status is not ok."""
    by_level = trials.assign(level="1/" + trials["exposure"].astype(str))
    rows = pd.concat([by_level, trials.assign(level="all")]).assign(
        ok=lambda rows: rows["status"] == OK,
        wrong=lambda rows: rows["ok"] & (rows["error_px"] > DISAGREEMENT_PIXELS),
        covered=lambda rows: rows["error_px"] <= 2 * rows["uncertainty_px"],
    )
    summary = rows.groupby(["estimator", "level"], sort=False).agg(
        trials=("ok", "size"),
        found=("error_px", "count"),
        ok=("ok", "sum"),
        median_px=("error_px", "median"),
        worst_px=("error_px", "max"),
        over_half_px=("wrong", "sum"),
        within_2_uncertainties=("covered", "sum"),
    )
    return summary.reset_index().sort_values("estimator", kind="stable", ignore_index=True)
