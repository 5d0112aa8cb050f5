"""Retinexformer, Zero-DCE and IAT against their authors' outputs, and what their recipes add."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from l3fbench.errors import UsageError
from l3fbench.lightfield import to_float
from l3fbench.methods.hooks import Phase, TrainingContext
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.networks.checkpoints import build_network, load_network
from l3fbench.methods.networks.zero_dce import zero_reference_terms
from l3fbench.methods.recipe import Recipe
from l3fbench.training.optimisers import recipe_optimisation
from tests.methods.networks.specimens import METHODS

COUNTS = {"retinexformer": 1_605_701, "zero-dce": 79_416, "iat": 91_154}
TRAINED = {"zero-dce": "Epoch99.pth", "iat": "best_Epoch_lol_v1.pth"}


@pytest.mark.parametrize("name", COUNTS)
def test_the_authors_file_gives_the_authors_output(name, shared_data, tmp_path):
    folder, file = shared_data.parent / "networks" / name, tmp_path / "seeded.pth"
    if name in TRAINED:
        file = shared_data.parent / "models" / TRAINED[name]
    else:
        state = {
            key["name"]: torch.tensor(np.random.RandomState(i).standard_normal(key["shape"]) * key["scale"])
            for i, key in enumerate(json.loads((folder / "keys.json").read_text()))
        }
        torch.save({"params": {key: value.float() for key, value in state.items()}}, file)
    dark = to_float(np.load(folder / "input.npy"))
    restored, _ = restore_with_network(METHODS[name], load_network(METHODS[name], file), dark, device="cpu")
    assert np.abs(restored - np.load(folder / "expected.npy")).max() < 1e-4


@pytest.mark.parametrize("name", COUNTS)
def test_the_count_is_published_and_no_tensor_is_left_on_the_cpu(name):
    module = build_network(METHODS[name], {}, (1, 1)).to("meta")
    assert sum(each.numel() for each in module.parameters()) == COUNTS[name]
    restored = module(torch.empty(2, 3, 8, 12, device="meta"))
    restored.sum().backward()
    assert restored.shape == (2, 3, 8, 12) and all(each.grad.is_meta for each in module.parameters())


def test_zero_dces_loss_matches_one_worked_by_hand():
    dark = torch.zeros(1, 3, 16, 16)
    restored = torch.tensor([0.1, 0.2, 0.6]).view(1, 3, 1, 1).expand_as(dark)
    maps = 0.01 * torch.arange(16.0).expand(1, 24, 16, 16)
    terms = {name: float(term) for name, term in zero_reference_terms(dark, restored, maps).items()}
    # Only the 16 outer edges of the 4x4 cells change, each by the mean 0.3.
    assert terms == pytest.approx(
        {
            "spatial": 16 * 0.3**2 / 16,
            "exposure": 10 * 0.3**2,
            "colour": 5 * (0.1**4 + 0.4**4 + 0.5**4) ** 0.5,
            "smoothness": 200 * 2 * 24 * 0.01**2,
        },
        rel=1e-4,
    )


def paper_phases(name):
    module, recipe = build_network(METHODS[name], {}, (1, 1)), METHODS[name].network.recipes["paper"]
    return module, recipe, module.configure_training(TrainingContext(recipe, None, None, [])).phases


def test_retinexformers_rate_rises_restarts_and_falls():
    _, recipe, (phase,) = paper_phases("retinexformer")
    rates = [recipe.learning_rate * phase.rate(step) for step in (0, 45_999, 46_001, 150_000)]
    assert rates == pytest.approx([2e-4, 3e-4, 2e-4, 1e-6], rel=1e-3)


def test_iats_two_phases_have_their_own_rates_and_decays():
    module, recipe, phases = paper_phases("iat")
    groups = [recipe_optimisation(recipe, module, {}, phase).optimiser.param_groups[0] for phase in phases]
    assert [(group["lr"], group["weight_decay"]) for group in groups] == [(2e-4, 4e-4), (1e-4, 1e-4)]
    assert 2 * len(phases[0].steps) == len(phases[1].steps)
    assert phases[0].rate(200) == phases[1].rate(400) == 0 < phases[0].rate(400)


def test_a_network_without_a_schedule_of_its_own_says_so():
    with pytest.raises(UsageError, match="no schedule of its own"):
        recipe_optimisation(
            replace(Recipe(), schedule="authors"), torch.nn.Linear(1, 1), {}, Phase("main", range(2))
        )
