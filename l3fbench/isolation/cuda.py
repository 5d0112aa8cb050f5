"""Sending what published code asks of CUDA to the device that was chosen, which may be the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def route_cuda(torch: Any, device: str) -> None:
    """From now on `.cuda()`, `device="cuda"`, CUDA's tensor types and CUDA-tagged files mean `device`."""
    # This call also fixes which GPUs are visible, before a repository sets CUDA_VISIBLE_DEVICES itself.
    has_cuda = torch.cuda.is_available()
    if device == "auto":
        device = "cuda:0" if has_cuda else "cpu"

    def routed(value: Any) -> Any:
        if isinstance(value, str) and value.startswith("torch.cuda.") and not device.startswith("cuda"):
            return value.replace("cuda.", "")
        on_cuda = isinstance(value, (str, torch.device)) and str(value).partition(":")[0] == "cuda"
        return torch.device(device) if on_cuda else value

    def call(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        return function(*map(routed, arguments), **{name: routed(each) for name, each in keywords.items()})

    def load(file: Any, map_location: Any = None, *arguments: Any, **keywords: Any) -> Any:
        def place(storage: Any, tag: str) -> Any:
            return torch.serialization.default_restore_location(storage, str(routed(tag)))

        location = place if map_location is None else routed(map_location)
        return plain_load(file, location, *arguments, **keywords)

    plain_load, torch.load = torch.load, load
    torch.Tensor.cuda = lambda tensor, *_, **__: tensor.to(device)
    # Each replacement is a function of its own, since PyTorch's compiler tells them apart by identity.
    torch.cuda.set_device = lambda *_, **__: None
    if not device.startswith("cuda"):
        torch.cuda.synchronize = lambda *_, **__: None
        for kind in ("Float", "Double", "Half", "Long", "Int", "Byte", "Bool"):
            setattr(torch.cuda, f"{kind}Tensor", getattr(torch, f"{kind}Tensor", None))
    if not hasattr(getattr(torch, "overrides", None), "TorchFunctionMode"):
        # Before PyTorch 1.13, only moves can be redirected.
        plain_move = torch.Tensor.to
        torch.Tensor.to = lambda *arguments, **keywords: call(plain_move, *arguments, **keywords)
        return

    class Routing(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return call(function, *args, **kwargs or {})

    Routing().__enter__()
