"""Converting images with an ICC profile to sRGB, by Little CMS."""

import io
from functools import lru_cache
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import ImageCms

from l3fbench.formats.samples import as_rgb, with_bits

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
