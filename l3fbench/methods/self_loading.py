"""Checkpoints that a user's code loads by itself, as the constructors of published networks do."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from l3fbench.isolation.recording import called_by_user
from l3fbench.lightfield import Grid
from l3fbench.methods.spec import Method

# What this process has loaded.
_loaded: list[str] = []


def _note(checkpoint: str) -> None:
    # Training loads some too, such as the VGG of a loss.
    if called_by_user(through_imports=True):
        _loaded.append(checkpoint)


def watch_checkpoints(torch: Any) -> None:
    """Note each checkpoint that is loaded from now on, and read those that PyTorch's default now refuses."""
    plain_load, plain_fill = torch.load, torch.nn.Module.load_state_dict

    def load(file: Any, *arguments: Any, **keywords: Any) -> Any:
        is_open = hasattr(file, "read")
        _note("a checkpoint" if is_open else str(file))
        start = file.tell() if is_open else 0
        try:
            return plain_load(file, *arguments, **keywords)
        except pickle.UnpicklingError:
            from l3fbench.methods.networks.checkpoint_files import read_checkpoint

            if is_open:
                file.seek(start)
            content = read_checkpoint(file if is_open else Path(file))
            if not isinstance(content, dict | list | tuple):
                raise  # a whole pickled model cannot be read without running its code
            return content

    def fill(module: Any, *arguments: Any, **keywords: Any) -> Any:
        _note("a checkpoint")
        return plain_fill(module, *arguments, **keywords)

    torch.load, torch.nn.Module.load_state_dict = load, fill


def own_checkpoint(method: Method, parameters: Mapping[str, Any], views: Grid) -> str | None:
    """Build the network in its own process, and return the checkpoint that it loaded by itself, if any."""
    from l3fbench.methods.networks.checkpoints import build_network

    # The gain is fitted only when training starts.
    build_network(method, {**parameters, **({"gain": 1.0} if method.fit else {})}, views)
    return first_loaded()


def first_loaded() -> str | None:
    return next(iter(_loaded), None)
