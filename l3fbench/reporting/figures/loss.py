"""The loss curve of one training run."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from l3fbench.reporting.figures.style import PAGE_WIDTH, PALETTE, paper_style, plain_label


@paper_style()
def loss_figure(
    curve: Sequence[Mapping[str, Any]], title: str, *, whole_scenes: bool = True, best_step: int | None = None
) -> Figure:
    """Plot a model card's `curve`: one panel per phase, since their losses differ, and one for validation."""
    panels = [
        (phase, "Training loss", PALETTE[0], [(point["step"], point["loss"]) for point in points])
        for phase, points in groupby(curve, key=lambda point: point["phase"])
    ]
    held_out = [(each["step"], psnr) for each in curve if (psnr := each["validation_psnr"]) is not None]
    if held_out:
        quantity = "PSNR (dB)" if whole_scenes else "PSNR of patches (dB)"
        panels.append(("validation", quantity, PALETTE[1], held_out))
    figure = Figure(figsize=(min(PAGE_WIDTH, 3.5 * len(panels)), 2.3), layout="constrained")
    figure.suptitle(plain_label(title))
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (name, quantity, colour, points) in zip(row, panels, strict=True):
        axes.plot(*zip(*points, strict=True), color=colour, marker=".", markersize=2)
        axes.set(xlabel="Step", ylabel=quantity, title=name.capitalize() if len(panels) > 1 else "")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        axes.grid(True)
    if best_step is not None:
        row[-1].plot(best_step, dict(held_out)[best_step], "o", color="black", fillstyle="none", label="Kept")
        row[-1].legend()
    return figure
