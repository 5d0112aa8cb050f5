"""The command that trains a network."""

from typing import Annotated

import typer

import l3fbench
from l3fbench.cli.options import HERE, Device, Root, Settings, grid_option, names_option
from l3fbench.cli.printing import say


def train(
    context: typer.Context,
    method: Annotated[str, typer.Argument(metavar="METHOD", help="A network; `l3fbench list` names them.")],
    dataset: Annotated[str, names_option("A dataset's name or folder, or several: a,b,c.", "D")],
    budget: Annotated[
        str, typer.Option("--budget", metavar="B", help="quick (1 to 5 minutes) or paper (needs a GPU).")
    ] = "quick",
    steps: Annotated[
        int | None, typer.Option("--steps", metavar="N", help="Rescale the training recipe to N steps.")
    ] = None,
    settings: Settings = None,
    views: Annotated[
        str | None,
        grid_option("The central views. Default: those that `run` scores."),
    ] = None,
    seed: Annotated[
        int, typer.Option("--seed", metavar="N", help="Seed for initialisation and patch sampling.")
    ] = 0,
    precision: Annotated[
        str | None,
        typer.Option(metavar="P", help="fp32 or bf16. Default: fp32 for paper; bf16 for quick, if native."),
    ] = None,
    device: Device = "auto",
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="ROW", help="Save the weights under this variant name."),
    ] = None,
    init: Annotated[
        str | None,
        typer.Option(
            "--init", metavar="FILE", help="Fine-tune these weights, or `authors`, into a new file."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace these weights if they exist.")] = False,
    root: Root = HERE,
) -> None:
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

    trained = l3fbench.train(**context.params)
    if not Processes.of_torchrun().is_first:
        return
    card = trained.card
    short = " This is short training, and its scores are marked so." if card.short else ""
    say(f"{card.name}: {card.steps} steps in {card.precision}, last loss {card.curve[-1].loss:.4g}.{short}")
    kept = next(point for point in card.curve if point.step == (card.best_step or card.steps))
    if kept.validation_psnr is not None:
        say(f"Kept the weights of step {kept.step}, with {kept.validation_psnr:.2f} dB in validation.")
    say(f"Weights:    {trained.weights}\nCard:       {trained.card_file}\nLoss curve: {trained.curve_file}")
