"""The self-guided network (Gu et al. 2019): coarse levels of an unshuffled image guide the finer ones."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import AmplifyingNetwork, convolution


def _conv_relu(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs, slope=0), nn.ReLU(inplace=True))


class GuidedHead(nn.Module):
    """A level's first convolution, fused with the output of the next coarser level if there is one."""

    def __init__(self, inputs: int, width: int, guided: bool) -> None:
        super().__init__()
        self.head = nn.Sequential(
            init.centre_input(convolution(inputs, width, slope=0)), nn.ReLU(inplace=True)
        )
        if guided:
            self.fuse = _conv_relu(width + width // 2, width)

    def forward(self, images: Tensor, guide: Tensor | None) -> Tensor:
        features = self.head(images)
        return features if guide is None else self.fuse(torch.cat([features, guide], dim=1))


class CoarseLevel(nn.Module):
    def __init__(self, inputs: int, width: int, guided: bool) -> None:
        super().__init__()
        self.head = GuidedHead(inputs, width, guided)
        self.residual = nn.Sequential(
            _conv_relu(width, width), _conv_relu(width, width), init.zero_weights(convolution(width, width))
        )
        self.tail = _conv_relu(width, width)

    def forward(self, images: Tensor, guide: Tensor | None) -> Tensor:
        features = self.head(images, guide)
        return functional.pixel_shuffle(self.tail(features + self.residual(features)), 2)


class SGN(AmplifyingNetwork):
    def __init__(self, gain: float | None) -> None:
        super().__init__(gain)
        self.coarse = nn.ModuleList(
            CoarseLevel(3 * 4**depth, 32 * 2**depth, guided=depth < 3) for depth in (3, 2, 1)
        )
        self.head = GuidedHead(3, 32, guided=True)
        self.body = nn.Sequential(
            _conv_relu(32, 32), _conv_relu(32, 32), init.zero_weights(convolution(32, 3))
        )

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) images, where H and W are multiples of 8. The shape is kept."""
        pyramid = [(images * self.gain).clamp(max=1)]
        for _ in self.coarse:
            pyramid.append(functional.pixel_unshuffle(pyramid[-1], 2))
        guide = None
        for level in self.coarse:
            guide = level(pyramid.pop(), guide)
        return pyramid[0] + self.body(self.head(pyramid[0], guide))
