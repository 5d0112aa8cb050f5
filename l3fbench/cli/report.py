"""The command that makes tables, figures and the page from results."""

import re
from pathlib import Path
from typing import Annotated

import typer

from l3fbench.cli.options import HERE, Root, parse_names
from l3fbench.cli.printing import say
from l3fbench.errors import UsageError


def _names_option(help_text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="A,B", help=help_text)


def _parse_labels(texts: list[str] | None, option: str) -> dict[str, str]:
    labels = {}
    for text in texts or []:
        # A variant's name has its settings in brackets: lime (gamma=0.8).
        if not (match := re.fullmatch(r"((?:\([^)]*\)|[^=])++)=(.*)", text)):
            raise UsageError(f"{option} takes NAME=LABEL, not '{text}'.")
        labels[match[1].strip()] = match[2].strip()
    return labels


def _parse_insets(texts: list[str] | None) -> dict[str, list[tuple[int, int, int]]] | None:
    from l3fbench.reporting.choices import EVERY_SCENE

    insets: dict[str, list[tuple[int, int, int]]] = {}
    for text in filter(None, texts or []):
        scene, _, numbers = text.rpartition("=")
        try:
            x, y, size = map(int, numbers.split(","))
        except ValueError:
            raise UsageError(
                f"--inset takes X,Y,SIZE or SCENE=X,Y,SIZE in whole pixels, not '{text}'."
            ) from None
        insets.setdefault(scene.strip() or EVERY_SCENE, []).append((x, y, size))
    return insets if texts else None


def report(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DIR", help="Results folders. Default: reports/results."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write. Default: DIR, or reports/merged for several."),
    ] = None,
    pdf: Annotated[bool, typer.Option("--pdf", help="Compile paper.tex with pdflatex.")] = False,
    figures: Annotated[bool, typer.Option(help="Draw the figures and the viewer.")] = True,
    methods: Annotated[str | None, _names_option("The methods to show, in order.")] = None,
    datasets: Annotated[str | None, _names_option("The datasets to show, in order.")] = None,
    metrics: Annotated[str | None, _names_option("The metrics to show, in order.")] = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=LABEL", help="Label a method, dataset, metric or scene. Repeatable."),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="METHOD", help="Baseline of the paired tests. Default: gain, else the first."),
    ] = None,
    scenes: Annotated[
        str | None, _names_option("The scenes of the figures. Default: each dataset's first.")
    ] = None,
    inset: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[[DATASET/]SCENE=]X,Y,SIZE", help="A square to enlarge, by its top left. Up to two each."
        ),
    ] = None,
    quoted: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.csv", help="Other papers' numbers: method, dataset, metric, value, source."
        ),
    ] = None,
    bib: Annotated[
        str | None, typer.Option(metavar="FILE.bib", help="Your bibliography. Its keys are cited.")
    ] = None,
    latex_label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=TEX", help="LaTeX for a name, in .tex files. Repeatable."),
    ] = None,
    one_cell: Annotated[
        bool | None,
        typer.Option(help="PSNR/SSIM/LPIPS in one cell. Default: if that saves a part or a column."),
    ] = None,
    cost: Annotated[
        bool | None,
        typer.Option(help="Parameters and operations in the main table. Default: with two networks."),
    ] = None,
    row_groups: Annotated[
        bool | None, typer.Option(help="Group single-image and light-field rows. Default: with two of each.")
    ] = None,
    group: Annotated[
        list[str] | None, typer.Option(metavar="METHOD=HEADING", help="Put a row in a group. Repeatable.")
    ] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Discard the saved report options.")] = False,
    root: Root = HERE,
) -> None:
    """Turn results into LaTeX tables, figures, an HTML page and a paper, without rerunning anything.

    The options are saved in the folder's report.json, and also apply to later runs into that folder.

    \b
    Examples:
      l3fbench report --pdf
      l3fbench report --methods gain,sid,l3fnet --rename "l3fnet=L3Fnet (ours)" --against sid
      l3fbench report --quoted others.csv --bib mine.bib --latex-label 'mynet=\\textbf{Ours}'
      l3fbench report reports/quick reports/L3F-100-align --out reports/paper
    """
    options = dict(locals())
    from l3fbench.api import report as api

    for name in ("methods", "datasets", "metrics", "scenes"):
        options[name] = parse_names(options[name])
    for name in ("rename", "latex_label", "group"):
        options[name] = _parse_labels(options[name], f"--{name.replace('_', '-')}")
    options["inset"] = _parse_insets(inset)
    folder = api.report(*(options.pop("folders") or []), **options)
    say(f"Report: {folder / 'index.html'}")
    say(f"Paper: {folder / ('paper.pdf' if pdf else 'paper.tex')}")
