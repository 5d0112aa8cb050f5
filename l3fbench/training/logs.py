"""A training's curve while it grows: a CSV beside the weights, TensorBoard's events, and progress lines."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import pandas as pd

from l3fbench import progress
from l3fbench.storage.tables import write_csv
from l3fbench.training.card import CurvePoint
from l3fbench.training.config import TrainingPlan

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30.0


def log_path(weights: Path) -> Path:
    return weights.with_suffix(".csv")


def _scalars(point: CurvePoint) -> dict[str, float]:
    scores = {"validation/psnr": point.validation_psnr, "validation/ssim": point.validation_ssim}
    return (
        {"loss": point.loss}
        | {f"loss/{name}": value for name, value in point.terms.items() if name != "loss"}
        | {name: value for name, value in scores.items() if value is not None}
    )


def write_log(weights: Path, curve: Sequence[CurvePoint]) -> None:
    rows = [{"step": point.step, "phase": point.phase, **_scalars(point)} for point in curve]
    write_csv(log_path(weights), pd.DataFrame(rows))


class TrainingLog:
    """Logs a training's progress, going on from `step` and the `curve` so far. Close it at the end."""

    def __init__(self, plan: TrainingPlan, curve: Sequence[CurvePoint], step: int) -> None:
        self._plan, self._writer = plan, None
        self._line_at, self._line_step = perf_counter(), step
        if find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            folder = plan.path.with_suffix(".tensorboard")
            # Earlier events may go past the saved state, or belong to the weights that this replaces.
            for events in folder.glob("events.out.tfevents.*"):
                events.unlink()
            self._writer = SummaryWriter(str(folder), flush_secs=30)
        for point in curve:
            self.add(point)

    def add(self, point: CurvePoint) -> None:
        if self._writer is not None:
            for name, value in _scalars(point).items():
                self._writer.add_scalar(name, value, point.step)

    def tick(self, step: int, loss: float, curve: Sequence[CurvePoint]) -> None:
        """Call after each step. Now and then it renews the CSV and, where no bar is drawn, logs a line."""
        seconds = perf_counter() - self._line_at
        if seconds < SECONDS_BETWEEN_LINES:
            return
        if curve:
            write_log(self._plan.path, curve)
        if not progress.bars_are_drawn():
            steps = self._plan.recipe.steps
            left = timedelta(seconds=round(seconds * (steps - step) / (step - self._line_step)))
            scores = [each.validation_psnr for each in curve if each.validation_psnr is not None]
            validation = f", validation {scores[-1]:.2f} dB" if scores else ""
            log.info(f"{self._plan.name}: step {step} of {steps}, loss {loss:.4g}{validation}, {left} left.")
        self._line_at, self._line_step = perf_counter(), step

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
