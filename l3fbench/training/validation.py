"""Scoring a network on whole validation scenes while it trains, by the code that scores test scenes."""

import math
from collections.abc import Mapping
from contextlib import suppress
from statistics import fmean
from typing import Any

import numpy as np
import torch
from torch import nn

from l3fbench.errors import L3FBenchError
from l3fbench.isolation.seeding import seeded
from l3fbench.lightfield import StoredViews, to_float
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.networks.checkpoints import LoadedNetwork, build_network
from l3fbench.metrics.comparison import Comparison, NoValueError, Subject
from l3fbench.metrics.measuring import measure
from l3fbench.metrics.registry import METRICS
from l3fbench.progress import log, track
from l3fbench.training.config import TrainingPlan
from l3fbench.training.data import mapped_pair

_VALIDATIONS = 20
# A whole scene takes as long as hundreds of steps, which is too much for a curve that decides nothing.
_LEAST_IDLE_INTERVAL = 1000
# A perfect output's PSNR is infinite, which a card's JSON cannot hold.
_HIGHEST_PSNR = 100.0


class Validation:
    """The plan's validation scenes, and when to score them."""

    def __init__(self, plan: TrainingPlan, parameters: Mapping[str, Any], device: torch.device) -> None:
        self._plan, self._parameters, self._device = plan, dict(parameters), device
        self._pairs = [
            mapped_pair(dataset, scene, plan.views, plan.method.rings)
            for dataset, scene in track(plan.validation_pairs, "Decoding validation scenes")
        ]

    def is_due(self, step: int) -> bool:
        recipe = self._plan.recipe
        least = _LEAST_IDLE_INTERVAL if recipe.keep == "last" else 1
        interval = recipe.validation_interval or max(least, math.ceil(recipe.steps / _VALIDATIONS))
        return bool(self._pairs) and (step % interval == 0 or step == recipe.steps)

    def scores(self, module: nn.Module) -> dict[str, float]:
        """The mean `psnr` and `ssim` over the scenes. A metric that lacks a value for one is left out."""
        plan = self._plan
        try:
            # A new network, as scoring would load it: nothing that inference does can reach the training.
            copy = build_network(plan.method, self._parameters, plan.views, seed=plan.seed)
            copy.load_state_dict(module.state_dict())
            loaded = LoadedNetwork(copy, self._parameters, None, None)
            each = [self._scene_scores(loaded, *pair) for pair in self._pairs]
        except L3FBenchError as error:
            if plan.recipe.keep == "best":
                raise
            # The weights do not depend on it, and a scene may fit another device.
            log.warning(f"Training goes on without this validation of {plan.name}. {error}")
            return {}
        # All takes of a reference count as one scene, as in the tables.
        groups = [(dataset.name, scene.take_group) for dataset, scene in plan.validation_pairs]
        weights = [1 / groups.count(group) for group in groups]
        return {
            name: fmean([scores[name] for scores in each], weights)
            for name in each[0]
            if all(name in scores for scores in each)
        }

    def _scene_scores(self, loaded: LoadedNetwork, dark: StoredViews, truth: StoredViews) -> dict[str, float]:
        method, device = self._plan.method, str(self._device)
        with seeded():
            restored, _ = restore_with_network(method, loaded, np.array(to_float(dark)), device=device)
        if not np.isfinite(restored).all():
            return {}
        comparison = Comparison(Subject(restored.clip(0, 1)), Subject(to_float(truth)))
        scores = {"psnr": min(measure(METRICS["psnr"], comparison).value, _HIGHEST_PSNR)}
        with suppress(NoValueError):  # a scene can be smaller than SSIM's window
            scores["ssim"] = measure(METRICS["ssim"], comparison).value
        return scores
