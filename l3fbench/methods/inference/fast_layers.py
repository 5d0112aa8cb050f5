"""Faster float32 convolutions and dense layers on a CPU, for the built-in networks."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from l3fbench.methods.inference.memory import empty
from l3fbench.methods.inference.winograd import SMALL_PRODUCT, convolve_3x3

# Below this many multiplications, a layer is left to PyTorch, whose call is cheaper.
LEAST_WORK = 4_000_000
# With fewer inputs, Winograd's transforms cost more than they save.
LEAST_CHANNELS = 24
# With fewer pixels, so does transforming the kernels.
LEAST_PIXELS = 512
# The rows of one matrix product, where that makes it small.
_FEW_ROWS = 64


def _is_channels_last(tensor: Tensor) -> bool:
    """Whether the axes lie in memory in the order N, H, W, C. As for PyTorch, there may be gaps."""
    strides = [tensor.stride(axis) for axis in (1, 3, 2, 0)]
    return tensor.shape[1] > 1 and strides[0] > 0 and strides == sorted(strides)


def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    """Compute a dense layer with NumPy's BLAS. PyTorch's, MKL, is a third slower on AMD's processors."""
    if input.numel() * len(weight) < LEAST_WORK:
        return None
    out = empty((*input.shape[:-1], len(weight)), input)
    rows, results = (each.reshape(-1, each.shape[-1]).numpy(force=True) for each in (input, out))
    small = weight.numel() * _FEW_ROWS <= SMALL_PRODUCT
    matrix = (weight.T.contiguous() if small else weight.T).numpy(force=True)
    batched = len(rows) // _FEW_ROWS * _FEW_ROWS if small else 0
    inputs, outputs = (each[:batched].reshape(-1, _FEW_ROWS, each.shape[1]) for each in (rows, results))
    np.matmul(inputs, matrix, out=outputs)
    np.matmul(rows[batched:], matrix, out=results[batched:])
    return out if bias is None else out.add_(bias)


def _convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: object = 1,
    padding: object = 0,
    dilation: object = 1,
    groups: int = 1,
) -> Tensor | None:
    count, channels, height, width = input.shape
    pixels, side = count * height * width, weight.shape[-1]
    usual = stride in (1, (1, 1)) and dilation in (1, (1, 1)) and padding in (side // 2, (side // 2,) * 2)
    if not (usual and groups == 1 and weight.shape[1:] == (channels, side, side)):
        return None
    if side == 1 and _is_channels_last(input):
        result = _linear(input.movedim(1, -1), weight.flatten(1), bias)
        return None if result is None else result.movedim(-1, 1)
    small = channels < LEAST_CHANNELS or pixels < LEAST_PIXELS or pixels * weight.numel() < LEAST_WORK
    if side != 3 or small:
        return None
    last = _is_channels_last(input) or _is_channels_last(weight)
    out = empty((count, len(weight), height, width), input, channels_last=last)
    convolve_3x3(input.movedim(1, -1), weight, bias, out.movedim(1, -1))
    return out


# Each returns None for a call that it leaves to PyTorch.
_FASTER: dict[Any, Callable[..., Tensor | None]] = {torch.conv2d: _convolution, functional.linear: _linear}


class FastLayers(TorchFunctionMode):
    """Computes 3x3 convolutions by Winograd's method, and 1x1 and dense layers as one matrix product.

    It is for inference on one thread. A result has the memory layout that PyTorch would give it.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = None
        if func in _FASTER and args[0].dtype == torch.float32 and not torch.is_autocast_enabled("cpu"):
            # PyTorch does not warn of overflow either.
            with np.errstate(all="ignore"):
                result = _FASTER[func](*args, **kwargs or {})
        return func(*args, **kwargs or {}) if result is None else result
