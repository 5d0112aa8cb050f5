"""Each image format's header reader and decoder, by the library made for it.

These libraries report faults as exceptions or through `logging`, and never write to the terminal themselves.
"""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import netpbmfile
import numpy as np
import simplejpeg
import tifffile
from numpy.typing import NDArray
from PIL import BmpImagePlugin, ExifTags, Image, JpegImagePlugin, PngImagePlugin
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from l3fbench.errors import L3FBenchError

# What they log or warn of is metadata that we do not use.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())
warnings.filterwarnings("ignore", module=r"PIL\.(Tiff|Jpeg|Png)ImagePlugin")

_TIFF_JPEGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)


@dataclass(frozen=True)
class Header:
    """What an image file says of itself, and the function that decodes it."""

    pixels: int
    # Returns (y, x) or (y, x, channel): grey or RGB, and then any alpha.
    decode: Callable[[Path], NDArray[Any]]
    comment: str = ""
    # As in EXIF and TIFF; 1 is upright.
    orientation: int = 1
    # The value of white, if the file states one that its sample type does not imply.
    white: float | None = None
    icc_profile: bytes | None = None
    # Set by `read_header`, which keeps a profile only if it is not sRGB.
    profile_name: str | None = None


def _pillow_header(reader: Any, decode: Callable[[Path], NDArray[Any]], path: Path) -> Header:
    """`reader` is a plugin's class, because `PIL.Image.open` refuses large mosaics as decompression bombs."""
    with reader(path) as image:
        comment, profile = image.info.get("comment", ""), image.info.get("icc_profile")
        text = comment.decode("latin-1") if isinstance(comment, bytes) else comment
        orientation = _exif_orientation(image.info.get("exif", b""))
        return Header(image.width * image.height, decode, text, orientation, icc_profile=profile)


def _exif_orientation(block: bytes) -> int:
    exif = Image.Exif()
    try:
        exif.load(block)
        return exif.get(ExifTags.Base.Orientation, 1)
    except Exception:  # broken metadata does not harm the pixels
        return 1


def _decode_jpeg(path: Path) -> NDArray[Any]:
    # Without `strict`, libjpeg guesses at corrupt data and paints what is missing grey.
    return simplejpeg.decode_jpeg(path.read_bytes(), fastdct=False, fastupsample=False, strict=True)


def _decode_png(path: Path) -> NDArray[Any]:
    return imagecodecs.png_decode(path.read_bytes())


def _decode_bmp(path: Path) -> NDArray[Any]:
    with BmpImagePlugin.BmpImageFile(path) as image:
        return np.array(image.convert("RGB"))


def _tiff_page(path: Path, tiff: tifffile.TiffFile) -> Any:
    """The file's one image, leaving out its thumbnails and masks."""
    every = [page.aspage() for page in tiff.pages]
    pages = [page for page in every if not (page.is_reduced or page.is_mask)] or every
    if not pages:
        raise EOFError("its table of contents is missing")
    if len(pages) > 1 or pages[0].imagedepth > 1:
        raise L3FBenchError(f"{path} has several pages. Save them as a folder of views.")
    return pages[0]


def _tiff_white(page: Any) -> int:
    return 1 if page.dtype.kind == "f" else 2**page.bitspersample - 1


def _tiff_header(path: Path) -> Header:
    with tifffile.TiffFile(path) as tiff:
        page = _tiff_page(path, tiff)
        packed = page.bitspersample not in (8, 16, 32, 64) and page.photometric != PHOTOMETRIC.PALETTE
        orientation, white = page.tags.valueof("Orientation", 1), _tiff_white(page) if packed else None
        return Header(
            page.imagelength * page.imagewidth, _decode_tiff, "", orientation, white, page.iccprofile
        )


def _tiff_colours(path: Path, page: Any, samples: NDArray[Any]) -> NDArray[Any]:
    """Grey or RGB from (y, x, sample), which tifffile returns as stored."""
    white, model = _tiff_white(page), page.photometric
    if model == PHOTOMETRIC.PALETTE:
        # As in libtiff: a palette has 8 bits, which most programs store in the high byte.
        palette = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        return palette.T.astype(np.uint8)[samples[..., 0]]
    if model == PHOTOMETRIC.MINISWHITE:
        return white - samples[..., :1]
    if model == PHOTOMETRIC.SEPARATED:  # CMYK
        light = white - samples[..., :4]
        return (light[..., :3] * (light[..., 3:] / white)).astype(samples.dtype)
    decoded_to_rgb = model == PHOTOMETRIC.YCBCR and page.compression in _TIFF_JPEGS
    if model not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB) and not decoded_to_rgb:
        raise L3FBenchError(f"{path} has the colour model {PHOTOMETRIC(model).name}. Save it as RGB.")
    if tuple(page.extrasamples) == (EXTRASAMPLE.ASSOCALPHA,):
        colours, alpha = samples[..., :-1], samples[..., -1:]
        # Colours above their alpha were never multiplied by it, whatever the tag says.
        if (colours <= alpha).all():
            straight = colours / np.where(alpha > 0, alpha / white, 1)
            return (straight if samples.dtype.kind == "f" else np.rint(straight)).astype(samples.dtype)
    return samples


def _decode_tiff(path: Path) -> NDArray[Any]:
    with tifffile.TiffFile(path) as tiff:
        page = _tiff_page(path, tiff)
        # tifffile would paint missing strips black.
        ends = np.add(page.dataoffsets, page.databytecounts)
        if len(ends) < np.prod(page.chunked) or ends.max() > path.stat().st_size:
            raise EOFError("it ends before the image does")
        # (plane, depth, y, x, sample), with the channels on either the first axis or the last.
        stored = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        samples = np.moveaxis(stored, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        return _tiff_colours(path, page, samples.astype(np.uint8) if samples.dtype == bool else samples)


def _netpbm_header(path: Path) -> Header:
    with netpbmfile.NetpbmFile(path) as image:
        if image.frames > 1:
            raise L3FBenchError(f"{path} holds several images. Save them as a folder of views.")
        if image.maxval < 1:
            raise ValueError("its maximum value is 0")
        white = None if image.maxval in (255, 65535) else image.maxval
        return Header(image.height * image.width, netpbmfile.imread, white=white)


def _open_exr(path: Path) -> Any:
    import OpenImageIO  # large and seldom needed; OpenEXR's own module prints its errors

    image = OpenImageIO.ImageInput.open(str(path))
    if image is None:
        raise ValueError(OpenImageIO.geterror().partition("\n")[0])
    return image


def _exr_header(path: Path) -> Header:
    spec = _open_exr(path).spec()
    return Header(spec.height * spec.width, _decode_exr, white=1)


def _decode_exr(path: Path) -> NDArray[Any]:
    image = _open_exr(path)
    names = list(image.spec().channelnames)
    # A renderer may put its layer first, as in ViewLayer.Combined.R.
    layers = [name[:-1] for name in names if name.rpartition(".")[2] == "R"]
    layers = [layer for layer in layers if layer == "" or layer.endswith("Combined.")] or layers
    wanted = [layers[0] + colour for colour in "RGB"] if len(layers) == 1 else ["Y"]
    if not set(wanted) <= set(names) or "RY" in names:
        raise L3FBenchError(f"{path} has the channels {', '.join(names)}. Save it with R, G and B.")
    samples = image.read_image(format="float")
    if samples is None:
        raise ValueError(image.geterror().partition("\n")[0])
    return samples[..., [names.index(name) for name in wanted]]


# By the bytes with which a file starts, since files are often misnamed.
HEADER_READERS: dict[tuple[bytes, ...], Callable[[Path], Header]] = {
    (b"\xff\xd8",): partial(_pillow_header, JpegImagePlugin.JpegImageFile, _decode_jpeg),
    (b"\x89PNG",): partial(_pillow_header, PngImagePlugin.PngImageFile, _decode_png),
    (b"BM",): partial(_pillow_header, BmpImagePlugin.BmpImageFile, _decode_bmp),
    (b"II", b"MM"): _tiff_header,
    (b"P2", b"P3", b"P5", b"P6"): _netpbm_header,
    (b"v/1\x01",): _exr_header,
}
