"""Trees that discovery must not misread, and the pairs file that describes any of them."""

import logging

import numpy as np
import pytest

import l3fbench
from l3fbench.errors import L3FBenchError
from tests.data.trees import is_rightly_paired, save_l3f, save_pair, save_pairs
from tests.formats.fields import photographed, save

HEADER = "dark,reference,split\n"


def splits(dataset):
    return {scene.name: scene.split for scene in dataset.scenes()}


def tree_of(root, folders):
    for seed, folder in enumerate(folders):
        save_pairs(root / "datasets/d" / folder, [f"s{seed}"], seed=seed)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["train", "eval", "test"], ["train", "val", "test"]),
        (["train", "eval"], ["train", "test"]),
        (["val", "eval"], ["val", "test"]),
    ],
)
def test_eval_is_for_validation_beside_a_test_folder(tmp_path, folders, expected):
    tree_of(tmp_path, folders)
    assert list(splits(l3fbench.load_dataset("d", root=tmp_path)).values()) == expected


@pytest.mark.parametrize(
    "folders",
    [
        ["train", "minival"],
        ["test", "testing"],
        ["test", "val", "eval"],
        ["test", "test/hard"],
        ["test", "a/b"],
    ],
)
def test_a_folder_of_pairs_is_neither_dropped_nor_merged(tmp_path, folders):
    tree_of(tmp_path, folders)
    with pytest.raises(L3FBenchError, match=f"(?s){folders[-1]}.*--pairs"):
        l3fbench.load_dataset("d", root=tmp_path)


def test_other_folders_of_images_are_named(tmp_path, caplog):
    caplog.set_level(logging.INFO, "l3fbench")
    tree_of(tmp_path, [""])
    save_pair(tmp_path / "datasets/d/ours/s0.png", None, 0)
    save_l3f(tmp_path / "datasets/night-dataset", splits=["test"], levels=(20, 50))
    save_pair(tmp_path / "datasets/night-dataset/decoded/test/1_20/a.png", None, 0)
    l3fbench.ingest("night-20", layout="tiled", grid=(15, 15), root=tmp_path)
    assert "leaves out" not in caplog.text
    assert len(l3fbench.load_dataset("d", root=tmp_path).scenes()) == 1 and "d/ours" in caplog.text


@pytest.fixture
def video(tmp_path):
    """The rows for two clips of three frames."""
    rows = []
    for seed, (clip, split) in enumerate({"café": "train", "gate": "test"}.items()):
        for number, frame in enumerate(photographed((1, 3), (37, 41), seed)[0]):
            save(tmp_path / f"video/low/{clip}/{number}.png", frame // 8)
            save(tmp_path / f"video/sharp/{clip}/{number}.png", frame)
            rows.append(f"low/{clip}/{number}.png,sharp/{clip}/{number}.png,{split}\n")
    return rows


def ingest_list(root, text):
    (root / "video/pairs.csv").write_text(text, encoding="utf-8")
    return l3fbench.ingest(name="v", pairs=root / "video/pairs.csv", root=root)[0]


def test_frames_are_refused_as_a_tree_and_taken_from_a_list(video, tmp_path, cli):
    for call in ("video", "--name v --dark video/low --reference video/sharp"):
        assert "--pairs" in cli("ingest", *call.split()).output
    dataset = ingest_list(tmp_path, HEADER + "".join(video[:-1]))
    assert is_rightly_paired(dataset) and len(dataset.scenes()) == 5
    l3fbench.exclude("v", "gate_0", reason="blurred")
    typed = "Pairs\r\n\r\nDark; Reference; Split\r\n" + "".join(video).replace(",", "; ").replace("/", "\\")
    (tmp_path / "video/pairs.csv").write_text(typed.replace("test", "Test "), encoding="utf-8-sig")
    expected = {f"café_{number}": "train" for number in range(3)} | {"gate_1": "test", "gate_2": "test"}
    assert splits(l3fbench.ingest("v")[0]) == expected


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("low/gate/9.png,sharp/gate/2.png,test", r"line 7: .*9\.png does not exist"),
        ("low/gate/2.png,,test", "line 7: a path is missing"),
        ("low/gate/2.png,sharp/gate/2.png,", "line 7: the split is ''"),
        ("low/gate/1.png,sharp/gate/2.png,test", "line 7: .* twice"),
        ("low/gate/2.png,sharp/gate/1.png,train", "line 7: .* two splits"),
    ],
)
def test_a_wrong_row_is_named(video, tmp_path, row, message):
    with pytest.raises(L3FBenchError, match=message):
        ingest_list(tmp_path, HEADER + "".join(video[:-1]) + row)


def test_splits_under_another_heading_do_not_all_become_test(video, tmp_path):
    with pytest.raises(L3FBenchError, match="no split"):
        ingest_list(tmp_path, "dark,reference,set\n" + "".join(video))


def test_listed_takes_are_scored_from_outputs_in_their_tree(tmp_path, cli):
    rows = ["dark,reference"]
    for seed, scene in enumerate(("10003", "10006")):
        image = photographed((1, 1), (37, 41), seed)[0, 0]
        for folder in ("long", "short"):
            (tmp_path / folder / scene).mkdir(parents=True)
        np.save(tmp_path / f"long/{scene}/10s.npy", image)
        for take in (1, 2):
            np.save(tmp_path / f"short/{scene}/{take}_0.1s.npy", image // 8 + take)
            save(tmp_path / f"out/{scene}/{take}_0.1s.png", image - np.minimum(image, 9 * take))
            rows.append(f"short/{scene}/{take}_0.1s.npy,long/{scene}/10s.npy")
    (tmp_path / "pairs.csv").write_text("\n".join(rows))
    assert cli("ingest", "--name", "sony", "--pairs", "pairs.csv").status == 0
    dataset = l3fbench.load_dataset("sony")
    assert (dataset.scene_count(), [scene.exposure for scene in dataset.scenes()]) == (2, [100] * 4)
    options = {"dataset": "sony", "method": "m", "metrics": ["psnr"], "jobs": 1, "report": False}
    psnr = l3fbench.score("out", **options).set_index("scene").value
    assert len(psnr) == 4 and psnr["10006_1_0.1s"] == pytest.approx(psnr["10006_2_0.1s"] + 6, abs=0.5)
    (tmp_path / "out/10006/2_0.1s.png").rename(tmp_path / "out/10006/3_0.1s.png")
    with pytest.raises(L3FBenchError, match=r"no output for 10006_2_0\.1s.*10006/3_0"):
        l3fbench.score("out", **options)
