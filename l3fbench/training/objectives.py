"""What the loop optimises: a network's hooks, with the recipe in place of those that it lacks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from l3fbench import losses
from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.methods.hooks import LOSS_NAMES, Loss, Phase, TrainingContext, TrainingSetup, scored_output
from l3fbench.methods.recipe import LOSS_SETTINGS, OPTIMISER_SETTINGS, SCHEDULE_SETTINGS, Recipe
from l3fbench.training.config import TrainingPlan
from l3fbench.training.data import Batch, TrainingScene
from l3fbench.training.optimisers import Optimisation, own_optimisation, recipe_optimisation


class ImageLoss:
    """The recipe's L1, MSE, SSIM, contextual and perceptual terms, each with its weight."""

    def __init__(self, recipe: Recipe, device: torch.device) -> None:
        self.recipe = recipe
        taps = losses.CONTEXTUAL_LAYERS if recipe.contextual_weight else losses.PERCEPTUAL_LAYERS
        uses_vgg = recipe.contextual_weight or recipe.perceptual_weight
        # The name and hash of the VGG weights. Loading them now stops a training that lacks them at once.
        self.features = losses.load_vgg(recipe.vgg, taps, device).source if uses_vgg else None

    def __call__(self, restored: Tensor, reference: Tensor, step: int) -> dict[str, Tensor]:
        """Return the terms for two (..., 3, H, W) batches at `step`, which counts from 0."""
        recipe, vgg, terms = self.recipe, self.recipe.vgg, {}
        restored, reference = restored.flatten(0, -4).float(), reference.flatten(0, -4)
        if recipe.l1_weight:
            factor = recipe.early_l1_factor if step < round(recipe.early_share * recipe.steps) else 1
            terms["l1"] = factor * recipe.l1_weight * functional.l1_loss(restored, reference)
        if recipe.mse_weight:
            terms["mse"] = recipe.mse_weight * functional.mse_loss(restored, reference)
        if recipe.ssim_weight:
            terms["ssim"] = recipe.ssim_weight * (1 - losses.ssim(restored, reference))
        if recipe.contextual_weight:
            terms["contextual"] = recipe.contextual_weight * losses.contextual_loss(
                restored, reference, vgg=vgg
            )
        if recipe.perceptual_weight:
            terms["perceptual"] = recipe.perceptual_weight * losses.perceptual_loss(
                restored, reference, vgg=vgg
            )
        return terms


def apply_start(plan: TrainingPlan, module: nn.Module, scenes: Sequence[TrainingScene]) -> float | None:
    """Initialise a new network according to `recipe.start`. Return its initial gain, or None."""
    if plan.recipe.start != "gain":
        return None
    start_as_gain = getattr(module, "start_as_gain", None)
    if start_as_gain is None:
        raise UsageError(f"start=gain needs a start_as_gain(gain) method, which {plan.method.name} lacks.")
    # Some networks can only add to their input, so start from the brightest dataset's gain.
    gain = min(scene.gain for scene in scenes)
    own_gain = start_as_gain(gain)
    return own_gain if isinstance(own_gain, float) else gain


class Objective(nn.Module):
    """A network's phases, losses and optimisers. Making one calls its `configure_training`.

    The loss is its `forward`, since that is the only method that DistributedDataParallel synchronises.
    """

    def __init__(
        self, plan: TrainingPlan, module: nn.Module, context: TrainingContext, device: torch.device
    ) -> None:
        super().__init__()
        self.plan, self.module, self.context, self.device = plan, module, context, device
        configure = getattr(module, "configure_training", None)
        setup = None if configure is None else configure(context)
        if not isinstance(setup, TrainingSetup | None):
            raise L3FBenchError(f"configure_training of {plan.method.name} must return a TrainingSetup.")
        self.setup = setup or TrainingSetup()
        # The (rows, columns) of views in a patch, and what its side must be a multiple of.
        self.block = (self.setup.views or plan.views) if plan.network.takes == "field" else (1, 1)
        self.multiple = self.setup.multiple or plan.network.multiple
        self.phases = list(self.setup.phases) or [Phase("main", range(plan.recipe.steps))]
        if [step for phase in self.phases for step in phase.steps] != list(range(plan.recipe.steps)):
            raise L3FBenchError(
                f"The phases of {plan.method.name} must cover range({plan.recipe.steps}) once, in order."
            )
        self._training_step = getattr(module, "training_step", None)
        self._configure_optimizers = getattr(module, "configure_optimizers", None)
        self._require_nothing_ignored()

    def _require_nothing_ignored(self) -> None:
        plan, name, defaults = self.plan, self.plan.method.name, Recipe().flat()
        own_steps = [phase.training_step or self._training_step for phase in self.phases]
        for attribute in () if any(own_steps) else LOSS_NAMES:
            if callable(getattr(self.module, attribute, None)):
                raise L3FBenchError(
                    f"{name} has a {attribute}(), which training would ignore. Call it from a method "
                    "training_step(dark, reference, step)."
                )
        if self._configure_optimizers and self.setup.rate_factors:
            raise L3FBenchError(
                f"{name} has its own configure_optimizers, so its rate_factors would be ignored."
            )
        values = plan.recipe.flat()
        for unknown in sorted(set(self.setup.uses) - values.keys()):
            raise UsageError(
                f"{name} uses '{unknown}', which its recipe lacks. If that is a switch of its own, give it a "
                "value in QUICK_RECIPE."
            )
        # A switch that no hook claims is most likely a misspelt field.
        for unknown in sorted(plan.recipe.own.keys() - set(self.setup.uses)):
            raise unknown_choice("recipe field", unknown, [*defaults, *self.setup.uses])

        changed = {field for field, default in defaults.items() if values[field] != default}
        given = changed | plan.recipe_changes.keys()
        void: dict[str, str] = {}
        for field, schedule in SCHEDULE_SETTINGS.items():
            # Choosing another schedule also drops the fields of the recipe's own.
            asked = plan.recipe_changes if "schedule" in plan.recipe_changes else given
            if field in asked and plan.recipe.schedule != schedule:
                void[field] = f"that needs schedule={schedule}"
        if all(own_steps):
            void |= dict.fromkeys(given & {*LOSS_SETTINGS}, "its training_step replaces the recipe's loss")
        if self._configure_optimizers:
            reason = "its configure_optimizers replaces the recipe's optimiser"
            void |= dict.fromkeys(given & {*OPTIMISER_SETTINGS}, reason)
        for field in sorted(void.keys() - set(self.setup.uses)):
            raise UsageError(
                f"{field} would have no effect on {name}: {void[field]}. Leave it out or, if a hook does "
                "apply it, list it in TrainingSetup(uses=...)."
            )

    def tensors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Make `batch` the current one. Return (dark, reference), shaped as `forward` takes and returns."""
        self.context.batch_scenes, self.context.batch_colours = batch.scenes, batch.colours
        dark, reference = (patches.movedim(-1, -3) for patches in batch.on(self.device))
        if self.plan.network.takes == "views":
            dark, reference = dark[:, 0, 0], reference[:, 0, 0]
        if self.plan.network.channels_last:
            return dark, reference
        return dark.contiguous(), reference.contiguous()

    def _recipe_step(self, dark: Tensor, reference: Tensor, step: int) -> Loss:
        """The `training_step` of a network that has none: the recipe's loss on its output."""
        predict = self.setup.predict
        result, reference = predict(dark, reference) if predict else (self.module(dark), reference)
        return self.context.loss(scored_output(self.plan.method, result, reference.shape), reference, step)

    def part(self, phase: Phase) -> nn.Module:
        return self.module if phase.part is None else phase.part

    def forward(self, phase: Phase, batch: Batch, step: int) -> dict[str, Tensor]:
        """Return the named scalars whose sum is the loss."""
        training_step = phase.training_step or self._training_step or self._recipe_step
        loss = training_step(*self.tensors(batch), step)
        terms = {str(name): loss[name] for name in loss} if isinstance(loss, Mapping) else {"loss": loss}
        if not terms or not all(isinstance(term, Tensor) and term.numel() == 1 for term in terms.values()):
            raise L3FBenchError(
                f"training_step of {self.plan.method.name} must return a scalar tensor, or a dict of them."
            )
        if "loss" in terms and len(terms) > 1:
            raise L3FBenchError(
                f"The terms from training_step of {self.plan.method.name} are summed, so a total under "
                "'loss' would count them twice. Return the terms alone, under other names."
            )
        if self.plan.recipe.weight_penalty:
            size = torch.stack([each.abs().sum() for each in self.part(phase).parameters()]).sum()
            terms["weight_penalty"] = self.plan.recipe.weight_penalty * size + terms.get("weight_penalty", 0)
        return {name: term.float().reshape(()).to(self.device) for name, term in terms.items()}

    @contextmanager
    def start_phase(self, phase: Phase) -> Iterator[Optimisation]:
        """Yield a new optimiser for `phase`, while the parameters outside its part are frozen."""
        part, steps = self.part(phase), len(phase.steps)
        frozen = {each for each in self.module.parameters() if each.requires_grad} - set(part.parameters())
        for parameter in frozen:
            parameter.requires_grad_(False)
        try:
            if self._configure_optimizers is None:
                yield recipe_optimisation(self.plan.recipe, part, self.setup.rate_factors, phase)
            else:
                yield own_optimisation(self._configure_optimizers(steps), self.plan.method.name)
        finally:
            for parameter in frozen:
                parameter.requires_grad_(True)
