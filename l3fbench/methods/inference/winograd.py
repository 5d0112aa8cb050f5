"""3x3 convolutions on a CPU by Winograd's method (Lavin and Gray 2016): a quarter of the multiplications.

A block of 4x4 outputs comes from 6x6 inputs by a transform along each axis, 36 matrix products over the
channels, and the transforms back. All are NumPy's `matmul`, which reads and writes strided arrays in place.
"""

from functools import cache
from itertools import cycle, product
from math import ceil, prod

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float32]

# Interpolation points for each side of a block, beside infinity. They amplify rounding less than the usual
# 0, ±1, ±2. The first is 1, so what is added to its product reaches every output once.
_POINTS = {4: (1, -1 / 4, 1 / 2, -3 / 4, -2), 5: (1, -1, 1 / 4, -1 / 4, 2, -2)}
# OpenBLAS multiplies without repacking up to this many multiplications.
SMALL_PRODUCT = 10**6
# The blocks of a band: few enough for the cache, and enough to repay the calls and reading the kernels.
FEWEST_BLOCKS, MOST_BLOCKS = 200, 640


class _Axis:
    """Winograd's transforms along an axis of `length` pixels, which is zero beyond its ends."""

    def __init__(self, length: int) -> None:
        # The five views of the usual window are one block, in place of two.
        self.length, self.side = length, length if length in _POINTS else 4
        self.blocks, self.size = ceil(length / self.side), self.side + 2
        points = np.array(_POINTS[self.side], float)
        of_inputs, of_taps = np.zeros((self.size, self.size)), np.zeros((self.size, 3))
        of_products = np.zeros((self.side, self.size))
        for index, point in enumerate(points):
            others = np.delete(points, index)
            of_inputs[index, :-1] = np.poly(others)[::-1]
            of_taps[index] = point ** np.arange(3) / np.prod(point - others)
            of_products[:, index] = point ** np.arange(self.side)
        of_inputs[-1], of_taps[-1, -1], of_products[-1, -1] = np.poly(points)[::-1], 1, 1
        self.of_inputs, self.of_taps, self.of_products = (
            matrix.astype(np.float32) for matrix in (of_inputs, of_taps, of_products)
        )

    def read(self, start: int, stop: int) -> slice:
        """Return the pixels that blocks `start` to `stop` read."""
        return slice(max(0, start * self.side - 1), min(self.length, stop * self.side + 1))

    def transform(self, pixels: Array, first: int, out: Array) -> None:
        """Transform `pixels`, (A, B, pixel, C), into `out`, (A, B, block, size, C), from block `first` on."""
        last, offset = first + out.shape[2], self.read(first, first).start
        inner = range(max(1, first), min(last, (self.length - 1) // self.side))
        if inner:
            *outer, step, channel = pixels.strides
            windows = as_strided(
                pixels[:, :, inner.start * self.side - 1 - offset :],
                (*pixels.shape[:2], len(inner), self.size, pixels.shape[3]),
                (*outer, self.side * step, step, channel),
            )
            np.matmul(self.of_inputs, windows, out=out[:, :, inner.start - first : inner.stop - first])
        for block in {first, last - 1}.difference(inner):
            read, margin = self.read(block, block + 1), block * self.side - 1
            matrix = self.of_inputs[:, read.start - margin : read.stop - margin]
            np.matmul(
                matrix, pixels[:, :, read.start - offset : read.stop - offset], out=out[:, :, block - first]
            )

    def transform_back(self, products: Array, out: Array) -> None:
        """Transform (A, B, block, size, C) back into (A, B, pixel, C). The last block may be incomplete."""
        whole, rest = divmod(out.shape[2], self.side)
        if whole:
            blocks = out[:, :, : whole * self.side].reshape(*out.shape[:2], whole, self.side, -1)
            np.matmul(self.of_products, products[:, :, :whole], out=blocks)
        if rest:
            np.matmul(self.of_products[:rest], products[:, :, -1], out=out[:, :, -rest:])


_axis = cache(_Axis)


def _convolve_band(
    images: Array, first: int, y: _Axis, x: _Axis, kernels: Array, bias: Array | None, out: Array
) -> None:
    """Fill `out`, which begins with block `first` of `y`. `images` has the rows that its blocks read."""
    count, down, (channels, outputs) = len(images), ceil(out.shape[1] / y.side), kernels.shape[-2:]
    # Two buffers in turn stay in the cache. PyTorch's are aligned to its lines, and NumPy's are not.
    largest = y.size * x.size * count * down * x.blocks * max(channels, outputs)
    buffers = cycle(torch.empty(2, largest + -largest % 16, dtype=torch.float32).numpy())

    def buffer(*shape: int) -> Array:
        return next(buffers)[: prod(shape)].reshape(shape)

    lines = buffer(x.size, *images.shape[:2], x.blocks, channels)
    x.transform(images, 0, lines.transpose(1, 2, 3, 0, 4))
    blocks = buffer(y.size, x.size, count, down, x.blocks * channels)
    y.transform(lines.reshape(*lines.shape[:3], -1), first, blocks.transpose(1, 2, 3, 0, 4))

    products = buffer(y.size, x.size, count * down * x.blocks, outputs)
    np.matmul(blocks.reshape(y.size, x.size, -1, channels), kernels, out=products)
    if bias is not None:
        products[0, 0] += bias

    lines = buffer(x.size, *out.shape[:2], x.blocks * outputs)
    y.transform_back(products.reshape(*blocks.shape[:4], -1).transpose(1, 2, 3, 0, 4), lines)
    x.transform_back(lines.reshape(*lines.shape[:3], -1, outputs).transpose(1, 2, 3, 0, 4), out)


def convolve_3x3(images: Tensor, weight: Tensor, bias: Tensor | None, out: Tensor) -> None:
    """Write a zero-padded convolution of `images` into `out`. Both are float32 (N, H, W, C)."""
    count, height, width, channels = images.shape
    y, x = _axis(height), _axis(width)
    # Transposing large kernels would take longer than BLAS loses by reading them as they are.
    large = weight[..., 0, 0].numel() * FEWEST_BLOCKS > 4 * SMALL_PRODUCT
    taps = (weight if large else weight.transpose(0, 1)).reshape(-1, 9).numpy(force=True)
    kernels = torch.empty(y.size * x.size, len(taps), dtype=torch.float32).numpy()
    np.matmul(np.kron(y.of_taps, x.of_taps), taps.T, out=kernels)
    if large:
        kernels = kernels.reshape(y.size, x.size, -1, channels).swapaxes(2, 3)
    else:
        kernels = kernels.reshape(y.size, x.size, channels, -1)
    shift = None if bias is None else bias.numpy(force=True)

    lines = max(1, min(MOST_BLOCKS, max(FEWEST_BLOCKS, SMALL_PRODUCT // kernels[0, 0].size)) // x.blocks)
    together, down = max(1, lines // y.blocks), ceil(y.blocks / ceil(y.blocks / lines))
    for item, first in product(range(0, count, together), range(0, y.blocks, down)):
        source = images[item : item + together, y.read(first, first + down)]
        target = out[item : item + together, first * y.side : (first + down) * y.side]
        # BLAS needs adjacent channels.
        source = source if source.stride(-1) == 1 else source.contiguous()
        result = target if target.stride(-1) == 1 else target.new_empty(target.shape)
        _convolve_band(source.numpy(force=True), first, y, x, kernels, shift, result.numpy())
        if result is not target:
            target.copy_(result)
