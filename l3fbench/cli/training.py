"""The command that trains a network."""

from typing import Any

import l3fbench
from l3fbench.cli.options import (
    DEVICE,
    REQUIRED,
    ROOT,
    SETTINGS,
    argument,
    command,
    grid_option,
    option,
    parse_names,
    switch,
)
from l3fbench.cli.printing import say


@command(
    argument("method", "METHOD", "A network; `l3fbench list` names them."),
    option(
        "--dataset",
        "D",
        "A dataset's name or folder, or several: a,b,c.",
        default=REQUIRED,
        parse=parse_names,
    ),
    option("--budget", "B", "quick (1 to 5 minutes) or paper (needs a GPU).", default="quick"),
    option("--steps", "N", "Rescale the training recipe to N steps.", int),
    SETTINGS,
    grid_option("--views", "The central views. Default: those that `run` scores."),
    option("--seed", "N", "Seed for initialisation and patch sampling.", int, default=0),
    option("--precision", "P", "fp32 or bf16. Default: fp32 for paper; bf16 for quick, if native."),
    DEVICE,
    option("--name", "ROW", "Save the weights under this variant name."),
    option("--init", "FILE", "Fine-tune these weights, or `authors`, into a new file."),
    switch("--force", "Replace these weights if they exist."),
    ROOT,
)
def train(**arguments: Any) -> None:
    """Train a network on the training split. Repeat the command to resume after an interruption.

    \b
    Examples:
      l3fbench train l3fnet --dataset L3F-100
      l3fbench train l3fnet --dataset L3F-100 --budget paper --device cuda
      l3fbench train l3fnet-gamma --dataset L3F-20,L3F-50,L3F-100
      l3fbench train sid --dataset L3F-100 --steps 5000 --set learning_rate=2e-4
      torchrun --nproc-per-node 4 -m l3fbench train sid --dataset L3F-100 --budget paper
    """
    from l3fbench.training.processes import Processes

    trained = l3fbench.train(**arguments)
    if not Processes.of_torchrun().is_first:
        return
    card = trained.card
    short = " This is short training, and its scores are marked so." if card.short else ""
    say(f"{card.name}: {card.steps} steps in {card.precision}, last loss {card.curve[-1].loss:.4g}.{short}")
    kept = next(point for point in card.curve if point.step == (card.best_step or card.steps))
    if kept.validation_psnr is not None:
        say(f"Kept the weights of step {kept.step}, with {kept.validation_psnr:.2f} dB in validation.")
    say(f"Weights:    {trained.weights}\nCard:       {trained.card_file}\nLoss curve: {trained.curve_file}")
