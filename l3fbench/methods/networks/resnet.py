"""The single-image baseline of the L3Fnet paper's section VI-E: L3Fnet's ten blocks end to end."""

from contextlib import nullcontext

from torch import Tensor, nn

from l3fbench.methods.hooks import TrainingContext, TrainingSetup
from l3fbench.methods.networks.l3fnet import RevivingReLU, Stem, Tail, end_layer_rates, start_as_gain
from l3fbench.methods.networks.layers import residual_blocks, without_autocast


class ResNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = Stem(3, 64, 128)
        self.blocks = residual_blocks(10, 128)
        self.tail = Tail(128, 128)

    def start_as_gain(self, gain: float) -> None:
        start_as_gain(self.stem, self.tail, gain)

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        return TrainingSetup(rate_factors=end_layer_rates(self, context.start_gain))

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) images, where H and W are even. The shape is kept."""
        # The ends carry the image itself, which bf16 would tint. Training can make up for that.
        exact = nullcontext() if self.training else without_autocast(images)
        with exact:
            features = self.stem(images)
        features = self.blocks(features)
        with exact:
            return RevivingReLU.apply(self.tail(features)) + images
