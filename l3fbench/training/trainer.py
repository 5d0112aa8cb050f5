"""One training from its plan to its weights: the setup, the loop, and the card."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import nn

from l3fbench import __version__
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods import self_loading
from l3fbench.methods.fitting import fitted_parameters
from l3fbench.methods.hooks import TrainingContext
from l3fbench.methods.inference.devices import choose_device, computing_on, has_native_bf16
from l3fbench.methods.networks.checkpoints import build_network, load_network, save_weights
from l3fbench.progress import log
from l3fbench.training.card import Card, write_readable_card
from l3fbench.training.config import TrainingPlan, authors_trained_on
from l3fbench.training.data import PatchSource, TrainingScene, fitted_side, load_scenes
from l3fbench.training.logs import EventLog, write_log
from l3fbench.training.loop import Loop, TrainingState
from l3fbench.training.objectives import ImageLoss, Objective, apply_start
from l3fbench.training.processes import Processes
from l3fbench.training.seen import training_thumbnails
from l3fbench.training.validation import Validation


@contextmanager
def _training_settings(plan: TrainingPlan, device: torch.device) -> Iterator[None]:
    """Make cuDNN deterministic, explain a lack of memory, and give the caller's random numbers back."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    no_room = f"Device {device} has too little memory to train {plan.name}. Set a smaller patch or batch."
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []), torch.enable_grad():
        cudnn.deterministic, cudnn.benchmark = True, False
        try:
            with computing_on(device, if_out_of_memory=no_room):
                yield
        finally:
            cudnn.deterministic, cudnn.benchmark = before


def _first_network(
    plan: TrainingPlan, scenes: Sequence[TrainingScene]
) -> tuple[nn.Module, dict[str, Any], float | None]:
    """The network before the first step, its parameters, and the gain that it was started as."""
    card = plan.init_card
    # Weights belong to the gain that they were trained with, so a recorded one is not fitted again.
    parameters = plan.parameters if card else fitted_parameters(plan.method, plan.parameters, plan.datasets)
    # Variants that differ only in their loss then start from the same weights.
    torch.manual_seed(plan.seed)
    if plan.init is None:
        module = build_network(plan.method, parameters, plan.views, seed=plan.seed)
        return module, parameters, apply_start(plan, module, scenes)
    loaded = load_network(plan.method, plan.init, parameters, plan.views, seed=plan.seed)
    if loaded.views is not None and loaded.views != plan.views:
        rows, columns = loaded.views
        raise UsageError(f"{plan.init} restores {rows}x{columns} views. Pass --views {rows}x{columns}.")
    return loaded.module, loaded.parameters, card.start_gain if card else None


def _origin_of_first_weights(plan: TrainingPlan) -> dict[str, Any]:
    """Return the card's fields that say what the network had seen before this training."""
    if plan.init:
        card = plan.init_card
        return {
            "authors_trained_on": authors_trained_on(plan.init),
            "inherited": tuple(dict.fromkeys(card.seen if card else ())),
            "unrecorded_start": card is None or card.unrecorded_start,
        }
    if not (plan.method.pretrained or self_loading.first_loaded()):
        return {}
    # Weights that the network loaded itself may have seen any scene.
    is_only_a_start = plan.method.user and plan.method.user.pretrained is False
    return {"authors_trained_on": plan.method.pretrained, "unrecorded_start": not is_only_a_start}


def train_network(plan: TrainingPlan, scratch: Path, processes: Processes) -> None:
    """Train, resuming from the state in `scratch` if any, and write `plan.path` with its card and log."""
    recipe, device = plan.recipe, choose_device(plan.device)
    share = processes.share(recipe.batch)
    with _training_settings(plan, device):
        with processes.first_goes_first():
            loss = ImageLoss(recipe, device)
            scenes = load_scenes(plan)
            module, parameters, start_gain = _first_network(plan, scenes)
        origin = _origin_of_first_weights(plan)
        module.to(device).train()
        if plan.network.channels_last:
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        context = TrainingContext(recipe, loss, start_gain, [scene.dark for scene in scenes])
        context.darkenings = [scene.darkening for scene in scenes]
        objective = Objective(plan, module, context, device)
        side = fitted_side(scenes, recipe.patch, objective.multiple)
        patches = PatchSource(scenes, recipe, objective.block, side, plan.seed, share, device)
        wants_bf16 = has_native_bf16(device) if plan.precision is None else plan.precision == "bf16"
        # On maps of one or two pixels, oneDNN's bf16 weight gradients hold uninitialised memory.
        bf16 = wants_bf16 and side > objective.multiple

        names = [dataset.name for dataset in plan.datasets]
        split = f", with each batch of {recipe.batch} split over {processes.count} processes"
        log.info(
            f"Training {plan.name} on {', '.join(names)}: {recipe.steps} steps of its {plan.recipe_name} "
            f"recipe, in {'bf16' if bf16 else 'fp32'} on {device}{split * (processes.count > 1)}."
        )
        gain_toned = {seen.dataset for seen, s in zip(plan.scenes, scenes, strict=True) if not s.teaches_tone}
        if gain_toned and recipe.tone == "auto":
            log.info(
                f"Tone does not carry over between the training scenes of {', '.join(sorted(gain_toned))}, "
                f"so {plan.name} learns detail from the references and keeps the gain's tone."
            )
        state_path = scratch / "state.pt"
        state = TrainingState.resume(state_path, plan)
        processes.wait()  # or the first could finish, and delete the state, before the others have read it
        validation = Validation(plan, parameters, device) if processes.is_first else None
        events = EventLog(plan.path, state.curve) if processes.is_first and find_spec("tensorboard") else None
        with closing(events) if events else nullcontext():
            Loop(objective, patches, bf16, state, state_path, processes, validation, events).run()

    if not processes.is_first:
        return
    if recipe.keep == "best":
        if state.best_module is None:
            raise L3FBenchError(
                f"{plan.name} has no best weights: it returned NaN or infinity in every validation."
            )
        module.load_state_dict(state.best_module)
    state.note_inputs(plan)
    card = Card(
        method=plan.method.name,
        name=plan.name,
        budget=plan.budget,
        recipe_name=plan.recipe_name,
        steps=recipe.steps,
        short=plan.short,
        seed=plan.seed,
        views=plan.views,
        settings=plan.settings,
        recipe=recipe.flat(),
        datasets=tuple(names),
        scenes=plan.scenes,
        thumbnails=training_thumbnails(plan),
        inputs=state.inputs,
        parameters=plan.as_on_card(parameters),
        patch=side,
        start_gain=start_gain,
        tone_from_gain=tuple(sorted(gain_toned)),
        features=loss.features,
        environment={
            "l3fbench": __version__,
            "torch": str(torch.__version__),
            "device": device.type,
            "precision": "bf16" if state.used_bf16 else "fp32",
            "processes": str(processes.count),
        },
        curve=tuple(state.curve),
        val_scenes=plan.val_scenes,
        validated_whole=True,
        best_step=state.best_step,
        init_sha256=plan.init_sha256,
        **origin,
    )
    # Move the weights into place last, with a rename, which works even on a full disk.
    finished = scratch / plan.path.name
    save_weights(finished, module, plan.method, parameters, plan.views, card.model_dump(mode="json"))
    write_readable_card(plan.path, card, state.seconds, state.waiting_seconds)
    write_log(plan.path, card.curve)
    finished.replace(plan.path)
    state_path.unlink(missing_ok=True)
