import cv2
import numpy as np
import pytest
from scipy import sparse
from scipy.signal import convolve2d
from scipy.sparse.linalg import spsolve
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from l3fbench.errors import UsageError
from l3fbench.geometry.refinement import smoothing_matrix
from l3fbench.methods.classical import lfbm5d, pbs, wvm
from l3fbench.methods.classical.gain import fit_gain
from l3fbench.methods.classical.smoothing import smooth
from l3fbench.methods.registry import BUILT_IN
from l3fbench.methods.spec import resolve

PHOTO = (data.astronaut()[40:168, 130:290] / 255).astype(np.float32)


def apply(name, dark, **parameters):
    method = BUILT_IN[name]
    return resolve(method.function)(dark, **{**method.parameters, **parameters})


def dark_photo(factor=0.04):
    noise = np.random.default_rng(0).normal(0, 0.7, PHOTO.shape)
    return (np.rint(PHOTO * factor * 255 + noise).clip(0, 255) / 255).astype(np.float32)


def test_gain_is_fitted_else_the_exposure_else_automatic():
    field = PHOTO[None, None]
    assert fit_gain([(field / 12, field)], 100)["gain"] == pytest.approx(12)
    assert fit_gain([], 100) == {"gain": 100}
    assert fit_gain([], None) == {"gain": None}
    assert apply("gain", np.full((1, 1, 4, 4, 3), 0.01, np.float32)).mean() == pytest.approx(0.4)


def test_gamma_raises_to_the_reciprocal():
    assert apply("gamma", np.full((1, 1, 2, 2, 3), 0.25, np.float32), gamma=2.0) == pytest.approx(0.5)
    with pytest.raises(UsageError, match="gamma must be above 0"):
        apply("gamma", PHOTO[None, None], gamma=0.0)


def test_he_equalises_the_value_as_opencv_does_and_keeps_the_hue():
    dark = dark_photo(0.2)
    restored = apply("he", dark[None, None])[0, 0]
    expected = cv2.equalizeHist(np.rint(dark.max(axis=2) * 255).astype(np.uint8))
    assert np.abs(restored.max(axis=2) * 255 - expected).max() <= 0.501
    lit = dark.max(axis=2) > 0.02
    assert np.allclose(
        (restored * dark.max(axis=2)[..., None])[lit], (dark * restored.max(axis=2)[..., None])[lit]
    )


def test_clahe_lifts_a_shaded_half_more_than_one_curve_can():
    shaded = PHOTO * np.where(np.arange(160) < 80, 0.1, 1)[:, None].astype(np.float32)
    restored = apply("clahe", shaded[None, None], tiles=4)[0, 0]
    assert restored[:, :50].std() > 1.5 * shaded[:, :50].std()
    assert restored[:, 110:].mean() == pytest.approx(shaded[:, 110:].mean(), rel=0.25)


@pytest.mark.parametrize("factor", [0.005, 0.04, 1.0])
def test_lime_matches_its_equation_solved_directly(factor):
    dark = dark_photo(factor)
    initial = dark.max(axis=2).astype(float)
    height, width = initial.shape

    def forward_difference(n):
        return sparse.diags([np.r_[-np.ones(n - 1), 0], np.ones(n - 1)], [0, 1])

    y, x = np.mgrid[-6:7, -6:7]
    window = np.exp(-(x**2 + y**2) / 8)
    system = sparse.eye(initial.size)
    for difference in (
        sparse.kron(sparse.eye(height), forward_difference(width)),
        sparse.kron(forward_difference(height), sparse.eye(width)),
    ):
        gradient = (difference @ initial.ravel()).reshape(initial.shape)
        weight = convolve2d(np.ones_like(initial), window, "same") / (
            abs(convolve2d(gradient, window, "same")) + 1e-3
        )
        system += 0.15 * difference.T @ sparse.diags((weight / (abs(gradient) + 1e-3)).ravel()) @ difference
    illumination = spsolve(system.tocsc(), initial.ravel()).reshape(initial.shape)
    expected = (dark / illumination[..., None] ** 0.7).clip(0, 1)
    assert np.abs(apply("lime", dark[None, None])[0, 0] - expected).max() < 0.5 / 255


@pytest.mark.parametrize("shape", [(70, 90), (1, 5000), (5000, 1), (1, 1)])
def test_the_solver_handles_wild_weights_and_thin_images(shape):
    rng = np.random.default_rng(1)
    plane = rng.random(shape)
    across, down = (10 ** rng.uniform(-1, 6, (shape[0] - i, shape[1] - 1 + i)) for i in (0, 1))
    expected = spsolve(smoothing_matrix(across, down).tocsc(), plane.ravel()).reshape(shape)
    assert np.allclose(smooth(plane, across, down), expected, rtol=3e-3)


def test_wvm_keeps_its_constraints_and_puts_texture_in_the_reflectance():
    # Illumination is smooth on a scale of L * sqrt(c2) px a round, so the ramp must be much longer than that.
    light = np.linspace(12, 30, 512, dtype=np.float32) * np.ones((48, 1), np.float32)
    stripes = np.where(np.arange(48) % 8 < 4, 1, 0.5).astype(np.float32)[:, None]
    reflectance, illumination = wvm.decompose(light * stripes, 0.01, 0.1, 1.0, 1e-3, 30)
    assert reflectance.max() <= 1 and (illumination >= light * stripes * 0.9999).all()
    assert np.median(np.abs(reflectance - stripes)) < 0.07
    assert np.median(np.abs(illumination / light - 1)) < 0.07


@pytest.mark.parametrize(("name", "exponent"), [("lime", 0.3), ("pbs", 0.4), ("wvm", 1 / 2.2)])
def test_even_illumination_gives_the_published_power_law(name, exponent):
    assert apply(name, np.full((1, 1, 20, 20, 3), 0.05, np.float32)) == pytest.approx(
        0.05**exponent, rel=1e-3
    )


@pytest.mark.parametrize("gamma", [0.45, 0.85])
def test_pbs_finds_the_power_law_of_its_training_pairs(gamma):
    darks = [np.full((3, 3, 20, 20, 3), level, np.float32) for level in (0.02, 0.07)]
    assert pbs.fit_gamma([(dark, dark ** (1 - gamma)) for dark in darks], None) == {"gamma": gamma}
    assert pbs.fit_gamma([], 100) == {"gamma": 0.6}


def test_pbs_does_not_clip_a_bright_colour_in_the_dark():
    dark = np.full((1, 1, 32, 32, 3), 0.002, np.float32)
    dark[0, 0, 16, 16] = 0.6, 0.3, 0.15
    red, green, blue = apply("pbs", dark)[0, 0, 16, 16]
    assert (green / red, blue / red) == pytest.approx((0.5, 0.25), rel=1e-3)


def test_lfbm5d_wavelets():
    assert lfbm5d.haar(8) @ lfbm5d.haar(8).T == pytest.approx(np.eye(8))
    # bior1.5 synthesises with five vanishing moments: away from the wrap, a fine detail ignores a quartic.
    finest = np.linalg.inv(lfbm5d.bior15(16))[:, 11]
    assert [finest @ (np.arange(16) / 16) ** power for power in range(5)] == pytest.approx([0] * 5, abs=1e-12)


def test_lfbm5d_matching_finds_a_planted_move_and_a_planted_copy():
    plane = np.random.default_rng(2).random((40, 50), np.float32)
    moves = lfbm5d.disparity_moves(plane, np.roll(plane, (2, -3), (0, 1)), 8, 3).reshape(40, 50)
    assert (moves[:30, 3:42] == 2 * 50 - 3).all()
    plane[14:22, 20:28] = plane[3:11, 6:14]
    corners, _ = lfbm5d.similar_patches(plane, 8, 3, 18, 8)
    assert corners[corners[:, 0] == 3 * 50 + 6][0, 1] == 14 * 50 + 20


def test_lfbm5d_measures_planted_noise_beside_texture():
    rng = np.random.default_rng(3)
    scene = np.linspace(0.3, 0.7, 256) + (np.arange(256) > 128) * rng.normal(0, 0.2, (256, 256))
    sigma = np.array([0.06, 0.04, 0.02])
    planes = scene + rng.normal(size=(3, 3, 3, 256, 256)) * sigma[:, None, None, None, None]
    assert lfbm5d.flat_patch_sigma(planes.astype(np.float32)) == pytest.approx(sigma, rel=0.15)


def test_lfbm5d_gains_from_the_other_views_along_a_known_disparity():
    clean = np.array([[PHOTO[30 + r : 78 + r, 60 + c : 116 + c] for c in range(4)] for r in range(3)])
    noisy = (clean + np.random.default_rng(4).normal(0, 0.1, clean.shape)).astype(np.float32)
    together = apply("lfbm5d", noisy / 10, gain=10.0, sigma=0.1)
    alone = apply("lfbm5d", noisy[1:2, 1:2] / 10, gain=10.0, sigma=0.1)
    assert peak_signal_noise_ratio(clean, together) > 31
    assert peak_signal_noise_ratio(clean[1, 1], together[1, 1]) > 2 + peak_signal_noise_ratio(
        clean[1, 1], alone[0, 0]
    )
    assert np.abs(apply("lfbm5d", clean, gain=1.0, sigma=1e-4) - clean).max() < 1e-3
