"""The two passes of collaborative filtering, each over 3x3 windows of views."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.ndimage import convolve1d

from l3fbench.lightfield import OPPONENT, LightField, centre
from l3fbench.methods.classical.gain import chosen_gain
from l3fbench.methods.classical.lfbm5d import transforms
from l3fbench.methods.classical.lfbm5d.matching import Indices, disparity_moves, similar_patches
from l3fbench.methods.classical.lfbm5d.noise import flat_patch_sigma
from l3fbench.methods.classical.per_view import require_positive

# (opponent colour, row, column, y, x)
Planes = NDArray[np.float32]


@dataclass(frozen=True)
class Pass:
    """Settings of one filtering pass. `similar` is the maximum number of patches in a stack."""

    similar: int
    patch: int
    spatial_transform: Callable[[int], transforms.Matrix]
    search_radius: int = 18
    disparity_radius: int = 3
    step: int = 3


HARD = Pass(similar=1, patch=16, spatial_transform=transforms.bior15)
WIENER = Pass(similar=8, patch=8, spatial_transform=transforms.dct)

_VIEW_WINDOW = 3
_THRESHOLD_SIGMAS = 2.7
_KAISER_BETA = 2.0
_VALUES_PER_BATCH = 1 << 17
_LEAST_SIGMA = 1e-5


def _match_limit(sigma: float) -> float:
    """BM3D's threshold on the mean squared patch distance, rescaled from 0..255 luma to our channel 0."""
    return 3 * (400 if sigma < 35 / 255 else 3500) / 255**2


def _groups(guide: Planes, settings: Pass, sigma: float) -> Iterator[Indices]:
    """Yield, per stack depth, the flat indices (stack, view, group) of one window's patch corners."""
    rows, columns, height, width = guide.shape
    middle = guide[centre(rows), centre(columns)]
    corners, distances = similar_patches(
        middle, settings.patch, settings.step, settings.search_radius, settings.similar
    )
    views = guide.reshape(-1, height, width)
    moves = np.stack(
        [disparity_moves(middle, view, settings.patch, settings.disparity_radius) for view in views]
    )
    moves += np.arange(len(views))[:, None] * height * width
    # Haar's transform needs a power of two.
    depths = 2 ** np.log2((distances < _match_limit(sigma)).sum(axis=1)).astype(int)
    for depth in np.unique(depths):
        stacks = corners[depths == depth, :depth].T
        yield (stacks + moves[:, stacks]).swapaxes(0, 1)


def _with_inverse(*factors: transforms.Matrix) -> tuple[torch.Tensor, torch.Tensor]:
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
        across, across_inverse = _with_inverse(
            transforms.haar(len(groups)), transforms.dct(rows), transforms.dct(columns)
        )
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
        guide = None if basic is None else np.ascontiguousarray(basic[window])
        window_total, window_weight = _filter_window(
            np.ascontiguousarray(noisy[window]), guide, settings, sigma
        )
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
