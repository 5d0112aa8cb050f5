"""Layers, initialisations and losses that networks share. A field is (N, rows, columns, channels, H, W)."""

import re
from collections.abc import Callable
from typing import cast

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.errors import UsageError
from l3fbench.losses import ssim
from l3fbench.methods.recipe import Recipe

# The first channel of the view itself in `neighbourhoods`.
OWN_VIEW = 12
# The recipe fields that `l1_and_ssim` applies.
L1_AND_SSIM = ("l1_weight", "ssim_weight")


def same_size(inputs: int, outputs: int, size: int = 3, *, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """A zero-padded convolution with PyTorch's default initialisation."""
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=bias)


def stack_views(field: Tensor, images: str, channels: str) -> Tensor:
    """Regroup a field's axes `n row column c` into a channels-last batch (images, channels, H, W)."""
    pixels = rearrange(field, f"n row column c y x -> ({images}) y x ({channels})")
    return pixels.contiguous().movedim(-1, 1)


def neighbourhoods(field: Tensor) -> Tensor:
    """Each view's 3x3 neighbours, row by row and zero outside the grid: (N rows columns, 27, H, W)."""
    rows, columns = field.shape[1:3]
    padded = functional.pad(field.movedim(3, -1), (0, 0, 0, 0, 0, 0, 1, 1, 1, 1))
    shifted = [
        padded[:, down : down + rows, right : right + columns] for down in range(3) for right in range(3)
    ]
    return torch.cat(shifted, dim=-1).flatten(0, 2).movedim(-1, 1)


def convolution_at(module: nn.Module, name: str) -> nn.Conv2d:
    return cast(nn.Conv2d, module.get_submodule(name))


def pass_through(module: nn.Module, first_inputs: dict[str, int], count: int = 3) -> None:
    """Make each named convolution copy `count` channels, from its first input on, to its first outputs."""
    for name, first_input in first_inputs.items():
        pass_colours(convolution_at(module, name), first_input, count=count)


def zero_biases(module: nn.Module) -> None:
    for name, parameter in module.named_parameters():
        if name.endswith(".bias"):
            nn.init.zeros_(parameter)


def l1_and_ssim(
    recipe: Recipe, restored: Tensor, reference: Tensor, before_ssim: Callable[[Tensor], Tensor]
) -> dict[str, Tensor]:
    """The recipe's L1 and SSIM terms, where both images go through `before_ssim` for the second."""
    terms = {}
    if recipe.l1_weight:
        terms["l1"] = recipe.l1_weight * functional.l1_loss(restored, reference)
    if recipe.ssim_weight:
        terms["ssim"] = recipe.ssim_weight * (1 - ssim(before_ssim(restored), before_ssim(reference)))
    return terms


def clip(images: Tensor) -> Tensor:
    return images.clamp(0, 1)


MIDDLE_GREY = 0.45


def convolution(inputs: int, outputs: int, size: int = 3, *, stride: int = 1, slope: float = 1) -> nn.Conv2d:
    """A zero-padded convolution with He initialisation for the next ReLU's negative `slope` (1: linear)."""
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.kaiming_normal_(layer.weight, a=slope)
    nn.init.zeros_(bias_of(layer))
    return layer


def depthwise(channels: int, size: int = 3, *, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, size, padding=size // 2, groups=channels, bias=bias)


def bias_of(layer: nn.Conv2d | nn.ConvTranspose2d) -> Tensor:
    assert layer.bias is not None
    return layer.bias


def zero_weights(layer: nn.Conv2d) -> nn.Conv2d:
    """Zero the last layer of a residual branch, so that a deep network starts as a shallow one."""
    nn.init.zeros_(layer.weight)
    return layer


@torch.no_grad()
def pass_colours(layer: nn.Conv2d, first_input: int = 0, scale: float = 1, count: int = 3) -> nn.Conv2d:
    """Initialise the first `count` output channels to copy as many input channels, times `scale`."""
    middle = layer.kernel_size[0] // 2
    layer.weight[:count] = 0
    layer.weight[:count, first_input : first_input + count, middle, middle] = scale * torch.eye(count)
    return layer


@torch.no_grad()
def centre_input(first: nn.Conv2d, gain: float = 1) -> nn.Conv2d:
    """Make a first layer act on `gain * input - MIDDLE_GREY`, since centred features train much faster."""
    bias_of(first).copy_(-MIDDLE_GREY * first.weight.sum(dim=(1, 2, 3)))
    first.weight *= gain
    return first


class ResidualBlock(nn.Module):
    """Convolution, ReLU (leaky if it has a slope), convolution, plus the input."""

    def __init__(self, channels: int, slope: float = 0) -> None:
        super().__init__()
        self.conv1 = convolution(channels, channels, slope=slope)
        self.activation = nn.LeakyReLU(slope, inplace=True) if slope else nn.ReLU(inplace=True)
        self.conv2 = zero_weights(convolution(channels, channels))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.conv2(self.activation(self.conv1(features)))


def residual_blocks(count: int, channels: int, slope: float = 0) -> nn.Sequential:
    return nn.Sequential(*(ResidualBlock(channels, slope) for _ in range(count)))


class AmplifyingNetwork(nn.Module):
    """A network that is built to multiply its input by `gain`, which is 1 if it is None (not fitted yet)."""

    def __init__(self, gain: float | None) -> None:
        super().__init__()
        if gain is not None and not 0 < gain < float("inf"):
            raise UsageError(f"gain must be a positive number, not {gain}.")
        self.gain = 1.0 if gain is None else float(gain)

    def start_as_gain(self, gain: float) -> float:
        return self.gain


def rename_keys(state: dict[str, Tensor], replacements: dict[str, str]) -> dict[str, Tensor]:
    """Apply each regular expression of `replacements`, in order, to the keys of a state dict."""
    for pattern, replacement in replacements.items():
        state = {re.sub(pattern, replacement, name): tensor for name, tensor in state.items()}
    return state


def require_at_least(least: int, **values: int) -> None:
    for name, value in values.items():
        if value < least:
            raise UsageError(f"{name} must be at least {least}, not {value}.")
