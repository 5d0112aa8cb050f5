"""What rounding to a few grey levels does to a scene.

Where noise is too weak to dither it, each channel of a very dark capture is a staircase of the reference's.
Its luma can then lose an edge between two colours, or reverse it, which no tone curve of the luma explains.
"""

import numpy as np
from numpy.typing import NDArray

from l3fbench.lightfield import LightField, StoredViews, to_float

# With more levels than this, rounding hides little.
_FEW_LEVELS = 8
_STEPS = np.arange(2 * _FEW_LEVELS) + 0.5
# The least and the most noise that is fitted, in levels.
_NOISE_RANGE = (0.05, 4.0)


def _staircase(dark: NDArray[np.uint8], reference: NDArray[np.float32]) -> NDArray[np.float32]:
    """One channel's expected value for each of the reference's, from a gain and a noise that are fitted to
    the two histograms, and so need no alignment."""
    # SciPy takes long to import, and most runs never get here.
    from scipy.optimize import least_squares
    from scipy.special import ndtr

    samples = np.quantile(reference, (np.arange(256) + 0.5) / 256)
    above = np.array([(dark > step).mean() for step in _STEPS])

    def chances(values: NDArray[np.floating], gain: float, noise: float) -> NDArray[np.float64]:
        return np.asarray(ndtr((gain * values[:, None] - _STEPS) / noise))

    linear = dark.mean() / reference.mean()
    gain, noise = least_squares(
        lambda fit: np.sqrt(chances(samples, *fit).mean(axis=0) + 1e-4) - np.sqrt(above + 1e-4),
        (linear, 0.3),
        bounds=((linear / 4, _NOISE_RANGE[0]), (linear * 4, _NOISE_RANGE[1])),
    ).x
    knots = np.linspace(0, 1, 256)
    return np.interp(reference, knots, chances(knots, gain, noise).sum(axis=1) / linear).astype(np.float32)


def simulate_rounding(reference: StoredViews, dark: StoredViews) -> LightField | None:
    """Round `reference` to the few grey levels of `dark`, keeping its brightness. None if `dark` has many."""
    if dark.dtype != np.uint8 or (dark > _FEW_LEVELS).mean() > 0.1:
        return None
    channels = list(zip(np.moveaxis(dark, -1, 0), np.moveaxis(to_float(reference), -1, 0), strict=True))
    if not all(seen.any() and lit.any() for seen, lit in channels):
        return None
    return np.stack([_staircase(*each) for each in channels], axis=-1).clip(0, 1)
