"""Copying a capture's pixels and nothing else.

A PNG or JPEG keeps only the blocks that are listed here, so a clean one keeps its hash. No list could vouch
for every byte of the other formats, so those are written anew from their samples.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import tifffile

from l3fbench.formats.containers import load_array, save_array
from l3fbench.formats.images import read_header, read_image, write_image
from l3fbench.formats.mosaics import LAYOUT_COMMENT
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.suffixes import is_array_file
from l3fbench.formats.view_names import view_files
from l3fbench.storage.atomic import atomic_file, write_bytes

# Each block as its type and content: pixels, their coding, gamma, primaries, resolution and our own layout.
_PNG_CHUNK = re.compile(
    rb"(IHDR|PLTE|tRNS|IDAT|IEND|sRGB|gAMA|cHRM|sBIT|pHYs).*|tEXtcomment\0" + LAYOUT_COMMENT.encode(), re.S
)
# The same for JPEG, where JFIF's segment must be without a preview, and Adobe's gives the colour model.
_JPEG_SEGMENT = re.compile(
    rb"[\xc0-\xcf\xda-\xdd].*|\xe0..JFIF\0.{9}|\xee..Adobe.{7}|\xfe.." + LAYOUT_COMMENT.encode(), re.S
)
# Within the coded pixels, 0xFF is followed only by 0 or by a restart marker.
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")


def _png_blocks(data: bytes) -> Iterator[bytes]:
    yield data[:8]
    start, kind = 8, b""
    while kind != b"IEND" and start < len(data):
        end, kind = start + 12 + int.from_bytes(data[start : start + 4]), data[start + 4 : start + 8]
        if _PNG_CHUNK.fullmatch(data, start + 4, end - 4):
            yield data[start:end]
        start = end


def _jpeg_blocks(data: bytes) -> Iterator[bytes]:
    yield data[:2]
    marker = _JPEG_MARKER.search(data, 2)
    while marker and marker[0] != b"\xff\xd9":
        start, is_scan = marker.start(), marker[0] == b"\xff\xda"
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        marker = _JPEG_MARKER.search(data, end)
        if _JPEG_SEGMENT.fullmatch(data, start + 1, end):
            yield data[start : marker.start() if marker and is_scan else end]
    yield b"\xff\xd9"


_BLOCKS = {b"\x89P": _png_blocks, b"\xff\xd8": _jpeg_blocks}


def _can_keep_coding(file: Path) -> bool:
    """Whether it is a PNG or JPEG whose pixels read the same without its EXIF and its ICC profile."""
    header = read_header(file)
    with file.open("rb") as opened:
        return opened.read(2) in _BLOCKS and header.orientation == 1 and header.icc_profile is None


def _copy_image(file: Path, stem: Path, keep_coding: bool, suffix: str) -> Path:
    if keep_coding:
        data = file.read_bytes()
        write_bytes(copy := Path(f"{stem}{suffix}"), b"".join(_BLOCKS[data[:2]](data)))
    elif (image := read_image(file)).dtype.name in ("uint8", "uint16"):
        write_image(copy := Path(f"{stem}.png"), image)
    else:
        with atomic_file(copy := Path(f"{stem}.tif")) as scratch:
            tifffile.imwrite(scratch, image, photometric="rgb", compression="zlib", metadata=None)
    return copy


def bare_copy(path: Path, options: ReadOptions, stem: Path) -> tuple[Path, ReadOptions]:
    """Copy one scene's pixels to `stem` plus a suffix. Returns the copy, and the options that read it."""
    if path.is_dir():
        files = view_files(path, options.key)
        keep_coding = all(map(_can_keep_coding, files))
        for file in files:
            _copy_image(file, stem / file.stem, keep_coding, file.suffix)
        return stem, replace(options, key=None, profile=None)
    if not is_array_file(path):
        copy = _copy_image(path, stem, _can_keep_coding(path), path.suffix.lower())
        return copy, replace(options, profile=None)
    axes, key = options.axes or "", options.key or ""
    scene = tuple((options.index or 0) if each == "s" else slice(None) for each in axes)
    copy = Path(f"{stem}{path.suffix.lower()}")
    save_array(copy, key, load_array(path, key, scene), mat73="/" in key)  # only version 7.3 has groups
    return copy, replace(options, axes=axes.replace("s", "") or None, index=None)
