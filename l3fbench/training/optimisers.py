"""The optimiser and the schedule of a phase: the network's own, or the recipe's."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor, nn, optim
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR, ReduceLROnPlateau

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods.hooks import Phase
from l3fbench.methods.recipe import Recipe

_WARM_UP_SHARE = 0.05


@dataclass(frozen=True)
class Optimisation:
    """An optimiser, and a scheduler that advances after each of its steps."""

    optimiser: optim.Optimizer
    scheduler: LRScheduler | None = None

    def step(self) -> None:
        self.optimiser.step()
        if self.scheduler is not None:
            self.scheduler.step()

    def state_dict(self) -> dict[str, Any]:
        """Return the optimiser's state, with plain numbers for the NumPy ones that `weights_only` refuses."""
        state = self.optimiser.state_dict()
        groups = [{key: _plain(value) for key, value in group.items()} for group in state["param_groups"]]
        return {**state, "param_groups": groups}

    def resume(self, state: dict[str, Any], steps_done: int) -> None:
        """Go on after `steps_done`. The schedule is replayed, as its state may hold any Python object."""
        if self.scheduler is not None:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", r"Detected call of `lr_scheduler\.step\(\)` before")
                for _ in range(steps_done):
                    self.scheduler.step()
        self.optimiser.load_state_dict(state)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def own_optimisation(configured: Any, method_name: str) -> Optimisation:
    """Check what a network's `configure_optimizers` returned."""
    match configured:
        case optim.Optimizer():
            return Optimisation(configured)
        case (optim.Optimizer(), ReduceLROnPlateau()):
            raise L3FBenchError(
                f"The scheduler of {method_name} is stepped without a metric, so it cannot be "
                "ReduceLROnPlateau. Use one that depends on the step alone."
            )
        case (optim.Optimizer() as optimiser, scheduler) if scheduler is None or hasattr(scheduler, "step"):
            return Optimisation(optimiser, scheduler)
    raise L3FBenchError(
        f"configure_optimizers of {method_name} must return an optimiser or (optimiser, scheduler), without "
        "lists or dicts around them."
    )


def learning_rate(recipe: Recipe, steps: int, step: int) -> float:
    """The rate at `step` of a phase of `steps`, for each schedule but one-cycle."""
    if recipe.schedule == "decay":
        rising = (step + 1) / (_WARM_UP_SHARE * steps)
        falling = (steps - step) / ((1 - _WARM_UP_SHARE) * steps)
        return recipe.learning_rate * min(rising, falling, 1)
    if recipe.schedule == "cosine":
        height = (1 + math.cos(math.pi * step / steps)) / 2
        return recipe.min_learning_rate + (recipe.learning_rate - recipe.min_learning_rate) * height
    if recipe.schedule == "step":
        return recipe.learning_rate * recipe.step_factor ** (step // max(1, round(recipe.step_share * steps)))
    return recipe.learning_rate


def recipe_optimisation(
    recipe: Recipe, part: nn.Module, rate_factors: Mapping[Tensor, float], phase: Phase
) -> Optimisation:
    """The recipe's optimiser for the parameters of `part`, with its schedule over the phase."""
    steps, rate = len(phase.steps), phase.rate
    groups: dict[float, list[nn.Parameter]] = {}
    for parameter in part.parameters():
        groups.setdefault(rate_factors.get(parameter, 1.0), []).append(parameter)
    optimiser = (optim.AdamW if recipe.optimizer == "adamw" else optim.Adam)(
        # LambdaLR multiplies each group's initial rate, here its factor, by the schedule's.
        [{"params": parameters, "lr": factor} for factor, parameters in groups.items()],
        betas=(0.9, recipe.adam_beta2),
        weight_decay=recipe.weight_decay * phase.weight_decay_factor,
        fused=True,
    )
    if recipe.schedule == "authors":
        if rate is None:
            raise UsageError(
                "This network has no schedule of its own. Choose a schedule other than 'authors'."
            )
        return Optimisation(optimiser, LambdaLR(optimiser, lambda step: recipe.learning_rate * rate(step)))
    if recipe.schedule == "one-cycle":
        peaks = [factor * recipe.learning_rate for factor in groups]
        return Optimisation(optimiser, OneCycleLR(optimiser, peaks, total_steps=steps))
    return Optimisation(optimiser, LambdaLR(optimiser, lambda step: learning_rate(recipe, steps, step)))
