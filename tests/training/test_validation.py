"""The val split, whole-scene validation, the best weights, the logs, and the precision."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from skimage.metrics import peak_signal_noise_ratio
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import l3fbench
from l3fbench.errors import L3FBenchError, UsageError
from l3fbench.training import loop, trainer
from tests.data.trees import save_pairs
from tests.training.workspaces import (
    TINY_NETWORK,
    add_network,
    darkened,
    edit_scene,
    make_dataset,
    plane_scene,
    train_in_this_process,
)

# Its factor rises by 2 at each step, past the scenes' true gain of 10 at the fifth.
OVERSHOOTING = """
import torch
from torch import nn

QUICK_RECIPE = {"steps": 8, "patch": 8, "batch": 1}


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.factor = nn.Parameter(torch.zeros(()))

    def forward(self, images):
        return self.factor * images

    def training_step(self, dark, reference, step):
        return {"rise": -self.factor, "light": reference.mean()}

    def configure_optimizers(self, steps):
        return torch.optim.SGD(self.parameters(), 2)
"""


@pytest.fixture
def dataset(tmp_path):
    add_network(tmp_path)
    add_network(tmp_path, OVERSHOOTING, "over")
    make_dataset(tmp_path, train=3)
    return l3fbench.split("tiny", "val", ["scene2"], reason="to validate", root=tmp_path)


def train(root, method="mine", precision=None, budget="quick", **settings):
    return l3fbench.train(method, "tiny", settings=settings, precision=precision, budget=budget, root=root)


def run(root, methods=("mine",), **options):
    options |= {"metrics": ["psnr"], "protocol": "3x3", "jobs": 1, "report": False, "root": root}
    return l3fbench.run(methods=methods, datasets=["tiny"], **options)


def stop_once(monkeypatch, at_step):
    train_in_this_process(monkeypatch)
    stops, take_step = [at_step], loop.Loop._step

    def stopping(self, *arguments):
        if self.state.step in stops:
            stops.clear()
            raise KeyboardInterrupt
        return take_step(self, *arguments)

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(loop.Loop, "_step", stopping)


def test_a_val_folder_is_a_split_of_its_own(tmp_path):
    def splits(**options):
        (dataset,) = l3fbench.ingest(tmp_path / "datasets/x", root=tmp_path, **options)
        return {scene.name: scene.split for scene in dataset.scenes()}

    for seed, folder in enumerate(("train", "Valid", "test")):
        save_pairs(tmp_path / "datasets/x" / folder, [f"a{seed}", f"b{seed}"], seed=2 * seed)
    found = {"a0": "train", "b0": "train", "a1": "val", "b1": "val", "a2": "test", "b2": "test"}
    assert splits() == found
    l3fbench.split("x", "val", ["a0"], reason="moved by command", root=tmp_path)
    for role in ("low", "gt"):
        (tmp_path / f"datasets/x/Valid/{role}/b1.png").rename(tmp_path / f"datasets/x/train/{role}/b1.png")
    moved = found | {"a0": "val", "b1": "train"}
    assert splits() == moved
    assert splits(test=["a2"]) == moved | {"b2": "train"}


def test_val_scenes_change_neither_the_weights_nor_the_gain(dataset, tmp_path):
    add_network(tmp_path, TINY_NETWORK.replace("width=4", "width=4, gain=None"))
    first = train(tmp_path, validation_interval=2)
    weights = load_file(first.weights)
    assert [scene.scene for scene in first.card.val_scenes] == ["scene2"]
    assert first.card.val_scenes[0].reference_id in first.card.thumbnails
    edit_scene(dataset, "scene2", excluded="gone")
    second = train(tmp_path)
    assert (second.weights, second.card.val_scenes) == (first.weights, ())
    assert second.card.parameters == first.card.parameters
    torch.testing.assert_close(load_file(second.weights), weights, rtol=0, atol=0)


def test_val_scenes_count_towards_the_share_that_is_held_out(dataset, tmp_path):
    cards = [train(tmp_path, "over", validation_share=share).card for share in (0.3, 0.6)]
    assert [sum(scene.held_out for scene in card.scenes) for card in cards] == [0, 1]


def test_val_scenes_are_not_scored_and_outdate_only_networks(dataset, tmp_path):
    assert set(run(tmp_path, ["gain", "mine"]).scene) == {"scene3"}
    l3fbench.exclude("tiny", ["scene2"], reason="blurred", root=tmp_path)
    assert list(l3fbench.summarise(root=tmp_path).method) == ["gain"]


def test_a_val_scene_is_seen(dataset, tmp_path):
    weights = train(tmp_path).weights
    tuned = l3fbench.train(
        "mine", make_dataset(tmp_path, "other", first_seed=9).name, init=weights, root=tmp_path
    )
    edit_scene(dataset, "scene2", split="test")
    with pytest.raises(L3FBenchError, match="was validated on scene2"):
        run(tmp_path, weights={"mine": weights})
    with pytest.raises(L3FBenchError, match="scene2, which is a test scene"):
        run(tmp_path, weights={"mine": tuned.weights})


@pytest.mark.parametrize(
    ("original", "message"),
    [("scene3", "training or validation scenes"), ("scene0", "is the training scene")],
)
def test_a_val_scene_may_not_repeat_another_split(dataset, tmp_path, original, message):
    scene = dataset.scene(original)
    edit_scene(dataset, "scene2", dark=scene.dark, reference=scene.reference)
    with pytest.raises(L3FBenchError, match=message):
        train(tmp_path)
    if original == "scene3":
        with pytest.raises(L3FBenchError, match="copy of the validation scene 'scene2'"):
            run(tmp_path, ["gain"])


def test_validation_scores_what_run_would(dataset, tmp_path):
    trained = train(tmp_path)
    restored = l3fbench.restore(
        darkened(plane_scene(2), 10, 2), method="mine", weights=trained.weights, root=tmp_path
    )
    reference = dataset.field(dataset.scene("scene2"), "reference")
    psnr = np.mean(
        [peak_signal_noise_ratio(reference[at], restored[at], data_range=1) for at in np.ndindex(3, 3)]
    )
    last = trained.card.curve[-1]
    assert last.validation_psnr == pytest.approx(psnr, abs=1e-4)
    assert last.validation_ssim == pytest.approx(l3fbench.measure("ssim", restored, reference).value)


def test_the_best_weights_are_kept_on_request_and_through_an_interruption(dataset, tmp_path, monkeypatch):
    last = train(tmp_path, "over")
    assert (load_file(last.weights)["factor"], last.card.best_step) == (16, None)
    stop_once(monkeypatch, at_step=7)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, "over", keep="best")
    best = train(tmp_path, "over", keep="best")
    assert (load_file(best.weights)["factor"], best.card.best_step, best.card.steps) == (10, 5, 8)
    assert train(tmp_path, "over", keep="best", validation_interval=4).card.best_step == 4


@pytest.mark.parametrize("settings", [{"keep": "best"}, {"validation_interval": 2}])
def test_test_scenes_never_stand_in_for_validation(dataset, tmp_path, settings):
    edit_scene(dataset, "scene2", split="test")
    with pytest.raises(UsageError, match="needs scenes to validate"):
        train(tmp_path, **settings)


def test_every_term_and_score_is_logged_once(dataset, tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "l3fbench")
    stop_once(monkeypatch, at_step=5)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, "over", validation_interval=3)
    assert len(pd.read_csv(tmp_path / "baselines/over/tiny/quick-3x3.csv")) == 5
    trained = train(tmp_path, "over", validation_interval=3)
    table = pd.read_csv(trained.log_file).set_index("step")
    assert list(table["loss/rise"]) == list(range(0, -16, -2))
    np.testing.assert_allclose(table["loss"], table["loss/rise"] + table["loss/light"])
    assert list(table["validation/psnr"].dropna().index) == [3, 6, 8]
    events = EventAccumulator(str(trained.weights.with_suffix(".tensorboard"))).Reload()
    for name in ("loss", "loss/rise", "loss/light", "validation/psnr", "validation/ssim"):
        logged = [(each.step, each.value) for each in events.Scalars(name)]
        np.testing.assert_allclose(logged, list(table[name].dropna().items()), rtol=1e-6)
    assert f"validation {table['validation/psnr'][3]:.2f} dB" in next(
        line for line in caplog.messages if "step 4 of 8" in line
    )


@pytest.fixture
def precisions(dataset, tmp_path, monkeypatch):
    """Whether each step ran under autocast, on a device that has bf16. No step may allow TF32."""
    seen, terms = [], trainer.Objective.forward

    def watched(*arguments):
        assert torch.backends.cudnn.conv.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
        seen.append("bf16" if torch.is_autocast_enabled("cpu") else "fp32")
        return terms(*arguments)

    train_in_this_process(monkeypatch)
    monkeypatch.setattr(trainer, "has_native_bf16", lambda device: True)
    monkeypatch.setattr(trainer.Objective, "forward", watched)
    add_network(tmp_path, OVERSHOOTING + 'PAPER_RECIPE = {"steps": 9}')
    return seen


@pytest.mark.parametrize("command", ["train", "run"])
@pytest.mark.parametrize(
    ("budget", "asked", "expected"),
    [("quick", None, "bf16"), ("quick", "fp32", "fp32"), ("paper", None, "fp32"), ("paper", "bf16", "bf16")],
)
def test_precision_reaches_training(precisions, tmp_path, command, budget, asked, expected):
    {"train": train, "run": run}[command](tmp_path, budget=budget, precision=asked)
    (card,) = tmp_path.glob("baselines/mine/tiny/*.json")
    assert set(precisions) == {expected} == {json.loads(card.read_text())["environment"]["precision"]}


def test_paper_weights_in_bf16_are_still_used(precisions, tmp_path):
    trained = train(tmp_path, budget="paper", precision="bf16")
    # As the first release wrote it.
    assert (trained.weights.name, trained.card.recipe["mixed_precision"]) == ("paper-3x3.safetensors", True)
    precisions.clear()
    train(tmp_path, budget="paper")
    folder = run(tmp_path, precision="fp32").attrs["folder"]
    assert not precisions
    (row,) = json.loads((tmp_path / folder / "run.json").read_text())["methods"]
    assert not row["weights"].get("outdated")
    with pytest.raises(L3FBenchError, match=r"from bf16 to fp32.*--force"):
        train(tmp_path, budget="paper", precision="fp32")
