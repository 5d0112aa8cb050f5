"""The natural-scene statistics that NIQE and BRISQUE share (Mittal et al. 2012, section III)."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

Doubles = NDArray[np.float64]
# (block, y, x). BRISQUE's one block is the whole image.
Blocks = NDArray[np.float32]

_WINDOW = cv2.getGaussianKernel(7, 7 / 6, cv2.CV_64F)
# The bicubic kernel at twice its width, which is how MATLAB's imresize halves an image.
_HALVING = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256
# Flat regions leave only rounding noise, whose sign would depend on the processor and sway the fit.
_ROUNDING_NOISE = 1e-9

# The shapes that the authors search, and for each (E|x|)^2 / E[x^2], which rises with the shape.
_SHAPES = np.arange(200, 10001) / 1000
_RATIOS = np.exp(2 * gammaln(2 / _SHAPES) - gammaln(1 / _SHAPES) - gammaln(3 / _SHAPES))
_RATIO_MIDPOINTS = (_RATIOS[1:] + _RATIOS[:-1]) / 2


def halve(plane: Doubles) -> Doubles:
    """Downsample a plane by 2, like MATLAB's `imresize`."""
    smooth = cv2.sepFilter2D(plane, -1, _HALVING, _HALVING, anchor=(3, 3), borderType=cv2.BORDER_REFLECT)
    return np.ascontiguousarray(smooth[::2, ::2], np.float64)


def normalise_contrast(plane: Doubles, border: int) -> tuple[NDArray[np.float32], Doubles]:
    """Mean-subtracted, contrast-normalised values of a plane in 0 to 255, and its local deviation."""
    mean = cv2.sepFilter2D(plane, -1, _WINDOW, _WINDOW, borderType=border)
    variance = cv2.sepFilter2D(plane * plane, -1, _WINDOW, _WINDOW, borderType=border)
    residual = (plane - mean).astype(np.float32)
    residual[np.abs(residual) < _ROUNDING_NOISE] = 0
    variance -= np.square(mean, out=mean)
    deviation = np.sqrt(np.abs(variance, out=variance), out=variance).astype(np.float64, copy=False)
    residual /= deviation.astype(np.float32) + 1
    return residual, deviation


def nearest_shape(ratio: Doubles) -> Doubles:
    """The generalised Gaussian's shape for (E|x|)^2 / E[x^2]. NaN gives the smallest, as in LIVE's code."""
    return _SHAPES[np.searchsorted(_RATIO_MIDPOINTS, np.nan_to_num(ratio))]


@dataclass(frozen=True)
class AsymmetricFit:
    """An asymmetric generalised Gaussian for each block. A side without values has a deviation of NaN."""

    shape: Doubles
    left_deviation: Doubles
    right_deviation: Doubles

    @property
    def scales(self) -> tuple[Doubles, Doubles]:
        factor = np.exp((gammaln(1 / self.shape) - gammaln(3 / self.shape)) / 2)
        return self.left_deviation * factor, self.right_deviation * factor

    @property
    def mean(self) -> Doubles:
        left, right = self.scales
        return (right - left) * np.exp(gammaln(2 / self.shape) - gammaln(1 / self.shape))


def _side_sums(magnitudes: Blocks) -> Doubles:
    """Count, sum and sum of squares of each block's non-zero values."""
    # Lines are summed in float32, which is quick; their sums are few enough for float64.
    return np.array(
        [
            [cv2.countNonZero(block) for block in magnitudes],
            np.einsum("byx->by", magnitudes).sum(axis=1, dtype=np.float64),
            np.einsum("byx,byx->by", magnitudes, magnitudes).sum(axis=1, dtype=np.float64),
        ]
    )


def fit_asymmetric(blocks: Blocks) -> AsymmetricFit:
    """Fit an asymmetric generalised Gaussian to each block by matching moments (Lasmar et al. 2009)."""
    side = np.maximum(blocks, 0)
    right_count, right_sum, right_squares = _side_sums(side)
    side -= blocks
    left_count, left_sum, left_squares = _side_sums(side)
    with np.errstate(invalid="ignore"):
        left, right = np.sqrt(left_squares / left_count), np.sqrt(right_squares / right_count)
        ratio = (left_sum + right_sum) ** 2 / (left_squares + right_squares) / blocks[0].size
    skew = left / right
    return AsymmetricFit(nearest_shape(ratio * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2), left, right)


def fit_products(blocks: Blocks) -> Iterator[AsymmetricFit]:
    """Fit each value's product with its neighbour along x, y and both diagonals. Blocks wrap around."""
    for shift in ((0, 1), (1, 0), (1, 1), (1, -1)):
        products = np.roll(blocks, shift, axis=(1, 2))
        products *= blocks
        yield fit_asymmetric(products)
