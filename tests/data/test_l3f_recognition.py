"""The stored hashes, against the images that they are of and against all other real images at hand."""

import cv2
import numpy as np
import pytest

from l3fbench.data.l3f_recognition import RECOGNISED, best_match, likeness
from l3fbench.formats.images import read_image
from l3fbench.geometry.similarity import shrink


@pytest.fixture(scope="module")
def thumbnails(shared_data):
    files = sorted((shared_data / "l3f-thumbnails").glob("*/*.png"))
    return {"L3F-train-" * file.stem.isdigit() + file.stem: read_image(file) for file in files}


def another_shot(image, rng):
    """At L3F's size, with up to 8 px of parallax, 5% cut from each side, and other colours and tones."""
    y, x = np.mgrid[:433, :625].astype(np.float32)
    parallax = cv2.resize(rng.uniform(-8, 8, (3, 3)).astype(np.float32), (625, 433))
    moved = cv2.remap(cv2.resize(image, (625, 433)), x + parallax, y + parallax, 1, None, cv2.BORDER_REFLECT)
    top, bottom, left, right = (rng.uniform(0, 0.05, 4) * (433, 433, 625, 625)).astype(int)
    tones = (np.arange(256)[:, None, None] / 255 * rng.uniform(0.8, 1.2, 3)).clip(0, 1) ** rng.uniform(
        0.45, 1.8
    )
    toned = cv2.LUT(moved[top : 433 - bottom, left : 625 - right], np.uint8(255 * tones))
    return cv2.imdecode(cv2.imencode(".jpg", toned, (cv2.IMWRITE_JPEG_QUALITY, 60))[1], cv2.IMREAD_COLOR)


def test_another_shot_is_nearest_to_its_own_scene_and_nearly_always_recognised_alone(thumbnails):
    rng, own, others = np.random.default_rng(1), [], []
    for name, image in [*thumbnails.items()] * 4:
        scores = likeness(another_shot(image, rng))
        own.append(scores.pop(name))
        others.append(max(scores.values()))
    assert len(own) == 4 * 27 and max(others) < min(*own, RECOGNISED)
    # The others follow from the majority.
    assert sum(score >= RECOGNISED for score in own) >= 107


@pytest.mark.parametrize("files_per_folder", [2, pytest.param(None, marks=pytest.mark.slow)])
def test_no_other_image_is_taken_for_a_scene(shared_data, files_per_folder):
    scores = []
    for folder in (each for each in shared_data.rglob("") if "l3f-thumbnails" not in each.parts):
        files = sorted(each for each in folder.iterdir() if each.suffix in (".png", ".jpg", ".jpeg", ".bmp"))
        for file in files[:files_per_folder]:
            image = cv2.imread(str(file), cv2.IMREAD_REDUCED_GRAYSCALE_2)
            small = shrink(image, 128) / 255
            turned = (np.rot90(each, turns).copy() for each in (small, small[::-1]) for turns in range(4))
            scores.append(max(max(likeness(each).values()) for each in turned))
    assert len(scores) > 20 and max(scores) < RECOGNISED


def test_featureless_images_are_no_scene():
    ramp = np.linspace(0, 1, 80, dtype=np.float32)
    images = [np.zeros((60, 80), np.uint8), np.ones((1, 1, 3), np.float32), np.tile(ramp, (60, 1))]
    assert [best_match(likeness(image)) for image in images] == [None] * 3
