"""What a release stored opens whole. Each numbered folder is a workspace of that format: never rewrite it.

No weights are tracked. A folder keeps the header of its weights file, which `plant_weights` completes, and
in `planted-scores.csv` what that release scored with the completed file.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import l3fbench


def plant_weights(header_path):
    """Written byte by byte, so that today's way of saving plays no part. RandomState's stream is frozen."""
    header = header_path.read_bytes()
    size = max(
        entry["data_offsets"][1] for name, entry in json.loads(header).items() if name != "__metadata__"
    )
    planted = np.random.RandomState(0).normal(0, 0.1, size // 4).astype("<f4")
    path = header_path.with_suffix(".safetensors")
    path.write_bytes(len(header).to_bytes(8, "little") + header + planted.tobytes())


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    workspace = shutil.copytree(request.param, tmp_path / request.param.name)
    for header_path in workspace.glob("baselines/*/*/*.header"):
        plant_weights(header_path)
    return workspace


def values(scores):
    return scores.set_index(["method", "scene", "metric"]).value.to_dict()


def test_a_manifest_keeps_its_scenes_and_decisions(stored):
    dataset = l3fbench.load_dataset("sample", root=stored)
    assert [scene.name for scene in dataset.scenes("test")] == ["b", "c"]
    later = ["held back"] * (stored.name != "1")
    assert [change.reason for change in dataset.manifest.changes] == ["out of focus", *later]
    assert dataset.scene("d").split == ("val" if later else "test")
    assert dataset.manifest.synthetic and dataset.scene("c").planted.tx == pytest.approx(0.267, abs=1e-3)
    assert dataset.field(dataset.scene("a"), "dark", (3, 3)).shape == (3, 3, 36, 40, 3)


def test_the_experiment_and_its_weights_give_the_stored_scores(stored):
    (weights,) = stored.glob("baselines/*/*/*.safetensors")
    options = {"jobs": 1, "report": False, "out": stored / "again", "root": stored}
    scores = l3fbench.run(stored / "tones.toml", weights={"small": weights}, **options)
    assert values(scores) == pytest.approx(values(pd.read_csv(stored / "planted-scores.csv")), abs=1e-4)


def rescore_without_training(stored):
    before = {path: path.read_bytes() for path in stored.glob("baselines/*/*/*.safetensors")}
    scores = l3fbench.run(stored / "tones.toml", jobs=1, report=False, out=stored / "again", root=stored)
    assert {path: path.read_bytes() for path in stored.glob("baselines/*/*/*.safetensors")} == before
    assert values(scores) == pytest.approx(values(pd.read_csv(stored / "planted-scores.csv")), abs=1e-4)


def test_run_finds_and_reuses_the_stored_weights(stored):
    rescore_without_training(stored)


def test_weights_from_before_a_recipe_field_existed_are_reused(stored):
    (header_path,) = stored.glob("baselines/*/*/*.header")
    header = json.loads(header_path.read_bytes())
    description = json.loads(header["__metadata__"]["l3fbench"])
    del description["card"]["recipe"]["weight_penalty"]
    header["__metadata__"]["l3fbench"] = json.dumps(description)
    header_path.write_text(json.dumps(header))
    plant_weights(header_path)
    rescore_without_training(stored)


def test_results_are_reported_with_their_choices_marks_and_images(stored):
    folder = l3fbench.report(stored / "reports" / "tones", root=stored)
    table = (folder / "tables" / "results_3x3.csv").read_text(encoding="utf-8")
    assert all(text in table for text in ("Linear gain", "Small L3Fnet", "short training", "synthetic"))
    assert (folder / "figures" / "comparison_sample_3x3_b.png").exists()


def test_a_new_run_adds_to_stored_results(stored):
    folder = stored / "reports" / "tones"
    before = values(pd.read_csv(folder / "scores.csv"))
    added = l3fbench.run(methods=["he"], metrics=["psnr"], jobs=1, report=False, out=folder, root=stored)
    assert values(pd.read_csv(folder / "scores.csv")) == pytest.approx(before | values(added))


def test_a_stored_row_of_a_users_method_is_restored_afresh(stored):
    folder = stored / "reports" / "mine"
    options = {"methods": ["mine"], "jobs": 1, "report": False, "out": folder, "root": stored}
    before = values(pd.read_csv(folder / "scores.csv"))
    added = values(l3fbench.run(metrics=["mse"], **options))
    # Before format 3 such rows may be wrong, so none of their scores stays beside the new ones.
    kept = before if stored.name >= "3" else {}
    assert values(pd.read_csv(folder / "scores.csv")) == pytest.approx(kept | added)
    assert values(l3fbench.run(metrics=["psnr"], **options)) == pytest.approx(before)


def test_a_stored_row_and_a_new_one_of_the_same_method_are_one_row(stored):
    folder, method = "tones", "gain"
    old, new = stored / "reports" / folder, stored / "new"
    options = {"methods": [method], "metrics": ["mse"], "jobs": 1, "report": False, "root": stored}
    before = values(pd.read_csv(old / "scores.csv"))
    added = l3fbench.run(out=new, **options)
    summary = pd.read_csv(l3fbench.report(old, new, figures=False, root=stored) / "tables" / "summary.csv")
    assert set(summary.method) == {name for name, _, _ in before}
    assert {"psnr", "mse"} <= set(summary.metric[summary.method == method])
    l3fbench.run(out=old, **options)
    assert values(pd.read_csv(old / "scores.csv")) == pytest.approx(before | values(added))


def shown_rows(stored, folder):
    return set(l3fbench.summarise(stored / "reports" / folder, root=stored).method)


def test_stored_rows_stand_until_what_they_were_made_from_changes(stored):
    assert shown_rows(stored, "mine") == {"mine"} and shown_rows(stored, "tones") == {"gain", "small"}
    method = stored / "baselines" / "mine.py"
    method.write_text(method.read_text().replace("tanh", "arctan"))
    assert shown_rows(stored, "mine") == set()
    l3fbench.split("sample", "train", "b", reason="a trial", root=stored)
    assert "gain" not in shown_rows(stored, "tones")


@pytest.mark.parametrize(
    "stored", [Path(__file__).parent / name for name in "23"], indirect=True, ids=["2", "3"]
)
def test_a_stored_row_keeps_its_seeds(stored):
    means = pd.read_csv(stored / "reports" / "seeds" / "scores.csv").groupby("seed").value.mean()
    (row,) = l3fbench.summarise(stored / "reports" / "seeds", root=stored).to_dict("records")
    assert len(means) == 3
    assert (row["mean"], row["seed_std"]) == pytest.approx((means.mean(), means.std()))
