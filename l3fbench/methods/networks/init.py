"""Initialisations that networks share, most of which make a new network pass the image through."""

from typing import cast

import torch
from torch import Tensor, nn

MIDDLE_GREY = 0.45


def convolution_at(module: nn.Module, name: str) -> nn.Conv2d:
    return cast(nn.Conv2d, module.get_submodule(name))


def bias_of(layer: nn.Conv2d | nn.ConvTranspose2d) -> Tensor:
    assert layer.bias is not None
    return layer.bias


def zero_biases(module: nn.Module) -> None:
    for name, parameter in module.named_parameters():
        if name.endswith(".bias"):
            nn.init.zeros_(parameter)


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


def pass_through(module: nn.Module, first_inputs: dict[str, int], count: int = 3) -> None:
    """Make each named convolution copy `count` channels, from its first input on, to its first outputs."""
    for name, first_input in first_inputs.items():
        pass_colours(convolution_at(module, name), first_input, count=count)


@torch.no_grad()
def centre_input(first: nn.Conv2d, gain: float = 1) -> nn.Conv2d:
    """Make a first layer act on `gain * input - MIDDLE_GREY`, since centred features train much faster."""
    bias_of(first).copy_(-MIDDLE_GREY * first.weight.sum(dim=(1, 2, 3)))
    first.weight *= gain
    return first
