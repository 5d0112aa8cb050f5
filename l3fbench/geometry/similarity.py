"""Whether two images show the same scene, whatever their brightness, tone curve and noise.

An image is reduced to its `structure` or to a coarser `sketch`, and `similarity` correlates two of those.
Each caller has its own threshold; tests/curation/test_margins.py measures how far real data stays from them.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.lightfield import Image, grey, to_float

Key = TypeVar("Key")

# Shifts of up to this many pixels of a view, or this share of its long side, are searched.
_MAX_SHIFT_PIXELS, _MAX_SHIFT_SHARE = 12, 0.02
# A sketch this coarse shows through any noise, and through a shift of a few percent.
COARSE_SIDE = 16
# A search compares only this many images in full, which keeps large datasets linear.
_SHORTLIST = 32


@dataclass(frozen=True)
class Match:
    # Normalised correlation: 1 for the same image, near 0 for unrelated ones.
    score: float
    # From the first thumbnail to the second, in their pixels.
    dx: float = 0.0
    dy: float = 0.0

    def in_view_pixels(self, thumbnail: Image, size: tuple[int, int]) -> "Match":
        height, width = thumbnail.shape[:2]
        return Match(self.score, self.dx * size[1] / width, self.dy * size[0] / height)


@dataclass(frozen=True)
class Band:
    """A band-pass filter with local contrast normalisation. The first three are Gaussians, in pixels."""

    fine: float = 0.8
    coarse: float = 3.0
    contrast: float = 4.0
    # This share of the mean energy is added everywhere, so that flat areas are not amplified without bound.
    floor: float = 0.5


# Between pixel noise and lighting.
DETAIL = Band()


def shrink(image: Image, long_side: int) -> Image:
    scale = min(1.0, long_side / max(image.shape[:2]))
    height, width = (max(1, round(side * scale)) for side in image.shape[:2])
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.float32)


def gaussian_blur(plane: Image, sigma: float) -> Image:
    return np.asarray(cv2.GaussianBlur(plane, (0, 0), sigma, borderType=cv2.BORDER_REFLECT), np.float32)


def detail(plane: Image, band: Band = DETAIL) -> Image:
    """Band-pass a grey (y, x) image by a difference of Gaussians."""
    return gaussian_blur(plane, band.fine) - gaussian_blur(plane, band.coarse)


def contrast_weights(thumbnail: Image, band: Band = DETAIL) -> Image:
    """The factors that even out the local contrast of a thumbnail's `detail`; zeros if it is flat."""
    energy = detail(thumbnail, band) ** 2
    if energy.mean() <= (1e-5 * thumbnail.mean()) ** 2:
        return np.zeros_like(energy)
    return 1 / np.sqrt(gaussian_blur(energy, band.contrast) + band.floor * energy.mean())


def structure(thumbnail: Image, band: Band = DETAIL) -> Image:
    """Band-pass a grey image and normalise its local contrast, so that no single lamp decides a match."""
    return detail(thumbnail, band) * contrast_weights(thumbnail, band)


def rank_transform(plane: Image) -> Image:
    """Each value's rank from 0 to 1, which no rising tone curve changes. Ties share their mean rank."""
    # Rounding keeps a flat image flat.
    _, places, counts = np.unique(plane.round(5), return_inverse=True, return_counts=True)
    return ((counts.cumsum() - counts / 2) / plane.size)[places].reshape(plane.shape).astype(np.float32)


def square_thumbnail(image: NDArray[Any], side: int) -> Image:
    """A grey or RGB image of any stored type as `side` x `side` floats. Shrinking averages its noise away."""
    return np.asarray(cv2.resize(to_float(image), (side, side), interpolation=cv2.INTER_AREA), np.float32)


def sketch(image: NDArray[Any], side: int = COARSE_SIDE) -> Image:
    """The `structure` of a grey or RGB image's ranks at `side` x `side`, whatever the image's size."""
    small = square_thumbnail(image, side)
    return structure(rank_transform(small if small.ndim == 2 else grey(small)))


def chance_score(thumbnail: Image) -> float:
    """Return a `similarity` that unrelated images of this size do not reach."""
    return min(0.75, math.tanh(20 / math.sqrt(thumbnail.size)))


def cross_correlation(first: Image, second: Image, limit: tuple[int, int]) -> NDArray[np.float32]:
    """Sum the products of two images at each shift of up to `limit` (y, x), with no shift in the middle."""
    padded = np.pad(second, [(limit[0],) * 2, (limit[1],) * 2])
    return np.asarray(cv2.matchTemplate(padded, first, cv2.TM_CCORR), np.float32)


def _vertex(line: NDArray[np.float32], index: int) -> tuple[float, float]:
    """Offset and added height of the parabola's top through the three samples around a peak."""
    if not 0 < index < len(line) - 1:
        return 0.0, 0.0
    before, peak, after = map(float, line[index - 1 : index + 2])
    offset = (after - before) / (2 * max(2 * peak - before - after, 1e-9))
    return offset, (after - before) * offset / 4


def similarity(first: Image, second: Image, view_size: tuple[int, int] | None = None) -> Match:
    """The normalised correlation of two `structure`s or `sketch`es of one shape; 0 if either is flat.

    Given the (height, width) of the views that they were made from, it is the best over small shifts.
    """
    if first.shape != second.shape or not (first.any() and second.any()):
        return Match(0.0)
    if view_size is None:
        return Match(float(np.vdot(first, second) / np.linalg.norm(first) / np.linalg.norm(second)))
    pixels = max(_MAX_SHIFT_PIXELS, _MAX_SHIFT_SHARE * max(view_size)) * max(first.shape) / max(view_size)
    # A small overlap would match by chance.
    limit_y, limit_x = limit = tuple(min(math.ceil(pixels), side // 6) for side in first.shape)
    whole = np.ones_like(first)
    first_energies = cross_correlation(first * first, whole, limit)
    energies = first_energies * cross_correlation(whole, second * second, limit)
    scores = cross_correlation(first, second, limit) / np.sqrt(np.maximum(energies, 1e-6))
    y, x = map(int, np.unravel_index(scores.argmax(), scores.shape))
    (dx, gain_x), (dy, gain_y) = _vertex(scores[y], x), _vertex(scores[:, x], y)
    return Match(min(1.0, float(scores[y, x]) + gain_x + gain_y), x + dx - limit_x, y + dy - limit_y)


def apply_shift(plane: Image, found: Match) -> Image:
    """Shift a plane of the first of two matched images into the frame of the second."""
    shift, size = np.array([[1, 0, found.dx], [0, 1, found.dy]]), plane.shape[::-1]
    moved = cv2.warpAffine(plane, shift, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(moved, np.float32)


def unit_vector(plane: Image) -> NDArray[np.float32]:
    """Flatten a plane and scale it to length 1. The dot product of two such vectors is their `similarity`."""
    return np.asarray(plane.ravel() / (np.linalg.norm(plane) or 1), np.float32)


class Gallery(Generic[Key]):
    """Grey thumbnails to search among, each with a key. They take about 50 kB each."""

    def __init__(self, thumbnails: Iterable[tuple[Key, Image]]) -> None:
        self._entries = [(key, structure(each), unit_vector(sketch(each))) for key, each in thumbnails]
        self._sketches = np.reshape([vector for _, _, vector in self._entries], (-1, COARSE_SIDE**2))

    def search(
        self, thumbnail: Image, view_size: tuple[int, int], *, least: float = -1
    ) -> Iterator[tuple[float, Key]]:
        """Yield (`similarity`, key) for the entries with the most similar sketches, down to `least`."""
        ratings = self._sketches @ unit_vector(sketch(thumbnail))
        shortlist = np.argsort(-ratings, kind="stable")[:_SHORTLIST]
        nearest = [index for index in shortlist if ratings[index] >= least]
        if not nearest:
            return
        wanted = structure(thumbnail)
        for key, candidate, _ in (self._entries[index] for index in nearest):
            # A resized copy is compared at the smaller of the two sizes.
            small, large = sorted((wanted, candidate), key=np.size)
            resized = cv2.resize(large, small.shape[::-1], interpolation=cv2.INTER_AREA)
            yield similarity(small, np.asarray(resized, np.float32), view_size).score, key
