import numpy as np
import pytest

from l3fbench.geometry.warping import occlusion_mask, project_disparity, view_steps, warp_view
from tests.geometry.planted import plane


def test_steps_count_from_the_lower_middle_view():
    steps = view_steps((8, 3))
    assert steps[0, 0] == (3, 1)
    assert steps[4, -1] == (7, 0)


@pytest.mark.parametrize("step", [(2, 0), (0, -1), (-2, 2)])
def test_warping_undoes_planted_parallax(step):
    field = plane((5, 5), (40, 48), 0.7)
    warped = warp_view(field[2 + step[0], 2 + step[1]], np.full((40, 48), 0.7, np.float32), step)
    before, after = (
        np.abs(view - field[2, 2])[4:-4, 4:-4].mean() for view in (field[2 + step[0], 2 + step[1]], warped)
    )
    assert after < before / 6


@pytest.fixture
def post():
    """A post of disparity 2 in columns 20..29, before a wall of disparity 0."""
    disparity = np.zeros((12, 48), np.float32)
    disparity[:, 20:30] = 2
    return disparity


def test_a_near_object_moves_against_the_step_and_uncovers_background(post):
    np.testing.assert_array_equal(project_disparity(post, (0, 2)), np.roll(post, -4, axis=1))
    np.testing.assert_array_equal(project_disparity(post.T.copy(), (-1, 0)), np.roll(post, 2, axis=1).T)


def test_a_stretched_surface_does_not_crack():
    slope = np.tile(np.linspace(2, 0, 48, dtype=np.float32), (12, 1))
    assert np.abs(np.diff(project_disparity(slope, (0, 3))[:, :40])).max() < 0.1


def test_only_the_wall_behind_the_moved_object_is_hidden(post):
    covered = occlusion_mask(post, project_disparity(post, (0, 2)), (0, 2))
    assert np.flatnonzero(covered[5]).tolist() == [16, 17, 18, 19]


def test_points_that_leave_the_image_are_hidden():
    disparity = np.ones((6, 10), np.float32)
    assert np.flatnonzero(occlusion_mask(disparity, disparity, (0, 3))[2]).tolist() == [0, 1, 2]
