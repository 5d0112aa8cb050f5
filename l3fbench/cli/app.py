"""The `l3fbench` command."""

import atexit
import gc
import itertools
import logging
import sys
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from l3fbench import __version__
from l3fbench.cli import benchmark, curation, data
from l3fbench.cli.options import Command, OptionsByTopic
from l3fbench.errors import L3FBenchError

COMMANDS_BY_JOB: dict[str, list[Command]] = {
    "Start here": [benchmark.demo, data.list_choices],
    "Get data": [data.download, data.ingest, data.synth, data.convert],
    "Check a dataset": [curation.audit, curation.takes, curation.align, curation.align_accuracy],
    "Correct a dataset": [curation.orient, curation.pair, curation.confirm],
    "Choose its scenes": [curation.exclude, curation.include, curation.split],
    "Compare methods": [benchmark.run, benchmark.train, benchmark.score, benchmark.report],
    "Publish": [curation.release, curation.verify],
    "Work on one light field": [benchmark.restore, data.depth, data.refocus],
    "Maintain": [data.cache, benchmark.speed],
}


class GroupedCommands(typer.core.TyperGroup):
    """Lists the commands under their jobs, each with the whole first sentence of its help."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for job, listed in itertools.groupby(self.commands.values(), attrgetter("rich_help_panel")):
            with formatter.section(job):
                formatter.write_dl([(each.name, each.get_short_help_str(sys.maxsize)) for each in listed])


app = typer.Typer(
    cls=GroupedCommands,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for job, commands in COMMANDS_BY_JOB.items():
    for command in commands:
        name = "list" if command is data.list_choices else None
        app.command(name, cls=OptionsByTopic, rich_help_panel=job)(command)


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
    from l3fbench import progress
    from l3fbench.training.processes import Processes

    if root is not None:
        context.default_map = {context.invoked_subcommand or "": {"root": root}}
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.quiet = not Processes.of_torchrun().is_first

    class ConsoleHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.print(record.getMessage())

    progress.log.setLevel(logging.INFO)
    progress.log.handlers = [ConsoleHandler()]
    context.with_resource(progress.showing(console))


def main() -> None:
    # The libraries' objects live as long as the command. Searching them for garbage, during their imports and
    # again at the exit, would take a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="l3fbench")
    except (L3FBenchError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status if isinstance(error, L3FBenchError) else 1)
    except MemoryError as error:
        typer.echo(f"Error: Not enough memory. Free some, or use fewer views or pixels. {error}", err=True)
        sys.exit(1)
