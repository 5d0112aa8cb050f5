"""The command that makes tables, figures and the page from results."""

import re
from pathlib import Path
from typing import Any

import l3fbench
from l3fbench.cli.options import ROOT, Parameter, argument, command, option, switch
from l3fbench.cli.printing import say
from l3fbench.errors import UsageError


def _names_option(flag: str, text: str) -> Parameter:
    def parse(typed: str | None) -> list[str] | None:
        # A comma in brackets belongs to a variant's name.
        names = re.split(r",(?![^(]*\))", typed or "")
        return None if typed is None else [name.strip() for name in names if name.strip()]

    return option(flag, "A,B", text, parse=parse)


def _labels_option(flag: str, metavar: str, text: str) -> Parameter:
    def parse(assignments: list[str] | None) -> dict[str, str]:
        labels = {}
        for typed in assignments or []:
            # A variant's name has its settings in brackets: lime (gamma=0.8).
            if not (match := re.fullmatch(r"((?:\([^)]*\)|[^=])++)=(.*)", typed)):
                raise UsageError(f"{flag} takes NAME=LABEL, not '{typed}'.")
            labels[match[1].strip()] = match[2].strip()
        return labels

    return option(flag, metavar, f"{text} Repeatable.", list[str], parse=parse)


def _layout_option(name: str, text: str) -> Parameter:
    return option(f"--{name}/--no-{name}", None, text, bool | None)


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


@command(
    argument("folders", "DIR", "Results folders. Default: reports/results.", list[Path], None),
    option("--out", "DIR", "Where to write. Default: DIR, or reports/merged for several.", Path),
    switch("--pdf", "Compile paper.tex with pdflatex."),
    switch("--figures/--no-figures", "Draw the figures and the viewer.", default=True),
    _names_option("--methods", "The methods to show, in order."),
    _names_option("--datasets", "The datasets to show, in order."),
    _names_option("--metrics", "The metrics to show, in order."),
    _labels_option("--rename", "NAME=LABEL", "Label a method, dataset, metric or scene."),
    option("--against", "METHOD", "Baseline of the paired tests. Default: gain, else the first."),
    _names_option("--scenes", "The scenes of the figures. Default: each dataset's first."),
    option(
        "--inset",
        "[[DATASET/]SCENE=]X,Y,SIZE",
        "A square to enlarge, by its top left. Up to two each.",
        list[str],
        parse=_parse_insets,
    ),
    option("--quoted", "FILE.csv", "Other papers' numbers: method, dataset, metric, value, source."),
    option("--bib", "FILE.bib", "Your bibliography. Its keys are cited."),
    _labels_option("--latex-label", "NAME=TEX", "LaTeX for a name, in .tex files."),
    _layout_option("one-cell", "PSNR/SSIM/LPIPS in one cell. Default: if that saves a part or a column."),
    _layout_option("cost", "Parameters and operations in the main table. Default: with two networks."),
    _layout_option("row-groups", "Group single-image and light-field rows. Default: with two of each."),
    _labels_option("--group", "METHOD=HEADING", "Put a row in a group."),
    option("--notes", "LEVEL", "short (at most 25 words; the default), full or none. notes.md has all."),
    option("--cost-axis", "AXIS", "The cost figure's axis: seconds, gmac or params."),
    switch("--reset", "Discard the saved report options."),
    ROOT,
)
def report(folders: list[Path] | None, **options: Any) -> None:
    """Turn results into LaTeX tables, figures, an HTML page and a paper, without rerunning anything.

    The options are saved in the folder's report.json, and also apply to later runs into that folder.

    \b
    Examples:
      l3fbench report --pdf
      l3fbench report --methods gain,sid,l3fnet --rename "l3fnet=L3Fnet (ours)" --against sid
      l3fbench report --quoted others.csv --bib mine.bib --latex-label 'mynet=\\textbf{Ours}'
      l3fbench report reports/quick reports/L3F-100-align --out reports/paper
    """
    folder = l3fbench.report(*(folders or []), **options)
    say(f"Report: {folder / 'index.html'}")
    say(f"Paper: {folder / ('paper.pdf' if options['pdf'] else 'paper.tex')}")
