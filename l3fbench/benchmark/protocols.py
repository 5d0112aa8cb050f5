"""Protocols: which views and pixels are scored, and how. Nothing else decides that."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from l3fbench.errors import L3FBenchError, UsageError, unknown_choice
from l3fbench.lightfield import Grid, default_window
from l3fbench.metrics.comparison import Colour

Area = tuple[slice, slice]


@dataclass(frozen=True)
class Protocol:
    name: str
    description: str
    # The central views, rows by columns.
    views: Grid
    # Raised whenever the definition changes, so that old and new scores never share a table.
    version: int = 1
    # Top, left, bottom and right; a smaller view is scored as far as it reaches. None: the whole view.
    bounds: tuple[int, int, int, int] | None = None
    truncate_to_8_bits: bool = False
    # Whether that is done before an output is stored, which saves room. `+8bit` shares the unrounded outputs.
    stores_8_bits: bool = False
    sample_covariance: bool = False
    colour: Colour = "rgb"
    matched: bool = False
    aligned: bool = False
    # SSIM alone is on values truncated to 8 bits.
    ssim_8_bits: bool = False
    # LPIPS is defined on [-1, 1], but some papers' code gives it [0, 1].
    lpips_rescaled: bool = True
    lpips_central_view: bool = False

    def metric_note(self, metric: str) -> str:
        """A sentence for the captions of this metric's tables, beyond the description."""
        if not metric.startswith("lpips") or self.lpips_rescaled:
            return ""
        view = "the central view, with " if self.lpips_central_view else ""
        return f"As in its authors' code, LPIPS is given {view}values in [0, 1] that are not rescaled."

    def area(self, size: tuple[int, int]) -> Area:
        top, left, bottom, right = self.bounds or (0, 0, *size)
        return slice(top, min(bottom, size[0])), slice(left, min(right, size[1]))


def _central(views: Grid) -> Protocol:
    name = f"{views[0]}x{views[1]}"
    return Protocol(name, f"The central {name} views, whole and unrounded.", views)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            "l3f",
            "The central 8x8 views, at most the top-left 432x624 pixels, outputs truncated to 8 bits.",
            (8, 8),
            bounds=(0, 0, 432, 624),
            truncate_to_8_bits=True,
            stores_8_bits=True,
        ),
        *(_central((side, side)) for side in (5, 7, 9)),
        Protocol("single", "The central view alone, whole and unrounded.", (1, 1)),
        Protocol(
            "msp",
            "The central 5x5 views, at most the top-left 432x624 pixels, unrounded.",
            (5, 5),
            bounds=(0, 0, 432, 624),
            lpips_rescaled=False,
            lpips_central_view=True,
        ),
        Protocol(
            "dcunet",
            "The central 5x5 views, whole and unrounded; SSIM on values truncated to 8 bits.",
            (5, 5),
            ssim_8_bits=True,
            lpips_rescaled=False,
        ),
        Protocol(
            "pfinet",
            "The central 5x5 views, at most rows 0 to 431 and columns 2 to 621, unrounded; SSIM with sample "
            "covariance.",
            (5, 5),
            bounds=(0, 2, 432, 622),
            sample_covariance=True,
        ),
    )
}

# In the order in which they stand in a name.
VARIANTS = {
    "8bit": "Outputs are then truncated to 8 bits.",
    "luma": "PSNR, MSE and SSIM are on Y of YCbCr (16 to 235), not RGB.",
    "grey": "PSNR, MSE and SSIM are on 8-bit grey (0 to 255), not RGB.",
    "volume": "SSIM treats RGB as a third axis, as MATLAB does.",
    "matched": "Each output is scaled to its reference's mean brightness.",
    "aligned": "The reference is moved by the measured misalignment, and the uncovered border is cut.",
}
_COLOURS: tuple[Colour, ...] = ("luma", "grey", "volume")


def _base(name: str) -> Protocol:
    if name in PROTOCOLS:
        return PROTOCOLS[name]
    if grid := re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", name):
        return PROTOCOLS["single"] if name == "1x1" else _central((int(grid[1]), int(grid[2])))
    raise unknown_choice("protocol", name, PROTOCOLS)


def _default_name(grid: Grid) -> str:
    rows, columns = default_window(grid)
    return "l3f" if (rows, columns) == PROTOCOLS["l3f"].views else f"{rows}x{columns}"


def protocol_names(asked: str | Sequence[str] | None) -> list[str]:
    """Split a list of protocols. One that starts with + adds to the first, if that has a base: 5x5,+8bit."""
    text = asked if isinstance(asked, str) else ",".join(asked or ())
    first, *others = (name.strip() for name in text.split(","))
    base = "" if first.startswith("+") else first
    return [first, *(base * name.startswith("+") + name for name in others if name)]


def choose_protocol(name: str | None, grid: Grid, dataset: str) -> Protocol:
    """The protocol `BASE+VARIANT+...`. Without a base, the one that the dataset's grid supports."""
    base_name, *asked = (part.strip() for part in (name or "").lower().split("+"))
    base = _base(base_name or _default_name(grid))
    if base.views[0] > grid[0] or base.views[1] > grid[1]:
        raise L3FBenchError(
            f"Protocol {base.name} scores {base.views[0]}x{base.views[1]} views, but {dataset} has "
            f"{grid[0]}x{grid[1]}. Use --protocol {_base(_default_name(grid)).name}."
        )
    for variant in asked:
        if variant not in VARIANTS:
            raise unknown_choice("protocol variant", variant, VARIANTS)
    variants = [each for each in VARIANTS if each in asked and not (each == "8bit" and base.stores_8_bits)]
    if len(colours := [colour for colour in _COLOURS if colour in variants]) > 1:
        raise UsageError(f"The protocol variants {' and '.join(colours)} exclude each other.")
    return replace(
        base,
        name="+".join([base.name, *variants]),
        description=" ".join([base.description, *(VARIANTS[variant] for variant in variants)]),
        truncate_to_8_bits=base.truncate_to_8_bits or "8bit" in variants,
        colour=colours[0] if colours else "rgb",
        matched="matched" in variants,
        aligned="aligned" in variants,
    )
