"""Nothing is scored on what it has seen, unless the user accepts that and the tables say so."""

import json
import shutil

import cv2
import numpy as np
import pytest
import safetensors.numpy
import skimage.data

import l3fbench
from l3fbench.curation.leakage import split_overlaps
from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import to_uint8
from tests.benchmark.running import NETWORK, add_method
from tests.curation.specimens import offered
from tests.training.workspaces import plane_scene

FORMS = {
    "re-encoded": lambda image: cv2.imdecode(cv2.imencode(".jpg", image)[1], cv2.IMREAD_COLOR),
    "cropped": lambda image: image[8:-4, 14:-6],
    "half": lambda image: image[:, 80:],
    "mirrored": lambda image: image[:, ::-1],
    "turned": np.rot90,
    "all at once": lambda image: cv2.resize(np.rot90(image[10:, :-20][::-1]), None, fx=0.8, fy=0.8),
    "stretched crop": lambda image: cv2.resize(image[10:, 20:], (144, 128)),
}


def photograph(name):
    return cv2.resize(getattr(skimage.data, name)()[..., :3], (192, 128), interpolation=cv2.INTER_AREA)


def write_pair(root, split, name, image, dataset="night"):
    for folder, views in (("gt", image), ("low", image // 8)):
        l3fbench.write(root / "datasets" / dataset / split / folder / f"{name}.png", views[None, None])


@pytest.fixture
def night(tmp_path):
    write_pair(tmp_path, "train", "cat", photograph("chelsea"))
    write_pair(tmp_path, "test", "pilot", photograph("astronaut"))
    add_method(tmp_path, "net", NETWORK.replace("steps=40", "steps=1"))
    return tmp_path


def run(root, methods=("gain",), **options):
    options = {"datasets": ["night"], "metrics": ["psnr"], "jobs": 1, "report": False} | options
    return l3fbench.run(methods=methods, root=root, **options)


def score_tables(root):
    folder = l3fbench.report(figures=False, notes="full", root=root) / "tables"
    return [
        file.read_text() for kind in ("results", "metrics", "scenes") for file in folder.glob(f"{kind}_*")
    ]


@pytest.mark.parametrize("form", FORMS)
def test_a_copy_in_the_training_split_stops_the_run(night, form):
    write_pair(night, "train", "copy", FORMS[form](photograph("astronaut")))
    with pytest.raises(L3FBenchError, match="pilot: This test scene is a copy of the training scene 'copy'"):
        run(night)


@pytest.mark.parametrize("form", ["re-encoded", "all at once"])
def test_weights_that_saw_a_copy_stay_refused_once_it_is_excluded_and_deleted(night, form):
    write_pair(night, "train", "copy", FORMS[form](photograph("astronaut")))
    l3fbench.train("net", "night", steps=3, root=night)
    l3fbench.exclude("night", "copy", reason="a copy", root=night)
    for file in night.glob("datasets/night/train/*/copy.png"):
        file.unlink()
    l3fbench.cache(clear=True, root=night)
    with pytest.raises(L3FBenchError, match="'copy' of night shows the same as 'pilot'"):
        run(night, ["net"])
    assert not (night / "reports").exists()


def test_weights_of_format_1_are_compared_through_the_files_that_they_name(night):
    write_pair(night, "train", "copy", FORMS["mirrored"](photograph("astronaut")))
    weights = l3fbench.train("net", "night", steps=3, root=night).weights
    with safetensors.safe_open(weights, "numpy") as file:
        description = json.loads(file.metadata()["l3fbench"])
    del description["card"]["thumbnails"]
    description["card"]["format_version"] = 1
    safetensors.numpy.save_file(
        safetensors.numpy.load_file(weights), weights, {"l3fbench": json.dumps(description)}
    )
    l3fbench.exclude("night", "copy", reason="a copy", root=night)
    with pytest.raises(L3FBenchError, match="'copy' of night shows the same as 'pilot'"):
        run(night, ["net"], weights={"net": weights})


def test_given_weights_are_refused_on_their_training_scene_saved_again_until_that_is_confirmed(night, cli):
    weights = l3fbench.train("net", "night", root=night).weights
    write_pair(night, "test", "pet", FORMS["re-encoded"](photograph("chelsea")), dataset="other")
    options = {"methods": ["net"], "datasets": ["other"], "weights": {"net": weights}}
    with pytest.raises(L3FBenchError, match="'cat' of night shows the same as 'pet'") as refusal:
        run(night, **options)
    assert cli(*offered(str(refusal.value))[-1]).status == 0
    run(night, **options)
    tables = score_tables(night)
    assert len(tables) == 9
    assert all(
        "also occur in the training data of net: pet (the public split has it)" in each for each in tables
    )


def test_weights_are_refused_on_an_aligned_export_of_their_training_scene(tiny):
    add_method(tiny, "net", NETWORK)
    weights = l3fbench.train("net", "synthetic-20", steps=1, root=tiny).weights
    l3fbench.align("synthetic-20", export="aligned", root=tiny)
    l3fbench.split("aligned", "test", "train-01", reason="a trial", root=tiny)
    with pytest.raises(L3FBenchError, match="'train-01' of synthetic-20 shows the same as 'train-01'"):
        run(tiny, ["net"], datasets=["aligned"], weights={"net": weights})


def test_fine_tuned_weights_are_refused_on_what_the_first_weights_saw(night):
    first = l3fbench.train("net", "night", root=night).weights
    write_pair(night, "train", "cup", photograph("coffee"), dataset="other")
    write_pair(night, "test", "pet", FORMS["mirrored"](photograph("chelsea")), dataset="other")
    tuned = l3fbench.train("net", "other", init=first, root=night).weights
    shutil.rmtree(night / "datasets" / "night")
    with pytest.raises(L3FBenchError, match="'cat' of night shows the same as 'pet'"):
        run(night, ["net"], datasets=["other"], weights={"net": tuned})


def test_a_scene_that_only_has_a_training_scenes_name_is_scored(night, tmp_path_factory):
    weights = l3fbench.train("net", "night", root=night).weights
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    add_method(elsewhere, "net", NETWORK)
    write_pair(elsewhere, "test", "cat", photograph("coffee"))
    assert (run(elsewhere, ["net"], weights={"net": weights}).status == "ok").all()


@pytest.mark.parametrize("form", [lambda image: image, FORMS["cropped"]], ids=["same file", "cropped"])
def test_a_confirmed_copy_is_trained_on_and_named_in_every_table_until_it_changes(night, form):
    write_pair(night, "train", "copy", form(photograph("astronaut")))
    l3fbench.confirm("night", "pilot", reason="as published", root=night)
    assert (run(night, ["gain", "net"]).status == "ok").all()
    assert all(
        "also occur in its training split: pilot (as published)" in each for each in score_tables(night)
    )
    assert l3fbench.summarise(root=night).marks.str.contains("test scene in training").all()
    assert l3fbench.audit("night", root=night).passed
    write_pair(night, "train", "copy", FORMS["mirrored"](photograph("astronaut")))
    l3fbench.ingest("night", root=night)
    with pytest.raises(L3FBenchError, match="is a copy"):
        run(night)


def test_a_shared_object_is_scored_and_named_in_every_table(night):
    assert (run(night).status == "ok").all() and not any("objects" in each for each in score_tables(night))
    poster = photograph("coffee")
    poster[20:110, 50:150] = photograph("astronaut")[:90, 30:130]
    write_pair(night, "train", "poster", poster)
    assert (run(night).status == "ok").all()
    assert all("share objects with its training split: pilot" in each for each in score_tables(night))


def test_a_copy_is_found_among_many_training_scenes(night):
    for number in range(16):
        write_pair(night, "train", f"plane{number}", to_uint8(plane_scene(number, (1, 1), 96)[0, 0]))
    write_pair(night, "train", "copy", FORMS["all at once"](photograph("astronaut")))
    with pytest.raises(L3FBenchError, match="copy of the training scene 'copy'") as refusal:
        run(night)
    assert "plane" not in str(refusal.value)


def test_the_real_pairs_raise_no_alarm(shared_data, tmp_path):
    pairs = shared_data / "lrt-pairs"
    (dataset,) = l3fbench.ingest(
        name="lrt", dark=pairs / "Input", reference=pairs / "Normal", test=["toy1", "toy2"], root=tmp_path
    )
    assert split_overlaps(dataset) == []


@pytest.mark.parametrize("corner", [(20, 300), (150, 40), (200, 480), (300, 150)])
def test_a_small_exact_crop_is_a_leak(tmp_path, corner):
    whole = skimage.data.coffee()
    write_pair(tmp_path, "train", "whole", whole)
    write_pair(tmp_path, "test", "crop", whole[corner[0] :, corner[1] :][:96, :96])
    write_pair(tmp_path, "test", "other", skimage.data.astronaut()[corner[0] :, 100:][:96, :96])
    (dataset,) = l3fbench.ingest("night", layout="single", root=tmp_path)
    assert [(each.test, each.is_leak) for each in split_overlaps(dataset)] == [("crop", True)]


def test_another_view_of_a_training_light_field_is_a_leak(tmp_path):
    left, right = (
        cv2.resize(each, (370, 250), interpolation=cv2.INTER_AREA)
        for each in skimage.data.stereo_motorcycle()[:2]
    )
    write_pair(tmp_path, "train", "left", left)
    write_pair(tmp_path, "test", "right", right)
    with pytest.raises(L3FBenchError, match="copy of the training scene 'left'"):
        run(tmp_path)
