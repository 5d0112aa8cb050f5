"""Convolutions in bfloat16 that leave a picture's tone alone.

A weight's rounding error is the same at every pixel, so it tints the picture instead of averaging out.
PSNR feels a tint far more than noise of the same size.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

# A layer with so few inputs or outputs reads or writes the picture itself, and is cheap.
THIN_CHANNELS = 4


def rounded(weight: Tensor) -> Tensor:
    """Kernels (out, in, y, x) in bfloat16, each with nearly its exact sum: its gain on a plain area.

    What rounding loses goes to the kernel's smallest tap, where bfloat16's steps are finest.
    """
    taps = weight.flatten(2).float()
    nearest = taps.bfloat16().float()
    lost = (taps - nearest).sum(dim=2, keepdim=True)
    smallest = taps.abs().argmin(dim=2, keepdim=True)
    return nearest.scatter_add_(2, smallest, lost).bfloat16().reshape(weight.shape)


class UntintedConvolutions(TorchFunctionMode):
    """Under autocast, keeps any network's thin 2D convolutions in float32, and rounds the others as above."""

    def __init__(self) -> None:
        super().__init__()
        self._rounded: dict[Tensor, Tensor] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return (self._convolve if func is torch.conv2d else func)(*args, **kwargs or {})

    def _convolve(
        self, input: Tensor, weight: Tensor, bias: Tensor | None = None, *args: Any, **kwargs: Any
    ) -> Tensor:
        if not torch.is_autocast_enabled(input.device.type):
            return torch.conv2d(input, weight, bias, *args, **kwargs)
        if min(input.shape[-3], len(weight)) > THIN_CHANNELS:
            return torch.conv2d(input, self._kernels(weight), bias, *args, **kwargs)
        with torch.autocast(input.device.type, enabled=False):
            bias = None if bias is None else bias.float()
            return torch.conv2d(input.float(), weight.float(), bias, *args, **kwargs)

    def _kernels(self, weight: Tensor) -> Tensor:
        # Other tensors may be computed anew for every picture.
        if not isinstance(weight, nn.Parameter):
            return rounded(weight)
        if weight not in self._rounded:
            self._rounded[weight] = rounded(weight)
        return self._rounded[weight]
