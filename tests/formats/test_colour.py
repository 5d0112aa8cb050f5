"""ICC profiles and the order of channels."""

import json

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ImageCms

import l3fbench
from l3fbench.errors import L3FBenchError
from tests.formats.fields import photographed, save

IMAGE = photographed((1, 1), (67, 83))[0, 0]
# Linear sRGB to linear Adobe RGB (1998), from their published primaries.
TO_ADOBE = np.array([[0.71513, 0.28487, 0], [0, 1, 0], [0, 0.04116, 0.95884]])
ADOBE = imagecodecs.cms_profile("adobergb")


def linear(image):
    unit = image / 255
    return np.where(unit <= 0.04045, unit / 12.92, ((unit + 0.055) / 1.055) ** 2.4)


def save_adobe(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    wide = np.rint(65535 * (linear(image) @ TO_ADOBE.T) ** (256 / 563)).astype(np.uint16)
    tifffile.imwrite(path, wide, photometric="rgb", iccprofile=ADOBE)
    return path


@pytest.mark.parametrize("image", [IMAGE, IMAGE // 20])
def test_a_wide_gamut_is_converted(tmp_path, image):
    read = l3fbench.read(save_adobe(tmp_path / "a.tif", image))
    np.testing.assert_allclose(read[0, 0] * 255, image, atol=0.5)


def test_a_grey_profile_is_converted(tmp_path):
    save(
        tmp_path / "a.png",
        np.uint8([[0, 55, 128, 255]]),
        icc_profile=imagecodecs.cms_profile("gray", gamma=1),
    )
    np.testing.assert_allclose(
        linear(255 * l3fbench.read(tmp_path / "a.png")[0, 0, 0, :, 1]) * 255, [0, 55, 128, 255], atol=0.1
    )


def test_srgb_is_left_alone_and_an_unusable_profile_is_named(tmp_path):
    srgb, lab = (ImageCms.ImageCmsProfile(ImageCms.createProfile(name)).tobytes() for name in ("sRGB", "LAB"))
    read = l3fbench.read(save(tmp_path / "a.png", IMAGE, icc_profile=srgb))
    assert np.array_equal(read[0, 0], IMAGE / np.float32(255))
    with pytest.raises(L3FBenchError, match=r"ICC profile.*Lab"):
        l3fbench.read(save(tmp_path / "b.png", IMAGE, icc_profile=lab))


def test_a_perfect_output_is_perfect_and_an_earlier_misreading_stops(tmp_path):
    save_adobe(tmp_path / "datasets/d/gt/a.tif", IMAGE)
    save(tmp_path / "datasets/d/low/a.png", IMAGE // 8)
    save(tmp_path / "out/a.png", IMAGE)
    options = {
        "dataset": "d",
        "method": "m",
        "metrics": ["psnr"],
        "jobs": 1,
        "report": False,
        "root": tmp_path,
    }
    assert l3fbench.score(tmp_path / "out", **options).value.item() > 50
    file = tmp_path / "datasets/d/manifest.json"
    manifest = json.loads(file.read_text())
    del manifest["scenes"][0]["reference"]["options"]["profile"]
    file.write_text(json.dumps(manifest))
    with pytest.raises(L3FBenchError, match=r"ICC profile.*l3fbench ingest"):
        l3fbench.score(tmp_path / "out", **options)


def test_outputs_left_in_the_dark_files_colours_are_refused(tmp_path):
    save_adobe(tmp_path / "datasets/d/gt/a.tif", IMAGE)
    save_adobe(tmp_path / "datasets/d/low/a.tif", IMAGE // 8)
    options = {"dataset": "d", "metrics": ["psnr"], "jobs": 1, "report": False, "root": tmp_path}
    tagged = save_adobe(tmp_path / "tagged/a.tif", IMAGE)
    save(tmp_path / "untagged/a.png", np.uint8(np.rint(tifffile.imread(tagged) / 257)))
    with pytest.raises(L3FBenchError, match="no ICC profile"):
        l3fbench.score(tmp_path / "untagged", method="untagged", **options)
    save(tmp_path / "dim/a.png", IMAGE // 2)
    for name in ("tagged", "dim"):
        assert l3fbench.score(tmp_path / name, method=name, **options).value.min() > 5


def test_packed_samples_are_not_converted_as_if_they_had_16_bits(tmp_path):
    packed = IMAGE.astype(np.uint16) * 16
    tifffile.imwrite(tmp_path / "a.tif", packed, photometric="rgb", bitspersample=12, iccprofile=ADOBE)
    with pytest.raises(L3FBenchError, match=r"ICC profile.*4095"):
        l3fbench.read(tmp_path / "a.tif")


def test_restore_and_convert_ask_for_the_white_of_12_bits(tmp_path):
    source, twelve_bits = tmp_path / "a.tif", IMAGE.astype(np.uint16) * 8
    tifffile.imwrite(source, twelve_bits, photometric="rgb")
    with pytest.raises(L3FBenchError, match="--white 4095"):
        l3fbench.restore(source, tmp_path / "b.png", method="gamma", root=tmp_path)
    with pytest.raises(L3FBenchError, match="--white 4095"):
        l3fbench.convert(source, tmp_path / "b.npy", root=tmp_path)
    l3fbench.convert(source, tmp_path / "b.npy", white=4095, root=tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "b.npy")[0, 0], twelve_bits / 4095, atol=1e-6)
    np.testing.assert_allclose(l3fbench.read(source)[0, 0], twelve_bits / 65535, atol=1e-6)


@pytest.mark.parametrize("reference", ["a.npy", "a.png"])
def test_bgr_arrays_read_as_rgb_once_that_is_said(tmp_path, cli, reference):
    save(tmp_path / "out/a.png", IMAGE)
    save(tmp_path / "datasets/d/gt/a.png", IMAGE)
    (tmp_path / "datasets/d/low").mkdir()
    np.save(tmp_path / "datasets/d/low/a.npy", IMAGE[..., ::-1] // 8)
    if reference == "a.npy":
        (tmp_path / "datasets/d/gt/a.png").unlink()
        np.save(tmp_path / "datasets/d/gt/a.npy", IMAGE[..., ::-1])
        assert "--channels bgr" in cli("score", "out", "--dataset", "d", "--method", "m").output
    as_rgb = l3fbench.load_dataset("d").scenes()
    assert cli("ingest", "d", "--channels", "bgr").status == 0
    dataset = l3fbench.load_dataset("d")
    for role, expected in (("dark", IMAGE // 8), ("reference", IMAGE)):
        assert np.array_equal(dataset.views(dataset.scene("a"), role)[0, 0], expected)
    assert l3fbench.ingest("d", channels="rgb")[0].scenes() == as_rgb
