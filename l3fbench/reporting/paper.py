"""Generates paper.tex (every table and figure) and macros.tex (the numbers), and compiles the PDF."""

import math
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from l3fbench.errors import L3FBenchError
from l3fbench.reporting.comparisons import pairs
from l3fbench.reporting.figures.style import COLUMN_WIDTH, PAGE_WIDTH
from l3fbench.reporting.latex import tex, tex_marks
from l3fbench.reporting.notation import BEST, format_number, ranks
from l3fbench.reporting.report import Report, ResultGroup
from l3fbench.reporting.tables.breakdown import plain_protocol
from l3fbench.reporting.tables.building import method_cell
from l3fbench.reporting.tables.model import Cell
from l3fbench.reporting.tables.results import quoted_cell
from l3fbench.storage.workspace import file_name

_COMMANDS = r"""% Each command takes [protocol] first, which may be left out for a dataset that has only one.
% A dataset, method or metric is given by its name or by its label.
%   \LFBmean{dataset}{method}{metric}            \LFBbest{dataset}{metric}
%   \LFBgap{dataset}{method}{against}{metric}    \LFBname{dataset}{method}
%   \LFBerror{dataset}{method}{against}{metric}  \LFBscenes{dataset}
%   \LFBspread{dataset}{method}{metric}, the standard deviation over seeds
\providecommand{\LFBset}[2]{\expandafter\def\csname LFB/\detokenize{#1}\endcsname{#2}}
\def\LFBkey#1#2{/\ifcsname LFB/#1/\detokenize{#2}\endcsname\csname LFB/#1/\detokenize{#2}\endcsname
  \else\detokenize{#2}\fi}
\def\LFBget#1{\ifcsname LFB/#1\endcsname\csname LFB/#1\endcsname
  \else\PackageError{l3fbench}{No result for #1}{macros.tex lists the results.}\fi}
\def\LFBon#1#2{/\detokenize{#1}\LFBkey{dataset}{#2}}\def\LFBof{\LFBkey{method}}\def\LFBin{\LFBkey{metric}}
\DeclareRobustCommand{\LFBmean}[4][]{\LFBget{mean\LFBon{#1}{#2}\LFBof{#3}\LFBin{#4}}}
\DeclareRobustCommand{\LFBspread}[4][]{\LFBget{spread\LFBon{#1}{#2}\LFBof{#3}\LFBin{#4}}}
\DeclareRobustCommand{\LFBgap}[5][]{\LFBget{gap\LFBon{#1}{#2}\LFBof{#3}\LFBof{#4}\LFBin{#5}}}
\DeclareRobustCommand{\LFBerror}[5][]{\LFBget{error\LFBon{#1}{#2}\LFBof{#3}\LFBof{#4}\LFBin{#5}}}
\DeclareRobustCommand{\LFBbest}[3][]{\LFBget{best\LFBon{#1}{#2}\LFBin{#3}}}
\DeclareRobustCommand{\LFBname}[3][]{\LFBget{name\LFBon{#1}{#2}\LFBof{#3}}}
\DeclareRobustCommand{\LFBscenes}[2][]{\LFBget{scenes\LFBon{#1}{#2}}}
"""

_PREAMBLE = rf"""% Written by l3fbench report. Copy it before you edit it.
\documentclass[10pt]{{article}}
\usepackage[letterpaper,textwidth={PAGE_WIDTH}in,textheight=9.6in,centering]{{geometry}}
\usepackage{{booktabs,graphicx}}
\usepackage[font=footnotesize,labelfont=bf,tableposition=top,skip=5pt]{{caption}}
\input{{macros}}
% With no text to float past, tables and figures are set in order, as wide as in a two-column paper.
\newcommand{{\inplace}}[3]{{\renewenvironment{{#1}}[1][]
  {{\noindent\begin{{minipage}}[t]{{#3}}\vspace{{0pt}}\captionsetup{{type=#2}}}}
  {{\end{{minipage}}\hspace{{0.15in}}\ignorespacesafterend}}}}
\AtBeginDocument{{%
  \setlength{{\columnwidth}}{{{COLUMN_WIDTH}in}}%
  \inplace{{table}}{{table}}{{{COLUMN_WIDTH}in}}\inplace{{table*}}{{table}}{{\textwidth}}%
  \inplace{{figure}}{{figure}}{{{COLUMN_WIDTH}in}}\inplace{{figure*}}{{figure}}{{\textwidth}}}}
\raggedbottom
\raggedright
\setlength{{\lineskip}}{{14pt}}
\clubpenalty=0
\widowpenalty=0
"""


def _values(report: Report, group: ResultGroup) -> Iterator[tuple[str, Sequence[str], str]]:
    """Yield each macro's kind, its arguments after the dataset, and its value as LaTeX."""

    def name(cell: Cell) -> str:
        return report.latex_labels.tex(cell.text) + tex_marks(cell.marks)

    yield "scenes", (), str(group.dataset.scene_count)
    # An ablation table prints rows that the main table does not, so every row has its numbers.
    every = replace(group, rows=tuple(group.all_rows.values()))
    for row in every.rows:
        yield "name", (row.name,), name(method_cell(row))
    found = pairs(every)
    for metric in group.metrics:
        means = [group.estimate(row, metric).mean for row in group.rows]
        # As in the main table, where a quoted row may be the bold one.
        labels = [*map(method_cell, group.rows), *(quoted_cell(report, row) for row in report.quoted)]
        places = ranks([*means, *(group.quoted_value(row, metric) for row in report.quoted)], metric)
        if best := [label for label, rank in zip(labels, places, strict=True) if rank == BEST]:
            yield "best", (metric.name,), " and ".join(map(name, best))
        for row in every.rows:
            own, key = group.estimate(row, metric), [row.name, metric.name]
            numbers = [("mean", key, own.mean), ("spread", key, own.seed_spread)]
            if pair := found.get((row.name, metric.name)):
                names = [row.name, group.against.name, metric.name]
                numbers += [("gap", names, pair.gap.mean), ("error", names, pair.gap.error)]
            for kind, arguments, value in numbers:
                if not math.isnan(value):
                    yield kind, arguments, tex(format_number(value, metric.digits))


def macros(report: Report) -> str:
    """The text of macros.tex, whose commands insert the report's numbers into a paper's prose."""
    metrics = {metric.name: metric.label for group in report.groups for metric in group.metrics}
    lines = []
    for kind, labels in (("dataset", report.datasets), ("method", report.labels), ("metric", metrics)):
        # A name wins over another row's label, and a shown row's label over a hidden one's.
        names = {label: name for name, label in reversed(labels.items())} | {name: name for name in labels}
        for typed, name in names.items():
            if typed != file_name(name) and not re.search(r"[\\{}%#\x00-\x1f\x7f]|\^\^", typed):
                lines.append(rf"\LFBset{{{kind}/{typed}}}{{{file_name(name)}}}" + "\n")
    for group in report.groups:
        # Adding +matched or +aligned for a breakdown leaves the plain protocol the default.
        others = [each for each in report.groups if each.dataset is group.dataset and each is not group]
        is_default = all(plain_protocol(each) == group.protocol.name for each in others)
        spellings = [file_name(group.protocol.name)] + [""] * is_default
        for kind, arguments, value in _values(report, group):
            key = "/".join(map(file_name, (group.dataset.name, *arguments)))
            lines += [rf"\LFBset{{{kind}/{protocol}/{key}}}{{{value}}}" + "\n" for protocol in spellings]
    return _COMMANDS + "".join(lines)


def paper(
    sections: Mapping[str, Sequence[str]], environment: Mapping[str, str], bib_files: Sequence[str]
) -> str:
    """The text of paper.tex. `sections` maps each section's title to the files that it includes."""
    lines = [r"\begin{document}", r"{\centering\Large Low-light light-field restoration\par}"]
    for title, names in sections.items():
        lines += [rf"\section{{{title}}}", *(rf"\input{{{name}}}%" for name in names)]
    if environment:
        software = "; ".join(f"{name} {version}" for name, version in environment.items())
        lines += [r"\section{Measured with}", f"{tex(software)}."]
    if bib_files:
        stems = ",".join(Path(name).stem for name in bib_files)
        lines += ["", r"\footnotesize", r"\bibliographystyle{ieeetr}", rf"\bibliography{{{stems}}}"]
    return _PREAMBLE + "\n".join([*lines, r"\end{document}"]) + "\n"


def require_latex() -> None:
    for program in ("pdflatex", "bibtex"):
        if not shutil.which(program):
            raise L3FBenchError(
                f"--pdf needs {program}. Install TeX Live (on Debian: texlive-latex-recommended)."
            )


def compile_paper(folder: Path, names: Sequence[str], scratch: Path) -> None:
    """Make paper.pdf and paper.log in `scratch`, from copies of these files of `folder`."""
    for name in names:
        (scratch / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(folder / name, scratch / name)
    latex = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "-jobname=paper"]
    # Without dates and an identifier, the same input gives the same bytes.
    source = r"\pdfinfoomitdate=1 \pdftrailerid{}\input{paper.tex}"
    draft = [*latex, "-draftmode", source]
    cites = r"\bibliography{" in (scratch / "paper.tex").read_text(encoding="utf-8")
    bibliography = [["bibtex", "paper"], draft] if cites else []
    environment = os.environ | {"max_print_line": "1000"}
    for command in [draft, *bibliography, [*latex, source]]:
        finished = subprocess.run(command, cwd=scratch, env=environment, input=b"", capture_output=True)
        if finished.returncode:
            lines = (finished.stdout or finished.stderr).decode(errors="replace").splitlines() or [""]
            cause = next((line for line in lines if line.startswith("!")), lines[-1])
            raise L3FBenchError(f"{command[0]} failed on {folder / 'paper.tex'}: {cause.lstrip('! ')}")
