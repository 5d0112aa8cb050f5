"""The robust average of a view with others of its row or column, warped onto it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from l3fbench.geometry.warping import ImageArray, Step, occlusion_mask, sample_view
from l3fbench.methods.classical.lfmerge.offsets import (
    Offset,
    offset_positions,
    offset_terms,
    position_weights,
)

_BRIGHTNESS_BINS = 6
# Multiplies the mismatch of points that the disparity marks as occluded. They are not excluded, because the
# disparity has false occlusions in regions of pure noise.
_OCCLUSION_PENALTY = 6
# Views are averaged in strips, of which a whole line of views stays in the processor's cache.
_STRIP_PIXELS, _LEAST_LINES = 50_000, 16
# The pixels at which the blur of the warps is measured.
_COARSE = np.s_[::4, ::4]
# The kernel that undoes one square pixel of blur. With it, a linear warp is about as sharp as a cubic one.
_SHARPEN = 0.7 * np.array([-1, 2, -1])
# More even than the luma's weights, so that the guide has less noise.
_GREY = np.array([[0.3, 0.42, 0.28]], np.float32)
_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


@dataclass(frozen=True)
class NoiseCurve:
    """A table of the power at 256 even brightnesses, which is ten times as quick to read as `np.interp`."""

    darkest: float
    span: float
    levels: NDArray[np.float32]

    @classmethod
    def of(cls, light: ImageArray, power: ImageArray) -> "NoiseCurve":
        """Bin pixels by `light`, and join each bin's mean brightness and lower quartile of `power`.

        The lower quartile is used because occlusion can inflate all the higher values.
        """
        edges = np.quantile(light, np.linspace(0, 1, _BRIGHTNESS_BINS + 1))
        bins = [inside for low, high in pairwise(edges) if (inside := (light >= low) & (light <= high)).any()]
        brightnesses = [float(light[inside].mean()) for inside in bins]
        quartiles = [np.quantile(power[inside], 0.25) for inside in bins]
        darkest, span = brightnesses[0], max(brightnesses[-1] - brightnesses[0], 1e-12)
        levels = np.interp(darkest + np.linspace(0, span, 256), brightnesses, quartiles)
        return cls(darkest, span, levels.astype(np.float32))

    def at(self, light: ImageArray) -> ImageArray:
        places = (light - self.darkest).clip(0, self.span)
        return cv2.LUT(cv2.convertScaleAbs(places, alpha=255 / self.span), self.levels)


@dataclass(frozen=True)
class View:
    """A view scaled to the central view's brightness, with its disparity and its offset."""

    image: ImageArray
    disparity: ImageArray
    offset: Offset
    # Per pixel, the effective number of views averaged, in units of the central view's quality.
    worth: ImageArray | float
    # The variance, in square pixels along y and x, of the blur that warps have left at the `_COARSE` pixels.
    blur: ImageArray | float = 0.0


def sharpen(view: View) -> View:
    """Undo the blur of linear warps. Doing so once, after averaging, is much quicker than cubic warps."""
    image = view.image.copy()
    for axis, variance in enumerate(np.asarray(view.blur)):
        taps = np.expand_dims(_SHARPEN, 1 - axis)
        curvature = cv2.filter2D(view.image, -1, taps, borderType=cv2.BORDER_REPLICATE)
        cv2.accumulateProduct(curvature, cv2.merge([cv2.resize(variance, image.shape[1::-1])] * 3), image)
    return replace(view, image=image, blur=0.0)


def _guide(image: ImageArray) -> ImageArray:
    grey = cv2.transform(image, _GREY)
    # Within the range of its neighbours: a hot pixel would otherwise match no other view, and so survive.
    least, most = (
        each(grey, _NEIGHBOURS, borderType=cv2.BORDER_REFLECT_101) for each in (cv2.erode, cv2.dilate)
    )
    return cv2.blur(np.minimum(np.maximum(grey, least), most), (3, 3))


def _mismatch(warped: ImageArray, guide: ImageArray) -> ImageArray:
    difference: ImageArray = cv2.extractChannel(warped, 3)
    difference -= guide
    difference *= difference
    return cv2.blur(difference, (3, 3))


class Line:
    """The views of one column (`axis` 0) or row (`axis` 1), by their place in it.

    The noise is measured on the difference between the two views of `probe`.
    """

    def __init__(self, views: Mapping[int, View], axis: int, probe: tuple[int, int]) -> None:
        self.views, self.axis = views, axis
        self.worths = {place: np.float32(np.mean(view.worth)) for place, view in views.items()}
        self.guides = {place: _guide(view.image) for place, view in views.items()}
        self.size = self.guides[probe[0]].shape
        # One warp moves an image and its guide, and OpenCV warps four channels faster than three.
        self.guided = dict(zip(views, np.empty((len(views), *self.size, 4), np.float32), strict=True))
        for place, guided in self.guided.items():
            cv2.cvtColor(views[place].image, cv2.COLOR_RGB2RGBA, guided)
            cv2.insertChannel(self.guides[place], guided, 3)
        at = offset_positions(offset_terms(views[probe[0]].disparity), self._position_weights(*probe))
        sample = _mismatch(sample_view(self.guided[probe[1]], at, cv2.INTER_LINEAR), self.guides[probe[0]])
        self.noise = NoiseCurve.of(self._light(probe[0])[::3, ::3], sample[::3, ::3])
        self.probed_worth = self.worths[probe[0]]

    def _step(self, target: int, source: int) -> Step:
        return (source - target) * (1 - self.axis), (source - target) * self.axis

    def _position_weights(self, target: int, source: int) -> NDArray[np.float32]:
        offset = self.views[source].offset - self.views[target].offset
        return position_weights(self._step(target, source), offset)

    def _light(self, place: int) -> ImageArray:
        return cv2.blur(self.guides[place], (7, 7))

    def _add_strip(
        self, target: int, sources: Sequence[int], lines: slice, strictness: ImageArray, merged: View
    ) -> None:
        """Fill `lines` of the image of `merged`, and add the sources' weights to its worth."""
        terms, mass = offset_terms(merged.disparity, (lines,)), np.asarray(merged.worth)[lines]
        total = self.guided[target][lines] * cv2.merge([mass] * 4)
        for source in sources:
            at = offset_positions(terms, self._position_weights(target, source))
            warped = sample_view(self.guided[source], at, cv2.INTER_LINEAR)
            excess = _mismatch(warped, self.guides[target][lines])
            excess *= strictness[lines]
            unseen = occlusion_mask(terms[0], self.views[source].disparity, self._step(target, source), at)
            np.multiply(excess, _OCCLUSION_PENALTY, out=excess, where=unseen)
            excess *= excess
            excess += 1
            weight = np.divide(self.worths[source], excess, out=excess)
            cv2.accumulateProduct(warped, cv2.merge([weight] * 4), total)
            mass += weight
        np.divide(cv2.cvtColor(total, cv2.COLOR_RGBA2RGB), cv2.merge([mass] * 3), out=merged.image[lines])

    def _with_blur(self, target: int, sources: Sequence[int], merged: View) -> View:
        """Add the warps' blur to `merged`. A linear warp by f of a pixel blurs with variance f (1 - f)."""
        weights = np.array([self._position_weights(target, source) for source in sources])
        fractions = offset_positions(offset_terms(merged.disparity, _COARSE), weights)
        fractions -= np.floor(fractions)
        own_worth = np.broadcast_to(np.float32(self.views[target].worth), self.size)
        share = 1 - own_worth[_COARSE] / np.asarray(merged.worth)[_COARSE]
        return replace(merged, blur=merged.blur + (fractions * (1 - fractions)).mean(axis=0) * share)

    def average(self, sources: Mapping[int, Sequence[int]], tolerance: float) -> dict[int, View]:
        """Average the view at each key of `sources` with the views that it lists, and return them by place.

        A view gets half the weight where its guide differs by `tolerance` times the noise.
        """
        images = np.empty((len(sources), *self.size, 3), np.float32)
        merged, strictness = {}, {}
        for target, image in zip(sources, images, strict=True):
            own = self.views[target]
            merged[target] = replace(own, image=image, worth=np.full(self.size, own.worth, np.float32))
            # Noise depends on brightness, and is larger where an earlier pass found few views to merge.
            noise = self.noise.at(self._light(target))
            noise *= tolerance**2 / 2 * (1 + self.probed_worth / own.worth)
            strictness[target] = 1 / (noise + np.float32(1e-12))
        strip = max(_LEAST_LINES, _STRIP_PIXELS // self.size[1])
        for top in range(0, self.size[0], strip):
            for target, view in merged.items():
                self._add_strip(target, sources[target], slice(top, top + strip), strictness[target], view)
        return {target: self._with_blur(target, sources[target], view) for target, view in merged.items()}
