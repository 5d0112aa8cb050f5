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
from l3fbench.methods.networks.l3fnet import L3Fnet
from l3fbench.methods.networks.l3fnet_fast import FastL3Fnet
from l3fbench.methods.networks.layers import require_at_least


def to_pseudo_field(images: Tensor, block: int, rings: int = 0) -> Tensor:
    """(N, 3, H, W) to (N, B + 2 rings, B + 2 rings, 3, ceil(H / B), ceil(W / B)).

    View (r, c) of the window holds pixel (r, c) of every BxB block. The ring extends into the next blocks, so
    that a view's neighbours are always the adjacent pixels. Edges are repeated to fill the last blocks.
    """
    height, width = images.shape[-2:]
    margins = (rings, rings + -width % block, rings, rings + -height % block)
    side = block + 2 * rings
    blocks = functional.pad(images, margins, mode="replicate").unfold(2, side, block).unfold(3, side, block)
    return rearrange(blocks, "n rgb y x row column -> n row column rgb y x")


def from_pseudo_field(field: Tensor, size: tuple[int, ...]) -> Tensor:
    """Invert `to_pseudo_field`: (N, B, B, 3, h, w) to (N, 3, H, W), where `size` is (H, W)."""
    return rearrange(field, "n row column rgb y x -> n rgb (y row) (x column)")[..., : size[0], : size[1]]


class PseudoL3Fnet(nn.Module):
    def __init__(self, block: int = 10, **sizes: int) -> None:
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
            return setup.predict(self.pseudo_field(dark), self.pseudo_field(reference)[:, 1:-1, 1:-1])

        return replace(setup, multiple=2 * self.block, predict=predict)

    def pseudo_field(self, images: Tensor) -> Tensor:
        """Convert (N, 3, H, W) to L3Fnet's input: pseudo views of even size, with one ring."""
        height, width = images.shape[-2:]
        margins = (0, -width % (2 * self.block), 0, -height % (2 * self.block))
        return to_pseudo_field(functional.pad(images, margins, mode="replicate"), self.block, rings=1)

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) images of any size. The output has the same shape."""
        return from_pseudo_field(self.l3fnet(self.pseudo_field(images)), images.shape[-2:])


def restore_field(module: PseudoL3Fnet, dark: LightField, runner: Runner) -> Restored:
    fast, restored = FastL3Fnet(module.l3fnet, runner), np.empty(dark.shape, np.float32)
    for position in np.ndindex(dark.shape[:2]):
        image = torch.from_numpy(dark[position].copy()).movedim(-1, 0)[None]
        field = module.pseudo_field(image)[0].movedim(2, -1).numpy()
        window = torch.from_numpy(fast.restore(field)).movedim(-1, 2)[None]
        restored[position] = from_pseudo_field(window, dark.shape[2:4])[0].movedim(0, -1).numpy()
    return restored, {}
