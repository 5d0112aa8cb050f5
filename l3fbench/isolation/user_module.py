"""Loading a user's method into this process, which then runs no other."""

from __future__ import annotations

import inspect
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from types import ModuleType
from typing import Any

from l3fbench.isolation import recording, seeding
from l3fbench.isolation.cuda import route_cuda

_MODULE_NAME = "l3fbench_user_method"

module: ModuleType
# The workspace's own folders. A parameter that happens to name one, or a folder above, is no input.
_not_inputs: list[str] = []


class _LastResort:
    """Finds modules in the workspace after all of `sys.path`, so that none hides a repository's own."""

    def __init__(self, folders: Sequence[str]) -> None:
        self.folders = list(folders)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        return PathFinder.find_spec(name, self.folders) if path is None else None


class _AfterTorch:
    """Calls `prepare(torch)` as soon as PyTorch has been imported."""

    def __init__(self, prepare: Callable[[Any], None]) -> None:
        self.prepare = prepare

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name) if name == "torch" else None
        if spec is not None:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda torch: (run(torch), self.prepare(torch))
        return spec


def load(location: str, workspace: str, device: str, *on_torch: Callable[[Any], None]) -> None:
    """Run the method's file, or import its module, and record from here on what it uses.

    Each of `on_torch` is called if PyTorch is ever imported.
    """
    global module
    visible = {name: value for name, value in os.environ.items() if name == "CUDA_VISIBLE_DEVICES"}

    def prepare(torch: Any) -> None:
        # Published code often names a GPU of its own.
        os.environ.update(visible)
        for patch in on_torch:
            patch(torch)
        route_cuda(torch, device)
        torch.manual_seed(seeding.latest_seed)

    if "torch" in sys.modules:
        prepare(sys.modules["torch"])
    else:
        sys.meta_path.insert(0, _AfterTorch(prepare))
    sys.meta_path.append(_LastResort([os.path.join(workspace, "baselines"), workspace]))
    _not_inputs[:] = [os.path.join(workspace, name, "") for name in ("baselines", "datasets", "reports")]
    # Published code often parses the command line when it is imported.
    sys.argv = [location]
    recording.start()
    with seeding.seeded():
        if os.path.isabs(location):
            loader = SourceFileLoader(_MODULE_NAME, location)
            spec: Any = spec_from_loader(_MODULE_NAME, loader)
            module = sys.modules[_MODULE_NAME] = module_from_spec(spec)
            recording.as_user(loader.exec_module, module)
        else:
            module = recording.as_user(import_module, location)
    for path in _listed_files():
        recording.as_user(os.stat, path)
        recording.note_tree(path)


def _listed_files() -> list[str]:
    listed = vars(module).get("DEPENDS", ())
    names = [listed] if isinstance(listed, (str, os.PathLike)) else listed
    return [os.path.join(os.path.dirname(inspect.getfile(module)), name) for name in names]


def _defaults(code: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(code).parameters
    return {name: each.default for name, each in parameters.items() if name != "views"}


def describe(settings: Sequence[str]) -> dict[str, Any]:
    """Return the `settings` that the method's file sets, and its `kind`, `summary` and `parameters`."""
    names = vars(module)
    kinds = [name for name in ("restore", "Network") if name in names]
    if len(kinds) != 1:
        raise TypeError("it must define either a function restore(dark) or an nn.Module class Network")
    description = {name: names[name] for name in settings if name in names}
    description["kind"], description["summary"] = kinds[0], (inspect.getdoc(module) or "").partition("\n")[0]
    description["depends"] = _listed_files()
    description["parameters"] = {
        name: default
        for name, default in _defaults(names[kinds[0]]).items()
        if isinstance(default, (bool, int, float, str, type(None)))
    }
    return json.loads(json.dumps(description, default=lambda value: value.item()))


def _call(name: str, arguments: Sequence[Any], parameters: Mapping[str, Any]) -> Any:
    code = getattr(module, name)
    for value in {**_defaults(code), **parameters}.values():
        if isinstance(value, (str, os.PathLike)) and value and recording.stamp(os.fspath(value)):
            inside = os.path.join(os.path.abspath(value), "")
            if not any(folder.startswith(inside) for folder in _not_inputs):
                recording.note_tree(os.fspath(value))
    return recording.as_user(code, *arguments, **parameters)


def restore(dark: Any, **parameters: Any) -> Any:
    recording.begin_call()
    return _call("restore", [dark], parameters)


def build_network(**parameters: Any) -> Any:
    return _call("Network", [], parameters)
