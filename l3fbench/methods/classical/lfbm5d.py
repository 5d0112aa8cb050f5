"""LFBM5D: Alain and Smolic, IEEE MMSP 2017, written from the paper.

Block matching finds similar patches within a view, and their disparity between views. Two passes of
collaborative filtering then run over 3x3 windows of views.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product

import cv2
import einops
import numpy as np
import torch
from numpy.typing import NDArray
from scipy import fft
from scipy.ndimage import convolve1d

from l3fbench.lightfield import OPPONENT, Image, LightField, centre
from l3fbench.methods.classical.gain import chosen_gain
from l3fbench.methods.classical.per_view import require_positive

# A one-dimensional transform, whose rows have unit length.
Matrix = NDArray[np.float64]
Indices = NDArray[np.int64]
# (opponent colour, row, column, y, x)
Planes = NDArray[np.float32]

_VIEW_WINDOW = 3
_PATCH_STEP, _SEARCH_RADIUS, _DISPARITY_RADIUS = 3, 18, 3
_THRESHOLD_SIGMAS = 2.7
_KAISER_BETA = 2.0
_VALUES_PER_BATCH = 1 << 17
_LEAST_SIGMA = 1e-5
_OUTSIDE = np.float32(np.inf)
# Demosaicing, resampling and JPEG move noise to low frequencies, where a single pixel understates it.
# Sums of 4x4 pixels, divided by 4, measure it there, and leave white noise as it is.
_BIN = 4
_FLAT_SIDE = 4
_FLATTEST_SHARE = 0.25


def dct(size: int) -> Matrix:
    return fft.dct(np.eye(size), axis=0, norm="ortho")


def _wavelet(size: int, low_pass: tuple[int, ...]) -> Matrix:
    """The full periodic decomposition of a power-of-two length. Both wavelets have Haar's high pass."""
    approximation = np.eye(size)
    details: list[Matrix] = []
    while len(approximation) > 1:
        details.insert(0, approximation[0::2] - approximation[1::2])
        lead = len(low_pass) // 2 - 1
        shifted = [tap * np.roll(approximation, lead - k, axis=0)[0::2] for k, tap in enumerate(low_pass)]
        approximation = np.sum(shifted, axis=0)
    rows = np.concatenate([approximation, *details])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


haar = partial(_wavelet, low_pass=(1, 1))
bior15 = partial(_wavelet, low_pass=(3, -3, -22, 22, 128, 128, 22, -22, -3, 3))


def _distances(plane: Image, other: Image, patch: int, offsets: list[tuple[int, int]]) -> Iterator[Image]:
    """For each offset, every patch's mean squared difference from the patch that far away in `other`."""
    height, width = plane.shape
    for dy, dx in offsets:
        distance = np.full((height - patch + 1, width - patch + 1), _OUTSIDE)
        top, left, tall, wide = max(0, -dy), max(0, -dx), height - abs(dy), width - abs(dx)
        if min(tall, wide) >= patch:
            moved = other[top + dy : top + dy + tall, left + dx : left + dx + wide]
            difference = plane[top : top + tall, left : left + wide] - moved
            means = cv2.sqrBoxFilter(difference, cv2.CV_32F, (patch, patch), anchor=(0, 0))
            inside = means[: tall - patch + 1, : wide - patch + 1]
            distance[top : top + inside.shape[0], left : left + inside.shape[1]] = inside
        yield distance


def _offsets(radius: int) -> list[tuple[int, int]]:
    """Nearest first, so that a tie goes to the smaller move."""
    steps = range(-radius, radius + 1)
    return sorted(product(steps, steps), key=lambda step: step[0] ** 2 + step[1] ** 2)


def disparity_moves(plane: Image, other: Image, patch: int, radius: int) -> Indices:
    """For the patch at each flat index of `plane`, return the flat offset to its best match in `other`."""
    height, width = plane.shape
    moves = np.zeros((height, width), np.int64)
    inside = moves[: height - patch + 1, : width - patch + 1]
    least = np.full(inside.shape, _OUTSIDE)
    offsets = _offsets(radius)
    for (dy, dx), distance in zip(offsets, _distances(plane, other, patch, offsets), strict=True):
        np.putmask(inside, distance < least, dy * width + dx)
        np.minimum(least, distance, out=least)
    return moves.ravel()


def similar_patches(
    plane: Image, patch: int, step: int, radius: int, count: int
) -> tuple[Indices, NDArray[np.float32]]:
    """Return flat indices and distances, (reference, count), of each reference patch and its matches."""
    height, width = plane.shape
    ys, xs = (np.union1d(np.arange(0, side - patch, step), [side - patch]) for side in plane.shape)
    references = (ys[:, None] * width + xs).reshape(-1, 1)
    if count == 1:
        return references, np.zeros(references.shape, np.float32)
    offsets = _offsets(radius)
    table = np.empty((len(offsets), len(references)), np.float32)
    sampled = (ys[:, None] * (width - patch + 1) + xs).ravel()
    for row, distance in zip(table, _distances(plane, plane, patch, offsets), strict=True):
        distance.take(sampled, out=row)
    table[0] = -1  # the patch itself comes first, so that every pixel is covered
    blocks = np.array_split(table, height, axis=1)
    nearest = np.concatenate([np.argpartition(block.T, count - 1)[:, :count].copy() for block in blocks])
    distances = np.take_along_axis(table.T, nearest, axis=1)
    order = np.argsort(distances, axis=1, kind="stable")
    moves = np.array([dy * width + dx for dy, dx in offsets])[np.take_along_axis(nearest, order, axis=1)]
    return references + moves, np.take_along_axis(distances, order, axis=1)


def flat_patch_sigma(planes: NDArray[np.float32]) -> NDArray[np.float64]:
    """Standard deviation for each colour of (colour, row, column, y, x) planes, at least 16 px a side.

    Patches are chosen on the neighbouring views and measured on the central one. Choosing and measuring on
    the same pixels would pick the patches whose noise happens to be low.
    """
    rows, columns = planes.shape[1:3]
    row, column = centre(rows), centre(columns)
    height, width = (side - side % (_BIN * _FLAT_SIDE) for side in planes.shape[3:])
    cropped = planes[..., :height, :width]
    whole = einops.reduce(cropped, "... (y h) (x w) -> ... y x", "sum", h=_BIN, w=_BIN) / _BIN
    around = whole[0, max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2]
    own = whole[:, row, column]
    guide = around.sum(axis=(0, 1)) - own[0] if rows * columns > 1 else own[0]
    stacked = np.stack([guide, *own])
    patches = einops.rearrange(stacked, "c (y h) (x w) -> c (y x) (h w)", h=_FLAT_SIDE, w=_FLAT_SIDE)
    # Shading is not noise: remove each patch's plane.
    ramps = np.stack([np.ones(_FLAT_SIDE**2), *np.indices((_FLAT_SIDE, _FLAT_SIDE)).reshape(2, -1)], axis=1)
    basis = np.linalg.qr(ramps)[0]
    variance = np.square(patches - patches @ basis @ basis.T).sum(axis=-1) / (_FLAT_SIDE**2 - 3)
    # The darkest patches are flat because they are clipped, and would hide the noise of the rest.
    brightness = patches[0].mean(axis=-1)
    usable = np.flatnonzero((brightness >= np.quantile(brightness, 0.25)) & (variance[0] > 1e-10))
    if not usable.size:
        return np.zeros(len(own))
    flattest = usable[np.argsort(variance[0, usable])[: max(1, round(usable.size * _FLATTEST_SHARE))]]
    return np.sqrt(np.median(variance[1:, flattest], axis=1))


@dataclass(frozen=True)
class Pass:
    """Settings of one filtering pass. `similar` is the maximum number of patches in a stack."""

    similar: int
    patch: int
    spatial_transform: Callable[[int], Matrix]


HARD = Pass(similar=1, patch=16, spatial_transform=bior15)
WIENER = Pass(similar=8, patch=8, spatial_transform=dct)


def _groups(guide: Planes, settings: Pass, sigma: float) -> Iterator[Indices]:
    """Yield, per stack depth, the flat indices (stack, view, group) of one window's patch corners."""
    rows, columns, height, width = guide.shape
    middle, patch = guide[centre(rows), centre(columns)], settings.patch
    corners, distances = similar_patches(middle, patch, _PATCH_STEP, _SEARCH_RADIUS, settings.similar)
    views = guide.reshape(-1, height, width)
    moves = np.stack([disparity_moves(middle, view, patch, _DISPARITY_RADIUS) for view in views])
    moves += np.arange(len(views))[:, None] * height * width
    # BM3D's threshold on the mean squared patch distance, rescaled from 0..255 luma to our channel 0.
    limit = 3 * (400 if sigma < 35 / 255 else 3500) / 255**2
    # Haar's transform needs a power of two.
    depths = 2 ** np.log2((distances < limit).sum(axis=1)).astype(int)
    for depth in np.unique(depths):
        stacks = corners[depths == depth, :depth].T
        yield (stacks + moves[:, stacks]).swapaxes(0, 1)


def _with_inverse(*factors: Matrix) -> tuple[torch.Tensor, torch.Tensor]:
    forward = reduce(torch.kron, (torch.from_numpy(factor).contiguous() for factor in factors))
    return forward.float(), torch.linalg.inv(forward).float()


def _filter_window(
    noisy: Planes, basic: Planes | None, settings: Pass, sigma: NDArray[np.float64]
) -> tuple[Planes, Planes]:
    """Return the weighted sum of the filtered patches, and the sum of their weights.

    Uses Wiener filtering if the `basic` estimate is given, and hard thresholding otherwise.
    """
    colours, rows, columns, _, width = noisy.shape
    patch = settings.patch
    flat_noisy = torch.from_numpy(noisy.reshape(colours, -1))
    flat_basic = None if basic is None else torch.from_numpy(basic.reshape(colours, -1))
    total, corner_weights = torch.zeros_like(flat_noisy), torch.zeros_like(flat_noisy)
    within_patch = (torch.arange(patch)[:, None] * width + torch.arange(patch)).ravel()
    spatial, spatial_inverse = _with_inverse(*[settings.spatial_transform(patch)] * 2)
    taper = np.kaiser(patch, _KAISER_BETA)
    synthesis = spatial_inverse.T * torch.from_numpy(np.kron(taper, taper)).float()
    noise = torch.from_numpy(sigma).float().view(colours, 1, 1, 1)

    def spectrum(flat: torch.Tensor, pixels: torch.Tensor, across: torch.Tensor) -> torch.Tensor:
        patches = flat.gather(1, pixels).view(-1, patch**2) @ spatial.T
        return (across @ patches.view(colours, len(across), -1)).view(colours, len(across), -1, patch**2)

    for groups in _groups((noisy if basic is None else basic)[0], settings, float(sigma[0])):
        across, across_inverse = _with_inverse(haar(len(groups)), dct(rows), dct(columns))
        batch = max(1, _VALUES_PER_BATCH // (len(across) * patch**2))
        for corners in torch.from_numpy(groups.reshape(len(across), -1)).split(batch, dim=1):
            pixels = (corners[..., None] + within_patch).reshape(1, -1).expand(colours, -1)
            coefficients = spectrum(flat_noisy, pixels, across)
            if flat_basic is None:
                kept = coefficients.abs().gt_(_THRESHOLD_SIGMAS * noise)
            else:
                power = spectrum(flat_basic, pixels, across).square_()
                kept = power.div_(power + noise**2)
            # Groups that retain less noise get a larger weight.
            weights = 1 / kept.square().sum(dim=3, keepdim=True).sum(dim=1, keepdim=True).clamp_(min=1)
            filtered = across_inverse @ coefficients.mul_(kept).mul_(weights).flatten(2)
            total.scatter_add_(1, pixels, (filtered.view(-1, patch**2) @ synthesis).view(colours, -1))
            each_patch = weights[..., 0].expand(-1, len(across), -1).reshape(colours, -1)
            corner_weights.index_add_(1, corners.reshape(-1), each_patch)
    coverage = corner_weights.numpy().reshape(noisy.shape)
    for axis in (-2, -1):
        coverage = convolve1d(coverage, taper, axis=axis, mode="constant", origin=-(patch // 2))
    return total.numpy().reshape(noisy.shape), coverage


def _window_spans(count: int) -> list[slice]:
    size = min(count, _VIEW_WINDOW)
    return [slice(start, start + size) for start in sorted({*range(0, count - size, size), count - size})]


def _filter(noisy: Planes, basic: Planes | None, settings: Pass, sigma: NDArray[np.float64]) -> Planes:
    # Matches may leave gaps in a side view; this tiny weight keeps the previous estimate there.
    weight = np.full_like(noisy, 1e-12)
    total = (noisy if basic is None else basic) * weight
    for rows, columns in product(*map(_window_spans, noisy.shape[1:3])):
        window = np.s_[:, rows, columns]
        part = np.ascontiguousarray(noisy[window])
        guide = None if basic is None else np.ascontiguousarray(basic[window])
        window_total, window_weight = _filter_window(part, guide, settings, sigma)
        total[window] += window_total
        weight[window] += window_weight
    return np.divide(total, weight, out=total)


def restore(dark: LightField, gain: float | None, sigma: float | None) -> LightField:
    """Amplify and denoise. `sigma` is the noise after amplification, where white is 1."""
    height, width = dark.shape[2:4]
    noisy = np.tensordot(OPPONENT * chosen_gain(dark, gain), dark, axes=(1, 4))
    if min(height, width) < HARD.patch:
        margins = [(0, max(0, HARD.patch - side)) for side in (height, width)]
        noisy = np.pad(noisy, [(0, 0)] * 3 + margins, mode="symmetric")
    if sigma is not None:
        require_positive(sigma=sigma)
    levels = np.maximum(flat_patch_sigma(noisy) if sigma is None else np.full(3, sigma), _LEAST_SIGMA)
    final = _filter(noisy, _filter(noisy, None, HARD, levels), WIENER, levels)
    restored = np.tensordot(final[..., :height, :width], OPPONENT, axes=(0, 0))
    return np.clip(restored, 0, 1, out=restored)
