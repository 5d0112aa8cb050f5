"""The commands that run, score and time methods."""

from pathlib import Path
from typing import Annotated

import typer

import l3fbench
from l3fbench.cli.options import (
    HERE,
    READER_OPTIONS,
    VIEW_ORDER_OPTIONS,
    Device,
    Out,
    Precision,
    Root,
    Settings,
    assignments_option,
    grid_option,
    names_option,
    parse_names,
    shared_options,
)
from l3fbench.cli.printing import print_scores, print_table, say
from l3fbench.errors import UsageError
from l3fbench.speed import RELEASES, STAGES

Metrics = Annotated[str | None, names_option("Default: psnr, ssim, mse, depth-mae and epi-ssim.")]
Protocol = Annotated[
    str | None,
    typer.Option(metavar="P", help="Such as l3f, 5x5 or l3f+luma. Default: what grid and methods support."),
]
Jobs = Annotated[
    int | None, typer.Option(metavar="N", help="Worker processes. Default: by cores and memory.")
]
WriteReport = Annotated[bool, typer.Option(help="Write the tables, figures and HTML page afterwards.")]


def _parse_seeds(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(seed) for seed in text.split(",")]
    except ValueError:
        raise UsageError(f"--seeds takes whole numbers, such as 0,1,2, not '{text}'.") from None


def run(
    context: typer.Context,
    experiment: Annotated[
        str | None,
        typer.Argument(metavar="[EXPERIMENT]", help="A TOML file, or a built-in experiment's name."),
    ] = None,
    methods: Annotated[str | None, names_option("See `l3fbench list methods`.")] = None,
    datasets: Annotated[str | None, names_option("Default: all in the workspace.", "X,Y")] = None,
    metrics: Metrics = None,
    protocol: Protocol = None,
    weights: Annotated[
        list[str] | None,
        assignments_option(
            "--weights", "METHOD=FILE", "Use these weights; FILE may be `authors`. Repeatable."
        ),
    ] = None,
    settings: Annotated[
        list[str] | None,
        assignments_option("--set", "[METHOD.]NAME=VALUE", "A parameter or recipe field. Repeatable."),
    ] = None,
    train_on: Annotated[
        str | None, names_option("Train and fit on these, not on the scored dataset.", "X,Y")
    ] = None,
    budget: Annotated[
        str | None,
        typer.Option(metavar="B", help="quick or paper. Default: the best saved weights, else quick."),
    ] = None,
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="Training steps. Default: set by --budget.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Training seed. Default: 0.")] = None,
    seeds: Annotated[
        str | None,
        typer.Option(
            metavar="N,M", callback=_parse_seeds, help="Several seeds, averaged in one row for each method."
        ),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="P", help="fp32 (exact; the default of inference) or bf16. Also applies to any training."
        ),
    ] = None,
    device: Device = "auto",
    jobs: Jobs = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask cluster.")] = None,
    report: WriteReport = True,
    out: Out = None,
    root: Root = HERE,
) -> None:
    """Benchmark methods on datasets, and write a report.

    A network without weights takes its authors' if they trained on that level of L3F, and is otherwise
    first trained on the quick budget. Results accumulate in the output
    folder, and an interrupted run resumes where it stopped.

    \b
    Examples:
      l3fbench run --methods l3fnet,sid --seeds 0,1,2
      l3fbench run --methods gain,lime --datasets L3F-100 --set lime.gamma=0.8
      l3fbench run --methods l3fnet --weights l3fnet=authors --protocol 5x5
      l3fbench run l3fnet-table3 --budget paper
    """

    print_scores(l3fbench.run(**context.params), root)


@shared_options(READER_OPTIONS)
def score(
    context: typer.Context,
    outputs: Annotated[Path, typer.Argument(metavar="OUTPUTS", help="The folder of restored light fields.")],
    dataset: Annotated[str, typer.Option(metavar="D", help="The dataset that they were made from.")],
    method: Annotated[str, typer.Option(metavar="NAME", help="The name of their row in the tables.")],
    metrics: Metrics = None,
    protocol: Protocol = None,
    saved_by: Annotated[
        str | None,
        typer.Option(
            metavar="CODE",
            help="l3fnet, pfinet, dcunet, plain, or msp (saved by you). Default: detected.",
        ),
    ] = None,
    jobs: Jobs = None,
    report: WriteReport = True,
    out: Out = None,
    root: Root = HERE,
) -> None:
    """Score another program's outputs, and add them to the results.

    \b
    Examples:
      l3fbench score my-outputs --dataset L3F-100 --method MyNet
      l3fbench score PFInet/results --dataset L3F-20 --method PFInet --protocol pfinet
    """

    print_scores(l3fbench.score(**context.params), root)


@shared_options(READER_OPTIONS, VIEW_ORDER_OPTIONS)
def restore(
    context: typer.Context,
    dark: Annotated[Path, typer.Argument(metavar="INPUT", help="A dark light field or image.")],
    output: Annotated[Path, typer.Argument(metavar="OUTPUT", help="An image (tiled), array file or folder.")],
    method: Annotated[str, typer.Option(metavar="M", help="See `l3fbench list methods`.")],
    weights: Annotated[
        str | None, typer.Option(metavar="FILE", help="A network's weights, or `authors`.")
    ] = None,
    dataset: Annotated[
        str | None, typer.Option(metavar="D", help="Use the gain of, or weights trained on, this dataset.")
    ] = None,
    views: Annotated[str | None, grid_option("The central views. Default: as trained, else all.")] = None,
    settings: Settings = None,
    precision: Precision = "fp32",
    device: Device = "auto",
    root: Root = HERE,
) -> None:
    """Restore one light field.

    \b
    Examples:
      l3fbench restore dark.jpg restored.png --method lfmerge --views 8x8
      l3fbench restore dark.jpg restored.npy --method l3fnet --weights authors
    """

    restored = l3fbench.restore(**context.params)
    say("Wrote {}x{} views of {}x{} to ".format(*restored.shape) + str(output))


def demo(context: typer.Context, jobs: Jobs = None, root: Root = HERE) -> None:
    """Run the whole pipeline on generated scenes, in a few minutes.

    Writes three synthetic datasets, then audits, aligns, trains, runs and reports. It downloads nothing.

    \b
    Example:
      l3fbench demo
    """

    scores = l3fbench.demo(**context.params)
    print_scores(scores, root)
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


def speed(
    stages: Annotated[
        str | None,
        typer.Option(metavar="A,B", help=f"Any of {', '.join(STAGES)}, {RELEASES}."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Tiny data: checks agreement, not speed.")] = False,
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", help=f"A checkout of another release, which the stage {RELEASES} runs."
        ),
    ] = None,
) -> None:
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
