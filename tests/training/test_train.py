import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from l3fbench.api.methods import train
from l3fbench.data.dataset import Dataset
from l3fbench.methods.recipe import Recipe
from l3fbench.methods.registry import BUILT_IN
from l3fbench.storage.workspace import Workspace
from l3fbench.training import trainer
from l3fbench.training.card import read_card
from l3fbench.training.config import TrainingPlan
from l3fbench.training.data import load_scenes
from l3fbench.training.optimisers import learning_rate
from tests.training.workspaces import add_network, edit_scene, make_dataset


@pytest.fixture
def dataset(tmp_path):
    add_network(tmp_path)
    return make_dataset(tmp_path)


def test_train_writes_weights_card_and_curve_without_any_test_file(cli, dataset, tmp_path):
    test_files = list(dataset.folder.glob("test*"))
    assert len(test_files) == 2
    for file in test_files:
        file.unlink()
    options = ["--budget", "paper", "--steps", 5, "--views", "1x3", "--seed", 2, "--name", "my $row$"]
    finished = cli("train", "mine", "--dataset", "tiny", *options, "--set", "validation_share=0.5")
    assert finished.status == 0, finished.output
    assert "short training" in finished.output
    (weights,) = tmp_path.glob("baselines/my-row-*/tiny/paper-1x3-5steps-seed2-*.safetensors")
    readable = json.loads(weights.with_suffix(".json").read_text())
    assert 0 < readable.pop("timing")["share_waiting_for_data"] < 1
    card = read_card(weights).model_dump(mode="json")
    assert len(card.pop("thumbnails")) == len(card["scenes"])
    assert readable == card
    assert [scene["held_out"] for scene in readable["scenes"]].count(True) == 1
    assert readable["curve"][-1]["validation_psnr"] > 0
    with Image.open(weights.with_suffix(".png")) as curve:
        assert curve.width > 2 * curve.height


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["l3fnt", "--dataset", "tiny"], "Did you mean 'l3fnet'"),
        (["mine", "--dataset", ","], "Name at least one dataset"),
        (["mine", "--dataset", "tiny", "--set", "pach=3"], "Did you mean 'patch'"),
        (["mine", "--dataset", "tiny", "--device", "gpu"], "Unknown device"),
    ],
)
def test_a_wrong_call_exits_with_2(cli, dataset, arguments, message):
    finished = cli("train", *arguments)
    assert finished.status == 2
    assert message in finished.output


def test_mispaired_scenes_are_not_trained_on(cli, tmp_path):
    dataset = make_dataset(tmp_path, size=96)
    first, second = dataset.scenes("train")
    edit_scene(edit_scene(dataset, first.name, dark=second.dark), second.name, dark=first.dark)
    finished = cli("train", "sid", "--dataset", "tiny", "--steps", 1)
    assert finished.status == 1
    assert "scene0" in finished.output


def test_scenes_are_decoded_once_and_then_mapped(dataset, tmp_path, monkeypatch):
    decoded, views = [], Dataset.views
    monkeypatch.setattr(Dataset, "views", lambda *call: decoded.append(call[1].split) or views(*call))
    plan = TrainingPlan(BUILT_IN["l3fnet"], "l3fnet", [dataset], Workspace.at(tmp_path), (3, 3))
    for _ in range(2):
        scenes = load_scenes(plan)
    assert decoded == ["train"] * 4
    assert all(isinstance(each, np.memmap) for scene in scenes for each in (scene.dark, scene.reference))
    assert (scenes[0].dark.shape[:2], scenes[0].reference.shape[:2]) == ((5, 5), (3, 3))
    assert scenes[0].gain == pytest.approx(10, rel=0.02)


def test_training_leaves_the_callers_random_numbers_alone(dataset, tmp_path):
    before = torch.get_rng_state()
    with torch.no_grad():
        train("mine", "tiny", steps=2, root=tmp_path)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_processor_without_bf16_trains_in_float32(dataset, tmp_path, monkeypatch):
    exact = train("mine", "tiny", settings={"mixed_precision": False}, root=tmp_path).card
    monkeypatch.setattr(trainer, "has_native_bf16", lambda device: False)
    card = train("mine", "tiny", root=tmp_path).card
    assert card.environment["precision"] == "fp32"
    assert card.curve == exact.curve


def test_the_weight_penalty_is_added_to_the_loss(dataset, tmp_path):
    from safetensors.torch import load_file

    plain, penalised = (
        train(
            "mine", "tiny", steps=1, settings={"learning_rate": 1e-9, "weight_penalty": each}, root=tmp_path
        )
        for each in (0, 0.5)
    )
    state = load_file(plain.weights)
    total = sum(values.abs().sum() for name, values in state.items() if name.endswith(("weight", "bias")))
    assert penalised.card.curve[0].loss - plain.card.curve[0].loss == pytest.approx(
        0.5 * total.item(), rel=1e-4
    )


def test_the_rate_warms_up_and_decays_within_each_phase():
    recipe, steps = Recipe(learning_rate=1.0), 200
    rates = [learning_rate(recipe, steps, step) for step in (0, 9, 105, 199)]
    assert rates == pytest.approx([0.1, 1, 0.5, 1 / 190])
    assert learning_rate(replace(recipe, schedule="constant"), steps, 199) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_training_on_cuda_is_repeatable(dataset, tmp_path):
    files = [
        train("l3fnet", "tiny", steps=5, device="cuda", force=True, root=tmp_path).weights.read_bytes()
        for _ in range(2)
    ]
    assert files[0] == files[1]
