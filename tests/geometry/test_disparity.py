import cv2
import numpy as np
import pytest
from scipy import ndimage

from l3fbench.data.darkening import darken
from l3fbench.data.generate import generate_scene
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.accuracy import absolute_errors, badpix
from l3fbench.geometry.cost_volume import spread_volume
from l3fbench.geometry.disparity import estimate_disparity, search_range_of
from l3fbench.geometry.view_noise import noise_spread, view_correlations
from l3fbench.geometry.warping import view_steps
from l3fbench.lightfield import to_float, to_uint8
from tests.curation.specimens import white_noise_sensor
from tests.geometry.planted import fence, floor, layered, lenslet_noise, plane, texture


def errors_of(field, truth):
    values = estimate_disparity(field).values
    return absolute_errors(values, np.broadcast_to(np.float32(truth), values.shape))


@pytest.mark.parametrize("grid", [(5, 5), (8, 8), (4, 7), (1, 6), (5, 1), (2, 2), (1, 2)])
def test_a_plane_between_the_labels_on_any_grid(grid):
    assert np.percentile(errors_of(plane(grid, (48, 60), 0.56), 0.56), 90) < 0.04


@pytest.mark.parametrize("disparity", [-6.3, 0.0, 3.4])
def test_the_range_is_found(disparity):
    assert badpix(errors_of(plane((3, 3), (80, 330), disparity), disparity)) < 1


def test_a_small_near_object_widens_the_range():
    size = (120, 330)
    patch = np.zeros(size)
    patch[50:74, 150:174] = 1
    field, _ = layered((3, 3), [(texture(0, size), 1, -0.3), (texture(1, size), patch, 2.5)])
    assert np.median(estimate_disparity(field).values[54:70, 154:170]) == pytest.approx(2.5, abs=0.05)


def test_a_wall_that_most_views_see_only_in_part():
    assert badpix(errors_of(*fence((7, 7)))) < 3


def test_an_even_grid_gives_the_map_of_the_lower_middle_view():
    field, truth = fence((4, 4))
    assert badpix(errors_of(field, truth)) < 3


def test_brightness_and_vignetting_change_nothing():
    field = plane((5, 5), (48, 60), -0.4)
    falloff = np.outer([0.7, 0.9, 1, 0.9, 0.7], [0.6, 0.9, 1, 0.95, 0.8]).astype(np.float32)
    dim = estimate_disparity(field * 0.01 * falloff[..., None, None, None])
    np.testing.assert_allclose(dim.values, estimate_disparity(field).values, atol=0.01)


def test_the_black_corner_views_of_a_lenslet_capture_are_left_out():
    field = plane((15, 15), (32, 40), 0.3)
    field[np.hypot(*(np.indices((15, 15)) - 7)) > 7] = 0
    assert badpix(errors_of(field, 0.3)) == 0


def test_noise_stronger_than_the_image():
    scene = generate_scene(11, (8, 8), (96, 128))
    dark = to_float(darken(scene.views, white_noise_sensor(100), np.random.default_rng(0)))
    assert np.median(errors_of(dark, scene.disparity)) < 0.07


def test_noise_that_the_views_share_does_not_pull_to_zero():
    field = plane((7, 7), (64, 80), 0.35)
    noise = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(field.shape), (1, 1, 0, 0, 0))
    assert np.median(errors_of(field + (0.04 * noise / noise.std()).astype(np.float32), 0.35)) < 0.05


def test_the_correlation_of_the_views_noise_is_measured():
    noise = lenslet_noise((7, 7, 96, 96), 1)
    independent = np.random.default_rng(0).standard_normal(noise.shape, np.float32)
    for views, expected in (noise, [1, 0.6, 0.3, 0.1, 0]), (independent, [1, 0, 0, 0, 0]):
        lumas = {step: views[index] for step, index in view_steps((7, 7)).items()}
        assert view_correlations(lumas, 0.9) == pytest.approx(expected, abs=0.07)


def test_the_expected_spread_of_shared_noise_is_the_measured_one():
    noise, labels = lenslet_noise((5, 5, 128, 128), 1), np.arange(-4, 13) / 8
    lumas = {step: noise[index] for step, index in view_steps((5, 5)).items()}
    measured = spread_volume(lumas, labels, 0.9)[:, 8:-8, 8:-8].mean(axis=(1, 2))
    expected = noise_spread(list(lumas), labels, np.array([1, 0.6, 0.3, 0.1]), 0.9)
    assert np.ptp(np.log(measured)) > 0.1 > 0.02 > np.ptp(np.log(measured / expected))


@pytest.mark.parametrize("disparity", [0, 0.4, -0.9])
def test_faint_texture_under_shared_noise_keeps_its_disparity(disparity):
    colour = texture(0, (96, 160))
    colour[:, 50:] = texture(1, (96, 110), contrast=0.015)
    field, _ = layered((5, 5), [(colour, 1, disparity)])
    assert badpix(errors_of(field + lenslet_noise(field.shape, 0.03), disparity)) < 20


def test_shading_is_not_taken_for_a_difference_in_the_views_brightness():
    # Its brightest part is a smooth sky, where a shift and a gain look alike.
    scene = generate_scene(7, (8, 8), (144, 208), "test")
    assert badpix(errors_of(scene.views, scene.disparity)) < 3


def test_a_blank_wall_under_noise_takes_its_surroundings_disparity():
    colour = texture(0, (96, 200))
    colour[:, 80:] = 0.45
    field, _ = layered((7, 7), [(colour, 1, 0.5)])
    field += np.random.default_rng(0).normal(0, 0.4, field.shape).astype(np.float32)
    assert np.mean(np.abs(estimate_disparity(field).values[:, 90:190] - 0.5) > 1) < 0.03


def test_gloss_on_a_steep_floor_of_faint_texture_misleads_neither_the_range_nor_the_map():
    shading = 0.15 * np.sin(np.arange(96) / 20)[:, None, None]
    views, truth = floor((5, 5), texture(0, (96, 128), contrast=0.01) + shading, slope=0.04, gloss=0.004)
    field = to_float(to_uint8(views))
    assert search_range_of(field).labels[[0, -1]] == pytest.approx([truth.min(), truth.max()], abs=0.6)
    assert badpix(errors_of(field, truth)) < 3


@pytest.mark.parametrize(("slope", "sigma"), [(0.01, 0.01), (0.04, 0.03)])
def test_a_blank_patch_takes_the_slanted_plane_around_it(slope, sigma):
    colour = texture(0, (96, 128))
    colour[24:72, 40:88] = 0.45
    views, truth = floor((5, 5), colour, slope)
    assert badpix(errors_of(views + lenslet_noise(views.shape, sigma), truth)) < 5


def test_faint_texture_seen_through_a_window_is_not_given_the_frames_plane():
    size = (96, 128)
    frame = np.ones(size)
    frame[16:80, 24:104] = 0
    views, _ = layered((5, 5), [(texture(1, size, 0.01), 1, -0.5), (texture(2, size), frame, 0.5)])
    values = estimate_disparity(views + lenslet_noise(views.shape, 0.015)).values
    assert np.median(values[28:68, 36:92]) == pytest.approx(-0.5, abs=0.07)


def test_confidence_is_low_where_there_is_nothing_to_match():
    colour = texture(0, (64, 128))
    colour[:, 64:] = 0.45
    field, _ = layered((5, 5), [(colour, 1, 0.5)])
    field += np.random.default_rng(0).normal(0, 0.004, field.shape).astype(np.float32)
    confidence = estimate_disparity(field).confidence
    assert np.percentile(confidence[8:-8, 8:56], 1) > 0.3 > confidence[8:-8, 76:116].max()
    assert confidence.min() >= 0 and confidence.max() <= 1


@pytest.mark.parametrize("size", [(2, 2), (3, 9), (7, 5), (2, 400)])
@pytest.mark.parametrize("grid", [(3, 3), (1, 2)])
def test_tiny_images_of_noise_give_finite_maps(grid, size):
    found = estimate_disparity(np.random.default_rng(0).random((*grid, *size, 3), np.float32))
    for plane_ in found.values, found.confidence:
        assert plane_.shape == size and plane_.dtype == np.float32 and np.isfinite(plane_).all()


def test_one_lit_pixel_in_the_dark_gives_finite_maps():
    field = np.zeros((3, 3, 30, 30, 3), np.float32)
    field[1, 1, 9, 9] = 1 / 255
    found = estimate_disparity(field)
    assert np.isfinite(found.values).all() and np.isfinite(found.confidence).all()


@pytest.mark.parametrize("level", [0, 0.37])
def test_a_flat_field_has_no_disparity(level):
    found = estimate_disparity(np.full((3, 3, 20, 20, 3), level, np.float32))
    assert np.isnan(found.values).all() and not found.confidence.any()


def test_a_single_image_and_nan_are_refused():
    with pytest.raises(L3FBenchError, match="single image"):
        estimate_disparity(plane((1, 1), (20, 20), 0))
    field = plane((3, 3), (20, 20), 0)
    field[0, 1, 4, 4] = np.nan
    with pytest.raises(L3FBenchError, match="NaN"):
        estimate_disparity(field)


def test_threads_do_not_change_the_result_and_the_input_is_untouched():
    field, _ = fence((3, 3), (48, 64))
    field.flags.writeable = False
    before = cv2.getNumThreads()
    try:
        cv2.setNumThreads(1)
        alone = estimate_disparity(field)
        cv2.setNumThreads(3)
        np.testing.assert_array_equal(estimate_disparity(field).values, alone.values)
    finally:
        cv2.setNumThreads(before)
