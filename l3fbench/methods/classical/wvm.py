"""WVM: Fu, Zeng, Huang, Zhang and Ding, CVPR 2016.

With s = log V, minimise |r + l - s|^2 + c1 |R grad r|_1 + c2 |L grad l|^2 subject to r <= 0 and l >= s,
where the weights R = exp r and L = exp l are those of the previous round.
"""

from collections.abc import Callable

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from l3fbench.lightfield import Image, LightField
from l3fbench.methods.classical.per_view import each_value_plane, require_positive

_CONJUGATE_GRADIENT_STEPS = 3


def _gradient(plane: Image) -> Image:
    gradient = np.zeros((2, *plane.shape), np.float32)
    np.subtract(plane[1:], plane[:-1], out=gradient[0, :-1])
    np.subtract(plane[:, 1:], plane[:, :-1], out=gradient[1, :, :-1])
    return gradient


def _gradient_adjoint(gradient: Image) -> Image:
    plane = -gradient[0] - gradient[1]
    plane[1:] += gradient[0, :-1]
    plane[:, 1:] += gradient[1, :, :-1]
    return plane


def _weighted_solve(target: Image, weight: Image, start: Image, steps: int) -> Image:
    """Take conjugate-gradient `steps` from `start` on (I + grad' weight grad) x = target."""
    down, across = (2 - 2 * np.cos(np.pi * np.arange(side, dtype=np.float32) / side) for side in target.shape)
    spectrum = 1 + weight.mean() * (down[:, None] + across)

    def operator(apply: Callable[[Image], Image]) -> LinearOperator:
        return LinearOperator((start.size,) * 2, lambda flat: apply(flat.reshape(start.shape)), dtype="f4")

    matrix = operator(lambda plane: plane + _gradient_adjoint(weight * _gradient(plane)))
    inverse = operator(lambda plane: fft.idctn(fft.dctn(plane) / spectrum))
    solution, _ = cg(matrix, target.ravel(), start.ravel(), rtol=0, atol=1e-6, maxiter=steps, M=inverse)
    return solution.reshape(start.shape)


def decompose(
    value: Image, c1: float, c2: float, penalty: float, tolerance: float, iterations: int
) -> tuple[Image, Image]:
    """Reflectance in (0, 1] and illumination in 1..255 of a plane in 1..255, by split Bregman."""
    log_value = np.log(value)
    log_reflectance, log_light = np.zeros_like(value), log_value
    bregman = np.zeros((2, *value.shape), np.float32)
    for _ in range(iterations):
        reflectance = np.exp(log_reflectance)
        shifted = reflectance * _gradient(log_reflectance) + bregman
        shrunk = shifted - np.clip(shifted, -0.5 / penalty, 0.5 / penalty)
        target = log_value - log_light + c1 * penalty * _gradient_adjoint(reflectance * (shrunk - bregman))
        # This system is within c1 of the identity, so one step solves it.
        new_reflectance = _weighted_solve(target, c1 * penalty * reflectance**2, log_reflectance, steps=1)
        new_reflectance = np.minimum(new_reflectance, 0)
        bregman += np.exp(new_reflectance) * _gradient(new_reflectance) - shrunk
        weight = c2 * np.exp(2 * log_light)
        new_light = _weighted_solve(log_value - new_reflectance, weight, log_light, _CONJUGATE_GRADIENT_STEPS)
        new_light = np.maximum(new_light, log_value)
        settled = all(
            np.linalg.norm(new - old) <= tolerance * np.linalg.norm(old)
            for new, old in ((new_reflectance, log_reflectance), (new_light, log_light))
        )
        log_reflectance, log_light = new_reflectance, new_light
        if settled:
            break
    return np.exp(log_reflectance), np.exp(log_light)


def restore(
    dark: LightField, c1: float, c2: float, penalty: float, tolerance: float, gamma: float, iterations: int
) -> LightField:
    require_positive(c1=c1, c2=c2, penalty=penalty, tolerance=tolerance, gamma=gamma, iterations=iterations)

    def enhance(value: Image) -> Image:
        # The logarithm needs a floor: values under one 8-bit step get the gain of that step.
        floored = np.maximum(value * 255, 1)
        reflectance, light = decompose(floored, c1, c2, penalty, tolerance, iterations)
        return np.asarray(reflectance * (light / 255) ** (1 / gamma) * (value * 255 / floored), np.float32)

    return each_value_plane(dark, enhance)
