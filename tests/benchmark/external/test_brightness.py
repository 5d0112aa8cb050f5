"""Outputs that were scaled to their references' means."""

import cv2
import numpy as np
import pytest

from l3fbench.benchmark.external.brightness import are_matched_to_means, mean_error_chances
from tests.formats.fields import photographed, save

IMAGES = [photographed((1, 1), (101, 149), seed)[0, 0] for seed in range(6)]
LUMA = np.array([0.299, 0.587, 0.114])


def restored(image):
    return 200 * (image / 255) ** 0.8


def scaled(image, weights=LUMA):
    return restored(image) * (image @ weights).mean() / (restored(image) @ weights).mean()


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (lambda image: np.rint(scaled(image)), True),
        (lambda image: np.floor(scaled(image, np.ones(3))), True),
        (restored, False),
        (lambda image: image, False),
        (lambda image: cv2.GaussianBlur(image, (0, 0), 2), False),
        (lambda image: np.roll(image, 2, 1), False),
        (lambda image: np.rint(image + np.random.default_rng(image.sum()).normal(0, 5, image.shape)), False),
    ],
)
def test_only_scaling_is_recognised(method, expected):
    chances = [
        mean_error_chances(np.uint8(method(each).clip(0, 255))[None, None], each[None, None])
        for each in IMAGES
    ]
    assert are_matched_to_means(chances) == expected


def test_they_are_scored_only_under_a_matched_protocol(tmp_path, cli):
    for number, image in enumerate(IMAGES):
        save(tmp_path / f"datasets/d/gt/{number}.png", image)
        save(tmp_path / f"datasets/d/low/{number}.png", image // 8)
        save(tmp_path / f"out/{number}.png", np.uint8(np.rint(scaled(image))))
    call = (
        "score",
        "out",
        "--dataset",
        "d",
        "--method",
        "m",
        "--metrics",
        "psnr",
        "--jobs",
        1,
        "--no-report",
    )
    refused = cli(*call)
    assert refused.status == 1 and "+matched" in refused.output
    assert cli(*call, "--protocol", "single+matched").status == 0
