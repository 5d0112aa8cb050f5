"""Gradient-based estimation of the residual motion between nearly aligned views, from about 150 blocks.

In each block the dark view d is modelled as a g(p + u), where g is the reference, a is the block's own gain
and u its displacement. To first order, sum(grad g (d - a g)) = sum(grad g grad d') u: a score and a slope.
The slope uses both images' gradients, so noise or blur in either is not mistaken for signal.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.rigid import Rigid, Size, rms_radius, view_centre
from l3fbench.lightfield import Image

Array = NDArray[np.float64]

_BLOCKS = 150
_SMALLEST_BLOCK = 6
_FEWEST_BLOCKS = 8
# Fourth-order central differences.
_DERIVATIVE = np.array([[1, -8, 0, 8, -1]], np.float32) / 12
# A block's weight halves when its residual is this many times the median block's.
_OUTLIER_RESIDUAL = 12.0
# How the two kinds of motion displace (x, y): a rotation; then a zoom and two shears, which are not rigid.
_ROTATION = np.array([[[0, -1], [1, 0]]])
_DEFORMATIONS = np.array([[[1, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]]])


@dataclass(frozen=True)
class BlockSums:
    """The sums of each of n blocks, from which the motion is solved."""

    size: Size
    # (n, 2), from the view's centre.
    positions: Array
    # (n, 2) and (n, 2, 2), as in the module's description.
    scores: Array
    slopes: Array
    # (n, 2, 2): sum(grad g grad g'), to which a score's covariance is proportional.
    textures: Array
    # (n,): the energy of d that g does not explain.
    noise: Array


def _with_gradients(plane: Image) -> list[NDArray[np.generic]]:
    return [plane, cv2.filter2D(plane, -1, _DERIVATIVE), cv2.filter2D(plane, -1, _DERIVATIVE.T)]


def measure_blocks(pairs: Iterable[tuple[Image, Image]], size: Size, border: int) -> BlockSums:
    """Block sums over all (dark, reference) pairs of zero-mean (y, x) planes, ignoring `border` pixels."""
    height, width = size[0] - 2 * border, size[1] - 2 * border
    side = max(_SMALLEST_BLOCK, math.sqrt(size[0] * size[1] / _BLOCKS))
    rows, columns = max(int(height / side), 0), max(int(width / side), 0)
    if rows * columns < _FEWEST_BLOCKS:
        raise np.linalg.LinAlgError("Too few blocks.")
    tall, wide = height // rows, width // columns
    top, left = (size[0] - rows * tall) // 2, (size[1] - columns * wide) // 2
    samples = np.empty((rows, columns, 6, tall, wide), np.float32)
    sums = np.zeros((rows * columns, 6, 6))
    for dark, reference in pairs:
        for index, plane in enumerate(_with_gradients(reference) + _with_gradients(dark)):
            inner = plane[top : top + rows * tall, left : left + columns * wide]
            samples[:, :, index] = inner.reshape(rows, tall, columns, wide).swapaxes(1, 2)
        flat = samples.reshape(rows * columns, 6, -1)
        sums += flat @ flat.swapaxes(1, 2)
    # Projecting g out of the other five planes leaves each block's gain free.
    sums -= sums[:, :, :1] * sums[:, :1, :] / (sums[:, :1, :1] + 1e-30)
    xs, ys = left + wide * (np.arange(columns) + 0.5), top + tall * (np.arange(rows) + 0.5)
    positions = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2) - 0.5 - view_centre(size)
    noise = sums[:, 3, 3].clip(0)
    return BlockSums(size, positions, sums[:, 1:3, 3], sums[:, 1:3, 4:6], sums[:, 1:3, 1:3], noise)


def _displacements(blocks: BlockSums, generators: NDArray[np.int_]) -> Array:
    """(n, 2, parameters): how tx, ty and each generator move each block. One unit is 1 px RMS."""
    shifts = np.broadcast_to(np.eye(2), (len(blocks.positions), 2, 2))
    others = np.einsum("kij,nj->nik", generators, blocks.positions / rms_radius(blocks.size))
    return np.concatenate([shifts, others], axis=2)


def _solve(blocks: BlockSums, displacements: Array, weights: Array) -> tuple[Array, Array]:
    """The parameters and their variances, by the jackknife over blocks.

    It assumes nothing about the noise within a block, which a camera correlates across pixels and views.
    """
    weighted = displacements.swapaxes(1, 2) * weights[:, None, None]
    scores, slopes = weighted @ blocks.scores[..., None], weighted @ blocks.slopes @ displacements
    score, slope = scores.sum(axis=0), slopes.sum(axis=0)
    curvatures = np.linalg.eigvalsh(slope + slope.T)
    if curvatures[0] <= 1e-6 * abs(curvatures[-1]):
        raise np.linalg.LinAlgError("The blocks do not constrain all of the motion's parameters.")
    without_each = np.linalg.solve(slope - slopes, score - scores)[..., 0]
    return np.linalg.solve(slope, score)[:, 0], (len(weights) - 1) * without_each.var(axis=0)


def _noise_weights(blocks: BlockSums) -> Array:
    # The floor keeps blocks that are clipped to black, and so look free of noise, from taking over.
    return 1 / (blocks.noise + 0.25 * blocks.noise.mean() + 1e-30)


def rigid_step(blocks: BlockSums) -> tuple[Rigid, float]:
    """The residual motion and its uncertainty in pixels. Outlier blocks are down-weighted."""
    displacements, noise_weights = _displacements(blocks, _ROTATION), _noise_weights(blocks)
    texture = np.trace(blocks.textures, axis1=1, axis2=2)
    precisions = np.linalg.inv(blocks.textures + (1e-3 * texture.mean() + 1e-30) * np.eye(2))
    parameters, variances = _solve(blocks, displacements, noise_weights)
    for _ in range(8):
        left = blocks.scores - (blocks.slopes @ displacements) @ parameters
        residuals = np.einsum("ni,nij,nj->n", left, precisions, left) * noise_weights
        typical = np.median(residuals[texture >= np.median(texture)]) + 1e-30
        weights = noise_weights / (1 + (residuals / (_OUTLIER_RESIDUAL * typical)) ** 2)
        parameters, variances = _solve(blocks, displacements, weights)
    tx, ty, turn = map(float, parameters)
    return Rigid(tx, ty, math.degrees(turn / rms_radius(blocks.size))), math.sqrt(variances.sum())


def deformation(blocks: BlockSums) -> tuple[float, float]:
    """The RMS displacement by zoom and shear in an affine fit, and its uncertainty, in pixels."""
    displacements = _displacements(blocks, np.concatenate([_ROTATION, _DEFORMATIONS]))
    parameters, variances = _solve(blocks, displacements, _noise_weights(blocks))
    return float(np.linalg.norm(parameters[3:])), math.sqrt(variances[3:].sum())
