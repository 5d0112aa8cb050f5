"""Reading and writing image files. Those with an ICC profile are converted to sRGB, by Little CMS."""

import io
import struct
import zlib
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ImageCms

from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.limits import check_size, explain_read_errors
from l3fbench.formats.samples import as_rgb, with_bits
from l3fbench.formats.suffixes import IMAGE_BITS
from l3fbench.storage.atomic import atomic_file

if TYPE_CHECKING:
    from l3fbench.formats.decoders import Header

# The many sRGB profiles in use differ by less than this many levels of 255.
_SRGB_TOLERANCE = 1.5


def to_srgb(image: NDArray[Any], profile: bytes) -> NDArray[np.uint16]:
    """Convert (y, x, channel) samples to 16-bit sRGB. Colours that sRGB lacks are clipped."""
    is_grey = profile[16:20] == b"GRAY"
    samples = with_bits(as_rgb(image), 16)
    return imagecodecs.cms_transform(
        np.ascontiguousarray(samples[..., 0] if is_grey else samples),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="gray" if is_grey else "rgb",
        outcolorspace="rgb",
        intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        # The optimised transform interpolates in a table that is too coarse for dark captures.
        flags=imagecodecs.CMS.FLAGS.NOOPTIMIZE,
    )


@lru_cache(maxsize=16)
def foreign_profile_name(profile: bytes) -> str | None:
    """The profile's name, or None if it is sRGB by what it does to colours. Raises if it is unusable."""
    if profile[36:40] != b"acsp":  # the signature of every ICC profile
        return None
    opened = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
    name = opened.profile_description or "unnamed"
    if opened.xcolor_space not in ("RGB ", "GRAY"):
        raise OSError(f"'{name}' is neither RGB nor grey")
    colours = np.moveaxis(np.mgrid[:256:17, :256:17, :256:17], 0, -1).reshape(16, -1, 3).astype(np.uint8)
    expected = colours[..., :1] if opened.xcolor_space == "GRAY" else colours
    return name if np.abs(to_srgb(colours, profile) / 257 - expected).max() > _SRGB_TOLERANCE else None


_JPEG, _PNG = b"\xff\xd8", b"\x89PNG"
_JPEG_SETTINGS = [
    *(cv2.IMWRITE_JPEG_QUALITY, 100),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


def read_header(path: Path) -> "Header":
    """An image file's pixel count, comment, white and any profile other than sRGB, without decoding it."""
    from l3fbench.formats.decoders import HEADER_READERS  # the decoders' libraries take long to import

    with explain_read_errors(path), path.open("rb") as file:
        start = file.read(4)
        read = next((read for starts, read in HEADER_READERS.items() if start.startswith(starts)), None)
        if read is None:
            kinds = "PNG, JPEG, TIFF, BMP, PPM, PGM or EXR"
            raise L3FBenchError(f"{path} is {f'not a {kinds} image' if start else 'empty'}.")
        header = read(path)
    try:
        if header.icc_profile and (name := foreign_profile_name(header.icc_profile)):
            if header.white:
                raise OSError(f"its samples end at {header.white:g}, and not where 8 or 16 bits do")
            return replace(header, profile_name=name, white=65535)  # that of the converted samples
    except (OSError, RuntimeError) as error:
        raise L3FBenchError(f"Cannot use the ICC profile of {path}: {error}. Save it as sRGB.") from None
    return replace(header, icc_profile=None)


def _turn_upright(image: NDArray[Any], orientation: int) -> NDArray[Any]:
    """Transpose and mirror a (y, x, channel) image as its EXIF orientation says."""
    image = image.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else image
    image = image[::-1] if orientation in (3, 4, 7, 8) else image
    return image[:, ::-1] if orientation in (2, 3, 6, 7) else image


def read_image(path: Path) -> NDArray[Any]:
    """Decode an image to upright (y, x, RGB): in the file's dtype, or in 16 bits if converted to sRGB."""
    header = read_header(path)
    check_size(path, pixels=header.pixels)
    with explain_read_errors(path):
        image = np.atleast_3d(header.decode(path))
        image = to_srgb(image, header.icc_profile) if header.icc_profile else image
    upright = _turn_upright(image, header.orientation)
    return np.ascontiguousarray(as_rgb(upright), image.dtype.newbyteorder("="))


def image_bits(path: Path, stored: np.dtype[Any], bits: int | None) -> int:
    """The depth to write: `bits`, else 16 for 16-bit samples where the format has it, else 8."""
    allowed = IMAGE_BITS.get(path.suffix.lower())
    if allowed is None:
        raise UsageError(f"Cannot write {path}: an image must end in one of {', '.join(IMAGE_BITS)}.")
    if bits is None:
        return 16 if stored == np.uint16 and 16 in allowed else 8
    if bits not in allowed:
        raise UsageError(f"{path} can hold {' or '.join(map(str, allowed))} bits a sample, not {bits}.")
    return bits


def jpeg_round_trip(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A (y, x, RGB) image as it reads back from a JPEG file of `write_image`."""
    encoded = cv2.imencode(".jpg", image[..., ::-1], _JPEG_SETTINGS)[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR), np.uint8)[..., ::-1]


def _insert_comment(encoded: memoryview, comment: bytes) -> list[bytes | memoryview]:
    """The encoded file in pieces, with `comment` inserted after the first block of a PNG or JPEG."""
    if encoded[:4] == _PNG:
        chunk = b"tEXtcomment\0" + comment
        block = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        return [encoded[:33], block, encoded[33:]]
    if encoded[:2] == _JPEG:
        end = 4 + int.from_bytes(encoded[4:6])
        return [encoded[:end], b"\xff\xfe" + struct.pack(">H", len(comment) + 2) + comment, encoded[end:]]
    return [encoded]


def write_image(path: Path, image: NDArray[Any], *, bits: int | None = None, comment: str = "") -> None:
    """Write a (y, x, RGB) or (y, x) image; floats are in [0, 1]. JPEG is quality 100, 4:4:4."""
    samples = with_bits(image, image_bits(path, image.dtype, bits))
    if samples.ndim == 3:
        samples = cv2.cvtColor(np.ascontiguousarray(samples), cv2.COLOR_RGB2BGR)
    suffix = path.suffix.lower()
    settings = _JPEG_SETTINGS if suffix in (".jpg", ".jpeg") else []
    if samples.dtype == np.float32:
        settings = [cv2.IMWRITE_TIFF_COMPRESSION, 1]  # none; OpenCV 4 would choose the lossy LogLuv
    try:
        succeeded, encoded = cv2.imencode(suffix, samples, settings)
    except cv2.error:
        succeeded = False
    if not succeeded:
        raise L3FBenchError(f"Cannot write {path}: the format has no room for {samples.shape[:2]} pixels.")
    content = encoded.ravel().data
    with atomic_file(path) as scratch, scratch.open("wb") as file:
        file.writelines(_insert_comment(content, comment.encode()) if comment else [content])
