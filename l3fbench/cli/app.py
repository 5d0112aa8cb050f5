"""The `l3fbench` command."""

import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from l3fbench import __version__
from l3fbench.cli import benchmark, curation, data, report
from l3fbench.errors import L3FBenchError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)

COMMANDS: dict[str, Callable[..., None]] = {
    "demo": benchmark.demo,
    "list": data.list_choices,
    "download": data.download,
    "ingest": data.ingest,
    "synth": data.synth,
    "convert": data.convert,
    "audit": curation.audit,
    "takes": curation.takes,
    "exclude": curation.exclude,
    "include": curation.include,
    "split": curation.split,
    "orient": curation.orient,
    "pair": curation.pair,
    "confirm": curation.confirm,
    "align": curation.align,
    "release": curation.release,
    "verify": curation.verify,
    "train": benchmark.train,
    "run": benchmark.run,
    "score": benchmark.score,
    "report": report.report,
    "restore": benchmark.restore,
    "depth": data.depth,
    "refocus": data.refocus,
    "cache": data.cache,
    "speed": benchmark.speed,
    "align-accuracy": curation.align_accuracy,
}
for name, command in COMMANDS.items():
    app.command(name)(command)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"l3fbench {__version__}")
        raise typer.Exit


@app.callback()
def start(
    context: typer.Context,
    root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The workspace. Default: the current folder.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Curate low-light light-field datasets and benchmark restoration methods on them.

    \b
    Examples:
      l3fbench demo
      l3fbench align datasets/L3F-100
      l3fbench run --methods l3fnet,sid
    """
    from rich.console import Console

    from l3fbench import progress
    from l3fbench.training.processes import Processes

    if root is not None:
        context.default_map = {context.invoked_subcommand or "": {"root": root}}
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.quiet = not Processes.of_torchrun().is_first

    class ConsoleHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(record.getMessage())

    logger = logging.getLogger("l3fbench")
    logger.setLevel(logging.INFO)
    logger.handlers = [ConsoleHandler()]
    context.with_resource(progress.showing(console))


def main() -> None:
    try:
        app(prog_name="l3fbench")
    except L3FBenchError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
    except MemoryError as error:
        typer.echo(f"Error: Not enough memory. Free some, or use fewer views or pixels. {error}", err=True)
        sys.exit(1)
    except OSError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(1)
