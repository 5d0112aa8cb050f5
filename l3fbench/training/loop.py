"""The training loop shared by all networks, and the state from which it resumes."""

import io
import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from l3fbench import progress
from l3fbench.errors import L3FBenchError
from l3fbench.isolation import recording
from l3fbench.methods.hooks import Phase
from l3fbench.methods.recipe import Recipe
from l3fbench.methods.usage import hashes_now, used_inputs
from l3fbench.progress import log
from l3fbench.results.inputs import USED_KINDS, first_change, of_kinds
from l3fbench.storage.atomic import write_bytes
from l3fbench.training.card import CurvePoint
from l3fbench.training.config import TrainingPlan
from l3fbench.training.data import Batch, PatchSource
from l3fbench.training.logs import EventLog, write_log
from l3fbench.training.objectives import Objective
from l3fbench.training.optimisers import Optimisation
from l3fbench.training.processes import Processes
from l3fbench.training.validation import Validation

SECONDS_BETWEEN_SAVES = 15.0
_CURVE_POINTS = 100


@dataclass
class TrainingState:
    """Everything needed to resume an interrupted training run."""

    fingerprint: str
    # What a user's network has used so far.
    inputs: dict[str, str] = field(default_factory=dict)
    # Number of completed steps.
    step: int = 0
    module: dict[str, Any] | None = None
    optimiser: dict[str, Any] | None = None
    curve: list[CurvePoint] = field(default_factory=list)
    # Losses of the steps since the curve's last point.
    losses: list[float] = field(default_factory=list)
    # The sum of each named term over those steps.
    term_sums: dict[str, float] = field(default_factory=dict)
    seconds: float = 0.0
    waiting_seconds: float = 0.0
    # Whether any step was in bf16. A training may go on with another device or precision.
    used_bf16: bool = False
    # For keep=best: the best validation so far, and its weights.
    best_step: int | None = None
    best_psnr: float = -math.inf
    best_module: dict[str, Any] | None = None

    def note_inputs(self, plan: TrainingPlan) -> None:
        if plan.method.user:
            used = {**plan.method.user.inputs, **used_inputs(recording.report(), plan.workspace)}
            self.inputs |= of_kinds(used, *USED_KINDS)

    def save(self, path: Path) -> None:
        # Serialise in memory first, since torch reports a full disk as an internal error.
        content = io.BytesIO()
        torch.save(vars(self) | {"curve": [point.model_dump() for point in self.curve]}, content)
        write_bytes(path, content.getvalue())

    @classmethod
    def resume(cls, path: Path, plan: TrainingPlan) -> "TrainingState":
        """Load the state in `path` if it is of this very training; otherwise return a new state."""
        if not path.exists():
            return cls(plan.fingerprint)
        saved = torch.load(path, map_location="cpu", weights_only=True)
        state = cls(**saved | {"curve": [CurvePoint(**point) for point in saved["curve"]]})
        now = hashes_now(state.inputs, plan.workspace)
        if state.fingerprint != plan.fingerprint or first_change(state.inputs, now):
            log.info("Starting afresh: the data, code or recipe has changed since training was interrupted.")
            return cls(plan.fingerprint)
        log.info(f"Continuing from step {state.step}.")
        return state


@dataclass
class Loop:
    """Runs the optimiser through the objective's phases, saving `state` periodically."""

    objective: Objective
    patches: PatchSource
    bf16: bool
    state: TrainingState
    state_path: Path
    processes: Processes
    # None in all processes but the first, which alone validates, reports and saves.
    validation: Validation | None
    # None also where TensorBoard is not installed.
    events: EventLog | None

    @property
    def recipe(self) -> Recipe:
        return self.objective.plan.recipe

    def run(self) -> None:
        """Run the remaining steps, starting from `state`."""
        if self.state.module is not None:
            self.objective.module.load_state_dict(self.state.module)
        self._saved_at, title = perf_counter(), f"Training {self.objective.plan.name}"
        with progress.bar(title, self.recipe.steps, self.state.step) as advance:
            for phase in self.objective.phases:
                if self.state.step in phase.steps:
                    self._run_phase(phase, advance)

    def _run_phase(self, phase: Phase, advance: Callable[[], None]) -> None:
        with (
            self.objective.start_phase(phase) as optimisation,
            closing(self.patches.batches(range(self.state.step, phase.steps.stop))) as batches,
        ):
            if self.state.step > phase.steps.start and self.state.optimiser is not None:
                optimisation.resume(self.state.optimiser, self.state.step - phase.steps.start)
            loss: nn.Module = self.objective
            if self.processes.count > 1:
                # Anew for each phase, since it takes note of which parameters learn.
                loss = DistributedDataParallel(loss, find_unused_parameters=True)
            while self.state.step in phase.steps:
                began = perf_counter()
                batch = next(batches)
                self.state.waiting_seconds += perf_counter() - began
                value = self._step(loss, phase, optimisation, batch)
                self._extend_curve(phase)
                self.state.seconds += perf_counter() - began
                if self.processes.is_first and perf_counter() - self._saved_at >= SECONDS_BETWEEN_SAVES:
                    self._report_progress(value)
                    self._save(optimisation)
                advance()

    def _step(self, loss: nn.Module, phase: Phase, optimisation: Optimisation, batch: Batch) -> float:
        """Take one step, and return the loss of the whole batch."""
        step, module = self.state.step, self.objective.module
        # Reseed at every step, so that no RNG state has to be saved.
        torch.manual_seed(int(np.random.SeedSequence([self.patches.seed, step]).generate_state(1)[0]))
        module.zero_grad()
        with torch.autocast(self.objective.device.type, torch.bfloat16, enabled=self.bf16):
            terms = loss(phase, batch, step)
        # Each process counts by its share of the patches, whereas DDP takes a plain mean of gradients.
        scalars = torch.stack(list(terms.values())) * (len(batch.scenes) / self.recipe.batch)
        (scalars.sum() * self.processes.count).backward()
        if self.recipe.gradient_clip:
            nn.utils.clip_grad_norm_(module.parameters(), self.recipe.gradient_clip)
        optimisation.step()
        shares = self.processes.gathered(dict(zip(terms, scalars.tolist(), strict=True)))
        values = {name: sum(each.get(name, 0.0) for each in shares) for share in shares for name in share}
        value = sum(values.values())
        if not math.isfinite(value):
            worst = next(name for name, each in values.items() if not math.isfinite(each))
            raise L3FBenchError(
                f"{self.objective.plan.name} diverged at step {step + 1}: the loss is {value}, in its term "
                f"'{worst}'. Try a lower learning_rate, or a gradient_clip."
            )
        for name, each in values.items():
            self.state.term_sums[name] = self.state.term_sums.get(name, 0.0) + each
        self.state.losses.append(value)
        self.state.used_bf16 |= self.bf16
        self.state.step += 1
        return value

    def _extend_curve(self, phase: Phase) -> None:
        state, interval = self.state, math.ceil(self.recipe.steps / _CURVE_POINTS)
        # Only the last phase has a full network to validate.
        scores = self._validate_if_due() if phase.steps.stop == self.recipe.steps else {}
        if state.step % interval and state.step != phase.steps.stop and not scores:
            return
        point = CurvePoint(
            step=state.step,
            phase=phase.name,
            loss=fmean(state.losses),
            validation_psnr=scores.get("psnr"),
            validation_ssim=scores.get("ssim"),
            terms={name: total / len(state.losses) for name, total in state.term_sums.items()},
        )
        state.curve.append(point)
        state.term_sums.clear()
        state.losses.clear()
        if self.events is not None:
            self.events.add(point)

    def _validate_if_due(self) -> dict[str, float]:
        state, module = self.state, self.objective.module
        if self.validation is None or not self.validation.is_due(state.step):
            return {}
        scores = self.validation.scores(module)
        if self.recipe.keep == "best" and scores.get("psnr", -math.inf) > state.best_psnr:
            state.best_step, state.best_psnr = state.step, scores["psnr"]
            state.best_module = {name: one.to("cpu", copy=True) for name, one in module.state_dict().items()}
        return scores

    def _report_progress(self, loss: float) -> None:
        """Renew the curve's CSV and, where no bar is drawn, log a line."""
        plan, state, steps = self.objective.plan, self.state, self.recipe.steps
        if state.curve:
            write_log(plan.path, state.curve)
        if not progress.bars_are_drawn():
            left = timedelta(seconds=round(state.seconds * (steps - state.step) / state.step))
            scores = [each.validation_psnr for each in state.curve if each.validation_psnr is not None]
            validation = f", validation {scores[-1]:.2f} dB" if scores else ""
            log.info(f"{plan.name}: step {state.step} of {steps}, loss {loss:.4g}{validation}, {left} left.")

    def _save(self, optimisation: Optimisation) -> None:
        self.state.module = self.objective.module.state_dict()
        self.state.optimiser = optimisation.state_dict()
        self.state.note_inputs(self.objective.plan)
        self.state.save(self.state_path)
        self._saved_at = perf_counter()
