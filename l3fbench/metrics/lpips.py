"""LPIPS (Zhang et al. 2018, version 0.1) on AlexNet or VGG16, with its authors' linear weights."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from l3fbench.errors import L3FBenchError
from l3fbench.lightfield import Image, centre_view, grid_of
from l3fbench.losses import VGG
from l3fbench.metrics.comparison import Comparison, Score, UnavailableError
from l3fbench.metrics.per_view import mean_score, require_side
from l3fbench.progress import log
from l3fbench.storage.models import ModelFile, github_file, model_path, supplied_folder

_AUTHORS = "richzhang/PerceptualSimilarity/082bb24f84c091ea94de2867d34c4544f68e0963/lpips/weights/v0.1"
LINEAR_WEIGHTS = {
    "alex": github_file(
        f"{_AUTHORS}/alex.pth", sha256="df73285e35b22355a2df87cdb6b70b343713b667eddbda73e1977e0c860835c0"
    ),
    "vgg": github_file(
        f"{_AUTHORS}/vgg.pth", sha256="a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"
    ),
}
# torchvision's ImageNet weights.
ALEXNET = ModelFile(
    "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth",
    "7be5be791159472b1fbf3c69796f7cb30dca7ad8466c2df70058c37116cdee02",
)
# Each convolution's index in torchvision's `features`, its stride and its padding. The first two are pooled.
_ALEXNET_LAYERS = ((0, 4, 2), (3, 1, 2), (6, 1, 1), (8, 1, 1), (10, 1, 1))
_VGG_TAPS = ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3")
_SHIFT, _SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)
# The smallest side that leaves a pixel in the last layer.
_LEAST_SIDE = {"alex": 31, "vgg": 16}

Backbone = Callable[[Tensor], list[Tensor]]


def _state(file: ModelFile) -> dict[str, Tensor]:
    state = torch.load(model_path(file), map_location="cpu", weights_only=True)
    # AlexNet's classifier is most of its file, and is not used.
    return {name: value for name, value in state.items() if not name.startswith("classifier")}


def _alexnet(state: dict[str, Tensor], features: Tensor) -> list[Tensor]:
    """Run the convolutions of torchvision's AlexNet with these weights, and return each ReLU's output."""
    tapped = []
    for index, stride, padding in _ALEXNET_LAYERS:
        weight, bias = state[f"features.{index}.weight"], state[f"features.{index}.bias"]
        tapped.append(functional.conv2d(features, weight, bias, stride, padding).relu_())
        features = functional.max_pool2d(tapped[-1], 3, 2) if len(tapped) <= 2 else tapped[-1]
    return tapped


def _unit_features(backbone: Backbone, image: Image, rescale: bool) -> list[Tensor]:
    values = torch.tensor(2 * image - 1 if rescale else image)
    maps = backbone(((values - torch.tensor(_SHIFT)) / torch.tensor(_SCALE)).movedim(-1, 0)[None])
    return [each.div_(each.square().sum(dim=1, keepdim=True).sqrt_() + 1e-10) for each in maps]


@cache
def _model(backbone: str, folder: Path | None) -> tuple[Backbone, list[Tensor]] | str:
    """Return the backbone and a (1, C, 1, 1) weight for each of its maps, or why they cannot be loaded.

    `folder` is only part of the cache's key.
    """
    try:
        linear = _state(LINEAR_WEIGHTS[backbone])
        features = partial(_alexnet, _state(ALEXNET)) if backbone == "alex" else VGG("vgg16", _VGG_TAPS)
    except L3FBenchError as error:
        log.warning(f"LPIPS has no values. {error}")
        return " ".join(str(error).split())
    return features, [linear[f"lin{layer}.model.1.weight"] for layer in range(5)]


@torch.no_grad()
def lpips(comparison: Comparison, backbone: str) -> Score:
    """Return the mean LPIPS of the RGB views, whichever channels the protocol scores."""
    fields = comparison.restored.views, comparison.require_reference().views
    require_side(fields[0][0, 0], _LEAST_SIDE[backbone])
    if isinstance(model := _model(backbone, supplied_folder()), str):
        raise UnavailableError(model)
    network, weights = model

    def distance(*views: Image) -> float:
        ours, theirs = (_unit_features(network, view, comparison.lpips_rescaled) for view in views)
        layers = zip(weights, ours, theirs, strict=True)
        return sum(float(a.sub_(b).square_().mul_(weight).sum(dim=1).mean()) for weight, a, b in layers)

    if comparison.lpips_central_view:
        return Score(distance(*map(centre_view, fields)))
    positions = np.ndindex(grid_of(fields[0]))
    return mean_score([distance(fields[0][at], fields[1][at]) for at in positions], fields[0])
