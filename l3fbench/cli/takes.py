"""The command that ranks a scene's takes."""

import math
from typing import Annotated

import typer

import l3fbench
from l3fbench.cli.options import (
    HERE,
    DatasetArgument,
    Out,
    Root,
)
from l3fbench.cli.printing import print_table, say

_NUMBERS = {
    "rank": ("rank", "d"),
    "penalty": ("penalty", ".2f"),
    "shift_px": ("shift", ".2f"),
    "blur_px": ("blur", ".2f"),
    "moved_share": ("moved", ".1%"),
    "exposure_stops": ("stops", "+.2f"),
}


def takes(
    context: typer.Context,
    dataset: DatasetArgument,
    choose: Annotated[
        bool, typer.Option("--choose", help="Exclude all but the best take of each scene and exposure.")
    ] = False,
    out: Out = None,
    root: Root = HERE,
) -> None:
    """Rank the dark captures that share a reference by shift, blur, moved objects and exposure.

    \b
    Examples:
      l3fbench takes night
      l3fbench takes night --choose
    """

    table = l3fbench.takes(**context.params)
    rows = [
        (
            *(row["scene"], row["reference"], row["exposure"]),
            *(
                "-" if math.isnan(row[name]) else format(row[name], form)
                for name, (_, form) in _NUMBERS.items()
            ),
        )
        for row in table.to_dict("records")
    ]
    header = ("take", "reference", "exposure", *(title for title, _ in _NUMBERS.values()))
    print_table("Takes, best first. Shift and blur are in pixels.", header, rows, left=3)
    say(f"\n{table['included'].sum()} of {len(table)} takes are included. Wrote {table.attrs['folder']}")
