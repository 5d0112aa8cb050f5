"""PFInet (Luo et al. 2024): angular, spatial and two epipolar representations that update one another.

Layers have the names of the authors' checkpoints. The representations are made from the features of all
views, interleaved as macro-pixels. With `side` views a side and views of n x n pixels, they are:

    angular (n, n)    spatial (side n, side n)    horizontal (side n, n)    vertical (n, side n)
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from einops import rearrange
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.lightfield import Grid, LightField
from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.inference.operations import trace_operations
from l3fbench.methods.inference.thread_pool import in_chunks
from l3fbench.methods.inference.tiler import Restored, Runner, Span, Tile, TileSpec
from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import OWN_VIEW, neighbourhoods, same_size, stack_views
from l3fbench.methods.networks.loss_terms import L1_AND_SSIM, l1_and_ssim

WIDTH = 32
GROUPS = 4
SLOPE = 0.1
# The side of the authors' patches, in training and in testing, and that of the centre which testing keeps.
PATCH, _CORE = 64, 32
_FLOATS_PER_PIXEL = 450
# Cosines along each view axis that the angular representation has channels for: 3 x 3 for each colour.
_START_FREQUENCIES = 3

_leaky = partial(functional.leaky_relu_, negative_slope=SLOPE)


def _concatenate(*features: Tensor) -> Tensor:
    return torch.cat(features, dim=1)


def _pointwise(inputs: int, outputs: int = WIDTH) -> nn.Conv2d:
    return same_size(inputs, outputs, 1, bias=False)


class DenseBlock(nn.Module):
    """Four layers that each read the input and all earlier outputs, and a 1x1 convolution of them all."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.growth = growth = channels // 8
        self.layers = [same_size(channels + index * growth, growth) for index in range(4)]
        self.convs = nn.ModuleList(nn.ModuleDict({"conv": nn.Sequential(layer)}) for layer in self.layers)
        self.LFF = same_size(channels + 4 * growth, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        # The layers are too narrow to be fast alone, so each map is convolved once for all that read it.
        maps, start = [features], 0
        pending = torch.cat([init.bias_of(layer) for layer in self.layers])[:, None, None]
        for index in range(len(self.layers)):
            read = slice(start, start := start + maps[-1].shape[1])
            kernels = torch.cat([layer.weight[:, read] for layer in self.layers[index:]])
            sums = functional.conv2d(maps[-1], kernels, padding=1).add_(pending)
            maps.append(functional.leaky_relu(sums[:, : self.growth], SLOPE))
            pending = sums[:, self.growth :]
        return features + self.LFF(_concatenate(*maps))


class Gate(nn.Module):
    """Attention to channels, then to pixels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        few = channels // 16
        squeeze = nn.Sequential(_pointwise(channels, few), nn.ReLU(), _pointwise(few, channels))
        self.ca = nn.ModuleDict({"fc": squeeze})
        self.sa = nn.ModuleDict({"conv1": same_size(2, 1, 7, bias=False)})

    def forward(self, features: Tensor) -> Tensor:
        mean, most = features.mean(dim=(2, 3), keepdim=True), features.amax(dim=(2, 3), keepdim=True)
        features = features * (self.ca["fc"](mean) + self.ca["fc"](most)).sigmoid()
        summary = _concatenate(features.mean(dim=1, keepdim=True), features.amax(dim=1, keepdim=True))
        return features * self.sa["conv1"](summary).sigmoid()


class Encoder(nn.Module):
    """A U-shaped network from a stack of views to `WIDTH` channels."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.SFENet1, self.SFENet2 = same_size(inputs, 64), same_size(64, 64)
        self.RDBs = nn.ModuleList(DenseBlock(channels) for channels in (64, 64, 128, 128, 64, 64))
        self.UPNet, self.UPNet2, self.UPNet4 = (
            nn.Sequential(same_size(channels, 64), same_size(64, WIDTH)) for channels in (64, 64, 128)
        )
        self.Down1, self.Down2 = same_size(64, 64, stride=2), same_size(64, 128, stride=2)
        self.Up1, self.Up2 = nn.ConvTranspose2d(64, 64, 4, 2, 1), nn.ConvTranspose2d(128, 64, 4, 2, 1)
        self.gate1, self.gate2, self.gate3 = Gate(128), Gate(64), Gate(64)

    def forward(self, stack: Tensor) -> Tensor:
        blocks = self.RDBs
        first = _leaky(self.SFENet1(stack))
        full = _leaky(self.SFENet2(first))
        half = self.Down1(blocks[0](full))
        quarter = self.Down2(blocks[1](half))
        quarter = self.gate1(quarter) + blocks[3](blocks[2](quarter))
        half = self.gate2(half) + blocks[4](self.Up2(quarter))
        full = self.gate3(full) + blocks[5](self.Up1(half)) + first
        upsample = partial(functional.interpolate, scale_factor=2, mode="bilinear", align_corners=True)
        return self.UPNet(full) + upsample(self.UPNet2(half) + upsample(self.UPNet4(quarter)))


class Representations(NamedTuple):
    angular: Tensor
    spatial: Tensor
    horizontal: Tensor
    vertical: Tensor


def _angular_convolution(side: int) -> nn.Conv2d:
    return nn.Conv2d(WIDTH, WIDTH, side, side, bias=False)


def _epipolar_convolutions(side: int) -> tuple[nn.Conv2d, nn.Conv2d]:
    """Return the horizontal and vertical convolutions. Each reads `side` pixels in each of `side` views."""
    taps, padding = side**2, side * (side - 1) // 2
    return (
        nn.Conv2d(WIDTH, WIDTH, (1, taps), (1, side), (0, padding), bias=False),
        nn.Conv2d(WIDTH, WIDTH, (taps, 1), (side, 1), (padding, 0), bias=False),
    )


def _expansion(side: int) -> nn.Sequential:
    """Return the layers that upsample the angular representation to the spatial one's size."""
    return nn.Sequential(_pointwise(WIDTH, WIDTH * side**2), nn.PixelShuffle(side))


def _spread_along_x(features: Tensor) -> Tensor:
    return rearrange(features, "n (view c) y x -> n y (x view) c", c=WIDTH).movedim(-1, 1)


def _spread_along_y(features: Tensor) -> Tensor:
    return rearrange(features, "n (view c) y x -> n (y view) x c", c=WIDTH).movedim(-1, 1)


def _add_update(layer: Callable[[Tensor], Tensor], features: Tensor, *read: Tensor) -> Tensor:
    return features + _leaky(layer(_concatenate(*read)))


class EpipolarStep(nn.Module):
    """The layers of a step in which the epipolar representations exchange features with one of the others."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.EPIConv_h, self.EPIConv_v = _epipolar_convolutions(side)
        self.EUP = nn.Sequential(_pointwise(WIDTH, WIDTH * side))
        self.conv1, self.conv2 = _pointwise(3 * WIDTH), _pointwise(2 * WIDTH)


class AngularStep(EpipolarStep):
    def forward(self, before: Representations) -> Representations:
        angular, spatial, horizontal, vertical = before
        gathered = _leaky(self.EPIConv_v(horizontal)), _leaky(self.EPIConv_h(vertical))
        spread = self.EUP(angular)
        return Representations(
            _add_update(self.conv1, angular, angular, *gathered),
            spatial,
            _add_update(self.conv2, horizontal, _spread_along_y(spread), horizontal),
            _add_update(self.conv2, vertical, _spread_along_x(spread), vertical),
        )


class SpatialStep(EpipolarStep):
    def forward(self, before: Representations) -> Representations:
        angular, spatial, horizontal, vertical = before
        spread = _spread_along_x(self.EUP(horizontal)), _spread_along_y(self.EUP(vertical))
        return Representations(
            angular,
            _add_update(self.conv1, spatial, spatial, *spread),
            _add_update(self.conv2, horizontal, self.EPIConv_h(spatial), horizontal),
            _add_update(self.conv2, vertical, self.EPIConv_v(spatial), vertical),
        )


class PairedStep(nn.Module):
    """Exchanges features between angular and spatial, and between horizontal and vertical.

    The second exchange transposes them, which is why the views must be square.
    """

    def __init__(self, side: int) -> None:
        super().__init__()
        self.AFE, self.AUP = _angular_convolution(side), _expansion(side)
        self.conv_h, self.conv_v = (same_size(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.conv1, self.conv2 = _pointwise(2 * WIDTH), _pointwise(2 * WIDTH)

    def forward(self, before: Representations) -> Representations:
        angular, spatial, horizontal, vertical = before
        return Representations(
            _add_update(self.conv1, angular, angular, self.AFE(spatial)),
            _add_update(self.conv1, spatial, spatial, self.AUP(angular)),
            _add_update(self.conv2, horizontal, horizontal, _transpose(self.conv_h(vertical))),
            _add_update(self.conv2, vertical, vertical, _transpose(self.conv_v(horizontal))),
        )


def _transpose(features: Tensor) -> Tensor:
    return features.mT.contiguous(memory_format=torch.channels_last)


class Group(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.a_hv, self.s_hv, self.a_s_hv = AngularStep(side), SpatialStep(side), PairedStep(side)

    def forward(self, before: Representations) -> Representations:
        return self.a_s_hv(self.s_hv(self.a_hv(before)))


class PFInet(nn.Module):
    """The published network has 5x5 views. A window that is not square is mirrored until it is."""

    def __init__(self, views: Grid) -> None:
        super().__init__()
        self.side = side = max(views)
        self.SAI_stack0, self.SAI_stack1 = Encoder(3 * side**2), Encoder(27)
        self.fusion = nn.Sequential(
            same_size(2 * WIDTH, WIDTH), nn.LeakyReLU(SLOPE, inplace=True), same_size(WIDTH, WIDTH)
        )
        self.AFE = _angular_convolution(side)
        self.SFE = nn.Conv2d(WIDTH, WIDTH, 3, padding=side, dilation=side, bias=False)
        self.EPIConv_h, self.EPIConv_v = _epipolar_convolutions(side)
        self.groups = [Group(side) for _ in range(GROUPS)]
        self.block = nn.ModuleDict({"body": nn.ModuleList(self.groups)})
        self.a2s, self.h2s = _expansion(side), nn.Sequential(_pointwise(WIDTH, WIDTH * side))
        self.out_conv = _pointwise(4 * WIDTH, 3)

    def forward(self, field: Tensor) -> Tensor:
        """Restore (N, rows, columns, 3, H, H), where 4 divides H. The output has the same shape."""
        rows, columns = field.shape[1:3]
        if rows != columns:
            down, across = (np.pad(range(n), (0, self.side - n), "reflect").tolist() for n in (rows, columns))
            field = field[:, down][:, :, across]
        return (field + self._residual(self._macro_pixels(field)))[:, :rows, :columns]

    def _macro_pixels(self, field: Tensor) -> Tensor:
        shared = self.SAI_stack0(stack_views(field, "n", "row column c"))
        # The released code tiles this along the batch, which gives views the features of other samples.
        shared = shared.repeat_interleave(self.side**2, dim=0)
        own = in_chunks(self.SAI_stack1, neighbourhoods(field))
        features = self.fusion(_concatenate(shared.contiguous(memory_format=torch.channels_last), own))
        pattern = "(n row column) c y x -> n (y row) (x column) c"
        return rearrange(features, pattern, row=self.side, column=self.side).movedim(-1, 1)

    def _residual(self, macro_pixels: Tensor) -> Tensor:
        extractors = self.AFE, self.SFE, self.EPIConv_h, self.EPIConv_v
        current = Representations(*(extract(macro_pixels) for extract in extractors))
        sums = current = self.groups[0](current)
        for group in self.groups[1:]:
            current = group(current)
            sums = Representations(*map(torch.add, sums, current))
        spread = _spread_along_x(self.h2s(sums.horizontal)), _spread_along_y(self.h2s(sums.vertical))
        mosaic = self.out_conv(_concatenate(self.a2s(sums.angular), sums.spatial, *spread))
        sizes = {"row": self.side, "column": self.side}
        # The planes are read colour by colour and written view by view. The authors' weights undo that.
        planes = rearrange(mosaic, "n c (y row) (x column) -> n (c row column) y x", **sizes)
        return rearrange(planes, "n (row column c) y x -> n row column c y x", **sizes)

    def count_operations(self, shape: tuple[int, ...]) -> float:
        """Count the operations of one square patch, and scale them to the input's area."""
        return trace_operations(self, (*shape[:-2], PATCH, PATCH)) * shape[-2] * shape[-1] / PATCH**2

    @torch.no_grad()
    def start_as_gain(self, gain: float) -> None:
        """Initialise the residual to `gain - 1` times the field's lowest frequencies along the view axes.

        Only the angular representation can undo the exchange of planes, and it has too few channels for all.
        """
        init.zero_biases(self)
        encoder = self.SAI_stack1
        init.pass_colours(encoder.SFENet1, OWN_VIEW).weight.mul_(gain)
        self.SAI_stack0.SFENet1.weight.mul_(gain)
        init.pass_through(encoder, {"UPNet.0": 0, "UPNet.1": 0})
        init.pass_through(self.fusion, {"0": WIDTH, "2": 0})
        for name in ("SFENet2", "RDBs.5.LFF", "UPNet2.1", "UPNet4.1"):
            init.convolution_at(encoder, name).weight[:3] = 0
        encoder.Up1.weight[:, :3] = 0

        cosines = dct(np.eye(self.side), axis=0, norm="ortho")[:_START_FREQUENCIES]
        # (component, plane), where the planes run over (row, column, colour).
        basis = torch.from_numpy(np.kron(np.kron(cosines, cosines), np.eye(3))).float()
        count, to_spatial = len(basis), init.convolution_at(self.a2s, "0")
        self.AFE.weight[:count] = 0
        self.AFE.weight[:count, :3] = basis.view(count, self.side, self.side, 3).movedim(-1, 1) / self.side
        to_spatial.weight[: basis.shape[1]] = 0
        to_spatial.weight[: basis.shape[1], :count, 0, 0] = basis.T * self.side / GROUPS
        for group in self.groups:
            init.zero_weights(group.a_hv.conv1)
            init.zero_weights(group.a_s_hv.conv1)
        init.pass_colours(self.out_conv, scale=1 - 1 / gain)

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        self.recipe, gain = context.recipe, context.start_gain
        firsts = self.SAI_stack0.SFENet1.weight, self.SAI_stack1.SFENet1.weight
        return TrainingSetup(uses=L1_AND_SSIM, rate_factors=dict.fromkeys(firsts, gain) if gain else {})

    def training_step(self, dark: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
        if self.recipe.flips and torch.rand(()) < 0.5:
            dark, reference = (field.transpose(1, 2).mT for field in (dark, reference))
        # The authors' SSIM pads with zeros.
        return l1_and_ssim(self.recipe, self(dark), reference, partial(functional.pad, pad=(5, 5, 5, 5)))


def restore_field(module: PFInet, dark: LightField, runner: Runner) -> Restored:
    """Restore a light field as the authors do: in overlapping patches of its mirrored extension."""
    height, width = dark.shape[2:4]
    margin, whole = (PATCH - _CORE) // 2, Span(slice(0, PATCH), slice(0, PATCH))
    mirrored = (
        np.pad(np.arange(side), (margin, margin + -side % _CORE), "symmetric") for side in (height, width)
    )
    ys, xs = (sliding_window_view(indices, PATCH)[::_CORE] for indices in mirrored)
    positions = list(product(ys, xs))

    def compute(batch: Tile) -> Tensor:
        patches = [dark[:, :, y[:, None], x] for y, x in positions[batch.items]]
        with runner.autocast():
            restored = module(runner.send(patches, Tile(batch.items, whole, whole)).movedim(-1, -3))
        return restored[..., margin:-margin, margin:-margin].movedim(-3, -1)

    cores = np.empty((len(positions), *dark.shape[:2], _CORE, _CORE, 3), np.float32)
    floats = _FLOATS_PER_PIXEL * module.side**2 * (PATCH // _CORE) ** 2
    runner.fill(cores, TileSpec(floats_per_pixel=floats), compute)
    joined = rearrange(cores, "(i j) row column y x c -> row column (i y) (j x) c", i=len(ys))
    return joined[:, :, :height, :width], {}
