"""NIQE (Mittal et al. 2013): how far the statistics of an image's blocks lie from pristine ones."""

from collections.abc import Iterable

import cv2
import numpy as np
from einops import rearrange, reduce
from scipy.io import loadmat

from l3fbench.lightfield import Image
from l3fbench.metrics.comparison import Comparison, NoValueError, Score, Subject
from l3fbench.metrics.live_parameters import NIQE_MODEL, live_path
from l3fbench.metrics.per_view import grey_levels, map_views, mean_score
from l3fbench.metrics.scene_statistics import Doubles, fit_asymmetric, fit_products, halve, normalise_contrast

# Mean (36,) and covariance (36, 36) of the features.
Gaussian = tuple[Doubles, Doubles]

_BLOCK = 96
_FEATURES = 36
# The paper keeps the blocks above this share of their image's greatest sharpness.
_SHARP = 0.75
_WANTED_BLOCKS = 2 * _FEATURES
_MIN_BLOCKS = 4
_TEXTURED = f"textured blocks of {_BLOCK}x{_BLOCK} px"


def _scale_features(values: Image, side: int) -> list[Doubles]:
    blocks = rearrange(values, "(i y) (j x) -> (i j) y x", y=side, x=side)
    fit = fit_asymmetric(blocks)
    features = [fit.shape, np.mean(fit.scales, axis=0)]
    for fit in fit_products(blocks):
        features += [fit.shape, fit.mean, *fit.scales]
    return features


def block_features(view: Image) -> tuple[Doubles, Doubles]:
    """Features (block, 36) and sharpness (block,) of a (y, x, RGB) view's whole blocks; NaN where flat."""
    height, width = (length - length % _BLOCK for length in view.shape[:2])
    if not height or not width:
        return np.empty((0, _FEATURES)), np.empty(0)
    plane = grey_levels(view[:height, :width])
    fine, deviation = normalise_contrast(plane, cv2.BORDER_REPLICATE)
    coarse, _ = normalise_contrast(halve(plane), cv2.BORDER_REPLICATE)
    features = np.transpose(_scale_features(fine, _BLOCK) + _scale_features(coarse, _BLOCK // 2))
    return features, reduce(deviation, "(i y) (j x) -> (i j)", "mean", y=_BLOCK, x=_BLOCK)


def _view_gaussian(view: Image) -> Gaussian:
    features, _ = block_features(view)
    if len(features) < 2:
        height, width = view.shape[:2]
        raise NoValueError(f"needs two blocks of {_BLOCK}x{_BLOCK} px, and the image has {height}x{width}")
    textured = features[np.isfinite(features).all(axis=1)]
    if len(textured) < 2:
        raise NoValueError("undefined on a flat image")
    return np.nanmean(features, axis=0), np.cov(textured, rowvar=False)


def _distance(first: Gaussian, second: Gaussian) -> float:
    difference = first[0] - second[0]
    inverse = np.linalg.pinv((first[1] + second[1]) / 2, _FEATURES * np.finfo(float).eps, hermitian=True)
    return float(np.sqrt(difference @ inverse @ difference))


def _score(restored: Subject, pristine: Gaussian) -> Score:
    gaussians = restored.derive("niqe", lambda: map_views(_view_gaussian, restored.views))
    return mean_score([_distance(pristine, gaussian) for gaussian in gaussians], restored.views)


def _shrunk_covariance(samples: Doubles) -> Doubles:
    """Covariance with the correlations shrunk by their estimated noise (Schaefer and Strimmer 2005)."""
    count = len(samples)
    standard = (samples - samples.mean(axis=0)) / samples.std(axis=0)
    correlation = standard.T @ standard / count
    uncertainty = ((standard**2).T @ standard**2 / count - correlation**2) / (count - 1)
    off_diagonal = ~np.eye(_FEATURES, dtype=bool)
    shrinkage = min(uncertainty[off_diagonal].sum() / (correlation[off_diagonal] ** 2).sum(), 1)
    return np.cov(samples, rowvar=False) * (1 - shrinkage * off_diagonal)


def fit_pristine(images: Iterable[Image]) -> Gaussian:
    """Fit NIQE's pristine model to (y, x, RGB) images in [0, 1], or raise `NoValueError`.

    A dataset has far fewer blocks than LIVE's 125 images, often too few to estimate a covariance. The sharp
    blocks are topped up to 72 with the next sharpest, and the covariance is shrunk towards its diagonal.
    """
    ranked: list[tuple[float, Doubles]] = []
    for image in images:
        features, sharpness = block_features(image)
        textured = np.flatnonzero(np.isfinite(features).all(axis=1))
        ranked += [(sharpness[block] / sharpness.max(), features[block]) for block in textured]
    ranked.sort(key=lambda block: -block[0])
    count = max(sum(share > _SHARP for share, _ in ranked), _WANTED_BLOCKS)
    samples = np.array([features for _, features in ranked[:count]])
    distinct = len(np.unique(samples, axis=0))
    if distinct < _MIN_BLOCKS or not np.ptp(samples, axis=0).all():
        raise NoValueError(
            f"needs at least {_MIN_BLOCKS} unlike {_TEXTURED} "
            f"in the training references, which have {distinct}"
        )
    return samples.mean(axis=0), _shrunk_covariance(samples)


def niqe(comparison: Comparison) -> Score:
    """Mean NIQE over the views, with LIVE's pristine model."""
    stored = loadmat(live_path(NIQE_MODEL))
    return _score(comparison.restored, (stored["mu_prisparam"].ravel(), stored["cov_prisparam"]))


def niqe_fit(comparison: Comparison) -> Score:
    """Mean NIQE over the views, with the pristine model fitted to the training references."""
    if comparison.pristine is None:
        raise NoValueError(f"needs training references with {_MIN_BLOCKS} {_TEXTURED}")
    return _score(comparison.restored, comparison.pristine)
