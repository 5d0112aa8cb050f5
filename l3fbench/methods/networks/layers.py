"""Layers that networks share. A field is (N, rows, columns, channels, H, W)."""

import re
from contextlib import AbstractContextManager, nullcontext

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.errors import UsageError
from l3fbench.methods.networks import init

# The first channel of the view itself in `neighbourhoods`.
OWN_VIEW = 12


def same_size(inputs: int, outputs: int, size: int = 3, *, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """A zero-padded convolution with PyTorch's default initialisation."""
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=bias)


def without_autocast(like: Tensor) -> AbstractContextManager[object]:
    """Turn autocast off on the device of `like`. The meta device, where operations are counted, has none."""
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)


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


def convolution(inputs: int, outputs: int, size: int = 3, *, stride: int = 1, slope: float = 1) -> nn.Conv2d:
    """A zero-padded convolution with He initialisation for the next ReLU's negative `slope` (1: linear)."""
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.kaiming_normal_(layer.weight, a=slope)
    nn.init.zeros_(init.bias_of(layer))
    return layer


def depthwise(channels: int, size: int = 3, *, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(channels, channels, size, padding=size // 2, groups=channels, bias=bias)


class ResidualBlock(nn.Module):
    """Convolution, ReLU (leaky if it has a slope), convolution, plus the input."""

    def __init__(self, channels: int, slope: float = 0) -> None:
        super().__init__()
        self.conv1 = convolution(channels, channels, slope=slope)
        self.activation = nn.LeakyReLU(slope, inplace=True) if slope else nn.ReLU(inplace=True)
        self.conv2 = init.zero_weights(convolution(channels, channels))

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
