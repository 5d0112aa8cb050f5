"""What MSP, PFInet, DCUNet and LRT share. A field is (N, rows, columns, channels, H, W)."""

from collections.abc import Callable
from typing import cast

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional

from l3fbench.losses import ssim
from l3fbench.methods.networks.layers import pass_colours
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
