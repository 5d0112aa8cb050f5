"""The commands that train, run, score and time methods, and report the results."""

from pathlib import Path
from typing import Any

import l3fbench
from l3fbench.cli.options import (
    DEVICE,
    OUT,
    READER_OPTIONS,
    REQUIRED,
    SETTINGS,
    VIEW_ORDER_OPTIONS,
    argument,
    assignments_option,
    command,
    grid_option,
    names_option,
    option,
    switch,
    toggle,
)
from l3fbench.cli.printing import print_scores, print_table, say
from l3fbench.errors import UsageError
from l3fbench.speed import RELEASES, STAGES

_METRICS = names_option("--metrics", "Default: psnr, ssim, mse, depth-mae and epi-ssim.")
_PROTOCOL = option("--protocol", "P,Q", "Such as l3f or 5x5,+matched. Default: what grid and methods allow.")
_JOBS = option("--jobs", "N", "Worker processes. Default: by cores and memory.", int)
_REPORT = toggle("report", "Write the tables, figures and HTML page afterwards.", default=True)


@command(
    argument("method", "METHOD", "A network; `l3fbench list` names them."),
    names_option("--dataset", "A dataset's name or folder, or several: a,b,c.", "D", REQUIRED),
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
)
def train(**arguments: Any) -> None:
    """Train a network on the training split. Repeat the command to resume after an interruption.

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
    names_option("--methods", "See `l3fbench list methods`."),
    names_option("--datasets", "Default: all in the workspace.", "X,Y"),
    _METRICS,
    _PROTOCOL,
    assignments_option("--weights", "METHOD=FILE", "Use these weights; FILE may be `authors`."),
    assignments_option("--set", "[METHOD.]NAME=VALUE", "A parameter or recipe field.", "settings"),
    names_option("--train-on", "Train and fit on these, not on the scored dataset.", "X,Y"),
    option("--budget", "B", "quick or paper. Default: the longest-trained weights, else quick."),
    option("--steps", "N", "Training steps. Default: set by --budget.", int),
    option("--seed", "N", "Training seed. Default: 0.", int),
    option("--seeds", "N,M", "Several seeds, averaged in one row for each method."),
    option(
        "--precision", "P", "fp32 (exact; the default of inference) or bf16. Also applies to any training."
    ),
    DEVICE,
    _JOBS,
    option("--scheduler", "ADDRESS", "Use this Dask cluster."),
    _REPORT,
    OUT,
)
def run(**arguments: Any) -> None:
    """Benchmark methods on datasets, and write a report.

    A network without weights takes its authors' if they trained on that level of L3F, and is otherwise
    first trained on the quick budget. Results accumulate in the output
    folder, and an interrupted run resumes where it stopped.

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
)
def score(**arguments: Any) -> None:
    """Score another program's outputs, or a release's, and add them to the results.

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
)
def restore(**arguments: Any) -> None:
    """Restore a light field, or a folder of scenes.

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


@command(_JOBS)
def demo(**arguments: Any) -> None:
    """Run the whole pipeline on generated scenes, in a few minutes.

    Writes three synthetic datasets, then audits, aligns, trains, runs and reports. It downloads nothing.

    l3fbench demo
    """
    scores = l3fbench.demo(**arguments)
    print_scores(scores, arguments["root"])
    say(f"Open {Path(scores.attrs['folder']) / 'index.html'} in a browser.")


def _parse_insets(texts: list[str] | None) -> dict[str, list[tuple[int, int, int]]] | None:
    from l3fbench.reporting.choices import EVERY_SCENE

    insets: dict[str, list[tuple[int, int, int]]] = {}
    for text in filter(None, texts or []):
        scene, _, numbers = text.rpartition("=")
        try:
            x, y, size = map(int, numbers.split(","))
        except ValueError:
            problem = f"--inset takes X,Y,SIZE or SCENE=X,Y,SIZE in whole pixels, not '{text}'."
            raise UsageError(problem) from None
        insets.setdefault(scene.strip() or EVERY_SCENE, []).append((x, y, size))
    return insets if texts else None


@command(
    argument("folders", "DIR", "Results folders. Default: reports/results.", list[Path], None),
    option("--out", "DIR", "Where to write. Default: DIR, or reports/merged for several.", Path),
    switch("--pdf", "Compile paper.tex with pdflatex."),
    toggle("figures", "Draw the figures and the viewer.", default=True),
    names_option("--methods", "The methods to show, in order."),
    names_option("--datasets", "The datasets to show, in order."),
    names_option("--metrics", "The metrics to show, in order."),
    assignments_option("--rename", "NAME=LABEL", "Label a method, dataset, metric or scene."),
    option("--against", "METHOD", "Baseline of the paired tests. Default: gain, else the first."),
    names_option("--scenes", "The scenes of the figures. Default: each dataset's first."),
    option(
        "--inset",
        "[[DATASET/]SCENE=]X,Y,SIZE",
        "A square to enlarge, by its top left. Up to two each.",
        list[str],
        parse=_parse_insets,
    ),
    option("--quoted", "FILE.csv", "Other papers' numbers: method, dataset, metric, value, source."),
    option("--bib", "FILE.bib", "Your bibliography. Its keys are cited."),
    assignments_option("--latex-label", "NAME=TEX", "LaTeX for a name, in .tex files."),
    toggle("one-cell", "PSNR/SSIM/LPIPS in one cell. Default: if that saves a part or a column."),
    toggle("cost", "Parameters and operations in the main table. Default: with two networks."),
    toggle("row-groups", "Group single-image and light-field rows. Default: with two of each."),
    assignments_option("--group", "METHOD=HEADING", "Put a row in a group."),
    option("--notes", "LEVEL", "short (at most 25 words; the default), full or none. notes.md has all."),
    option("--cost-axis", "AXIS", "The cost figure's axis: seconds, gmac or params."),
    switch("--reset", "Discard the saved report options."),
)
def report(folders: list[Path] | None, **options: Any) -> None:
    """Turn results into LaTeX tables, figures, an HTML page and a paper, without rerunning anything.

    The options are saved in the folder's report.json, and also apply to later runs into that folder.

    l3fbench report --pdf
    l3fbench report --methods gain,sid,l3fnet --rename "l3fnet=L3Fnet (ours)" --against sid
    l3fbench report --quoted others.csv --bib mine.bib --latex-label 'mynet=\\textbf{Ours}'
    l3fbench report reports/quick reports/L3F-100-align --out reports/paper
    """
    folder = l3fbench.report(*(folders or []), **options)
    say(f"Report: {folder / 'index.html'}")
    say(f"Paper: {folder / ('paper.pdf' if options['pdf'] else 'paper.tex')}")


# Each table's title, by the first column of its rows.
_SPEED_TITLES = {
    "stage": "Seconds, and peak memory above the start",
    "command": "CPU seconds and peak memory of whole commands, with their workers",
}


@command(
    names_option("--stages", f"Any of {', '.join(STAGES)}."),
    switch("--quick", "Tiny data: checks agreement, not speed."),
    option("--against", "FOLDER", f"A checkout of another release, which the stage {RELEASES} runs.", Path),
    uses_workspace=False,
)
def speed(stages: list[str] | None, quick: bool, against: Path | None) -> None:
    """Time each stage against a straightforward implementation, at L3F's full size.

    `scaling` instead runs each command on small scenes, and again with ten times the scenes or methods.

    l3fbench speed
    l3fbench speed --stages l3fnet,metrics
    l3fbench speed --stages releases --against ../l3fbench-0.1.0
    """
    from l3fbench.speed.timing import measure_speed

    table = measure_speed(stages, quick=quick, against=against)
    for first in table.columns.intersection(list(_SPEED_TITLES)):
        own = table.dropna(subset=first).dropna(axis="columns")
        cells = own.map(lambda value: value if isinstance(value, str) else f"{value:.4g}")
        print_table(_SPEED_TITLES[first], list(own.columns), cells.to_numpy(), left=2)
