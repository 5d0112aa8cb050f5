"""Files that would pass for other views than they hold."""

import numpy as np
import pytest
from scipy.io import savemat
from scipy.ndimage import shift

import l3fbench
from l3fbench.formats.options import UndecidedError
from tests.formats.fields import interleaved, photographed, save, save_views


def counted(row, column, count):
    return f"{count + 1:03}.png"


@pytest.mark.parametrize("part", [np.s_[:-7, :-7], np.s_[:-1, :-1], np.s_[3:], np.s_[:, :-2]])
def test_a_cut_eslf_image_is_a_question(tmp_path, part):
    views = photographed((14, 14)) * (np.hypot(*np.mgrid[-6.5:7, -6.5:7]) < 6.9)[..., None, None, None]
    with pytest.raises(UndecidedError, match="interleave 14x14 views"):
        l3fbench.read(save(tmp_path / "a.png", interleaved(views)[part]))


def test_the_toolboxs_grey_and_weight(tmp_path):
    grey = photographed((3, 3))[..., 0].astype(np.uint16) * 257
    savemat(tmp_path / "a.mat", {"LF": np.stack([grey, np.full_like(grey, 65535)], axis=-1)})
    with pytest.raises(UndecidedError, match="--axes uvhwc"):
        l3fbench.read(tmp_path / "a.mat")
    np.testing.assert_allclose(
        l3fbench.read(tmp_path / "a.mat", axes="uvhwc") * 65535, np.stack([grey] * 3, -1), atol=0.01
    )


@pytest.mark.parametrize(("side", "noise", "shake"), [(2, 2, 0), (3, 2, 0), (5, 2, 0), (5, 0, 0), (5, 2, 1)])
def test_a_burst_is_not_taken_for_views(tmp_path, side, noise, shake):
    rng, image = np.random.default_rng(0), photographed((1, 1))[0, 0].astype(float)
    frames = [shift(image, (*rng.normal(0, shake, 2), 0), order=1, mode="reflect") for _ in range(side**2)]
    frames = np.uint8(np.clip(frames + rng.normal(0, noise, np.shape(frames)), 0, 255))
    save_views(tmp_path, frames.reshape(side, side, *image.shape), counted)
    with pytest.raises(UndecidedError, match="do not show their grid"):
        l3fbench.read(tmp_path)


def test_winding_rows_are_offered_their_square_grid_first(tmp_path):
    views = photographed((10, 10), (24, 32))
    views[1::2] = views[1::2, ::-1]
    with pytest.raises(UndecidedError, match=r"columns: 10x10.*backwards.*9x11"):
        l3fbench.read(save_views(tmp_path, views, counted))
