"""The loss curve of one training run."""

from itertools import groupby
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from l3fbench.reporting.figures.style import PAGE_WIDTH, PALETTE, paper_style, plain_label, save_png
from l3fbench.storage.atomic import atomic_file
from l3fbench.training.card import Card


@paper_style()
def save_loss_curve(card: Card, path: Path) -> None:
    """Plot a model card's curve as a PNG. Each phase has its own loss and panel, and so has validation."""
    panels = [
        (phase, "Training loss", PALETTE[0], [(point.step, point.loss) for point in points])
        for phase, points in groupby(card.curve, key=lambda point: point.phase)
    ]
    held_out = [(each.step, each.validation_psnr) for each in card.curve if each.validation_psnr is not None]
    if held_out:
        quantity = "PSNR (dB)" if card.validated_whole else "PSNR of patches (dB)"
        panels.append(("validation", quantity, PALETTE[1], held_out))
    figure = Figure(figsize=(min(PAGE_WIDTH, 3.5 * len(panels)), 2.3), layout="constrained")
    title = f"{card.name} on {', '.join(card.datasets)}: {card.recipe_name} recipe, {card.steps} steps"
    figure.suptitle(plain_label(title))
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (name, quantity, colour, points) in zip(row, panels, strict=True):
        axes.plot(*zip(*points, strict=True), color=colour, marker=".", markersize=2)
        axes.set(xlabel="Step", ylabel=quantity, title=name.capitalize() if len(panels) > 1 else "")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
        axes.grid(True)
    if (best_step := card.best_step) is not None:
        row[-1].plot(best_step, dict(held_out)[best_step], "o", color="black", fillstyle="none", label="Kept")
        row[-1].legend()
    with atomic_file(path, durable=False) as scratch:
        save_png(figure, scratch, dpi=200)
