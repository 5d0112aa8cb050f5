import numpy as np
import pytest
from scipy import ndimage

from l3fbench.geometry.rigid import Rigid, warp_rigid

MOTIONS = [Rigid(0.013, -0.4), Rigid(-3.3, 2.25, 1.5), Rigid(0, 0, -7)]


def test_a_dark_point_lands_at_plus_the_shift():
    plane = np.zeros((20, 30, 1), np.float32)
    plane[5, 7] = 1
    assert warp_rigid(plane, Rigid(3, -2))[3, 10, 0] == pytest.approx(1, abs=1e-5)


def test_a_positive_angle_turns_clockwise_about_the_centre():
    plane = np.random.default_rng(0).random((9, 9, 1), np.float32)
    np.testing.assert_allclose(warp_rigid(plane, Rigid(theta_deg=90)), np.rot90(plane, -1), atol=1e-5)


@pytest.mark.parametrize("motion", MOTIONS)
def test_views_move_as_scipy_moves_them(motion):
    views = np.random.default_rng(1).integers(0, 256, (2, 3, 21, 34, 3), np.uint8)
    y, x = np.mgrid[:21, :34]
    x, y, angle = x - 16.5 - motion.tx, y - 10 - motion.ty, np.radians(motion.theta_deg)
    sources = [10 - np.sin(angle) * x + np.cos(angle) * y, 16.5 + np.cos(angle) * x + np.sin(angle) * y]
    expected = ndimage.map_coordinates(views[1, 2, ..., 1] / 255, sources, order=3, mode="mirror")
    moved = warp_rigid(views, motion)
    assert moved.dtype == np.float32
    np.testing.assert_allclose(moved[1, 2, ..., 1], expected.clip(0, 1), atol=2e-5)
    np.testing.assert_allclose(warp_rigid(views[1, 2], motion), moved[1, 2], atol=2e-5)


@pytest.mark.parametrize("motion", MOTIONS)
def test_inverse_distance_and_border_agree_with_every_pixel(motion):
    size = (21, 34)
    pixels = np.stack(np.meshgrid(np.arange(34), np.arange(21)), axis=-1)
    np.testing.assert_allclose(motion.inverse().apply(motion.apply(pixels, size), size), pixels, atol=1e-9)
    other = Rigid(1, 2, 3)
    in_turn = other.apply(motion.apply(pixels, size), size)
    np.testing.assert_allclose(motion.then(other).apply(pixels, size), in_turn, atol=1e-9)
    gaps = motion.apply(pixels, size) - other.apply(pixels, size)
    assert motion.distance(other, size) == pytest.approx(np.sqrt((gaps**2).sum(-1).mean()))
    border = motion.border(size)
    for direction in (motion, motion.inverse()):
        sources = direction.apply(pixels[border:-border, border:-border], size)
        assert sources.min() >= 0
        assert (sources <= (33, 20)).all()


def test_no_motion_changes_nothing():
    image = np.random.default_rng(2).random((4, 5, 3), np.float32)
    assert np.array_equal(warp_rigid(image, Rigid()), image)
    assert Rigid().border((4, 5)) == 0
