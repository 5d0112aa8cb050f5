import itertools

import cv2
import numpy as np
import pytest
from scipy.fft import dctn

from l3fbench.data.darkening import darken
from l3fbench.data.generate import generate_scene
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.reading import read_stored
from l3fbench.geometry.disparity import estimate_disparity
from l3fbench.geometry.warping import view_steps, warp_view
from l3fbench.lightfield import Window, grey, grid_of, take_views, to_float
from l3fbench.methods.classical.gain import amplify, fit_gain
from l3fbench.methods.classical.lfmerge.noise import PatchTransform
from l3fbench.methods.classical.lfmerge.offsets import measure_offsets
from l3fbench.methods.classical.lfmerge.pipeline import lfmerge
from l3fbench.methods.classical.lfmerge.tones import Tones, fit_tones
from l3fbench.methods.classical.lfmerge.views import anchor_columns
from l3fbench.metrics.ssim import ssim_planes
from tests.curation.specimens import white_noise_sensor
from tests.geometry.planted import fence, layered, lenslet_noise, moved, plane, texture


def ringed(field):
    """As the benchmark passes a window that is the whole capture."""
    return take_views(field, Window(0, 0, *grid_of(field)).grown(1))


def noisy(field, sigma):
    return field + np.random.default_rng(0).normal(0, sigma, field.shape).astype(np.float32)


def rms(a, b):
    return float(np.sqrt(np.mean((a - b) ** 2)))


def scores(restored, reference):
    views = list(np.ndindex(grid_of(reference)))
    return np.mean(
        [
            (-20 * np.log10(rms(restored[i], reference[i])), ssim_planes(restored[i], reference[i]))
            for i in views
        ],
        0,
    )


@pytest.mark.parametrize("size", [(16, 24), (13, 7), (1, 3)])
@pytest.mark.parametrize(("stride", "shift"), [(2, 0), (4, 0), (4, 2)])
def test_the_patch_transform_inverts(size, stride, shift):
    image = np.random.default_rng(0).random(size, np.float32)
    transform = PatchTransform(8, stride, shift)
    np.testing.assert_allclose(transform.inverse(transform.forward(image), size), image, atol=1e-5)


def test_the_patch_transform_is_scipys_dct():
    image = np.random.default_rng(0).random((16, 24), np.float32)
    transform, patch = PatchTransform(8, 4), image[4:12, 8:16]
    np.testing.assert_allclose(transform.forward(image)[3, :, 2].T, dctn(patch, norm="ortho"), atol=1e-5)
    assert transform.patch_means(image)[3, 0, 2, 0] == pytest.approx(patch.mean())
    coefficients = transform.forward(image).swapaxes(1, 2)
    chosen = coefficients[..., 0, 0] > 4
    np.testing.assert_allclose(transform.of_patches(image, chosen), coefficients[chosen], atol=1e-5)


@pytest.mark.parametrize(
    ("columns", "middle", "anchors"),
    [
        (range(1, 9), 4, [1, 4, 6, 8]),
        (range(1, 6), 3, [1, 3, 5]),
        (range(1, 2), 0, [0, 1]),
        (range(1), 0, [0]),
    ],
)
def test_every_column_is_an_anchor_or_lies_between_two(columns, middle, anchors):
    assert anchor_columns(columns, middle) == anchors


@pytest.mark.parametrize("disparity", [0, 0.5, 0.8])
def test_merging_neither_blurs_nor_sharpens_any_view(disparity):
    field = plane((7, 7), (48, 64), disparity)
    merged = lfmerge(noisy(field, 0.01), strength=0, gain=1)
    ours, true = (
        np.diff(views[:, :, 8:-8, 8:-8], axis=3).std(axis=(2, 3, 4)) for views in (merged, field[1:-1, 1:-1])
    )
    np.testing.assert_allclose(ours, true, rtol=0.08)


@pytest.mark.parametrize("view", [(3, 3), (2, 2)], ids=["anchor", "between anchors"])
def test_a_hot_pixel_is_averaged_away(view):
    field = plane((7, 7), (48, 64), 0.5)
    dark = noisy(field, 0.03)
    dark[*view, 20, 30] += 1
    restored = lfmerge(dark, strength=0, gain=0.5) * 2
    assert np.abs(restored[view[0] - 1, view[1] - 1, 20, 30] - field[*view, 20, 30]).max() < 0.1


def test_the_output_does_not_depend_on_the_threads():
    dark, before, outputs = noisy(fence((7, 7), (64, 64))[0], 0.05), cv2.getNumThreads(), []
    try:
        for threads in (1, 3):
            cv2.setNumThreads(threads)
            outputs.append(lfmerge(dark, gain=1))
    finally:
        cv2.setNumThreads(before)
    np.testing.assert_array_equal(*outputs)


def test_merging_alone_averages_nearly_all_views():
    field = plane((7, 7), (48, 64), 1.0)
    merged = lfmerge(noisy(field, 0.07), strength=0, gain=1)
    inside = np.s_[:, :, 8:-8, 8:-8]
    assert rms(merged[inside], field[1:-1, 1:-1][inside]) < 1.15 * 0.07 / 7


def test_occluders_leave_no_ghosts_and_parallax_is_kept():
    field, truth = fence((7, 7))
    restored = lfmerge(noisy(field, 0.05), gain=1)
    # Even the true disparity of the central view leaves ghosts if hidden points are averaged in.
    blind = np.mean([warp_view(field[index], truth, step) for step, index in view_steps((7, 7)).items()], 0)
    assert rms(restored, field[1:-1, 1:-1]) < 0.75 * rms(blind, field[3, 3])
    assert np.mean(np.abs(estimate_disparity(restored).values - truth) > 0.07) < 0.08


def test_unevenly_spaced_and_shifted_views_stay_where_they_are():
    size, places = (96, 128), np.array([-2.3, -1.9, -1.0, 0, 1.1, 2.1, 2.4])
    walls = [(texture(1, size), -0.6), (texture(2, size), 0.8)]
    shakes = np.random.default_rng(0).normal(0, 0.2, (7, 7, 2))
    field = np.zeros((7, 7, 96, 256, 3), np.float32)
    for index in np.ndindex(7, 7):
        field[index] = np.hstack(
            [moved(wall, *shakes[index] - near * places[list(index)]) for wall, near in walls]
        )
    restored = lfmerge(field + lenslet_noise(field.shape, 0.04), gain=1)
    for index, wall in itertools.product(np.ndindex(5, 5), (np.s_[8:-8, 12:116], np.s_[8:-8, 140:244])):
        ours, true = (grey(views[index][wall]) for views in (restored, field[1:-1, 1:-1]))
        _, motion = cv2.findTransformECC(true, ours, np.eye(2, 3, dtype=np.float32), cv2.MOTION_TRANSLATION)
        assert np.abs(motion[:, 2]).max() < 0.05


def test_noise_does_not_move_views_off_an_even_grid():
    # With the noise's seed, the first view's noise would be a displaced copy of the texture.
    field, truth = layered((5, 5), [(texture(1, (96, 128)), 1, 0.4)])
    offsets = measure_offsets(noisy(field, 0.5), truth, np.ones((5, 5), np.float32))
    assert np.abs(offsets @ [0.4, 1, 48, 64]).max() < 0.05


@pytest.mark.parametrize("disparity", [0.05, 0.1])
def test_offsets_add_no_parallax_to_a_small_disparity(disparity):
    field, truth = layered((5, 5), [(texture(0, (64, 96)), 1, disparity)])
    shifts = measure_offsets(field, truth, np.ones((5, 5), np.float32)) @ [disparity, 1, 32, 48]
    steps = np.array(list(view_steps((5, 5)))).reshape(5, 5, 2)
    assert abs(np.sum(shifts * steps) / np.sum(steps**2)) < 0.01 * disparity


@pytest.mark.parametrize("grid", [(5, 5), (4, 4), (1, 5), (5, 1), (2, 3), (1, 2)])
def test_mirrored_rings_are_not_taken_for_views(grid):
    field = plane(grid, (40, 48), 1.0)
    assert rms(lfmerge(ringed(noisy(field, 0.05)), gain=1), field) < 0.05 / np.sqrt(grid[0] * grid[1]) + 0.003


def test_one_view_with_real_neighbours_is_merged():
    field = plane((3, 3), (40, 48), 0.5)
    assert rms(lfmerge(noisy(field, 0.06), gain=1)[0, 0], field[1, 1]) < 0.02


def test_a_clean_field_stays_sharp():
    field = generate_scene(2, (5, 5), (64, 80)).views
    assert rms(lfmerge(ringed(field), gain=1), field) < 0.01


def test_dim_and_black_views_stay_so_and_darken_no_others():
    field = plane((5, 5), (40, 48), 0.5)
    field[0] *= 0.6
    field[4, 4] = 0
    restored = lfmerge(ringed(noisy(field, 0.02).clip(0)), gain=1)
    np.testing.assert_allclose(restored.mean(axis=(2, 3, 4)), field.mean(axis=(2, 3, 4)), atol=0.01)
    assert rms(restored[:4], field[:4]) < 0.015


def test_far_better_than_gain_at_a_hundredth_of_the_light():
    def pair(seed):
        views = generate_scene(seed, (7, 7), (64, 80)).views
        return to_float(darken(views, white_noise_sensor(100), np.random.default_rng(seed))), views

    training, (dark, reference) = [pair(20), pair(21)], pair(22)
    psnr, ssim = scores(lfmerge(dark, **fit_tones(training, 100)), reference[1:-1, 1:-1])
    assert psnr > 25 and ssim > 0.75
    assert scores(amplify(dark, **fit_gain(training, 100)), reference)[0] < 12


def test_the_fit_recovers_a_planted_tone_curve():
    def dark_of(reference):
        return (0.01 + 0.08 * reference**1.3 * [0.9, 1, 1.1]).astype(np.float32)

    colours = np.random.default_rng(0).uniform(0.1, 0.95, (2, 1, 1, 20, 20, 3))
    training, unseen = colours.repeat(6, 3).repeat(6, 4).astype(np.float32)
    tones = Tones(**fit_tones([(dark_of(training), training)], None))
    assert rms(tones.apply(dark_of(unseen)), unseen) < 0.015


def test_without_training_pairs_the_mapping_is_a_plain_gain():
    assert fit_tones([], 50) == {"gain": 50}
    colours = texture(0, (8, 8)).astype(np.float32)
    np.testing.assert_allclose(Tones(50).apply(colours / 50), colours, atol=1e-6)
    restored = lfmerge(plane((5, 5), (24, 32), 0.3) / 30, gain=None, gamma=None)
    assert restored.mean() == pytest.approx(0.4, abs=0.01)


@pytest.mark.parametrize("size", [(1, 1), (2, 5), (9, 11)])
@pytest.mark.parametrize("level", [0, 0.01, None])
def test_tiny_flat_and_black_fields(size, level):
    shape = (5, 5, *size, 3)
    dark = (
        np.random.default_rng(0).random(shape, np.float32)
        if level is None
        else np.full(shape, level, np.float32)
    )
    restored = lfmerge(dark, gain=10)
    assert restored.shape == (3, 3, *size, 3) and np.isfinite(restored).all()
    if level is not None:
        np.testing.assert_allclose(restored, 10 * level, atol=1e-5)


def test_a_single_image_is_refused():
    with pytest.raises(L3FBenchError, match="single image"):
        lfmerge(ringed(plane((1, 1), (16, 16), 0)))


@pytest.mark.parametrize("setting", [{"gain": 0}, {"gamma": -1}, {"black": 1}, {"strength": -1}])
def test_senseless_settings_are_refused(setting):
    with pytest.raises(UsageError, match=next(iter(setting))):
        lfmerge(plane((4, 4), (16, 16), 0.5), **setting)


@pytest.fixture(scope="module")
def leads_over_gain(shared_data):
    """PSNR and SSIM on the toys, with both methods calibrated on the books."""

    def read(name):
        paths = (shared_data / "lrt-pairs" / role / f"{name}.jpeg" for role in ("Input", "Normal"))
        return [to_float(read_stored(path, ReadOptions("interleaved", (7, 7))).views) for path in paths]

    window = np.s_[1:-1, 1:-1]
    training = [[field[window] for field in read(name)] for name in ("book1", "book2")]
    gain = fit_gain(training, None)
    leads = [
        scores(lfmerge(dark, **gain), reference[window])
        - scores(amplify(dark[window], **gain), reference[window])
        for dark, reference in map(read, ("toy1", "toy2"))
    ]
    return np.mean(leads, axis=0)


@pytest.mark.slow
def test_ssim_on_real_pairs(leads_over_gain):
    assert leads_over_gain[1] >= 0.2


@pytest.mark.slow
def test_psnr_on_real_pairs(leads_over_gain):
    assert leads_over_gain[0] >= 1
