"""The 4D CNN (Proc. SPIE 11525, 115251H, 2020): its 4D convolution and its network.

Layer details follow HDDRNet, on which the paper builds.
"""

import math
from functools import cache

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.lightfield import Grid
from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.networks.cnn4d_colour import ColourCompensation
from l3fbench.methods.networks.layers import AmplifyingNetwork

# Kernel size along each view axis.
TAPS = 5

WIDTH = 64
BLOCKS = 5
SLOPE = 0.2
PUBLISHED_SIDE = 5


def _transforms(grid: Grid) -> tuple[np.ndarray, ...]:
    """Compute the Fourier matrices, shaped (products, views), (products, taps) and (views, products)."""
    periods = np.array(grid) + TAPS // 2
    views = np.array(list(np.ndindex(grid)))
    taps = np.array(list(np.ndindex(TAPS, TAPS))) - TAPS // 2
    products = []
    for frequency in np.ndindex(*periods):
        mirror = tuple(np.negative(frequency) % periods)
        if mirror < frequency:
            continue
        turns = 2j * np.pi * np.array(frequency) / periods
        # The kernel's opposite sign makes this a correlation, as in equation 3.
        view, tap = np.exp(-views @ turns), np.exp(taps @ turns)
        back = view.conj() / periods.prod()
        if mirror == frequency:
            products.append((view.real, tap.real, back.real))
        else:
            products += [
                (view.real, tap.real, 2 * (back.real + back.imag)),
                (view.imag, tap.imag, 2 * (back.imag - back.real)),
                (view.real + view.imag, tap.real + tap.imag, -2 * back.imag),
            ]
    of_views, of_taps, of_results = (np.array(rows, np.float32) for rows in zip(*products, strict=True))
    return of_views, of_taps, of_results.T.copy()


@cache
def view_transforms(grid: Grid, device: torch.device) -> tuple[Tensor, ...]:
    """Return the matrices that `Convolution4d` applies to the views, the kernel taps and the products.

    They are uploaded once and shared, so callers must not change them.
    """
    # A tensor that was made in inference mode could not be used in a later training.
    with torch.inference_mode(False):
        return tuple(torch.from_numpy(matrix).to(device) for matrix in _transforms(grid))


def mix(matrix: Tensor, stack: Tensor) -> Tensor:
    """Linear combinations of `stack` along its first axis."""
    return (matrix @ stack.flatten(1)).unflatten(1, stack.shape[1:])


def convolve(images: Tensor, kernels: Tensor) -> Tensor:
    """Convolve zero-padded (N, H, W, inputs) images with (outputs, 3, 3, inputs) kernels."""
    return functional.conv2d(images.movedim(-1, 1), kernels.movedim(-1, 1), padding=1).movedim(1, -1)


class Convolution4d(nn.Module):
    """The zero-padded, bias-free 3x3x5x5 convolution of equation 3.

    Features are (rows, columns, N, H, W, channels). `weight` is (view row, view column, outputs, y, x,
    inputs).

    With zero padding, five taps along n views equal a circular convolution of length n + 2, so after a
    Fourier transform of both view axes each frequency is one 2D convolution. Real data needs half of the
    frequencies, and a complex product takes three real ones (Gauss), so 5x5 views take 73 2D convolutions
    instead of 625.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        # A view near the edge sees only about half of the 25 taps.
        fan_in = inputs * 9 * TAPS**2 / 2
        self.weight = nn.Parameter(torch.randn(TAPS, TAPS, outputs, 3, 3, inputs) * fan_in**-0.5)

    def forward(self, features: Tensor) -> Tensor:
        grid = features.shape[0], features.shape[1]
        of_views, of_taps, of_results = view_transforms(grid, features.device)
        kernels = mix(of_taps, self.weight.flatten(0, 1))
        products = list(map(convolve, mix(of_views, features.flatten(0, 1)), kernels))
        return mix(of_results, torch.stack(products)).unflatten(0, grid)


class NormalisedConvolution(nn.Module):
    """A 4D convolution and batch normalisation, whose statistics run over all views and pixels."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.convolution = Convolution4d(WIDTH, WIDTH)
        self.norm = nn.BatchNorm2d(WIDTH)
        nn.init.constant_(self.norm.weight, scale)

    def forward(self, features: Tensor) -> Tensor:
        features = self.convolution(features)
        images = features.flatten(0, 2).permute(0, 3, 1, 2)
        return self.norm(images).permute(0, 2, 3, 1).reshape(features.shape)


class CNN4D(AmplifyingNetwork):
    """The 4D CNN. `forward` runs the network only; inference applies `compensation` afterwards.

    `gain` scales the input without clipping, which is the same as scaling the first layer's weights. `block`
    is the window of views used in training; a larger window is restored in overlapping blocks of that size.
    """

    def __init__(
        self, views: Grid, gain: float | None, colour: str, saturation: float | None, steepness: float | None
    ) -> None:
        super().__init__(gain)
        self.block = min(views[0], PUBLISHED_SIDE), min(views[1], PUBLISHED_SIDE)
        self.compensation = ColourCompensation.of(colour, saturation, steepness)
        self.stem = Convolution4d(3, WIDTH)
        self.firsts = nn.ModuleList(NormalisedConvolution(scale=1) for _ in range(BLOCKS))
        self.seconds = nn.ModuleList(NormalisedConvolution(scale=0) for _ in range(BLOCKS))
        self.closing = NormalisedConvolution(scale=0)
        self.to_colour = Convolution4d(WIDTH, 3)
        # Initialise the long skip connection to pass the amplified input through.
        with torch.no_grad():
            for layer in (self.stem, self.to_colour):
                layer.weight[:, :, :3] = 0
                layer.weight[TAPS // 2, TAPS // 2, :3, 1, 1, :3] = torch.eye(3)

    def forward(self, field: Tensor) -> Tensor:
        """Restore (N, rows, columns, 3, H, W). The output has the same shape."""
        features = rearrange(field * self.gain, "n row column rgb y x -> row column n y x rgb")
        stem = features = earlier = functional.leaky_relu(self.stem(features), SLOPE)
        for first, second in zip(self.firsts, self.seconds, strict=True):
            features = earlier + second(functional.leaky_relu(first(features), SLOPE))
            earlier = earlier + features
        restored = self.to_colour(stem + self.closing(features))
        return rearrange(restored, "row column n y x rgb -> n row column rgb y x")

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        return TrainingSetup(views=self.block)

    def count_operations(self, shape: tuple[int, ...]) -> float:
        """Count the operations of equation 3 as printed, without the savings of the Fourier transform."""
        weights = sum(layer.weight.numel() for layer in self.modules() if isinstance(layer, Convolution4d))
        return weights * math.prod(shape) / 3
