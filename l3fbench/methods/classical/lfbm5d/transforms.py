"""The one-dimensional transforms of the 5D filter, as matrices whose rows have unit length."""

from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Matrix = NDArray[np.float64]


def dct(size: int) -> Matrix:
    return fft.dct(np.eye(size), axis=0, norm="ortho")


def _wavelet(size: int, low_pass: tuple[int, ...]) -> Matrix:
    """The full periodic decomposition of a power-of-two length. Both wavelets have Haar's high pass."""
    approximation = np.eye(size)
    details: list[Matrix] = []
    while len(approximation) > 1:
        details.insert(0, approximation[0::2] - approximation[1::2])
        lead = len(low_pass) // 2 - 1
        shifted = [tap * np.roll(approximation, lead - k, axis=0)[0::2] for k, tap in enumerate(low_pass)]
        approximation = np.sum(shifted, axis=0)
    rows = np.concatenate([approximation, *details])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


haar = partial(_wavelet, low_pass=(1, 1))
bior15 = partial(_wavelet, low_pass=(3, -3, -22, 22, 128, 128, 22, -22, -3, 3))
