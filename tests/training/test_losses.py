import math
from functools import partial

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from skimage.metrics import structural_similarity

from l3fbench import losses
from l3fbench.api.methods import train
from l3fbench.errors import L3FBenchError
from l3fbench.losses import contextual_distance, contextual_loss, perceptual_loss, ssim
from l3fbench.methods.recipe import Recipe
from l3fbench.training.card import read_card
from l3fbench.training.objectives import ImageLoss
from tests.training.workspaces import SMALL_L3FNET, make_dataset, plane_scene

IMAGE = torch.from_numpy(plane_scene(0, (1, 1), 72)[0]).float().movedim(-1, 1)


def test_ssim_agrees_with_scikit_image():
    a = IMAGE[..., :30, :41]
    b = (0.8 * a + 0.1 * torch.rand(a.shape, generator=torch.manual_seed(0))).clamp(0, 1)
    expected = structural_similarity(
        a[0].numpy(),
        b[0].numpy(),
        channel_axis=0,
        data_range=1,
        gaussian_weights=True,
        use_sample_covariance=False,
    )
    assert ssim(a, b).item() == pytest.approx(expected, abs=1e-4)
    assert ssim(a[..., :4, :3], a[..., :4, :3]).item() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(("steps", "last_early_step"), [(100_000, 19_999), (50, 9)])
def test_the_early_l1_weight_ends_after_a_fifth_of_any_length(steps, last_early_step):
    loss = ImageLoss(Recipe(steps=steps, early_l1_factor=5, mse_weight=2), torch.device("cpu"))
    values = [sum(loss(IMAGE + 0.1, IMAGE, last_early_step + after).values()).item() for after in (0, 1)]
    assert values == pytest.approx([0.52, 0.12], abs=1e-5)


def test_contextual_distance_follows_its_definition():
    output, target = np.random.default_rng(0).random((2, 5, 6))
    middle = target.mean(axis=0)
    shares = []
    for x in output - middle:
        distances = np.array([1 - x @ y / np.linalg.norm(x) / np.linalg.norm(y) for y in target - middle])
        weights = np.exp((1 - distances / (distances.min() + 1e-5)) / 0.5)
        shares.append(weights / weights.sum())
    expected = -math.log(np.mean([max(row[j] for row in shares) for j in range(5)]))
    features = [torch.from_numpy(each.T)[None, :, None] for each in (output, target)]
    assert contextual_distance(*features).item() == pytest.approx(expected)


def test_vgg19_is_read_in_torchvisions_numbering_and_tapped_where_the_paper_says(tmp_path, monkeypatch):
    shapes = {0: (64, 3), 2: (64, 64), 5: (128, 64), 7: (128, 128), 10: (256, 128)}
    shapes |= dict.fromkeys((12, 14, 16), (256, 256))
    state = {f"features.{index}.weight": torch.zeros(*shape, 3, 3) for index, shape in shapes.items()}
    state |= {f"features.{index}.bias": torch.full(shape[:1], 1.0 * index) for index, shape in shapes.items()}
    save_file(state, tmp_path / "vgg19.safetensors")
    monkeypatch.setenv("L3FBENCH_MODELS", str(tmp_path))
    features = losses.VGG("vgg19")(IMAGE[..., :16, :16])
    assert [(each.shape[1:], each.mean().item()) for each in features] == [
        ((128, 4, 4), 7),
        ((256, 4, 4), 12),
        ((256, 2, 2), 16),
    ]


def test_without_vgg_weights_there_is_no_training(tmp_path, monkeypatch):
    def unreachable(*names):
        raise ConnectionError

    make_dataset(tmp_path)
    losses.load_vgg.cache_clear()
    monkeypatch.setattr(losses, "hf_hub_download", unreachable)
    monkeypatch.delenv("L3FBENCH_MODELS", raising=False)
    with pytest.raises(L3FBenchError, match=r"Cannot download timm/vgg19\.tv_in1k.*vgg=vgg16"):
        train("l3fnet", "tiny", budget="paper", steps=1, root=tmp_path)
    monkeypatch.setenv("L3FBENCH_MODELS", str(tmp_path))
    with pytest.raises(L3FBenchError, match=r"vgg19\.safetensors is needed"):
        train("l3fnet", "tiny", budget="paper", steps=1, root=tmp_path)
    save_file({"other": torch.zeros(1)}, tmp_path / "vgg19.safetensors")
    with pytest.raises(L3FBenchError, match="is not the weights of"):
        train("l3fnet", "tiny", budget="paper", steps=1, root=tmp_path)
    assert not list((tmp_path / "baselines").rglob("*.safetensors"))


def test_the_contextual_loss_forgives_a_shift_but_not_a_blur(vgg16):
    loss, target = partial(contextual_loss, vgg="vgg16"), IMAGE[..., 4:68, 4:68]
    shifted, blurred = IMAGE[..., 8:, 8:], torch.nn.functional.avg_pool2d(IMAGE, 9, 1)
    assert (shifted - target).abs().mean() > (blurred - target).abs().mean()
    assert loss(target, target) < 0.01 < loss(shifted, target) < loss(blurred, target)


def test_the_paper_recipe_trains_on_vgg16_and_records_it(vgg16, tmp_path):
    make_dataset(tmp_path, size=24)
    settings = {**SMALL_L3FNET, "vgg": "vgg16", "sampled_views": 2, "l1_weight": 0}
    trained = train("l3fnet", "tiny", budget="paper", steps=2, settings=settings, root=tmp_path)
    card = read_card(trained.weights)
    assert card.features == vgg16.source
    assert card.features["name"] == "timm/vgg16.tv_in1k"
    assert card.curve[0].loss > 0.02


def test_the_perceptual_loss_is_the_error_of_vgg_features(vgg16):
    a, b = IMAGE[..., :16, :16], IMAGE[..., 16:32, :16]
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    def error(end, a, b):  # torchvision's numbering: relu1_2, relu2_2 and relu3_3 are 3, 8 and 15
        return (vgg16.features[: end + 1](a) - vgg16.features[: end + 1](b)).square().mean()

    expected = sum(error(end, (a - mean) / deviation, (b - mean) / deviation) for end in (3, 8, 15))
    recipe = Recipe(l1_weight=0, perceptual_weight=2, vgg="vgg16")
    before = torch.get_rng_state()
    torch.testing.assert_close(ImageLoss(recipe, a.device)(a, b, 0), {"perceptual": 2 * expected})
    torch.testing.assert_close(perceptual_loss(a[None, None], b[None, None], vgg="vgg16"), expected)
    first = perceptual_loss(a, b, vgg="vgg16", layers=["relu1_2"], normalise=False)
    torch.testing.assert_close(first, error(3, a, b))
    assert torch.equal(torch.get_rng_state(), before)
