import numpy as np
import pytest

from l3fbench.api.data import read
from l3fbench.errors import L3FBenchError
from l3fbench.formats.options import UndecidedError
from l3fbench.formats.view_names import member_files
from l3fbench.lightfield import to_float
from tests.formats.fields import photographed, save, save_views

SMALL = (24, 32)


def counted(row, column, count):
    return f"{count}.png"


def placed(row, column, count):
    return f"{row + 1}_{column + 1}.png"


@pytest.mark.parametrize(
    ("grid", "name"),
    [
        ((11, 2), placed),
        ((2, 11), lambda r, c, n: f"2067_{r:02}_{c:02}.BMP"),
        ((3, 4), lambda r, c, n: f"IMG_0001_{n + 1:02}_{r + 1}_{c + 1}.png"),
        ((3, 4), lambda r, c, n: f"out_{r:02}_{c:02}_{r * 40.1 - 50:.6f}_{c * 39.7 - n:.6f}_.png"),
        ((4, 4), counted),
        ((2, 2), counted),
        ((1, 4), lambda r, c, n: f"view_{r}_{c}.png"),
        ((1, 1), lambda r, c, n: "only.png"),
        ((2, 3), lambda r, c, n: f"input_Cam{(r + 3) * 9 + c + 3:03}.png"),
    ],
)
def test_names_place_the_views_among_other_files(tmp_path, grid, name):
    views = photographed(grid, SMALL)
    save_views(tmp_path, views, name)
    for clutter in (".DS_Store", "Thumbs.db", "notes.txt", "._" + name(0, 0, 0)):
        (tmp_path / clutter).write_text("x")
    if grid != (1, 1):
        save(tmp_path / "preview.png", views[0, 0, :5])
    np.testing.assert_array_equal(read(tmp_path), to_float(views))
    assert len(member_files(tmp_path)) == grid[0] * grid[1]


def test_hci_parameters_give_the_grid(tmp_path):
    views = photographed((2, 3), SMALL)
    save_views(tmp_path, views, lambda r, c, n: f"input_Cam{n:03}.png")
    parameters = "\ufeff[extrinsics]\r\nnum_cams_x = 3\r\nnum_cams_y = 2\r\n"
    (tmp_path / "parameters.cfg").write_bytes(parameters.encode())
    np.testing.assert_array_equal(read(tmp_path), to_float(views))


@pytest.mark.parametrize("grid", [(5, 3), (4, 9), (9, 4), (1, 9), (1, 4)])
def test_a_count_alone_gives_only_a_square_that_the_content_allows(tmp_path, grid):
    views = photographed(grid, SMALL)
    save_views(tmp_path, views, counted)
    with pytest.raises(UndecidedError, match=f"--grid.*{grid[0]}x{grid[1]}"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, grid=grid), to_float(views))


@pytest.mark.parametrize(
    ("name", "gone", "message"), [(placed, "2_3.png", "row 2, column 3"), (counted, "4.png", "without 4")]
)
def test_a_missing_view_is_named(tmp_path, name, gone, message):
    (save_views(tmp_path, photographed((3, 3), SMALL), name) / gone).unlink()
    with pytest.raises(L3FBenchError, match=message):
        read(tmp_path)


def test_a_view_of_another_size_is_named(tmp_path):
    views = photographed((2, 2), SMALL)
    save(save_views(tmp_path, views, placed) / "2_1.png", views[0, 0, 1:])
    with pytest.raises(L3FBenchError, match=r"2_1\.png is 23x32"):
        read(tmp_path)


def test_a_grid_that_contradicts_the_names_is_refused(tmp_path):
    with pytest.raises(L3FBenchError, match="2x3 views, not 3x2"):
        read(save_views(tmp_path, photographed((2, 3), SMALL), placed), grid=(3, 2))


def test_two_series_need_a_key(tmp_path):
    views = photographed((2, 2), SMALL)
    save_views(tmp_path, views, lambda r, c, n: f"rgb_{r}_{c}.png")
    save_views(tmp_path, views // 2, lambda r, c, n: f"depth_{r}_{c}.png")
    with pytest.raises(UndecidedError, match="--key"):
        read(tmp_path)
    np.testing.assert_array_equal(read(tmp_path, key="rgb"), to_float(views))


def test_too_many_views_are_refused_unread(tmp_path):
    for count in range(34 * 34):
        (tmp_path / f"{count}.png").touch()
    with pytest.raises(L3FBenchError, match="limit is 1,089"):
        read(tmp_path)


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "img_x{c}_y{r}",
            "imgX{c}Y{r}",
            "camx_{c}_camy_{r}",
            "xy_{c}_{r}",
            "{n}_x-{c}_y-{r}",
            "col{c}_row{r}",
        ),
        *(
            "c{c}r{r}",
            "h{c}_v{r}",
            "y{r}_x{c}",
            "row{r}_col{c}",
            "u{r}_v{c}",
            "x4_y2_{r}_{c}",
            "box{r}_day{c}",
        ),
    ],
)
def test_names_say_which_number_is_the_column(tmp_path, pattern):
    views = photographed((2, 3), SMALL)
    save_views(tmp_path, views, lambda r, c, n: pattern.format(r=r, c=c, n=n) + ".png")
    np.testing.assert_array_equal(read(tmp_path), to_float(views))
    np.testing.assert_array_equal(read(tmp_path, grid=(2, 3)), to_float(views))


def test_negative_numbers_do_not_leave_a_quarter_of_the_views(tmp_path):
    save_views(tmp_path, photographed((3, 3), SMALL), lambda r, c, n: f"x{c - 1}_y{r - 1}.png")
    with pytest.raises(L3FBenchError, match="negative numbers"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("grid", "name", "extra", "hint"),
    [
        ((5, 5), counted, "25.png", "5x5 and one extra file"),
        ((5, 7), counted, "35.png", "5x7 or 7x5 and one extra file"),
        ((5, 5), counted, "99.png", "5x5 views and one extra file"),
        ((3, 4), placed, "9_9.png", "3x4 views and one extra file"),
        ((3, 4), placed, "4_1.png", "3x4 views and one extra file"),
    ],
)
def test_an_extra_file_is_pointed_out(tmp_path, grid, name, extra, hint):
    views = photographed(grid, SMALL)
    save(save_views(tmp_path, views, name) / extra, views[0, 0])
    with pytest.raises(L3FBenchError, match=hint) as raised:
        read(tmp_path)
    assert extra in str(raised.value) and "out of the folder" in str(raised.value)
    assert "2x13" not in str(raised.value)


def test_a_missing_last_view_is_suggested(tmp_path):
    (save_views(tmp_path, photographed((5, 5), SMALL), counted) / "24.png").unlink()
    with pytest.raises(UndecidedError, match=r"4x6.*5x5 with 1 missing"):
        read(tmp_path)


def test_depth_maps_beside_the_views_are_no_part_of_the_folder(tmp_path):
    views = photographed((2, 2), SMALL)
    members = member_files(save_views(tmp_path, views, placed))
    save_views(tmp_path, views[..., 0], lambda r, c, n: f"depth_{r}_{c}.pgm")
    assert member_files(tmp_path) == members
    np.testing.assert_array_equal(read(tmp_path), to_float(views))
