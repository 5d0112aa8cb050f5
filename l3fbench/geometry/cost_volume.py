"""Cost volumes, (label, y, x): the mismatch between views at each candidate disparity (label)."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from math import floor, gcd

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.warping import ImageArray, Step
from l3fbench.threads import threaded

Volume = ImageArray
Labels = NDArray[np.float64]
# Takes a shift of up to half a pixel, and returns the taps of the filter that makes it.
Kernel = Callable[[float], NDArray[np.float64]]

# An arm is a line of views from the centre. Beside a straight occluding edge, 3 of 8 are unoccluded.
_BEST_SHARE = 3 / 8
# Labels that share one set of shifted views. More would save little time and cost memory.
_GROUP = 8


def texture(luma: ImageArray, sigma: float, ceiling: float) -> ImageArray:
    """The detail of `luma` that is finer than `sigma` px, compressed to an amplitude of about `ceiling`.

    Gloss makes smooth shading change from view to view, which on a plain surface reads as a false disparity.
    Fine detail stays put, and the compression stops a strong edge from outvoting the faint detail beside it.
    """
    detail = luma - cv2.GaussianBlur(luma, (0, 0), sigma)
    return detail / np.sqrt(1 + cv2.GaussianBlur(detail * detail, (7, 7), 1.5) / ceiling**2)


@lru_cache
def sinc_taps(fraction: float, blur: float = 0) -> NDArray[np.float64]:
    """A Fourier phase shift, cut to a few taps by Lanczos's window, and a Gaussian of sigma `blur`."""
    distances = np.arange(-3, 4) - fraction
    taps = np.sinc(distances) * np.sinc(distances / 3.5) if fraction else np.ones(1)
    return np.convolve(taps / taps.sum(), cv2.getGaussianKernel(2 * round(2 * blur) + 1, blur)[:, 0])


@lru_cache
def _gaussian_taps(fraction: float, sigma: float) -> NDArray[np.float64]:
    """Blurs while it shifts, and leaves the same noise at every fraction, so noise favours no label."""
    radius = int(3.5 * sigma + 1)
    taps = np.exp(-0.5 * ((np.arange(-radius, radius + 1) - fraction) / sigma) ** 2)
    return taps / taps.sum()


def _shift_fraction(view: ImageArray, step: Step, label: float, kernel: Kernel) -> ImageArray:
    """`view` moved by the part of `label * step` that is not whole pixels."""
    along_y, along_x = (kernel(-label * each - floor(0.5 - label * each)) for each in step)
    if min(len(along_y), len(along_x)) == 1:
        return cv2.filter2D(view, -1, np.outer(along_y, along_x), borderType=cv2.BORDER_REFLECT)
    return cv2.sepFilter2D(view, -1, along_x, along_y, borderType=cv2.BORDER_REFLECT)


def _shift_whole(image: ImageArray, step: Step, labels: Labels) -> list[ImageArray]:
    """For each label, `image` moved by the whole pixels of `label * step`. They share one buffer."""
    shifts = [(floor(0.5 - label * step[0]), floor(0.5 - label * step[1])) for label in labels.tolist()]
    rim_y, rim_x = (max(map(abs, along)) for along in zip(*shifts, strict=True))
    padded = cv2.copyMakeBorder(image, rim_y, rim_y, rim_x, rim_x, cv2.BORDER_REFLECT)
    height, width = image.shape[:2]
    return [padded[rim_y + y : rim_y + y + height, rim_x + x : rim_x + x + width] for y, x in shifts]


def _sweep(labels: Labels, size: tuple[int, ...], costs: Callable[[Labels], Volume]) -> Volume:
    """Labels a whole number apart need the same fractional shifts, so they are computed together."""
    volume = np.empty((len(labels), *size), np.float32)

    def fill(members: NDArray[np.intp]) -> None:
        volume[members] = costs(labels[members])

    groups = [np.flatnonzero(labels % 1 == fraction) for fraction in np.unique(labels % 1)]
    parts = [part for group in groups for part in np.array_split(group, -(-len(group) // _GROUP))]
    list(threaded(fill, parts))
    return volume


def spread_volume(lumas: Mapping[Step, ImageArray], labels: Labels, blur: float) -> Volume:
    """Return the variance over all views as the cost. It is robust to noise, but ignores occlusion."""
    kernel = partial(_gaussian_taps, sigma=blur)
    origin = _shift_fraction(lumas[0, 0], (0, 0), 0, kernel)

    def costs(group: Labels) -> Volume:
        sums, squares = np.zeros((2, len(group), *origin.shape), np.float32)
        for step, luma in lumas.items():
            shifted = _shift_fraction(luma, step, group[0], kernel)
            for index, moved in enumerate(_shift_whole(shifted, step, group)):
                # Sums about the central view keep float32 from cancelling.
                difference = cv2.subtract(moved, origin)
                cv2.accumulate(difference, sums[index])
                cv2.accumulateSquare(difference, squares[index])
        return squares / len(lumas) - (sums / len(lumas)) ** 2

    return _sweep(labels, origin.shape, costs)


def distance_volume(lumas: Mapping[Step, ImageArray], labels: Labels) -> Volume:
    """Jeon et al.'s cost: half luma distance and half gradient distance to the central view, over all views.

    The gradients along y and x are weighted by how far the view lies in each direction.
    """
    central = lumas[0, 0]
    outer = [step for step in lumas if step != (0, 0)]

    def costs(group: Labels) -> Volume:
        total = np.zeros((len(group), *central.shape), np.float32)
        for step in outer:
            shifted = _shift_fraction(lumas[step], step, group[0], sinc_taps)
            down, right = np.abs(step) / np.abs(step).sum()
            for cost, moved in zip(total, _shift_whole(shifted, step, group), strict=True):
                cv2.accumulate(cv2.absdiff(moved, central), cost)
                # The difference's gradient is the gradients' difference.
                change = cv2.subtract(moved, central)
                if down:
                    cv2.scaleAdd(cv2.absdiff(change[2:], change[:-2]), down / 2, cost[1:-1], cost[1:-1])
                if right:
                    inner = cost[:, 1:-1]
                    cv2.scaleAdd(cv2.absdiff(change[:, 2:], change[:, :-2]), right / 2, inner, inner)
        return total / (2 * len(outer))

    return _sweep(labels, central.shape, costs)


def least_mismatch(central: ImageArray, other: ImageArray, step: Step, labels: Labels) -> ImageArray:
    """The mean squared difference of each 7x7 patch to its best match in the view `step` away."""
    least = np.full(central.shape, np.inf, np.float32)
    for fraction in np.unique(labels % 1):
        shifted = _shift_fraction(other, step, fraction, sinc_taps)
        for moved in _shift_whole(shifted, step, labels[labels % 1 == fraction]):
            np.minimum(least, cv2.sqrBoxFilter(cv2.subtract(moved, central), cv2.CV_32F, (7, 7)), out=least)
    return least


def view_arms(steps: Iterable[Step]) -> list[list[Step]]:
    """The views on the row, the column and the diagonals through the centre, in a list for each direction."""
    arms: dict[Step, list[Step]] = {}
    for row, column in steps:
        length = gcd(row, column)
        if length and max(abs(row), abs(column)) == length:
            arms.setdefault((row // length, column // length), []).append((row, column))
    return list(arms.values())


def arm_volume(views: Mapping[Step, list[ImageArray]], labels: Labels, blur: float) -> Volume:
    """The distance to the central view, summed over each view's planes, along the arms that agree best.

    An occluder hides a point from the views on one side of the centre, so the other arms still match.
    """
    kernel, arms = partial(sinc_taps, blur=blur), view_arms(views)
    centrals = [_shift_fraction(plane, (0, 0), 0, kernel) for plane in views[0, 0]]
    size = centrals[0].shape

    def costs(group: Labels) -> Volume:
        best = np.full((len(group), max(1, int(len(arms) * _BEST_SHARE)), *size), np.inf, np.float32)
        # All arms use the same buffer, since fresh memory is slow.
        totals = np.empty((len(group), *size), np.float32)
        for steps in arms:
            totals.fill(0)
            for step in steps:
                for plane, central in zip(views[step], centrals, strict=True):
                    shifted = _shift_fraction(plane, step, group[0], kernel)
                    for moved, total in zip(_shift_whole(shifted, step, group), totals, strict=True):
                        cv2.accumulate(cv2.absdiff(moved, central), total)
            for ranked, cost in zip(best, totals, strict=True):
                cost /= len(steps)
                # An insertion into the sorted costs, from the worst to the best.
                for rank in range(len(ranked) - 1, 0, -1):
                    np.minimum(ranked[rank], cost, out=ranked[rank])
                    np.maximum(ranked[rank], ranked[rank - 1], out=ranked[rank])
                np.minimum(ranked[0], cost, out=ranked[0])
        return best.mean(axis=1)

    return _sweep(labels, size, costs)
