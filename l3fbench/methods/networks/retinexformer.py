"""Retinexformer (Cai et al. 2023). `convert_checkpoint` maps its authors' names to those used here."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.lightfield import Image, LightField
from l3fbench.methods.hooks import Phase, TrainingContext, TrainingSetup
from l3fbench.methods.inference.thread_pool import in_chunks
from l3fbench.methods.inference.tiler import Restored, Runner, Tile, TileSpec
from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import depthwise, rename_keys

# Also the width of every head.
WIDTH = 40
# The share of the steps after which the authors' schedule restarts, and its last rate over its first.
_RESTART, _LAST_RATE = 46 / 150, 1e-6 / 2e-4
_TILES = TileSpec(multiple=4, receptive_radius=68, floats_per_pixel=640)

_RENAMED = {
    r"^body\.0\.(denoiser\.)?": "",
    r"encoder_layers\.(\d)\.0\.blocks": r"down.\1",
    r"encoder_layers\.(\d)\.1": r"halvings.\1",
    r"encoder_layers\.(\d)\.2": r"light_halvings.\1",
    r"bottleneck\.blocks": "bottleneck",
    r"decoder_layers\.(\d)\.0": r"doublings.\1",
    r"decoder_layers\.(\d)\.1": r"fusions.\1",
    r"decoder_layers\.(\d)\.2\.blocks": r"up.\1",
    r"\.1\.fn\.net": ".feed_forward",
    r"\.1\.norm": ".norm",
    r"\.0\.(rescale|to_[qkv]|proj|pos_emb)": r".\1",
}


def _linear(width: int, *, bias: bool = False) -> nn.Linear:
    layer = nn.Linear(width, width, bias=bias)
    nn.init.trunc_normal_(layer.weight, std=0.02)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def _heads(pixels: Tensor) -> Tensor:
    """Reshape (N, H, W, C) to (N, head, pixel, 40)."""
    return pixels.flatten(1, 2).unflatten(-1, (-1, WIDTH)).transpose(1, 2)


class Block(nn.Module):
    """Attention between channels, guided by the illumination, and a feed-forward network."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.rescale = nn.Parameter(torch.ones(width // WIDTH, 1, 1))
        self.to_q, self.to_k, self.to_v = (_linear(width) for _ in range(3))
        self.proj = _linear(width, bias=True)
        self.pos_emb = nn.Sequential(depthwise(width, bias=False), nn.GELU(), depthwise(width, bias=False))
        self.norm = nn.LayerNorm(width)
        self.feed_forward = nn.Sequential(
            nn.Conv2d(width, 4 * width, 1, bias=False),
            nn.GELU(),
            depthwise(4 * width, bias=False),
            nn.GELU(),
            nn.Conv2d(4 * width, width, 1, bias=False),
        )

    def sums(self, features: Tensor) -> Tensor:
        """Return the sums over pixels of key times query, and of their squares, as (3, N, head, 40, 40).

        Attention needs nothing else of the whole image, so a tiled image adds up the sums of its tiles.
        """
        keys, queries = (_heads(layer(features.movedim(1, -1))) for layer in (self.to_k, self.to_q))
        squares = (each.float().square().sum(dim=2, keepdim=True) for each in (keys, queries))
        return torch.stack(torch.broadcast_tensors((keys.mT @ queries).float(), *squares))

    def forward(self, features: Tensor, light: Tensor, sums: Tensor) -> Tensor:
        products, key_squares, query_squares = sums
        lengths = key_squares.clamp(min=1e-24).sqrt().mT * query_squares.clamp(min=1e-24).sqrt()
        attention = (self.rescale * products / lengths).softmax(dim=-1)
        features = in_chunks(partial(self._attend, attention), features, light, dim=2, margin=2)
        return in_chunks(self._apply_feed_forward, features, dim=2, margin=1)

    def _attend(self, attention: Tensor, features: Tensor, light: Tensor) -> Tensor:
        values = self.to_v(features.movedim(1, -1))
        # Each head's attention, and then `proj`, as one dense layer.
        mixing = torch.einsum("ohk,nhkv->nohv", self.proj.weight.unflatten(1, (-1, WIDTH)), attention)
        lit = values * light.movedim(1, -1)
        mixed = [
            functional.linear(*each, self.proj.bias) for each in zip(lit, mixing.flatten(2), strict=True)
        ]
        return features + torch.stack(mixed).movedim(-1, 1) + self.pos_emb(values.movedim(-1, 1))

    def _apply_feed_forward(self, features: Tensor) -> Tensor:
        return features + self.feed_forward(self.norm(features.movedim(1, -1)).movedim(-1, 1))


class Estimator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(4, WIDTH, 1)
        self.depth_conv = nn.Conv2d(WIDTH, WIDTH, 5, padding=2, groups=4)
        self.conv2 = nn.Conv2d(WIDTH, 3, 1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the lit images and the illumination features."""
        light = self.depth_conv(self.conv1(torch.cat([images, images.mean(dim=1, keepdim=True)], dim=1)))
        return images + images * self.conv2(light), light


def _blocks(count: int, width: int) -> nn.ModuleList:
    return nn.ModuleList(Block(width) for _ in range(count))


def _authors_rate(step: int, steps: int) -> float:
    """Return the factor on the learning rate: a cosine from 1 to 1.5, then one from 1 to nearly 0."""
    restart = _RESTART * steps
    end, done = (
        (1.5, step / restart) if step < restart else (_LAST_RATE, (step - restart) / (steps - restart))
    )
    return end + (1 - end) * (1 + math.cos(math.pi * done)) / 2


class Retinexformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = (WIDTH, 2 * WIDTH)
        self.estimator = Estimator()
        self.embedding = nn.Conv2d(3, WIDTH, 3, padding=1, bias=False)
        self.down = nn.ModuleList([_blocks(1, WIDTH), _blocks(2, 2 * WIDTH)])
        self.halvings, self.light_halvings = (
            nn.ModuleList(nn.Conv2d(width, 2 * width, 4, 2, 1, bias=False) for width in widths)
            for _ in range(2)
        )
        self.bottleneck = _blocks(2, 4 * WIDTH)
        self.doublings = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[::-1])
        self.fusions = nn.ModuleList(nn.Conv2d(2 * width, width, 1, bias=False) for width in widths[::-1])
        self.up = nn.ModuleList([_blocks(2, 2 * WIDTH), _blocks(1, WIDTH)])
        self.mapping = nn.Conv2d(WIDTH, 3, 3, padding=1, bias=False)

    def forward(self, images: Tensor, sums_of: Callable[[Block, Tensor], Tensor] = Block.sums) -> Tensor:
        """Restore (N, 3, H, W), where 4 divides H and W. For a tile, `sums_of` gives its image's sums."""

        def run_blocks(blocks: nn.Module, features: Tensor, light: Tensor) -> Tensor:
            for block in blocks.children():
                assert isinstance(block, Block)
                features = block(features, light, sums_of(block, features))
            return features

        lit, light = self.estimator(images)
        features, skips = self.embedding(lit), []
        for blocks, halve, halve_light in zip(self.down, self.halvings, self.light_halvings, strict=True):
            features = run_blocks(blocks, features, light)
            skips.append((features, light))
            features, light = halve(features), halve_light(light)
        features = run_blocks(self.bottleneck, features, light)
        for double, fuse, blocks in zip(self.doublings, self.fusions, self.up, strict=True):
            skip, light = skips.pop()
            features = run_blocks(blocks, fuse(torch.cat([double(features), skip], dim=1)), light)
        return lit + self.mapping(features)

    def convert_checkpoint(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Rename the authors' keys, which start with "body.", to ours."""
        return rename_keys(state, _RENAMED) if any(name.startswith("body.") for name in state) else state

    @torch.no_grad()
    def start_as_gain(self, gain: float) -> None:
        init.centre_input(self.estimator.conv1, gain)
        init.bias_of(init.zero_weights(self.estimator.conv2)).fill_(gain - 1)
        init.zero_weights(self.mapping)
        # Without a bias, only kernels that sum to zero give centred features, which train much faster.
        self.embedding.weight -= self.embedding.weight.mean(dim=(1, 2, 3), keepdim=True)
        self.embedding.weight *= 4

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        recipe = context.recipe

        def predict(dark: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
            if self.training and recipe.flips and torch.rand(()) < 0.5:
                # With the flips, this gives every quarter turn.
                dark, reference = dark.mT, reference.mT
            if self.training and recipe.mixup:
                share = float(torch.distributions.Beta(recipe.mixup, recipe.mixup).sample())
                partners = torch.randperm(len(dark))
                dark, reference = (each.lerp(each[partners], share) for each in (dark, reference))
            return self(dark.contiguous(memory_format=torch.channels_last)), reference

        return TrainingSetup(
            uses=["mixup"],
            phases=[Phase("main", range(recipe.steps), rate=lambda step: _authors_rate(step, recipe.steps))],
            predict=predict,
            rate_factors={self.estimator.conv1.weight: context.start_gain or 1.0},
        )


class _UnknownSumsError(Exception):
    """Ends a pass at the first block whose sums are not known yet."""


def _view_sums(module: Retinexformer, view: Image, runner: Runner) -> dict[Block, Tensor]:
    """Add up each block's `sums` over a view's tiles: one pass a block, as each needs the earlier sums."""
    known: dict[Block, Tensor] = {}
    summing: dict[Block, Tensor] = {}

    def sums_of(tile: Tile, block: Block, features: Tensor) -> Tensor:
        if block in known:
            return known[block]
        kept = tile.own_part(tile.size[0] // features.shape[2], _TILES.multiple)
        summing[block] = block.sums(features[..., *kept]) + summing.get(block, 0)
        raise _UnknownSumsError

    for _ in range(sum(isinstance(each, Block) for each in module.modules())):
        for tile in runner.tiles_of(view, _TILES):
            with suppress(_UnknownSumsError):
                module(runner.send([view], tile).movedim(-1, 1), partial(sums_of, tile))
        known |= summing
    return known


def restore_field(module: Retinexformer, dark: LightField, runner: Runner) -> Restored:
    """Restore each view whole or, where that does not fit, in tiles that attend to the whole view."""
    views = [view for row in dark for view in row]
    sums = cache(lambda index: _view_sums(module, views[index], runner))

    def restore(images: Tensor, tile: Tile) -> Tensor:
        if tile.size[0] >= dark.shape[2] and tile.size[1] >= dark.shape[3]:
            return module(images)
        of_view = sums(tile.items.start)
        return module(images, lambda block, _: of_view[block])

    if runner.device.type == "cpu":
        # Tiles are slow, so allow enough for a whole Lytro view.
        runner.memory *= 3
    return runner.map_views(restore, dark, _TILES), {}
