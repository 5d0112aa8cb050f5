"""L3Fnet (Lamba, Rachavarapu and Mitra 2021), with the channel order of the authors' checkpoints."""

from collections.abc import Callable
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn

from l3fbench.lightfield import Grid
from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import convolution, rename_keys, require_at_least, residual_blocks

# (row, column) steps to the views that Stage II stacks, in order.
NEIGHBOURS = ((0, 0), (-1, 0), (1, 0), (0, 1), (0, -1))
# The first and last layers have no activation to damp an update, and train better at a lower rate.
_END_LAYER_RATE_FACTOR = 0.2
_RENAMED = {
    r"^conv_pre_process_hidd\.0\.": "global_stem.wide.",
    r"^conv_pre_process_hidd\.1\.": "global_stem.halving.",
    r"^hidd_res_blocks\.": "global_blocks.",
    r"^conv_post_process_hidd\.0\.": "global_tail.",
    r"^conv_pre_process_ind\.0\.": "view_stem.wide.",
    r"^conv_pre_process_ind\.1\.": "view_stem.halving.",
    r"^res_blocks\.": "view_blocks.",
    r"^deconv\.0\.": "view_tail.doubling.",
    r"^deconv\.1\.": "view_tail.to_colour.",
}


class RevivingReLU(torch.autograd.Function):
    """A ReLU that also passes gradients to negative inputs when the update would increase them.

    L3Fnet ends in a ReLU. If that is inactive at every pixel, the true gradient of the whole network is zero.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        ctx.save_for_backward(values > 0)
        return values.relu()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (active,), (gradient,) = ctx.saved_tensors, gradients
        return gradient * (active | (gradient < 0))


class Stem(nn.Module):
    """A 7x7 and a 3x3 convolution of stride 2, with no activation."""

    def __init__(self, inputs: int, hidden: int, outputs: int) -> None:
        super().__init__()
        self.wide = convolution(inputs, hidden, 7)
        self.halving = convolution(hidden, outputs, stride=2)

    def forward(self, images: Tensor) -> Tensor:
        return self.halving(self.wide(images))


class Tail(nn.Module):
    """A transposed 2x2 convolution back to full size and a 3x3 to RGB, with no activation."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.doubling = nn.ConvTranspose2d(inputs, hidden, 2, stride=2)
        self.to_colour = convolution(hidden, 3)
        nn.init.normal_(self.doubling.weight, std=inputs**-0.5)
        nn.init.zeros_(init.bias_of(self.doubling))

    def forward(self, features: Tensor) -> Tensor:
        return self.to_colour(self.doubling(features))


@torch.no_grad()
def start_as_gain(stem: Stem, tail: Tail, gain: float) -> None:
    """Initialise `stem` and `tail` so that the network outputs `gain` times the mean of its input views."""
    inputs = stem.wide.in_channels
    stem.wide.weight[:inputs] = 0
    stem.wide.weight[:inputs, :, 3, 3] = torch.eye(inputs)
    init.centre_input(stem.wide, gain)
    # Subtract the first view, which the long skip connection adds back.
    blend = torch.eye(3).repeat(1, inputs // 3) * 3 / inputs - torch.eye(3, inputs) / gain
    stem.halving.weight[:12] = 0
    tail.doubling.weight *= 0.3
    tail.doubling.weight[:, :3] = 0
    for phase, (y, x) in enumerate(((0, 0), (0, 1), (1, 0), (1, 1))):
        carriers = slice(3 * phase, 3 * phase + 3)
        stem.halving.weight[carriers, :inputs, 1 + y, 1 + x] = blend
        tail.doubling.weight[carriers, :3, y, x] = torch.eye(3)
    init.pass_colours(tail.to_colour)
    init.bias_of(tail.to_colour).fill_(init.MIDDLE_GREY * (1 - 1 / gain))


def end_layer_rates(module: nn.Module, gain: float | None) -> dict[Tensor, float]:
    """Learning-rate factors for the stems and tails of a network initialised to multiply by `gain`.

    Adam updates every weight by about the same amount, which is negligible for a weight of 100.
    """
    factors: dict[Tensor, float] = {}
    if gain is None:
        return factors
    for part in module.modules():
        if isinstance(part, Stem):
            share = min(1, 3 * len(NEIGHBOURS) / part.wide.in_channels)
            factors[part.wide.weight] = gain * _END_LAYER_RATE_FACTOR * share
        elif isinstance(part, Tail):
            factors[part.to_colour.weight] = _END_LAYER_RATE_FACTOR
    return factors


def sampled_views_setup(
    module: nn.Module, context: TrainingContext, restore: Callable[[Tensor, Tensor], Tensor]
) -> TrainingSetup:
    """Set up training on a few views of each patch, drawn with replacement and given to `restore`."""

    def predict(dark: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        rows, columns = reference.shape[1:3]
        count, wanted = rows * columns, context.recipe.sampled_views
        chosen = torch.randint(count, (wanted,)) if 0 < wanted < count else torch.arange(count)
        return restore(dark, chosen), reference[:, chosen // columns, chosen % columns]

    rates = end_layer_rates(module, context.start_gain)
    return TrainingSetup(uses=["sampled_views"], predict=predict, rate_factors=rates)


class L3Fnet(nn.Module):
    """The network of the paper's Table II. `stage1_blocks=0` removes Stage I, as in Table V.

    Training calls `forward`. Scoring runs the same layers in `l3fnet_fast.py`, and a test compares the two.
    """

    def __init__(
        self, views: Grid, stage1_blocks: int, stage2_blocks: int, channels: int, transposed_channels: int
    ) -> None:
        super().__init__()
        require_at_least(0, stage1_blocks=stage1_blocks)
        require_at_least(1, stage2_blocks=stage2_blocks)
        require_at_least(24, channels=channels)
        require_at_least(3, transposed_channels=transposed_channels)
        self.views = views
        self.channels = channels
        self.global_channels = channels // 2 if stage1_blocks else 0
        if stage1_blocks:
            # Table VII's counts need 64 channels here at C = 64 and C = 128, and 128 at C = 256.
            self.global_stem = Stem(3 * views[0] * views[1], max(64, channels // 2), channels)
            self.global_blocks = residual_blocks(stage1_blocks, channels)
            self.global_tail = convolution(channels, self.global_channels, 1)
        stacked = 3 * len(NEIGHBOURS)
        self.view_stem = Stem(stacked, stacked, channels - self.global_channels)
        self.view_blocks = residual_blocks(stage2_blocks, channels)
        self.view_tail = Tail(channels, transposed_channels)

    @torch.no_grad()
    def start_as_gain(self, gain: float) -> None:
        """Initialise a new network, once, to output `gain` times the mean of a view and its neighbours."""
        start_as_gain(self.view_stem, self.view_tail, gain)
        if self.global_channels:
            init.centre_input(self.global_stem.wide, gain)
            self.global_tail.weight *= 0.3

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        return sampled_views_setup(self, context, self)

    def convert_checkpoint(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Rename the authors' keys to ours."""
        return rename_keys(state, _RENAMED)

    def encode(self, window: Tensor) -> Tensor:
        """Stage I: (N, rows, columns, 3, H, W) to (N, C / 2, H / 2, W / 2)."""
        stacked = rearrange(window, "n row column rgb y x -> n (column row rgb) y x")
        return self.global_tail(self.global_blocks(self.global_stem(_channels_last(stacked))))

    def forward(self, field: Tensor, chosen: Tensor | None = None) -> Tensor:
        """Restore the inner views of (N, rows + 2, columns + 2, 3, H, W), where H and W are even.

        Returns (N, rows, columns, 3, H, W), or (N, K, 3, H, W) if `chosen` holds K row-major view indices.
        """
        rows, columns = self.views
        indices = torch.arange(rows * columns) if chosen is None else torch.as_tensor(chosen)
        row, column = indices // columns + 1, indices % columns + 1
        stacks = torch.cat([field[:, row + down, column + right] for down, right in NEIGHBOURS], dim=2)
        stacks = _channels_last(stacks.flatten(0, 1))
        features = self.view_stem(stacks)
        if self.global_channels:
            shared = self.encode(field[:, 1:-1, 1:-1]).repeat_interleave(len(indices), dim=0)
            features = torch.cat([features, _channels_last(shared)], dim=1)
        restored = RevivingReLU.apply(self.view_tail(self.view_blocks(features))) + stacks[:, :3]
        return restored.unflatten(0, (-1, rows, columns) if chosen is None else (-1, len(indices)))


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)
