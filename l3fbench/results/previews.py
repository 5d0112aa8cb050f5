"""Previews: small copies of a light field, saved beside the scores, from which figures are drawn.

A preview is a ZIP file. It holds the central view and evenly spaced epipolar-plane images (EPIs) as PNG, a
JPEG mosaic of downscaled views for the viewer and the animation, images refocused far and near, and the
disparity if it was estimated. An amplified input's central view and EPIs are also kept as captured.
"""

import dataclasses
import io
import json
import math
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from einops import rearrange
from numpy.typing import NDArray
from PIL import Image as pillow

from l3fbench import lightfield
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.refocusing import refocus_views
from l3fbench.lightfield import Image, LightField, centre, centre_view, grid_of, to_uint8
from l3fbench.storage.atomic import atomic_file
from l3fbench.storage.hashing import hash_values
from l3fbench.storage.workspace import file_name

Image8 = NDArray[np.uint8]

# Sources that are not methods. The brackets keep them apart from a method named `dark`.
DARK = "(dark)"
REFERENCE = "(reference)"

# Increase it when previews gain something, so that a repeated run makes them again.
VERSION = 2

_AS_CAPTURED = "captured-"
_EPI_LINES = 16
_VIEW_SIDE = 320
_MOSAIC_PIXELS = 2_000_000
_MOSAIC_VIEWS = 49


def source_name(method: str, seed: object) -> str:
    """The source under which the previews of one of a method's seeds are kept."""
    return method if seed in (None, "", 0, "0") else f"{method} (seed {seed})"


def preview_path(folder: Path, dataset: str, protocol: str, scene: str, source: str) -> Path:
    parents = map(file_name, (dataset, protocol, scene))
    return folder.joinpath("previews", *parents, f"{file_name(source)}.zip")


def has_preview(folder: Path, dataset: str, protocol: str, scene: str, source: str) -> bool:
    return preview_path(folder, dataset, protocol, scene, source).is_file()


def encode_jpeg(image: Image8, quality: int) -> bytes:
    return _encode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))


def _encode(suffix: str, image: Image8, options: tuple[int, ...] = ()) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def _npy(values: NDArray[Any]) -> bytes:
    np.save(file := io.BytesIO(), values)
    return file.getvalue()


def _epi_lines(length: int) -> list[int]:
    """Evenly spaced pixel positions along a side of this length, at which EPIs are saved."""
    return sorted({(2 * line + 1) * length // (2 * _EPI_LINES) for line in range(_EPI_LINES)})


def _kept_views(grid: tuple[int, int], pixels: int) -> tuple[range, range]:
    """Choose as many evenly spaced rows and columns as fit the mosaic. They include the central view."""
    for step in range(1, max(grid) + 1):
        rows, columns = (range(centre(count) % step, count, step) for count in grid)
        if len(rows) * len(columns) <= min(_MOSAIC_VIEWS, _MOSAIC_PIXELS // pixels):
            break
    return rows, columns


def save_preview(
    folder: Path,
    dataset: str,
    protocol: str,
    scene: str,
    source: str,
    field: LightField,
    *,
    disparity: Image | None = None,
    scored: NDArray[np.bool_] | None = None,
    is_truth: bool = False,
    amplification: float = 1.0,
    focus: Sequence[float] = (),
) -> None:
    """Save a preview of `field`, (row, column, y, x, RGB) in [0, 1], multiplied by `amplification`.

    `field` is the light field as it was scored. `source` is a method's row name, DARK or REFERENCE.
    `disparity` is that of the central view, (y, x), and `scored` marks the pixels that the depth metrics
    count. `is_truth` says that the disparity is the dataset's ground truth, not an estimate.
    `focus` lists the disparities at which to refocus.
    """

    def amplify(values: NDArray[Any]) -> Image8:
        return np.asarray(cv2.convertScaleAbs(values, alpha=255 * amplification), np.uint8)

    height, width = field.shape[2:4]
    scale = min(1.0, _VIEW_SIDE / max(height, width))
    size = math.ceil(width * scale), math.ceil(height * scale)
    rows, columns = _kept_views(grid_of(field), size[0] * size[1])
    kept = (field[at] for at in product(rows, columns))
    small = [cv2.resize(amplify(view), size, interpolation=cv2.INTER_AREA) for view in kept]
    layout = "(row column) y x rgb -> (row y) (column x) rgb"
    mosaic = rearrange(np.array(small, np.uint8), layout, row=len(rows))
    about = {
        "grid": grid_of(field),
        "size": (height, width),
        "amplification": float(amplification),
        "has_capture": amplification != 1,
        "rows": list(rows),
        "columns": list(columns),
        "is_truth": is_truth,
        "focus": list(focus),
    }
    members = {"about.json": json.dumps(about).encode(), "views.jpg": encode_jpeg(mosaic, 80)}
    for index, plane in enumerate(focus):
        members[f"focus-{index}.png"] = _encode(".png", amplify(refocus_views(field, plane)))
    lossless = {
        "centre.png": centre_view(field),
        "horizontal.png": np.vstack([lightfield.horizontal_epi(field, y) for y in _epi_lines(height)]),
        "vertical.png": np.vstack([lightfield.vertical_epi(field, x) for x in _epi_lines(width)]),
    }
    members |= {name: _encode(".png", amplify(values)) for name, values in lossless.items()}
    # Amplifying clips the highlights, so dividing would not give the capture back.
    for name, values in lossless.items() if amplification != 1 else ():
        members[_AS_CAPTURED + name] = _encode(".png", to_uint8(values))
    if disparity is not None:
        members["disparity.npy"] = _npy(disparity.astype(np.float16))
    if scored is not None:
        members["scored.npy"] = _npy(scored)
    path = preview_path(folder, dataset, protocol, scene, source)
    with atomic_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in members.items():
            method = zipfile.ZIP_DEFLATED if name.endswith(".npy") else zipfile.ZIP_STORED
            # A bare ZipInfo has a fixed date, so the same field gives the same file.
            archive.writestr(zipfile.ZipInfo(name), content, method, 1)


@contextmanager
def _open_archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, KeyError) as error:
        raise L3FBenchError(f"{path} is damaged ({error}). Delete it and repeat the run.") from None


@dataclass(frozen=True)
class Preview:
    """A saved preview. Its uint8 images are decoded on demand. Equal content gives an equal repr."""

    path: Path = dataclasses.field(repr=False)
    digest: str
    has_disparity: bool
    # False for the disparities of release 0.1.0, which are another estimator's.
    has_scored: bool
    grid: list[int]
    size: list[int]
    amplification: float
    # The rows and columns of the grid that the mosaic holds.
    rows: list[int]
    columns: list[int]
    is_truth: bool = False
    # The disparities of the refocused images, from far to near.
    focus: list[float] = dataclasses.field(default_factory=list)
    # Whether the central view and the EPIs are also kept without amplification, and whether those are read.
    has_capture: bool = False
    reads_capture: bool = False

    @classmethod
    def read(cls, path: Path) -> "Preview":
        with _open_archive(path) as archive:
            checksums = {member.filename: member.CRC for member in archive.infolist()}
            about = json.loads(archive.read("about.json"))
        has_maps = "disparity.npy" in checksums, "scored.npy" in checksums
        return cls(path, hash_values(checksums), *has_maps, **about)

    @property
    def aspect(self) -> float:
        """A view's height over its width."""
        return self.size[0] / self.size[1]

    def member(self, name: str) -> bytes:
        """Return a file of the archive, such as centre.png or the mosaic, views.jpg."""
        with _open_archive(self.path) as archive:
            return archive.read(name)

    def as_captured(self) -> "Preview | None":
        """The preview whose central view and EPIs are not amplified. None if they were not kept."""
        if self.has_capture:
            return dataclasses.replace(self, amplification=1.0, reads_capture=True)
        return self if self.amplification == 1 else None

    def _image(self, name: str) -> Image8:
        with pillow.open(io.BytesIO(self.member(_AS_CAPTURED * self.reads_capture + name))) as image:
            return np.array(image)

    def centre(self) -> Image8:
        """The central view, (y, x, RGB)."""
        return self._image("centre.png")

    def refocused_images(self) -> list[Image8]:
        """The (y, x, RGB) image at each disparity of `focus`."""
        return [self._image(f"focus-{index}.png") for index in range(len(self.focus))]

    def epi(self, near: int, *, vertical: bool) -> tuple[int, Image8]:
        """Return the saved y (x if `vertical`) that is nearest to `near`, and its (view, pixel, RGB) EPI."""
        lines = _epi_lines(self.size[vertical])
        index = int(np.abs(np.subtract(lines, near)).argmin())
        stacked = self._image("vertical.png" if vertical else "horizontal.png")
        return lines[index], np.split(stacked, len(lines))[index]

    def views(self) -> Image8:
        """The mosaic's downscaled views, (row, column, y, x, RGB), at `rows` and `columns` of the grid."""
        bands = np.split(self._image("views.jpg"), len(self.rows))
        return np.array([np.split(band, len(self.columns), axis=1) for band in bands])

    def disparity(self) -> Image:
        """The central view's disparity, (y, x) float32, in pixels per view step."""
        return np.load(io.BytesIO(self.member("disparity.npy"))).astype(np.float32)

    def scored_mask(self) -> NDArray[np.bool_]:
        """The (y, x) pixels that the depth metrics count. All of them, if the preview does not say."""
        if not self.has_scored:
            return np.ones(self.size, bool)
        return np.load(io.BytesIO(self.member("scored.npy")))
