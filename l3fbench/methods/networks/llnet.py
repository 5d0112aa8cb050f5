"""LLNet for colour (Lore, Akintayo and Sarkar 2017): a stacked denoising autoencoder of 17x17 patches."""

from functools import partial
from itertools import pairwise

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.errors import UsageError
from l3fbench.methods.hooks import Phase, TrainingContext, TrainingSetup
from l3fbench.methods.networks.layers import AmplifyingNetwork

PATCH = 17
WIDTHS = (3 * PATCH**2, 2000, 1900, 1800, 1900, 2000, 3 * PATCH**2)
LEVELS = 3
CORRUPTION, SPARSITY, SPARSITY_WEIGHT = 0.1, 0.2, 0.01
PATCHES_AT_ONCE = 2048
# The hidden layers start near the identity, which the full learning rate would destroy.
_HIDDEN_RATE_FACTOR = 0.005


class SigmoidLayer(nn.Linear):
    """sigmoid(W (x - 1/2) + b). The offset only reparametrises b, but makes a deep stack trainable."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input - 0.5).float().sigmoid()


def _patch_cosines() -> Tensor:
    """The orthonormal cosine transform over a patch's colours, rows and columns."""

    def cosines(size: int) -> Tensor:
        steps = torch.arange(size)
        return functional.normalize(torch.cos(torch.pi / size * steps[:, None] * (steps + 0.5)), dim=1)

    return torch.kron(cosines(3), torch.kron(cosines(PATCH), cosines(PATCH)))


def _cut_into_patches(images: Tensor) -> Tensor:
    return rearrange(images, "n rgb (i y) (j x) -> (n i j) rgb y x", y=PATCH, x=PATCH)


class LLNet(AmplifyingNetwork):
    def __init__(self, gain: float | None, stride: int) -> None:
        super().__init__(gain)
        if not 1 <= stride <= PATCH:
            raise UsageError(f"stride must be from 1 to {PATCH}, not {stride}.")
        self.stride = stride
        layers = [SigmoidLayer(inputs, outputs) for inputs, outputs in pairwise(WIDTHS)]
        self.layers = nn.ModuleList(layers)
        _start_near_identity(layers)

    def restore_patches(self, patches: Tensor) -> Tensor:
        """Restore (..., 867) dark patches, flattened in (RGB, y, x) order. The shape is kept."""
        return self._encode(patches * self.gain, len(self.layers))

    def _encode(self, patches: Tensor, depth: int) -> Tensor:
        for layer in self.layers[:depth]:
            patches = layer(patches)
        return patches

    def forward(self, images: Tensor) -> Tensor:
        """Restore (N, 3, H, W) of any size from patches `stride` apart, whose overlaps are averaged."""
        height, width = images.shape[-2:]
        bottom, right = (max(PATCH - side, (PATCH - side) % self.stride) for side in (height, width))
        padded = functional.pad(images, (0, right, 0, bottom), mode="replicate")
        total, count = torch.zeros_like(padded), torch.zeros_like(padded[:1, :1])
        across = (padded.shape[-1] - PATCH) // self.stride + 1
        step = self.stride * max(1, PATCHES_AT_ONCE // (across * len(images)))
        for top in range(0, padded.shape[-2] - PATCH + 1, step):
            lines = slice(top, top + step - self.stride + PATCH)
            band = padded[..., lines, :]
            patches = functional.unfold(band, PATCH, stride=self.stride)
            restored = self.restore_patches(patches.mT).mT
            size = band.shape[-2], band.shape[-1]
            total[..., lines, :] += functional.fold(restored, size, PATCH, stride=self.stride)
            ones = torch.ones_like(patches[:1, : PATCH**2])
            count[..., lines, :] += functional.fold(ones, size, PATCH, stride=self.stride)
        return (total / count)[..., :height, :width]

    def autoencoder(self, level: int) -> nn.ModuleList:
        """The encoder and decoder that are pre-trained together; level 0 is the outermost of `LEVELS`."""
        return nn.ModuleList([self.layers[level], self.layers[-1 - level]])

    def configure_training(self, context: TrainingContext) -> TrainingSetup:
        recipe = context.recipe
        steps, each = range(recipe.steps), int(recipe.pretraining_share * recipe.steps) // LEVELS
        layerwise = [
            Phase(
                f"autoencoder {level + 1}",
                steps[level * each : (level + 1) * each],
                self.autoencoder(level),
                partial(self._autoencoder_step, level),
            )
            for level in range(LEVELS)
        ]
        hidden = self.layers[:-1].parameters() if context.start_gain else ()
        return TrainingSetup(
            uses=["pretraining_share"],
            phases=[*layerwise, Phase("main", steps[LEVELS * each :])],
            multiple=PATCH,
            predict=self._predict,
            rate_factors=dict.fromkeys(hidden, _HIDDEN_RATE_FACTOR),
        )

    def _predict(self, dark: Tensor, reference: Tensor) -> tuple[Tensor, Tensor]:
        dark, reference = _cut_into_patches(dark), _cut_into_patches(reference)
        return self.restore_patches(dark.flatten(1)).view(reference.shape), reference

    def _autoencoder_step(self, level: int, dark: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
        """The sparse denoising loss of one autoencoder."""
        dark, reference = _cut_into_patches(dark), _cut_into_patches(reference)
        with torch.no_grad():
            noisy = self._encode(dark.flatten(1) * self.gain, level)
            clean = self._encode(reference.flatten(1), level)
            # Masked to the middle of the range, which is zero for a `SigmoidLayer`.
            noisy = noisy.masked_fill(torch.rand_like(noisy) < CORRUPTION, 0.5)
        encoder, decoder = self.autoencoder(level)
        hidden = encoder(noisy)
        activity = hidden.mean(dim=0).clamp(1e-6, 1 - 1e-6)
        divergence = SPARSITY * torch.log(SPARSITY / activity) + (1 - SPARSITY) * torch.log(
            (1 - SPARSITY) / (1 - activity)
        )
        error = (decoder(hidden) - clean).square().sum(dim=1).mean()
        return {"reconstruction": error, "sparsity": SPARSITY_WEIGHT * divergence.sum()}


@torch.no_grad()
def _start_near_identity(layers: list[SigmoidLayer]) -> None:
    """Initialise the layers to pass a patch's DCT through the sigmoids' linear range (slope 1/4)."""
    cosines, carried = _patch_cosines(), WIDTHS[0]
    # DCT coefficients shrink with frequency; scale them so that all stay in that range.
    steps = torch.arange(float(PATCH))
    scales = (0.04 + 0.15 * steps.hypot(steps[:, None])).flatten().repeat(3)[:, None]
    for layer in layers:
        layer.bias.zero_()
        layer.weight[:carried] = 0
    layers[0].weight[:carried] = cosines * scales
    for layer in layers[1:-1]:
        layer.weight[:carried, :carried] = 4 * torch.eye(carried)
    layers[-1].weight[:, :carried] = 4 * 5 * (cosines / scales).T
