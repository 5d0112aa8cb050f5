"""Several dark captures of one reference, from ingest to the tables."""

import numpy as np
import pytest
from scipy import stats

import l3fbench
from l3fbench.data.discover import words_of
from l3fbench.errors import L3FBenchError
from l3fbench.storage.records import write_record
from tests.data.trees import is_rightly_paired
from tests.formats.fields import photographed, save, save_views, tiled
from tests.reporting.folders import Folder
from tests.training.workspaces import TINY_NETWORK


def store(path, views):
    """As an array, a mosaic or a folder of views, by the suffix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, views)
    elif path.suffix == ".png":
        save(path, tiled(views))
    else:
        save_views(path, views, lambda row, column, count: f"{count}.png")


def shoot(root, takes, *, part="", seed=0, grid=(3, 3)):
    """`takes` maps each reference's file name to those of its dark captures."""
    folder, rng = root / "datasets/night" / part, np.random.default_rng(seed)
    for number, (reference, darks) in enumerate(takes.items(), seed):
        views = photographed(grid, seed=number)
        store(folder / "gt" / reference, views)
        for dark in darks:
            store(folder / "low" / dark, views // 8 + rng.integers(0, 2, views.shape, np.uint8))


def groups(dataset):
    return {scene.name: scene.take_group for scene in dataset.manifest.scenes}


def names_in_test(dataset):
    return {scene.name for scene in dataset.scenes("test")}


@pytest.fixture
def night(tmp_path):
    shoot(tmp_path, {f"{name}.png": [f"{name}_take{take}.png" for take in (1, 2)] for name in "abc"})
    return l3fbench.ingest("night", test=["c_take1"], root=tmp_path)[0]


@pytest.mark.parametrize(
    ("takes", "expected"),
    [
        (
            {"s1.png": ["s1.png", "s1_take2.png"], "s10.png": ["s10_take1.png"]},
            {"s1": "s1", "s1_take2": "s1", "s10": "s10"},
        ),
        (
            {"park_gt.png": ["Park-low-1.png", "park2.png"], "park_gate_gt.png": ["park_gate_1.png"]},
            {"Park-low-1": "park_gt", "park2": "park_gt", "park_gate_gt": "park_gate_gt"},
        ),
        (
            {"a.png": [f"a/{number}.png" for number in range(4)], "b.png": ["b"], "c.png": ["c/0.png"]},
            {"a_0": "a", "a_1": "a", "a_2": "a", "a_3": "a", "b": "b", "c": "c"},
        ),
        ({"a": ["a/one", "a/two"]}, {"a_one": "a", "a_two": "a"}),
        ({"a": ["a/1.png", "a/2.png"], "b": ["b"]}, {"a_1": "a", "a_2": "a", "b": "b"}),
        ({"a.npy": ["a/1.png", "a/2.png"], "b.npy": ["b"]}, {"a_1": "a", "a_2": "a", "b": "b"}),
        ({"a.npy": ["a/a_1.npy", "a/a_2.npy"]}, {"a_1": "a", "a_2": "a"}),
        ({"a.png": ["a_take1.png"], "a_b.png": ["a_b_take1.png"]}, {"a": "a", "a_b": "a_b"}),
        ({"1.png": ["1_1.png"], "2.png": ["1_2.png"]}, {"1": "1", "2": "2"}),
    ],
)
def test_takes_are_found_by_name_or_folder(tmp_path, takes, expected, caplog):
    shoot(tmp_path, takes)
    dataset = l3fbench.load_dataset("night", root=tmp_path)
    assert groups(dataset) == expected and is_rightly_paired(dataset)
    written = (dataset.folder / "manifest.json").stat().st_mtime_ns
    assert l3fbench.load_dataset("night", root=tmp_path).manifest == dataset.manifest
    assert (dataset.folder / "manifest.json").stat().st_mtime_ns == written
    assert "leaves out" not in caplog.text


def test_sids_names_give_reference_and_exposure(tmp_path):
    takes = {
        "10000_00_10s.png": ["10000_00_0.1s.png", "10000_01_0.1s.png", "10000_00_0.04s.png"],
        "10001_00_30s.png": ["10001_00_0.1s.png"],
    }
    shoot(tmp_path, takes, grid=(1, 1))
    dataset = l3fbench.ingest("night", layout="single", root=tmp_path)[0]
    assert {scene.name: scene.exposure for scene in dataset.scenes()} == {
        "10000_00_0.1s": 100,
        "10000_01_0.1s": 100,
        "10000_00_0.04s": 250,
        "10001_00_30s": 300,
    }
    assert dataset.scene_count() == 2 and is_rightly_paired(dataset)


@pytest.mark.parametrize(
    ("takes", "message"),
    [
        (
            {"1_00_10s.png": ["1_00_0.1s.png", "1_01_0.1s.png"], "1_00_30s.png": ["1_00_1s.png"]},
            r"1_00_0\.1s\.png fits several references: 1_00_10s\.png, 1_00_30s\.png",
        ),
        ({"a.png": ["a_1.png", "a_2.png", "x.png"]}, r"after no reference: x\.png"),
        ({"a.png": ["a_1.png", "a_2.png"], "b.png": []}, r"without a dark capture: b\.png"),
    ],
)
def test_unclear_names_are_listed(tmp_path, takes, message):
    shoot(tmp_path, takes)
    with pytest.raises(L3FBenchError, match=message):
        l3fbench.ingest("night", root=tmp_path)


def test_references_of_one_name_in_both_splits_are_two_scenes(tmp_path):
    for seed, part in enumerate(("train", "test")):
        shoot(tmp_path, {"1.png": ["1_a.png", "1_b.png"]}, part=part, seed=seed)
    dataset = l3fbench.load_dataset("night", root=tmp_path)
    assert groups(dataset) == {"train-1_a": "train-1", "train-1_b": "train-1", "1_a": "1", "1_b": "1"}


def test_takes_stay_on_one_side(night, tmp_path):
    assert names_in_test(night) == {"c_take1", "c_take2"}
    l3fbench.exclude("night", "a_take2", reason="wind", root=tmp_path)
    moved = l3fbench.split("night", "test", "a_take1", reason="more tests", root=tmp_path)
    assert moved.scene("a_take2").split == "test"
    l3fbench.split("night", "train", "c", reason="fewer tests", root=tmp_path)
    shoot(tmp_path, {f"{name}.png": [f"{name}_take0.png"] for name in "abc"})
    assert names_in_test(l3fbench.ingest("night", root=tmp_path)[0]) == {"a_take0", "a_take1"}


def test_a_take_added_to_a_scenes_folder_is_taken_in(tmp_path):
    shoot(tmp_path, {"a.png": ["a/1.png", "a/2.png"]})
    l3fbench.load_dataset("night", root=tmp_path)
    store(tmp_path / "datasets/night/low/a/3.png", photographed((3, 3)) // 8)
    assert list(groups(l3fbench.load_dataset("night", root=tmp_path))) == ["a_1", "a_2", "a_3"]


def test_an_exchange_between_takes_survives_ingest(night, tmp_path):
    dark = night.path(night.scene("b_take1").dark)
    exchanged = l3fbench.pair("night", "a_take1", dark=dark, reason="misnamed", root=tmp_path)
    assert l3fbench.ingest("night", root=tmp_path)[0].manifest.scenes == exchanged.manifest.scenes


def test_takes_are_no_duplicates_unless_they_straddle_the_split(night, tmp_path):
    audit = l3fbench.audit("night", root=tmp_path)
    assert not {"duplicate", "pairing"} & set(audit.findings.check)
    assert list(audit.statistics.take_of) == list("aabbcc")
    first, *others = night.manifest.scenes
    edited = night.manifest.model_copy(
        update={"scenes": (first.model_copy(update={"split": "test"}), *others)}
    )
    write_record(night.folder / "manifest.json", edited)
    with pytest.raises(L3FBenchError, match="copy of the training scene 'a_take2'"):
        l3fbench.run(methods=["gain"], datasets=["night"], report=False, root=tmp_path)


def test_takes_are_held_out_together(night, tmp_path):
    (tmp_path / "baselines").mkdir()
    (tmp_path / "baselines/mine.py").write_text(TINY_NETWORK)
    card = l3fbench.train("mine", "night", steps=1, settings={"validation_share": 0.2}, root=tmp_path).card
    held_out = [seen.scene for seen in card.scenes if seen.held_out]
    assert held_out in (["a_take1", "a_take2"], ["b_take1", "b_take2"])


def test_a_run_counts_takes_as_one_scene(night, cli):
    finished = cli("run", "--methods", "gain", "--metrics", "psnr", "--jobs", "1", "--no-report")
    assert "means over 1 test scene" in finished.output


def test_statistics_average_the_takes_first(tmp_path):
    take_of = {f"a{take}": "a" for take in range(6)} | {"z1": "z", "z2": "z"}
    excluded = dict.fromkeys(["a5", "z1", "z2"], "blurred")
    folder = Folder(tmp_path).dataset(
        "night", [*list(take_of)[:5], "b", "c"], take_of=take_of, excluded=excluded
    )
    folder.method("gain", psnr=[10, 11, 12, 13, 14, 20, 31], per_view=np.eye(2))
    folder.method("new", psnr=[11, 12, 13, 14, 15, 24, 38], per_view=np.eye(2)).save()
    gain = l3fbench.summarise(tmp_path).iloc[0]
    interval = stats.ttest_1samp([12, 20, 31], 0).confidence_interval()
    assert (gain["mean"], gain.low, gain.high, gain.scenes) == pytest.approx((21, *interval, 3))
    l3fbench.report(tmp_path, figures=False)
    tables = {path.stem.split("_")[0]: path.read_text() for path in tmp_path.glob("tables/*.md")}
    assert "over 3 test scenes" in tables["results"] and "21.00" in tables["results"]
    assert "1 scene and 1 take of night excluded" in tables["results"]
    assert "+4.00" in tables["paired"] and "Too few scenes" in tables["paired"]
    assert "3 test scenes (7 takes" in tables["paired"]


@pytest.mark.parametrize(
    ("name", "capitals", "words"),
    [
        ("Park10_0.1s-GT", False, ("park", "10", "0.1s", "gt")),
        ("cafe\N{COMBINING ACUTE ACCENT}2", False, ("café", "2")),
        ("trainData_LFTest", False, ("traindata", "lftest")),
        ("trainData_LFTest", True, ("train", "data", "lf", "test")),
    ],
)
def test_the_words_of_a_name(name, capitals, words):
    assert words_of(name, capitals=capitals) == words
