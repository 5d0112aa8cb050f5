"""A training's curve while it grows: a CSV beside the weights, and TensorBoard's events."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from l3fbench.storage.tables import write_csv
from l3fbench.training.card import CurvePoint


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


class EventLog:
    """Writes a curve for TensorBoard, which must be installed, starting with the points so far."""

    def __init__(self, weights: Path, curve: Sequence[CurvePoint]) -> None:
        from torch.utils.tensorboard import SummaryWriter

        folder = weights.with_suffix(".tensorboard")
        # Earlier events may go past the saved state, or belong to the weights that this replaces.
        for events in folder.glob("events.out.tfevents.*"):
            events.unlink()
        self._writer = SummaryWriter(str(folder), flush_secs=30)
        for point in curve:
            self.add(point)

    def add(self, point: CurvePoint) -> None:
        for name, value in _scalars(point).items():
            self._writer.add_scalar(name, value, point.step)

    def close(self) -> None:
        self._writer.close()
