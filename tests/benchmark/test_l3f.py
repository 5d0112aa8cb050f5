"""What follows from recognising L3F, with six generated scenes that stand in for the hashed ones."""

import json
import logging
from functools import cache

import cv2
import numpy as np
import pandas as pd
import pytest

import l3fbench
from l3fbench.curation.leakage import identify, split_overlaps
from l3fbench.data import l3f
from l3fbench.data.l3f_recognition import perceptual_hash
from l3fbench.errors import L3FBenchError
from l3fbench.storage.workspace import Workspace
from l3fbench.training.seen import released_overlaps
from tests.benchmark.running import add_method, run, saved

SIZE = (96, 128)
SPLITS = {"test": ("Forest", "Grass", "PaintBox"), "train": ("L3F-train-01", "L3F-train-02", "L3F-train-17")}
FILES = {
    "test": {"a": "PaintBox", "b": "Forest", "c": "Grass"},
    "train": {"x": "L3F-train-17", "y": "L3F-train-01", "z": "L3F-train-02"},
}
PRETRAINED = """
from torch import nn

PRETRAINED = {!r}

class Network(nn.Module):
    def forward(self, views):
        return views * 10
"""


@cache
def picture(name):
    """Grass is its training scene, moved by a tenth: close enough for the leak rule to call it a copy."""
    rng = np.random.default_rng(list(("L3F-train-01" if name == "Grass" else name).encode()))
    layers = [cv2.resize(rng.random((n, n, 3), np.float32), (144, 144), interpolation=2) for n in (8, 20, 48)]
    left = 13 * (name == "Grass")
    return np.mean(layers, axis=0)[: SIZE[0], left : left + SIZE[1]].clip(0, 1)


@pytest.fixture(autouse=True)
def _hashes(monkeypatch):
    hashes = {split: {name: perceptual_hash(picture(name)) for name in SPLITS[split]} for split in SPLITS}
    monkeypatch.setattr(l3f, "HASHES", hashes)
    monkeypatch.setattr(l3f, "COPY_SIZES", (SIZE,))


def ingest(root, name="mine", files=FILES, side=5, dark_mean=0.003, **options):
    for split, scenes in files.items():
        for stem, scene in scenes.items():
            view = picture(scene) if isinstance(scene, str) else scene
            for role, image in (("gt", view), ("low", view * dark_mean / view.mean())):
                path = root / "datasets" / name / split / role / f"{stem}.npy"
                path.parent.mkdir(parents=True, exist_ok=True)
                np.save(path, np.broadcast_to(np.uint16(image * 65535), (side, side, *image.shape)))
    return l3fbench.ingest(root / "datasets" / name, root=root, axes="uvhwc", white=65535, **options)[0]


def table(root, name):
    return root / "reports" / "results" / "tables" / name


@pytest.mark.parametrize(
    ("name", "options", "published"),
    [
        ("mine", {}, "L3F-100"),
        ("mine", {"dark_mean": 0.02}, "L3F-20"),
        ("mine", {"dark_mean": 0.006}, None),
        ("mine", {"dark_mean": 0.006, "exposure": 50}, "L3F-50"),
        ("copy_1_50", {"dark_mean": 0.006}, "L3F-50"),
        ("L3F-100", {"dark_mean": 0.02}, None),
        ("L3F-100", {"side": 3}, None),
    ],
)
def test_the_level_is_stated_and_plausible_or_evident_from_the_darkness(tmp_path, name, options, published):
    dataset = ingest(tmp_path, name, {"test": FILES["test"]}, **options)
    assert dataset.manifest.published_as == published
    assert {scene.name: scene.paper_name for scene in dataset.scenes()} == FILES["test"]


def test_only_the_published_test_scenes_are_published_and_options_take_the_papers_names(tmp_path):
    options = {"reason": "x", "root": tmp_path}
    ingest(tmp_path)
    dataset = l3fbench.exclude("mine", "Forest", **options)
    assert dataset.scene("b").excluded and dataset.manifest.published_as is None
    assert l3fbench.include("mine", "Forest", **options).manifest.published_as == "L3F-100"
    assert l3fbench.split("mine", "train", "Grass", **options).manifest.published_as is None
    (dataset,) = l3fbench.ingest("mine", test=["Forest", "z"], root=tmp_path)
    assert {scene.name for scene in dataset.scenes("test")} == {"b", "z"}


def test_the_rest_follow_a_clear_majority_and_tables_say_so(tmp_path):
    dataset = ingest(tmp_path, files={"test": FILES["test"] | {"b": "other"}})
    assert (dataset.manifest.published_as, dataset.scene("b").paper_name) == ("L3F-100", "Forest")
    run(tmp_path, ["gain"], datasets=["mine"])
    l3fbench.report(root=tmp_path, figures=False)
    assert "not recognised: Forest." in table(tmp_path, "results_3x3.md").read_text()


def test_other_scenes_under_l3fs_name_are_not_l3f_until_confirmed(tmp_path, cli, caplog):
    files = {"test": {"a": "PaintBox", "b": "other", "c": "another"}}
    with caplog.at_level(logging.INFO, "l3fbench"):
        dataset = ingest(tmp_path, "L3F-100", files)
    assert dataset.manifest.published_as is None and "--published-as" in caplog.text
    assert cli("confirm", "L3F-100", "--reason", "x").status == 2
    assert cli("confirm", "L3F-100", "--published-as", "L3F-100", "--reason", "x").status == 0
    assert ingest(tmp_path, "L3F-100", files).manifest.published_as == "L3F-100"
    files["test"]["c"] = "L3F-train-02"
    assert ingest(tmp_path, "L3F-100", files).manifest.published_as is None
    with pytest.raises(L3FBenchError, match="cannot be L3F-100"):
        l3fbench.confirm("L3F-100", published_as="L3F-100", reason="x", root=tmp_path)


def test_the_published_split_runs_but_a_true_copy_stops_it(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(l3f.HASHES, "train", {"L3F-train-02": l3f.HASHES["train"]["L3F-train-02"]})
        assert [each.is_leak for each in split_overlaps(ingest(tmp_path / "unknown"))] == [True]
    dataset = ingest(tmp_path)
    assert [(each.test, each.is_leak) for each in split_overlaps(dataset)] == [("c", False)]
    assert not released_overlaps("w", "L3F-20", dataset, Workspace.at(tmp_path))[0].is_leak
    findings = l3fbench.audit("mine", root=tmp_path).findings
    assert "overlap" in set(findings.check) and not findings.message.str.contains("l3fbench exclude").any()
    copied = ingest(tmp_path, "copied", FILES | {"test": FILES["test"] | {"c": "L3F-train-01"}})
    assert copied.manifest.published_as is None and split_overlaps(copied)[0].is_leak


def test_a_crop_of_a_training_scene_does_not_pass_for_a_missing_test_scene(tmp_path):
    crop = cv2.resize(picture("L3F-train-02")[20:, 28:], SIZE[::-1])
    dataset = ingest(tmp_path, files=FILES | {"test": FILES["test"] | {"b": crop}}, side=1)
    assert not dataset.scene("Forest").l3f.recognised
    assert [each.test for each in split_overlaps(dataset) if each.is_leak] == ["b"]


def test_a_report_has_the_papers_names_and_scores_and_the_mean_without_overlaps(tmp_path):
    ingest(tmp_path, files={"test": FILES["test"]}, side=9)
    scores = run(tmp_path, ["gamma"], datasets=["mine"], protocol="l3f").set_index("scene").value
    options = {"scenes": "Forest", "inset": {"mine/Forest": (0, 0, 8)}, "rename": {"PaintBox": "Can"}}
    folder = l3fbench.report(root=tmp_path, figures=False, **options)
    choices = json.loads((folder / "report.json").read_text())
    assert (choices["scenes"], list(choices["insets"])) == (["b"], ["mine/b"])
    rows = pd.read_csv(table(tmp_path, "scenes_mine_l3f.csv")).set_index("Scene")
    assert list(rows.index) == ["Can", "Forest", "Grass", "Mean", "Mean without overlaps"]
    measured, _, published = (rows[name] for name in rows if "PSNR" in name)
    assert list(measured[3:]) == pytest.approx([scores.mean(), scores["b"]])
    assert list(published[:3]) == [12.79, 24.79, 24.22]
    for name in ("results_l3f.md", "scenes_mine_l3f.md"):
        assert "published training split: Can, Grass." in table(tmp_path, name).read_text()


def test_a_copy_with_fewer_views_gets_only_the_scores_that_it_supports(tmp_path):
    ingest(tmp_path, files={"test": FILES["test"]}, side=7)
    run(tmp_path, ["gain"], datasets=["mine"])
    folder = l3fbench.report(root=tmp_path, figures=False)
    assert {path.stem for path in folder.glob("tables/published*")} == {"published_msp"}


@pytest.mark.parametrize("mirrored", [False, True])
def test_weights_from_l3f_are_refused_on_its_training_scene_without_l3f(tmp_path, mirrored):
    copy = picture("L3F-train-02")[2:, 3:][:, :: -1 if mirrored else 1] ** 0.6
    dataset, workspace = ingest(tmp_path, files={"test": {"a": copy}}, side=1), Workspace.at(tmp_path)
    assert released_overlaps("w", "LOL-v1", dataset, workspace) == []
    with pytest.raises(L3FBenchError, match=r"'L3F-train-02' of L3F.*--copy-of L3F-train-02"):
        released_overlaps("w", "L3F-100", dataset, workspace)
    dataset = l3fbench.confirm("mine", "a", copy_of="L3F-train-02", reason="wanted", root=tmp_path)
    assert [each.confirmed for each in released_overlaps("w", "L3F-100", dataset, workspace)] == ["wanted"]


@pytest.mark.parametrize(
    ("name", "training", "ingested"),
    [("LOL-v1", "our485", True), ("LOLdataset", "train", False), ("downloaded", "our485", True)],
)
def test_a_network_from_lol_v1_is_refused_on_its_training_scene_in_lol_v2(tmp_path, name, training, ingested):
    folders = {f"{name}/{training}": "p", f"{name}/eval15": "q", "LOL-v2/test": "p", "LOL-v2/train": "r"}
    for folder, scene in folders.items():
        for role, image in (("high", picture(scene)), ("low", picture(scene) / 10)):
            l3fbench.write(tmp_path / "datasets" / folder / role / f"{scene}.png", image[None, None], bits=8)
    if ingested:
        l3fbench.ingest(name, root=tmp_path)
    add_method(tmp_path, "theirs", PRETRAINED.format("SICE and LOL v1"))
    with pytest.raises(L3FBenchError, match=f"theirs learnt from SICE and LOL v1, and so from 'p' of {name}"):
        run(tmp_path, ["theirs"], datasets=["LOL-v2"], protocol="single")
    workspace = Workspace.at(tmp_path)
    v1, v2 = (l3fbench.load_dataset(each, root=tmp_path) for each in (name, "LOL-v2"))
    assert (
        released_overlaps("w", "LOL-v1", v1, workspace)
        == released_overlaps("w", "LOL-v2", v2, workspace)
        == []
    )
    if name == "LOL-v1":
        l3fbench.confirm(
            "LOL-v2", "p", copy_of=identify(v1, v1.scene("p")).content_id, reason="x", root=tmp_path
        )
        run(tmp_path, ["theirs"], datasets=["LOL-v2"], protocol="single")
        assert [each.confirmed for each in saved(tmp_path).run.methods[0].overlaps] == ["x"]
