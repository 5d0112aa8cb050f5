"""Read a PyTorch or safetensors checkpoint without running any code that it names."""

import pickle
import warnings
from argparse import Namespace
from io import BytesIO
from math import prod
from os import PathLike
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import safetensors.torch
from torch._weights_only_unpickler import _get_allowed_globals
from torch.serialization import load

from l3fbench.errors import L3FBenchError


class StandIn:
    """Takes the place of an unknown object. It keeps the object's attributes and items, but has no code."""

    __slots__ = ("__dict__", "_arguments", "_state")

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self._arguments = arguments

    def __call__(self, *arguments: Any) -> "StandIn":
        return StandIn(*arguments)

    def __setstate__(self, state: Any) -> None:
        self._state = state
        # A class with slots saves two dicts.
        for part in state if isinstance(state, tuple) else [state]:
            vars(self).update(part if isinstance(part, dict) else {})

    def __getitem__(self, key: Any) -> Any:
        return vars(self)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self)[key] = value

    def append(self, value: Any) -> None:
        self[len(vars(self))] = value


def _numpy_type(saved: StandIn) -> np.dtype[Any]:
    """Rebuild a dtype from its byte order and code alone. Its other fields could make bytes into pointers."""
    return np.dtype(saved._state[1] + saved._arguments[0])


def _numpy_scalar(dtype: StandIn, data: bytes | str) -> Any:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, _numpy_type(dtype))[0]


# What `weights_only=True` allows, and the plain values that training scripts save beside their weights.
_KNOWN_GLOBALS = _get_allowed_globals() | {
    "argparse.Namespace": Namespace,
    "builtins.bytes": bytes,
    "numpy.core.multiarray.scalar": _numpy_scalar,
    "numpy.core.multiarray._reconstruct": lambda *_: np.empty(0),
}


class _Unpickler(pickle._Unpickler):
    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("__builtin__", "builtins").replace("numpy._core", "numpy.core")
        known = _KNOWN_GLOBALS.get(f"{module}.{name}")
        return type(name, (StandIn,), {}) if known is None else known

    def _set_state(self) -> None:
        target, state = self.stack[-2:]
        if callable(target) and not isinstance(target, StandIn):
            raise pickle.UnpicklingError("it tries to change a class or a function")
        if isinstance(target, np.ndarray):
            version, shape, dtype, fortran_order, data = state
            if isinstance(data, list) and len(data) != prod(shape):
                raise pickle.UnpicklingError("an array lacks some of its objects")
            self.stack[-1] = version, shape, _numpy_type(dtype), fortran_order, data
        super().load_build()  # type: ignore[misc]

    dispatch = pickle._Unpickler.dispatch | {pickle.BUILD[0]: _set_state}  # type: ignore[assignment]


_SAFE_PICKLE = SimpleNamespace(
    __name__=__name__, Unpickler=_Unpickler, load=lambda file, **options: _Unpickler(file, **options).load()
)


def is_safetensors(head: bytes) -> bool:
    """Whether a file that starts with `head` is safetensors: eight bytes of length, then a JSON header."""
    return head[8:9] == b"{"


def read_checkpoint(file: str | PathLike[str] | IO[bytes]) -> Any:
    """Return what was saved in `file`, with its tensors on the CPU.

    Containers, NumPy values and `argparse.Namespace` are rebuilt. Any other object becomes a `StandIn`.
    """
    if isinstance(file, str | PathLike):
        name, content = str(file), Path(file).read_bytes()
    else:
        name, content = getattr(file, "name", "The file"), file.read()
    try:
        if is_safetensors(content):
            return safetensors.torch.load(content)
        # PyTorch would pass such an archive to `torch.jit.load`, which runs the code in it.
        members = ZipFile(BytesIO(content)).namelist() if content.startswith(b"PK\x03\x04") else []
        if not any(member.lower().endswith("constants.pkl") for member in members):
            # The legacy format warns that it cannot check a stand-in's source code.
            with warnings.catch_warnings(action="ignore"):
                return load(BytesIO(content), "cpu", _SAFE_PICKLE, weights_only=False, encoding="latin1")
    except Exception as error:  # A damaged file can raise almost any error, depending on where it ends.
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise L3FBenchError(
            f"{name} is truncated or is not a checkpoint ({cause}). Copy it again, or save the weights alone "
            "with torch.save(module.state_dict(), path)."
        ) from None
    raise L3FBenchError(
        f"{name} is a TorchScript program, and code in a checkpoint is never run. If you trust it, save its "
        "weights with torch.save(torch.jit.load(path).state_dict(), new_path)."
    )
