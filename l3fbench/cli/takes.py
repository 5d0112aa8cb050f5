"""The command that ranks a scene's takes."""

from typing import Any

import l3fbench
from l3fbench.cli.options import (
    DATASET,
    OUT,
    ROOT,
    command,
    switch,
)
from l3fbench.cli.printing import print_frame, say

_COLUMNS = {
    "take": "{scene}",
    "reference": "{reference}",
    "exposure": "{exposure}",
    "rank": "{rank}",
    "penalty": "{penalty:.2f}",
    "shift": "{shift_px:.2f}",
    "blur": "{blur_px:.2f}",
    "moved": "{moved_share:.1%}",
    "stops": "{exposure_stops:+.2f}",
}


@command(DATASET, switch("--choose", "Exclude all but the best take of each scene and exposure."), OUT, ROOT)
def takes(**arguments: Any) -> None:
    """Rank the dark captures that share a reference by shift, blur, moved objects and exposure.

    \b
    Examples:
      l3fbench takes night
      l3fbench takes night --choose
    """
    table = l3fbench.takes(**arguments)
    print_frame("Takes, best first. Shift and blur are in pixels.", table, _COLUMNS, left=3)
    say(f"\n{table['included'].sum()} of {len(table)} takes are included. Wrote {table.attrs['folder']}")
