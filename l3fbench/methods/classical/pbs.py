"""An approximation of PBS: Zhang, Yuan, Xiao, Zhu and Zheng, ACM Multimedia 2018."""

from collections.abc import Iterable

import cv2
import numpy as np

from l3fbench.lightfield import Image, LightField, centre_view
from l3fbench.methods.classical.lime import relight
from l3fbench.methods.classical.per_view import each_view, require_positive, value_of
from l3fbench.methods.classical.smoothing import Vector, smooth
from l3fbench.methods.classical.specs import PBS_SMOOTHING

_WINDOW_SIGMA = 3.0
_EPSILON = 1e-3
_FLAT_BELOW = 1e-5
_FLAT_PENALTY = 10.0
_USUAL_GAMMA = 0.6
_FITTED_GAMMAS = np.arange(6, 21) / 20


def _smoothness_weights(illumination: Vector, view: Image, axis: int) -> Vector:
    """Relative total variation (Xu et al. 2012) as a quadratic about the current illumination."""
    gradient = np.diff(illumination, axis=axis, append=illumination.take([-1], axis))
    inherent = np.abs(cv2.GaussianBlur(gradient, (0, 0), _WINDOW_SIGMA))
    spread = cv2.GaussianBlur(1 / (inherent + _EPSILON), (0, 0), _WINDOW_SIGMA)
    weight = spread / (np.abs(gradient) + _EPSILON)
    # Detail constraint: the illumination must not add edges where the image is flat.
    flat = value_of(np.abs(np.diff(view, axis=axis))) < _FLAT_BELOW
    return np.delete(weight, -1, axis) * np.where(flat, _FLAT_PENALTY, 1.0)


def restore(dark: LightField, smoothness: float, gamma: float | None, iterations: int) -> LightField:
    gamma = _USUAL_GAMMA if gamma is None else gamma
    require_positive(smoothness=smoothness, gamma=gamma, iterations=iterations)

    def enhance(view: Image) -> Image:
        initial = value_of(view).astype(np.float64)
        # Colour constraint: a lower illumination would push a channel out of gamut.
        least = initial ** (1 / gamma)
        illumination = initial
        for _ in range(iterations):
            across, down = (smoothness * _smoothness_weights(illumination, view, axis) for axis in (1, 0))
            illumination = np.clip(smooth(initial, across, down, tolerance=1e-3), least, 1)
        return relight(view, illumination, gamma)

    return each_view(dark, enhance)


def fit_gamma(pairs: Iterable[tuple[LightField, LightField]], exposure: float | None) -> dict[str, float]:
    """Return the gamma with the highest mean PSNR on every third pixel of the central views."""
    log_errors = []
    for pair in pairs:
        dark, reference = (np.ascontiguousarray(centre_view(field)[None, None, ::3, ::3]) for field in pair)
        outputs = np.array([restore(dark, gamma=float(gamma), **PBS_SMOOTHING) for gamma in _FITTED_GAMMAS])
        errors = np.square(outputs - reference).reshape(len(outputs), -1).mean(axis=1)
        log_errors.append(np.log(errors + 1e-12))
    gamma = _FITTED_GAMMAS[np.sum(log_errors, axis=0).argmin()] if log_errors else _USUAL_GAMMA
    return {"gamma": float(gamma)}
