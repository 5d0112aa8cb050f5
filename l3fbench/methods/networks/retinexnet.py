"""RetinexNet (Wei et al. 2018): split into reflectance and illumination, then relight."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.errors import UsageError
from l3fbench.lightfield import BT601_WEIGHTS
from l3fbench.methods.hooks import Phase, TrainingContext, TrainingSetup
from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import convolution, without_autocast
from l3fbench.methods.recipe import LOSS_SETTINGS

WIDTH = 64
_SMOOTHNESS_WEIGHT = 3
# Times the gain that the first layer starts with, so that Adam's updates keep in scale with its weights.
_FIRST_LAYER_RATE_FACTOR = 0.2


class Decomposition(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.wide = convolution(4, WIDTH, 9)
        self.hidden = nn.ModuleList(convolution(WIDTH, WIDTH, slope=0) for _ in range(5))
        self.last = init.zero_weights(convolution(WIDTH, 4))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Reflectance (N, 3, H, W) and illumination (N, 1, H, W), both in (0, 1)."""
        features = self.wide(torch.cat([images.amax(dim=1, keepdim=True), images], dim=1))
        first, *others = self.hidden
        # This layer's bias adds middle grey to the colours, which bf16 would round by up to 1e-3.
        with without_autocast(images):
            features = first(features.to(images.dtype)).relu_()
        for layer in others:
            features = layer(features).relu_()
        parts = self.last(features).float().sigmoid()
        return parts[:, :3], parts[:, 3:]


class Relighting(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = convolution(4, WIDTH)
        self.down = nn.ModuleList(convolution(WIDTH, WIDTH, stride=2, slope=0) for _ in range(3))
        self.up = nn.ModuleList(convolution(WIDTH, WIDTH, slope=0) for _ in range(3))
        self.fuse = convolution(3 * WIDTH, WIDTH, 1)
        self.last = init.zero_weights(convolution(WIDTH, 1))
        nn.init.constant_(init.bias_of(self.last), 0.5)

    def forward(self, reflectance: Tensor, illumination: Tensor) -> Tensor:
        skips = [self.first(torch.cat([reflectance, illumination], dim=1))]
        for layer in self.down:
            skips.append(layer(skips[-1]).relu_())
        scales = [skips.pop()]
        for layer in self.up:
            size = skips[-1].shape[-2:]
            scales.append(layer(functional.interpolate(scales[-1], size)).relu_() + skips.pop())
        enlarged = [functional.interpolate(scale, size) for scale in scales[1:-1]]
        return self.last(self.fuse(torch.cat([*enlarged, scales[-1]], dim=1))).float()


def smoothness(illumination: Tensor, reflectance: Tensor) -> Tensor:
    """Total variation of the illumination, relaxed where the reflectance has an edge."""
    luma = reflectance.new_tensor(BT601_WEIGHTS).view(3, 1, 1)
    grey = (reflectance * luma).sum(dim=1, keepdim=True)
    total = illumination.new_zeros(())
    for axis in (-1, -2):
        edges = functional.avg_pool2d(grey.diff(dim=axis).abs(), 3, 1, 1, count_include_pad=False)
        total = total + (illumination.diff(dim=axis).abs() * torch.exp(-10 * edges)).mean()
    return total


class RetinexNet(nn.Module):
    """Trained in two phases: `decomposition` first, then `relighting`, each with its own loss."""

    def __init__(self) -> None:
        super().__init__()
        self.decomposition = Decomposition()
        self.relighting = Relighting()

    @torch.no_grad()
    def start_as_gain(self, gain: float) -> None:
        """Initialise the reflectance to about `gain` times the input, and the output illumination to 1."""
        decomposition = self.decomposition
        init.centre_input(init.pass_colours(decomposition.wide, first_input=1), gain)
        hidden = [init.pass_colours(cast(nn.Conv2d, layer)) for layer in decomposition.hidden]
        # The colours must be positive to pass the ReLUs.
        init.bias_of(hidden[0])[:3] = init.MIDDLE_GREY
        init.pass_colours(decomposition.last, scale=5)
        init.bias_of(decomposition.last)[:3] = -2.5
        init.bias_of(self.relighting.last).fill_(1)

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) images. The output has the same shape."""
        reflectance, illumination = self.decomposition(images)
        return reflectance * self.relighting(reflectance, illumination)

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        self.recipe_loss, recipe, gain = context.loss, context.recipe, context.start_gain
        if recipe.freeze_decomposition and not recipe.pretraining_share:
            raise UsageError("With freeze_decomposition, pretraining_share must be above 0.")
        steps, first = range(recipe.steps), int(recipe.pretraining_share * recipe.steps)
        return TrainingSetup(
            uses=[*LOSS_SETTINGS, "pretraining_share", "freeze_decomposition"],
            phases=[
                Phase("decomposition", steps[:first], self.decomposition, self.decomposition_step),
                Phase("relighting", steps[first:], self.relighting if recipe.freeze_decomposition else self),
            ],
            rate_factors={self.decomposition.wide.weight: gain * _FIRST_LAYER_RATE_FACTOR} if gain else {},
        )

    def training_step(self, dark: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
        reflectance, illumination = self.decomposition(dark)
        relit = self.relighting(reflectance, illumination)
        roughness = _SMOOTHNESS_WEIGHT * smoothness(relit, reflectance.detach())
        return {**self.recipe_loss(reflectance * relit, reference, step), "smoothness": roughness}

    def decomposition_step(self, dark: Tensor, reference: Tensor, step: int) -> Tensor:
        images = torch.cat([dark, reference])
        reflectance, illumination = self.decomposition(images)
        exchanged = reflectance.roll(len(dark), dims=0)
        # Each term is a mean over both exposures, where the paper has their sum.
        both = (
            functional.l1_loss(reflectance * illumination, images)
            + 0.001 * functional.l1_loss(exchanged * illumination, images)
            + 0.1 * smoothness(illumination, reflectance)
        )
        return 2 * both + 0.01 * functional.l1_loss(reflectance, exchanged)
