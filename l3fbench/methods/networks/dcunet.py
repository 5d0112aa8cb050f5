"""DCUNet (Lyu and Hou 2023): three unfolded steps of a Retinex model, each with three dense subnets.

Layers have the names of the authors' checkpoints, misspellings included. Features are channels-last batches
of views, (N rows columns, channels, H, W).
"""

from functools import partial, reduce

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn, optim
from torch.nn import functional
from torch.optim.lr_scheduler import OneCycleLR

from l3fbench.errors import UsageError
from l3fbench.lightfield import Grid, LightField
from l3fbench.losses import perceptual_loss
from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.inference.thread_pool import in_chunks
from l3fbench.methods.inference.tiler import Restored, Runner, TileSpec
from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import same_size, stack_views
from l3fbench.methods.networks.loss_terms import L1_AND_SSIM, l1_and_ssim

WIDTH = 32
LAYERS = 6
STAGES = 3
# A stage's subnets run side by side. Each has a convolution at either end, and three in a row in each layer.
STAGE_RADIUS = 3 * LAYERS + 2
_FLOATS_PER_PIXEL = 370
_RAY_CHANNELS = 4
_GRID = "n row column y x c"
# The angular branch and the two EPI branches. Each has a layout that makes images of the two axes that it
# convolves, and an axis of `_GRID` along which it can be split into chunks.
_BRANCHES = (("(n y x) row column c", 3), ("(n row y) column x c", 3), ("(n column x) row y c", 4))
# Just above 0.2: PyTorch divides by zero if the rise takes exactly one step.
_RISING_SHARE = 0.2 + 1e-9


def _mix_maps(layer: nn.Conv2d, *maps: Tensor) -> Tensor:
    """Apply a 1x1 convolution and a ReLU to the concatenated `maps`, as a sum that needs no copy."""
    terms = map(functional.conv2d, maps, layer.weight.split(WIDTH, dim=1))
    return reduce(Tensor.add_, terms).relu_()


class InteractionLayer(nn.Module):
    """Convolves over pixels, over views, over both kinds of EPI, and across all views at once."""

    def __init__(self, inputs: int, views: Grid) -> None:
        super().__init__()
        self.views, count = views, views[0] * views[1]
        self.Conv_mixdence = same_size(inputs, WIDTH, 1, bias=False)
        self.naslayers = nn.ModuleList(
            nn.ModuleDict({"op": nn.Sequential(same_size(WIDTH, WIDTH))}) for _ in range(4)
        )
        self.epi_boost = same_size(WIDTH, WIDTH)
        self.Conv_mixnas = same_size(5 * WIDTH, WIDTH, 1, bias=False)
        self.Conv_mixray = same_size(count, count)
        self.Conv_down = same_size(WIDTH, _RAY_CHANNELS, 1, bias=False)
        self.Conv_all = same_size(WIDTH + _RAY_CHANNELS, WIDTH)

    def _branch(self, index: int, images: Tensor) -> Tensor:
        return self.naslayers[index].get_submodule("op")(images).relu_()

    def _convolve_planes(self, index: int, planes: str, grid: Tensor) -> Tensor:
        images = rearrange(grid, f"{_GRID} -> {planes}").contiguous().movedim(-1, 1)
        sizes = dict(zip(_GRID.split(), grid.shape, strict=True))
        return rearrange(self._branch(index, images).movedim(1, -1), f"{planes} -> {_GRID}", **sizes)

    def _mix_views(self, grid: Tensor) -> Tensor:
        """Convolve across all views at once, by treating each channel as an image with a channel per view."""
        samples, rows, _, _, width, _ = grid.shape
        images = rearrange(grid, f"{_GRID} -> (n c) y x (row column)").contiguous().movedim(-1, 1)
        mixed = rearrange(self.Conv_mixray(images).relu_(), "(n c) view y x -> n c y (x view)", n=samples)
        return rearrange(self.Conv_down(mixed).relu_(), f"n c y (x row column) -> {_GRID}", x=width, row=rows)

    def _join_branches(
        self, features: Tensor, angular: Tensor, across: Tensor, down: Tensor, rays: Tensor
    ) -> Tensor:
        branches = self._branch(0, features), angular, across, down, self.epi_boost(across + down).relu_()
        mixed = _mix_maps(self.Conv_mixnas, *branches)
        return self.Conv_all(torch.cat([mixed, rays], dim=1)).add_(features).relu_()

    def forward(self, earlier: list[Tensor]) -> Tensor:
        features = in_chunks(partial(_mix_maps, self.Conv_mixdence), *earlier)
        grid = features.movedim(1, -1).unflatten(0, (-1, *self.views))
        grids = [
            in_chunks(partial(self._convolve_planes, index, planes), grid, dim=axis)
            for index, (planes, axis) in enumerate(_BRANCHES, start=1)
        ]
        grids.append(in_chunks(self._mix_views, grid, dim=3, margin=1))
        maps = [each.contiguous().flatten(0, 2).movedim(-1, 1) for each in grids]
        del grids
        return in_chunks(self._join_branches, features, *maps)


class Stack(nn.Sequential):
    """Layers that each read the input and all earlier outputs."""

    def __init__(self, views: Grid) -> None:
        super().__init__(*(InteractionLayer(WIDTH * (index + 1), views) for index in range(LAYERS)))

    def forward(self, input: Tensor) -> Tensor:
        outputs = [input]
        for layer in self:
            outputs.append(layer(outputs))
        return outputs[-1]


def _subnet(first: nn.Conv2d, stack: Stack, last: nn.Conv2d, field: Tensor) -> Tensor:
    features = first(stack_views(field, "n row column", "c")).relu_()
    return last(stack(features)).unflatten(0, field.shape[:3])


class Illumination(nn.Module):
    def __init__(self, views: Grid) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.rand(1))
        self.conv0, self.dense4d, self.conv1 = same_size(1, WIDTH), Stack(views), same_size(WIDTH, 3)

    def forward(self, estimate: Tensor, dark: Tensor) -> Tensor:
        rough = (estimate - self.gamma * (estimate - dark)).amax(dim=3, keepdim=True)
        return rough - _subnet(self.conv0, self.dense4d, self.conv1, rough)


class Stage(nn.Module):
    """One gradient step on the estimate."""

    def __init__(self, views: Grid) -> None:
        super().__init__()
        self.delta, self.eta = nn.Parameter(torch.rand(1)), nn.Parameter(torch.rand(1))
        self.illum = Illumination(views)
        self.gredient_conv0, self.gredient_dense = same_size(3, WIDTH, bias=False), Stack(views)
        self.gredient_conv1 = same_size(WIDTH, 3, bias=False)
        self.denoise_conv0, self.denosie_dense = same_size(6, WIDTH), Stack(views)
        self.denoise_conv1 = same_size(WIDTH, 3)

    def forward(self, estimate: Tensor, dark: Tensor, dimming: Tensor) -> Tensor:
        """Return the next estimate. Only `dimming`, from `DCUNet.dimming`, depends on the whole field."""
        hints = torch.cat([dark - dimming * estimate, dark], dim=3)
        denoised = dark - _subnet(self.denoise_conv0, self.denosie_dense, self.denoise_conv1, hints)
        light = self.illum(estimate, dark)
        prior = _subnet(self.gredient_conv0, self.gredient_dense, self.gredient_conv1, estimate)
        return estimate - self.delta * (light * (light * estimate - denoised) + self.eta * prior)


class DCUNet(nn.Module):
    """The published network has 5x5 views. Each `Conv_mixray` grows with the window."""

    def __init__(self, views: Grid) -> None:
        super().__init__()
        self.stages = [Stage(views) for _ in range(STAGES)]
        self.iterativeRecon = nn.ModuleList(self.stages)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.xavier_uniform_(layer.weight)

    @staticmethod
    def dimming(index: int, estimate: Tensor, dark: Tensor) -> Tensor:
        """The factor that takes each sample's estimate to the mean of its dark field; 0 for stage 0."""
        bright, dim = (field.mean(dim=(1, 2, 3, 4, 5), keepdim=True) for field in (estimate, dark))
        return dim / torch.where(bright == 0, 1, bright) if index else torch.zeros_like(dim)

    def forward(self, field: Tensor) -> Tensor:
        """Restore (N, rows, columns, 3, H, W). The output has the same shape."""
        estimate = field
        for index, stage in enumerate(self.stages):
            estimate = stage(estimate, field, self.dimming(index, estimate, field))
        return estimate

    @torch.no_grad()
    def start_as_gain(self, gain: float) -> None:
        """Initialise the first stage's prior to amplify, and every other update to be nearly nothing."""
        init.zero_biases(self)
        for layer in self.modules():
            if isinstance(layer, InteractionLayer):
                init.zero_weights(layer.Conv_all)
        for stage in self.stages:
            stage.delta.fill_(0.25)
            stage.eta.fill_(1)
            stage.illum.gamma.fill_(1)
            init.pass_colours(stage.gredient_conv0)
            init.pass_colours(init.convolution_at(stage.gredient_dense[-1], "Conv_mixdence"))
            for last in (stage.illum.conv1, stage.gredient_conv1, stage.denoise_conv1):
                init.zero_weights(last)
        first = self.stages[0]
        first.gredient_conv0.weight.mul_(gain)
        init.pass_colours(first.gredient_conv1, scale=(1 / gain - 1) / 0.25)

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        self.recipe = context.recipe
        if self.recipe.schedule != "one-cycle":
            raise UsageError("DCUNet is trained with its authors' one-cycle schedule. Leave schedule out.")
        applied = ["perceptual_weight", "vgg", "learning_rate", "adam_beta2", "schedule"]
        return TrainingSetup(uses=[*L1_AND_SSIM, *applied])

    def configure_optimizers(self, steps: int) -> tuple[optim.Optimizer, OneCycleLR]:
        adam = optim.Adam(self.parameters(), betas=(0.9, self.recipe.adam_beta2), fused=True)
        peak = self.recipe.learning_rate
        return adam, OneCycleLR(
            adam, peak, steps, pct_start=_RISING_SHARE, div_factor=10, final_div_factor=10
        )

    def training_step(self, dark: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
        recipe, restored = self.recipe, self(dark)
        terms = l1_and_ssim(recipe, restored, reference)
        if recipe.perceptual_weight:
            error = perceptual_loss(restored, reference, vgg=recipe.vgg, layers=["relu1_2"], normalise=False)
            terms["perceptual"] = recipe.perceptual_weight * error
        return terms


def restore_field(module: DCUNet, dark: LightField, runner: Runner) -> Restored:
    """Restore a light field one stage at a time. Its means are taken in between, so the tiles are exact."""
    if runner.device.type == "cpu":
        # In the usual allowance, tiles would be three quarters margin.
        runner.memory *= 4
    floats = _FLOATS_PER_PIXEL * dark.shape[0] * dark.shape[1]
    tile_spec, estimate = TileSpec(receptive_radius=STAGE_RADIUS, floats_per_pixel=floats), dark
    for index, stage in enumerate(module.stages):
        means = (field.mean(dtype=np.float64, keepdims=True)[None] for field in (estimate, dark))
        dimming = module.dimming(index, *map(torch.from_numpy, means)).float().to(runner.device)
        estimate = runner.map_fields(partial(stage, dimming=dimming), [estimate, dark], tile_spec)
    return estimate, {}
