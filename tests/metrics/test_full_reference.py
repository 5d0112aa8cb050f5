import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage.color import lab2rgb, rgb2ycbcr
from skimage.metrics import mean_squared_error, peak_signal_noise_ratio, structural_similarity

from l3fbench.metrics.comparison import NoValueError
from l3fbench.metrics.ssim import ssim_planes
from tests.metrics.images import blurred, noisy, photograph, score


def exact_ssim(a, b, sample_covariance=False):
    return structural_similarity(
        a.astype(float),
        b.astype(float),
        data_range=1,
        gaussian_weights=True,
        use_sample_covariance=sample_covariance,
        channel_axis=-1 if a.ndim == 3 else None,
    )


@pytest.fixture(scope="module")
def fields():
    """Views that are spoilt unequally, so that the order of averaging shows."""
    reference = np.array(
        [[np.roll(photograph(size=(130, 70)), (r, c), (0, 1)) for c in range(3)] for r in (0, 1)]
    )
    restored = reference.copy()
    for seed, at in enumerate(np.ndindex(2, 3)):
        restored[at] = noisy(reference[at], 0.01 * 2**seed, seed)
    return restored, reference


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("psnr", lambda a, b: peak_signal_noise_ratio(a, b, data_range=1)),
        ("ssim", exact_ssim),
        ("mse", lambda a, b: mean_squared_error(255 * a.astype(float), 255 * b.astype(float))),
    ],
)
@pytest.mark.parametrize("colour", ["rgb", "luma"])
def test_each_view_agrees_with_scikit_image_and_the_scene_is_their_mean(fields, name, truth, colour):
    restored, reference = fields if colour == "rgb" else (rgb2ycbcr(field)[..., 0] / 255 for field in fields)
    expected = np.array([[truth(restored[r, c], reference[r, c]) for c in range(3)] for r in range(2)])
    found = score(name, *fields, colour=colour)
    np.testing.assert_allclose(found.per_view, expected, rtol=1e-6, atol=1e-5)
    assert found.value == pytest.approx(expected.mean(), rel=1e-6, abs=1e-5)


def test_sample_covariance_is_scikit_images():
    reference = blurred(photograph(), 3)
    restored = noisy(reference, 0.03)
    expected = exact_ssim(restored, reference, sample_covariance=True)
    assert abs(expected - exact_ssim(restored, reference)) > 1e-3
    assert score("ssim", restored, reference, sample_covariance=True).value == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize(
    "levels", [(1, 1), (1, 0.99), (1, 0.5), (0.9, 0.3), (0.97, 0.7), (0, 1), (0.004, 0.01)]
)
@pytest.mark.parametrize("sigma", [0, 0.002, 0.03])
def test_ssim_survives_float32_on_flat_and_bright_images(levels, sigma):
    a, b = (np.full((30, 40, 3), level, np.float32) for level in levels)
    a = noisy(a, sigma)
    assert ssim_planes(a, b) == pytest.approx(exact_ssim(a, b), abs=1e-4)


@pytest.mark.parametrize("height", [11, 12, 117, 118, 119, 227])
def test_ssim_has_no_seams_between_strips(height):
    reference = photograph(size=(height, 11))[..., 1]
    restored = noisy(reference, 0.1)
    assert ssim_planes(restored, reference) == pytest.approx(exact_ssim(restored, reference), abs=1e-5)


def test_volume_ssim_is_a_three_dimensional_window_with_repeated_edges():
    reference = photograph(size=(230, 60))
    restored = noisy(reference * np.float32([1, 0.8, 0.6]), 0.05)
    a, b = restored.astype(float), reference.astype(float)
    mean_a, mean_b, aa, bb, ab = (
        ndimage.gaussian_filter(each, 1.5, mode="nearest", radius=5) for each in (a, b, a * a, b * b, a * b)
    )
    luminance = (2 * mean_a * mean_b + 1e-4) / (mean_a**2 + mean_b**2 + 1e-4)
    structure = (2 * (ab - mean_a * mean_b) + 9e-4) / (aa + bb - mean_a**2 - mean_b**2 + 9e-4)
    found = score("ssim", restored, reference, colour="volume").value
    assert found == pytest.approx((luminance * structure).mean(), abs=1e-5)
    assert (
        score("psnr", restored, reference, colour="volume").value == score("psnr", restored, reference).value
    )


def test_equal_images_have_perfect_scores():
    image = photograph()
    values = [score(name, image, image).value for name in ("psnr", "mse", "ssim", "ms-ssim", "ciede2000")]
    assert values == [np.inf, 0, 1, 1, 0]


def test_ms_ssim_weighs_luminance_at_the_coarsest_scale_alone():
    a, b = (np.full((177, 191, 3), level, np.float32) for level in (0.2, 0.6))
    assert score("ms-ssim", a, b).value == pytest.approx((0.2401 / 0.4001) ** 0.1333, abs=1e-4)


def test_ms_ssim_forgives_fine_noise_more_than_ssim_and_a_negative_scores_zero():
    image = photograph()
    spoilt = noisy(image, 0.05)
    assert score("ssim", spoilt, image).value + 0.2 < score("ms-ssim", spoilt, image).value < 0.99
    assert score("ms-ssim", 1 - image, image).value == 0


@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [  # Sharma et al. 2005, Table 1, pairs 7, 17 and 25
        ((50, 0, 0), (50, -1, 2), 2.3669),
        ((50, 2.5, 0), (73, 25, -18), 27.1492),
        ((60.2574, -34.0099, 36.2677), (60.4626, -34.1751, 39.4387), 1.2644),
    ],
)
def test_ciede2000_gives_the_published_differences(first, second, difference):
    a, b = (lab2rgb(np.full((4, 4, 3), lab, float)).astype(np.float32) for lab in (first, second))
    assert score("ciede2000", a, b, colour="luma").value == pytest.approx(difference, abs=5e-3)


@pytest.mark.parametrize(("name", "side"), [("ssim", 11), ("ms-ssim", 176)])
def test_a_small_image_has_no_value(name, side):
    image = photograph(size=(side - 1, 200))
    with pytest.raises(NoValueError, match=f"{side}x{side} px, and the image has {side - 1}x200"):
        score(name, image, image)


def test_threads_change_neither_the_scores_nor_the_inputs(fields, monkeypatch):
    before = [field.copy() for field in fields]
    alone = score("ssim", *fields).per_view
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 3)
    np.testing.assert_array_equal(score("ssim", *fields).per_view, alone)
    np.testing.assert_array_equal(fields, before)
