"""Estimate and remove the noise that remains after merging, in the DCT of overlapping patches."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.fft import dct

from l3fbench.geometry.warping import ImageArray, sample_view, view_steps
from l3fbench.lightfield import OPPONENT, centre_view, grid_of
from l3fbench.methods.classical.lfmerge.averaging import NoiseCurve, View
from l3fbench.methods.classical.lfmerge.offsets import offset_positions, offset_terms, position_weights
from l3fbench.methods.classical.lfmerge.views import DarkField

# (patch column, x frequency, patch row, y frequency).
Coefficients = ImageArray
# Shaped (1, x frequency, 1, y frequency), to broadcast against the coefficients.
Spectrum = NDArray[np.float32]
# Squared coefficients as (patch column, patch row, x frequency, y frequency).
Power = NDArray[np.float32]


@dataclass(frozen=True)
class PatchTransform:
    """Patches of `side` px every `stride` px, which divides `side`. One axis is done at a time."""

    side: int
    stride: int
    # How far the patches are moved up and to the left, less than `stride`.
    shift: int = 0

    @cached_property
    def _basis(self) -> NDArray[np.float32]:
        return dct(np.eye(self.side, dtype=np.float32), axis=0, norm="ortho")

    def _pad(self, plane: ImageArray) -> ImageArray:
        rim = self.side - self.stride
        below, right = (rim + -(length + self.shift) % self.stride for length in plane.shape)
        return cv2.copyMakeBorder(plane, rim + self.shift, below, rim + self.shift, right, cv2.BORDER_REFLECT)

    def forward(self, plane: ImageArray) -> Coefficients:
        def down_columns(lines: ImageArray) -> ImageArray:
            windows = sliding_window_view(lines, self.side, axis=0)[:: self.stride]
            return (self._basis @ windows.swapaxes(1, 2)).reshape(-1, lines.shape[1])

        coefficients = down_columns(cv2.transpose(down_columns(self._pad(plane))))
        return coefficients.reshape(len(coefficients) // self.side, self.side, -1, self.side)

    def of_patches(self, plane: ImageArray, chosen: NDArray[np.bool_]) -> ImageArray:
        """Transform the patches in a (patch column, patch row) mask, to (patch, x frequency, y frequency)."""
        windows = sliding_window_view(self._pad(plane), (self.side,) * 2)[:: self.stride, :: self.stride]
        patches = windows.swapaxes(0, 1)[chosen]
        return (self._basis @ patches @ self._basis.T).swapaxes(1, 2)

    def inverse(self, coefficients: Coefficients, size: tuple[int, ...]) -> ImageArray:
        """Reconstruct a plane of `size` as the centre-weighted mean of the overlapping patches."""
        overlap = self.side // self.stride
        window = np.sin(np.pi * (np.arange(self.side, dtype=np.float32) + 0.5) / self.side)
        window = window.reshape(overlap, self.stride, 1)
        segments = self._basis.T.reshape(overlap, self.stride, self.side) * (window / window.sum(axis=0))
        # A strip of `stride` lines is the last segment of the first patch that covers it, and so on.
        synthesis = np.hstack(list(segments[::-1]))

        def down_columns(lines: ImageArray) -> ImageArray:
            windows = sliding_window_view(lines, overlap * self.side, axis=0)[:: self.side]
            return (synthesis @ windows.swapaxes(1, 2)).reshape(-1, lines.shape[1])

        lines = coefficients.reshape(len(coefficients) * self.side, -1)
        plane = down_columns(cv2.transpose(down_columns(lines)))[self.shift :, self.shift :]
        return plane[: size[0], : size[1]]

    def patch_means(self, plane: ImageArray) -> Coefficients:
        """Each patch's mean, shaped to broadcast against the coefficients."""
        means = cv2.blur(self._pad(plane), (self.side, self.side), anchor=(0, 0))
        last = 1 - self.side
        return means[: last : self.stride, : last : self.stride].T[:, None, :, None]


# Patches that straddle those of the first pass denoise as well as four times as many would.
_FIRST, _SECOND = PatchTransform(8, 4), PatchTransform(8, 4, shift=2)
# In standard deviations of the noise. BM3D has 2.7.
_THRESHOLD = 2.5
_FLAT_SHARE = 0.3
_TINY = np.float32(1e-14)


@dataclass(frozen=True)
class ChannelNoise:
    """One opponent channel's noise variance: (own / views merged + shared) * level at that brightness."""

    # Merging averages away a view's own noise, but not what demosaicing and JPEG spread over all views.
    own: Spectrum
    shared: Spectrum
    curve: NoiseCurve

    def variance(self, light: Coefficients, inverse_count: Coefficients, factor: float) -> Coefficients:
        """`factor` times each coefficient's variance, given each patch's brightness and 1 / views merged."""
        level = self.curve.at(light[:, 0, :, 0]) * np.float32(factor)
        amounts = cv2.merge([level * inverse_count[:, 0, :, 0], level])[:, None]
        variance = amounts @ np.concatenate([self.own, self.shared], axis=2)
        variance[:, 0, :, 0] = 0  # a patch's mean is kept
        return variance


def _opponent(image: ImageArray) -> list[ImageArray]:
    return list(cv2.split(cv2.transform(image, OPPONENT)))


def _difference_power(field: DarkField, central: View, distance: int) -> list[Power]:
    """For each opponent channel, half the power of the central view's difference to those `distance` away.

    Occlusion and wrong disparity only add to it, so each patch is taken from the view that matches best.
    """
    terms, differences = offset_terms(central.disparity), []
    for step, index in view_steps(grid_of(field.views)).items():
        if sorted(map(abs, step)) == [0, distance]:
            at = offset_positions(terms, position_weights(step, field.offsets[index] - central.offset))
            view = field.views[index] / field.brightness[index]
            # Unmoved too: views share noise pixel for pixel, and in plain areas a shift would hide that.
            for other in sample_view(view, at, cv2.INTER_LANCZOS4), view:
                differences.append(_opponent((other - centre_view(field.views)) * np.float32(0.5**0.5)))
    # Compare neighbourhoods: a patch's own power would favour patches whose noise happens to be low.
    energies = (_FIRST.patch_means(y * y + u * u + v * v)[:, 0, :, 0] for y, u, v in differences)
    best = np.argmin([cv2.blur(energy, (3, 3)) for energy in energies], axis=0)
    powers = np.empty((3, *best.shape, _FIRST.side, _FIRST.side), np.float32)
    for candidate, planes in enumerate(differences):
        chosen = best == candidate
        for power, plane in zip(powers, planes, strict=True):
            power[chosen] = _FIRST.of_patches(plane, chosen) ** 2
    return list(powers)


def _channel_noise(near: Power, far: Power, merged: Power, light: ImageArray, count: float) -> ChannelNoise:
    """Fit the noise model to the power of the differences to near and far views, and of the merged view."""
    energy = far.mean(axis=(2, 3)) + _TINY
    curve = NoiseCurve.of(light, energy)
    level = curve.at(light)

    # Patches far under the level are clipped, and those far over it are mismatched.
    log_deviation = np.abs(np.log(energy / level))
    typical = log_deviation <= max(np.log(2), log_deviation.min())
    activity = cv2.blur((merged.sum(axis=(2, 3)) - merged[..., 0, 0]) / level, (5, 5))
    flat = typical & (activity <= np.quantile(activity[typical], _FLAT_SHARE))
    adjacent, own, left = (
        (power[flat] / level[flat][:, None, None]).mean(axis=0)[None, :, None, :]
        for power in (near, far, merged)
    )
    # What is left in flat patches may also be faint texture. It counts as noise only as far as adjacent
    # views are more alike than distant ones, which independent noise never is.
    correlation = np.clip(1 - float(adjacent.sum() / (own.sum() + _TINY)), 0, 0.8)
    shared = np.clip(1.5 * (left - own / count), 0, own * np.float32(4 * correlation**2 / (1 - correlation)))
    return ChannelNoise(own, shared, curve)


def measure_noise(field: DarkField, merged: View) -> list[ChannelNoise]:
    """The noise of each opponent channel. `merged` is the central view after merging."""
    distances = 1, min(3, max(grid_of(field.views)) // 2)
    near, far = (_difference_power(field, merged, distance) for distance in distances)
    planes = _opponent(merged.image)
    light, count = _FIRST.patch_means(planes[0])[:, 0, :, 0], float(np.median(merged.worth))
    left = (_FIRST.forward(plane).swapaxes(1, 2) ** 2 for plane in planes)
    return [_channel_noise(*powers, light, count) for powers in zip(near, far, left, strict=True)]


def denoise(view: View, noise: list[ChannelNoise], strength: float) -> ImageArray:
    """Denoise a merged view: hard-threshold its DCT patches, then use the result to guide a Wiener filter."""
    planes = _opponent(view.image)
    inverse_count = 1 / np.asarray(view.worth, np.float32)
    first, second = (
        (transform.patch_means(planes[0]), transform.patch_means(inverse_count))
        for transform in (_FIRST, _SECOND)
    )
    cleaned = []
    for plane, model in zip(planes, noise, strict=True):
        coefficients = _FIRST.forward(plane)
        threshold = model.variance(*first, (_THRESHOLD * strength) ** 2)
        coefficients *= np.square(coefficients) > threshold
        # In place, since these arrays are four times the image.
        power = _SECOND.forward(_FIRST.inverse(coefficients, plane.shape))
        power *= power
        power += _TINY
        total = model.variance(*second, strength**2)
        total += power
        power /= total
        power *= _SECOND.forward(plane)
        cleaned.append(_SECOND.inverse(power, plane.shape))
    return cv2.transform(cv2.merge(cleaned), OPPONENT.T)
