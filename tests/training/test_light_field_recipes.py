"""The starts, losses and schedules of MSP, PFInet, DCUNet and LRT."""

import numpy as np
import pytest
import torch
from skimage.metrics import structural_similarity

from l3fbench.data.manifest import Planted
from l3fbench.errors import UsageError
from l3fbench.methods.hooks import TrainingContext
from l3fbench.methods.networks.checkpoints import build_network
from l3fbench.methods.registry import BUILT_IN
from l3fbench.training.card import read_card
from tests.methods.networks.specimens import LIGHT_FIELD_NETWORKS
from tests.training.test_learning import restore, trained
from tests.training.workspaces import edit_scene, make_dataset


def configured(name):
    module = build_network(BUILT_IN[name], {}, (1, 1))
    module.configure_training(TrainingContext(BUILT_IN[name].network.recipes["paper"], None, None, [None]))
    return module


@pytest.mark.parametrize("budget", ["quick", "paper"])
@pytest.mark.parametrize("name", LIGHT_FIELD_NETWORKS)
def test_every_recipe_trains_its_network(name, budget, tmp_path):
    dataset = make_dataset(tmp_path, grid=(1, 2), size=12)
    settings = {"batch": 1, "validation_share": 0, **({"perceptual_weight": 0} if name == "dcunet" else {})}
    weights = trained(name, [dataset], tmp_path, budget=budget, steps=2, settings=settings)
    assert read_card(weights).recipe_name == budget
    assert np.isfinite(restore(name, weights, dataset, dataset.scenes("test")[0])[0]).all()


@pytest.mark.parametrize(("name", "tolerance"), [("pfinet", 1e-5), ("dcunet", 0.01), ("lrt", 1e-4)])
@torch.no_grad()
def test_it_starts_as_the_gain(name, tolerance):
    module = build_network(BUILT_IN[name], {}, (2, 3))
    module.start_as_gain(20)
    field = 0.05 * torch.rand(1, 2, 3, 3, 4, 4, generator=torch.manual_seed(0))
    if name == "lrt":  # It starts without detail.
        field = field[..., :1, :1].expand(field.shape)
    torch.testing.assert_close(module(field), 20 * field, rtol=0, atol=tolerance)


@torch.no_grad()
def test_pfinets_loss_is_ssim_padded_with_zeros():
    module, dark = configured("pfinet"), torch.rand(1, 1, 1, 3, 12, 12, generator=torch.manual_seed(0))
    module.forward = lambda field: 2 * field
    images = [np.pad(each[0, 0, 0], [(0, 0), (5, 5), (5, 5)]) for each in (2 * dark, dark**2)]
    expected = structural_similarity(
        *images, data_range=1, channel_axis=0, gaussian_weights=True, use_sample_covariance=False
    )
    assert module.training_step(dark, dark**2, 0) == {"ssim": pytest.approx(1 - expected, abs=1e-4)}


@pytest.mark.parametrize("steps", [5, 100])
def test_dcunets_rate_rises_from_a_tenth_for_a_fifth_and_falls_to_a_hundredth(steps):
    optimiser, scheduler = configured("dcunet").configure_optimizers(steps)
    rates = []
    for _ in range(steps):
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        scheduler.step()
    assert [rates[0], rates[-1]] == pytest.approx([1e-5, 1e-6], rel=1e-3)
    assert steps == 5 or rates[19] == pytest.approx(1e-4)


@torch.no_grad()
def test_dcunets_loss_is_the_authors(vgg16):
    module = configured("dcunet")
    reference = torch.rand(1, 1, 1, 3, 12, 12, generator=torch.manual_seed(0))
    # Only where the reference is white is the output wrong, and clipping hides that from SSIM.
    reference[..., :6] = 1
    restored = torch.where(reference == 1, 1.5, reference)
    module.forward = lambda field: restored
    # relu1_2 is layer 3 in torchvision's numbering.
    features = [vgg16.features[:4](each[0, 0]) for each in (restored, reference)]
    expected = {"l1": 0.25, "ssim": 0, "perceptual": (features[0] - features[1]).square().mean().item()}
    terms = module.training_step(reference, reference, 0)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_dcunet_refuses_a_schedule_that_it_would_ignore(tmp_path):
    with pytest.raises(UsageError, match="one-cycle"):
        trained("dcunet", [make_dataset(tmp_path)], tmp_path, steps=1, settings={"schedule": "cosine"})


def test_the_noiseless_dark_field_follows_each_patchs_scene_and_colours():
    context = TrainingContext(
        None, None, None, [None, None], [((0.1, 0.2, 0.3), 1.0), ((0.4, 0.5, 0.6), 2.0)]
    )
    context.batch_scenes, context.batch_colours = np.array([1, 0]), np.array([[2, 0, 1], [0, 1, 2]])
    dark = context.noiseless_dark(torch.full((2, 1, 1, 3, 1, 1), 0.5))
    assert dark.flatten().tolist() == pytest.approx([0.15, 0.1, 0.125, 0.05, 0.1, 0.15])


@pytest.mark.parametrize(
    ("recorded", "tone", "used"), [(2, "reference", True), (1, "reference", False), (2, "gain", False)]
)
def test_lrt_uses_noiseless_dark_fields_only_where_the_data_has_them(recorded, tone, used, tmp_path):
    dataset = make_dataset(tmp_path, grid=(1, 1), size=12)
    for number in range(recorded):
        planted = Planted(darkening={"gain": [0.1] * 3, "gamma": 1.0})
        dataset = edit_scene(dataset, f"scene{number}", planted=planted)
    card = read_card(trained("lrt", [dataset], tmp_path, steps=1, settings={"tone": tone}))
    terms = card.curve[-1].terms.keys()
    assert terms - {"l1", "scales", "ssim", "detail", "smoothness"} == (
        {"denoising", "illumination"} if used else set()
    )
