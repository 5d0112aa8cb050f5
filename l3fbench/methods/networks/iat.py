"""IAT, the Illumination-Adaptive Transformer (Cui et al. 2022). Names are those of its authors' file."""

import math
from collections import OrderedDict
from functools import cache

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.lightfield import LightField
from l3fbench.methods.hooks import Phase, TrainingContext, TrainingSetup
from l3fbench.methods.inference.tiler import Restored, Runner, Tile, TileSpec
from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import depthwise, without_autocast

LOCAL_WIDTH, GLOBAL_WIDTH = 16, 64
HEADS = 4
# The chance that training skips a branch of each block.
DROP_RATES = (0.01, 0.05, 0.1)
# The side of the first phase's patches, as a share of the second's.
_EARLY_SIDE = 0.64
# The global branch needs less memory. It claims as much, so that after a lack of memory both tilings shrink.
_GLOBAL_TILES = TileSpec(multiple=4, receptive_radius=7, floats_per_pixel=360)
_LOCAL_TILES = TileSpec(receptive_radius=11, floats_per_pixel=360)


def _mlp(first: nn.Module, second: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(fc1=first, activation=nn.GELU(), fc2=second))


class ColourNorm(nn.Module):
    """An affine map of each pixel's channels. Despite its name it takes no statistics."""

    def __init__(self) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(1, 1, LOCAL_WIDTH))
        self.beta = nn.Parameter(torch.zeros(1, 1, LOCAL_WIDTH))
        self.color = nn.Parameter(torch.eye(LOCAL_WIDTH))

    def forward(self, features: Tensor) -> Tensor:
        matrix = self.alpha.reshape(-1, 1) * self.color
        return functional.conv2d(features, matrix[..., None, None], self.beta.flatten())


class LocalBlock(nn.Module):
    def __init__(self, drop_rate: float) -> None:
        super().__init__()
        self.drop_rate = drop_rate
        self.gamma_1, self.gamma_2 = (
            nn.Parameter(torch.full((1, LOCAL_WIDTH, 1, 1), 1e-4)) for _ in range(2)
        )
        self.pos_embed = depthwise(LOCAL_WIDTH)
        self.norm1, self.norm2 = ColourNorm(), ColourNorm()
        self.conv1, self.conv2 = (nn.Conv2d(LOCAL_WIDTH, LOCAL_WIDTH, 1) for _ in range(2))
        self.attn = depthwise(LOCAL_WIDTH, 5)
        self.mlp = _mlp(
            nn.Conv2d(LOCAL_WIDTH, 4 * LOCAL_WIDTH, 1), nn.Conv2d(4 * LOCAL_WIDTH, LOCAL_WIDTH, 1)
        )

    def _scale(self, gamma: Tensor, images: int) -> Tensor:
        """Return a branch's factor for each image, with stochastic depth."""
        return gamma * functional.dropout(gamma.new_ones(images, 1, 1, 1), self.drop_rate, self.training)

    def forward(self, features: Tensor) -> Tensor:
        features = features + self.pos_embed(features)
        mixed = self.conv2(self.attn(self.conv1(self.norm1(features))))
        features = features + mixed * self._scale(self.gamma_1, len(features))
        return features + self.mlp(self.norm2(features)) * self._scale(self.gamma_2, len(features))


class LocalBranch(nn.Module):
    """Multiplies each pixel by one map, and adds another."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, LOCAL_WIDTH, 3, padding=1)
        self.mul_blocks, self.add_blocks = (nn.Sequential(*map(LocalBlock, DROP_RATES)) for _ in range(2))
        self.mul_end = nn.Sequential(nn.Conv2d(LOCAL_WIDTH, 3, 3, padding=1), nn.ReLU())
        self.add_end = nn.Sequential(nn.Conv2d(LOCAL_WIDTH, 3, 3, padding=1), nn.Tanh())

    def forward(self, images: Tensor) -> Tensor:
        features = functional.leaky_relu(self.conv1(images), 0.2)
        factor = self.mul_end(features + self.mul_blocks(features))
        return images * factor + self.add_end(features + self.add_blocks(features))


class QueryAttention(nn.Module):
    """Ten learnt queries that attend to every pixel."""

    def __init__(self) -> None:
        super().__init__()
        self.q = nn.Parameter(torch.ones(1, 10, GLOBAL_WIDTH))
        self.k, self.v = (nn.Linear(GLOBAL_WIDTH, GLOBAL_WIDTH, bias=False) for _ in range(2))
        self.proj = nn.Linear(GLOBAL_WIDTH, GLOBAL_WIDTH)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return each query's mean value, (N, head, query, 16), and the log of its total weight."""
        queries, keys, values = (
            rearrange(each, "n token (head c) -> n head token c", head=HEADS)
            for each in (self.q, self.k(pixels), self.v(pixels))
        )
        logits = (queries @ keys.mT).float() / math.sqrt(GLOBAL_WIDTH / HEADS)
        return logits.softmax(dim=-1) @ values, logits.logsumexp(dim=-1, keepdim=True)


class Generator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pos_embed = depthwise(GLOBAL_WIDTH)
        self.norm1, self.norm2 = nn.LayerNorm(GLOBAL_WIDTH), nn.LayerNorm(GLOBAL_WIDTH)
        self.attn = QueryAttention()
        self.mlp = _mlp(nn.Linear(GLOBAL_WIDTH, 4 * GLOBAL_WIDTH), nn.Linear(4 * GLOBAL_WIDTH, GLOBAL_WIDTH))


class GlobalBranch(nn.Module):
    """Predicts one colour matrix and one gamma for each image."""

    def __init__(self) -> None:
        super().__init__()
        self.gamma_base, self.color_base = nn.Parameter(torch.ones(1)), nn.Parameter(torch.eye(3))
        halvings = nn.Sequential(
            nn.Conv2d(3, GLOBAL_WIDTH // 2, 3, 2, 1),
            nn.BatchNorm2d(GLOBAL_WIDTH // 2),
            nn.GELU(),
            nn.Conv2d(GLOBAL_WIDTH // 2, GLOBAL_WIDTH, 3, 2, 1),
            nn.BatchNorm2d(GLOBAL_WIDTH),
        )
        self.conv_large = nn.Sequential(OrderedDict(proj=halvings))
        self.generator = Generator()
        self.gamma_linear, self.color_linear = nn.Linear(GLOBAL_WIDTH, 1), nn.Linear(GLOBAL_WIDTH, 1)
        # A random gamma may be negative, which sends black to infinity.
        for parameter in (*self.gamma_linear.parameters(), *self.color_linear.parameters()):
            nn.init.zeros_(parameter)

    def attend(
        self, images: Tensor, kept: tuple[slice, slice] = (slice(None), slice(None))
    ) -> tuple[Tensor, Tensor]:
        """Return the outputs of `QueryAttention` for the `kept` part of the quarter-size features."""
        features = self.conv_large(images)
        features = (features + self.generator.pos_embed(features))[..., *kept]
        return self.generator.attn(self.generator.norm1(features.flatten(2).mT))

    def tone(self, attended: Tensor) -> tuple[Tensor, Tensor]:
        """Return the colour matrices, (N, 3, 3), and the gammas, (N, 1, 1, 1)."""
        # An error here tints the whole image.
        with without_autocast(attended):
            tokens = rearrange(attended.float(), "n head token c -> n token (head c)")
            tokens = self.generator.attn.proj(tokens)
            tokens = tokens + self.generator.mlp(self.generator.norm2(tokens))
            colour = self.color_base + self.color_linear(tokens[:, 1:]).reshape(-1, 3, 3)
            return colour, self.gamma_base + self.gamma_linear(tokens[:, :1])[..., None]


class IAT(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.local_net, self.global_net = LocalBranch(), GlobalBranch()

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) images of any size."""
        return self.with_tone(images, *self.global_net.tone(self.global_net.attend(images)[0]))

    def with_tone(self, images: Tensor, colour: Tensor, gamma: Tensor) -> Tensor:
        """Run the local branch, and apply a given colour matrix and gamma to its output."""
        mixed = (colour[..., None, None] * self.local_net(images)[:, None]).sum(dim=2)
        return mixed.clamp(1e-8, 1) ** gamma

    @torch.no_grad()
    def start_as_gain(self, gain: float) -> None:
        local = self.local_net
        init.centre_input(local.conv1, gain)
        for end, value in (("mul_end.0", gain), ("add_end.0", 0)):
            init.bias_of(init.zero_weights(init.convolution_at(local, end))).fill_(value)
        for block in local.modules():
            if isinstance(block, LocalBlock):
                # From 1e-4, a short training would end before the branches count.
                block.gamma_1.fill_(0.5)
                block.gamma_2.fill_(0.5)

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        recipe = context.recipe
        rates: dict[Tensor, float] = {}
        if context.start_gain is not None:
            # The tone is right from the start, and a small patch says little about it.
            rates = dict.fromkeys(self.global_net.parameters(), 0.003)
            rates[self.local_net.conv1.weight] = context.start_gain

        def on_smaller_patches(dark: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
            part = slice(math.ceil(_EARLY_SIDE * dark.shape[-1]))
            return context.loss(self(dark[..., part, part]), reference[..., part, part], step)

        def wave(peak: float, half_period: int, step: int) -> float:
            return peak * (1 + math.cos(math.pi * step / half_period)) / 2

        # The authors' half-period is the number of epochs, but they advance it with every batch.
        split = round(recipe.pretraining_share * recipe.steps)
        phases = [
            Phase(
                "patches",
                range(split),
                training_step=on_smaller_patches,
                rate=lambda step: wave(2, 200, step),
                weight_decay_factor=4,
            ),
            Phase("main", range(split, recipe.steps), rate=lambda step: wave(1, 400, step)),
        ]
        return TrainingSetup(
            uses=["pretraining_share"], phases=[each for each in phases if each.steps], rate_factors=rates
        )


def restore_field(module: IAT, dark: LightField, runner: Runner) -> Restored:
    """Restore each view in tiles, with the colour matrix and gamma that attention finds in the whole view."""
    views, branch = [view for row in dark for view in row], module.global_net

    @cache
    def attend(index: int) -> Tensor:
        parts = []
        for tile in runner.tiles_of(views[index], _GLOBAL_TILES):
            # Not padded, as the network takes any size.
            pixels = torch.tensor(views[index][None, tile.y.read, tile.x.read], device=runner.device)
            with without_autocast(pixels):
                parts.append(branch.attend(pixels.movedim(-1, 1), tile.own_part(4, 4)))
        means, log_weights = map(torch.stack, zip(*parts, strict=True))
        return (log_weights.softmax(dim=0) * means).sum(dim=0)

    def restore(images: Tensor, tile: Tile) -> Tensor:
        attended = torch.cat([attend(index) for index in range(len(views))[tile.items]])
        return module.with_tone(images, *branch.tone(attended))

    return runner.map_views(restore, dark, _LOCAL_TILES), {}
