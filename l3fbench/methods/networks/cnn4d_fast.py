"""Fast inference for the 4D CNN, in blocks of views and on tiles whose margin shrinks at each layer."""

from itertools import pairwise, product
from math import ceil, prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.lightfield import LightField
from l3fbench.methods.inference.tiler import Restored, Runner, Span, Tile, TileSpec
from l3fbench.methods.networks import cnn4d

# The number of convolutions, and so the receptive radius in pixels.
DEPTH = 2 * cnn4d.BLOCKS + 3


def view_blocks(count: int, side: int) -> list[Span]:
    """Cover `count` views with the fewest blocks of `side` views. Each view uses its nearest block."""
    starts = np.linspace(0, count - side, ceil(count / side)).round().astype(int).tolist()
    cuts = [0, *((start + later + side) // 2 for start, later in pairwise(starts)), count]
    return [
        Span(slice(start, start + side), slice(cuts[index], cuts[index + 1]))
        for index, start in enumerate(starts)
    ]


def _needed(span: Span, layers: int) -> slice:
    """Return the pixels of `span` that its kept ones still depend on after this many `layers`."""
    margin = DEPTH - layers
    return slice(max(span.read.start, span.kept.start - margin), min(span.read.stop, span.kept.stop + margin))


def _region_within(tile: Tile, made_by: int, layers: int) -> tuple[slice, ...]:
    """Return the region that is needed after `layers`, relative to the output of layer number `made_by`."""
    return tuple(Span(_needed(span, made_by), _needed(span, layers)).inner for span in (tile.y, tile.x))


def _view_as(store: Tensor, shape: tuple[int, ...]) -> Tensor:
    """View the start of each row of the buffer `store` as an array of `shape`."""
    return store[:, : prod(shape)].unflatten(1, shape)


class FastCNN4D:
    """Computes `CNN4D.forward` on one block of views, with reused buffers and folded batch norm."""

    def __init__(self, module: cnn4d.CNN4D, runner: Runner) -> None:
        self.module, self.runner = module, runner
        self.of_views, self.of_taps, self.of_results = cnn4d.view_transforms(module.block, runner.device)
        products, views = self.of_views.shape
        # The extra eighth covers the kernels and the convolutions' own buffers.
        floats = (products + 3 * views) * cnn4d.WIDTH * 9 // 8
        self.tile_spec = TileSpec(receptive_radius=DEPTH, floats_per_pixel=floats)

    def __call__(self, views: Tensor, tile: Tile) -> Tensor:
        """Restore (views, y, x, 3). The shape is kept, but only the tile's kept pixels are computed."""
        module, shares = self.module, [len(self.of_views), *[len(views)] * 3]
        buffers = views.new_empty(sum(shares), prod(tile.size) * cnn4d.WIDTH)
        spectrum, store, stem_store, earlier_store = buffers.split(shares)
        done = 0

        def step(layer: nn.Module, features: Tensor, into: Tensor) -> Tensor:
            nonlocal done
            done += 1
            return self._convolve(layer, features, _region_within(tile, done - 1, done), spectrum, into)

        stem = features = functional.leaky_relu_(
            step(module.stem, views * module.gain, stem_store), cnn4d.SLOPE
        )
        earlier = _view_as(earlier_store, stem.shape[1:]).copy_(stem)
        for first, second in zip(module.firsts, module.seconds, strict=True):
            features = step(second, functional.leaky_relu_(step(first, features, store), cnn4d.SLOPE), store)
            skip = earlier[:, *_region_within(tile, 1, done)]
            skip.add_(features.add_(skip))
        features = step(module.closing, features, store).add_(stem[:, *_region_within(tile, 1, done)])
        restored = torch.empty_like(views)
        restored[:, tile.y.inner, tile.x.inner] = step(module.to_colour, features, store)
        return restored

    def _convolve(
        self, layer: nn.Module, features: Tensor, kept: tuple[slice, ...], spectrum: Tensor, into: Tensor
    ) -> Tensor:
        """Apply `layer`, and write its `kept` pixels to the buffer `into`, which may also hold `features`."""
        kernels, shift = self._kernels(layer)
        shape = (*(part.stop - part.start for part in kept), kernels.shape[1])
        inputs, results = _view_as(spectrum, features.shape[1:]), _view_as(spectrum, shape)
        out = _view_as(into, shape)

        def one_product(index: int) -> None:
            results[index] = cnn4d.convolve(inputs[index, None].to(kernels.dtype), kernels[index])[0][kept]

        torch.mm(self.of_views, features.flatten(1), out=inputs.flatten(1))
        list(self.runner.workers.map(one_product, range(len(kernels))))
        torch.mm(self.of_results, results.flatten(1), out=out.flatten(1))
        return out.add_(shift)

    def _kernels(self, layer: nn.Module) -> tuple[Tensor, Tensor | float]:
        """Return a layer's 2D kernels and bias with batch norm folded in. Caching all would take 120 MB."""
        if isinstance(layer, cnn4d.Convolution4d):
            # The first and last layers carry the image itself, so they stay in float32.
            return cnn4d.mix(self.of_taps, layer.weight.flatten(0, 1)), 0.0
        assert isinstance(layer, cnn4d.NormalisedConvolution)
        norm = layer.norm
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        kernels = cnn4d.mix(self.of_taps, layer.convolution.weight.flatten(0, 1) * scale.view(-1, 1, 1, 1))
        return kernels.to(self.runner.dtype), norm.bias - scale * norm.running_mean


def restore_field(module: cnn4d.CNN4D, dark: LightField, runner: Runner) -> Restored:
    fast, restored = FastCNN4D(module, runner), np.empty(dark.shape, np.float32)
    for rows, columns in product(*map(view_blocks, dark.shape[:2], module.block)):

        def compute(tile: Tile, rows: Span = rows, columns: Span = columns) -> Tensor:
            views = runner.send([dark[rows.read, columns.read]], tile).flatten(0, 2)
            return fast(views, tile).unflatten(0, (1, *module.block))[:, rows.inner, columns.inner]

        runner.fill(restored[None, rows.kept, columns.kept], fast.tile_spec, compute)
    module.compensation.apply(restored, dark)
    return restored, {}
