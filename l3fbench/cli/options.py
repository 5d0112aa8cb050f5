"""Options that several commands share, and their parsers.

A command's options have the names of its API function's arguments, and their callbacks parse the text. So
the command passes them all on as `**context.params`.
"""

import functools
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from l3fbench.errors import UsageError

Command = Callable[..., None]


def parse_grid(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"\s*([1-9]\d*)\s*[xX\u00d7]\s*([1-9]\d*)\s*", text)
    if not match:
        raise UsageError(f"A grid is rows x columns, such as 7x7, not '{text}'.")
    return int(match[1]), int(match[2])


def parse_names(text: str | None) -> list[str] | None:
    """Split a comma-separated list of names, dropping duplicates."""
    if text is None:
        return None
    return list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))


def parse_datasets(text: str) -> list[str]:
    """A comma-separated list, or one folder whose path may have commas."""
    return [text] if Path(text).is_dir() and text else parse_names(text) or []


def grid_option(help_text: str) -> Any:
    """Declare an option whose value, such as 7x7, becomes (rows, columns)."""
    return typer.Option(metavar="RxC", help=help_text, callback=parse_grid)


def names_option(help_text: str, metavar: str = "A,B") -> Any:
    """Declare an option whose comma-separated value becomes a list."""
    return typer.Option(metavar=metavar, help=help_text, callback=parse_names)


def assignments_option(flag: str, metavar: str, help_text: str) -> Any:
    """Declare a repeatable option whose NAME=VALUE pairs become a dictionary."""

    def parse(assignments: list[str] | None) -> dict[str, str]:
        pairs = {}
        for assignment in assignments or []:
            name, equals, value = assignment.partition("=")
            if not equals:
                raise UsageError(f"{flag} takes NAME=VALUE, not '{assignment}'.")
            pairs[name.strip()] = value.strip()
        return pairs

    return typer.Option(flag, metavar=metavar, help=help_text, callback=parse)


def _keyword(name: str, kind: Any, option: Any) -> inspect.Parameter:
    default = False if kind is bool else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, option]
    )


# One for each key of `formats.options.ReaderOptions`.
READER_OPTIONS = [
    _keyword("layout", str, typer.Option(metavar="L", help="tiled, interleaved, views or single.")),
    _keyword("grid", str, grid_option("Rows x columns of views: 7x7.")),
    _keyword("key", str, typer.Option(metavar="NAME", help="The array in a .mat, .h5 or .npz.")),
    _keyword("axes", str, typer.Option(metavar="ORDER", help="An array's axes, such as uvhwc.")),
    _keyword("white", float, typer.Option(metavar="N", help="The stored value of white, if ambiguous.")),
]
_SERPENTINE_HELP = "First reverse the odd-rows, even-rows, odd-columns or even-columns, from 0."
VIEW_ORDER_OPTIONS = [
    _keyword("transpose", bool, typer.Option("--transpose", help="Swap rows and columns of views.")),
    _keyword("flip_rows", bool, typer.Option("--flip-rows", help="Then reverse the order of rows.")),
    _keyword("flip_columns", bool, typer.Option("--flip-columns", help="Then reverse the order of columns.")),
    _keyword("serpentine", str, typer.Option(metavar="LINES", help=_SERPENTINE_HELP)),
]


def shared_options(*groups: list[inspect.Parameter]) -> Callable[[Command], Command]:
    """Add these groups of options to a command, which finds their values in `context.params`."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters

        @functools.wraps(command)
        def call(**values: Any) -> None:
            command(**{name: values[name] for name in own})

        added = [option for group in groups for option in group]
        call.__signature__ = inspect.Signature([*own.values(), *added])  # type: ignore[attr-defined]
        return call

    return decorate


Root = Annotated[Path, typer.Option("--root", metavar="DIR", help="The workspace.")]
Out = Annotated[
    Path | None, typer.Option("--out", metavar="DIR", help="Where to write. Default: in reports/.")
]
DatasetArgument = Annotated[str, typer.Argument(metavar="DATASET", help="A dataset's name or folder.")]
DatasetsArgument = Annotated[
    str,
    typer.Argument(
        metavar="DATASET[,DATASET...]", help="Names or folders of datasets.", callback=parse_datasets
    ),
]
Device = Annotated[str, typer.Option("--device", metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    str,
    typer.Option("--precision", metavar="P", help="fp32 (exact) or bf16 (faster where the device has it)."),
]
Settings = Annotated[
    list[str] | None,
    assignments_option("--set", "NAME=VALUE", "Change a parameter or a recipe field. Repeatable."),
]

HERE = Path()
