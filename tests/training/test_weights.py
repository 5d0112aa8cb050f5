import logging
import subprocess
import sys

import pytest

from l3fbench.data.dataset import Dataset
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.methods.registry import find_method
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import read_card
from l3fbench.training.seen import weights_overlaps
from l3fbench.training.weights import train_weights
from tests.training.workspaces import (
    SMALL_L3FNET,
    TINY_NETWORK,
    add_network,
    edit_scene,
    make_dataset,
    make_plan,
    trained_weights,
)


@pytest.fixture
def dataset(tmp_path, caplog):
    caplog.set_level(logging.INFO, "l3fbench")
    add_network(tmp_path)
    return make_dataset(tmp_path, train=3)


def request(function, *datasets, method="mine", views=(3, 3), **options):
    workspace = Workspace.at(datasets[0].folder.parents[1])
    return function(find_method(method, workspace), datasets, workspace, views, **options)


def ensure(*datasets, **options):
    return request(trained_weights, *datasets, **options)


def test_weights_are_trained_once_and_say_how(dataset, tmp_path):
    path = ensure(dataset)
    written = path.stat().st_mtime_ns
    assert path == tmp_path / "baselines/mine/tiny/quick-3x3.safetensors"
    assert ensure(dataset).stat().st_mtime_ns == written
    card = read_card(path).model_dump(mode="json")
    assert (card["budget"], card["steps"], card["short"], card["datasets"]) == ("quick", 12, True, ["tiny"])
    assert [(each["scene"], each["dark_sha256"], each["reference_sha256"]) for each in card["scenes"]] == [
        (scene.name, scene.dark.sha256, scene.reference.sha256) for scene in dataset.scenes("train")
    ]
    assert [point["step"] for point in card["curve"]] == list(range(1, 13))


def test_budgets_are_named_and_only_the_published_length_is_not_short(dataset):
    cards = [read_card(ensure(dataset, budget="paper", steps=steps)) for steps in (None, 40, 39)]
    assert [(card.budget, card.short) for card in cards] == [
        ("paper", False),
        ("paper", False),
        ("custom", True),
    ]


def test_no_request_is_answered_with_the_weights_of_another(dataset):
    requests = [
        {},
        {"views": (1, 3)},
        {"seed": 1},
        {"settings": {"width": "5"}},
        {"settings": {"learning_rate": 0.01}},
        {"name": "variant", "seed": 2},
        {"steps": 5},
        {"budget": "paper", "steps": 5},
    ]
    paths = [ensure(dataset, **options) for options in requests]
    assert len({path.read_bytes() for path in paths}) == len(requests)
    assert [ensure(dataset, **options) for options in requests] == paths
    assert ensure(dataset, settings={"width": 4, "patch": "12"}) == paths[0]
    # A name changes where new weights are stored, and costs no second training of the same ones.
    assert paths[5].parts[-3] == "variant" and ensure(dataset, name="other") == paths[0]
    assert ensure(dataset, settings={"steps": 5}) == ensure(dataset, steps=5)


def test_an_inference_parameter_needs_no_new_weights(dataset):
    paths = [request(make_plan, dataset, method="llnet", settings={"stride": step}).path for step in (3, 5)]
    assert paths[0] == paths[1]


def test_longer_weights_are_preferred_and_outlast_shorter_training(dataset):
    long = ensure(dataset, steps=20, seed=3)
    content = long.read_bytes()
    quick = train_weights(request(make_plan, dataset), force=True)
    assert ensure(dataset) == long
    assert ensure(dataset, budget="quick") == ensure(dataset, seed=0) == quick
    assert long.read_bytes() == content


def test_longer_weights_of_other_settings_are_mentioned(dataset, caplog):
    other = ensure(dataset, steps=20, settings={"flips": False})
    assert ensure(dataset) != other
    assert f"Not using {other}" in caplog.text


def change(kind, dataset):
    root = dataset.folder.parents[1]
    if kind == "code":
        add_network(root, TINY_NETWORK.replace("0.1", "0.2"))
        return dataset
    if kind == "content":
        return make_dataset(root, train=3, gain=11)
    return edit_scene(dataset, "scene0", excluded="blurred")


@pytest.mark.parametrize("kind", ["code", "content", "exclusion"])
def test_outdated_weights_are_renewed_if_short_and_kept_if_long(dataset, kind, caplog):
    quick, long = ensure(dataset), ensure(dataset, steps=20)
    before = quick.read_bytes(), long.read_bytes()
    changed = change(kind, dataset)
    assert ensure(changed, budget="quick").read_bytes() != before[0]
    assert ensure(changed).read_bytes() == before[1]
    assert "changed since" in caplog.text

    plan = request(make_plan, changed, steps=20)
    with pytest.raises(L3FBenchError, match="--force"):
        train_weights(plan)
    assert long.read_bytes() == before[1]
    assert train_weights(plan, force=True).read_bytes() != before[1]


@pytest.mark.parametrize("new_name", ["scene0", "renamed"])
def test_weights_that_saw_a_test_scene_are_never_used(dataset, new_name):
    ensure(dataset)
    ensure(dataset, steps=20)
    scenes = list(dataset.manifest.scenes)
    scenes[0] = scenes[0].model_copy(update={"split": "test", "name": new_name})
    moved = Dataset(dataset.folder, dataset.manifest.model_copy(update={"scenes": scenes}), dataset.cache)
    with pytest.raises(L3FBenchError, match=f"'scene0' of tiny shows the same as '{new_name}'"):
        weights_overlaps(ensure(moved), moved, Workspace.at(dataset.folder.parents[1]))
    assert [each.scene for each in read_card(ensure(moved, budget="quick")).scenes] == ["scene1", "scene2"]


def test_an_edited_training_file_is_not_answered_from_old_weights(dataset):
    ensure(dataset)
    with (dataset.folder / "train0.npy").open("ab") as file:
        file.write(b"\0")
    with pytest.raises(L3FBenchError, match=r"train0\.npy has changed"):
        ensure(dataset)


def test_several_datasets_share_a_folder_and_their_held_out_scenes(dataset, tmp_path):
    darker = make_dataset(tmp_path, "darker", gain=20, train=3)
    settings = {"validation_share": 0.1}
    path = ensure(dataset, darker, settings=settings)
    assert path.parent.name == "darker+tiny"
    assert ensure(darker, dataset, settings=settings) == path
    held_out = [each.scene for each in read_card(path).scenes if each.held_out]
    assert len(held_out) == 2
    assert held_out[0] == held_out[1]


def test_a_test_scene_of_one_dataset_is_not_learnt_from_another(dataset, tmp_path):
    with pytest.raises(L3FBenchError, match="'scene2' of darker is a test scene"):
        ensure(dataset, make_dataset(tmp_path, "darker", gain=20, train=2))


def test_without_a_training_split_the_message_says_what_to_do(tmp_path):
    with pytest.raises(L3FBenchError, match=r"no training scenes.*--test a,b.*--weights sid=FILE"):
        ensure(make_dataset(tmp_path, train=0), method="sid")
    assert not (tmp_path / "baselines").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "gain"}, "not a network"),
        ({"budget": "papre"}, "Did you mean 'paper'"),
        ({"steps": 0}, "steps must be"),
        ({"seed": -1}, "seed"),
        ({"views": (5, 5)}, "3x3 views"),
        ({"settings": {"l1_weight": 0}}, "must be above 0"),
        ({"settings": {"validation_share": 1}}, "below 1"),
        ({"settings": {"pretraining_share": 0.5}}, "Unknown setting of mine"),
        ({"settings": {"start": "gain"}}, "start_as_gain"),
    ],
)
def test_a_wrong_request_is_refused(dataset, tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        ensure(dataset, **options)
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("self.layers(images)[..., 1:]", "must return a tensor of shape"),
        ("self.layers(images) * float('nan')", "diverged at step 1"),
        ("1 / 0", "mine raised ZeroDivisionError.* in forward: return 1 / 0"),
    ],
)
def test_a_faulty_network_fails_with_its_reason(dataset, tmp_path, result, message):
    add_network(tmp_path, TINY_NETWORK.rpartition("return")[0] + f"return {result}")
    with pytest.raises(L3FBenchError, match=message):
        ensure(dataset)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_damaged_file_is_named_and_can_be_replaced(dataset):
    path = ensure(dataset)
    content = path.read_bytes()
    path.write_bytes(content[:-10])
    with pytest.raises(L3FBenchError, match=r"quick-3x3\.safetensors is damaged"):
        ensure(dataset)
    assert train_weights(request(make_plan, dataset), force=True).read_bytes() == content


def test_existing_weights_are_found_without_torch(dataset, tmp_path):
    path = ensure(dataset, method="l3fnet", settings=SMALL_L3FNET, steps=1)
    script = f"""
import sys
from l3fbench.data.index import open_dataset
from l3fbench.methods.registry import find_method
from l3fbench.storage.workspace import Workspace
from l3fbench.training.weights import choose_weights
from l3fbench.training.config import TrainingPlan
here = Workspace.at(".")
method, datasets = find_method("l3fnet", here), [open_dataset("tiny", here)]
plan = TrainingPlan(method, "l3fnet", datasets, here, (3, 3), {SMALL_L3FNET})
print(choose_weights(plan, datasets[0]).path, "torch" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.strip() == f"{path} False"


def test_finished_weights_need_no_training_files(dataset):
    path = ensure(dataset)
    for file in dataset.folder.glob("train*"):
        file.unlink()
    assert ensure(dataset) == path
    with pytest.raises(L3FBenchError, match="is missing"):
        ensure(dataset, steps=3)
