import numpy as np
import pytest

from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import to_uint8
from l3fbench.results.previews import DARK, Preview, has_preview, preview_path, save_preview


def saved(folder, field, **options):
    save_preview(folder, "d", "p", "s", "m", field, **options)
    return Preview.read(preview_path(folder, "d", "p", "s", "m"))


def test_the_central_view_and_the_epis_are_lossless_and_amplified_before_rounding(tmp_path):
    field = np.random.default_rng(0).random((4, 5, 40, 50, 3), np.float32) / 64
    disparity = np.linspace(-2, 2, 2000, dtype=np.float32).reshape(40, 50)
    preview, shown = saved(tmp_path, field, amplification=64, disparity=disparity), to_uint8(field * 64)
    assert np.array_equal(preview.centre(), shown[1, 2])
    y, horizontal = preview.epi(17, vertical=False)
    x, vertical = preview.epi(33, vertical=True)
    assert max(abs(y - 17), abs(x - 33)) <= 2
    assert np.array_equal(horizontal, shown[1, :, y])
    assert np.array_equal(vertical, shown[:, 2, :, x])
    assert preview.disparity() == pytest.approx(disparity, abs=1e-3)


def test_a_full_size_field_keeps_evenly_spaced_views_through_the_centre(tmp_path):
    levels = np.arange(64, dtype=np.float32).reshape(8, 8, 1, 1, 1) * 4 / 255
    preview = saved(tmp_path, np.broadcast_to(levels, (8, 8, 432, 624, 3)))
    assert preview.rows == preview.columns == [1, 3, 5, 7]
    assert preview.views()[:, :, 100, 100, 0] == pytest.approx(255 * levels[1::2, 1::2, 0, 0, 0], abs=1.01)


def test_awkward_names_stay_inside_the_folder_and_apart(tmp_path):
    place = tmp_path / "results", "../d", "a/b", ".."
    save_preview(*place, DARK, np.zeros((1, 1, 1, 1, 3), np.float32))
    assert [path.name for path in tmp_path.iterdir()] == ["results"]
    assert has_preview(*place, DARK)
    assert not has_preview(*place, "dark")
    preview_path(*place, DARK).unlink()
    assert not has_preview(*place, DARK)


def test_a_damaged_preview_is_named(tmp_path):
    path = saved(tmp_path, np.zeros((1, 1, 8, 8, 3), np.float32)).path
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(L3FBenchError, match=r"m\.zip is damaged"):
        Preview.read(path)
