"""The commands that write a release and check a copy of it."""

from pathlib import Path
from typing import Any

import typer

import l3fbench
from l3fbench.cli.options import (
    ROOT,
    argument,
    command,
    datasets_argument,
    option,
    switch,
)
from l3fbench.cli.printing import say


@command(
    datasets_argument("datasets"),
    argument("out", "OUT", "A new folder.", Path),
    option("--licence --license", "TEXT|FILE", "Such as CC-BY-4.0."),
    option("--citation", "TEXT|FILE", "How to cite the data."),
    option("--description", "TEXT|FILE", "The camera, the scenes and the purpose."),
    option("--creator", "NAME", "Who made the data."),
    option("--url", "URL", "The data's home page."),
    switch("--keep-metadata", "Publish captures that hold names, places or paths."),
    ROOT,
)
def release(**arguments: Any) -> None:
    """Write datasets as a self-contained folder, with a datasheet, checksums and Croissant metadata.

    \b
    Example:
      l3fbench release night-20,night-100 night-v1 --licence CC-BY-4.0 --citation paper.bib
    """
    from l3fbench.publishing.datasheet import DATASHEET_NAME

    folder = l3fbench.release(**arguments)
    say(f"Wrote {folder}. Read its datasheet, {DATASHEET_NAME}, before you publish it.")


@command(argument("folder", "OUT", "A release, or a copy of one.", Path))
def verify(folder: Path) -> None:
    """Check a release against its checksums. The exit status is 1 if a file is missing, changed or extra.

    \b
    Example:
      l3fbench verify night-v1
    """
    result = l3fbench.verify(folder)
    differences = {"missing": result.missing, "changed": result.changed, "extra": result.extra}
    for kind, names in differences.items():
        for name in names:
            say(f"{kind}: {name}")
    if not result.passed:
        tally = ", ".join(f"{len(names)} {kind}" for kind, names in differences.items())
        say(f"{folder} differs from the release of {result.listed} files: {tally}.")
        raise typer.Exit(1)
    say(f"All {result.listed} files of {folder} are as released.")
