"""The commands that train, run, score and time methods."""

from pathlib import Path
from typing import Any

import l3fbench
from l3fbench.cli.options import (
    DEVICE,
    OUT,
    READER_OPTIONS,
    REQUIRED,
    ROOT,
    SETTINGS,
    VIEW_ORDER_OPTIONS,
    argument,
    assignments_option,
    command,
    grid_option,
    option,
    parse_names,
    switch,
)
from l3fbench.cli.printing import print_scores, print_table, say
from l3fbench.errors import UsageError
from l3fbench.speed import RELEASES, STAGES

_METRICS = option("--metrics", "A,B", "Default: psnr, ssim, mse, depth-mae and epi-ssim.", parse=parse_names)
_PROTOCOL = option("--protocol", "P,Q", "Such as l3f or 5x5,+matched. Default: what grid and methods allow.")
_JOBS = option("--jobs", "N", "Worker processes. Default: by cores and memory.", int)
_REPORT = switch("--report/--no-report", "Write the tables, figures and HTML page afterwards.", default=True)


def _parse_seeds(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(seed) for seed in text.split(",")]
    except ValueError:
        raise UsageError(f"--seeds takes whole numbers, such as 0,1,2, not '{text}'.") from None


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


@command(
    argument("experiment", "[EXPERIMENT]", "A TOML file, or a built-in experiment's name.", default=None),
    option("--methods", "A,B", "See `l3fbench list methods`.", parse=parse_names),
    option("--datasets", "X,Y", "Default: all in the workspace.", parse=parse_names),
    _METRICS,
    _PROTOCOL,
    assignments_option(
        "--weights", "METHOD=FILE", "Use these weights; FILE may be `authors`. Repeatable.", "weights"
    ),
    assignments_option(
        "--set", "[METHOD.]NAME=VALUE", "A parameter or recipe field. Repeatable.", "settings"
    ),
    option("--train-on", "X,Y", "Train and fit on these, not on the scored dataset.", parse=parse_names),
    option("--budget", "B", "quick or paper. Default: the best saved weights, else quick."),
    option("--steps", "N", "Training steps. Default: set by --budget.", int),
    option("--seed", "N", "Training seed. Default: 0.", int),
    option("--seeds", "N,M", "Several seeds, averaged in one row for each method.", parse=_parse_seeds),
    option(
        "--precision", "P", "fp32 (exact; the default of inference) or bf16. Also applies to any training."
    ),
    DEVICE,
    _JOBS,
    option("--scheduler", "ADDRESS", "Use this Dask cluster."),
    _REPORT,
    OUT,
    ROOT,
)
def run(**arguments: Any) -> None:
    """Benchmark methods on datasets, and write a report.

    A network without weights takes its authors' if they trained on that level of L3F, and is otherwise
    first trained on the quick budget. Results accumulate in the output
    folder, and an interrupted run resumes where it stopped.

    \b
    Examples:
      l3fbench run --methods l3fnet,sid --seeds 0,1,2
      l3fbench run --methods gain,lime --datasets L3F-100 --set lime.gamma=0.8
      l3fbench run --methods l3fnet --weights l3fnet=authors --protocol 5x5
      l3fbench run --methods gain,sid --protocol 5x5,+matched,+aligned
      l3fbench run --methods sid --train-on L3F-20 --set gain=tested
      l3fbench run l3fnet-table3 --budget paper
    """
    print_scores(l3fbench.run(**arguments), arguments["root"])


@command(
    argument("outputs", "OUTPUTS", "A folder of restored light fields, or a release of results.", Path),
    option("--dataset", "D", "The dataset that they were made from."),
    option("--method", "NAME", "The name of their row in the tables."),
    _METRICS,
    _PROTOCOL,
    option("--saved-by", "CODE", "l3fnet, pfinet, dcunet, plain, or msp (saved by you). Default: detected."),
    _JOBS,
    _REPORT,
    OUT,
    *READER_OPTIONS,
    ROOT,
)
def score(**arguments: Any) -> None:
    """Score another program's outputs, or a release's, and add them to the results.

    \b
    Examples:
      l3fbench score my-outputs --dataset L3F-100 --method MyNet
      l3fbench score PFInet/results --dataset L3F-20 --method PFInet --protocol pfinet
      l3fbench score their-release --metrics psnr,lpips --out reports/theirs
    """
    print_scores(l3fbench.score(**arguments), arguments["root"])


@command(
    argument("dark", "INPUT", "A dark light field or image, or a folder of them.", Path),
    argument("output", "OUTPUT", "An image (tiled), array file or folder.", Path),
    option("--method", "M", "See `l3fbench list methods`.", default=REQUIRED),
    option("--weights", "FILE", "A network's weights, or `authors`."),
    option("--dataset", "D", "Use the gain of, or weights trained on, this dataset."),
    grid_option("--views", "The central views. Default: as trained, else all."),
    SETTINGS,
    option("--precision", "P", "fp32 (exact) or bf16 (faster where the device has it).", default="fp32"),
    DEVICE,
    *READER_OPTIONS,
    *VIEW_ORDER_OPTIONS,
    ROOT,
)
def restore(**arguments: Any) -> None:
    """Restore a light field, or a folder of scenes.

    \b
    Examples:
      l3fbench restore dark.jpg restored.png --method lfmerge --views 8x8
      l3fbench restore dark.jpg restored.npy --method l3fnet --weights authors
      l3fbench restore shots restored --method sid --dataset L3F-100
    """
    restored = l3fbench.restore(**arguments)
    what = (
        f"{len(restored)} scene(s)"
        if isinstance(restored, list)
        else "{}x{} views of {}x{}".format(*restored.shape)
    )
    say(f"Wrote {what} to {arguments['output']}")


@command(_JOBS, ROOT)
def demo(**arguments: Any) -> None:
    """Run the whole pipeline on generated scenes, in a few minutes.

    Writes three synthetic datasets, then audits, aligns, trains, runs and reports. It downloads nothing.

    \b
    Example:
      l3fbench demo
    """
    scores = l3fbench.demo(**arguments)
    print_scores(scores, arguments["root"])
    say(f"Open {Path(scores.attrs['folder']) / 'index.html'} in a browser.")


# Each table's title, and the format of each of its columns.
_SPEED_TABLES = {
    "Seconds, and peak memory above the start": {
        "stage": "s",
        "baseline": "s",
        "plain_s": ".2f",
        "ours_s": ".2f",
        "speedup": ".2f",
        "plain_mb": ".0f",
        "ours_mb": ".0f",
        "difference": ".1e",
    },
    "CPU seconds and peak memory of whole commands, with their workers": {
        "command": "s",
        "sizes": "s",
        "small_cpu_s": ".2f",
        "large_cpu_s": ".2f",
        "cpu_ratio": ".1f",
        "small_mb": ".0f",
        "large_mb": ".0f",
        "mb_ratio": ".2f",
    },
}


@command(
    option("--stages", "A,B", f"Any of {', '.join(STAGES)}, {RELEASES}."),
    switch("--quick", "Tiny data: checks agreement, not speed."),
    option("--against", "FOLDER", f"A checkout of another release, which the stage {RELEASES} runs.", Path),
)
def speed(stages: str | None, quick: bool, against: Path | None) -> None:
    """Time each stage against a straightforward implementation, at L3F's full size.

    `scaling` instead runs each command on small scenes, and again with ten times the scenes or methods.

    \b
    Examples:
      l3fbench speed
      l3fbench speed --stages l3fnet,metrics
      l3fbench speed --stages releases --against ../l3fbench-0.1.0
    """
    from l3fbench.speed.timing import measure_speed

    table = measure_speed(parse_names(stages), quick=quick, against=against)
    for title, formats in _SPEED_TABLES.items():
        lines = table.reindex(columns=list(formats)).dropna(how="all").to_numpy()
        if rows := [list(map(format, line, formats.values())) for line in lines]:
            print_table(title, list(formats), rows, left=2)
