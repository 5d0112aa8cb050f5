"""PFM (portable float map) files, the disparity format of the HCI benchmark."""

import re
from pathlib import Path

import numpy as np

from l3fbench.errors import L3FBenchError
from l3fbench.formats.limits import check_size, explain_read_errors
from l3fbench.lightfield import Image
from l3fbench.storage.atomic import write_bytes
from l3fbench.wording import grid_text

_HEADER = re.compile(rb"(P[fF])\s+(\d+)\s+(\d+)\s+([-+]?)[\d.]+(?:[eE][-+]?\d+)?[ \t]*\r?\n")


def read_pfm(path: Path, size: tuple[int, ...] | None = None) -> Image:
    """Read a one-channel PFM as (y, x) float32, top row first. It must have the views' `size`, if given."""
    with explain_read_errors(path), path.open("rb") as file:
        header = _HEADER.match(file.read(256))
    if header is None:
        raise L3FBenchError(f"{path} is not a PFM file.")
    if header[1] == b"PF":
        raise L3FBenchError(f"{path} is a colour PFM; a disparity map has one channel.")
    width, height = int(header[2]), int(header[3])
    if size not in (None, (height, width)):
        raise L3FBenchError(f"{path} is {height}x{width}, but its views are {grid_text(size)}.")
    check_size(path, pixels=width * height)
    held = path.stat().st_size - header.end()
    if held < 4 * width * height:
        raise L3FBenchError(f"{path} is truncated: its {held:,} bytes do not fill {height}x{width} values.")
    # The header's scale gives only the byte order, by its sign.
    values = np.fromfile(path, "<f4" if header[4] == b"-" else ">f4", width * height, offset=header.end())
    return np.ascontiguousarray(values.reshape(height, width)[::-1], np.float32)


def write_pfm(path: Path, plane: Image) -> None:
    """Write (y, x) values as a little-endian PFM."""
    height, width = plane.shape
    write_bytes(path, f"Pf\n{width} {height}\n-1.0\n".encode() + plane[::-1].astype("<f4").tobytes())
