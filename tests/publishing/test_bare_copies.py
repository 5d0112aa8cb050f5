"""A release holds each included capture's pixels, and nothing else of its file."""

import io
import struct
import zlib

import h5py
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.io import loadmat, savemat

import l3fbench
from tests.formats.fields import photographed, save, save_views

SECRET = b"ada@example.org"
POSITION = np.array([12.58, 65.72])
FIELD = photographed((3, 3), (32, 40))
IMAGE = FIELD[0, 0]


def exif(tags):
    block = Image.Exif()
    block.update(tags)
    return block


def encoded(kind, **settings):
    Image.fromarray(IMAGE).save(file := io.BytesIO(), kind, **settings)
    return file.getvalue()


def late_chunk(path):
    png, chunk = encoded("png"), b"eXIf" + SECRET
    block = struct.pack(">I", len(SECRET)) + chunk + struct.pack(">I", zlib.crc32(chunk))
    path.write_bytes(png[:-12] + block + png[-12:] + SECRET)


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["lf"], file["gps"], file["deleted"] = FIELD, POSITION, np.frombuffer(SECRET, np.uint8)
        file["lf"].attrs["by"] = SECRET
        del file["deleted"]


def views(path):
    save_views(path, FIELD, lambda row, column, count: f"{row}_{column}.png")
    late_chunk(path / "0_0.png")
    for name in ("preview1.jpg", "preview2.jpg"):
        save(path / name, IMAGE, comment=SECRET)
    (path / "parameters.cfg").write_bytes(b"[meta]\ncontact = " + SECRET)


WRITERS = {
    "xmp.jpg": lambda path: save(path, IMAGE, xmp=SECRET, progressive=True),
    "rights.jpg": lambda path: save(path, IMAGE, exif=exif({0x8298: SECRET.decode()}), restart_marker_rows=1),
    "turned.jpg": lambda path: save(path, IMAGE, exif=exif({0x112: 6, 0x13B: SECRET.decode()})),
    "preview.jpg": lambda path: path.write_bytes(encoded("jpeg") + encoded("jpeg", comment=SECRET)),
    "late.png": late_chunk,
    "profile.png": lambda path: save(path, IMAGE, icc_profile=imagecodecs.cms_profile("adobergb") + SECRET),
    "trailer.bmp": lambda path: path.write_bytes(encoded("bmp") + SECRET),
    "comment.ppm": lambda path: path.write_bytes(encoded("ppm").replace(b"P6", b"P6\n#" + SECRET, 1)),
    "float.tif": lambda path: tifffile.imwrite(path, IMAGE / 255, photometric="rgb", description=SECRET),
    "numbers.mat": lambda path: savemat(path, {"LF": FIELD, "gps": POSITION}),
    "numbers.npz": lambda path: np.savez(path, lf=FIELD, gps=POSITION),
    "attributes.h5": hdf5,
    "views": views,
}


def release(root, out, **options):
    """The bytes of all released files, and the released dataset."""
    folder = l3fbench.release("d", root / out, root=root, **options)
    content = b"".join(file.read_bytes() for file in folder.rglob("*") if file.is_file())
    return content, l3fbench.load_dataset("d", root=folder)


@pytest.mark.parametrize("name", WRITERS)
def test_only_the_pixels_are_published(tmp_path, name):
    (tmp_path / "low").mkdir()
    WRITERS[name](tmp_path / "low" / name)
    layout = "single" if name[-3:] in ("jpg", "png", "bmp", "ppm", "tif") else None
    (original,) = l3fbench.ingest(name="d", dark=tmp_path / "low", layout=layout, root=tmp_path)
    for keep in (False, True):
        content, copy = release(tmp_path, f"out-{keep}", keep_metadata=keep)
        if name != "profile.png":  # PNG compresses it
            assert (SECRET in content or POSITION.tobytes() in content) == keep
        assert b"iCCP" not in content or keep
        assert np.array_equal(*(each.field(each.scenes()[0], "dark") for each in (original, copy)))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.npy"])
def test_a_clean_file_keeps_its_hash(tmp_path, name):
    l3fbench.write(tmp_path / "datasets/d/low" / name, FIELD)
    (scene,) = l3fbench.load_dataset("d", root=tmp_path).scenes()
    assert release(tmp_path, "out")[1].scenes()[0].pair_key == scene.pair_key


@pytest.mark.parametrize("keep", [False, True])
def test_an_excluded_scene_does_not_leave_in_a_packed_file(tmp_path, keep):
    packed = np.array([photographed((3, 3), seed=seed) for seed in range(3)])
    (tmp_path / "datasets/d").mkdir(parents=True)
    savemat(tmp_path / "datasets/d/test.mat", {"data": packed // 8, "label": packed})
    l3fbench.exclude("d", "test-1", reason="no consent", root=tmp_path)
    copy = release(tmp_path, "out", keep_metadata=keep)[1]
    files = sorted(tmp_path.glob("out/**/*.mat"))
    arrays = [array for file in files for name, array in loadmat(file).items() if name[0] != "_"]
    assert np.array_equal(arrays, [*packed[::2] // 8, *packed[::2]])
    assert np.array_equal(copy.views(copy.scene("test-2"), "reference"), packed[2])
