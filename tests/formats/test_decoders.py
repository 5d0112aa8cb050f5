import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import OpenImageIO
import pytest
import tifffile
from PIL import Image
from skimage import data

from l3fbench.api.data import read
from l3fbench.errors import L3FBenchError
from l3fbench.formats.images import read_image
from tests.formats.fields import photographed, save

PHOTO = data.astronaut()[60:101, 200:251]
COLOURS = PHOTO / np.float32(255)
DEEP = PHOTO * np.uint16(257)
GREY = COLOURS[..., [1, 1, 1]]
HALF = np.full((*PHOTO.shape[:2], 1), 32768, np.uint16)


def single(path, **options):
    return read(path, layout="single", **options)[0, 0]


@pytest.mark.parametrize(
    ("stored", "settings", "expected"),
    [
        (np.moveaxis(DEEP, 2, 0), {"planarconfig": "separate"}, COLOURS),
        (np.moveaxis(COLOURS, 2, 0), {"planarconfig": "separate"}, COLOURS),
        (COLOURS.astype("f2"), {}, COLOURS),
        (DEEP, {"byteorder": ">", "bigtiff": True, "tile": (16, 16)}, COLOURS),
        *((DEEP, {"compression": name}, COLOURS) for name in ("lzw", "zlib", "packbits", "zstd", "lzma")),
        (COLOURS, {"compression": "zlib", "predictor": True}, COLOURS),
        (np.dstack([DEEP, HALF]), {"extrasamples": ["unassalpha"]}, COLOURS),
        (np.dstack([DEEP // 2, HALF]), {"extrasamples": ["assocalpha"]}, COLOURS),
        (
            np.dstack([DEEP[..., 1], HALF]),
            {"photometric": "minisblack", "extrasamples": ["unassalpha"]},
            GREY,
        ),
        (65535 - DEEP[..., 1], {"photometric": "miniswhite"}, GREY),
        (255 - PHOTO[..., 1], {"photometric": "miniswhite"}, GREY),
        (GREY[..., 0] < 0.5, {"photometric": "miniswhite"}, GREY >= 0.5),
        (np.dstack([65535 - DEEP, HALF]), {"photometric": "separated"}, COLOURS / 2),
        (np.rot90(PHOTO), {"extratags": [(274, "H", 1, 6)]}, COLOURS),
    ],
)
def test_tiffs_give_their_colours(tmp_path, stored, settings, expected):
    tifffile.imwrite(tmp_path / "f.tif", stored, **{"photometric": "rgb"} | settings)
    np.testing.assert_allclose(single(tmp_path / "f.tif"), expected, atol=5e-4)


@pytest.mark.parametrize(("mode", "compression"), [("P", "tiff_lzw"), ("RGB", "jpeg"), ("YCbCr", "jpeg")])
def test_tiffs_read_as_libtiff_reads_them(tmp_path, mode, compression):
    Image.fromarray(PHOTO).convert(mode).save(tmp_path / "f.tif", compression=compression)
    expected = cv2.imread(str(tmp_path / "f.tif"), cv2.IMREAD_COLOR)[..., ::-1]
    np.testing.assert_array_equal(read_image(tmp_path / "f.tif"), expected)


def test_a_tiff_may_have_a_thumbnail_but_no_second_page(tmp_path):
    for name, kind in (("thumbnail.tif", 1), ("pages.tif", 0)):
        with tifffile.TiffWriter(tmp_path / name) as tiff:
            tiff.write(PHOTO)
            tiff.write(PHOTO[::4, ::4], subfiletype=kind)
    np.testing.assert_array_equal(read_image(tmp_path / "thumbnail.tif"), PHOTO)
    with pytest.raises(L3FBenchError, match="several pages"):
        read_image(tmp_path / "pages.tif")


@pytest.mark.parametrize("maximum", [100, 255, 1023, 4095, 65535])
def test_ppm_and_pgm_have_their_own_maximum(tmp_path, maximum):
    samples = np.rint(COLOURS * 0.9 * maximum).astype(">u2" if maximum > 255 else "u1")
    header = f"\n# a comment\n51 41\n{maximum}\n".encode()
    (tmp_path / "f.ppm").write_bytes(b"P6" + header + samples.tobytes())
    (tmp_path / "f.pgm").write_bytes(b"P2" + header + " ".join(map(str, samples[..., 1].flat)).encode())
    np.testing.assert_allclose(single(tmp_path / "f.ppm"), COLOURS * 0.9, atol=0.51 / maximum)
    np.testing.assert_allclose(single(tmp_path / "f.pgm"), GREY * 0.9, atol=0.51 / maximum)


def test_jpeg_pleno_names_are_column_then_row(tmp_path):
    views = photographed((2, 3), (24, 32)) / 255
    for row, column in np.ndindex(2, 3):
        samples = np.rint(views[row, column] * 1023).astype(">u2").tobytes()
        (tmp_path / f"{column:03}_{row:03}.ppm").write_bytes(b"P6\n32 24\n1023\n" + samples)
    np.testing.assert_allclose(read(tmp_path), views, atol=1 / 1023)
    (tmp_path / "002_001.ppm").write_bytes(b"P6\n32 24\n4095\n" + samples)
    with pytest.raises(L3FBenchError, match=r"002_001\.ppm has another maximum"):
        read(tmp_path)


def save_exr(path, samples, names):
    spec = OpenImageIO.ImageSpec(samples.shape[1], samples.shape[0], len(names), "float")
    spec.channelnames = names
    output = OpenImageIO.ImageOutput.create(str(path))
    assert output.open(str(path), spec) and output.write_image(np.ascontiguousarray(samples))
    output.close()
    return path


@pytest.mark.parametrize("layer", ["", "ViewLayer.Combined."])
def test_exr_channels_are_found_by_name(tmp_path, layer):
    samples = np.dstack([COLOURS[..., ::-1], 50 + GREY[..., :1]])
    path = save_exr(tmp_path / "f.exr", samples, [layer + name for name in "BGRZ"])
    np.testing.assert_array_equal(single(path), COLOURS)


def test_an_exr_far_above_1_needs_its_white(tmp_path):
    path = save_exr(tmp_path / "f.exr", COLOURS * 16, list("RGB"))
    with pytest.raises(L3FBenchError, match="--white"):
        single(path)
    np.testing.assert_array_equal(single(path, white=16), COLOURS)


@pytest.mark.parametrize("settings", [{"subsampling": 0}, {"subsampling": 2}, {"progressive": True}])
def test_jpeg_pixels_are_opencvs(tmp_path, settings):
    path = save(tmp_path / "f.jpg", PHOTO, **settings)
    np.testing.assert_array_equal(read_image(path), cv2.imread(str(path))[..., ::-1])


@pytest.mark.parametrize("name", ["f.jpg", "f.png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_applied_as_opencv_does(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / name, PHOTO, exif=exif)
    np.testing.assert_array_equal(read_image(path), cv2.imread(str(path))[..., ::-1])


def damage(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 512] = bytes(512)
    path.write_bytes(content)
    return path


def test_a_corrupt_jpeg_stops_a_run_and_is_named(tmp_path, cli):
    save(tmp_path / "datasets/d/low/a.jpg", data.astronaut() // 8)
    damage(save(tmp_path / "datasets/d/gt/a.jpg", data.astronaut()))
    finished = cli("run", "--methods", "gain", "--datasets", "d")
    assert finished.status == 1
    assert "gt/a.jpg is truncated or damaged (Corrupt JPEG data" in " ".join(finished.output.split())


def test_decoders_print_nothing(tmp_path):
    photograph = data.astronaut()[:128, :128]
    for suffix in ("jpg", "png"):
        damage(save(tmp_path / f"bad.{suffix}", photograph))
    damage(save(tmp_path / "bad.tif", photograph, compression="tiff_adobe_deflate"))
    damage(save_exr(tmp_path / "bad.exr", photograph / np.float32(255), list("RGB")))
    (tmp_path / "bad.ppm").write_bytes(b"P6\n32 24\n1023\n" + bytes(99))
    save(tmp_path / "good.jpg", photograph, exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0")
    tifffile.imwrite(tmp_path / "good.tif", photograph, extratags=[(296, "H", 1, 77), (274, "H", 1, 0)])
    png, profile = io.BytesIO(), b"iCCPx\0\0" + zlib.compress(b"short")
    Image.fromarray(photograph).save(png, "PNG")
    chunk = struct.pack(">I", len(profile) - 4) + profile + struct.pack(">I", zlib.crc32(profile))
    (tmp_path / "good.png").write_bytes(png.getvalue()[:33] + chunk + png.getvalue()[33:])
    # In a process of its own, because pytest takes over logging and warnings.
    script = """
import pathlib, sys
from l3fbench.errors import L3FBenchError
from l3fbench.formats.images import read_image
for path in pathlib.Path(sys.argv[1]).iterdir():
    try:
        read_image(path)
        assert path.stem == "good", path
    except L3FBenchError as error:
        assert path.stem == "bad" and path.name in str(error), error
"""
    finished = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, "", "")
