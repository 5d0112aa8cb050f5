"""Device and precision selection, and bfloat16 convolutions that do not shift an image's colours."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from l3fbench.errors import L3FBenchError, unknown_choice
from l3fbench.progress import log

# A layer with at most this many input or output channels reads or writes the image itself, and is cheap.
THIN_CHANNELS = 4


@cache
def _kernel_fault(name: str) -> str | None:
    """Try one kernel on a GPU. Return None, or a message that says why it failed."""
    try:
        torch.ones(1, device=name).add(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        return (
            f"PyTorch {torch.__version__} cannot run a kernel on {name} ({cause}). If the GPU is free, "
            "install a build that supports it from https://pytorch.org/get-started/locally/."
        )
    return None


@cache
def _works(name: str) -> bool:
    """Return whether a GPU can run a kernel. If it cannot, warn once."""
    if fault := _kernel_fault(name):
        log.warning(f"Not using {name}. {fault}")
    return not fault


def working_gpus() -> Iterator[str]:
    """Yield the CUDA devices that can run a kernel. None is touched until the iterator reaches it."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return filter(_works, (f"cuda:{index}" for index in range(count)))


def choose_device(name: str = "auto") -> torch.device:
    """The device for `cpu`, `cuda`, `cuda:N`, `mps` or `auto`: the first GPU that works, else the CPU."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return torch.device(next(working_gpus(), "mps" if present["mps"] and _works("mps") else "cpu"))
    if not re.fullmatch(r"cpu|mps|cuda(:(0|[1-9][0-9]?))?", name):
        raise unknown_choice("device", name, ["auto", "cpu", "cuda", "cuda:0", "mps"])
    device = torch.device(name)
    if not present[device.type] or (device.index or 0) >= max(1, torch.cuda.device_count()):
        raise L3FBenchError(f"PyTorch {torch.__version__} finds no device '{name}' on this machine.")
    if device.type != "cpu" and (fault := _kernel_fault(name)):
        raise L3FBenchError(fault)
    return device


class ContiguousInputs(TorchFunctionMode):
    """Gives convolutions and batch normalisation contiguous tensors, in both directions.

    On MPS, channels-last ones give wrong values or gradients (PyTorch's issues 175189, 180984 and 181411).
    """

    _FUNCTIONS = (torch.conv2d, torch.conv3d, torch.conv_transpose2d, torch.batch_norm, functional.batch_norm)

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func not in self._FUNCTIONS:
            return func(*args, **kwargs or {})
        contiguous = (each.contiguous() if isinstance(each, Tensor) else each for each in args)
        result = func(*contiguous, **kwargs or {})
        if result.requires_grad:
            result.register_hook(Tensor.contiguous)
        return result


def safe_layout(device: torch.device) -> AbstractContextManager[object]:
    """Return a context that keeps networks off the memory layouts that `device` computes wrongly."""
    return ContiguousInputs() if device.type == "mps" else nullcontext()


def has_native_bf16(device: torch.device) -> bool:
    """Whether the device supports bf16 in hardware. Emulated bf16 is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    has_onednn = device.type == "cpu" and torch.backends.mkldnn.is_available()
    return has_onednn and torch.cpu._is_avx512_bf16_supported()


def is_out_of_memory(error: RuntimeError) -> bool:
    """Return whether `error` is a lack of memory. CUDA has a type for it, and MPS only a message."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)


@contextmanager
def exact_float32() -> Iterator[None]:
    """Disable TF32 on CUDA. By default, cuDNN's convolutions round float32 to a 10-bit mantissa."""
    cudnn = torch.backends.cudnn
    operations: list[Any] = [cudnn.conv, cudnn.rnn, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]

    def apply(settings: list[str]) -> None:
        # PyTorch has an older set of switches too. Unless both agree, a user's code that reads them fails.
        cudnn.allow_tf32 = settings[0] == "tf32"
        torch.backends.cuda.matmul.allow_tf32 = settings[2] == "tf32"
        for operation, setting in zip(operations, settings, strict=True):
            operation.fp32_precision = setting

    before = [operation.fp32_precision for operation in operations]
    apply(["ieee"] * len(operations))
    try:
        yield
    finally:
        apply(before)


@contextmanager
def computing_on(device: torch.device, *, if_out_of_memory: str) -> Iterator[None]:
    """Compute in true float32 and in layouts that are safe on `device`, and explain a lack of memory."""
    try:
        with exact_float32(), safe_layout(device):
            yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        raise L3FBenchError(if_out_of_memory) from None


def round_kernels(weight: Tensor) -> Tensor:
    """Round (out, in, y, x) kernels to bfloat16, nearly preserving each kernel's sum (its DC gain).

    A weight's rounding error is the same at every pixel, so it tints the image instead of averaging out, and
    a tint changes PSNR far more than noise of the same size. Each kernel's total error is therefore added to
    its smallest tap, where bfloat16 is most precise.
    """
    taps = weight.flatten(2).float()
    nearest = taps.bfloat16().float()
    lost = (taps - nearest).sum(dim=2, keepdim=True)
    smallest = taps.abs().argmin(dim=2, keepdim=True)
    return nearest.scatter_add_(2, smallest, lost).bfloat16().reshape(weight.shape)


class UntintedConvolutions(TorchFunctionMode):
    """Under autocast, stops a network's 2D convolutions from tinting the image.

    Layers with at most `THIN_CHANNELS` inputs or outputs run in float32. The others use `round_kernels`.
    """

    def __init__(self) -> None:
        super().__init__()
        self._round_once = cache(round_kernels)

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
            # Cache only parameters: other tensors may be recomputed for every image.
            rounded = self._round_once(weight) if isinstance(weight, nn.Parameter) else round_kernels(weight)
            return torch.conv2d(input, rounded, bias, *args, **kwargs)
        with torch.autocast(input.device.type, enabled=False):
            bias = None if bias is None else bias.float()
            return torch.conv2d(input.float(), weight.float(), bias, *args, **kwargs)
