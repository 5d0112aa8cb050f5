"""L3Fnet's faster forward pass for inference, which shares Stage I and folds the last layers."""

from collections.abc import Callable
from typing import cast

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.lightfield import LightField
from l3fbench.methods.inference.devices import convolve, round_kernels
from l3fbench.methods.inference.tiler import Restored, Runner, Span, Tile, TileSpec
from l3fbench.methods.networks import init
from l3fbench.methods.networks.l3fnet import NEIGHBOURS, L3Fnet, Stem, Tail
from l3fbench.methods.networks.layers import ResidualBlock

BAND_ROWS = 64
# Receptive radius of the stem's two convolutions. It is even, so the stride stays aligned in every band.
MARGIN = 4

# For each edge of (N, y, x, C): the index of the border line, and of the three lines that it depends on.
_EDGES = [
    ((*before, line), (*before, strip))
    for before in ((slice(None),), (slice(None), slice(None)))
    for line, strip in ((0, slice(None, 3)), (-1, slice(-3, None)))
]


def _cast_kernels(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `weight` in `dtype` and channels-last, using `round_kernels` for bfloat16."""
    weight = round_kernels(weight) if dtype == torch.bfloat16 else weight.to(dtype)
    return weight.contiguous(memory_format=torch.channels_last)


def fill_from_stem(out: Tensor, stem: Stem, rows_of: Callable[[slice], Tensor], dtype: torch.dtype) -> None:
    """Write the stem's output into `out`, (N, H / 2, W / 2, C), one band of rows at a time.

    `rows_of(rows)` returns those rows of the input views, (N, views, H, W, 3), which are stacked as channels.
    Bands stay in the cache, and Stage I's whole stack would be a second copy of the light field.
    """
    wide, halving = (
        (_cast_kernels(layer.weight, dtype), init.bias_of(layer).to(dtype))
        for layer in (stem.wide, stem.halving)
    )
    height = 2 * out.shape[1]
    for start in range(0, height, BAND_ROWS):
        first, stop = max(0, start - MARGIN), min(height, start + BAND_ROWS)
        views = rows_of(slice(first, min(height, stop + MARGIN))).to(dtype)
        band = convolve(convolve(torch.cat(views.unbind(1), dim=-1), *wide, 3), *halving, 1, stride=2)
        out[:, start // 2 : stop // 2] = band[:, (start - first) // 2 : (stop - first) // 2]


def _to_images(blocks: Tensor) -> Tensor:
    return rearrange(blocks, "n y x (dy dx rgb) -> n (y dy) (x dx) rgb", dy=2, dx=2)


class FoldedTail:
    """Computes `tail(features + closing(hidden))`, where `closing` is the last block's second convolution.

    The tail alone is a 3x3 convolution to the twelve values of each 2x2 block, and with `closing` a 5x5.
    """

    def __init__(self, closing: nn.Conv2d, tail: Tail, dtype: torch.dtype) -> None:
        to_colour = tail.to_colour.weight
        # The response to one feature, two pixels either side of its own block.
        response = functional.conv2d(tail.doubling.weight, to_colour, padding=3)
        weight = rearrange(response, "feature rgb (y dy) (x dx) -> (dy dx rgb) feature y x", dy=2, dx=2).flip(
            2, 3
        )
        self.weight, self.closing = _cast_kernels(weight, dtype), _cast_kernels(closing.weight, dtype)
        self.through_closing = _cast_kernels(functional.conv_transpose2d(weight, closing.weight), dtype)
        self.closing_bias = torch.einsum("oiyx,i->oyx", weight, init.bias_of(closing)).unsqueeze(1)
        self.doubling_bias = torch.einsum("oiyx,i->oyx", to_colour, init.bias_of(tail.doubling)).unsqueeze(1)
        self.bias = init.bias_of(tail.to_colour)

    def offset(self, size: tuple[int, int]) -> Tensor:
        """Return the biases' contribution, (1, H, W, 3), which zero padding reduces at the border."""
        ones = self.bias.new_ones(1, *size, 1)
        earlier = _to_images(convolve(ones[:, ::2, ::2], self.closing_bias, None, 1))
        return earlier + convolve(ones, self.doubling_bias, self.bias, 1)

    def __call__(self, features: Tensor, hidden: Tensor, offset: Tensor) -> Tensor:
        """Map `features` and `hidden`, both (N, H / 2, W / 2, C), to float32 (N, H, W, 3)."""
        blocks = convolve(hidden, self.through_closing, None, 2)
        # The folded 5x5 ignores the zero padding between its two parts, so recompute the border.
        for line, strip in _EDGES:
            blocks[line] = convolve(convolve(hidden[strip], self.closing, None, 1), self.weight, None, 1)[
                line
            ]
        return _to_images(blocks.float().add_(convolve(features, self.weight, None, 1))).add_(offset)


class FastL3Fnet:
    """L3Fnet with Stage I, and its part of Stage II's first convolution, computed once per tile."""

    def __init__(
        self, module: L3Fnet, runner: Runner, amplify: Callable[[Tensor], Tensor] = lambda dark: dark
    ):
        self.module, self.runner, self.amplify = module, runner, amplify
        blocks = cast(list[ResidualBlock], list(module.view_blocks))
        self.own, self.later_blocks = module.channels - module.global_channels, blocks[1:]
        self.first, self.closings = blocks[0].conv1, [block.conv2 for block in blocks]
        self.own_half, self.global_half = (
            _cast_kernels(half, runner.dtype) for half in self.first.weight.tensor_split([self.own], dim=1)
        )
        self.tail = FoldedTail(self.closings[-1], module.view_tail, runner.dtype)
        depth = len(blocks) + (len(module.global_blocks) if module.global_channels else 0)
        self.tile_spec = TileSpec(
            multiple=2, receptive_radius=6 + 4 * depth, floats_per_pixel=2 * max(128, module.channels)
        )

    def restore(self, dark: LightField) -> LightField:
        """Restore the views of `dark`, (row, column, y, x, RGB), inside its outermost ring."""
        window = dark[1:-1, 1:-1]
        restored = np.empty(window.shape, np.float32)
        stacks = [
            [dark[1 + row + down, 1 + column + right] for down, right in NEIGHBOURS]
            for row, column in np.ndindex(window.shape[:2])
        ]

        def prepare(tile: Tile) -> tuple[Tensor, ...]:
            return self.tail.offset(tile.size), *self._stage_one(window, tile)

        def compute(tile: Tile, *shared: Tensor) -> Tensor:
            views = self._send([view for stack in stacks[tile.items] for view in stack], tile)
            return self._stage_two(views.unflatten(0, (-1, len(NEIGHBOURS))), *shared)

        self.runner.fill(restored.reshape(-1, *window.shape[2:]), self.tile_spec, compute, prepare)
        return restored

    def _send(self, views: list[LightField], tile: Tile) -> Tensor:
        return self.amplify(self.runner.send(views, tile))

    def _stage_one(self, window: LightField, tile: Tile) -> tuple[Tensor, ...]:
        """Return the global features, and their contribution to Stage II's first convolution."""
        module, dtype = self.module, self.runner.dtype
        if not module.global_channels:
            return ()
        views = [view for column in window.swapaxes(0, 1) for view in column]

        def rows_of(rows: slice) -> Tensor:
            read = slice(tile.y.read.start + rows.start, tile.y.read.start + rows.stop)
            return self._send(views, Tile(tile.items, Span(read, read), tile.x))[None]

        shape = (1, tile.size[0] // 2, tile.size[1] // 2, module.channels)
        features = torch.empty(shape, dtype=dtype, device=self.runner.device)
        fill_from_stem(features, module.global_stem, rows_of, dtype)
        with self.runner.autocast():
            encoded = (
                module.global_tail(module.global_blocks(features.movedim(-1, 1))).movedim(1, -1).to(dtype)
            )
        return encoded, convolve(encoded, self.global_half, None, 1)

    def _stage_two(self, stacks: Tensor, offset: Tensor, *shared: Tensor) -> Tensor:
        """Restore (N, H, W, 3) views from (N, 5, H, W, 3) stacks of each view and its neighbours."""
        shape = (len(stacks), stacks.shape[2] // 2, stacks.shape[3] // 2, self.module.channels)
        features = stacks.new_empty(shape, dtype=self.runner.dtype)
        own = features[..., : self.own]
        # In float32, since rounding the input and these few weights would tint the image.
        fill_from_stem(own, self.module.view_stem, lambda rows: stacks[:, :, rows], torch.float32)
        hidden = convolve(own, self.own_half, init.bias_of(self.first).to(features.dtype), 1)
        if shared:
            features[..., self.own :] = shared[0]
            hidden += shared[1]
        features, hidden = features.movedim(-1, 1), hidden.relu_().movedim(-1, 1)
        with self.runner.autocast():
            for closing, block in zip(self.closings, self.later_blocks, strict=False):
                features += closing(hidden)
                hidden = block.conv1(features).relu_()
        return self.tail(features.movedim(1, -1), hidden.movedim(1, -1), offset).relu_().add_(stacks[:, 0])


def restore_field(module: L3Fnet, dark: LightField, runner: Runner) -> Restored:
    return FastL3Fnet(module, runner).restore(dark), {}
