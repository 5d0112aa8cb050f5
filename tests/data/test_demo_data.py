import numpy as np
import pytest

from l3fbench.api.curation import audit, exclude
from l3fbench.api.synth import synth
from l3fbench.data import generate
from l3fbench.data.index import dataset_names
from l3fbench.errors import L3FBenchError
from l3fbench.storage.workspace import Workspace


def write(root, **options):
    tiny = {"size": (24, 32), "grid": (3, 3), "train_scenes": 1, "test_scenes": 2}
    return generate.write_demo_datasets(Workspace.at(root), **(tiny | options))


def test_three_marked_levels_in_l3fs_tree(tmp_path):
    datasets = write(tmp_path)
    assert dataset_names(Workspace.at(tmp_path)) == ["synthetic-20", "synthetic-50", "synthetic-100"]
    for level, dataset in zip((20, 50, 100), datasets, strict=True):
        manifest, scene = dataset.manifest, dataset.scene("test-02")
        assert (manifest.synthetic, manifest.demo, manifest.exposure) == (True, True, level)
        assert [each.name for each in dataset.scenes()] == ["train-01", "test-01", "test-02"]
        assert (
            dataset.path(scene.dark)
            == tmp_path / f"datasets/synthetic-dataset/jpeg/test/1_{level}/test-02.jpg"
        )
        assert dataset.field(scene, "dark").shape == (3, 3, 24, 32, 3)
        assert dataset.disparity(scene).shape == (24, 32)
        assert 0 < abs(scene.planted.tx) < 1


def test_a_repeat_generates_nothing_and_keeps_decisions(tmp_path, monkeypatch):
    write(tmp_path)
    exclude("synthetic-50", "test-01", reason="a trial", root=tmp_path)
    monkeypatch.delattr(generate, "generate_scene")
    assert write(tmp_path)[1].scene("test-01").excluded == "a trial"


def test_a_lost_file_is_generated_afresh(tmp_path):
    first = write(tmp_path)[0]
    first.path(first.scene("test-01").dark).unlink()
    again = write(tmp_path)[0]
    assert again.manifest == first.manifest
    assert again.verified_path(again.scene("test-01").dark).exists()


@pytest.mark.parametrize("lost", ["nothing", "*/manifest.json", "*/recipe.json"])
def test_data_of_other_settings_is_not_overwritten(tmp_path, lost):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("[!.]*") if path.is_file()}

    write(tmp_path)
    for path in (tmp_path / "datasets").glob(lost):
        path.unlink()
    before = files()
    with pytest.raises(L3FBenchError, match="--root"):
        write(tmp_path, seed=1)
    assert files() == before


@pytest.mark.parametrize("folder", ["synthetic-50", "synthetic-dataset"])
def test_a_users_folder_of_the_same_name_is_left_alone(tmp_path, folder):
    own = tmp_path / "datasets" / folder / "mine.png"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    with pytest.raises(L3FBenchError, match="not made by the demo"):
        write(tmp_path)
    assert [path for path in tmp_path.rglob("[!.]*") if path.is_file()] == [own]


def test_the_darkest_level_passes_the_audit(tmp_path):
    write(tmp_path, size=(48, 64), grid=(5, 5), train_scenes=2)
    assert audit("synthetic-100", root=tmp_path).findings.empty


@pytest.mark.parametrize("name", ["synthetic-50", "synthetic-dataset"])
def test_a_users_own_synthetic_dataset_is_left_alone(tmp_path, name):
    np.save(tmp_path / "mine.npy", np.full((3, 3, 16, 16, 3), 0.5, np.float32))
    synth(tmp_path / "mine.npy", name=name, root=tmp_path)
    with pytest.raises(L3FBenchError, match="not made by the demo"):
        write(tmp_path)
