"""Converting pixel values: channels, white level and bit depth."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import to_float

TYPE_OF_BITS = {8: np.uint8, 16: np.uint16, 32: np.float32}


def as_rgb(samples: NDArray[Any]) -> NDArray[Any]:
    """(..., 1 to 4) to (..., RGB). Repeats grey; drops ESLF's alpha or the LF Toolbox's weight."""
    return np.repeat(samples[..., :1], 3, axis=-1) if samples.shape[-1] < 3 else samples[..., :3]


def checked_samples(path: Path, samples: NDArray[Any]) -> NDArray[Any]:
    """Return the samples in this machine's byte order. Raises if any is NaN or infinite."""
    if samples.dtype.kind == "f" and not np.isfinite([samples.min(), samples.max()]).all():
        count = samples.size - np.count_nonzero(np.isfinite(samples))
        raise L3FBenchError(f"{path} holds {count:,} values that are NaN or infinite.")
    return samples.astype(samples.dtype.newbyteorder("="), copy=False)


def scale_to_white(samples: NDArray[Any], white: float) -> NDArray[np.float32]:
    """The samples divided by `white`, and clipped to [0, 1]."""
    values = np.divide(samples, np.float32(white), dtype=np.float32)
    return np.clip(values, 0, 1, out=values)


def with_bits(samples: NDArray[Any], bits: int) -> NDArray[Any]:
    """The samples as 8- or 16-bit integers, clipped and rounded, or as 32-bit floats with white at 1."""
    wanted = TYPE_OF_BITS[bits]
    if samples.dtype == wanted:
        return samples
    if bits == 32:
        return to_float(samples)
    rounded = np.empty(samples.shape, wanted)
    for index in np.ndindex(samples.shape[:-3]):  # view by view, to need no second float field
        rounded[index] = np.rint(np.clip(to_float(samples[index]), 0, 1) * (2**bits - 1))
    return rounded


def fits_8_bits(samples: NDArray[Any]) -> bool:
    """Whether floats in [0, 1] can be stored in 8 bits without loss."""
    views = (samples[index] * 255 for index in np.ndindex(samples.shape[:-3]))
    return all(np.allclose(levels, np.rint(levels), rtol=0, atol=1e-3) for levels in views)
