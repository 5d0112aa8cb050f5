import shutil

import pytest

from l3fbench.api.data import ingest
from l3fbench.data.index import dataset_names, open_dataset, workspace_datasets
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.storage.workspace import Workspace
from tests.data.trees import is_rightly_paired, save_l3f, save_pair, save_pairs


@pytest.fixture
def workspace(tmp_path):
    return Workspace.at(tmp_path / "work space")


def splits(dataset):
    return {scene.name: scene.split for scene in dataset.scenes()}


@pytest.mark.parametrize("place", ["L3F-dataset", "L3F/L3F-dataset", "L3F-dataset/L3F-dataset"])
@pytest.mark.parametrize("typed", ["datasets/L3F-100", "l3f-100", "{root}/datasets/L3F-100/"])
def test_a_level_of_the_download_needs_no_step_before_it(workspace, place, typed):
    save_l3f(workspace.datasets / place, levels=(20, 100))
    dataset = open_dataset(typed.format(root=workspace.root), workspace)
    assert (dataset.name, dataset.manifest.exposure, dataset.grid) == ("L3F-100", 100, (15, 15))
    assert dataset.manifest.published_as is None
    assert splits(dataset) == {
        "IMG_0000": "train",
        "IMG_0004": "train",
        "IMG_0008": "test",
        "IMG_0012": "test",
    }
    assert is_rightly_paired(dataset)
    assert dataset.folder == workspace.datasets / "L3F-100"
    assert dataset_names(workspace) == ["L3F-20", "L3F-100"]


def test_wild_has_no_references_and_takes_l3fs_geometry(workspace):
    save_l3f(workspace.datasets / "L3F/L3F-dataset", levels=(50,))
    save_pair(workspace.datasets / "L3F/L3F-wild/jpeg/night.JPG", None, 0, (15, 15), (4, 6))
    level, wild = workspace_datasets(workspace)
    assert (level.name, wild.name, wild.is_paired(), wild.grid) == ("L3F-50", "L3F-wild", False, (15, 15))
    with pytest.raises(UsageError, match="Name one: L3F-50, L3F-wild"):
        open_dataset("datasets/L3F", workspace)


def test_l3fs_shape_under_another_name_is_not_l3f(workspace):
    save_l3f(workspace.datasets / "synthetic-dataset", levels=(100,))
    assert dataset_names(workspace) == ["synthetic-100"]
    with pytest.raises(UsageError, match="Unknown dataset 'L3F-100'"):
        open_dataset("datasets/L3F-100", workspace)
    (workspace.datasets / "synthetic-dataset/recipe.json").write_text("{}")  # a demo that did not finish
    assert dataset_names(workspace) == []


def test_a_part_ingested_by_hand_does_not_hide_the_whole(workspace):
    test = save_l3f(workspace.datasets / "L3F-dataset", levels=(20,)) / "jpeg/test"
    ingest(
        name="part",
        dark=test / "1_20",
        reference=test / "1",
        layout="tiled",
        grid=(15, 15),
        root=workspace.root,
    )
    assert dataset_names(workspace) == ["L3F-20", "part"]


def test_generated_files_stay_synthetic_under_any_name(workspace):
    folder = save_pairs(workspace.datasets / "made", ["a"])
    (folder / "recipe.json").write_text("{}")
    assert ingest(folder, name="night", root=workspace.root)[0].manifest.synthetic


@pytest.mark.parametrize(
    "roles", [("low", "gt"), ("Input", "Normal"), ("LOW", "High"), ("dark", "ground_truth")]
)
def test_a_users_own_arrangement(workspace, roles):
    save_pairs(workspace.datasets / "L3F-100/Train", ["1", "2"], roles=roles)
    save_pairs(workspace.datasets / "L3F-100/test", ["1"], seed=2, roles=roles)
    save_pairs(workspace.datasets / "café set", ["a"], roles=roles)
    dataset = open_dataset("datasets/L3F-100", workspace)
    assert splits(dataset) == {"train-1": "train", "2": "train", "1": "test"}
    assert (dataset.manifest.exposure, dataset.grid) == (100, (3, 3))
    for _ in range(2):
        assert splits(open_dataset("datasets/café set", workspace)) == {"a": "test"}
    assert dataset_names(workspace) == ["L3F-100", "café set"]


def test_split_folders_inside_role_folders(workspace):
    save_pairs(workspace.datasets / "x", ["train/a", "val/b"])
    assert splits(open_dataset("x", workspace)) == {"a": "train", "b": "test"}


def test_references_under_an_unknown_name_are_not_passed_over(workspace):
    folder = save_pairs(workspace.datasets / "x", ["a"], roles=("low", "daylight"))
    with pytest.raises(L3FBenchError, match="no folder of references"):
        open_dataset("x", workspace)
    ingest(name="mine", dark=folder / "low", reference=folder / "daylight", root=workspace.root)
    assert [dataset.name for dataset in workspace_datasets(workspace)] == ["mine"]


def test_broken_neighbours_stop_only_themselves(workspace):
    save_pairs(workspace.datasets / "good", ["a"])
    (save_pairs(workspace.datasets / "cut", ["a"]) / "gt/a.png").write_bytes(b"")
    (save_pairs(workspace.datasets / "edited", ["a"]) / "manifest.json").write_text("{")
    (workspace.datasets / "notes").mkdir()
    assert open_dataset("good", workspace).name == "good"
    for name, message in (("cut", r"a\.png is empty"), ("edited", "not valid"), ("god", "mean 'good'")):
        with pytest.raises(L3FBenchError, match=message):
            open_dataset(name, workspace)
    assert not (workspace.datasets / "cut/manifest.json").exists()


def test_a_moved_workspace_keeps_its_datasets(workspace, tmp_path):
    save_l3f(workspace.datasets / "L3F-dataset", levels=(20,))
    open_dataset(save_pairs(tmp_path / "outside", ["a"]), workspace)
    before = [dataset.manifest for dataset in workspace_datasets(workspace)]
    moved = Workspace.at(shutil.move(workspace.root, tmp_path / "deeper/down"))
    assert [dataset.manifest for dataset in workspace_datasets(moved)] == before
    assert all(map(is_rightly_paired, workspace_datasets(moved)))


def test_nothing_is_written_through_a_link(workspace, tmp_path):
    originals = save_pairs(tmp_path / "originals", ["a"])
    workspace.datasets.mkdir(parents=True)
    (workspace.datasets / "x").symlink_to(originals)
    assert is_rightly_paired(open_dataset("datasets/x", workspace))
    assert sorted(entry.name for entry in originals.iterdir()) == ["gt", "low"]
    assert dataset_names(workspace) == ["x"]


def test_two_folders_cannot_share_a_name(workspace, tmp_path):
    open_dataset(save_pairs(tmp_path / "one/x", ["a"]), workspace)
    with pytest.raises(L3FBenchError, match="another dataset named x"):
        open_dataset(save_pairs(tmp_path / "two/x", ["a"], seed=1), workspace)
    shutil.copytree(workspace.datasets / "x", workspace.datasets / "y")
    with pytest.raises(L3FBenchError, match="both named x"):
        open_dataset("datasets/y", workspace)


def test_a_split_downloaded_later_is_taken_in(workspace):
    save_l3f(workspace.datasets / "L3F-dataset", splits=["test"], levels=(20,))
    assert not open_dataset("L3F-20", workspace).scenes("train")
    save_l3f(workspace.datasets / "L3F-dataset", splits=["train"], levels=(20,))
    dataset = open_dataset("L3F-20", workspace)
    assert [(change.reason, change.scenes) for change in dataset.manifest.changes] == [
        ("files added", ("IMG_0000", "IMG_0004"))
    ]
    assert len(dataset.scenes("train")) == 2


def test_other_differences_are_reported_and_the_manifest_stands(workspace, caplog):
    folder = save_pairs(workspace.datasets / "x", ["a", "b"])
    frozen = open_dataset("x", workspace).manifest
    save_pair(folder / "low/stray.png", None, 5)
    assert open_dataset("x", workspace).manifest == frozen
    assert "stray.png" in caplog.text

    save_pair(None, folder / "gt/stray.png", 5)
    save_pair(folder / "low/a.png", None, 6)
    dataset = open_dataset("x", workspace)
    assert dataset.manifest == frozen
    with pytest.raises(L3FBenchError, match=r"a\.png has changed.*l3fbench ingest x"):
        dataset.field(dataset.scene("a"), "dark")

    (folder / "gt/b.png").unlink()
    assert open_dataset("x", workspace).manifest == frozen
    assert f"missing: {folder / 'gt/b.png'}" in caplog.text
