"""The built-in networks in the loop: where they start, their phases, and that they learn."""

from itertools import groupby

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from l3fbench.api.data import ingest
from l3fbench.lightfield import default_window
from l3fbench.methods.fitting import fitted_parameters
from l3fbench.methods.inference.adapter import restore_with_network
from l3fbench.methods.networks import NETWORKS
from l3fbench.methods.networks.checkpoints import build_network, load_network
from l3fbench.methods.registry import BUILT_IN
from l3fbench.metrics.ssim import ssim_planes
from l3fbench.storage.workspace import Workspace
from l3fbench.training.card import read_card
from tests.methods.networks.specimens import LIGHT_FIELD_NETWORKS
from tests.training.workspaces import SMALL_L3FNET, make_dataset, trained_weights


def trained(name, datasets, root, **options):
    views = default_window(datasets[0].grid)
    return trained_weights(BUILT_IN[name], datasets, Workspace.at(root), views, **options)


def restore(name, weights, dataset, scene):
    method = BUILT_IN[name]
    dark = dataset.field(scene, "dark", default_window(dataset.grid), method.rings)
    return restore_with_network(method, load_network(method, weights), dark, device="cpu")


def lead_over_gain(name, weights, dataset):
    """The differences in PSNR and SSIM, as means over the views of the test scenes."""
    gain = fitted_parameters(BUILT_IN["gain"], {"gain": None}, [dataset])["gain"]
    window, leads = default_window(dataset.grid), []
    for scene in dataset.scenes("test"):
        dark, reference = (dataset.field(scene, role, window) for role in ("dark", "reference"))
        fields = restore(name, weights, dataset, scene)[0].clip(0, 1), (gain * dark).clip(0, 1)
        for view in np.ndindex(window):
            errors = [np.mean((field[view] - reference[view]) ** 2) for field in fields]
            ours, plain = (ssim_planes(field[view], reference[view]) for field in fields)
            leads.append((10 * np.log10(errors[1] / errors[0]), ours - plain))
    return np.mean(leads, axis=0)


@torch.no_grad()
def test_l3fnet_starts_as_the_gain_times_the_mean_of_five_views():
    module = build_network(BUILT_IN["l3fnet"], SMALL_L3FNET, (1, 1))
    module.start_as_gain(100)
    field = 0.002 + 0.008 * torch.rand(1, 3, 3, 3, 8, 8, generator=torch.manual_seed(0))
    mean = field[0, [1, 0, 2, 1, 1], [1, 1, 1, 0, 2]].mean(dim=0)
    torch.testing.assert_close(module(field)[0, 0, 0], 100 * mean)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("resnet", 1e-5), ("retinexnet", 0.04), ("retinexformer", 1e-5), ("iat", 1e-5)]
)
@torch.no_grad()
def test_single_frame_networks_start_as_the_gain(name, tolerance):
    module = build_network(BUILT_IN[name], {}, (1, 1))
    module.start_as_gain(100)
    images = 0.001 + 0.008 * torch.rand(1, 3, 8, 8, generator=torch.manual_seed(0))
    assert (module(images) - 100 * images).abs().max() < tolerance


def test_l3fnets_paper_recipe_is_the_papers():
    recipe = BUILT_IN["l3fnet"].network.recipes["paper"]
    assert (recipe.steps, recipe.patch, recipe.sampled_views, recipe.learning_rate) == (
        100_000,
        180,
        12,
        1e-4,
    )
    assert (recipe.l1_weight, recipe.early_l1_factor, recipe.early_share * recipe.steps) == (1, 5, 20_000)
    assert (recipe.contextual_weight, recipe.vgg, recipe.weight_penalty) == (0.1, "vgg19", 1e-6)
    assert recipe.flips and recipe.colour_permutation and not recipe.ssim_weight


@pytest.mark.parametrize("budget", ["quick", "paper"])
@pytest.mark.parametrize(
    "name", [method.name for method in NETWORKS if method.name not in LIGHT_FIELD_NETWORKS]
)
def test_every_recipe_trains_its_network(name, budget, tmp_path):
    dataset = make_dataset(tmp_path, grid=(1, 2), size=20)
    settings = {"batch": 1, **(SMALL_L3FNET if "l3fnet" in name else {})}
    if BUILT_IN[name].network.recipes[budget].contextual_weight:
        settings["contextual_weight"] = 0
    weights = trained(name, [dataset], tmp_path, budget=budget, steps=2, settings=settings)
    card = read_card(weights)
    assert (card.recipe_name, card.short) == (budget, True)
    assert (card.curve[-1].validation_psnr is not None) == (budget == "paper")
    restored, _ = restore(name, weights, dataset, dataset.scenes("test")[0])
    assert restored.shape == (1, 2, 20, 20, 3)
    assert np.isfinite(restored).all()


def test_the_smallest_patch_is_trained_in_float32(tmp_path):
    weights = trained("l3fnet", [make_dataset(tmp_path)], tmp_path, steps=2, settings={"patch": 2})
    assert read_card(weights).precision == "fp32"


def test_llnet_is_pretrained_layer_by_layer(tmp_path):
    settings = {"pretraining_share": 0.75, "batch": 2}
    weights = trained("llnet", [make_dataset(tmp_path)], tmp_path, budget="paper", steps=4, settings=settings)
    phases = [phase for phase, _ in groupby(point.phase for point in read_card(weights).curve)]
    assert phases == ["autoencoder 1", "autoencoder 2", "autoencoder 3", "main"]


def test_retinexnets_decomposition_rests_while_it_learns_to_relight(tmp_path):
    dataset = make_dataset(tmp_path)
    shorter, longer = (
        load_file(trained("retinexnet", [dataset], tmp_path, budget="paper", steps=steps, settings=settings))
        for steps, settings in [(n, {"pretraining_share": 2 / n, "patch": 8, "batch": 2}) for n in (4, 8)]
    )
    changed = {name.partition(".")[0] for name in shorter if not torch.equal(shorter[name], longer[name])}
    assert changed == {"relighting"}


def test_l3fnet_learns_from_inputs_of_0_to_3_of_255(tmp_path):
    dataset = make_dataset(tmp_path, gain=85, train=4)
    settings = {**SMALL_L3FNET, "patch": 24, "learning_rate": 1e-3}
    untrained, learnt = (
        lead_over_gain(
            "l3fnet", trained("l3fnet", [dataset], tmp_path, steps=steps, settings=settings), dataset
        )
        for steps in (1, 150)
    )
    assert all(learnt > untrained + np.array([1, 0.03]))
    assert all(learnt > (3, 0.1))


def test_the_amplification_rises_as_the_light_falls(tmp_path):
    datasets = [make_dataset(tmp_path, f"level-{gain}", gain=gain, train=3) for gain in (20, 50, 100)]
    weights = trained("l3fnet-gamma", datasets, tmp_path, steps=150, settings={**SMALL_L3FNET, "patch": 16})
    factors = [
        restore("l3fnet-gamma", weights, each, each.scenes("test")[0])[1]["amplification"]
        for each in datasets
    ]
    assert factors[1] > 1.3 * factors[0]
    assert factors[2] > 1.3 * factors[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", [method.name for method in NETWORKS if method.name != "zero-dce"])
def test_quick_training_beats_gain_on_unseen_real_scenes(name, shared_data, tmp_path):
    pairs = shared_data / "lrt-pairs"
    (dataset,) = ingest(
        name="lrt",
        dark=pairs / "Input",
        reference=pairs / "Normal",
        layout="interleaved",
        grid=(7, 7),
        test=["toy1", "toy2"],
        root=tmp_path,
    )
    psnr, ssim = lead_over_gain(name, trained(name, [dataset], tmp_path), dataset)
    assert ssim > {"l3fnet": 0.15, "sid": 0.10}.get(name, 0)
    assert name != "l3fnet" or psnr > -0.5
