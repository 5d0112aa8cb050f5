"""BRISQUE (Mittal et al. 2012): support-vector regression from scene statistics to opinion scores."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from l3fbench.lightfield import Image
from l3fbench.metrics.comparison import Comparison, NoValueError, Score
from l3fbench.metrics.live_parameters import BRISQUE_MODEL, BRISQUE_RANGES, live_path
from l3fbench.metrics.per_view import grey_levels, mean_over_views, require_side
from l3fbench.metrics.scene_statistics import Doubles, fit_products, halve, nearest_shape, normalise_contrast

# The 7 px window must fit into the half-size image; in a smaller one it sees mostly padding.
_SMALLEST_SIDE = 14


@cache
def _read_regressor(model: Path, ranges: Path) -> Callable[[Doubles], float]:
    """Read a LIBSVM model with a radial kernel, and return the function from features to a score."""
    _, lowest, highest = np.loadtxt(ranges, skiprows=2, unpack=True)
    header, _, body = model.read_text().partition("\nSV\n")
    settings = dict(line.split() for line in header.splitlines())
    lines = [line.split() for line in body.splitlines()]
    # LIBSVM leaves out the features that are zero.
    vectors = np.zeros((len(lines), len(lowest)))
    for vector, line in zip(vectors, lines, strict=True):
        for number, value in (entry.split(":") for entry in line[1:]):
            vector[int(number) - 1] = float(value)
    coefficients = np.array([float(line[0]) for line in lines])

    def predict(features: Doubles) -> float:
        scaled = 2 * (features - lowest) / (highest - lowest) - 1
        kernel = np.exp(-float(settings["gamma"]) * np.square(vectors - scaled).sum(axis=1))
        return float(coefficients @ kernel - float(settings["rho"]))

    return predict


def _scale_features(plane: Doubles) -> list[Doubles]:
    # The authors pad with zeros here, unlike in NIQE, and their model was trained that way.
    values, _ = normalise_contrast(plane, cv2.BORDER_CONSTANT)
    variance = np.array([cv2.norm(values, cv2.NORM_L2SQR) / values.size])
    magnitude = cv2.norm(values, cv2.NORM_L1) / values.size
    features = [nearest_shape(magnitude**2 / variance), variance]
    for fit in fit_products(values[None]):
        features += [fit.shape, fit.mean, fit.left_deviation**2, fit.right_deviation**2]
    return features


def _score_view(predict: Callable[[Doubles], float], view: Image) -> float:
    require_side(view, _SMALLEST_SIDE)
    plane = grey_levels(view)
    if np.ptp(plane) > 0:
        features = np.concatenate(_scale_features(plane) + _scale_features(halve(plane)))
        if np.isfinite(features).all():
            return predict(features)
    raise NoValueError("undefined on a flat image")


def brisque(comparison: Comparison) -> Score:
    predict = _read_regressor(live_path(BRISQUE_MODEL), live_path(BRISQUE_RANGES))
    return mean_over_views(partial(_score_view, predict), comparison.restored.views)
