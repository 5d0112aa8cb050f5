"""Figures that are described before they are drawn, so that those with unchanged inputs can be skipped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any, TypeVar

import matplotlib
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from l3fbench.reporting.figures import style
from l3fbench.reporting.latex import LatexLabels, tex_legend
from l3fbench.reporting.notation import Mark, NoteLevel, in_order
from l3fbench.storage.hashing import code_version, hash_values

Item = TypeVar("Item")


def _footer_lines(text: str, width: float) -> tuple[list[str], float]:
    """Wrap a footer to a figure's width, and return its lines and their height in inches."""
    lines = style.wrap_text(text, width - 0.15, lines=6) if text else []
    return lines, len(lines) * style.LINE + 0.06 * bool(lines)


def add_footer(figure: Figure, text: str) -> Figure:
    """Make the figure taller, and write `text` beneath what it holds."""
    lines, added = _footer_lines(text, figure.get_figwidth())
    figure.set_figheight(height := figure.get_figheight() + added)
    below, kept = added / height, 1 - added / height
    if isinstance(engine := figure.get_layout_engine(), ConstrainedLayoutEngine):
        engine.set(rect=(0, below, 1, kept))
    else:
        for axes in figure.axes:
            left, bottom, width, tall = axes.get_position(original=True).bounds
            axes.set_position((left, below + bottom * kept, width, tall * kept))
    for index, line in enumerate(reversed(lines)):
        figure.text(0.5, (0.05 + index * style.LINE) / height, line, ha="center", color="0.25")
    return figure


@dataclass(frozen=True)
class Drawing:
    """A figure to draw: its name, its caption, and the function and arguments that produce it."""

    name: str
    caption: str
    # Called as function(width, *arguments), and returns a Figure. It must depend on nothing else. Each
    # argument must be a DataFrame or have a repr that covers its whole content, since `key` hashes it.
    function: Callable[..., Figure]
    width: float
    arguments: tuple[Any, ...]
    # `setting` and `marks` form the footer, which keeps the caveats on a file used without its caption.
    setting: str = ""
    marks: Sequence[Mark] = ()
    note_level: NoteLevel = "short"

    @property
    def files(self) -> list[str]:
        return [f"figures/{self.name}.pdf", f"figures/{self.name}.png"]

    @property
    def footer(self) -> str:
        legend = ", ".join(mark.symbol + mark.words for mark in in_order(self.marks))
        return ". ".join(filter(None, [self.setting, legend])) * (self.note_level != "none")

    @cached_property
    def key(self) -> str:
        """A hash of everything that the figure depends on."""
        content = [each.to_csv() if isinstance(each, pd.DataFrame) else repr(each) for each in self.arguments]
        versions = code_version(), matplotlib.__version__
        return hash_values(self.function.__name__, self.width, content, self.footer, versions)

    def figure(self) -> Figure:
        return add_footer(self.function(self.width, *self.arguments), self.footer)

    def draw(self, folder: Path) -> None:
        style.save_figure(folder / "figures" / self.name, self.figure)

    def to_latex(self, labels: LatexLabels) -> str:
        """The LaTeX float for \\input. The footer is cropped, since the caption repeats it."""
        environment = "figure" if self.width <= style.COLUMN_WIDTH else "figure*"
        options = rf"trim=0 {_footer_lines(self.footer, self.width)[1]:.3f}in 0 0,clip,width=\linewidth"
        legend = tex_legend(in_order(self.marks), self.note_level)
        lines = [
            rf"\begin{{{environment}}}[tp]",
            r"\centering",
            rf"\includegraphics[{options}]{{{self.files[0]}}}",
            rf"\caption{{{' '.join([labels.tex(self.caption), *legend])}}}",
            rf"\label{{fig:{self.name}}}",
            rf"\end{{{environment}}}",
        ]
        return "\n".join(lines) + "\n"


def in_parts(name: str, items: Sequence[Item], most: int) -> list[tuple[str, Sequence[Item]]]:
    """Split `items` into even parts of at most `most`, each with a name for its figure."""
    if not items:
        return []
    size = ceil(len(items) / ceil(len(items) / most))
    return [
        (f"{name}_{start // size + 1}" if start else name, items[start : start + size])
        for start in range(0, len(items), size)
    ]
