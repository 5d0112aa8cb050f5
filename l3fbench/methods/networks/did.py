"""The residual denoiser of Maharjan et al. 2019, as released, for RGB."""

from torch import Tensor, nn

from l3fbench.methods.networks import init
from l3fbench.methods.networks.layers import AmplifyingNetwork, convolution, residual_blocks


class DID(AmplifyingNetwork):
    def __init__(self, gain: float | None) -> None:
        super().__init__(gain)
        self.head = init.centre_input(init.pass_colours(convolution(3, 64)))
        self.blocks = residual_blocks(32, 64, slope=0.2)
        self.closing = init.zero_weights(convolution(64, 64))
        self.to_colour = init.pass_colours(convolution(64, 3))
        nn.init.constant_(init.bias_of(self.to_colour), init.MIDDLE_GREY)

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) images. The output has the same shape."""
        features = self.head((images * self.gain).clamp(max=1))
        return self.to_colour(features + self.closing(self.blocks(features)))
