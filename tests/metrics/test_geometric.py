import numpy as np
import pytest
from skimage.metrics import structural_similarity

from l3fbench.data.generate import generate_scene
from l3fbench.geometry.disparity import Disparity
from l3fbench.lightfield import grey, to_float, to_uint8
from l3fbench.metrics.comparison import Comparison, NoValueError, Subject
from l3fbench.metrics.geometric import (
    FIXED_DISPARITY,
    depth_badpix,
    depth_mae,
    depth_mae_detail,
    depth_mse,
    disparity_of,
    epi_ssim,
    view_consistency,
)
from tests.geometry.planted import (
    blurred,
    faded,
    fence,
    jittered,
    layered,
    lenslet_noise,
    plane,
    repeated,
    texture,
)

ERRORS = [depth_badpix, depth_mse, view_consistency]
ALL = [*ERRORS, epi_ssim, depth_mae, depth_mae_detail]


@pytest.fixture(scope="module")
def reference():
    return Subject(generate_scene(4, (5, 5), (80, 96)).views)


def shortfalls(views, reference):
    """Each metric's distance from perfect."""
    comparison = Comparison(Subject(np.asarray(views, np.float32)), reference)
    return np.array([*(metric(comparison).value for metric in ERRORS), 1 - epi_ssim(comparison).value])


def noisy(views, sigma):
    return views + np.random.default_rng(0).normal(0, sigma, views.shape)


def test_the_reference_is_perfect(reference):
    np.testing.assert_allclose(shortfalls(reference.views, reference), 0, atol=1e-3)


@pytest.mark.parametrize("damage", [jittered, repeated])
def test_broken_geometry_scores_clearly_worse_at_the_same_psnr(reference, damage):
    broken = damage(reference.views)
    softened = blurred(reference.views, 0.5)
    # A slight blur, and a tint that brings its squared error up to the broken field's.
    residual = softened - reference.views
    tint = np.sqrt(np.mean((broken - reference.views) ** 2) - residual.var()) - residual.mean()
    sound = softened + tint
    assert np.mean((sound - reference.views) ** 2) == pytest.approx(
        np.mean((broken - reference.views) ** 2), rel=1e-3
    )
    assert (shortfalls(broken, reference) > 2 * shortfalls(sound, reference)).all()


def test_blurring_never_wins(reference):
    output = noisy(reference.views, 0.02)
    sharp, soft, softer = (shortfalls(blurred(output, sigma), reference) for sigma in (0, 2, 5))
    assert (sharp < soft).all() and (soft < softer).all()


def test_dimming_does_not_lower_the_view_error(reference):
    output = noisy(reference.views, 0.03)
    assert shortfalls(output / 4, reference)[2] >= 0.99 * shortfalls(output, reference)[2]


def test_a_flat_output_loses(reference):
    flat = Comparison(Subject(np.full_like(reference.views, reference.views.mean())), reference)
    assert depth_badpix(flat).value == 100
    assert view_consistency(flat).value == 255
    assert 1 - epi_ssim(flat).value > shortfalls(noisy(reference.views, 0.05), reference)[3]
    buried = Comparison(Subject(noisy(reference.views, 0.3).astype(np.float32)), reference)
    assert depth_mae(flat).value > depth_mae(buried).value and depth_mse(flat).value > depth_mse(buried).value


@pytest.mark.parametrize("sigma", [0.02, 0.3])
@pytest.mark.parametrize("contrast", [0.02, 0.05])
def test_the_view_error_prefers_the_noisy_input_to_a_nearly_blank_output(reference, sigma, contrast):
    given = (reference.views + lenslet_noise(reference.views.shape, sigma)).clip(0, 1)
    ours, *blank = (
        view_consistency(Comparison(Subject(views), reference)).value
        for views in (given, faded(given, contrast), faded(reference.views, contrast))
    )
    assert ours < min(blank)


def test_depth_is_that_of_the_output_as_saved_and_shows_noise_and_lost_contrast(reference):
    def error(views):
        return depth_mae(Comparison(Subject(views), reference)).value

    slight, strong = (reference.views + lenslet_noise(reference.views.shape, sigma) for sigma in (0.02, 0.1))
    assert error(strong) == error(to_float(to_uint8(strong)))
    assert error(reference.views) == 0 < error(slight) < min(error(strong), error(faded(slight))) / 1.5


def test_the_error_on_detail_tells_lost_parallax_from_noise_in_plain_areas():
    colour = texture(0, (64, 160), contrast=0.02)
    colour[:, :60] = texture(1, (64, 60))
    views, shrunken = (layered((5, 5), [(colour, 1, disparity)])[0] for disparity in (0.5, 0.35))
    reference, given = Subject(views), views + lenslet_noise(views.shape, 0.04)
    noise, blur, lost = (
        Comparison(Subject(output), reference) for output in (given, blurred(given, 1), shrunken)
    )
    assert depth_mae(noise).value > depth_mae(lost).value
    assert depth_mae_detail(lost).value == pytest.approx(0.15, abs=0.02)
    assert depth_mae_detail(noise).value < 0.03 and depth_mae_detail(blur).value < 0.03


def test_the_output_has_no_say_in_the_range():
    reference, far_off = (Subject(plane((3, 3), (64, 64), disparity)) for disparity in (0.5, 3))
    values = disparity_of(far_off, reference).values
    assert values.min() > -0.2 and values.max() < 1.2


def test_a_planted_disparity_error_is_measured():
    comparison = Comparison(Subject(plane((5, 5), (64, 64), 0.8)), Subject(plane((5, 5), (64, 64), 0.5)))
    assert depth_badpix(comparison).value == 100
    assert depth_mse(comparison).value == pytest.approx(100 * 0.3**2, rel=0.1)
    assert depth_mae(comparison).value == pytest.approx(0.3, abs=0.015)


def test_the_truth_takes_the_references_place():
    field = plane((3, 3), (64, 64), 0.5)
    truth = np.full((64, 64), 0.5, np.float32)
    truth[:, 32:] = 1
    comparison = Comparison(Subject(field), Subject(field), true_disparity=truth)
    assert depth_badpix(comparison).value == 50
    assert FIXED_DISPARITY not in comparison.reference.derived


def test_a_stored_reference_disparity_is_used_where_confident_and_never_lent():
    field = plane((3, 3), (64, 64), 0.5)
    values, confidence = np.full((64, 64), 0.5, np.float32), np.ones((64, 64), np.float32)
    values[:, 32:] = 2
    restored, reference = Subject(field), Subject(field, {FIXED_DISPARITY: Disparity(values, confidence)})
    assert depth_badpix(Comparison(restored, reference)).value == 50
    confidence[:, 32:] = 0.1
    assert depth_badpix(Comparison(restored, reference)).value == 0
    estimate = disparity_of(restored, reference)
    assert estimate is restored.derived[FIXED_DISPARITY]
    np.testing.assert_array_equal(estimate.values, disparity_of(Subject(field), Subject(field)).values)


def test_view_error_is_that_of_planted_flicker_and_excuses_occlusion():
    field, _ = fence((3, 3), (64, 96))
    flickering = field + np.float32(4 / 255)
    flickering[1, 1] = field[1, 1]
    assert view_consistency(Comparison(Subject(flickering), Subject(field))).value == pytest.approx(
        4, abs=0.02
    )


@pytest.mark.parametrize("turned", [False, True])
def test_epi_ssim_agrees_with_scikit_image(turned):
    a = plane((1, 11), (20, 40), 0.4)
    b = noisy(a, 0.05).astype(np.float32)
    settings = {"data_range": 1, "gaussian_weights": True, "use_sample_covariance": False, "full": True}
    maps = [structural_similarity(grey(a[0, :, y]), grey(b[0, :, y]), **settings)[1] for y in range(20)]
    if turned:
        a, b = (field.transpose(1, 0, 3, 2, 4) for field in (a, b))
    measured = epi_ssim(Comparison(Subject(b), Subject(a))).value
    assert measured == pytest.approx(np.mean(np.array(maps)[..., 5:-5]), abs=1e-4)


@pytest.mark.parametrize("grid", [(1, 4), (2, 2), (4, 3)])
def test_any_grid_has_values(grid):
    field = plane(grid, (33, 47), 0.6)
    assert (shortfalls(noisy(field, 0.01), Subject(field)) < [5, 0.2, 3, 0.05]).all()


@pytest.mark.parametrize("metric", ALL)
def test_no_value_on_tiny_images(metric):
    field = plane((3, 3), (6, 7), 0.2)
    with pytest.raises(NoValueError, match=r"small|few"):
        metric(Comparison(Subject(field), Subject(field)))


@pytest.mark.parametrize("metric", ERRORS)
def test_no_value_against_a_flat_reference(metric):
    field = plane((3, 3), (40, 40), 0.2)
    with pytest.raises(NoValueError, match="reference is flat"):
        metric(Comparison(Subject(field), Subject(np.full_like(field, 0.5))))


def test_no_depth_against_a_reference_of_pure_noise():
    field = np.random.default_rng(0).random((5, 5, 64, 64, 3), np.float32)
    with pytest.raises(NoValueError, match="confident"):
        depth_badpix(Comparison(Subject(field), Subject(field)))
