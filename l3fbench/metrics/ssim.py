"""SSIM (Wang et al. 2004) of views and EPIs, and MS-SSIM (2003): an 11 px Gaussian window of sigma 1.5."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from l3fbench.lightfield import BT601_WEIGHTS, Image, LightField
from l3fbench.metrics.comparison import Comparison, NoValueError, Score, Subject
from l3fbench.metrics.per_view import compare_views, require_side
from l3fbench.threads import threaded

RADIUS, SIGMA = 5, 1.5
_SIDE = 2 * RADIUS + 1
WINDOW = cv2.getGaussianKernel(_SIDE, SIGMA, cv2.CV_32F)
# The same window along three channels whose ends are repeated: row i weighs the channels for channel i.
_CHANNEL_WINDOW = np.array(
    [np.bincount(np.clip(np.arange(_SIDE) - RADIUS + i, 0, 2), WINDOW[:, 0]) for i in range(3)]
)
_C1, C2 = 0.01**2, 0.03**2
_SCALE_WEIGHTS = np.array([0.0448, 0.2856, 0.3001, 0.2363, 0.1333])
# Strips stay in the processor's cache and reuse one buffer, which more than halves the time.
_STRIP_LINES = 108
# EPIs taken at a time, so that their moments stay in the processor's cache.
_EPI_BATCH = 24

Blur = Callable[[Image, Image], None]


def _blur(image: Image, out: Image) -> None:
    cv2.sepFilter2D(image, -1, WINDOW, WINDOW, out, borderType=cv2.BORDER_REPLICATE)


def _blur_volume(image: Image, out: Image) -> None:
    _blur(np.asarray(cv2.transform(image, _CHANNEL_WINDOW)), out)


def _moments(image: Image, blur: Blur, mean_squared: Image, variance: Image) -> None:
    """Write the local squared mean and variance of `image` into the two buffers. `image` is overwritten."""
    blur(image, mean_squared)
    mean_squared *= mean_squared
    image *= image
    blur(image, variance)
    variance -= mean_squared


def _ssim_term(of_sum: Image, of_difference: Image, constant: float, scratch: Image) -> Image:
    """Compute (2ab + c) / (aa + bb + c) from (a + b)^2 and (a - b)^2, overwriting `of_sum`."""
    of_sum += np.float32(2 * constant)
    np.add(of_sum, of_difference, out=scratch)
    of_sum -= of_difference
    of_sum /= scratch
    return of_sum


def similarity_map(a: Image, b: Image, blur: Blur, c2: float, luminance: bool, buffer: Image) -> Image:
    """SSIM at each pixel, with or without its luminance term. `buffer` has room for five images.

    Moments of the sum and the difference need four blurs where the textbook's need five. They also keep
    float32 accurate: the rounding error of a bright image's variance cancels in the ratio.
    """
    scratch, sum_squared, sum_variance, difference_squared, difference_variance = buffer
    _moments(np.add(a, b, out=scratch), blur, sum_squared, sum_variance)
    _moments(np.subtract(a, b, out=scratch), blur, difference_squared, difference_variance)
    similarity = _ssim_term(sum_variance, difference_variance, c2, scratch)
    if luminance:
        similarity *= _ssim_term(sum_squared, difference_squared, _C1, scratch)
    return similarity


def _mean_similarity(
    a: Image, b: Image, c2: float, *, blur: Blur = _blur, border: int = RADIUS, luminance: bool = True
) -> float:
    height, width = a.shape[:2]
    buffer = np.empty((5, min(height, _STRIP_LINES + 2 * RADIUS), *a.shape[1:]), np.float32)
    total, count = 0.0, 0
    for top in range(border, height - border, _STRIP_LINES):
        bottom = min(top + _STRIP_LINES, height - border)
        first, last = max(top - RADIUS, 0), min(bottom + RADIUS, height)
        strip = similarity_map(a[first:last], b[first:last], blur, c2, luminance, buffer[:, : last - first])
        kept = strip[top - first : bottom - first, border : width - border]
        total += float(kept.sum())
        count += kept.size
    return total / count


def _c2(sample_covariance: bool, dimensions: int = 2) -> float:
    """Return SSIM's constant C2. Scaling it by (N - 1) / N is the same as using sample covariances."""
    return C2 * (1 - 1 / _SIDE**dimensions) if sample_covariance else C2


def ssim_planes(a: Image, b: Image, *, sample_covariance: bool = False) -> float:
    """Mean SSIM of two float32 (y, x[, channel]) images in [0, 1], where the window lies inside them.

    It equals scikit-image's `structural_similarity` with `gaussian_weights=True` and `data_range=1`.
    """
    require_side(a, _SIDE)
    return _mean_similarity(a, b, _c2(sample_covariance))


def _halve(plane: Image) -> Image:
    """Average 2x2 blocks. An odd last row or column is repeated, as in the authors' script."""
    even = np.pad(plane, [(0, length % 2) for length in plane.shape], mode="edge")
    return np.asarray(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def _ms_ssim_plane(a: Image, b: Image, c2: float) -> float:
    factors = []
    for _ in _SCALE_WEIGHTS[:-1]:
        factors.append(_mean_similarity(a, b, c2, luminance=False))
        a, b = _halve(a), _halve(b)
    factors.append(_mean_similarity(a, b, c2))
    # A negative factor has no real power, so such images score 0.
    return float(np.prod(np.maximum(factors, 0) ** _SCALE_WEIGHTS))


def ssim(comparison: Comparison) -> Score:
    """Mean SSIM of the views. As a volume it is MATLAB's: a 3-D window, repeated edges, and every pixel."""
    of_pair = partial(ssim_planes, sample_covariance=comparison.sample_covariance)
    if comparison.colour == "volume":
        c2 = _c2(comparison.sample_covariance, 3)
        of_pair = partial(_mean_similarity, c2=c2, blur=_blur_volume, border=0)
    if comparison.ssim_8_bits:
        fields = comparison.restored.views, comparison.require_reference().views
        restored, reference = (Subject(np.floor(each * np.float32(255)) / np.float32(255)) for each in fields)
        comparison = replace(comparison, restored=restored, reference=reference)
    return compare_views(of_pair, comparison)


def ms_ssim(comparison: Comparison) -> Score:
    """Mean MS-SSIM of each channel of each view. Views must be at least 176x176 px."""
    require_side(comparison.restored.views[0, 0], _SIDE << (len(_SCALE_WEIGHTS) - 1))
    of_plane = partial(_ms_ssim_plane, c2=_c2(comparison.sample_covariance))
    return compare_views(
        lambda a, b: float(np.mean([*map(of_plane, cv2.split(a), cv2.split(b))])), comparison
    )


def _lumas(views: LightField, vertical: bool) -> Image:
    """Return the (view, EPI, position) lumas of a row of views, or of a column if `vertical`."""
    lumas = (cv2.transform(view, BT601_WEIGHTS[None]) for view in views)
    return np.array(list(map(cv2.transpose, lumas) if vertical else lumas))


def _line_ssim(a: Image, b: Image) -> float:
    """Mean SSIM of two (view, EPI, position) stacks. The window is mirrored at the outermost views."""
    views, count, length = a.shape
    across_views = gaussian_filter1d(np.eye(views, dtype=np.float32), SIGMA, axis=0, radius=RADIUS)

    def blur(stack: Image, out: Image) -> None:
        mixed = across_views @ stack.reshape(views, -1)
        cv2.filter2D(mixed.reshape(-1, length), -1, WINDOW.T, out.reshape(-1, length))

    total = 0.0
    for start in range(0, count, _EPI_BATCH):
        x, y = (stack[:, start : start + _EPI_BATCH] for stack in (a, b))
        similarity = similarity_map(x, y, blur, C2, True, np.empty((5, *x.shape), np.float32))
        total += cv2.sumElems(similarity.reshape(-1, length)[:, RADIUS:-RADIUS])[0]
    return total / (views * count * (length - 2 * RADIUS))


def _direction_ssim(a: LightField, b: LightField, vertical: bool) -> float:
    if a.shape[2 if vertical else 3] < _SIDE:
        raise NoValueError(f"the image is smaller than SSIM's window of {_SIDE} px")
    lines = zip(a.swapaxes(0, int(vertical)), b.swapaxes(0, int(vertical)), strict=True)
    scores = threaded(lambda pair: _line_ssim(*(_lumas(views, vertical) for views in pair)), lines)
    return float(np.mean(list(scores)))


def mean_epi_ssim(restored: LightField, reference: LightField) -> float:
    """Luma SSIM, averaged over each direction's epipolar-plane images (EPIs) and then the directions."""
    directions = [vertical for vertical in (False, True) if restored.shape[1 - vertical] > 1]
    return float(np.mean([_direction_ssim(restored, reference, vertical) for vertical in directions]))
