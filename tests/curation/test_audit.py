from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from l3fbench.api.curation import audit
from l3fbench.api.data import ingest
from l3fbench.curation.audit import audit_dataset
from l3fbench.data.darkening import SensorModel, darken, sensor_preset
from l3fbench.formats.reading import read_stored
from l3fbench.formats.writing import write_field
from l3fbench.geometry.rigid import Rigid
from l3fbench.storage.hashing import hash_file
from tests.curation.specimens import dim, lit, offered, reloaded, scene, write_dataset


def found(dataset):
    return {(each.scene, each.check, each.severity): each.message for each in audit_dataset(dataset)[0]}


def test_a_clean_dataset_gives_files_statistics_and_status_0(cli, tmp_path, figures):
    model = SensorModel((0.2, 0.2, 0.2), read=0.01)
    dark = darken(lit(0), model, np.random.default_rng(0))
    dataset = write_dataset(tmp_path, {"=a $x$": (dark, lit(0))}, exposure=5)
    assert cli("audit", "night").status == 0
    folder = tmp_path / "reports/night-audit"
    assert (folder / "audit.csv").read_text() == "dataset,scene,check,severity,message\n"
    assert (folder / "figures/thumbnails-01.png").stat().st_size > 10_000
    row = pd.read_csv(folder / "statistics.csv").iloc[0]
    assert row["reference_mean"] == pytest.approx(lit(0).mean(), rel=0.001)
    assert row["dark_mean"] == pytest.approx(dark.mean() / 255, rel=0.005)
    assert row["dark_max"] == pytest.approx(dark.max() / 255, abs=2 / 255)
    assert row["brightness_ratio"] == pytest.approx(5, rel=0.01)
    noise = dataset.field(dataset.scenes()[0], "dark") - 0.2 * lit(0)
    assert row["noise_sigma"] == pytest.approx(noise.std(), rel=0.03)


def test_noise_that_the_views_share_is_measured_and_is_no_movement(tmp_path):
    model = replace(sensor_preset(20), read=2 / 255)
    dark = darken(lit(0), model, np.random.default_rng(0))
    wild = darken(lit(1), model, np.random.default_rng(1))
    dataset = write_dataset(tmp_path, {"pair": (dark, lit(0)), "wild": (wild, None)})
    noise = dataset.field(dataset.scene("pair"), "dark") - lit(0) / 20
    result = audit("night", root=tmp_path)
    assert list(result.statistics["noise_sigma"]) == pytest.approx([noise.std()] * 2, rel=0.12)
    assert "movement" not in set(result.findings["check"])


def test_an_error_gives_status_1_and_a_row_per_finding(cli, tmp_path, figures):
    write_dataset(tmp_path, {"a": (dim(lit(1)), lit(0)), "b": (dim(lit(0)), lit(1))})
    assert cli("audit", "night", "--out", "checked").status == 1
    table = pd.read_csv(tmp_path / "checked/audit.csv")
    assert table[["scene", "check", "severity"]].to_numpy().tolist() == [
        ["a", "pairing", "error"],
        ["b", "pairing", "error"],
    ]


WRONG_ORDERS = {
    "transposed": lambda views: views.swapaxes(0, 1),
    "rows": lambda views: views[::-1],
    "columns": lambda views: views[:, ::-1],
    "turned": lambda views: np.rot90(views),
}


@pytest.mark.parametrize("fault", WRONG_ORDERS)
def test_the_offered_command_restores_the_order_that_the_true_disparity_has(cli, tmp_path, fault):
    views = WRONG_ORDERS[fault](lit(0))
    dataset = write_dataset(tmp_path, {"a": (dim(views), views)}, disparities={"a": scene(0).disparity})
    assert cli(*offered(found(dataset)["a", "view-axes", "error"])[0]).status == 0
    dataset = reloaded(dataset)
    assert not found(dataset)
    assert np.allclose(dataset.field(dataset.scene("a"), "reference"), lit(0), atol=0.003)
    assert np.array_equal(dataset.disparity(dataset.scene("a")), scene(0).disparity)


def test_the_offered_command_allows_for_an_earlier_correction(cli, tmp_path):
    views = lit(0).swapaxes(0, 1)
    dataset = write_dataset(tmp_path, {"a": (dim(views), views)})
    cli("orient", "night", "--flip-columns", "--reason", "a guess")
    cli(*offered(found(reloaded(dataset))["a", "view-axes", "error"])[0])
    assert not found(reloaded(dataset))


def test_dim_views_count_only_inside_the_scored_window(tmp_path):
    views = scene(0, grid=(7, 7)).views.copy()
    views[0, 0] = 0
    assert not found(write_dataset(tmp_path, {"a": (views / 5, views)}))
    views[1, 1], views[5, 2] = 0, views[5, 2] * 0.6
    findings = found(write_dataset(tmp_path, {"a": (views / 5, views)}))
    assert set(findings) == {("a", "black-views", "error"), ("a", "vignetting", "warning")}
    assert "(1, 1)" in findings["a", "black-views", "error"]
    assert "(5, 2)" in findings["a", "vignetting", "warning"]


def test_exposure_clipping_and_shift(tmp_path):
    bright = np.clip(lit(1) * 2.2, 0, 1)
    pairs = {
        "a": (dim(lit(0), 10), lit(0)),
        "b": (dim(bright), bright),
        "c": (dim(lit(2), motion=Rigid(3, 4)), lit(2)),
    }
    findings = found(write_dataset(tmp_path, pairs, exposure=100))
    assert set(findings) == {
        ("a", "exposure", "warning"),
        ("b", "clipping", "warning"),
        ("c", "shift", "note"),
    }
    assert "about 5 px" in findings["c", "shift", "note"]


@pytest.mark.parametrize("seed", range(3))
def test_a_moved_object_is_located_at_the_darkest_level(tmp_path, seed):
    views = scene(seed, size=(128, 192)).views
    later = views.copy()
    later[..., 50:80, 100:130, :] = scene(9, "test", size=(128, 192)).views[..., 50:80, 100:130, :]
    (seen,) = audit_dataset(write_dataset(tmp_path, {"a": (dim(later), views)}))[1]
    assert seen.changed
    for box in seen.changed:
        assert 95 < (box.left + box.width / 2) * 192 < 135
        assert 45 < (box.top + box.height / 2) * 128 < 85


def test_damaged_missing_and_changed_files_are_findings_and_the_rest_is_audited(cli, tmp_path):
    dataset = write_dataset(tmp_path, {name: (dim(lit(i)), lit(i)) for i, name in enumerate("abc")})
    dataset.path(dataset.scene("a").dark).unlink()
    dataset.path(dataset.scene("b").reference).write_bytes(b"edited")
    findings = found(dataset)
    assert set(findings) == {("a", "unreadable", "error"), ("b", "changed", "error")}
    for message in findings.values():
        cli(*offered(message)[-1])
    assert set(found(reloaded(dataset))) == {("a", "excluded", "note"), ("b", "excluded", "note")}


def test_another_view_of_a_training_scene_and_a_repeat_within_a_split_are_warnings(tmp_path):
    wide = scene(0, grid=(1, 1), size=(200, 420)).views
    left, right = wide[..., :300, :], wide[..., 120:, :]
    pairs = {"a": (left / 5, left), "b": (right / 5, right), "c": (left / 9, left)}
    findings = found(write_dataset(tmp_path, pairs, train=["a", "c"]))
    assert set(findings) == {("b", "overlap", "warning"), ("c", "duplicate", "warning")}


def test_a_dataset_without_references_is_audited(cli, tmp_path, figures):
    views = lit(0).swapaxes(0, 1)
    write_dataset(tmp_path, {"a": (dim(views, 20), None)})
    finished = cli("audit", "night")
    assert finished.status == 1
    assert "transposed view axes" in finished.output


def test_a_lone_file_is_audited(cli, tmp_path, figures):
    write_field(tmp_path / "good.npy", lit(0))
    write_field(tmp_path / "bad.npy", lit(0)[::-1])
    assert cli("audit", "good.npy").status == 0
    assert "one view axis flipped" in cli("audit", "bad.npy").output


@pytest.mark.parametrize(
    ("field", "words"),
    [("transposed", "has transposed view axes:"), ("one-axis-flipped", "has one view axis flipped:")],
)
def test_real_fields_with_wrong_axes(shared_data, tmp_path, field, words):
    result = audit(shared_data / "odd" / field, root=tmp_path)
    assert not result.passed
    assert words in result.findings["message"][0]


def test_real_single_frames_have_no_error_and_one_repeated_scene(shared_data, tmp_path):
    ingest(name="lol", dark=shared_data / "lol/low", reference=shared_data / "lol/high", root=tmp_path)
    findings = audit("lol", root=tmp_path).findings
    assert findings[["scene", "check", "severity"]].to_numpy().tolist() == [["23", "duplicate", "warning"]]


def test_real_pairs_that_share_objects_across_the_split_have_no_error(shared_data, tmp_path):
    source = shared_data / "lrt-pairs"
    options = {"layout": "interleaved", "grid": (7, 7), "test": ["book2", "toy1"], "root": tmp_path}
    ingest(name="lrt", dark=source / "Input", reference=source / "Normal", **options)
    result = audit("lrt", root=tmp_path)
    assert result.passed
    assert result.findings.query("check == 'overlap'")["scene"].tolist() == ["book2", "toy1"]


def test_darkened_real_scenes_have_no_error(shared_data, tmp_path):
    names = ["HCI_new_bedroom", "INRIA_Lytro_Hublais__Decoded", "Stanford_Gantry_Tarot Cards S"]
    fields = {name: read_stored(shared_data / "well-lit" / name).views for name in names}
    pairs = {name: (dim(views, motion=Rigid(-9, 6.5)), views) for name, views in fields.items()}
    findings = found(write_dataset(tmp_path, pairs, train=names[:1], exposure=100))
    assert {check for _, check, _ in findings} == {"shift", "clipping"}


@pytest.mark.parametrize(
    "shape", [(1, 5, 64, 96), (5, 1, 64, 96), (2, 2, 33, 47), (1, 1, 7, 9), (3, 3, 1, 96)]
)
def test_odd_grids_and_tiny_views_raise_no_false_alarm(tmp_path, shape):
    views = lit(0)[tuple(map(slice, shape))]
    assert not found(write_dataset(tmp_path, {"a": (views / 2, views)}))


def test_a_file_that_does_not_decode_fails_alone_among_threads(tmp_path, monkeypatch):
    dataset = write_dataset(tmp_path, {name: (dim(lit(i)), lit(i)) for i, name in enumerate("ab")})
    source, manifest = dataset.scene("a").dark, dataset.folder / "manifest.json"
    path = dataset.path(source)
    path.write_bytes(path.read_bytes()[:2000])
    manifest.write_text(manifest.read_text().replace(source.sha256, hash_file(path)))
    monkeypatch.setattr(cv2, "getNumThreads", lambda: 2)
    assert set(found(reloaded(dataset))) == {("a", "unreadable", "error")}
