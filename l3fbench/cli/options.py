"""Declaring a command's options, and the options that several commands share.

Each option is named after an argument of the command's API function, so the command passes them all on.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import typer

from l3fbench.errors import UsageError

Command = Callable[..., None]
Parser = Callable[[Any], Any]
# typer's default for an option that must be given.
REQUIRED = ...

# The headings of a command's help. The usual options, which none of them lists, come first.
TOPICS = {
    "Training": "--train-on --budget --steps --init --force",
    "Randomness": "--seed --seeds --shift --rotation",
    "Tables": "--against --quoted --bib --latex-label --one-cell --cost --row-groups --group --notes",
    "Figures": "--figures --scenes --inset --cost-axis",
    "Hardware": "--precision --device --jobs --scheduler",
    "Reading files": "--layout --grid --key --reference-key --axes --white --dark-white --channels",
    "Order of views": "--transpose --flip-rows --flip-columns --serpentine",
}


class OptionsByTopic(typer.core.TyperCommand):
    """Lists a command's arguments and usual options, and then the other options under their `TOPICS`."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        topics = {flag: topic for topic, flags in TOPICS.items() for flag in flags.split()}
        sections: dict[str, list[Any]] = {heading: [] for heading in ("Arguments", "Options", *TOPICS)}
        for each in self.get_params(ctx):
            heading = topics.get(each.opts[0], f"{each.param_type_name.title()}s")
            sections[heading].append(each.get_help_record(ctx))
        for heading in filter(sections.get, sections):
            with formatter.section(heading):
                formatter.write_dl(sections[heading])


@dataclass(frozen=True)
class Parameter:
    """An option or a positional argument. `parse` turns the typed value into the one that the API takes."""

    name: str
    kind: Any
    declaration: typer.models.ParameterInfo
    parse: Parser | None = None


def command(*parameters: Parameter, uses_workspace: bool = True) -> Callable[[Command], Command]:
    """Give a command its options, and --root. It is called with their parsed values as keywords.

    Its docstring is its help, and ends with a paragraph of examples.
    """
    parameters += (option("--root", "DIR", "The workspace.", Path, Path()),) * uses_workspace

    def decorate(function: Command) -> Command:
        @functools.wraps(function, assigned=["__name__"])
        def call(**values: Any) -> None:
            function(
                **values | {each.name: each.parse(values[each.name]) for each in parameters if each.parse}
            )

        # A paragraph that starts with \b keeps its lines.
        text, _, examples = (inspect.getdoc(function) or "").rpartition("\n\n")
        call.__doc__ = f"{text}\n\n\b\nExamples:\n{textwrap.indent(examples, '  ')}"
        # typer reads the options from the signature.
        keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
        keywords = [keyword(each.name, default=each.declaration, annotation=each.kind) for each in parameters]
        call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        return call

    return decorate


def argument(
    name: str, metavar: str, text: str, kind: Any = str, default: Any = REQUIRED, parse: Parser | None = None
) -> Parameter:
    return Parameter(name, kind, typer.Argument(default, metavar=metavar, help=text), parse)


def option(
    flags: str,
    metavar: str | None,
    text: str,
    kind: Any = str,
    default: Any = None,
    parse: Parser | None = None,
) -> Parameter:
    """Declare an option that is named after the first of its `flags`: --to-key gives `to_key`."""
    name = re.split("[ /]", flags)[0].removeprefix("--").replace("-", "_")
    return Parameter(name, kind, typer.Option(default, *flags.split(), metavar=metavar, help=text), parse)


def switch(flag: str, text: str) -> Parameter:
    return option(flag, None, text, bool, False)


def toggle(name: str, text: str, default: bool | None = None) -> Parameter:
    return option(f"--{name}/--no-{name}", None, text, bool | None, default)


def grid_option(flag: str, text: str) -> Parameter:
    """Declare an option whose value, such as 7x7, becomes (rows, columns)."""

    def parse(typed: str | None) -> tuple[int, int] | None:
        match = re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7]\s*([1-9]\d*)\s*", typed or "")
        if typed is not None and not match:
            raise UsageError(f"A grid is rows x columns, such as 7x7, not '{typed}'.")
        return (int(match[1]), int(match[2])) if match else None

    return option(flag, "RxC", text, parse=parse)


def assignments_option(flag: str, metavar: str, text: str, name: str | None = None) -> Parameter:
    """Declare a repeatable option whose NAME=VALUE pairs become a dictionary, called `name` if given."""

    def parse(assignments: list[str] | None) -> dict[str, str]:
        pairs = {}
        for typed in assignments or []:
            # A variant's name has its settings in brackets: lime (gamma=0.8).
            if not (match := re.fullmatch(r"((?:\([^)]*\)|[^=])++)=(.*)", typed, re.DOTALL)):
                raise UsageError(f"{flag} takes {metavar}, not '{typed}'.")
            pairs[match[1].strip()] = match[2].strip()
        return pairs

    declared = option(flag, metavar, f"{text} Repeatable.", list[str], parse=parse)
    return replace(declared, name=name or declared.name)


def _parse_names(text: str | None) -> list[str] | None:
    """Split a comma-separated list of names, dropping duplicates. A comma in brackets is part of a name."""
    names = (name.strip() for name in re.split(r",(?![^(]*\))", text or ""))
    return None if text is None else list(dict.fromkeys(filter(None, names)))


def names_option(flag: str, text: str, metavar: str = "A,B", default: Any = None) -> Parameter:
    return option(flag, metavar, text, default=default, parse=_parse_names)


def datasets_argument(name: str) -> Parameter:
    """Declare a comma-separated list of datasets, or one folder whose path may have commas."""

    def parse(text: str) -> list[str] | None:
        return [text] if text and Path(text).is_dir() else _parse_names(text)

    return argument(name, "DATASET[,DATASET...]", "Names or folders of datasets.", parse=parse)


OUT = option("--out", "DIR", "Where to write. Default: in reports/.", Path)
DATASET = argument("dataset", "DATASET", "A dataset's name or folder.")
DEVICE = option("--device", "D", "auto, cpu, cuda, cuda:N or mps.", default="auto")
SETTINGS = assignments_option("--set", "NAME=VALUE", "Change a parameter or a recipe field.", "settings")
# One for each key of `formats.options.ReaderOptions`.
READER_OPTIONS = [
    option("--layout", "L", "tiled, interleaved, views or single."),
    grid_option("--grid", "Rows x columns of views: 7x7."),
    option("--key", "NAME", "The array in a .mat, .h5 or .npz."),
    option("--axes", "ORDER", "An array's axes, such as uvhwc."),
    option("--white", "N", "The stored value of white, if ambiguous.", float),
    option("--channels", "ORDER", "bgr, if red and blue are stored as in OpenCV."),
]
VIEW_ORDER_OPTIONS = [
    switch("--transpose", "Swap rows and columns of views."),
    switch("--flip-rows", "Then reverse the order of rows."),
    switch("--flip-columns", "Then reverse the order of columns."),
    option(
        "--serpentine", "LINES", "First reverse the odd-rows, even-rows, odd-columns or even-columns, from 0."
    ),
]
