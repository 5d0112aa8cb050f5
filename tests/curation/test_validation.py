import subprocess
import sys

import cv2
import numpy as np
import pytest

import l3fbench
from l3fbench.curation import validation
from l3fbench.curation.validation import validate
from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError
from l3fbench.geometry.rigid import Rigid
from tests.curation.specimens import dim, lit, offered, reloaded, scene, write_dataset


def refusal(dataset, split=None):
    with pytest.raises(L3FBenchError) as error:
        validate(dataset, split)
    return str(error.value)


def test_shifted_pairs_pass_at_the_darkest_level(tmp_path, caplog):
    motions = {"a": Rigid(10, -10), "b": Rigid(-7.5, 3.5, 0.5)}
    pairs = {name: (dim(lit(seed), motion=motions[name]), lit(seed)) for seed, name in enumerate(motions)}
    validate(write_dataset(tmp_path, pairs))
    assert not caplog.text


def test_a_cycle_of_wrong_pairs_is_named_and_fixed_by_the_offered_commands(cli, tmp_path):
    names = ["it's $HOME", "-b", "c, d"]
    dataset = write_dataset(tmp_path, {name: (dim(lit((i + 1) % 3)), lit(i)) for i, name in enumerate(names)})
    message = refusal(dataset)
    assert "it's $HOME: The dark capture dark 0.jpg matches the reference of '-b'" in message
    for arguments in offered(message):
        assert cli(*arguments).status == 0
    validate(reloaded(dataset))
    assert [each.dark.path for each in reloaded(dataset).scenes()] == [
        "dark 2.jpg",
        "dark 0.jpg",
        "dark 1.jpg",
    ]


def test_a_dark_capture_whose_partner_is_absent_stops_only_its_split(tmp_path):
    dataset = write_dataset(tmp_path, {"a": (dim(lit(0)), lit(0)), "b": (dim(lit(2)), lit(1))}, train=["a"])
    assert "b: The dark capture dark 1.jpg cannot be shown to match" in refusal(dataset, "test")
    validate(dataset, "train")


def test_two_shots_from_one_tripod_are_told_apart(tmp_path):
    first, second = lit(0), lit(0).copy()
    second[..., 16:44, 30:62, :] = lit(1)[..., 16:44, 30:62, :]
    dataset = write_dataset(tmp_path, {"a": (dim(second), first), "b": (dim(first), second)})
    assert "a: The dark capture dark 0.jpg matches the reference of 'b'" in refusal(dataset)


def test_a_repeated_dark_capture_is_excluded_and_the_valid_pair_left(tmp_path):
    dataset = write_dataset(tmp_path, {"a": (dim(lit(0)), lit(0)), "b": (dim(lit(0)), lit(1))})
    assert [(words[0], words[2]) for words in offered(refusal(dataset))] == [("exclude", "b")]


def test_a_confirmation_holds_only_for_the_files_it_was_given_for(cli, tmp_path):
    dataset = write_dataset(tmp_path, {"a": (dim(lit(0) * 0), lit(0))})
    assert cli(*offered(refusal(dataset))[-1]).status == 0
    confirmed = reloaded(dataset)
    validate(confirmed)
    replaced = write_dataset(tmp_path, {"a": (dim(lit(1)), lit(0))})
    manifest = replaced.manifest.model_copy(update={"changes": confirmed.manifest.changes})
    assert "cannot be shown" in refusal(Dataset(replaced.folder, manifest, replaced.cache))


def test_two_blank_captures_agree(tmp_path):
    grey = np.full((3, 3, 32, 32, 3), 0.5, np.float32)
    validate(write_dataset(tmp_path, {"a": (dim(grey), grey)}))
    assert "cannot be shown" in refusal(
        write_dataset(tmp_path, {"a": (dim(lit(0)), np.ones_like(lit(0)) / 2)})
    )


def on_a_real_sensor(views):
    """A tenth of the light, with noise that every view shares beside each view's own."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.004, views.shape[2:4])[..., None] + rng.normal(0, 0.003, views.shape)
    return (views / 10 + noise).astype(np.float32)


def test_a_plain_wall_is_scored_with_a_note_but_is_no_partner_for_a_scene(tmp_path):
    wall = (0.45 + 0.04 * (lit(0) - lit(0).mean())).astype(np.float32)
    dataset = write_dataset(tmp_path, {"wall": (on_a_real_sensor(wall), wall)})
    validate(dataset)
    (note,) = validation.validation_findings(dataset, dataset.scenes(), [])[0]
    assert (note.check, note.severity) == ("pairing", "note")
    for dark, reference in ((wall, lit(1)), (lit(1), wall)):
        assert "lacks" in refusal(write_dataset(tmp_path, {"a": (on_a_real_sensor(dark), reference)}))
    assert "brighter" in refusal(write_dataset(tmp_path, {"a": (9 * on_a_real_sensor(wall), wall / 2)}))


def test_exchanged_roles_are_refused(tmp_path):
    assert "brighter than its reference" in refusal(write_dataset(tmp_path, {"a": (lit(0), dim(lit(0), 20))}))


@pytest.mark.parametrize("odd", ["dark capture", "reference"])
def test_one_transposed_capture_is_named(tmp_path, odd):
    pair = [dim(lit(0), 50), lit(0)]
    pair[odd == "reference"] = pair[odd == "reference"].swapaxes(0, 1)
    assert f"Only the {odd} has transposed view axes" in refusal(write_dataset(tmp_path, {"a": pair}))


def test_axes_that_are_wrong_in_both_captures_get_a_warning_each_time(tmp_path, caplog):
    views = lit(0).swapaxes(0, 1)
    dataset = write_dataset(tmp_path, {"a": (dim(views), views)})
    validate(dataset)
    validate(dataset)
    assert caplog.text.count("--transpose") == 2


def resized(views):
    return np.array(
        [[cv2.resize(view, (144, 96), interpolation=cv2.INTER_CUBIC) for view in row] for row in views]
    )


@pytest.mark.parametrize(
    "copied",
    [lambda views: views, lambda views: views**0.8 * 0.9, lambda views: views[1:4, 1:4], resized],
    ids=["same", "toned", "fewer views", "resized"],
)
def test_a_test_scene_that_copies_a_training_scene_is_refused(cli, tmp_path, copied):
    views = scene(0, size=(128, 192)).views
    copy = copied(views)
    dataset = write_dataset(tmp_path, {"a": (views / 9, views), "b": (copy / 9, copy)}, train=["a"])
    message = refusal(dataset, "test")
    assert "b: This test scene is a copy of the training scene 'a'" in message
    assert cli(*offered(message)[0]).status == 0
    validate(reloaded(dataset), "test")


def test_copies_are_found_without_references(tmp_path):
    dataset = write_dataset(tmp_path, {"a": (dim(lit(0)), None), "b": (dim(lit(0)) * 2, None)}, train=["a"])
    assert "is a copy" in refusal(dataset)


def without_files(dataset, name):
    for source in (dataset.scene(name).dark, dataset.scene(name).reference):
        dataset.path(source).unlink()
    return dataset


def test_each_split_is_checked_without_the_others_files(tmp_path):
    pairs = {"a": (dim(lit(0)), lit(0)), "b": (dim(lit(1)), lit(1))}
    validate(without_files(write_dataset(tmp_path, pairs, train=["a"]), "b"), "train")
    validate(without_files(write_dataset(tmp_path, pairs, train=["a"]), "a"), "test")
    copies = write_dataset(tmp_path, {"a": pairs["a"], "b": pairs["a"]}, train=["a"])
    assert "is a copy" in refusal(without_files(copies, "b"), "train")


def test_a_repeat_compares_nothing_but_notices_a_changed_file(tmp_path, monkeypatch):
    dataset = write_dataset(tmp_path, {"a": (dim(lit(0)), lit(0))})
    validate(dataset)
    monkeypatch.delattr(validation, "validation_findings")
    validate(dataset)
    dataset.path(dataset.scene("a").dark).write_bytes(b"other")
    assert "has changed" in refusal(dataset)


def test_validation_imports_nothing_heavy():
    heavy = "{'torch', 'pandas', 'matplotlib', 'scipy'}"
    code = f"import sys, l3fbench.curation.validation; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("wrong", ["train", "test"])
def test_no_method_reads_several_views_that_are_out_of_order(tmp_path, wrong):
    fields = {split: lit(seed).swapaxes(0, split == wrong) for seed, split in enumerate(("train", "test"))}
    write_dataset(
        tmp_path, {name: (dim(views, 20), views) for name, views in fields.items()}, train=["train"]
    )
    options = {"metrics": ["psnr"], "steps": 1, "jobs": 1, "report": False, "root": tmp_path}
    scores = l3fbench.run(methods=["he", "l3fnet", "lfbm5d"], datasets=["night"], **options)
    assert list(scores.method[scores.status == "ok"]) == ["he"]
    assert scores.status[scores.method != "he"].str.contains("view axes").all()
    if wrong == "train":
        with pytest.raises(L3FBenchError, match=r"(?s)several views.*--transpose"):
            l3fbench.train("l3fnet", "night", steps=1, root=tmp_path)
