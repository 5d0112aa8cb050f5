"""The commands that write a release and check a copy of it."""

from pathlib import Path
from typing import Annotated

import typer

import l3fbench
from l3fbench.cli.options import (
    HERE,
    DatasetsArgument,
    Root,
)
from l3fbench.cli.printing import say


def release(
    context: typer.Context,
    datasets: DatasetsArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")],
    licence: Annotated[
        str | None, typer.Option("--licence", "--license", metavar="TEXT|FILE", help="Such as CC-BY-4.0.")
    ] = None,
    citation: Annotated[str | None, typer.Option(metavar="TEXT|FILE", help="How to cite the data.")] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT|FILE", help="The camera, the scenes and the purpose.")
    ] = None,
    creator: Annotated[str | None, typer.Option(metavar="NAME", help="Who made the data.")] = None,
    url: Annotated[str | None, typer.Option("--url", metavar="URL", help="The data's home page.")] = None,
    keep_metadata: Annotated[
        bool, typer.Option("--keep-metadata", help="Publish captures that hold names, places or paths.")
    ] = False,
    root: Root = HERE,
) -> None:
    """Write datasets as a self-contained folder, with a datasheet, checksums and Croissant metadata.

    \b
    Example:
      l3fbench release night-20,night-100 night-v1 --licence CC-BY-4.0 --citation paper.bib
    """

    from l3fbench.publishing.datasheet import DATASHEET_NAME

    folder = l3fbench.release(**context.params)
    say(f"Wrote {folder}. Read its datasheet, {DATASHEET_NAME}, before you publish it.")


def verify(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="OUT", help="A release, or a copy of one.")],
) -> None:
    """Check a release against its checksums. The exit status is 1 if a file is missing, changed or extra.

    \b
    Example:
      l3fbench verify night-v1
    """

    result = l3fbench.verify(**context.params)
    differences = {"missing": result.missing, "changed": result.changed, "extra": result.extra}
    for kind, names in differences.items():
        for name in names:
            say(f"{kind}: {name}")
    if not result.passed:
        tally = ", ".join(f"{len(names)} {kind}" for kind, names in differences.items())
        say(f"{folder} differs from the release of {result.listed} files: {tally}.")
        raise typer.Exit(1)
    say(f"All {result.listed} files of {folder} are as released.")
