import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage.feature import match_descriptors
from skimage.transform import estimate_transform

from l3fbench.alignment.accuracy import fourier_warp
from l3fbench.alignment.dense import estimate_dense
from l3fbench.alignment.estimate import (
    MotionEstimate,
    check_against_dense,
    estimate_manual,
    fit_rigid,
    ransac_inliers,
)
from l3fbench.alignment.sift import RATIO_TEST, estimate_sift
from l3fbench.data.darkening import darken, sensor_preset
from l3fbench.geometry.features import mutual_matches
from l3fbench.geometry.rigid import Rigid
from l3fbench.lightfield import grey, to_float
from tests.alignment.pairs import OTHER_PHOTO, PHOTO, as_views, shot

SIZE = (200, 280)
MOTIONS = [(0.37, -0.81, 0.0), (-9.6, 7.3, 0.4), (4.5, 10.0, -2.0)]


def darkened(plane, exposure, views=1, seed=0):
    field = as_views(plane.astype(np.float32), (1, views))
    return grey(to_float(darken(field, sensor_preset(exposure), np.random.default_rng(seed))))[0]


def dense(dark_plane, reference, exposure=20, views=1, seed=0):
    references = np.stack([reference.astype(np.float32)] * views)
    return estimate_dense(darkened(dark_plane, exposure, views, seed), references)


def error(estimate, motion, size=SIZE):
    assert estimate.status == "ok"
    return estimate.motion.distance(Rigid(*motion), size)


@pytest.mark.parametrize("motion", MOTIONS)
def test_sift_recovers_planted_motions_at_l3f_20(motion):
    size = (400, 480)
    moved, still = (shot(OTHER_PHOTO, size, *each, at=(256, 256)) for each in (motion, ()))
    assert error(estimate_sift(darkened(moved, 20)[0], still, 10), motion, size) < 0.2


@pytest.mark.parametrize(("norm", "name"), [(cv2.NORM_L1, "cityblock"), (cv2.NORM_L2, "euclidean")])
def test_sift_pairs_descriptors_as_scikit_image_does(norm, name):
    rng = np.random.default_rng(0)
    base = rng.integers(0, 150, (60, 128))
    # Some references have a rival for the same dark descriptor, which only the cross-check removes.
    reference = np.vstack([base, base[:15] + rng.integers(0, 30, (15, 128))]).astype(np.uint8)
    dark = (base + rng.random((60, 128)) * rng.integers(1, 100, (60, 1))).astype(np.uint8)[::-1].copy()
    expected = match_descriptors(reference * 1.0, dark * 1.0, name, cross_check=True, max_ratio=0.7)
    assert 20 < len(expected) < 60
    assert sorted(mutual_matches(dark, reference, RATIO_TEST, norm)) == sorted((j, i) for i, j in expected)


@pytest.mark.parametrize("dark", [np.zeros(SIZE), shot(OTHER_PHOTO, SIZE)], ids=["black", "unrelated"])
def test_sift_without_matches_gives_no_numbers(dark):
    estimate = estimate_sift(darkened(dark, 20)[0], shot(PHOTO, SIZE), 10)
    assert (estimate.status, estimate.motion) == ("too few matches", None)


def test_ransac_drops_planted_outliers_and_the_fit_has_no_scale():
    rng = np.random.default_rng(0)
    dark = rng.uniform(0, 200, (100, 2))
    reference = Rigid(3, -2, 5).apply(dark * 1.002, SIZE) + rng.normal(0, 0.3, dark.shape)
    reference[:60] += rng.uniform(10, 80, (60, 2))
    matches = np.hstack([dark, reference])
    assert list(np.flatnonzero(ransac_inliers(matches, SIZE))) == list(range(60, 100))
    fitted = fit_rigid(matches[60:], SIZE).apply(dark, SIZE)
    expected = estimate_transform("euclidean", dark[60:], reference[60:])
    np.testing.assert_allclose(fitted, expected(dark), atol=1e-8)


@pytest.mark.parametrize(
    ("points", "status"),
    [
        ([[10, 10, 11, 10]], "too few points"),
        ([[10, 10, 11, 10], [12, 10, 13, 11]], "points too few or too close together"),
        (
            [[10, 10, 10, 10], [250, 10, 250, 10], [10, 190, 10, 190], [99, 90, 120, 90]],
            "points disagree, most at dark x 99 y 90",
        ),
    ],
)
def test_poor_manual_points_give_no_numbers(points, status):
    estimate = estimate_manual(np.array(points, float), SIZE)
    assert (estimate.status, estimate.motion) == (status, None)


@pytest.mark.parametrize("motion", MOTIONS)
def test_dense_recovers_planted_motions_at_l3f_100(motion):
    assert error(dense(shot(PHOTO, SIZE, *motion), shot(PHOTO, SIZE), 100, 25), motion) < 0.03


@pytest.mark.parametrize(
    "change",
    [
        lambda plane: plane**2.2,
        lambda plane: plane**0.45,
        lambda plane: np.minimum(2 * plane, 1),
        lambda plane: plane * np.linspace(0.2, 1, SIZE[1]),
        lambda plane: ndimage.gaussian_filter(plane, 1),
        lambda plane: np.hstack([plane[:, :60], plane[:, 58:108], plane[:, 110:]]),
    ],
    ids=["darker curve", "lighter curve", "clipped", "uneven light", "blurred", "a part moved"],
)
def test_dense_sees_through_other_differences(change):
    motion = (2.3, -1.6, 0.2)
    assert error(dense(change(shot(PHOTO, SIZE, *motion)), shot(PHOTO, SIZE), 20, 4), motion) < 0.06


def test_dense_is_not_drawn_to_whole_or_half_pixels():
    reference = shot(PHOTO, SIZE)
    for tx in (0.01, 0.13, 0.25, 0.4, 0.5, 0.77):
        assert estimate_dense(shot(PHOTO, SIZE, tx)[None], reference[None]).motion.tx == pytest.approx(
            tx, abs=0.01
        )


def test_dense_uncertainty_is_the_typical_error_even_when_views_share_their_noise():
    size, motion, rng = (96, 128), (0.4, -0.7, 0.1), np.random.default_rng(0)
    moved, references = shot(PHOTO, size, *motion), np.stack([shot(PHOTO, size)] * 4)
    ratios = []
    for _ in range(30):
        noise = cv2.GaussianBlur(rng.normal(0, 0.1, size).astype(np.float32), (0, 0), 0.8)
        estimate = estimate_dense(np.stack([moved + noise] * 4), references)
        ratios.append(error(estimate, motion, size) / estimate.uncertainty)
    assert 0.6 < np.sqrt(np.mean(np.square(ratios))) < 1.4


def test_dense_uncertainty_covers_the_error_of_interpolation():
    reference = shot(PHOTO, SIZE)[None]
    for motion in ((0.25, 0.3, 0), (-0.7, 0.2, 0)):
        estimate = estimate_dense(shot(PHOTO, SIZE, *motion)[None], reference)
        assert error(estimate, motion, SIZE) < 2 * estimate.uncertainty


Y, X = np.mgrid[: SIZE[0], : SIZE[1]]
STILL = shot(PHOTO, SIZE)
BARS = np.random.default_rng(0).random(120)


def chequers(shift):
    return 0.5 + np.sin((X + shift) * np.pi / 6) * np.sin(Y * np.pi / 6) / 3


@pytest.mark.parametrize(
    ("dark", "reference"),
    [
        pytest.param(np.zeros(SIZE), STILL, id="noise alone"),
        pytest.param(STILL, np.full(SIZE, 0.5), id="blank reference"),
        pytest.param(shot(OTHER_PHOTO, SIZE), STILL, id="unrelated"),
        pytest.param(STILL[:, ::-1], STILL, id="mirrored"),
        pytest.param(shot(PHOTO, SIZE, 90), STILL, id="beyond the search"),
        pytest.param(shot(PHOTO, SIZE, zoom=1.01), STILL, id="zoomed"),
        pytest.param(chequers(9.3), chequers(0), id="periodic"),
        pytest.param(*(np.interp((X + tx) / 4, range(120), BARS) for tx in (1.5, 0)), id="stripes"),
        pytest.param(STILL[:20], STILL[:20], id="tiny"),
    ],
)
def test_dense_says_when_it_cannot_tell(dark, reference):
    estimate = dense(dark, reference, views=2)
    assert estimate.status != "ok"
    assert estimate.motion is None


def test_no_ok_dense_result_is_half_a_pixel_off_on_hard_crops():
    rng, errors = np.random.default_rng(7), []
    for trial in range(60):
        size, at = (48, 64), rng.integers(60, 450, 2)
        motion, photo = rng.uniform(-1, 1, 3) * (5, 5, 0.5), (PHOTO, OTHER_PHOTO)[trial % 2]
        estimate = dense(shot(photo, size, *motion, at=at), shot(photo, size, at=at), 20, 3, trial)
        if estimate.motion:
            errors.append(error(estimate, motion, size))
    assert 5 < len(errors) < 60
    assert max(errors) < 0.5


@pytest.mark.parametrize("motion", MOTIONS)
def test_fourier_planting_agrees_with_scipy(motion):
    smooth = ndimage.gaussian_filter(PHOTO, 1.5)
    planted = fourier_warp(as_views(shot(smooth, SIZE), (1, 1)), Rigid(*motion))[0, 0, ..., 0]
    exact, slightly_off = (
        np.abs(planted - shot(smooth, SIZE, motion[0] + extra, *motion[1:]))[24:-24, 24:-24].mean()
        for extra in (0, 0.01)
    )
    assert exact < 5e-5 < slightly_off


def test_sift_is_not_ok_where_dense_refutes_it():
    dense = MotionEstimate("ok", Rigid(1, 0, 0), 0.02)
    near, far = (
        check_against_dense(MotionEstimate("ok", Rigid(tx, 0, 0)), dense, (99, 99)) for tx in (1.4, 1.6)
    )
    assert (near.status, far.status, far.motion.tx) == ("ok", "disagrees with dense", 1.6)
