"""Serpentine views and unequal steps, and the commands that refuse or correct a wrong order."""

import re

import cv2
import numpy as np
import pytest

from l3fbench.api.curation import audit
from l3fbench.api.methods import restore
from l3fbench.curation.audit import audit_dataset
from l3fbench.curation.signatures import signature_of
from l3fbench.curation.validation import validate
from l3fbench.curation.view_order import ordered_views, own_order, step_problems, step_ratio
from l3fbench.data.manifest import Orientation
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.formats.options import ReadOptions
from l3fbench.formats.reading import read_stored
from l3fbench.methods.registry import find_method
from l3fbench.storage.workspace import Workspace
from tests.curation.specimens import dim, lit, offered, reloaded, scene, write_dataset

LINES = ["odd-rows", "even-rows", "odd-columns", "even-columns"]


def wound(views, lines):
    rows, columns = views.shape[:2]
    parity = lines.startswith("odd")

    def view(row, column):
        if lines.endswith("rows"):
            return views[row, columns - 1 - column if row % 2 == parity else column]
        return views[rows - 1 - row if column % 2 == parity else row, column]

    return np.array([[view(row, column) for column in range(columns)] for row in range(rows)])


@pytest.mark.parametrize("grid", [(5, 5), (3, 3), (2, 4), (7, 8)])
def test_every_serpentine_is_named_and_mended(grid):
    views = scene(0, grid=grid).views
    assert own_order(signature_of(views)).correction is None
    for lines in LINES:
        for transposed in (False, True):
            stored = wound(views.swapaxes(0, 1) if transposed else views, lines)
            correction = own_order(signature_of(stored)).correction
            assert correction == Orientation(serpentine=lines, transpose=transposed)
            assert np.array_equal(correction.apply(stored), views)


@pytest.mark.parametrize("earlier", [(), ("--transpose",), ("--serpentine", "even-rows")])
def test_a_serpentine_scene_has_no_parallax_until_the_offered_command_mends_it(cli, tmp_path, earlier):
    views = wound(lit(0), "odd-rows")
    dataset = write_dataset(tmp_path, {"a": (dim(views, 20), views)}, disparities={"a": scene(0).disparity})
    cli("orient", "night", *earlier, "--reason", "a guess")
    assert validate(reloaded(dataset)) == {"a"}
    (finding,) = audit_dataset(reloaded(dataset))[0]
    assert (finding.check, finding.severity) == ("view-axes", "error")
    assert cli(*offered(finding.message)[0]).status == 0
    dataset = reloaded(dataset)
    assert not validate(dataset)
    if not earlier:
        assert np.allclose(dataset.field(dataset.scene("a"), "reference"), lit(0), atol=0.003)
        assert dataset.scene("a").disparity


@pytest.mark.parametrize("lines", LINES)
@pytest.mark.parametrize("odd", ["dark capture", "reference"])
def test_one_serpentine_capture_stops_the_run(tmp_path, odd, lines):
    pair = [dim(lit(0)), lit(0)]
    pair[odd == "reference"] = wound(pair[odd == "reference"], lines)
    with pytest.raises(L3FBenchError, match=f"Only the {odd} has serpentine"):
        validate(write_dataset(tmp_path, {"a": pair}))


def test_captures_that_are_wound_in_opposite_ways_stop_the_run(tmp_path):
    pair = dim(wound(lit(0), "even-rows"), 20), wound(lit(0), "odd-rows")
    with pytest.raises(L3FBenchError, match="would give wrong scores"):
        validate(write_dataset(tmp_path, {"a": pair}))


def test_a_single_field_is_told_the_switch_that_depth_takes(cli, tmp_path):
    np.save(tmp_path / "good.npy", lit(0))
    np.save(tmp_path / "wound.npy", wound(lit(0), "odd-rows"))
    (message,) = audit(tmp_path / "wound.npy", root=tmp_path).findings.query("severity == 'error'")["message"]
    assert "--serpentine odd-rows" in message
    assert cli("depth", "wound.npy", "wound.pfm").status == 1
    cli("depth", "wound.npy", "wound.pfm", "--serpentine", "odd-rows")
    cli("depth", "good.npy", "good.pfm")
    assert (tmp_path / "wound.pfm").read_bytes() == (tmp_path / "good.pfm").read_bytes()


def test_wrong_switches_are_refused_too():
    with pytest.raises(L3FBenchError, match="Remove --transpose"):
        ordered_views("a", lit(0), Orientation(transpose=True))
    with pytest.raises(L3FBenchError, match="Replace --flip-rows by --transpose"):
        ordered_views("a", lit(0).swapaxes(0, 1), Orientation(flip_rows=True))
    with pytest.raises(UsageError, match="odd-rows"):
        restore(lit(0), method="gain", serpentine="odd-row")


def test_restore_checks_the_order_only_for_methods_that_use_parallax(cli, tmp_path):
    dark = dim(lit(0), 20)
    np.save(tmp_path / "dark.npy", dark.swapaxes(0, 1))
    merge = "restore", "dark.npy", "out.npy", "--method", "lfmerge", "--views", "1x1"
    assert re.search(r"Add\s+--transpose", cli(*merge).output)
    assert not (tmp_path / "out.npy").exists()
    assert cli(*merge, "--transpose").status == 0
    expected = restore(dark, method="lfmerge", views=(1, 1), root=tmp_path)
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected)
    assert cli("restore", "dark.npy", "out.npy", "--method", "gain").status == 0
    with pytest.raises(L3FBenchError, match="transposed view axes"):
        restore(dark.swapaxes(0, 1), method="l3fnet", root=tmp_path)
    assert not find_method("sid", Workspace.at(tmp_path)).uses_parallax


@pytest.mark.parametrize(
    ("cut", "planted"),
    [
        (np.s_[2:5, 1:6:2], ("column", 2)),
        (np.s_[::3, 2:5], ("row", 3)),
    ],
)
def test_unequal_steps_are_found_with_their_ratio(tmp_path, cut, planted):
    views = scene(0, grid=(7, 7), size=(128, 192)).views[cut]
    np.save(tmp_path / "field.npy", views)
    (alone,) = audit(tmp_path / "field.npy", root=tmp_path).findings["message"]
    (finding,) = audit_dataset(write_dataset(tmp_path, {"a": (views / 5, views)}))[0]
    for message in (alone, finding.message):
        longer, ratio = re.match(r"A (\w+) step moves the image ([\d.]+) times", message).groups()
        assert (longer, float(ratio)) == (planted[0], pytest.approx(planted[1], rel=0.1))
    assert (finding.check, finding.severity) == ("view-steps", "warning")


@pytest.mark.slow
def test_real_fields_raise_no_false_finding(shared_data):
    paths = [*(shared_data / "well-lit").iterdir(), *(shared_data / "hci").glob("*/")]
    sources = [(path, ReadOptions()) for path in paths]
    sources += [(path, ReadOptions("interleaved", (7, 7))) for path in shared_data.glob("lrt-pairs/*/*.jpeg")]
    for path, options in sources:
        views = read_stored(path, options).views
        signature = signature_of(views)
        assert own_order(signature).correction is None, path
        assert not step_problems(views, signature), path


def test_unequal_steps_of_a_camera_array_are_measured():
    rng = np.random.default_rng(0)
    back, front = (
        cv2.GaussianBlur(rng.random((500, 800), np.float32), (0, 0), 4) * 8 - 3.5 for _ in range(2)
    )
    views = np.zeros((3, 3, 400, 600, 3), np.float32)
    for row, column in np.ndindex(3, 3):
        views[row, column] = back[8 * row :, 20 * column :][:400, :600, None]
        views[row, column, 130 - 16 * row :, 220 - 40 * column :][:150, :250] = front[:150, :250, None]
    assert step_ratio(views) == pytest.approx(2.5, abs=0.1)
