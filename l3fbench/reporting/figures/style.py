"""The look of every figure: IEEE widths, embedded fonts, colour-blind-safe colours, and labels that fit."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

import matplotlib.style
import numpy as np
from cycler import cycler
from matplotlib import font_manager
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from PIL import Image

# Inches, as in IEEE's two-column journals.
COLUMN_WIDTH = 3.5
PAGE_WIDTH = 7.16
FONT_SIZE = 8
PRINT_DPI = 300
# Okabe and Ito's colours, without the yellow, which is too faint on white.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")

# Both come with matplotlib, so figures are the same on every machine.
FONTS = ["STIXGeneral", "DejaVu Sans"]
_SETTINGS: dict[str, Any] = {
    "font.family": FONTS,
    "font.size": FONT_SIZE,
    "mathtext.fontset": "stix",
    "pdf.fonttype": 42,
    # Hinting would make labels wider in the PNG than they were measured.
    "text.hinting": "no_hinting",
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.titlesize": FONT_SIZE,
    "axes.titlepad": 4,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "figure.titlesize": FONT_SIZE,
    "figure.labelsize": FONT_SIZE,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.0,
    "lines.markersize": 4,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
}

# Inches from one line to the next.
LINE = 1.2 * FONT_SIZE / 72


@contextmanager
def paper_style() -> Iterator[None]:
    """Context in which to build and save a figure. The user's matplotlib settings are ignored, then restored.

    A dropped figure is freed at the end, with its pixels. It refers to itself, so it would else wait for one
    of Python's rare full collections. Pausing the collector keeps it in the youngest generation, which takes
    no time to collect.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        with matplotlib.style.context(_SETTINGS, after_reset=True):
            yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()


@cache
def _drawable() -> frozenset[int]:
    fonts = (font_manager.get_font(font_manager.findfont(name)) for name in FONTS)
    return frozenset(code for font in fonts for code in font.get_charmap())


def plain_label(text: str) -> str:
    """Escape text so that matplotlib draws it literally. A missing glyph is shown as its code point."""
    letters = normalize("NFC", " ".join(text.split()))
    shown = "".join(each if ord(each) in _drawable() else f"[U+{ord(each):04X}]" for each in letters)
    # Legends drop labels that start with an underscore, so a zero-width space goes first.
    return ("\u200b" if shown.startswith("_") else "") + shown.replace("$", r"\$")


def as_image(figure: Figure, dpi: int) -> Image.Image:
    """Draw the figure as an RGB image, which is both smaller and quicker to save than matplotlib's RGBA."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")


def save_png(figure: Figure, path: Path, dpi: int) -> None:
    as_image(figure, dpi).save(path, dpi=(dpi, dpi), compress_level=2)


@paper_style()
def save_figure(path: Path, build: Callable[..., Figure], *arguments: object) -> None:
    """Write the figure `build(*arguments)` to `path` + .png and .pdf, always with the same bytes."""
    figure = build(*arguments)
    save_png(figure, Path(f"{path}.png"), PRINT_DPI)
    # The layout is settled. With a layout engine, `savefig` would solve it again and draw twice.
    figure.set_layout_engine(None)
    figure.savefig(f"{path}.pdf", dpi=PRINT_DPI, metadata={"CreationDate": None})


@cache
def _letter_width(letter: str) -> float:
    # Spelt out, since labels are also measured outside `paper_style`.
    font = FontProperties(family=FONTS, style="normal", weight="normal", stretch="normal", size=FONT_SIZE)

    def between_bars(text: str) -> float:
        return text_to_path.get_text_width_height_descent(f"|{text}|", font, False)[0]

    shown = {" ": " ", "$": "$"}.get(letter) or plain_label(letter)
    return (between_bars(shown) - between_bars("")) / 72


def text_width(text: str) -> float:
    """The width of the text in inches, in the figures' font."""
    return sum(map(_letter_width, text))


def wrap_text(text: str, width: float, *, lines: int = 2, tail: str = "") -> list[str]:
    """Wrap `text` and `tail` to `width` inches, escaped for matplotlib. Only `text` is ever cut short."""
    rest = " ".join(text.split())
    found: list[str] = []
    while text_width(rest + tail) > width and len(rest) > 1:
        is_last = len(found) == lines - 1
        room = width - text_width(f"…{tail}") * is_last
        fitting = next((n for n in range(1, len(rest)) if text_width(rest[: n + 1]) > room), len(rest) - 1)
        if is_last:
            rest = f"{rest[:fitting]}…"
            break
        after_sign = max(rest.rfind(sign, 0, fitting) + 1 for sign in "-=")
        cut = next((place for place in (rest.rfind(" ", 0, fitting + 1), after_sign) if place > 1), fitting)
        found, rest = [*found, rest[:cut]], rest[cut:].strip()
    return [plain_label(line) for line in (*found, rest + tail)]
