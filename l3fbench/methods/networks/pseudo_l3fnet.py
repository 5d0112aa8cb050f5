"""L3Fnet for single images, through the pseudo light field of the paper's section V."""

from dataclasses import replace

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.lightfield import LightField
from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.inference.tiler import Restored, Runner
from l3fbench.methods.networks import l3fnet_fast
from l3fbench.methods.networks.l3fnet import L3Fnet
from l3fbench.methods.networks.layers import require_at_least


def to_pseudo_field(images: Tensor, block: int) -> Tensor:
    """Turn (N, 3, H, W) into L3Fnet's input, (N, B + 2, B + 2, 3, h, w), where h and w are even.

    View (r, c) of the window holds pixel (r, c) of every BxB block. The ring extends into the next blocks, so
    that a view's neighbours are always the adjacent pixels. Edges are repeated to fill the last blocks.
    """
    bottom, right = (-length % (2 * block) for length in images.shape[-2:])
    margins, side = (1, 1 + right, 1, 1 + bottom), block + 2
    blocks = functional.pad(images, margins, mode="replicate").unfold(2, side, block).unfold(3, side, block)
    return rearrange(blocks, "n rgb y x row column -> n row column rgb y x")


def from_pseudo_field(field: Tensor, size: tuple[int, ...]) -> Tensor:
    """Turn a window without its ring, (N, B, B, 3, h, w), back into images of `size`, (N, 3, H, W)."""
    return rearrange(field, "n row column rgb y x -> n rgb (y row) (x column)")[..., : size[0], : size[1]]


class PseudoL3Fnet(nn.Module):
    def __init__(self, block: int, **sizes: int) -> None:
        super().__init__()
        require_at_least(1, block=block)
        self.block = block
        self.l3fnet = L3Fnet((block, block), **sizes)

    def start_as_gain(self, gain: float) -> None:
        self.l3fnet.start_as_gain(gain)

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        setup = self.l3fnet.configure_training(context)

        def predict(dark: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
            assert setup.predict is not None
            dark, reference = (to_pseudo_field(images, self.block) for images in (dark, reference))
            return setup.predict(dark, reference[:, 1:-1, 1:-1])

        return replace(setup, multiple=2 * self.block, predict=predict)

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) images of any size. The output has the same shape."""
        return from_pseudo_field(self.l3fnet(to_pseudo_field(images, self.block)), images.shape[-2:])


def restore_field(module: PseudoL3Fnet, dark: LightField, runner: Runner) -> Restored:
    restored = np.empty(dark.shape, np.float32)
    for position in np.ndindex(dark.shape[:2]):
        image = torch.from_numpy(dark[position].copy()).movedim(-1, 0)[None]
        field = to_pseudo_field(image, module.block)[0].movedim(2, -1).numpy()
        views, _ = l3fnet_fast.restore_field(module.l3fnet, field, runner)
        window = torch.from_numpy(views).movedim(-1, 2)[None]
        restored[position] = from_pseudo_field(window, dark.shape[2:4])[0].movedim(0, -1).numpy()
    return restored, {}
