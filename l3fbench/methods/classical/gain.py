"""Linear amplification."""

from collections.abc import Iterable

import numpy as np

from l3fbench.errors import UsageError
from l3fbench.lightfield import LightField

# A well-exposed photograph's mean, a little under sRGB's middle grey.
_AUTOMATIC_MEAN = 0.4


def fit_gain(
    pairs: Iterable[tuple[LightField, LightField]], exposure: float | None
) -> dict[str, float | None]:
    """Return the gain: the references' mean brightness over the dark fields', or `exposure` without pairs.

    Least squares would shrink the factor as the noise grows, and leave the darkest data dim.
    """
    dark_total = reference_total = 0.0
    for dark, reference in pairs:
        dark_total += float(dark.mean(dtype=np.float64))
        reference_total += float(reference.mean(dtype=np.float64))
    return {"gain": reference_total / dark_total if dark_total > 0 else exposure}


def automatic_gain(dark: LightField) -> float:
    """Return the gain, at least 1, that brings the mean of `dark` to that of a well-exposed image."""
    mean = float(dark.mean(dtype=np.float64))
    return max(1.0, _AUTOMATIC_MEAN / mean) if mean > 0 else 1.0


def chosen_gain(dark: LightField, gain: float | None) -> np.float32:
    """Return the validated `gain`, or the automatic gain if it is None."""
    if gain is not None and gain <= 0:
        raise UsageError(f"gain must be above 0, not {gain}.")
    return np.float32(automatic_gain(dark) if gain is None else gain)


def amplify(dark: LightField, gain: float | None) -> LightField:
    amplified = dark * chosen_gain(dark, gain)
    return np.clip(amplified, 0, 1, out=amplified)
