"""The manual's memory of each paper recipe, counted on the meta device, where nothing is computed."""

import re
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from l3fbench import losses
from l3fbench.methods.hooks import TrainingContext
from l3fbench.methods.networks import NETWORKS
from l3fbench.methods.networks.checkpoints import build_network
from l3fbench.training.data import Batch, fitted_side
from l3fbench.training.objectives import ImageLoss, Objective
from tests.methods.networks.specimens import LIGHT_FIELD_NETWORKS

MANUAL = (Path(__file__).parents[2] / "docs" / "validation.md").read_text(encoding="utf-8")
META, VIEWS = torch.device("meta"), (8, 8)
L3F_SCENE = SimpleNamespace(dark=np.broadcast_to(0, (10, 10, 433, 625, 3)))


@pytest.fixture(autouse=True)
def _losses_on_meta(monkeypatch, tmp_path):
    save_file({}, tmp_path / "vgg19.safetensors")
    monkeypatch.setenv("L3FBENCH_MODELS", str(tmp_path))
    # The meta device has no autocast for the losses to turn off.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(losses.VGG, "state_dict", lambda self: {})
    monkeypatch.setattr(losses.VGG, "load_state_dict", lambda self, state: None)


def gigabytes(method):
    """What a step keeps for its backward pass, and the weights with their gradients and Adam's moments."""
    recipe, gain = method.network.recipes["paper"], {"gain": 100.0} if "gain" in method.parameters else {}
    module = build_network(method, gain, VIEWS).to(META)
    plan = SimpleNamespace(
        method=method, network=method.network, recipe=recipe, recipe_changes={}, views=VIEWS
    )
    context = TrainingContext(recipe, ImageLoss(recipe, META), None, [np.zeros((3, 3, 2, 2, 3), np.uint8)])
    objective = Objective(plan, module, context, META)
    side = fitted_side([L3F_SCENE], recipe.patch, objective.multiple)
    dark, reference = (
        torch.empty(recipe.batch, *np.add(objective.block, 2 * rings), side, side, 3)
        for rings in (method.rings, 0)
    )
    batch = Batch(dark, reference, np.zeros(recipe.batch, int), np.tile(np.arange(3), (recipe.batch, 1)))
    weights = {each.untyped_storage() for each in module.parameters()}

    def saved_bytes(phase):
        saved = set()
        hooks = torch.autograd.graph.saved_tensors_hooks(
            lambda x: saved.add(x.untyped_storage()), lambda x: x
        )
        with hooks:
            objective(phase, batch, 0)
        return sum(storage.nbytes() for storage in saved - weights)

    return (max(map(saved_bytes, objective.phases)) + 4 * sum(each.nbytes() for each in weights)) / 1e9


@pytest.mark.parametrize(
    "method",
    [each for each in NETWORKS if each.name not in LIGHT_FIELD_NETWORKS],
    ids=lambda method: method.name,
)
def test_the_manual_gives_each_paper_recipes_memory(method):
    (stated,) = re.findall(rf"^\| `{method.name}` \| ([\d.]+) \|$", MANUAL, re.MULTILINE)
    assert float(stated) == pytest.approx(gigabytes(method), abs=0.051)
