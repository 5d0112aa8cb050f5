"""L3Fnet's faster forward pass for inference, which runs Stage I once for all views and folds the tail."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional

from l3fbench.lightfield import LightField
from l3fbench.methods.inference.tiler import Restored, Runner, Span, Tile, TileSpec, split_axis
from l3fbench.methods.networks import init
from l3fbench.methods.networks.l3fnet import NEIGHBOURS, L3Fnet, Tail
from l3fbench.methods.networks.layers import ResidualBlock

_BAND_ROWS = 64
_STEM = TileSpec(multiple=2, receptive_radius=4)


def _fold_tail(tail: Tail, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Express the tail as one 3x3 convolution to the twelve values of each 2x2 block of pixels.

    Returns its kernels, and the (1, 3, H, W) image that the biases add, which is smaller at the border.
    """
    to_colour = tail.to_colour.weight
    # The response to one feature, two pixels either side of its own block.
    response = functional.conv2d(tail.doubling.weight, to_colour, padding=3)
    kernels = rearrange(response, "feature rgb (y dy) (x dx) -> (dy dx rgb) feature y x", dy=2, dx=2)
    of_bias = torch.einsum("oiyx,i->oyx", to_colour, init.bias_of(tail.doubling))[:, None]
    offset = functional.conv2d(to_colour.new_ones(1, 1, *size), of_bias, tail.to_colour.bias, padding=1)
    return kernels.flip(2, 3), offset


def _stack(views: Tensor) -> Tensor:
    """Turn (N, views, H, W, 3) into channels-last (N, 3 views, H, W)."""
    return torch.cat(views.unbind(1), dim=-1).movedim(-1, 1)


def restore_field(
    module: L3Fnet, dark: LightField, runner: Runner, amplify: Callable[[Tensor], Tensor] = lambda dark: dark
) -> Restored:
    """Restore the views of `dark` inside its outermost ring. `amplify` is applied to each input first."""
    window = dark[1:-1, 1:-1]
    by_column = [view for column in window.swapaxes(0, 1) for view in column]
    neighbourhoods = [
        [dark[1 + row + down, 1 + column + right] for down, right in NEIGHBOURS]
        for row, column in np.ndindex(window.shape[:2])
    ]

    def stage_one(tile: Tile) -> Tensor:
        bands = []
        # The stem reads bands of rows, since the whole stack would be a second copy of the light field.
        for band in split_axis(tile.size[0], _BAND_ROWS, _STEM):
            rows = slice(tile.y.read.start + band.read.start, tile.y.read.start + band.read.stop)
            views = amplify(runner.send(by_column, Tile(tile.items, Span(rows, rows), tile.x)))
            features = module.global_stem(_stack(views[None]))
            bands.append(features[:, :, band.inner.start // 2 : band.inner.stop // 2])
        return module.global_tail(module.global_blocks(torch.cat(bands, dim=2)))

    def prepare(tile: Tile) -> tuple[Tensor, ...]:
        with runner.autocast():
            shared = [stage_one(tile)] if module.global_channels else []
        return *_fold_tail(module.view_tail, tile.size), *shared

    def stage_two(tile: Tile, tail_kernels: Tensor, offset: Tensor, *shared: Tensor) -> Tensor:
        views = runner.send([view for each in neighbourhoods[tile.items] for view in each], tile)
        stacks = _stack(amplify(views).unflatten(0, (-1, len(NEIGHBOURS))))
        # In float32, since rounding the input and these few weights would tint the image.
        own = module.view_stem(stacks).to(runner.dtype)
        features = torch.cat([own, *(each.expand(len(own), -1, -1, -1) for each in shared)], dim=1)
        with runner.autocast():
            # In place, which saves a large new tensor for each block.
            for block in cast(list[ResidualBlock], module.view_blocks):
                features += block.conv2(block.conv1(features).relu_())
            blocks = functional.conv2d(features, tail_kernels, padding=1)
        images = rearrange(blocks, "n (dy dx rgb) y x -> n (y dy) (x dx) rgb", dy=2, dx=2)
        return (images + offset.movedim(1, -1)).relu_().add_(stacks[:, :3].movedim(1, -1))

    depth = len(module.view_blocks) + (len(module.global_blocks) if module.global_channels else 0)
    tile_spec = TileSpec(2, receptive_radius=6 + 4 * depth, floats_per_pixel=2 * max(128, module.channels))
    restored = np.empty(window.shape, np.float32)
    runner.fill(restored.reshape(-1, *window.shape[2:]), tile_spec, stage_two, prepare)
    return restored, {}
