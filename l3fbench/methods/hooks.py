"""The optional methods through which a network owns its training and its checkpoints.

They are looked up by name on the `nn.Module`, so a network needs no base class. docs/adding-a-method.md
describes each.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from inspect import isfunction
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import Grid, StoredViews
from l3fbench.methods.recipe import LOSS_SETTINGS, Recipe
from l3fbench.methods.spec import Method

__all__ = ["LOSS_SETTINGS", "Phase", "TrainingContext", "TrainingSetup"]

HOOKS = (
    "training_step",
    "configure_optimizers",
    "configure_training",
    "start_as_gain",
    "convert_checkpoint",
    "count_operations",
)
# What other frameworks call a model's loss.
LOSS_NAMES = ("loss", "loss_fn", "loss_function", "compute_loss", "calculate_loss", "get_loss", "criterion")

# A scalar, or named scalars that are summed.
Loss = Tensor | Mapping[str, Tensor]
TrainingStep = Callable[[Tensor, Tensor, int], Loss]
# The gains of red, green and blue, and the exponent, with which a synthetic scene was darkened.
Darkening = tuple[Sequence[float], float]


@dataclass
class TrainingContext:
    """What `configure_training` is given."""

    recipe: Recipe
    # `loss(restored, reference, step)` returns the weighted terms of the recipe's loss.
    loss: Callable[[Tensor, Tensor, int], dict[str, Tensor]]
    # The factor that the first weights multiplied by; None unless the recipe's `start` is `gain`.
    start_gain: float | None
    # The whole dark window of each training scene, with its rings: (row, column, y, x, RGB).
    dark_scenes: Sequence[StoredViews]
    # How each scene's reference was darkened, apart from the noise; None where that is unknown.
    darkenings: Sequence[Darkening | None] = ()
    # For the current batch: each patch's index into `dark_scenes`, (N,), and its order of colours, (N, 3).
    batch_scenes: NDArray[np.intp] = field(init=False)
    batch_colours: NDArray[np.intp] = field(init=False)

    def noiseless_dark(self, reference: Tensor) -> Tensor | None:
        """Darken the current batch's `reference` without noise. None if a scene's darkening is unknown."""
        known = [each for each in self.darkenings if each is not None]
        if len(known) < len(self.dark_scenes):
            return None
        gains, gammas = (np.array(values)[self.batch_scenes] for values in zip(*known, strict=True))
        gains = np.take_along_axis(gains, self.batch_colours, axis=1)
        shape = (len(reference), *[1] * (reference.ndim - 4), -1, 1, 1)
        return reference.new_tensor(gains).view(shape) * reference ** reference.new_tensor(gammas).view(shape)


@dataclass(frozen=True)
class Phase:
    """A range of steps with an optimiser and a schedule of its own."""

    name: str
    steps: range
    # The submodule that learns, while the other parameters are frozen. None: the whole network.
    part: nn.Module | None = None
    # None: the network's `training_step`, or else the recipe's loss.
    training_step: TrainingStep | None = None
    # Under `schedule=authors`: the factor on the recipe's learning rate at each step of this phase.
    rate: Callable[[int], float] | None = None
    # Multiplies the recipe's weight decay.
    weight_decay_factor: float = 1.0


@dataclass(frozen=True)
class TrainingSetup:
    """What `configure_training` may return."""

    # The recipe fields that the hooks apply. Setting a field that nothing applies is an error.
    uses: Sequence[str] = ()
    # In order, and covering every step. Empty: one phase.
    phases: Sequence[Phase] = ()
    # The views of a field network's patch, and what its side is a multiple of. None: as at inference.
    views: Grid | None = None
    multiple: int | None = None
    # `predict(dark, reference)` returns (restored, reference) in any one shape (..., 3, H, W). It replaces
    # `forward` for the recipe's loss.
    predict: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] | None = None
    # Multiplies the recipe's learning rate for these parameters.
    rate_factors: Mapping[Tensor, float] = field(default_factory=dict)


def nearest_hook(name: str, hooks: Iterable[str] = HOOKS) -> str | None:
    """Return the hook that `name` is, or is likely a misspelling of."""
    nearest = get_close_matches(name.lower(), hooks, n=1, cutoff=0.8)
    return nearest[0] if nearest else None


def require_spelt_hooks(module: nn.Module, method_name: str) -> None:
    """Raise if a public method of `module` looks like a hook that it lacks."""
    missing = [hook for hook in HOOKS if not hasattr(module, hook)]
    for name in sorted(set(dir(type(module))) - {*dir(nn.Module), *HOOKS}):
        hook = nearest_hook(name, missing)
        if hook and not name.startswith("_") and callable(getattr(type(module), name)):
            raise L3FBenchError(
                f"{method_name} defines {name}(), which l3fbench never calls. Did you mean {hook}()? "
                "If not, start its name with an underscore."
            )


def require_no_stray_hooks(file: ModuleType, network: Any) -> None:
    """Raise if a user's file defines a hook or a loss beside its network class, where nothing calls it."""
    if not isinstance(network, type):
        return
    missing = [hook for hook in HOOKS if not hasattr(network, hook)]
    ignores_loss = {"training_step", "configure_training"} <= set(missing)
    for name, value in vars(file).items():
        if isfunction(value) and value.__module__ == file.__name__ and not name.startswith("_"):
            hook = "training_step" if ignores_loss and name in LOSS_NAMES else nearest_hook(name, missing)
            if hook:
                raise TypeError(
                    f"{name}() would be ignored. Give Network a method {hook}(), or start the function's "
                    "name with an underscore"
                )


def scored_output(method: Method, result: Any, shape: tuple[int, ...]) -> Tensor:
    """Pick the restored views from what `forward` returned, and check that they have `shape`."""
    output = method.network.output if method.network else None
    # A network may return its extra outputs only while it trains.
    if isinstance(result, tuple | list | Mapping):
        choices = list(result) if isinstance(result, Mapping) else list(range(-len(result), len(result)))
        if output not in choices:
            raise L3FBenchError(
                f"{method.name} returns a {type(result).__name__}. Say which output is scored: in its file, "
                f"set OUTPUT to one of {', '.join(map(repr, choices))}."
            )
        result = result[output]  # type: ignore[index]
    if not isinstance(result, Tensor) or result.shape != shape:
        given = tuple(result.shape) if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise L3FBenchError(f"{method.name} must return a tensor of shape {tuple(shape)}, but gave {given}.")
    return result
