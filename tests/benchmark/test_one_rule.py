"""`run`, `restore` and `train` agree on which weights are meant, and on whether they are stale."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import l3fbench
from l3fbench.errors import UsageError
from l3fbench.methods.registry import BUILT_IN
from tests.training.workspaces import SMALL_L3FNET, add_network, edit_scene, make_dataset

OPTIONS = {"metrics": "psnr", "jobs": 1, "report": False}


@pytest.fixture
def dataset(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "l3fbench")
    monkeypatch.chdir(tmp_path)
    add_network(tmp_path)
    return make_dataset(tmp_path, train=3)


def with_recipes(monkeypatch, **changes):
    method = BUILT_IN["l3fnet"]
    quick = method.network.recipes["quick"].with_changes(steps=1, patch=12, **changes)
    monkeypatch.setitem(
        BUILT_IN, "l3fnet", replace(method, network=replace(method.network, recipes={"quick": quick}))
    )


def test_long_weights_of_a_changed_recipe_are_marked_as_run_says(dataset, monkeypatch, caplog):
    with_recipes(monkeypatch)
    l3fbench.run(methods="l3fnet", settings=SMALL_L3FNET, steps=2, **OPTIONS)
    assert "outdated" not in l3fbench.summarise().marks[0]
    with_recipes(monkeypatch, learning_rate=0.01)
    l3fbench.run(methods="l3fnet", settings=SMALL_L3FNET, **OPTIONS)
    assert "the recipe has changed since, and marking its row" in caplog.text
    assert "outdated weights" in l3fbench.summarise().marks[0]


@pytest.mark.parametrize("steps", [2, 20], ids=["quick", "long"])
def test_renaming_a_training_scene_changes_nothing(dataset, caplog, steps):
    l3fbench.run(methods="mine", steps=steps, **OPTIONS)
    (weights,) = Path().rglob("*.safetensors")
    written, marks = weights.stat().st_mtime_ns, l3fbench.summarise().marks[0]
    (dataset.folder / "train0-dark.npy").rename(dataset.folder / "z.npy")
    edit_scene(
        dataset, "scene0", name="z", dark=dataset.scene("scene0").dark.model_copy(update={"path": "z.npy"})
    )
    l3fbench.run(methods="mine", steps=steps, **OPTIONS)
    assert "marking" not in caplog.text and l3fbench.summarise().marks[0] == marks
    assert weights.stat().st_mtime_ns == written


def test_of_tied_seeds_run_and_restore_take_the_lowest(dataset, caplog):
    weights = {seed: l3fbench.train("mine", "tiny", seed=seed).weights for seed in (2, 1)}
    assert list(l3fbench.run(methods="mine", **OPTIONS).seed) == [1]
    l3fbench.restore(dataset.field(dataset.scene("scene3"), "dark"), method="mine", dataset="tiny")
    assert f"Using {weights[1]}" in caplog.text


def test_steps_that_are_given_twice_are_refused_by_run_and_train(dataset):
    twice = {"steps": 2, "settings": {"steps": 3}}
    with pytest.raises(UsageError, match="given twice"):
        l3fbench.run(methods="mine", **twice, **OPTIONS)
    with pytest.raises(UsageError, match="given twice"):
        l3fbench.train("mine", "tiny", **twice)


def test_an_edit_to_any_file_of_the_package_renews_the_signatures(dataset, tmp_path):
    copy = shutil.copytree(
        Path(l3fbench.__file__).parent, tmp_path / "l3fbench", ignore=shutil.ignore_patterns("*.pyc")
    )
    script = "import l3fbench; from l3fbench.curation.signatures import stored_thumbnail as t; "
    script += "d = l3fbench.load_dataset('tiny'); t(d, d.scenes()[0])"
    counts = []
    for edit in ("", "", "# An edit.\n"):
        with (copy / "geometry" / "similarity.py").open("a") as file:
            file.write(edit)
        subprocess.run([sys.executable, "-c", script], check=True)
        counts.append(len(list(tmp_path.glob(".l3fbench-cache/*/*"))))
    assert 0 < counts[0] == counts[1] < counts[2]
