"""A user's network with its own loss, optimiser and checkpoints, against plain PyTorch loops."""

import json
import runpy

import pytest
import torch
from safetensors.torch import load_file
from torch.optim import lr_scheduler

import l3fbench
from l3fbench.errors import L3FBenchError
from l3fbench.methods.recipe import Recipe
from l3fbench.training.data import PatchSource, TrainingScene, mapped_pair
from tests.training.workspaces import add_network, make_dataset

STEPS = 8
TWO_OUTPUTS = f"""
import numpy as np
import torch
from torch import nn
from torch.optim import lr_scheduler

from l3fbench.losses import ssim
from l3fbench.methods.hooks import Phase, TrainingSetup

TAKES = "field"
OUTPUT = -1
QUICK_RECIPE = dict(steps={STEPS}, patch=12, batch=2, mixed_precision=False)


class Network(nn.Module):
    def __init__(self, views, width=4):
        super().__init__()
        channels = 3 * views[0] * views[1]
        self.coarse = nn.Conv2d(channels, channels, 1)
        self.fine = nn.Sequential(nn.Conv2d(channels, width, 1), nn.ReLU(), nn.Conv2d(width, channels, 1))

    def forward(self, field):
        coarse = self.coarse(field.view(len(field), -1, *field.shape[-2:]))
        return coarse.view(field.shape), (coarse + self.fine(coarse)).view(field.shape)
"""
OWN_LOSS = """
    def training_step(self, dark, reference, step):
        coarse, fine = self(dark)
        return {"coarse": (coarse - reference).abs().mean() / (step + 1), "fine": 1 - ssim(fine, reference)}
"""
OWN_OPTIMISER = """
    def configure_optimizers(self, steps):
        optimiser = torch.optim.AdamW(self.parameters(), 1e-2, weight_decay=0.1)
        return optimiser, lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
"""
CHAINED_SCHEDULE = """
    def configure_optimizers(self, steps):
        optimiser = torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)
        warm_up = lr_scheduler.LambdaLR(optimiser, lambda step: np.sqrt((step + 1) / 4))
        decay = lr_scheduler.ExponentialLR(optimiser, 0.8)
        return optimiser, lr_scheduler.SequentialLR(optimiser, [warm_up, decay], [4])
"""
STOPS_ON_REQUEST = """
import os
from l3fbench.training import loop

loop.SECONDS_BETWEEN_SAVES = 0
_take_step = Network.training_step

def _step_or_stop(self, dark, reference, step):
    assert str(step) != os.environ.get("STOP_AT"), "asked to stop"
    return _take_step(self, dark, reference, step)

Network.training_step = _step_or_stop
"""
PHASES = """
    def configure_training(self, context):
        self.recipe = context.recipe
        rest = range(3, self.recipe.steps)
        phases = [Phase("coarse", range(3), self.coarse), Phase("fine", rest, self.fine)]
        return TrainingSetup(uses=["learning_rate"], phases=phases)

    def configure_optimizers(self, steps):
        return torch.optim.AdamW(self.parameters(), self.recipe.learning_rate / steps)
"""


@pytest.fixture
def dataset(tmp_path):
    return make_dataset(tmp_path, size=24)


@pytest.fixture
def train(dataset, tmp_path):
    def trained(hooks="", source=TWO_OUTPUTS, **options):
        add_network(tmp_path, source + hooks)
        return l3fbench.train("mine", "tiny", root=tmp_path, **options)

    return trained


@pytest.fixture
def batches(dataset):
    """The (dark, reference) of each step, which depend on the seed and the step alone."""
    pairs = [mapped_pair(dataset, scene, (3, 3), 0) for scene in dataset.scenes("train")]
    scenes = [TrainingScene(*pair, held_out=False, gain=1, teaches_tone=True) for pair in pairs]
    source = PatchSource(scenes, Recipe(batch=2), (3, 3), 12, seed=0)
    return lambda step: [
        each.movedim(-1, -3).contiguous() for each in source.batch(step).on(torch.device("cpu"))
    ]


def new_network(root, **parameters):
    network = runpy.run_path(root / "baselines/mine.py")["Network"]
    torch.manual_seed(0)
    return network((3, 3), **parameters)


def assert_same_weights(file, module, tolerance=0):
    torch.testing.assert_close(load_file(file), dict(module.state_dict()), rtol=0, atol=tolerance)


def test_hooks_give_the_weights_of_a_plain_loop(train, batches, tmp_path):
    trained = train(OWN_LOSS + OWN_OPTIMISER)
    module = new_network(tmp_path)
    optimiser, scheduler = module.configure_optimizers(STEPS)
    for step, point in enumerate(trained.card.curve):
        terms = module.training_step(*batches(step), step)
        optimiser.zero_grad()
        sum(terms.values()).backward()
        optimiser.step()
        scheduler.step()
        assert point.terms == {name: term.item() for name, term in terms.items()}
        assert point.loss == pytest.approx(sum(point.terms.values()))
    assert_same_weights(trained.weights, module)


def test_each_phase_has_its_own_optimiser_and_trains_only_its_part(train, batches, tmp_path):
    trained = train(OWN_LOSS + PHASES, settings={"learning_rate": 0.03})
    module = new_network(tmp_path)
    for part, steps in [(module.coarse, range(3)), (module.fine, range(3, STEPS))]:
        optimiser = torch.optim.AdamW(part.parameters(), 0.03 / len(steps))
        for step in steps:
            optimiser.zero_grad()
            sum(module.training_step(*batches(step), step).values()).backward()
            optimiser.step()
    assert_same_weights(trained.weights, module)


@pytest.mark.parametrize(
    ("settings", "schedule"),
    [
        (
            {"schedule": "cosine", "min_learning_rate": 1e-3, "optimizer": "adamw"},
            lambda optimiser: lr_scheduler.CosineAnnealingLR(optimiser, STEPS, 1e-3),
        ),
        (
            {"schedule": "one-cycle", "optimizer": "adamw"},
            lambda optimiser: lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=STEPS),
        ),
        ({"schedule": "step", "step_factor": 0.3}, lambda optimiser: lr_scheduler.StepLR(optimiser, 2, 0.3)),
    ],
)
def test_recipes_give_the_weights_of_pytorchs_own_parts(train, batches, tmp_path, settings, schedule):
    trained = train(settings={"learning_rate": 1e-2, "weight_decay": 0.1, "gradient_clip": 0.05, **settings})
    module, kind = new_network(tmp_path), torch.optim.AdamW if "optimizer" in settings else torch.optim.Adam
    optimiser = kind(module.parameters(), 1e-2, betas=(0.9, Recipe().adam_beta2), weight_decay=0.1)
    scheduler = schedule(optimiser)
    for step in range(STEPS):
        dark, reference = batches(step)
        optimiser.zero_grad()
        (module(dark)[-1] - reference).abs().mean().backward()
        assert torch.nn.utils.clip_grad_norm_(module.parameters(), 0.05) > 0.05
        optimiser.step()
        scheduler.step()
    assert_same_weights(trained.weights, module, 1e-5)


@pytest.mark.parametrize("hooks", [OWN_OPTIMISER, CHAINED_SCHEDULE, PHASES], ids=["cycle", "chain", "phases"])
def test_resuming_is_exact_with_a_users_scheduler(train, monkeypatch, caplog, hooks):
    caplog.set_level("INFO", "l3fbench")
    source = OWN_LOSS + hooks + STOPS_ON_REQUEST
    whole = train(source).weights.read_bytes()
    for step in ("2", "3", "6"):
        monkeypatch.setenv("STOP_AT", step)
        with pytest.raises(L3FBenchError, match="asked to stop"):
            train(source, force=True)
    monkeypatch.delenv("STOP_AT")
    assert train(source, force=True).weights.read_bytes() == whole
    assert "from step 6." in caplog.text


@pytest.mark.parametrize(
    ("hooks", "settings", "message"),
    [
        (OWN_LOSS.replace("training_", "train_"), {}, r"Did you mean training_step\(\)"),
        (OWN_OPTIMISER.replace("izers", "iser"), {}, r"Did you mean configure_optimizers\(\)"),
        ("\n    def loss(self, a, b): ...", {}, r"loss\(\), which training would ignore"),
        ("\ndef loss(a, b): ...", {}, r"loss\(\) would be ignored"),
        (OWN_LOSS.replace("    def", "def"), {}, r"training_step\(\) would be ignored"),
        (OWN_LOSS, {"ssim_weight": 1}, "ssim_weight would have no effect"),
        (OWN_OPTIMISER, {"learning_rate": Recipe().learning_rate}, "learning_rate would have no effect"),
        (OWN_OPTIMISER + "\nQUICK_RECIPE['schedule'] = 'cosine'", {}, "schedule would have no effect"),
        ("", {"sampled_views": 2}, "Unknown setting of mine"),
        ("\nQUICK_RECIPE['ssim_wieght'] = 0", {}, "Did you mean '?ssim_weight"),
        ("", {"step_factor": 0.1}, "needs schedule=step"),
        ("\ndel OUTPUT", {}, "set OUTPUT to one of"),
        (OWN_LOSS.replace('"fine"', '"loss"'), {}, "count them twice"),
        (OWN_LOSS.replace(".mean()", ""), {}, "must return a scalar"),
        (OWN_OPTIMISER.replace("return optimiser", "return [optimiser]"), {}, "without lists"),
        (PHASES.replace("range(3, ", "range(4, "), {}, "must cover"),
    ],
    ids=lambda value: value[:30].strip() if isinstance(value, str) else None,
)
def test_nothing_is_ignored_silently(train, hooks, settings, message):
    with pytest.raises(L3FBenchError, match=message):
        train(hooks, settings=settings)


def scored_record(cli, tmp_path, weights, *options):
    call = ["--methods", "mine", "--datasets", "tiny", "--metrics", "psnr", "--no-report", "--out", "out"]
    finished = cli("run", *call, "--weights", f"mine={weights}", *options)
    assert finished.status == 0, finished.output
    (record,) = json.loads((tmp_path / "out/run.json").read_text())["methods"]
    return record


def test_a_plain_checkpoint_is_scored_and_fine_tuned(train, cli, tmp_path):
    add_network(tmp_path, TWO_OUTPUTS)
    module, file = new_network(tmp_path, width=5), tmp_path / "mine.pth"
    torch.nn.init.constant_(module.coarse.bias, 0.25)
    torch.save({"model": torch.nn.DataParallel(module).state_dict()}, file)
    record = scored_record(cli, tmp_path, file, "--set", "mine.width=5")
    assert (record["weights"]["budget"], record["parameters"]) == ("external", {"width": 5})
    assert record["parameter_count"] == sum(each.numel() for each in module.parameters())
    assert record["operations"] == (27 * 27 + 2 * 27 * 5) * 24 * 24

    dark = torch.rand(3, 3, 8, 8, 3)
    restored = l3fbench.restore(
        dark.numpy(), method="mine", weights=file, settings={"width": 5}, root=tmp_path
    )
    expected = module(dark.movedim(-1, 2)[None].contiguous())[-1][0].movedim(2, -1).clamp(0, 1)
    torch.testing.assert_close(torch.from_numpy(restored), expected)

    tuned = train(init=file, settings={"width": 5, "learning_rate": 1e-7})
    assert_same_weights(tuned.weights, module, 1e-5)
    again = train(init=tuned.weights)
    assert again.card.unrecorded_start and again.card.parameters == {"width": 5}
    assert scored_record(cli, tmp_path, again.weights)["weights"]["budget"] == "external"


def test_fine_tuning_inherits_the_scenes_and_keeps_the_first_file(train, cli, tmp_path):
    first = train()
    before = first.weights.read_bytes()
    make_dataset(tmp_path, "other", first_seed=10, size=24)
    finished = cli("train", "mine", "--dataset", "other", "--init", first.weights)
    assert finished.status == 0, finished.output
    (second,) = tmp_path.glob("baselines/mine/other/*.safetensors")
    third = train(init=second)
    assert [each.dataset for each in third.card.inherited] == ["other", "other", "tiny", "tiny"]
    assert third.card.inherited[2:] == first.card.scenes and not third.card.unrecorded_start
    assert first.weights.read_bytes() == before != third.weights.read_bytes()
    with pytest.raises(L3FBenchError, match="Pass --views 3x3"):
        train(init=second, views=(1, 1))
