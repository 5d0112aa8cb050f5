"""The U-Net of Learning to See in the Dark (Chen et al. 2018), for RGB."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import AmplifyingNetwork, convolution

WIDTHS = (32, 64, 128, 256, 512)
SLOPE = 0.2


class Level(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = convolution(inputs, outputs, slope=SLOPE)
        self.second = convolution(outputs, outputs, slope=SLOPE)

    def forward(self, features: Tensor) -> Tensor:
        features = functional.leaky_relu_(self.first(features), SLOPE)
        return functional.leaky_relu_(self.second(features), SLOPE)


class SID(AmplifyingNetwork):
    def __init__(self, gain: float | None) -> None:
        super().__init__(gain)
        down = [Level(inputs, outputs) for inputs, outputs in pairwise((3, *WIDTHS))]
        up = [Level(wide, narrow) for wide, narrow in pairwise(reversed(WIDTHS))]
        self.down, self.up = nn.ModuleList(down), nn.ModuleList(up)
        self.doublings = nn.ModuleList(
            nn.ConvTranspose2d(wide, narrow, 2, stride=2, bias=False)
            for wide, narrow in pairwise(reversed(WIDTHS))
        )
        self.to_colour = convolution(WIDTHS[0], 3, 1)
        # Initialise the outermost skip connection to pass the amplified input through.
        init.pass_colours(up[-1].first, first_input=WIDTHS[0])
        for layer in (down[0].first, down[0].second, up[-1].second, self.to_colour):
            init.pass_colours(layer)
        nn.init.zeros_(init.bias_of(init.centre_input(down[0].first))[:3])

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) images, where H and W are multiples of 16. The shape is kept."""
        features = (images * self.gain).clamp(max=1)
        skips: list[Tensor] = []
        for level in self.down:
            skips.append(level(functional.max_pool2d(skips[-1], 2) if skips else features))
        features = skips.pop()
        for doubling, level in zip(self.doublings, self.up, strict=True):
            features = level(torch.cat([doubling(features), skips.pop()], dim=1))
        return self.to_colour(features)
