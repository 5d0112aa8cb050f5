"""Against the real pyiqa, with local parameter files. `.ci/pyiqa` builds the venv that these need."""

import shutil
import socket

import numpy as np
import pytest

from l3fbench.errors import UsageError
from l3fbench.metrics.comparison import NoValueError, UnavailableError
from l3fbench.metrics.measuring import conditions_hash
from l3fbench.metrics.registry import find_metric
from tests.metrics.images import blurred, noisy, photograph, score

pyiqa = pytest.importorskip("pyiqa", reason="needs the iqa extra; run .ci/pyiqa")
torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """An empty folder of parameter files. Looking up any host fails the test."""
    monkeypatch.setenv("L3FBENCH_MODELS", str(tmp_path))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: pytest.fail(f"looked up {host}"))
    return tmp_path


@pytest.fixture(scope="module")
def pair():
    clean = photograph(size=(192, 288))
    return np.rint(noisy(blurred(clean, 1), 0.03) * 255) / np.float32(255), clean


@pytest.mark.parametrize(
    ("name", "higher_is_better", "needs_reference"),
    [("lpips", False, True), ("dmm", False, True), ("fsim", True, True), ("musiq", True, False)],
)
def test_direction_and_need_of_a_reference(name, higher_is_better, needs_reference):
    metric = find_metric(f"pyiqa:{name.upper()}")
    assert metric.name == f"pyiqa:{name}"
    assert (metric.higher_is_better, metric.needs_reference) == (higher_is_better, needs_reference)


@pytest.mark.parametrize(("name", "message"), [("lpisp", "Did you mean 'lpips'"), ("fid", "one image")])
def test_a_name_that_cannot_be_scored_is_refused(name, message):
    with pytest.raises(UsageError, match=message):
        find_metric(f"pyiqa:{name}")


@pytest.mark.parametrize(
    ("theirs", "ours", "colour"),
    [
        ("psnr", "psnr", "rgb"),
        ("ssimc", "ssim", "rgb"),
        ("ssim", "ssim", "grey"),
        ("ms_ssim", "ms-ssim", "grey"),
    ],
)
def test_pyiqa_and_the_built_in_metrics_agree(pair, theirs, ours, colour):
    # pyiqa's SSIM clips negative structure terms, which these mild changes do not produce.
    restored = np.rint(np.array([[noisy(pair[1], 0.015), pair[1] ** 1.5]]) * 255) / np.float32(255)
    reference = np.array([[pair[1], pair[1]]])
    expected = score(ours, restored, reference, colour=colour).per_view
    np.testing.assert_allclose(score(f"pyiqa:{theirs}", restored, reference).per_view, expected, atol=2e-4)


def test_the_restored_image_goes_first(pair):
    restored, reference = (torch.from_numpy(image).permute(2, 0, 1)[None] for image in pair)
    vif = pyiqa.create_metric("vif")
    assert abs(vif(restored, reference) - vif(reference, restored)) > 0.01
    assert score("pyiqa:vif", *pair).value == pytest.approx(float(vif(restored, reference)), abs=1e-5)


def test_niqe_on_lives_file_agrees_with_ours(pair, models, live_models, monkeypatch):
    grey = pair[0][..., [1, 1, 1]]  # pyiqa's weights for colour are not quite MATLAB's
    ours = score("niqe", grey).value
    shutil.copy(live_models / "modelparameters.mat", models / "niqe_modelparameters.mat")
    monkeypatch.setenv("L3FBENCH_MODELS", str(models))
    assert score("pyiqa:niqe", grey).value == pytest.approx(ours, abs=0.01)


def test_lpips_reads_local_files_and_its_network_sees_minus_one_to_one(pair, models):
    """The weights are random: this checks the wiring against LPIPS's definition, not its published values."""
    from torchvision.models import AlexNet, AlexNet_Weights

    torch.manual_seed(0)
    with torch.device("meta"):
        shapes = AlexNet().state_dict()
    # Expanded zeros take no room in the file; LPIPS never runs the classifier.
    backbone = {
        name: 0.05 * torch.randn(like.shape) if "features" in name else torch.zeros(1).expand(like.shape)
        for name, like in shapes.items()
    }
    heads = {f"lin{i}.model.1.weight": torch.rand(1, n, 1, 1) for i, n in enumerate([64, 192, 384, 256, 256])}
    (models / "checkpoints").mkdir()
    torch.save(backbone, models / "checkpoints" / AlexNet_Weights.IMAGENET1K_V1.url.rpartition("/")[2])
    unsupplied = conditions_hash(find_metric("pyiqa:lpips"))
    torch.save(heads, models / "LPIPS_v0.1_alex-df73285e.pth")
    assert conditions_hash(find_metric("pyiqa:lpips")) != unsupplied

    network = AlexNet()
    network.load_state_dict(backbone)
    standardised = (2 * np.array(pair) - 1 - [-0.030, -0.088, -0.188]) / [0.458, 0.448, 0.450]
    features, weights, expected = (
        torch.from_numpy(standardised).permute(0, 3, 1, 2).float(),
        iter(heads.values()),
        0,
    )
    for layer in network.requires_grad_(False).features:
        features = layer(features)
        if isinstance(layer, torch.nn.ReLU):
            first, second = torch.nn.functional.normalize(features, dim=1)
            expected += float((next(weights)[0] * (first - second) ** 2).sum(dim=0).mean())
    assert score("pyiqa:lpips", *pair).value == pytest.approx(expected, rel=1e-4)
    with pytest.raises(NoValueError, match="pyiqa failed"):
        score("pyiqa:lpips", pair[0][:8, :8], pair[1][:8, :8])


@pytest.mark.parametrize(
    ("name", "missing"), [("lpips", "alexnet"), ("musiq", "musiq_koniq"), ("brisque", "svm")]
)
def test_a_missing_file_is_named_and_not_downloaded(pair, name, missing):
    with pytest.raises(UnavailableError, match=f"L3FBENCH_MODELS is set and lacks .*{missing}"):
        score(f"pyiqa:{name}", *pair)
