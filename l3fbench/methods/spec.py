"""Method specs, and the parsing of a user's settings.

A spec refers to its code by name, so listing methods does not import PyTorch.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, get_args

from pydantic import TypeAdapter, ValidationError

from l3fbench.errors import UsageError, unknown_choice
from l3fbench.methods.recipe import FIELD_TYPES, Recipe
from l3fbench.storage.workspace import Workspace

Budget = Literal["quick", "paper"]
Precision = Literal["fp32", "bf16"]

# "package.module:name", or the object itself.
Code = str | Callable[..., Any]
# faithful: the published algorithm. inferred: with details that its paper leaves out. approximate: known to
# differ. ours: no publication. user: from the workspace or another package.
Fidelity = Literal["faithful", "inferred", "approximate", "ours", "user"]


def resolve(code: Code) -> Callable[..., Any]:
    """Import the callable named by "package.module:name"; return a callable unchanged."""
    return resolve_name(code) if isinstance(code, str) else code


@dataclass(frozen=True)
class Network:
    """How to build a method's `nn.Module` and run it on a light field."""

    # Called with the method's parameters; a network that takes a field also gets `views=(rows, columns)`.
    build: Code
    # views: (N, 3, H, W) to the same shape. field: (N, rows + 2 rings, columns + 2 rings, 3, H, W) to (N,
    # rows, columns, 3, H, W).
    takes: Literal["views", "field"] = "views"
    # Height and width are padded to a multiple of this.
    multiple: int = 1
    recipes: Mapping[Budget, Recipe] = field(default_factory=dict)
    # Radius of the receptive field in pixels. None: unknown, so images are never tiled.
    receptive_radius: int | None = None
    # Peak number of floats in memory per pixel of each view. None: unknown, so one whole view or light field
    # is processed at a time.
    floats_per_pixel: int | None = None
    # Parameters that do not affect training. They are not stored with the weights.
    inference_parameters: tuple[str, ...] = ()
    # `infer(module, dark, runner)` replaces the forward pass and returns (restored window, measurements).
    infer: Code | None = None
    # `fit_inference(method, loaded, pairs, device)` returns the inference parameters that suit the weights.
    fit_inference: Code | None = None
    # The index or key of the output that is scored, if `forward` returns several.
    output: int | str | None = None
    # Inputs and weights may be stored channels-last. That is faster, but breaks `Tensor.view`.
    channels_last: bool = False
    # Several threads may call a user's `forward` at once, as they may every built-in one.
    thread_safe: bool = False
    # The window to try first for a checkpoint that records none, such as the authors'.
    checkpoint_views: tuple[int, int] | None = None

    @property
    def recipe_types(self) -> dict[str, Any]:
        """The type of each recipe field and own switch that a user may set."""
        own = {name: type(value) for recipe in self.recipes.values() for name, value in recipe.own.items()}
        return FIELD_TYPES | own


@dataclass(frozen=True)
class UserCode:
    """Where a user's method is, and what it takes to start its process."""

    # The path of its file, or the name of an installed module.
    location: str
    workspace: Workspace
    # The folder that its relative paths start from.
    cwd: Path
    # Another environment's interpreter.
    python: str | None = None
    # What loading it used; see `results.inputs`.
    inputs: Mapping[str, str] = field(default_factory=dict)
    # The files of its DEPENDS.
    depends: tuple[str, ...] = ()
    # The libraries for GPUs that its files mention. With any, it gets a GPU if there is one.
    gpu_libraries: tuple[str, ...] = ()
    # What the weights that it loads itself learnt from. False: they are only a start, so it may be trained.
    pretrained: str | Literal[False] | None = None


@dataclass(frozen=True)
class Method:
    """The spec of a restoration method: its description, parameters and code."""

    name: str
    label: str = ""
    summary: str = ""
    # A key of the report's bibliography.
    citation: str | None = None
    fidelity: Fidelity = "user"
    # How the implementation differs from the publication.
    departures: str = ""
    # Raise it when a built-in method's output changes, so that old and new scores never share a row.
    version: int = 1
    # The parameters that a user may set, with their defaults.
    parameters: Mapping[str, Any] = field(default_factory=dict)
    # Rings of neighbouring views that it reads around the window that it restores.
    rings: int = 0
    # `function(dark, **parameters)` returns the restored window.
    function: Code | None = None
    network: Network | None = None
    # `fit(pairs, exposure)` returns values for the parameters that are still None. `pairs` iterates over the
    # training split as (dark, reference) light fields and may be empty; `exposure` may be None.
    fit: Code | None = None
    # None for a built-in method.
    user: UserCode | None = None
    # Two of its processes must not run at once: a wrapper may pass its images through fixed files.
    one_at_a_time: bool = False
    # Train one model on all the datasets of a run, instead of one per dataset.
    pools_datasets: bool = False
    # The method aligns views by disparity, so it fails if the view axes are transposed or flipped.
    needs_true_parallax: bool = False
    # The function filters views together, in whatever order they are.
    filters_across_views: bool = False

    @property
    def uses_parallax(self) -> bool:
        """Whether the order of views matters to it. A network relies on the order that it was trained on."""
        return self.needs_true_parallax or (self.network is not None and self.network.takes == "field")

    @property
    def joins_views(self) -> bool | None:
        """True for a light-field method, False for a single-image one. A user's function may be either."""
        if self.uses_parallax or self.rings or self.filters_across_views:
            return True
        return None if self.is_users_function else False

    def reads_several_views(self, window: tuple[int, int]) -> bool:
        """Whether it may combine views when it restores this window, as any function of a user's may."""
        return self.rings > 0 or (self.joins_views is not False and window != (1, 1))

    @property
    def pretrained(self) -> str | None:
        """What the weights learnt from, if it is a user's method that loads its own."""
        return (self.user and self.user.pretrained) or None

    @property
    def uses_gpu(self) -> bool:
        return self.network is not None or bool(self.user and self.user.gpu_libraries)

    @property
    def quick_steps(self) -> int:
        return (self.network.recipes if self.network else {}).get("quick", Recipe()).steps

    @property
    def is_users_function(self) -> bool:
        return self.function is not None and self.user is not None


def split_settings(method: Method, settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Validate `settings` and return (the method's updated parameters, the changed recipe fields)."""
    recipe_types = method.network.recipe_types if method.network else {}
    parameters, recipe_changes = dict(method.parameters), {}
    for name, value in settings.items():
        if name in parameters:
            default = method.parameters[name]
            kind = float | None if default is None else type(default)
            parameters[name] = _convert(method, name, value, kind)
        elif name in recipe_types:
            recipe_changes[name] = _convert(method, name, value, recipe_types[name])
        else:
            raise unknown_choice(f"setting of {method.name}", name, [*parameters, *recipe_types])
    return parameters, recipe_changes


def _convert(method: Method, name: str, value: Any, kind: Any) -> Any:
    if isinstance(value, str) and getattr(kind, "__origin__", kind) is tuple:
        value = value.replace(",", " ").split()
    try:
        converted = TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise UsageError(f"{method.name}.{name} cannot be '{value}': {error.errors()[0]['msg']}.") from None
    if isinstance(converted, float) and not math.isfinite(converted):
        raise UsageError(f"{method.name}.{name} must be a finite number, not '{value}'.")
    return converted


def require_precision(precision: str) -> None:
    if precision not in get_args(Precision):
        raise unknown_choice("precision", precision, get_args(Precision))
